package kernels

import (
	"slices"

	"goarray/goarray/dtype"
)

// Cumulate gives the running sums along the middle axis of an array of three. Those of float32 are kept in float64.
type Cumulate struct {
	Reverse bool `json:",omitempty"`
}

// Target implements [Plan].
func (Cumulate) Target() string { return Prefix + "cumulate" }

// CumulateTypes are those that it takes.
var CumulateTypes = []dtype.DType{dtype.Float32, dtype.Float64, dtype.Int32, dtype.Uint32, dtype.Int64, dtype.Uint64}

func (p Cumulate) run(c *call) {
	c.lines(CumulateTypes...)
	c.require(c.results[0].DType == c.args[0].DType && slices.Equal(c.results[0].Shape, c.args[0].Shape))
	switch d := c.args[0].DType; {
	case d == dtype.Float32:
		cumulate[float32, float64](c, p.Reverse)
	case d == dtype.Float64:
		cumulate[float64, float64](c, p.Reverse)
	case d.Size() == 4:
		cumulate[uint32, uint32](c, p.Reverse)
	default:
		cumulate[uint64, uint64](c, p.Reverse)
	}
}

func cumulate[T, Sum float32 | float64 | uint32 | uint64](c *call, reverse bool) {
	outer, n, inner := c.lines()
	x, y := as[T](c.args[0].Data), as[T](c.results[0].Data)
	start, step, workers := 0, inner, c.workers(3*len(x))
	if reverse {
		start, step = (n-1)*inner, -inner
	}
	if inner == 1 {
		c.spread(workers, outer, func(_, first, end int) {
			for o := first; o < end; o++ {
				runningSums[T, Sum](y[o*n:][:n], x[o*n:][:n], start, step)
			}
		})
		return
	}
	const widest = 2048
	room := scratch[Sum](c, workers*widest)
	c.strips(workers, outer, inner, widest, func(worker, o, first, end int) {
		sums := room[worker*widest:][:end-first]
		clear(sums)
		for i := range n {
			at := o*n*inner + start + i*step + first
			addRow(sums, y[at:], x[at:])
		}
	})
}

func runningSums[T, Sum float32 | float64 | uint32 | uint64](y, x []T, at, step int) {
	var sum Sum
	for y = y[:len(x)]; uint(at) < uint(len(x)); at += step {
		sum += Sum(x[at])
		y[at] = T(sum)
	}
}

func addRow[T, Sum float32 | float64 | uint32 | uint64](sums []Sum, y, x []T) {
	x, y = x[:len(sums)], y[:len(sums)]
	for i, sum := range sums {
		sum += Sum(x[i])
		sums[i], y[i] = sum, T(sum)
	}
}
