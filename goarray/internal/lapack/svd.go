package lapack

import "goarray/goarray/dtype"

// svd is the call of both routines: (a) -> (a destroyed, values, u, v's adjoint, info).
// The mode is 'A' for square u and v, 'S' for their first k vectors, or 'N' for none.
type svd struct {
	mode              letter
	m, n, k, vRows    int
	a, s, u, vt, info region
}

// describeSVD reads the call. With plainV, its fourth result is v itself.
func describeSVD(c *call, plainV bool) (d svd) {
	c.expect(1, 5)
	d.m, d.n = c.matrix(0)
	d.mode, d.k = c.letter("mode", "ASN"), min(d.m, d.n)
	d.a, d.s, d.info = c.inPlace(0, 0, c.element, d.m, d.n), c.result(1, c.real, d.k), c.info()
	uColumns := d.k
	if d.vRows = d.k; d.mode == 'A' {
		uColumns, d.vRows = d.m, d.n
	}
	switch {
	case d.mode == 'N':
	case plainV && d.k > 0:
		d.u, d.vt = c.result(2, c.element, d.m, uColumns), c.temporary(c.element, d.vRows*d.n)
		v, vt, rows := c.result(3, c.element, d.n, d.vRows), d.vt, d.vRows
		c.after = func(w *worker) {
			if parts := width(w.element) / width(w.real); w.real == dtype.Float32 {
				adjoin(values[float32](w, v), values[float32](w, vt), rows, parts)
			} else {
				adjoin(values[float64](w, v), values[float64](w, vt), rows, parts)
			}
		}
	case plainV:
		d.u, d.vt = c.result(2, c.element, d.m, uColumns), c.result(3, c.element, d.n, d.vRows)
	default:
		d.u, d.vt = c.result(2, c.element, d.m, uColumns), c.result(3, c.element, d.vRows, d.n)
	}
	c.requireFinite(d.a, d.m, 'A')
	if d.k == 0 { // LAPACK writes no vectors, and any basis will do
		u, vt, m, n := d.u, d.vt, d.m, d.n
		c.after = func(w *worker) {
			w.identity(u, m)
			w.identity(vt, n)
		}
	}
	return d
}

// adjoin writes the adjoint of a column-major matrix with that many rows. An element has
// one part, or two if it is complex.
func adjoin[T float](to, from []T, rows, parts int) {
	columns := len(to) / parts / max(rows, 1)
	for j := range columns {
		for i := range rows {
			source, target := (j*rows+i)*parts, (i*columns+j)*parts
			if to[target] = from[source]; parts == 2 {
				to[target+1] = -from[source+1]
			}
		}
	}
}

// identity fills a square matrix of order n, if it has any memory.
func (w *worker) identity(r region, n int) {
	clear(values[byte](w, r))
	step := (n + 1) * width(w.element) / width(w.real)
	for i := 0; i < r.size/width(w.real); i += step {
		if w.real == dtype.Float32 {
			values[float32](w, r)[i] = 1
		} else {
			values[float64](w, r)[i] = 1
		}
	}
}

// dividingSVD is gesdd, which divides and conquers.
func dividingSVD(c *call) error { return describeSVD(c, false).divide(c) }

func (d svd) divide(c *call) error {
	k, long := d.k, max(d.m, d.n)
	iwork := c.temporary(dtype.Int32, 8*k)
	if !c.isComplex() {
		least := 3*k + max(long, 7*k)
		if d.mode != 'N' {
			least = 4*k*k + 7*k + long
		}
		return c.run(d.mode, d.m, d.n, d.a, lead(d.m), d.s, d.u, lead(d.m), d.vt, lead(d.vRows), work(least), iwork, d.info)
	}
	least, reals := 2*k+long, 7*k
	if d.mode != 'N' {
		least, reals = k*k+3*k+long, 5*k*k+7*k
		if long < 2*k { // a longer matrix is first reduced to a square
			reals = max(reals, 2*long*k+2*k*k+k)
		}
	}
	return c.run(d.mode, d.m, d.n, d.a, lead(d.m), d.s, d.u, lead(d.m), d.vt, lead(d.vRows),
		work(least), c.temporary(c.real, reals), iwork, d.info)
}

// iteratingSVD is gesvd, which uses QR iteration.
func iteratingSVD(c *call) error {
	d := describeSVD(c, false)
	least := work(max(3*d.k+max(d.m, d.n), 5*d.k))
	if c.isComplex() {
		return c.run(d.mode, d.mode, d.m, d.n, d.a, lead(d.m), d.s, d.u, lead(d.m), d.vt, lead(d.vRows),
			least, c.temporary(c.real, 5*d.k), d.info)
	}
	return c.run(d.mode, d.mode, d.m, d.n, d.a, lead(d.m), d.s, d.u, lead(d.m), d.vt, lead(d.vRows), least, d.info)
}
