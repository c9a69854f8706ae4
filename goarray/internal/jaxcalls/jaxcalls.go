// Package jaxcalls handles the custom calls to which JAX lowers on a CPU, other than LAPACK's and callbacks.
// Their own handlers are in jaxlib. Importing it adds a provider to package ffi.
//
// A handler checks every type, shape and index before it relies on one, and writes only its results.
package jaxcalls

import (
	"slices"
	"unsafe"

	"goarray/goarray/dtype"
	"goarray/goarray/ffi"
	"goarray/pjrt"
)

var handlers = map[string]ffi.Handler{
	"cpu_lgamma_ffi":                  elementwise(lgamma),
	"cpu_digamma_ffi":                 elementwise(digamma),
	"cpu_csr_sparse_dense_ffi":        sparseProduct,
	"tridiagonal_solve_perturbed_ffi": perturbedSolve,
	// Its side effect keeps the compiler from dropping what computes its operand.
	"dce_sink": func(c *ffi.Call) error { return expect(c, len(c.Args), 0) },
}

func init() {
	ffi.Provide(func(r ffi.Request) (ffi.Handler, error) {
		if r.Platform != "cpu" {
			return nil, nil
		}
		return handlers[r.Target], nil
	})
}

func refuse(format string, args ...any) error {
	return ffi.Errorf(pjrt.InvalidArgument, format, args...)
}

func expect(c *ffi.Call, operands, results int) error {
	if len(c.Args) != operands || len(c.Results) != results {
		return refuse("the call has %d operands and %d results; want %d and %d", len(c.Args), len(c.Results), operands, results)
	}
	return nil
}

// check refuses a buffer of another type or shape.
func check(role string, b ffi.Buffer, d dtype.DType, shape []int64) error {
	if b.DType != d || !slices.Equal(b.Shape, shape) {
		return refuse("%s is %s; want %s", role, b, ffi.Buffer{DType: d, Shape: shape})
	}
	return nil
}

// as views memory whose type has been checked.
func as[T any](data []byte) []T {
	return unsafe.Slice((*T)(unsafe.Pointer(unsafe.SliceData(data))), len(data)/int(unsafe.Sizeof(*new(T))))
}

// cyclesPerWorker is the least work for which another thread is worth waking.
const cyclesPerWorker = 50_000

// workers returns how many threads should share count items that take about so many cycles in all.
func workers(c *ffi.Call, count, cycles int) int {
	if n := min(count, cycles/cyclesPerWorker); n > 1 {
		return min(n, c.Workers())
	}
	return 1
}

// spread cuts count items into runs, and shares those among workers.
func spread(c *ffi.Call, workers, count int, work func(worker, first, end int)) {
	const runsPerWorker = 8
	if workers == 1 {
		work(0, 0, count)
		return
	}
	runs := min(count, workers*runsPerWorker)
	c.Parallel(workers, runs, func(worker, i int) { work(worker, count*i/runs, count*(i+1)/runs) })
}
