package passes

import (
	"slices"

	"goarray/goarray/dtype"
	"goarray/goarray/internal/ir"
	"goarray/goarray/internal/kernels"
	"goarray/goarray/internal/lists"
)

// The plugin packs a product's weights anew at each call, widens narrow ones into a copy first,
// and pays for each matrix of a batch what a large one would cost.
//
//	dot_general(x, convert(transpose(w)))  =>  product(x, pack(w))
var products = &pass{on: []string{"dot", "dot_general"}, rule: func(p *program, op *ir.Op) {
	algorithm := op.Attributes.Get("accumulation_type")
	result := op.Results[0]
	if op.Attributes.Has("algorithm") || algorithm != nil && algorithm != (ir.None{}) || sumType(result) == dtype.Invalid ||
		op.Operands[0].DType != op.Operands[1].DType || op.Operands[0].DType.Bits() > result.DType.Bits() || result.Count() == 0 {
		return
	}
	left, right := sideOf(op, 0, "lhs"), sideOf(op, 1, "rhs")
	if !slices.Equal(left.shape(left.batch), right.shape(right.batch)) || !slices.Equal(left.shape(left.summed), right.shape(right.summed)) {
		return
	}
	shape := slices.Concat(left.shape(left.batch), left.shape(left.free), right.shape(right.free))
	batch, rows, inputs, outputs := left.size(left.batch), left.size(left.free), left.size(left.summed), right.size(right.free)
	each := float64(rows) * float64(inputs) * float64(outputs)
	var made *ir.Value
	switch {
	case inputs == 0:
		return
	case batch >= 16 && inputs <= kernels.MaxNarrow && outputs >= 4 && outputs <= kernels.MaxNarrow && each >= 64 && each*float64(batch) >= 32*minTuned &&
		p.takesVectorKernel(op) && isFloat32Work(result) && isFloat32Work(left.value):
		x, w := p.grouped(left.view, left.batch, left.free, left.summed), p.grouped(right.view, right.batch, right.summed, right.free)
		made = p.plainProduct(p.Convert(x, dtype.Float32), p.Convert(w, dtype.Float32))
	case p.takesVectorKernel(op) && left.value.DType == dtype.Float64 && result.DType == dtype.Float64 && outputs == 1 && inputs >= 32 && rows >= 4 &&
		each*float64(batch) >= 32*minTuned && left.base.DType == dtype.Float64 && left.isInOrder(left.batch, left.free, left.summed):
		made = p.plainProduct(p.grouped(left.view, left.batch, left.free, left.summed), p.grouped(viewOf(right.value), right.batch, right.summed, right.free))
	case batch >= 16 && inputs <= 16 && each < minProduct && (isFloat32Work(result) == isFloat32Work(left.value)):
		made = p.unrolledProduct(left, right, sumType(result))
	case p.takesVectorKernel(op) && isFloat32Work(result) && isFloat32Work(left.value) && each >= minProduct && each*float64(batch) >= 8*minTuned:
		if outputs >= 16 || outputs >= rows {
			made = p.matrixKernel(op, left, right)
		} else { // a tile is wide, so the long side has to be the outputs
			made = p.permuted(viewOf(p.matrixKernel(op, right, left)), []int64{0, 2, 1})
		}
	case p.takesVectorKernel(op) && left.value.DType == dtype.Float64 && result.DType == dtype.Float64 && rows > kernels.FewRows && outputs >= 8 &&
		each >= minProduct && each*float64(batch) >= 8*minTuned:
		left.view, right.view = viewOf(left.value), viewOf(right.value)
		made = p.matrixKernel(op, left, right)
	case left.value.DType == dtype.BFloat16 && rows == 1 && each >= 8*minTuned && op.Is("dot_general") && !right.isInOrder(right.batch, right.free, right.summed):
		made = p.twoRows(op, len(left.batch)+len(left.free))
	default:
		return
	}
	p.offer(op, p.Convert(p.Reshape(made, shape...), result.DType))
}}

// minProduct is the fewest multiplications in one matrix for which a kernel's tiles pay.
const minProduct = 2048

// side is one operand of a product.
type side struct {
	view
	value               *ir.Value
	batch, summed, free []int64
}

func sideOf(op *ir.Op, i int, name string) side {
	v := op.Operands[i]
	s := side{view: viewOf(v, kernels.WeightTypes...), value: v, batch: op.Ints(name + "_batching_dimensions"), summed: op.Ints(name + "_contracting_dimensions")}
	if op.Is("dot") {
		s.summed = []int64{int64((1 - i) * (v.Rank() - 1))}
	}
	s.free = otherAxes(v, s.batch, s.summed)
	return s
}

func (s side) shape(axes []int64) []int64 { return lists.Pick(s.value.Shape, axes) }

// matrixKernel returns [batch, rows, outputs].
func (p *program) matrixKernel(op *ir.Op, x, w side) *ir.Value {
	// PyTorch repeats one matrix for the whole batch, whose members can then be its rows.
	batch := lists.Pick(w.order, w.batch)
	if _, axes := repeated(w.base); w.size(w.batch) > 1 && !slices.ContainsFunc(axes, func(axis int64) bool { return slices.Contains(batch, axis) }) {
		shape := []int64{x.size(x.batch), x.size(x.free), w.size(w.free)}
		for _, axis := range batch {
			w.base = p.part(w.base, int(axis), 0, 1)
		}
		x.batch, x.free = nil, slices.Concat(x.batch, x.free)
		return p.Reshape(p.matrixKernel(op, x, w), shape...)
	}
	input := p.Convert(p.grouped(x.view, x.batch, x.free, x.summed), sumType(x.value))
	c := product{input: input, result: input.Shaped(input.Shape[0], input.Shape[1], w.size(w.free))}
	c.weights, c.plan = p.weights(op, w, input.Shape[1])
	return p.compute(c)
}

// plainProduct multiplies [batch, rows, inputs] by [batch, inputs, outputs], with no packing and no later steps.
func (p *program) plainProduct(x, w *ir.Value) *ir.Value {
	m := kernels.Matrices{Form: kernels.InOut, Batch: int(w.Shape[0]), Inputs: int(w.Shape[1]), Outputs: int(w.Shape[2]), Width: kernels.Width}
	return p.kernel(kernels.Product{Weights: m}, []ir.Type{x.Shaped(x.Shape[0], x.Shape[1], w.Shape[2])}, x, w)[0]
}

// unrolledProduct adds up one outer product for each input, which the plugin fuses into a loop over the batch.
func (p *program) unrolledProduct(left, right side, d dtype.DType) *ir.Value {
	// The batch keeps its axes, since they may be sharded.
	matrices := func(s side, rows, columns []int64) *ir.Value {
		return p.Reshape(p.Convert(p.permuted(s.view, s.batch, rows, columns), d), append(s.shape(s.batch), s.size(rows), s.size(columns))...)
	}
	x, w, axis := matrices(left, left.free, left.summed), matrices(right, right.summed, right.free), len(left.batch)
	shape := append(slices.Clone(x.Shape[:axis+1]), w.Shape[axis+1])
	sum := p.zeros(x.Shaped(shape...))
	for i := range w.Shape[axis] {
		sum = p.Apply("add", sum, p.Apply("multiply", p.stretched(p.part(x, axis+1, i, i+1), shape), p.stretched(p.part(w, axis, i, i+1), shape)))
	}
	return sum
}

// twoRows repeats the only row of a product in bfloat16, for which the plugin would widen all the weights first.
func (p *program) twoRows(op *ir.Op, axis int) *ir.Value {
	x, result := op.Operands[0], op.Results[0]
	twice := p.Broadcast(x, append(slices.Clone(x.Shape), 2), ir.Axes(x.Rank())...)
	both := p.Like(op, []ir.Type{result.Shaped(slices.Insert(slices.Clone(result.Shape), axis, 2)...)}, twice, op.Operands[1])
	return p.part(both.Results[0], axis, 0, 1)
}
