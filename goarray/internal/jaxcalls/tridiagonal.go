package jaxcalls

import (
	"cmp"
	"math"
	"math/cmplx"

	"goarray/goarray/dtype"
	"goarray/goarray/ffi"
	"goarray/goarray/internal/hostmem"
	"goarray/pjrt"
)

type inexact interface {
	float32 | float64 | complex64 | complex128
}

// precision has the distance from 1 to the next number, and the smallest normal number.
type precision struct{ epsilon, tiny float64 }

var single, double = precision{0x1p-23, 0x1p-126}, precision{0x1p-52, 0x1p-1022}

// arithmetic is what Go's operators do not give for both real and complex numbers.
type arithmetic[T inexact] struct {
	precision
	abs func(T) float64
	// push moves a number's real part away from zero.
	push func(x T, by float64) T
}

func reals[T float32 | float64](p precision) arithmetic[T] {
	return arithmetic[T]{p,
		func(x T) float64 { return math.Abs(float64(x)) },
		func(x T, by float64) T { return x + T(math.Copysign(by, float64(x))) },
	}
}

func complexes[T complex64 | complex128](p precision) arithmetic[T] {
	return arithmetic[T]{p,
		func(x T) float64 { return cmplx.Abs(complex128(x)) },
		func(x T, by float64) T { return x + T(complex(math.Copysign(by, real(complex128(x))), 0)) },
	}
}

// perturbedSolve is (lower, diagonal, upper, b) -> (x), for a batch of tridiagonal systems that may be singular.
// The first of lower and the last of upper are ignored. Each b and x is a column-major matrix.
func perturbedSolve(c *ffi.Call) error {
	if err := expect(c, 4, 1); err != nil {
		return err
	}
	b := c.Args[3]
	if len(b.Shape) < 2 {
		return refuse("operand 3 is %s; want a matrix, or a batch of them", b)
	}
	band := b.Shape[:len(b.Shape)-1]
	if err := cmp.Or(
		check("operand 0", c.Args[0], b.DType, band),
		check("operand 1", c.Args[1], b.DType, band),
		check("operand 2", c.Args[2], b.DType, band),
		check("the result", c.Results[0], b.DType, b.Shape),
	); err != nil {
		return err
	}
	switch b.DType {
	case dtype.Float32:
		return reals[float32](single).solveBatch(c)
	case dtype.Float64:
		return reals[float64](double).solveBatch(c)
	case dtype.Complex64:
		return complexes[complex64](single).solveBatch(c)
	case dtype.Complex128:
		return complexes[complex128](double).solveBatch(c)
	}
	return refuse("operand 3 is %s; want float32, float64, complex64 or complex128", b)
}

func (a arithmetic[T]) solveBatch(c *ffi.Call) error {
	const cyclesPerUnknown = 40
	b, x := c.Args[3], as[T](c.Results[0].Data)
	if len(x) == 0 {
		return nil
	}
	n := int(b.Shape[len(b.Shape)-2])
	size := n * int(b.Shape[len(b.Shape)-1])
	members := len(x) / size
	count := workers(c, members, len(x)*cyclesPerUnknown)
	block, err := hostmem.Alloc(int64(count * n * 3 * b.DType.Size()))
	if err != nil {
		return ffi.Errorf(pjrt.ResourceExhausted, "the workspace: %v", err)
	}
	defer block.Release()
	copy(x, as[T](b.Data))
	spread(c, count, members, func(worker, first, end int) {
		u := as[[3]T](block.Bytes())[worker*n:][:n]
		for m := first; m < end; m++ {
			band := func(i int) []T { return as[T](c.Args[i].Data)[m*n:][:n] }
			a.eliminate(u, band(0), band(1), band(2), x[m*size:][:size])
			a.substitute(u, x[m*size:][:size])
		}
	})
	return nil
}

// eliminate makes the matrix upper triangular, and does the same to the columns of x. Each row of u starts at the
// diagonal. Of two rows, the pivot's is the one whose first element is the larger share of its weight.
func (a arithmetic[T]) eliminate(u [][3]T, lower, diagonal, upper, x []T) {
	n := len(u)
	row := func(i int) (r [3]T) {
		if r[0], r[1] = lower[i], diagonal[i]; i < n-1 {
			r[2] = upper[i]
		}
		return r
	}
	share := func(r [3]T) float64 {
		if r[0] == 0 {
			return 0
		}
		first := a.abs(r[0])
		return first / (first + a.abs(r[1]) + a.abs(r[2]))
	}
	first := row(0)
	top := [3]T{first[1], first[2]}
	for i := range n - 1 {
		next := row(i + 1)
		if next[0] != 0 && (top[0] == 0 || share(next) > share(top)) {
			top, next = next, top
			for at := i; at < len(x); at += n {
				x[at], x[at+1] = x[at+1], x[at]
			}
		}
		if next[0] != 0 {
			factor := next[0] / top[0]
			next[1], next[2] = next[1]-factor*top[1], next[2]-factor*top[2]
			for at := i; at < len(x); at += n {
				x[at+1] -= factor * x[at]
			}
		}
		u[i], top = top, [3]T{next[1], next[2]}
	}
	u[n-1] = top
}

// substitute solves from the last row up. A pivot that is zero, or by which a division would come near to overflow,
// grows by doubling steps, of which the first is a rounding error of u's largest element.
func (a arithmetic[T]) substitute(u [][3]T, x []T) {
	n, nudge := len(u), a.tiny
	for _, r := range u {
		nudge = max(nudge, a.epsilon*max(a.abs(r[0]), a.abs(r[1]), a.abs(r[2])))
	}
	for i := n - 1; i >= 0; i-- {
		var largest float64
		for at := i; at < len(x); at += n {
			for k := 1; k <= 2 && i+k < n; k++ {
				x[at] -= u[i][k] * x[at+k]
			}
			if size := a.abs(x[at]); size > largest { // a NaN in one column must not decide for the others
				largest = size
			}
		}
		pivot := u[i][0]
		for step := nudge; pivot == 0 || a.abs(pivot) < min(1, largest*a.tiny); step *= 2 {
			pivot = a.push(pivot, step)
		}
		for at := i; at < len(x); at += n {
			x[at] /= pivot
		}
	}
}
