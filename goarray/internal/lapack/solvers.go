package lapack

import (
	"unsafe"

	"goarray/goarray/dtype"
)

// lu is getrf: (a) -> (factors, pivots from 1, info).
func lu(c *call) error {
	c.expect(1, 3)
	m, n := c.matrix(0)
	a, pivots := c.inPlace(0, 0, c.element, m, n), c.result(1, dtype.Int32, min(m, n))
	return c.run(m, n, a, lead(m), pivots, c.info())
}

// solve is gesv: (a, b) -> (a's factors, x, info). It is goarray.numpy's own; JAX has no such call.
func solve(c *call) error {
	c.expect(2, 3)
	n := c.square(0)
	_, columns := c.matrix(1)
	a, b := c.inPlace(0, 0, c.element, n, n), c.inPlace(1, 1, c.element, n, columns)
	return c.run(n, columns, a, lead(n), c.temporary(dtype.Int32, n), b, lead(n), c.info())
}

// cholesky is potrf: (a) -> (factor, info). The other triangle keeps a's values.
func cholesky(c *call) error {
	c.expect(1, 2)
	n := c.square(0)
	return c.run(c.letter("uplo", "LU"), n, c.inPlace(0, 0, c.element, n, n), lead(n), c.info())
}

// ones holds the number 1 in single and in double precision, real or complex.
var ones = struct {
	single complex64
	double complex128
}{1, 1}

// triangularSolve is trsm: (a, b) -> (x). Older exports have a third operand, which scales b.
func triangularSolve(c *call) error {
	alpha := constant{unsafe.Pointer(&ones.double)}
	if c.real == dtype.Float32 {
		alpha.at = unsafe.Pointer(&ones.single)
	}
	if len(c.Args) == 3 {
		c.expect(3, 1)
		alpha.at = c.operand(2, c.element).base // one number, as there is no batch yet
	} else {
		c.expect(2, 1)
	}
	side := c.letter("side", "LR")
	m, n := c.matrix(1)
	order := m
	if side == 'R' {
		order = n
	}
	return c.run(side, c.letter("uplo", "LU"), c.letter("trans_x", "NTC"), c.letter("diag", "NU"), m, n, alpha,
		c.operand(0, c.element, order, order), lead(order), c.inPlace(1, 0, c.element, m, n), lead(m))
}

// tridiagonalSolve is gtsv: (lower, diagonal, upper, b) -> (three factors, x, info). The
// diagonals have one length: the first of lower and the last of upper are ignored.
func tridiagonalSolve(c *call) error {
	c.expect(4, 5)
	n, columns := c.matrix(3)
	lower, diagonal, upper := c.inPlace(0, 0, c.element, n), c.inPlace(1, 1, c.element, n), c.inPlace(2, 2, c.element, n)
	lower.offset = width(c.element)
	b := c.inPlace(3, 3, c.element, n, columns)
	if columns == 0 { // the real routines solve for one column even so
		b = c.temporary(c.element, n)
	}
	return c.run(n, columns, lower, diagonal, upper, b, lead(n), c.info())
}
