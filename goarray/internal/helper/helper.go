// Package helper writes the programs with which the runtime moves data on a device.
package helper

import (
	"slices"

	"goarray/goarray/dtype"
	"goarray/goarray/sharding"
	"goarray/goarray/stablehlo"
)

// apply appends an operation with one result.
func apply(f *stablehlo.Region, name string, result stablehlo.Type, operands []stablehlo.Value, attributes ...stablehlo.Attribute) stablehlo.Value {
	return f.Add(stablehlo.Op{Name: name, Operands: operands, Results: []stablehlo.Type{result}, Attributes: attributes})[0]
}

// Reshard returns its argument, sharded as to instead of from.
func Reshard(d dtype.DType, shape []int64, from, to *sharding.HLO) string {
	f := stablehlo.NewFunction()
	x := f.Parameter(stablehlo.Type{DType: d, Shape: shape}, stablehlo.Sharded(from))
	constrain := func(v stablehlo.Value, s *sharding.HLO) stablehlo.Value {
		return apply(f, "custom_call", v.Type, []stablehlo.Value{v}, stablehlo.String("call_target_name", "Sharding"), stablehlo.Sharded(s))
	}
	y := onBits(f, x, func(bits stablehlo.Value) stablehlo.Value { return constrain(constrain(bits, from), to) })
	return f.Module("reshard", stablehlo.Result{Value: y, Attributes: []stablehlo.Attribute{stablehlo.Sharded(to)}})
}

// Resize pads its argument with zeros, or cuts it, at the end of each axis.
func Resize(d dtype.DType, from, to []int64) string {
	f := stablehlo.NewFunction()
	x := f.Parameter(stablehlo.Type{DType: d, Shape: from})
	none, extra := make([]int64, len(from)), slices.Clone(to)
	for axis, n := range from {
		extra[axis] -= n
	}
	y := onBits(f, x, func(bits stablehlo.Value) stablehlo.Value {
		scalar := stablehlo.Type{DType: bits.Type.DType}
		zero := apply(f, "constant", scalar, nil, stablehlo.Attribute{Name: "value", Text: "dense<0> : " + scalar.String()})
		return apply(f, "pad", stablehlo.Type{DType: scalar.DType, Shape: to}, []stablehlo.Value{bits, zero},
			stablehlo.Ints("edge_padding_low", none...), stablehlo.Ints("edge_padding_high", extra...), stablehlo.Ints("interior_padding", none...))
	})
	return f.Module("resize", stablehlo.Result{Value: y})
}

// Transpose copies an array of that shape whose axes are stored in the
// given order, slowest first, into row-major order and the type to.
func Transpose(d, to dtype.DType, shape, order []int64) string {
	stored, permutation := make([]int64, len(order)), make([]int64, len(order))
	for i, axis := range order {
		stored[i], permutation[axis] = shape[axis], int64(i)
	}
	f := stablehlo.NewFunction()
	y := onBits(f, f.Parameter(stablehlo.Type{DType: d, Shape: stored}), func(bits stablehlo.Value) stablehlo.Value {
		return apply(f, "transpose", stablehlo.Type{DType: bits.Type.DType, Shape: shape}, []stablehlo.Value{bits}, stablehlo.Ints("permutation", permutation...))
	})
	if to != d {
		y = f.Apply("convert", stablehlo.Type{DType: to, Shape: shape}, y)
	}
	return f.Module("transpose", stablehlo.Result{Value: y})
}

var unsignedOfBits = map[int]dtype.DType{
	2: dtype.Uint2, 4: dtype.Uint4, 8: dtype.Uint8, 16: dtype.Uint16, 32: dtype.Uint32, 64: dtype.Uint64,
}

// onBits applies move, which only rearranges elements, to x as unsigned integers
// of at least a byte. On floats XLA may widen them or add zeros, which loses NaN
// payloads and the sign of zero, and its collectives lack the narrower types.
func onBits(f *stablehlo.Region, x stablehlo.Value, move func(stablehlo.Value) stablehlo.Value) stablehlo.Value {
	as := func(op string, d dtype.DType, operands ...stablehlo.Value) stablehlo.Value {
		return f.Apply(op, stablehlo.Type{DType: d, Shape: operands[0].Type.Shape}, operands...)
	}
	switch d := x.Type.DType; {
	case d.IsComplex():
		part := dtype.Float32
		if d == dtype.Complex128 {
			part = dtype.Float64
		}
		return as("complex", d, onBits(f, as("real", part, x), move), onBits(f, as("imag", part, x), move))
	case d == dtype.Bool || d == dtype.Uint2 || d == dtype.Uint4:
		return as("convert", d, move(as("convert", dtype.Uint8, x)))
	case d != unsignedOfBits[d.Bits()]:
		return as("bitcast_convert", d, onBits(f, as("bitcast_convert", unsignedOfBits[d.Bits()], x), move))
	}
	return move(x)
}
