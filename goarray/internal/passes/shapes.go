package passes

// Seeing through the operations that only rearrange a value, and rearranging one for a kernel.

import (
	"slices"

	"goarray/goarray/dtype"
	"goarray/goarray/internal/element"
	"goarray/goarray/internal/ir"
	"goarray/goarray/internal/lists"
)

// view is a value as a transpose of another, whose elements may be narrower.
type view struct {
	base  *ir.Value
	order []int64 // the axis of base that each of the value's is
}

// viewOf looks through transposes, and through exact conversions from the given types.
func viewOf(v *ir.Value, narrow ...dtype.DType) view {
	order := ir.Axes(v.Rank())
	for {
		if op := madeBy(v, "transpose"); op != nil {
			order = lists.Pick(op.Ints("permutation"), order)
		} else if op := madeBy(v, "convert"); op == nil || !slices.Contains(narrow, op.Operands[0].DType) || !widensToFloat(op) {
			return view{v, order}
		}
		v = v.Op.Operands[0]
	}
}

// widensToFloat reports whether a conversion gives floats, and is exact.
func widensToFloat(op *ir.Op) bool {
	from, to := op.Operands[0], op.Results[0]
	return to.IsFloat() && to.DType.Bits() >= 16 && (from.DType == to.DType || from.DType.Bits() < to.DType.Bits())
}

// isInOrder reports whether the elements lie as they would with the axes in that order.
func (v view) isInOrder(axes ...[]int64) bool {
	return slices.IsSorted(slices.DeleteFunc(lists.Pick(v.order, slices.Concat(axes...)), func(axis int64) bool { return v.base.Shape[axis] == 1 }))
}

// permuted returns the view's elements with the axes in that order.
func (p *program) permuted(v view, axes ...[]int64) *ir.Value {
	order := lists.Pick(v.order, slices.Concat(axes...))
	if v.isInOrder(axes...) {
		return p.Reshape(v.base, lists.Pick(v.base.Shape, order)...)
	}
	return p.Transpose(v.base, order)
}

// grouped is permuted, with each list of axes merged into one.
func (p *program) grouped(v view, axes ...[]int64) *ir.Value {
	var shape []int64
	for _, group := range axes {
		shape = append(shape, v.size(group))
	}
	return p.Reshape(p.permuted(v, axes...), shape...)
}

func (v view) size(axes []int64) int64 {
	return element.Count(lists.Pick(v.base.Shape, lists.Pick(v.order, axes)))
}

// restored undoes permuted.
func (p *program) restored(v *ir.Value, axes ...[]int64) *ir.Value {
	return p.permuted(viewOf(v), inverse(slices.Concat(axes...)))
}

func inverse(order []int64) []int64 {
	back := make([]int64, len(order))
	for i, axis := range order {
		back[axis] = int64(i)
	}
	return back
}

// otherAxes lists those of v that are in none of the lists.
func otherAxes(v *ir.Value, axes ...[]int64) []int64 {
	taken := slices.Concat(axes...)
	return axesWhere(v, func(axis, _ int64) bool { return !slices.Contains(taken, axis) })
}

func longAxes(v *ir.Value) []int64 { return axesWhere(v, func(_, n int64) bool { return n != 1 }) }

// lines returns v in the shape of a kernel that works along neighbouring axes: before, along and after them.
func (p *program) lines(v *ir.Value, first, last int64) *ir.Value {
	return p.Reshape(v, element.Count(v.Shape[:first]), element.Count(v.Shape[first:last+1]), element.Count(v.Shape[last+1:]))
}

// repeated returns the value that v only repeats, and the axis of v that each of its axes longer than 1 becomes.
func repeated(v *ir.Value) (source *ir.Value, axes []int64) {
	for axes = longAxes(v); ; v = v.Op.Operands[0] {
		if op := madeBy(v, "broadcast_in_dim"); op != nil {
			long, from := longAxes(v), axes
			axes = nil
			for _, axis := range lists.Pick(op.Ints("broadcast_dimensions"), longAxes(op.Operands[0])) {
				axes = append(axes, from[slices.Index(long, axis)])
			}
		} else if op := madeBy(v, "reshape"); op == nil || !slices.Equal(lists.Pick(v.Shape, longAxes(v)), lists.Pick(op.Operands[0].Shape, longAxes(op.Operands[0]))) {
			return v, axes
		}
	}
}

// part returns the elements of v from one index of an axis up to another.
func (p *program) part(v *ir.Value, axis int, start, limit int64) *ir.Value {
	starts, limits := make([]int64, v.Rank()), slices.Clone(v.Shape)
	starts[axis], limits[axis] = start, limit
	return p.Slice(v, starts, limits)
}

// stretched repeats v along its axes of length 1.
func (p *program) stretched(v *ir.Value, shape []int64) *ir.Value {
	if slices.Equal(v.Shape, shape) {
		return v
	}
	return p.Broadcast(v, shape, ir.Axes(v.Rank())...)
}

// isFloat32Work reports whether the plugin computes with such elements in float32.
func isFloat32Work(v *ir.Value) bool {
	return v.DType == dtype.Float32 || v.DType == dtype.BFloat16 || v.DType == dtype.Float16
}

// sumType is that in which to add up elements, or Invalid for those that no rewrite takes.
func sumType(v *ir.Value) dtype.DType {
	switch {
	case isFloat32Work(v):
		return dtype.Float32
	case v.DType == dtype.Float64 || v.DType.IsComplex() || v.IsInteger() && !v.DType.Packed():
		return v.DType
	}
	return dtype.Invalid
}
