package lapack

import (
	"strings"
	"sync"

	"goarray/goarray/dtype"
	"goarray/goarray/ffi"
	"goarray/goarray/internal/alias"
)

func init() { ffi.Provide(provide) }

// precision is one of LAPACK's four, with the types that go with its elements.
type precision struct{ element, real, complex dtype.DType }

func (p precision) isComplex() bool { return p.element == p.complex }

var precisions = map[string]precision{
	"s": {dtype.Float32, dtype.Float32, dtype.Complex64},
	"d": {dtype.Float64, dtype.Float64, dtype.Complex128},
	"c": {dtype.Complex64, dtype.Float32, dtype.Complex64},
	"z": {dtype.Complex128, dtype.Float64, dtype.Complex128},
}

// A kernel describes one family's custom call to c, and runs it.
type kernel func(c *call) error

// family is a routine, by its name for real numbers and for complex ones.
type family struct {
	real, complex string
	kernel        kernel
}

// at returns the family's member of one precision.
func (f family) at(letter string) target {
	p := precisions[letter]
	if p.isComplex() {
		return target{letter + f.complex, p, f.kernel}
	}
	return target{letter + f.real, p, f.kernel}
}

var families = []family{
	{"getrf", "getrf", lu},
	{"gesv", "gesv", solve},
	{"potrf", "potrf", cholesky},
	{"trsm", "trsm", triangularSolve},
	{"gtsv", "gtsv", tridiagonalSolve},
	{"geqrf", "geqrf", qr},
	{"geqp3", "geqp3", pivotedQR},
	{"orgqr", "ungqr", formQ},
	{"ormqr", "unmqr", applyQ},
	{"gehrd", "gehrd", hessenberg},
	{"sytrd", "hetrd", tridiagonal},
	{"syevd", "heevd", hermitianEigen},
	{"geev", "geev", generalEigen},
	{"gees", "gees", schur},
	{"gesdd", "gesdd", dividingSVD},
	{"gesvd", "gesvd", iteratingSVD},
}

// target is what a custom call's name stands for.
type target struct {
	routine string
	precision
	kernel kernel
}

var targets = sync.OnceValue(func() map[string]target {
	all := map[string]target{}
	for letter := range precisions {
		for _, family := range families {
			t := family.at(letter)
			all["lapack_"+t.routine+"_ffi"] = t
		}
	}
	return all
})

func provide(request ffi.Request) (ffi.Handler, error) {
	if name, aliased := alias.Target(request.Target); aliased && ServesCUDA(name) {
		return provideCUDA(name, request.SearchPath)
	}
	if !strings.HasPrefix(request.Target, "lapack_") {
		return nil, nil
	}
	t, known := targets()[request.Target]
	if !known {
		return nil, nil
	}
	lib, err := load(request.SearchPath)
	if err != nil {
		return nil, err
	}
	return lib.handler(t)
}

func (l *library) handler(t target) (ffi.Handler, error) {
	function, err := l.routine(t.routine)
	if err != nil {
		return nil, err
	}
	return func(raw *ffi.Call) error {
		c := &call{Call: raw, precision: t.precision, library: l, function: function}
		defer c.release()
		return t.kernel(c)
	}, nil
}
