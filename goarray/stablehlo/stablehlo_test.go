package stablehlo_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"goarray/goarray/dtype"
	"goarray/goarray/sharding"
	"goarray/goarray/stablehlo"
)

func TestTypesAndAttributes(t *testing.T) {
	for want, typ := range map[string]stablehlo.Type{
		"tensor<i1>":             {DType: dtype.Bool},
		"tensor<2x0xui4>":        {DType: dtype.Uint4, Shape: []int64{2, 0}},
		"tensor<3xcomplex<f64>>": {DType: dtype.Complex128, Shape: []int64{3}},
		"!stablehlo.token":       {DType: dtype.Token, Shape: []int64{0}},
	} {
		require.Equal(t, want, typ.String())
	}
	require.Equal(t, stablehlo.Attribute{Name: "axes", Text: "array<i64>"}, stablehlo.Ints("axes"))
	require.Equal(t, stablehlo.Attribute{Name: "axes", Text: "array<i64: 2, -1>"}, stablehlo.Ints("axes", 2, -1))
	require.Equal(t, stablehlo.Attribute{Name: "mhlo.sharding", Text: `"{replicated}"`}, stablehlo.Sharded(sharding.Replicated()))
}

func TestNestedRegionsShareOneSequenceOfNames(t *testing.T) {
	scalar := stablehlo.Type{DType: dtype.Int32}
	f := stablehlo.NewFunction()
	x := f.Parameter(scalar, stablehlo.Sharded(sharding.Replicated()))
	branch := f.Nested()
	branch.Add(stablehlo.Op{Name: "return", Operands: []stablehlo.Value{branch.Apply("negate", scalar, x)}})
	y := f.Add(stablehlo.Op{
		Name: "case", Operands: []stablehlo.Value{x}, Regions: []*stablehlo.Region{branch}, Results: []stablehlo.Type{scalar},
	})
	require.Equal(t, `module @"pick" {
func.func public @main(%v1: tensor<i32> {mhlo.sharding = "{replicated}"}) -> (tensor<i32>) {
%v2 = "stablehlo.case"(%v1) ({
^entry():
%v3 = "stablehlo.negate"(%v1) : (tensor<i32>) -> (tensor<i32>)
"stablehlo.return"(%v3) : (tensor<i32>) -> ()
}) : (tensor<i32>) -> (tensor<i32>)
"func.return"(%v2) : (tensor<i32>) -> ()
}
}
`, f.Module("pick", stablehlo.Result{Value: y[0]}))
}
