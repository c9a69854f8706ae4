package ir

// The operations that rules build most. Each infers its result, and has every attribute that the
// first version of its VHLO twin requires.

import (
	"slices"
	"strings"

	"goarray/goarray/dtype"
	"goarray/goarray/internal/lists"
)

// Elementwise names the operations that compute each element of a result from those at the same index.
var Elementwise = slices.Clip(strings.Fields(`abs add and atan2 cbrt ceil clamp compare complex convert cosine count_leading_zeros divide
	exponential exponential_minus_one floor imag is_finite log log_plus_one logistic maximum minimum multiply negate not or
	popcnt power real reduce_precision remainder round_nearest_afz round_nearest_even rsqrt select shift_left
	shift_right_arithmetic shift_right_logical sign sine sqrt subtract tan tanh xor`))

// One appends an operation with one result.
func (b *Builder) One(name string, result Type, operands []*Value, attributes ...Attribute) *Value {
	return b.Add(name, []Type{result}, operands, attributes...).Results[0]
}

// Apply appends an elementwise operation whose result has the type of its first operand.
func (b *Builder) Apply(name string, operands ...*Value) *Value {
	return b.One(name, operands[0].Type, operands)
}

// Constant appends one.
func (b *Builder) Constant(d Dense) *Value { return b.One("constant", d.Type, nil, Attr("value", d)) }

// Int returns a tensor of integers or booleans that one value fills.
func (b *Builder) Int(t Type, value int64) *Value { return b.Constant(DenseInts(t, value)) }

// Number returns a tensor of any type that one value fills.
func (b *Builder) Number(t Type, value float64) *Value {
	switch {
	case t.IsInteger() || t.DType == dtype.Bool:
		return b.Int(t, int64(value))
	case t.DType == dtype.Float32 || t.DType == dtype.Float64:
		return b.Constant(DenseFloat(t, value))
	}
	return b.Broadcast(b.Convert(b.Constant(DenseFloat(Tensor(dtype.Float64), value)), t.DType), t.Shape)
}

// Convert returns x with other elements, which is x itself if it has them.
func (b *Builder) Convert(x *Value, d dtype.DType) *Value {
	if x.DType == d {
		return x
	}
	return b.One("convert", x.Of(d), []*Value{x})
}

// Bitcast takes the bits of x for elements of the same width.
func (b *Builder) Bitcast(x *Value, d dtype.DType) *Value {
	if x.DType == d {
		return x
	}
	return b.One("bitcast_convert", x.Of(d), []*Value{x})
}

// Compare takes a direction, such as "LT".
func (b *Builder) Compare(x *Value, direction string, y *Value) *Value {
	order := "FLOAT"
	if x.IsSigned() {
		order = "SIGNED"
	} else if x.IsUnsigned() || x.DType == dtype.Bool {
		order = "UNSIGNED"
	}
	return b.One("compare", x.Of(dtype.Bool), []*Value{x, y},
		Attr("compare_type", Enum{"comparison_type", order}), Attr("comparison_direction", Enum{"comparison_direction", direction}))
}

// Select takes x where the condition holds, and y elsewhere.
func (b *Builder) Select(condition, x, y *Value) *Value {
	return b.One("select", x.Type, []*Value{condition, x, y})
}

// Tuple returns one of arrays.
func (b *Builder) Tuple(values ...*Value) *Value {
	types := TypesOf(values)
	return b.One("tuple", Type{Other: &Other{Kind: Tuple, Elements: types, Spelling: "tuple<" + lists.Join(types, ", ", Type.String) + ">"}}, values)
}

// Element returns one of a tuple.
func (b *Builder) Element(tuple *Value, i int) *Value {
	return b.One("get_tuple_element", tuple.Other.Elements[i], []*Value{tuple}, Attr("index", int32(i)))
}

// Barrier returns the values, such that the compiler's simplifier and partitioner cannot see what they are.
func (b *Builder) Barrier(values ...*Value) []*Value {
	return b.Add("optimization_barrier", TypesOf(values), values).Results
}

// Hide is [Builder.Barrier] for one value.
func (b *Builder) Hide(x *Value) *Value { return b.Barrier(x)[0] }

// Reshape returns x in another shape.
func (b *Builder) Reshape(x *Value, shape ...int64) *Value {
	if slices.Equal(x.Shape, shape) {
		return x
	}
	return b.One("reshape", x.Shaped(shape...), []*Value{x})
}

// Axes lists those of a value of that rank.
func Axes(rank int) []int64 {
	axes := make([]int64, rank)
	for i := range axes {
		axes[i] = int64(i)
	}
	return axes
}

// Transpose returns x with its axes in another order.
func (b *Builder) Transpose(x *Value, order []int64) *Value {
	return b.One("transpose", x.Shaped(lists.Pick(x.Shape, order)...), []*Value{x}, Attr("permutation", order))
}

// Concatenate joins values along an axis.
func (b *Builder) Concatenate(axis int64, values ...*Value) *Value {
	if len(values) == 1 {
		return values[0]
	}
	shape := slices.Clone(values[0].Shape)
	for _, v := range values[1:] {
		shape[axis] += v.Shape[axis]
	}
	return b.One("concatenate", values[0].Shaped(shape...), values, Attr("dimension", axis))
}

// Broadcast repeats x. Its axes become the given ones of the result.
func (b *Builder) Broadcast(x *Value, shape []int64, axes ...int64) *Value {
	if len(shape) == 0 {
		return x
	}
	return b.One("broadcast_in_dim", x.Shaped(shape...), []*Value{x}, Attr("broadcast_dimensions", axes))
}

// Iota returns a tensor that counts along one axis.
func (b *Builder) Iota(t Type, axis int64) *Value {
	return b.One("iota", t, nil, Attr("iota_dimension", axis))
}

// Slice returns the part of x from the starts to just before the limits.
func (b *Builder) Slice(x *Value, starts, limits []int64) *Value {
	return b.Strided(x, starts, limits, slices.Repeat([]int64{1}, x.Rank()))
}

// Strided is [Builder.Slice] with a step for each axis.
func (b *Builder) Strided(x *Value, starts, limits, strides []int64) *Value {
	shape := make([]int64, x.Rank())
	for axis := range shape {
		shape[axis] = (limits[axis] - starts[axis] + strides[axis] - 1) / strides[axis]
	}
	if slices.Equal(shape, x.Shape) {
		return x
	}
	return b.One("slice", x.Shaped(shape...), []*Value{x},
		Attr("start_indices", starts), Attr("limit_indices", limits), Attr("strides", strides))
}

// Pad puts a scalar before, after and between the elements of each axis.
func (b *Builder) Pad(x, fill *Value, low, high, interior []int64) *Value {
	shape := make([]int64, x.Rank())
	for axis, n := range x.Shape {
		shape[axis] = low[axis] + n + max(n-1, 0)*interior[axis] + high[axis]
	}
	if !slices.ContainsFunc(slices.Concat(low, high, interior), func(n int64) bool { return n != 0 }) {
		return x
	}
	return b.One("pad", x.Shaped(shape...), []*Value{x, fill},
		Attr("edge_padding_low", low), Attr("edge_padding_high", high), Attr("interior_padding", interior))
}

// Region gives op one more, whose operations build adds. What build returns, the region does.
func (b *Builder) Region(op *Op, parameters []Type, build func(b *Builder, parameters []*Value) []*Value) {
	inner := Builder{region: op.AddRegion(), op: b.op}
	for _, t := range parameters {
		inner.region.AddParameter(t)
	}
	inner.Add("return", nil, build(&inner, inner.region.Parameters))
	inner.region.Ops = inner.ops
}
