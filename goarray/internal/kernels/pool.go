package kernels

import (
	"math"
	"slices"

	"goarray/goarray/dtype"
)

// Pool reduces the windows over the middle two axes of a float32 array of four. What lies outside the array does not count.
type Pool struct {
	Op                            PoolOp
	Size, Strides, Dilations, Low [2]int
}

// PoolOp says how elements are combined. The numbers are part of the stored format, and the vector code has them too.
type PoolOp int

// The extremes keep NaN, and have -0 below 0.
const (
	Sum PoolOp = iota
	Maximum
	Minimum
)

// Target implements [Plan].
func (Pool) Target() string { return Prefix + "pool" }

// Each row of the result comes from one line: the window's rows combined, between identities.
func (p Pool) run(c *call) {
	c.require(len(c.args) == 1 && len(c.results) == 1 && p.Op >= Sum && p.Op <= Minimum)
	have, want := c.sizes(c.args[0], dtype.Float32), c.sizes(c.results[0], dtype.Float32)
	positive := slices.Concat(p.Size[:], p.Strides[:], p.Dilations[:])
	c.require(len(have) == 4 && len(want) == 4 && have[0] == want[0] && have[3] == want[3] && slices.Min(positive) > 0 &&
		max(slices.Max(positive), slices.Max(want), p.Low[0], p.Low[1]) < maxExtent && min(p.Low[0], p.Low[1]) >= 0)
	x, y, inner := as[float32](c.args[0].Data), as[float32](c.results[0].Data), have[3]
	starts := (want[2]-1)*p.Strides[1] + 1
	span := max(starts+(p.Size[1]-1)*p.Dilations[1], p.Low[1]+have[2])
	c.require(float64(span)*float64(inner) < 1<<40)
	row, workers := have[2]*inner, c.workers(len(x))
	across, room := scratch[int](c, p.Size[1]), roundUp((span+starts)*inner, lanes)
	for i := range across {
		across[i] = i * p.Dilations[1] * inner
	}
	rooms, downs := scratch[float32](c, workers*room), scratch[int](c, workers*(p.Size[0]+8))
	identity := float32([]float64{0, math.Inf(-1), math.Inf(1)}[p.Op])
	c.spread(workers, want[0]*want[1], func(worker, first, end int) {
		line, all := rooms[worker*room:][:span*inner], rooms[worker*room+span*inner:][:starts*inner]
		for _, edge := range [][]float32{line[:p.Low[1]*inner], line[p.Low[1]*inner+row:]} {
			for i := range edge {
				edge[i] = identity
			}
		}
		for i := first; i < end; i++ {
			down, out := downs[worker*(p.Size[0]+8):][:0], y[i*want[2]*inner:][:want[2]*inner]
			for k, at := 0, i%want[1]*p.Strides[0]-p.Low[0]; k < p.Size[0]; k, at = k+1, at+p.Dilations[0] {
				if at >= 0 && at < have[1] {
					down = append(down, at*row)
				}
			}
			combine(line[p.Low[1]*inner:][:row], x[i/want[1]*have[1]*row:], down, p.Op, identity)
			switch step := p.Strides[1] * inner; {
			case step == inner:
				combine(out, line, across, p.Op, identity)
			case inner >= 8:
				for at := range want[2] {
					combine(out[at*inner:][:inner], line[at*step:], across, p.Op, identity)
				}
			default:
				combine(all, line, across, p.Op, identity)
				for channel := range inner {
					for to, from := channel, channel; to < len(out); to, from = to+inner, from+step {
						out[to] = all[from]
					}
				}
			}
		}
	})
}

// combine sets each y to the reduction of the elements of x at its own index plus each offset.
func combine(y, x []float32, offsets []int, op PoolOp, identity float32) {
	if combineVectors(y, x, offsets, op, identity) {
		return
	}
	for i := range y {
		y[i] = identity
		for _, offset := range offsets {
			switch element := x[offset+i]; op {
			case Sum:
				y[i] += element
			case Maximum:
				y[i] = max(y[i], element)
			default:
				y[i] = min(y[i], element)
			}
		}
	}
}
