package kernels

import (
	"math"
	"slices"

	"goarray/goarray/dtype"
)

// Extreme finds the first greatest element along the middle axis of a float32 array of three. NaN counts
// as the greatest. Its results are the elements, and their positions as int32. Without the
// second result it is a maximum, for which -0 is less than 0.
type Extreme struct {
	Least bool `json:",omitempty"` // the least, or the first NaN
}

// Target implements [Plan].
func (Extreme) Target() string { return Prefix + "extreme" }

// keying turns a float into an integer that is greater for a better one. Its field is 0 or -1.
type keying struct{ invert int32 }

func (k *keying) key(bits uint32) int32 {
	size, sign := int32(bits&math.MaxInt32), int32(bits)>>31
	if size > 0x7f800000 {
		return math.MaxInt32
	}
	return (size ^ sign - sign) ^ k.invert
}

func (e Extreme) run(c *call) {
	outer, n, inner := c.lines(dtype.Float32)
	if len(c.results) == 1 {
		e.values(c, outer, n, inner)
		return
	}
	c.require(n <= math.MaxInt32 && len(c.results) == 2 && c.results[0].DType == dtype.Float32 && c.results[1].DType == dtype.Int32 &&
		c.results[0].Len() == outer*inner && c.results[1].Len() == outer*inner)
	x, values, positions, k := as[uint32](c.args[0].Data), as[uint32](c.results[0].Data), as[int32](c.results[1].Data), new(keying)
	if e.Least {
		k.invert = -1
	}
	workers := c.workers(len(x) / 2)
	if inner > 1 {
		c.strips(workers, outer, inner, 2048, func(_, o, first, end int) {
			keys, at := as[int32](values[o*inner:][first:end]), positions[o*inner:][first:end]
			for i := range keys {
				keys[i] = math.MinInt32
			}
			for position := range n {
				row := x[(o*n+position)*inner:][first:end]
				for i := bestColumnVectors(keys, at, row, k, position); i < len(row); i++ {
					if key := k.key(row[i]); key > keys[i] {
						keys[i], at[i] = key, int32(position)
					}
				}
			}
			for i, position := range at {
				values[o*inner+first+i] = x[(o*n+int(position))*inner+first+i]
			}
		})
		return
	}
	parts := min(ceilDiv(workers, outer), n) // of each row, if there are too few rows to go round
	found := scratch[int32](c, outer*parts)
	c.spread(workers, len(found), func(_, first, end int) {
		for i := first; i < end; i++ {
			start := n * (i % parts) / parts
			found[i] = int32(start + k.best(x[i/parts*n:][start:n*(i%parts+1)/parts]))
		}
	})
	for o := range outer {
		row, best := x[o*n:], found[o*parts]
		for _, other := range found[o*parts+1 : (o+1)*parts] {
			if k.key(row[other]) > k.key(row[best]) {
				best = other
			}
		}
		values[o], positions[o] = row[best], best
	}
}

func (k *keying) best(row []uint32) int {
	best, seen := bestRowVectors(row, k)
	for i, most := seen, k.key(row[best]); i < len(row); i++ {
		if key := k.key(row[i]); key > most {
			best, most = i, key
		}
	}
	return best
}

// bounds are those of some floats' bits. The greatest and the least float are among them, and so is a NaN if there is one.
type bounds struct{ signedMost, signedLeast, unsignedMost float32 }

func (e Extreme) values(c *call, outer, n, inner int) {
	c.require(c.results[0].DType == dtype.Float32 && c.results[0].Len() == outer*inner)
	x, y := as[float32](c.args[0].Data), as[float32](c.results[0].Data)
	op, identity, workers := Maximum, float32(math.Inf(-1)), c.workers(len(x)/4)
	if e.Least {
		op, identity = Minimum, -identity
	}
	if inner == 1 {
		parts := min(ceilDiv(workers, outer), n) // of each row, if there are too few rows to go round
		found := scratch[float32](c, outer*parts)
		c.spread(workers, len(found), func(_, first, end int) {
			for i := first; i < end; i++ {
				row, b := x[i/parts*n:][n*(i%parts)/parts:n*(i%parts+1)/parts], bounds{}
				if boundVectors(&b, as[uint32](row)) {
					found[i] = e.of([]float32{b.signedMost, b.signedLeast, b.unsignedMost})
				} else {
					found[i] = e.of(row)
				}
			}
		})
		for o := range y {
			y[o] = e.of(found[o*parts:][:parts])
		}
		return
	}
	// Rows are combined a few at a time, so that each is read in order. The first of those lines has the result so far.
	const few, widest = 8, 2048
	room, down, along := scratch[float32](c, workers*few*widest), make([]int, few), make([]int, few)
	for i := range few {
		down[i], along[i] = i*inner, i*widest
	}
	c.strips(workers, outer, inner, widest, func(worker, o, first, end int) {
		lines, filled := room[worker*few*widest:], 0
		for row := 0; row < n; row += few {
			combine(lines[filled*widest:][:end-first], x[(o*n+row)*inner+first:], down[:min(few, n-row)], op, identity)
			if filled++; filled == few || row+few >= n {
				combine(y[o*inner:][first:end], lines, along[:filled], op, identity)
				filled = min(copy(lines, y[o*inner:][first:end]), 1)
			}
		}
	})
}

func (e Extreme) of(values []float32) float32 {
	if e.Least {
		return slices.Min(values)
	}
	return slices.Max(values)
}
