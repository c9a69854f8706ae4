package lapack

import (
	"math"

	"goarray/goarray/dtype"
)

// notFinite is the INFO of a member that holds a NaN or an infinity. It is what gesdd
// says of a NaN; JAX takes any but 0 for a failure.
const notFinite = -4

type float interface{ float32 | float64 }

// requireFinite keeps from the routine each member of a that is not finite, on which
// it could loop for ever, print, or write out of bounds. With 'L' or 'U', only that
// triangle of a Hermitian matrix counts.
func (c *call) requireFinite(a region, rows int, part letter) {
	c.accept = func(w *worker) bool {
		if w.real == dtype.Float32 {
			return isFinite(values[float32](w, a), w.isComplex(), rows, part, math.MaxFloat32)
		}
		return isFinite(values[float64](w, a), w.isComplex(), rows, part, math.MaxFloat64)
	}
}

// isFinite takes a complex number for finite if its modulus is, since the routines scale by it.
func isFinite[T float](parts []T, isComplex bool, rows int, part letter, limit float64) bool {
	safe, per := T(limit/2), 1
	if isComplex {
		per = 2
	}
	for i, x := range parts {
		if x <= safe && x >= -safe {
			continue
		}
		row, column := i/per%rows, i/per/rows
		size := math.Abs(float64(x))
		switch {
		case part == 'L' && row < column, part == 'U' && row > column:
			continue
		case isComplex && row == column && (part == 'L' || part == 'U'):
			size = math.Abs(float64(parts[i&^1])) // the diagonal is taken to be real
		case isComplex:
			size = math.Hypot(size, float64(parts[i^1]))
		}
		if !(size <= limit) {
			return false
		}
	}
	return true
}

// reject fills the member's results with NaN, and marks it as failed.
func (w *worker) reject() {
	for _, r := range w.outputs {
		switch {
		case r.dtype == dtype.Int32:
			fill(values[int32](w, r), notFinite)
		case w.real == dtype.Float32:
			fill(values[float32](w, r), float32(math.NaN()))
		default:
			fill(values[float64](w, r), math.NaN())
		}
	}
}

func fill[T any](all []T, value T) {
	for i := range all {
		all[i] = value
	}
}
