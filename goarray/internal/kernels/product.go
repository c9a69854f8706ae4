package kernels

import (
	"math"
	"slices"

	"goarray/goarray/dtype"
)

// Product is a batch of matrix products, or a convolution, and then some elementwise steps.
//
// Its operands are the input, the weights, and what the steps take: first one matrix with a row for
// each step that takes a vector, if any does, and then an array for each that takes one. All but the
// weights are float32. Without a window the input is [batch, rows, inputs], and the result
// [batch, rows, outputs]. With one both are [images, space..., channels], the weights' batch
// is the groups, and their inputs are the window's positions and then a group's channels.
// A product with no window and no steps may also be all of float64.
type Product struct {
	Weights Matrices
	Window  *Window `json:",omitempty"`
	Steps   []Step  `json:",omitempty"`
}

// Step is one operation on each element of a product's result.
type Step struct {
	Op    StepOp
	Bound float32 `json:",omitempty"` // finite, and for AtMost not zero
}

// StepOp says what a step does. The numbers are part of the stored format, and the vector code has them too.
type StepOp int

// A vector has a number for each output, and an array has the result's shape.
const (
	AddVector StepOp = iota
	SubtractVector
	MultiplyVector
	AddArray
	MultiplyArray
	AtLeast
	AtMost
)

// Target implements [Plan].
func (Product) Target() string { return Prefix + "product" }

const (
	// FewRows is the most for which a product's time goes into reading its weights, so that packing cannot pay.
	FewRows = 4

	// A task is one panel and some rows. It goes through the inputs in blocks, so that both stay in a core's own cache.
	maxBlock   = 768
	blockBytes = 256 << 10
	maxRows    = 32 * tileHeight
)

// job is a product, checked and laid out.
type job struct {
	weights
	input   // its rows
	out     []float32
	unit    int    // the bytes of an input. All else counts a float64 as two float32s
	pitch   int    // between rows of out
	outStep int    // between members of the batch
	steps   []step // the first adds what is already in out
	grouped bool   // a vector has the outputs of the whole batch

	fewSteps [6]step
	oneBlock [1]block
}

func (p Product) run(c *call) {
	c.require(len(c.args) >= 2 && len(c.results) == 1)
	d := c.args[0].DType
	have, want := c.sizes(c.args[0], dtype.Float32, dtype.Float64), c.sizes(c.results[0], d)
	double := d == dtype.Float64
	c.require(len(have) >= 3 && len(want) == len(have) && have[0] == want[0] &&
		double == (c.args[1].DType == dtype.Float64) && (!double || p.Window == nil && p.Steps == nil))
	j := &c.job
	*j = job{
		weights: c.weights(c.args[1], p.Weights), out: as[float32](c.results[0].Data),
		unit: d.Size(), pitch: want[len(want)-1] * d.Size() / 4, grouped: p.Window != nil,
	}
	if p.Window == nil {
		c.require(slices.Equal(have, []int{j.batch, want[1], j.inputs}) && j.outputs == j.pitch)
		row := j.inputs * j.unit / 4
		j.outStep = want[1] * j.pitch
		j.input = input{x: as[float32](c.args[0].Data), counts: have[1:2], strides: scratch[int](c, 1), step: have[1] * row, runs: scratch[run](c, 1)}
		j.strides[0], j.runs[0] = row, run{end: 4 * row}
		switch {
		case j.form == Panels || p.Steps != nil:
		case double && want[2] == 1:
			j.column(c)
			return
		case double:
		case j.form == InOut && j.kind == 0 && j.batch >= 16 && j.outputs <= MaxNarrow && j.inputs <= MaxNarrow:
			j.narrow(c)
			return
		case want[1] <= FewRows:
			j.stream(c)
			return
		}
	} else {
		c.require(j.batch*j.outputs == j.pitch)
		j.outStep, j.input = j.outputs, p.Window.input(c, have, want, &j.weights)
	}
	j.steps = p.steps(c, j.pitch)
	if p.Window != nil && p.Window.readsInPlace(&j.weights) {
		j.depthwise(c, p.Window, have, want)
	} else {
		j.compute(c)
	}
}

func (p Product) steps(c *call, outputs int) []step {
	steps, rest := append(c.job.fewSteps[:0], step{op: AddArray, with: &as[float32](c.results[0].Data)[0]}), c.args[2:]
	var vectors []float32
	if slices.ContainsFunc(p.Steps, func(s Step) bool { return s.Op < AddArray }) {
		c.require(len(rest) > 0 && rest[0].DType == dtype.Float32)
		vectors, rest = as[float32](rest[0].Data), rest[1:]
	}
	for _, s := range p.Steps {
		next := step{op: s.Op, bound: s.Bound}
		switch s.Op {
		case AddVector, SubtractVector, MultiplyVector:
			c.require(len(vectors) >= outputs)
			next.with, vectors = &vectors[0], vectors[outputs:]
		case AddArray, MultiplyArray:
			c.require(len(rest) > 0 && rest[0].DType == dtype.Float32 && len(rest[0].Data) == len(c.results[0].Data))
			next.with, rest = &as[float32](rest[0].Data)[0], rest[1:]
		default:
			c.require(s.Op == AtLeast || s.Op == AtMost)
			if math.Float32bits(s.Bound) != 0 {
				next.zero = float32(math.Copysign(0, -1))
			}
		}
		steps = append(steps, next)
	}
	return steps
}

// block is some of the inputs, which are neighbours in the weights.
type block struct {
	runs         []run
	first, count int
}

// blocks cuts the runs into blocks of about one size.
func (j *job) blocks() (blocks []block, size int) {
	size = roundUp(ceilDiv(j.inputs, ceilDiv(j.inputs, maxBlock)), 8)
	if len(j.runs) == 1 && j.inputs <= size {
		return append(j.oneBlock[:0], block{runs: j.runs, count: j.inputs}), size
	}
	b := block{}
	for _, r := range j.runs {
		for r.start < r.end {
			n := min((r.end-r.start)/j.unit, size-b.count)
			b.runs, b.count, r.start = append(b.runs, run{r.start, r.start + j.unit*n, 0}), b.count+n, r.start+j.unit*n
			if b.count == size || b.first+b.count == j.inputs {
				blocks, b = append(blocks, b), block{first: b.first + b.count}
			}
		}
	}
	return blocks, size
}

func (j *job) compute(c *call) {
	rows, panels := product(j.counts), j.panels()
	blocks, size := j.blocks()
	workers := c.workers(j.batch * rows * roundUp(j.outputs, lanes) * (j.inputs + 8) / 32)
	height, room := maxRows, 2*size*j.width
	if j.isReady() { // or else each band of rows prepares the panel again
		height, room = max(min(height, blockBytes/j.unit/size), tileHeight), 0
	}
	bands := ceilDiv(rows, height)
	for tasks := j.batch * panels; tasks*bands < 8*workers && tasks*bands%workers != 0; {
		bands++
	}
	height = roundUp(ceilDiv(rows, bands), tileHeight)
	bands = ceilDiv(rows, height)
	offsets, rooms := scratch[int](c, workers*(height+8)), scratch[float32](c, workers*room)
	banded := scratch[int](c, workers) // the band whose offsets each worker has, counted from 1
	clear(banded)
	c.threads.Parallel(workers, j.batch*bands*panels, func(worker, task int) {
		batch, band, panel := task/panels/bands, task/panels%bands, task%panels
		own, column := offsets[worker*(height+8):][:min(height, rows-band*height)], panel*j.width
		if banded[worker] != band+1 {
			banded[worker] = band + 1
			j.offsets(own, band*height)
		}
		t := tiles{
			x: &j.x[batch*j.step], rows: own, width: min(j.width, j.outputs-column), separate: j.separate, double: j.unit == 8,
			out: &j.out[0], at: 4 * (batch*j.outStep + band*height*j.pitch + column), outPitch: 4 * j.pitch, column: 4 * column,
		}
		if j.separate {
			t.x = &j.x[column]
		} else if j.grouped {
			t.column += 4 * batch * j.outputs
		}
		for i, b := range blocks {
			var panelRows []float32
			panelRows, t.pitch = j.block(rooms[worker*room:][:room], batch, panel, b.first, b.count)
			t.weights, t.runs, t.steps = &panelRows[0], b.runs, j.steps[1-min(i, 1):]
			if i < len(blocks)-1 {
				t.steps = j.steps[:min(i, 1)]
			}
			j.lookAhead(&t, batch, panel, b)
			t.compute(j.width)
		}
	})
}

// lookAhead has the tiles of a block bring the weights that come next from memory, a little at each input.
func (j *job) lookAhead(t *tiles, batch, panel int, b block) {
	offset, _, _ := j.at(batch, panel, 0)
	if offset += b.first * j.width * j.size; j.form == Panels {
		offset += b.count * j.width * j.size
	} else {
		offset += j.inputs * j.width * j.size
	}
	if t.ahead, t.aheadStep = &j.data[0], 0; j.form != InOut && len(j.data) > blockBytes*2 && offset < len(j.data) {
		t.ahead, t.aheadStep = &j.data[offset], min(ceilDiv(j.width*j.size, ceilDiv(len(t.rows), tileHeight)), 64)
	}
}

// stream is a product of few rows, which reads the weights once and where they lie.
func (j *job) stream(c *call) {
	rows, workers := j.counts[0], c.workers(len(j.data)/4)
	const group = 16 // outputs, whose weights stay in the nearest cache for every row
	if j.form == OutIn {
		groups := ceilDiv(j.outputs, group)
		c.spread(workers, j.batch*groups, func(_, first, end int) {
			for i := first; i < end; i++ {
				batch, output := i/groups, i%groups*group
				w := j.data[(batch*j.outputs+output)*j.inputs*j.size:]
				for row := batch * rows; row < (batch+1)*rows; row++ {
					dots(j.out[row*j.outputs+output:][:min(group, j.outputs-output)], j.x[row*j.inputs:][:j.inputs], w, j.kind)
				}
			}
		})
		return
	}
	c.strips(workers, j.batch, j.outputs, 4096/rows/16*16, func(_, batch, first, end int) {
		for input := 0; input < j.inputs; input += 4 {
			w := j.data[((batch*j.inputs+input)*j.outputs+first)*j.size:]
			for row := batch * rows; row < (batch+1)*rows; row++ {
				sums := j.out[row*j.outputs:][first:end]
				if input == 0 {
					clear(sums)
				}
				accumulate(sums, j.x[row*j.inputs:][input:min(input+4, j.inputs)], w, j.outputs, j.kind)
			}
		}
	})
}

// dots sets each result to the product of x with one of the rows of w.
func dots(results, x []float32, w []byte, kind int) {
	rows, columns := dotVectors(results, x, w, kind)
	clear(results[rows:])
	for row := range results {
		if row == rows {
			columns = 0
		}
		for i := columns; i < len(x); i++ {
			results[row] += x[i] * element(w, kind, row*len(x)+i)
		}
	}
}

// accumulate adds to the sums each x times its row of w. Rows are that many elements apart.
func accumulate(sums, x []float32, w []byte, pitch, kind int) {
	for i := accumulateVectors(sums, x, w, pitch, kind); i < len(sums); i++ {
		for row, factor := range x {
			sums[i] += factor * element(w, kind, row*pitch+i)
		}
	}
}
