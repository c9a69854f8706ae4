package kernels

import (
	"math"
	"slices"

	"goarray/goarray/dtype"
)

// Softmax is exp(x - max(x)) over its sum, along the middle axis of a float32 array of three.
type Softmax struct{}

// Target implements [Plan].
func (Softmax) Target() string { return Prefix + "softmax" }

func (Softmax) run(c *call) {
	outer, n, inner := c.lines(dtype.Float32)
	c.require(c.results[0].DType == dtype.Float32 && slices.Equal(c.results[0].Shape, c.args[0].Shape))
	x, y := as[float32](c.args[0].Data), as[float32](c.results[0].Data)
	workers := c.workers(2 * len(x))
	if inner == 1 {
		c.spread(workers, outer, func(_, first, end int) {
			for o := first; o < end; o++ {
				if !softmaxVectors(y[o*n:][:n], x[o*n:][:n]) {
					softmaxLine(y[o*n:], x[o*n:], n, 1)
				}
			}
		})
		return
	}
	const widest = 2048
	room := scratch[float32](c, workers*2*widest)
	c.strips(workers, outer, inner, widest, func(worker, o, first, end int) {
		at := o * n * inner
		first += softmaxColumnVectors(y[at+first:], x[at+first:], room[worker*2*widest:], n, end-first, inner)
		for ; first < end; first++ {
			softmaxLine(y[at+first:], x[at+first:], n, inner)
		}
	})
}

func softmaxLine(y, x []float32, n, step int) {
	most, sum := x[0], 0.0
	for i := range n {
		most = max(most, x[i*step])
	}
	for i := range n {
		y[i*step] = float32(math.Exp(float64(x[i*step] - most)))
		sum += float64(y[i*step])
	}
	for i := range n {
		y[i*step] /= float32(sum)
	}
}
