package lapack

// The calls that JAX lowers linear algebra to for CUDA. Package ffi stages their buffers through
// the host. Most differ from a LAPACK call only in their attributes, and in having one name for
// all precisions.

import (
	"slices"

	"goarray/goarray/dtype"
	"goarray/goarray/ffi"
	"goarray/pjrt"
)

var cudaFamilies = map[string]family{
	"cusolver_getrf_ffi":  {"getrf", "getrf", lu},
	"cusolver_potrf_ffi":  {"potrf", "potrf", withTriangle(cholesky)},
	"cusparse_gtsv2_ffi":  {"gtsv", "gtsv", tridiagonalSolveAlone},
	"cusolver_geqrf_ffi":  {"geqrf", "geqrf", qr},
	"cuhybrid_geqp3":      {"geqp3", "geqp3", pivotedQR},
	"cusolver_orgqr_ffi":  {"orgqr", "ungqr", formQ},
	"cusolver_ormqr_ffi":  {"ormqr", "unmqr", applyQ},
	"cusolver_sytrd_ffi":  {"sytrd", "hetrd", withTriangle(tridiagonal)},
	"cusolver_syevd_ffi":  {"syevd", "heevd", withTriangle(hermitianEigen)},
	"cuhybrid_eig_real":   {"geev", "geev", withSides(generalEigen)},
	"cuhybrid_eig_comp":   {"geev", "geev", withSides(generalEigen)},
	"cusolver_geev_ffi":   {"geev", "geev", withSides(packedEigen)},
	"cusolver_gesvd_ffi":  {"gesdd", "gesdd", maybeTransposedSVD},
	"cusolver_gesvdj_ffi": {"gesdd", "gesdd", svdWithV},
	"cusolver_gesvdp_ffi": {"gesdd", "gesdd", svdWithV},
}

const pivotsTarget = "cu_lu_pivots_to_permutation"

// ServesCUDA reports whether the package has a handler for one of JAX's targets for CUDA.
func ServesCUDA(target string) bool {
	_, known := cudaFamilies[target]
	return known || target == pivotsTarget
}

// provideCUDA returns the handler of a target that ServesCUDA knows.
func provideCUDA(target string, folders []string) (ffi.Handler, error) {
	if target == pivotsTarget {
		return pivotsToPermutation, nil
	}
	lib, err := load(folders)
	if err != nil {
		return nil, err
	}
	handlers := map[dtype.DType]ffi.Handler{}
	for letter, p := range precisions {
		if handlers[p.element], err = lib.handler(cudaFamilies[target].at(letter)); err != nil {
			return nil, err
		}
	}
	return func(raw *ffi.Call) error {
		if len(raw.Args) == 0 || handlers[raw.Args[0].DType] == nil {
			return ffi.Errorf(pjrt.InvalidArgument, "the operands are %v; want float32, float64, complex64 or complex128", raw.Args)
		}
		return handlers[raw.Args[0].DType](raw)
	}, nil
}

// choose returns one of two letters by a bool attribute.
func (c *call) choose(name string, ifTrue, ifFalse letter) letter {
	if attribute[bool](c, name) {
		return ifTrue
	}
	return ifFalse
}

// withTriangle is for a Hermitian matrix. Where there is a mode, CUDA's call always has vectors.
func withTriangle(k kernel) kernel {
	return func(c *call) error {
		c.letters = map[string]letter{"uplo": c.choose("lower", 'L', 'U'), "mode": 'V'}
		return k(c)
	}
}

func withSides(k kernel) kernel {
	return func(c *call) error {
		c.letters = map[string]letter{"compute_left": c.choose("left", 'V', 'N'), "compute_right": c.choose("right", 'V', 'N')}
		return k(c)
	}
}

// tridiagonalSolveAlone is gtsv: (lower, diagonal, upper, b) -> (x). With no info to report it
// in, a singular matrix gives NaN.
func tridiagonalSolveAlone(c *call) error {
	c.expect(4, 1)
	n, columns := c.matrix(3)
	lower, diagonal, upper := c.expendable(0, n), c.expendable(1, n), c.expendable(2, n)
	lower.offset += width(c.element)
	b, info := c.inPlace(3, 0, c.element, n, columns), c.temporary(dtype.Int32, 1)
	c.after = func(w *worker) {
		if values[int32](w, info)[0] != 0 {
			w.reject()
		}
	}
	return c.run(n, columns, lower, diagonal, upper, b, lead(n), info)
}

// packedEigen is geev: (a) -> (a destroyed, complex values, left vectors, right vectors, info).
// The vectors of a real matrix stay real, as LAPACK packs them.
func packedEigen(c *call) error {
	c.expect(1, 5)
	n := c.square(0)
	left, right := c.letter("compute_left", "VN"), c.letter("compute_right", "VN")
	a, spectrum := c.inPlace(0, 0, c.element, n, n), c.result(1, c.complex, n)
	vl, vr, info := c.vectors(left, 2, c.element, n), c.vectors(right, 3, c.element, n), c.info()
	c.requireFinite(a, n, 'A')
	if c.isComplex() {
		return c.run(left, right, n, a, lead(n), spectrum, vl, lead(n), vr, lead(n), work(2*n), c.temporary(c.real, 2*n), info)
	}
	reals, imaginaries, size := c.temporary(c.real, n), c.temporary(c.real, n), width(c.real)
	c.after = func(w *worker) {
		for i := range n {
			value := values[byte](w, spectrum)[2*i*size:]
			copy(value[:size], values[byte](w, reals)[i*size:])
			copy(value[size:2*size], values[byte](w, imaginaries)[i*size:])
		}
	}
	return c.run(left, right, n, a, lead(n), reals, imaginaries, vl, lead(n), vr, lead(n), work(4*n), info)
}

func (c *call) chooseSVDMode() {
	c.letters = map[string]letter{"mode": 'N'}
	if attribute[bool](c, "compute_uv") {
		c.letters["mode"] = c.choose("full_matrices", 'A', 'S')
	}
}

// maybeTransposedSVD is [dividingSVD]. cuSOLVER takes no wide matrix, so JAX passes one as its
// transpose: every matrix of the call is then row-major.
func maybeTransposedSVD(c *call) error {
	c.expect(1, 5)
	if c.chooseSVDMode(); attribute[bool](c, "transposed") && c.err == nil {
		for _, b := range []*ffi.Buffer{&c.Args[0], &c.Results[0], &c.Results[2], &c.Results[3]} {
			if b.Shape = slices.Clone(b.Shape); len(b.Shape) >= 2 {
				slices.Reverse(b.Shape[len(b.Shape)-2:])
			}
		}
	}
	return dividingSVD(c)
}

// svdWithV is [dividingSVD] with v in place of its adjoint.
func svdWithV(c *call) error {
	c.chooseSVDMode()
	return describeSVD(c, true).divide(c)
}

// pivotsToPermutation is (pivots from 0) -> (the order in which the swaps leave the rows).
func pivotsToPermutation(c *ffi.Call) error {
	pivots, err := ffi.Arg[int32](c, 0)
	if err != nil {
		return err
	}
	orders, err := ffi.Result[int32](c, 0)
	if err != nil {
		return err
	}
	from, to := c.Args[0].Shape, c.Results[0].Shape
	last := len(from) - 1
	if last < 0 || len(to) != len(from) || !slices.Equal(from[:last], to[:last]) || from[last] > to[last] {
		return ffi.Errorf(pjrt.InvalidArgument, "the pivots are %s and the result is %s; want one batch, and no more pivots than rows", c.Args[0], c.Results[0])
	}
	for order := range slices.Chunk(orders, max(int(to[last]), 1)) {
		for i := range order {
			order[i] = int32(i)
		}
		for i, j := range pivots[:from[last]] {
			if j >= 0 && int(j) < len(order) { // any other is no swap, as in JAX
				order[i], order[j] = order[j], order[i]
			}
		}
		pivots = pivots[from[last]:]
	}
	return nil
}
