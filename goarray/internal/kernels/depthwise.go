package kernels

// readsInPlace reports whether a depthwise convolution needs no padded copy of its input, which would
// take as long as the arithmetic. Tiles read whole vectors, and the weights as they are.
func (w *Window) readsInPlace(by *weights) bool {
	return w.Separate && product(w.Spacing) == 1 && by.outputs%lanes == 0 && by.kind == 0 && by.form != OutIn
}

// depthwise computes one line of the result at a time. The line is cut where the window starts or stops
// to reach past an edge, and the taps that do so are left out.
func (j *job) depthwise(c *call, w *Window, have, want []int) {
	last, channels := len(w.Size)-1, j.outputs
	length, width, workers := want[last+1], w.Size[last], c.workers(len(j.out)*(j.inputs+8)/16)
	stride, dilation, low := w.Strides[last], w.Dilations[last], w.Low[last]
	// inside returns the taps along the last axis that lie in the input.
	inside := func(at int) (first, end int) {
		start := at*stride - low
		return min(ceilDiv(max(-start, 0), dilation), width), min(ceilDiv(max(have[last+1]-start, 0), dilation), width)
	}
	cuts, rows := []int{0}, scratch[int](c, length+tileHeight)[:length]
	for at := range rows {
		rows[at] = 4 * (at*stride - low) * channels
		first, end := inside(at)
		if before, endBefore := inside(cuts[len(cuts)-1]); first != before || end != endBefore {
			cuts = append(cuts, at)
		}
	}
	cuts = append(cuts, length)
	c.spread(workers, len(j.out)/length/channels, func(_, firstLine, endLine int) {
		starts, runs := make([]int, j.inputs/width), make([]run, 0, j.inputs)
		t := &tiles{separate: true, out: &j.out[0], outPitch: 4 * channels, steps: j.steps[1:], ahead: &j.data[0]}
		_, t.pitch, _ = j.at(0, 0, 0)
		for line := firstLine; line < endLine; line++ {
			for i := range starts {
				starts[i] = 4 * channels * w.lineStart(have, want, line, i)
			}
			for i, at := range cuts[:len(cuts)-1] {
				first, end := inside(at)
				t.rows, t.runs = rows[at:cuts[i+1]], runs
				next := 0 // the tap whose weights would come next
				for outer, start := range starts {
					for k := first; k < end && start >= 0; k++ {
						offset, tap := start+4*k*dilation*channels, outer*width+k
						t.runs, next = append(t.runs, run{offset, offset + 4, (tap - next) * t.pitch}), tap+1
					}
				}
				for panel := range j.panels() {
					weights, _, _ := j.at(0, panel, 0)
					column := panel * j.width
					t.x, t.weights, t.width = &j.x[column], &as[float32](j.data[weights:])[0], min(j.width, channels-column)
					t.at, t.column = 4*((line*length+at)*channels+column), 4*column
					if len(t.runs) == 0 {
						t.computePortably()
					} else {
						t.compute(j.width)
					}
				}
			}
		}
	})
}

// lineStart returns the first pixel of the input's line that a row of the window reads for a line of the result, or -1.
func (w *Window) lineStart(have, want []int, line, row int) int {
	last := len(w.Size) - 1
	start, pitch := 0, have[last+1]
	for i := last - 1; i >= 0; i-- {
		at := line%want[i+1]*w.Strides[i] + row%w.Size[i]*w.Dilations[i] - w.Low[i]
		if at < 0 || at >= have[i+1] {
			return -1
		}
		start, pitch, line, row = start+at*pitch, pitch*have[i+1], line/want[i+1], row/w.Size[i]
	}
	return start + line*pitch
}
