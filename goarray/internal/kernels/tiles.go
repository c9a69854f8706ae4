package kernels

import "unsafe"

const (
	tileHeight = 6
	maxWidth   = 64
	lanes      = 16 // of the widest vector
)

// tiles is the part of a product that one call of the vector code computes: some rows by one panel,
// six rows at a time. Offsets are in bytes.
type tiles struct {
	x        *float32
	rows     []int // the offset in x of each; five more entries can be read
	runs     []run
	separate bool
	double   bool // the numbers are float64s, though the width counts float32s. The only step is AddArray

	weights *float32 // a row for each input, of whole vectors
	pitch   int
	width   int

	out      *float32
	at       int // of the first result, in out and in the steps' arrays
	outPitch int
	column   int // of the first output, in the steps' vectors
	steps    []step

	ahead     *byte // memory to prefetch
	aheadStep int
}

// step is a [Step] with its operand.
type step struct {
	op    StepOp
	with  *float32
	bound float32
	zero  float32 // adding it turns -0 into 0 if that is the bound, and otherwise does nothing
}

func shifted(p *float32, bytes int) *float32 { return (*float32)(unsafe.Add(unsafe.Pointer(p), bytes)) }

func (t *tiles) computeDoubles() {
	at := func(p *float32, bytes int) *float64 { return (*float64)(unsafe.Pointer(shifted(p, bytes))) }
	for i, row := range t.rows {
		for column := 0; column < 4*t.width; column += 8 {
			y, result := 0.0, at(t.out, t.at+i*t.outPitch+column)
			for input, weight := row+t.runs[0].start, column; input < row+t.runs[0].end; input, weight = input+8, weight+t.pitch {
				y += *at(t.x, input) * *at(t.weights, weight)
			}
			if len(t.steps) > 0 {
				y += *result
			}
			*result = y
		}
	}
}

func (t *tiles) computePortably() {
	if t.double {
		t.computeDoubles()
		return
	}
	for i, row := range t.rows {
		for column := 0; column < 4*t.width; column += 4 {
			var y float32
			weight, at := column, t.at+i*t.outPitch+column
			for _, r := range t.runs {
				weight += r.skip
				for input := row + r.start; input < row+r.end; input, weight = input+4, weight+t.pitch {
					if t.separate {
						y += *shifted(t.x, input+column) * *shifted(t.weights, weight)
					} else {
						y += *shifted(t.x, input) * *shifted(t.weights, weight)
					}
				}
			}
			for _, s := range t.steps {
				y = s.apply(y, t.column+column, at)
			}
			*shifted(t.out, at) = y
		}
	}
}

func (s step) apply(y float32, column, at int) float32 {
	switch s.op {
	case AddVector:
		return y + *shifted(s.with, column)
	case SubtractVector:
		return y - *shifted(s.with, column)
	case MultiplyVector:
		return y * *shifted(s.with, column)
	case AddArray:
		return y + *shifted(s.with, at)
	case MultiplyArray:
		return y * *shifted(s.with, at)
	case AtLeast:
		return max(y, s.bound)
	}
	return min(y, s.bound)
}
