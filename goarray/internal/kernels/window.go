package kernels

import "slices"

// Window is the geometry of a convolution, with an entry for each axis of space.
type Window struct {
	Size, Strides, Dilations []int
	// Element i of the input lies at Low + i*Spacing, among zeros.
	Low, Spacing []int
	// Separate makes it depthwise: the weights are one matrix of positions by channels.
	Separate bool `json:",omitempty"`
}

// input is the left side of a product, as rows. A row's inputs are runs of x, from its offset on.
type input struct {
	x               []float32
	counts, strides []int // of the axes along which the rows lie
	step            int   // between members of the batch
	runs            []run
	separate        bool // each output reads its own column, so a run is one input
}

// run is a range of bytes in a row. So many bytes of the weights are skipped before it.
type run struct{ start, end, skip int }

// offsets lists those of the rows from first on, in bytes.
func (in *input) offsets(list []int, first int) {
	last := len(in.counts) - 1
	for len(list) > 0 {
		offset := 0
		for axis, rest := last, first; axis >= 0; axis-- {
			offset, rest = offset+rest%in.counts[axis]*in.strides[axis], rest/in.counts[axis]
		}
		n := min(len(list), in.counts[last]-first%in.counts[last])
		for i := range n {
			list[i] = 4 * (offset + i*in.strides[last])
		}
		list, first = list[n:], first+n
	}
}

// maxExtent keeps the arithmetic on a plan's numbers from overflowing.
const maxExtent = 1 << 31

// input returns a row for each position of the window over the call's first operand.
func (w *Window) input(c *call, have, want []int, by *weights) input {
	space, channels := len(have)-2, have[len(have)-1]
	for _, list := range [][]int{w.Size, w.Strides, w.Dilations, w.Spacing} {
		c.require(len(list) == space && slices.Min(list) > 0 && slices.Max(list) < maxExtent)
	}
	c.require(len(w.Low) == space && slices.Min(w.Low) > -maxExtent && slices.Max(w.Low) < maxExtent)
	in := input{x: as[float32](c.args[0].Data), counts: want[:space+1], step: channels / by.batch, separate: w.Separate}
	if w.Separate {
		c.require(by.batch == 1 && by.outputs == channels)
		in.step = 1
	}
	shape, inside, size, positions := slices.Clone(have), !w.Separate, float64(have[0]*channels), float64(in.step)
	for i := range space {
		shape[i+1] = (want[i+1]-1)*w.Strides[i] + (w.Size[i]-1)*w.Dilations[i] + 1
		inside = inside && w.Low[i] == 0 && w.Spacing[i] == 1 && shape[i+1] <= have[i+1]
		size, positions = size*float64(shape[i+1]), positions*float64(w.Size[i])
	}
	c.require(channels%by.batch == 0 && positions == float64(by.inputs) && size < 1<<48 && slices.Max(want) < maxExtent)
	if w.readsInPlace(by) {
		return in
	} else if inside {
		shape = have
	} else {
		in.x = w.padded(c, in.x, have, shape)
	}
	in.strides, in.runs = []int{product(shape[1:])}, []run{{end: 4 * in.step}}
	for i := range space {
		pitch, outer := product(shape[i+2:]), in.runs
		in.strides, in.runs = append(in.strides, w.Strides[i]*pitch), nil
		for _, r := range outer {
			for k := range w.Size[i] {
				shift := 4 * k * w.Dilations[i] * pitch
				if last := len(in.runs) - 1; i == space-1 && k > 0 && !w.Separate && in.runs[last].end == r.start+shift {
					in.runs[last].end = r.end + shift
				} else {
					in.runs = append(in.runs, run{r.start + shift, r.end + shift, 0})
				}
			}
		}
	}
	return in
}

// padded copies x among its zeros. There is room after the end for a tile to read whole vectors.
func (w *Window) padded(c *call, x []float32, have, shape []int) []float32 {
	last := len(w.Size) - 1
	channels, size := shape[last+2], product(shape)
	length := shape[last+1] * channels
	out := scratch[float32](c, size+maxWidth)
	c.spread(c.workers(size), size/length, func(_, first, end int) {
		for line := first; line < end; line++ {
			to := out[line*length:][:length]
			from, rest, pitch, exists := 0, line, have[last+1]*channels, true
			for i := last - 1; i >= 0; i-- {
				at := rest%shape[i+1] - w.Low[i]
				exists = exists && at >= 0 && at%w.Spacing[i] == 0 && at/w.Spacing[i] < have[i+1]
				from, rest, pitch = from+at/w.Spacing[i]*pitch, rest/shape[i+1], pitch*have[i+1]
			}
			low, spacing, filled := w.Low[last], w.Spacing[last], 0
			for i := max(ceilDiv(-low, spacing), 0); exists && i < have[last+1] && low+i*spacing < shape[last+1]; i++ {
				at, source := (low+i*spacing)*channels, x[from+rest*pitch:][i*channels:have[last+1]*channels]
				if clear(to[filled:at]); spacing == 1 {
					filled = at + copy(to[at:], source)
					break
				}
				filled = at + copy(to[at:], source[:channels])
			}
			clear(to[filled:])
		}
	})
	return out
}
