package lapack

// The routines that make or apply Householder reflectors. Each leaves their vectors in
// the part of the matrix that it has made zero, and their scales in tau.

import "goarray/goarray/dtype"

// qr is geqrf: (a) -> (r and reflectors, tau).
func qr(c *call) error {
	c.expect(1, 2)
	m, n := c.matrix(0)
	a, tau := c.inPlace(0, 0, c.element, m, n), c.result(1, c.element, min(m, n))
	return c.run(m, n, a, lead(m), tau, work(n), silent{})
}

// pivotedQR is geqp3: (a, columns to put first) -> (r and reflectors, columns from 1, tau).
func pivotedQR(c *call) error {
	c.expect(2, 3)
	m, n := c.matrix(0)
	a, pivots, tau := c.inPlace(0, 0, c.element, m, n), c.inPlace(1, 1, dtype.Int32, n), c.result(2, c.element, min(m, n))
	if c.isComplex() {
		return c.run(m, n, a, lead(m), pivots, tau, work(n+1), c.temporary(c.real, 2*n), silent{})
	}
	return c.run(m, n, a, lead(m), pivots, tau, work(3*n+1), silent{})
}

// formQ is orgqr and ungqr: (reflectors, tau) -> (q).
func formQ(c *call) error {
	c.expect(2, 1)
	m, n := c.matrix(0)
	if m < n {
		c.refuse("operand 0 is %s; want no more columns than rows", c.Args[0])
	}
	k := c.length(1, n)
	return c.run(m, n, k, c.inPlace(0, 0, c.element, m, n), lead(m), c.operand(1, c.element, k), work(n), silent{})
}

// applyQ is ormqr and unmqr: (reflectors, tau, b) -> (q or its adjoint, times b on either side).
func applyQ(c *call) error {
	c.expect(3, 1)
	m, n := c.matrix(2)
	_, columns := c.matrix(0)
	side, order, other := letter('R'), n, m
	if attribute[bool](c, "left") {
		side, order, other = 'L', m, n
	}
	transpose := letter('N')
	if attribute[bool](c, "transpose") {
		if transpose = 'T'; c.isComplex() {
			transpose = 'C'
		}
	}
	k := c.length(1, min(order, columns))
	a := c.expendable(0, order, columns) // the routine may change its diagonal for a while
	return c.run(side, transpose, m, n, k, a, lead(order), c.operand(1, c.element, k),
		c.inPlace(2, 0, c.element, m, n), lead(m), work(other), silent{})
}

// hessenberg is gehrd: (a) -> (h and reflectors, tau, info).
func hessenberg(c *call) error {
	c.expect(1, 3)
	n := c.square(0)
	low, high := int(attribute[int32](c, "low")), int(attribute[int32](c, "high"))
	if low < 1 || low > max(n, 1) || high < min(low, n) || high > n {
		c.refuse(`the attributes "low" and "high" are %d and %d; want 1 <= low <= high <= %d`, low, high, n)
	}
	a, tau := c.inPlace(0, 0, c.element, n, n), c.result(1, c.element, max(n-1, 0))
	return c.run(n, low, high, a, lead(n), tau, work(n), c.info())
}

// tridiagonal is sytrd and hetrd: (a) -> (reflectors, diagonal, off-diagonal, tau, info).
func tridiagonal(c *call) error {
	c.expect(1, 5)
	n := c.square(0)
	off := max(n-1, 0)
	return c.run(c.letter("uplo", "LU"), n, c.inPlace(0, 0, c.element, n, n), lead(n),
		c.result(1, c.real, n), c.result(2, c.real, off), c.result(3, c.element, off), work(1), c.info())
}
