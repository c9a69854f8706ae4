package tests_go_test

import (
	"math"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"goarray/goarray"
	"goarray/pjrt"
)

// jaxCall is lapackCall for a target of any name.
func jaxCall(target, operands, results string, aliases ...[2]int) string {
	return strings.Replace(lapackCall("", operands, results, "", aliases...), "lapack__ffi", target, 1)
}

const sparseTarget, perturbedTarget = "cpu_csr_sparse_dense_ffi", "tridiagonal_solve_perturbed_ffi"

func TestJaxlibsCallsNeedNoRegistering(t *testing.T) {
	onBothPaths(t, 1, func(r *rig) {
		one := func(target, operands, result string, args ...goarray.Value) *goarray.Array {
			return r.call(r.compile(jaxCall(target, operands, result)), args...)
		}
		requireValues(r, []float32{0, 0, math.Ln2}, one("cpu_lgamma_ffi", "3xf32", "3xf32", goarray.HostOf([]float32{1, 2, 3}, 3)))
		requireValues(r, []float32{-0.5772157, float32(math.Inf(-1))}, one("cpu_digamma_ffi", "2xf32", "2xf32", goarray.HostOf([]float32{1, 0}, 2)))
		requireValues(r, []int32{20, 0, 43}, one(sparseTarget, "3xi32 4xi32 3xi32 2xi32", "3xi32",
			goarray.HostOf([]int32{2, 3, 4}, 3), goarray.HostOf([]int32{0, 1, 1, 3}, 4), goarray.HostOf([]int32{1, 0, 1}, 3), goarray.HostOf([]int32{1, 10}, 2)))
		requireValues(r, []float64{2, 1 / (2 * 0x1p-52)}, one(perturbedTarget, "2xf64 2xf64 2xf64 2x1xf64", "2x1xf64",
			goarray.HostOf([]float64{9, 0}, 2), goarray.HostOf([]float64{2, 0}, 2), goarray.HostOf([]float64{0, 9}, 2), goarray.HostOf([]float64{4, 1}, 2, 1)))
	})
}

func TestJaxlibsCallsRefuseBuffersThatDoNotFit(t *testing.T) {
	r := open(t, goarray.ClientOptions{})
	for message, program := range map[string]string{
		"has 2 operands and 1 results; want 1 and 1":       jaxCall("cpu_lgamma_ffi", "2xf32 2xf32", "2xf32"),
		"the result is float32[3]; want float32[2]":        jaxCall("cpu_lgamma_ffi", "2xf32", "3xf32"),
		"the result is float16[2]; want float64[2]":        jaxCall("cpu_digamma_ffi", "2xf64", "2xf16"),
		"the operand is int32[2]; want float16":            jaxCall("cpu_digamma_ffi", "2xi32", "2xi32"),
		"has 1 operands and 1 results; want 1 and 0":       jaxCall("dce_sink", "2xf32", "2xf32"),
		"operand 0 is float64[3]; want float32[3]":         jaxCall(sparseTarget, "3xf64 3xi32 3xi32 2xf32", "2xf32"),
		"operand 1 is int32[2]; want int32[3]":             jaxCall(sparseTarget, "3xf32 2xi32 3xi32 2xf32", "2xf32"),
		"operand 1 is int8[3]; want int32 or int64":        jaxCall(sparseTarget, "3xf32 3xi8 3xi8 2xf32", "2xf32"),
		"operand 2 is int32[2]; want int32[3]":             jaxCall(sparseTarget, "3xf32 3xi32 2xi32 2xf32", "2xf32"),
		"operand 2 is int32[3]; want int64[3]":             jaxCall(sparseTarget, "3xf32 3xi64 3xi32 2xf32", "2xf32"),
		"operand 3 is float32[]; want a vector":            jaxCall(sparseTarget, "3xf32 3xi32 3xi32 f32", "2xf32"),
		"operand 3 is float16[2]; want int32":              jaxCall(sparseTarget, "3xf16 3xi32 3xi32 2xf16", "2xf16"),
		"the result is float32[]; want as many axes":       jaxCall(sparseTarget, "3xf32 3xi32 3xi32 2xf32", "f32"),
		"the result is float32[2 4]; want float32[2 5]":    jaxCall(sparseTarget, "3xf32 3xi32 3xi32 2x5xf32", "2x4xf32"),
		"the result is aliased to an operand":              jaxCall(sparseTarget, "3xf32 3xi32 3xi32 2xf32", "2xf32", [2]int{3, 0}),
		"operand 3 is float32[3]; want a matrix":           jaxCall(perturbedTarget, "3xf32 3xf32 3xf32 3xf32", "3xf32"),
		"operand 2 is float32[2]; want float32[3]":         jaxCall(perturbedTarget, "3xf32 3xf32 2xf32 3x1xf32", "3x1xf32"),
		"operand 0 is float32[3]; want float32[2 3]":       jaxCall(perturbedTarget, "3xf32 3xf32 3xf32 2x3x1xf32", "2x3x1xf32"),
		"the result is float32[3 1]; want float32[3 2]":    jaxCall(perturbedTarget, "3xf32 3xf32 3xf32 3x2xf32", "3x1xf32"),
		"operand 3 is int32[3 1]; want float32, float64, ": jaxCall(perturbedTarget, "3xi32 3xi32 3xi32 3x1xi32", "3x1xi32"),
	} {
		r.sub(message, func(r *rig) {
			e := r.compile(program)
			results, done, err := e.Start(r.ctx, zeroArguments(e)...)
			if err == nil {
				r.ownAll(results, nil)
				err = done.Wait(r.ctx)
			}
			require.ErrorIs(r, err, pjrt.InvalidArgument)
			require.ErrorContains(r, err, message)
		})
	}
}
