package tests_go_test

import (
	"testing"

	"goarray/goarray"
)

// tests_py/repair_cases.py has a program for every repair.
func TestAGoProgramIsRepairedUnlessItSaysOtherwise(t *testing.T) {
	const nested = `func.func @main(%i: tensor<i32>, %j: tensor<i32>) -> tensor<2xi32> {
	  %x = stablehlo.constant dense<[0, 1, 4, 9, 16, 25, 36, 49]> : tensor<8xi32>
	  %y = stablehlo.dynamic_slice %x, %i, sizes = [5] : (tensor<8xi32>, tensor<i32>) -> tensor<5xi32>
	  %z = stablehlo.dynamic_slice %y, %j, sizes = [2] : (tensor<5xi32>, tensor<i32>) -> tensor<2xi32>
	  return %z : tensor<2xi32> }`
	onBothPaths(t, 1, func(r *rig) {
		beyond, zero := goarray.Scalar(int32(6)), goarray.Scalar(int32(0))
		requireValues(r, []int32{9, 16}, r.call(r.compile(nested), beyond, zero))
		off := goarray.CompileOptions{Overrides: map[string]any{"goarray_disable_repairs": "dynamic-starts"}}
		requireValues(r, []int32{36, 49}, r.call(r.ownExecutable(r.client.Compile(t.Context(), []byte(nested), off)), beyond, zero))
	})
}
