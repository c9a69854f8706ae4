package lapack

import "goarray/goarray/dtype"

// hermitianEigen is syevd and heevd: (a) -> (vectors, ascending values, info).
func hermitianEigen(c *call) error {
	c.expect(1, 3)
	n := c.square(0)
	mode, uplo := c.letter("mode", "VN"), c.letter("uplo", "LU")
	a, w, info := c.inPlace(0, 0, c.element, n, n), c.result(1, c.real, n), c.info()
	c.requireFinite(a, n, uplo)
	reals, complexes, integers := 2*n+1, n+1, 1
	if mode == 'V' {
		reals, complexes, integers = 2*n*n+6*n+1, n*n+2*n, 5*n+3
	}
	iwork := sized(c.temporary(dtype.Int32, integers))
	if c.isComplex() {
		return c.run(mode, uplo, n, a, lead(n), w, work(complexes), sized(c.temporary(c.real, reals)), iwork, info)
	}
	return c.run(mode, uplo, n, a, lead(n), w, work(reals), iwork, info)
}

// generalEigen is geev: (a) -> (values, left vectors, right vectors, info). The values
// of a real matrix are two results, their real and imaginary parts. Vectors are complex.
func generalEigen(c *call) error {
	first := c.expectSpectrum(4)
	n := c.square(0)
	left, right := c.letter("compute_left", "VN"), c.letter("compute_right", "VN")
	a, w := c.expendable(0, n, n), c.result(0, c.element, n)
	vl, vr, info := c.vectors(left, first, c.complex, n), c.vectors(right, first+1, c.complex, n), c.info()
	c.requireFinite(a, n, 'A')
	if c.isComplex() {
		return c.run(left, right, n, a, lead(n), w, vl, lead(n), vr, lead(n), work(2*n), c.temporary(c.real, 2*n), info)
	}
	imaginary := c.result(1, c.element, n)
	packedLeft, packedRight := c.temporary(c.real, vl.size/width(c.complex)), c.temporary(c.real, vr.size/width(c.complex))
	c.after = func(w *worker) {
		switch {
		case values[int32](w, info)[0] != 0:
		case w.real == dtype.Float32:
			unpack(values[float32](w, vl), values[float32](w, packedLeft), values[float32](w, imaginary))
			unpack(values[float32](w, vr), values[float32](w, packedRight), values[float32](w, imaginary))
		default:
			unpack(values[float64](w, vl), values[float64](w, packedLeft), values[float64](w, imaginary))
			unpack(values[float64](w, vr), values[float64](w, packedRight), values[float64](w, imaginary))
		}
	}
	return c.run(left, right, n, a, lead(n), w, imaginary, packedLeft, lead(n), packedRight, lead(n), work(4*n), info)
}

// unpack writes a real matrix's eigenvectors as complex numbers. LAPACK gives those of
// two conjugate values as two columns: the real part of the first, and its imaginary part.
func unpack[T float](vectors, packed, imaginary []T) {
	if len(vectors) == 0 {
		return
	}
	n := len(imaginary)
	for j := 0; j < n; j++ {
		column, to := packed[j*n:][:n], vectors[2*j*n:]
		if imaginary[j] == 0 || j == n-1 {
			for i, x := range column {
				to[2*i], to[2*i+1] = x, 0
			}
			continue
		}
		j++
		for i, y := range packed[j*n:][:n] {
			to[2*i], to[2*i+1] = column[i], y
			to[2*(n+i)], to[2*(n+i)+1] = column[i], -y
		}
	}
}

// schur is gees: (a) -> (form, vectors, values, the number selected, info), with the
// values as in [generalEigen]. It cannot sort, which takes a function.
func schur(c *call) error {
	parts := c.expectSpectrum(5)
	n := c.square(0)
	mode, sort := c.letter("mode", "VN"), c.letter("sort", "N")
	a, vectors := c.inPlace(0, 0, c.element, n, n), c.vectors(mode, 1, c.element, n)
	w, selected, info := c.result(2, c.element, n), c.result(2+parts, dtype.Int32), c.info()
	c.requireFinite(a, n, 'A')
	if c.isComplex() {
		return c.run(mode, sort, unused{}, n, a, lead(n), selected, w, vectors, lead(n), work(2*n), c.temporary(c.real, n), unused{}, info)
	}
	return c.run(mode, sort, unused{}, n, a, lead(n), selected, w, c.result(3, c.element, n), vectors, lead(n), work(3*n), unused{}, info)
}

// expectSpectrum is [call.expect] for one operand and results that include its
// eigenvalues. It returns how many results those take.
func (c *call) expectSpectrum(resultsIfComplex int) (parts int) {
	if parts = 2; c.isComplex() {
		parts = 1
	}
	c.expect(1, resultsIfComplex-1+parts)
	return parts
}

// vectors returns a square result, or nothing if the mode is not to compute it.
func (c *call) vectors(mode letter, i int, d dtype.DType, n int) region {
	if mode == 'N' {
		return region{}
	}
	return c.result(i, d, n, n)
}
