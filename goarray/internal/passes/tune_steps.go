package passes

import (
	"math"
	"slices"

	"goarray/goarray/dtype"
	"goarray/goarray/internal/element"
	"goarray/goarray/internal/ir"
	"goarray/goarray/internal/kernels"
)

// product is the call of that kernel.
type product struct {
	plan            kernels.Product
	input, weights  *ir.Value
	vectors, arrays []*ir.Value
	result          ir.Type
	location        any // of the product itself, and not of its last step
}

func (p *program) compute(c product) *ir.Value {
	operands := []*ir.Value{c.input, c.weights}
	if c.vectors != nil { // each operand adds to the cost of a call, and under bind these are joined only once
		operands = append(operands, p.Concatenate(0, c.vectors...))
	}
	result := p.kernel(c.plan, []ir.Type{c.result}, append(operands, c.arrays...)...)[0]
	if c.location == nil {
		c.location = result.Op.Location
	}
	p.products[result], result.Op.Location = c, c.location
	return result
}

// maxSteps bounds those of one product.
const maxSteps = 12

// A bias, a batch norm, a residual and a ReLU would each read and write a product's result again. As
// steps of its kernel they happen in registers, in the same order and with the same roundings.
//
//	maximum(add(transpose(product(x, w)), broadcast(b)), 0)  =>  transpose(product(x, w, b))
var productSteps = &pass{on: []string{"add", "subtract", "multiply", "maximum", "minimum", "clamp"}, rule: func(p *program, op *ir.Op) {
	if op.Results[0].DType != dtype.Float32 || len(op.Annotations()) > 0 {
		return
	}
	for i, v := range op.Operands {
		c, moves, found := p.soleProduct(v, op)
		if !found || !v.Equal(op.Results[0].Type) || !p.addSteps(&c, moves, op, i) {
			continue
		}
		result := p.compute(c)
		for _, move := range slices.Backward(moves) {
			p.users[result] = []*ir.Op{move}
			result = p.Like(move, ir.TypesOf(move.Results), result).Results[0]
		}
		p.users[result] = p.users[op.Results[0]]
		p.Replace(result)
		return
	}
}}

// soleProduct returns the product that v is, if only op uses it, and the moves between them from last to first.
func (p *program) soleProduct(v *ir.Value, op *ir.Op) (c product, moves []*ir.Op, found bool) {
	for ; len(p.users[v]) == 1 && v.Op != nil && v.Op.Parent == op.Parent; v = v.Op.Operands[0] {
		if c, found = p.products[v]; found {
			operands := v.Op.Operands // which later rewrites have kept up to date
			c.input, c.weights, c.arrays = operands[0], operands[1], operands[len(operands)-len(c.arrays):]
			streams := c.plan.Window == nil && c.plan.Weights.Form != kernels.Panels && c.result.Shape[1] <= kernels.FewRows
			return c, moves, !streams && len(c.plan.Steps) < maxSteps
		}
		if madeBy(v, "reshape", "transpose") == nil {
			break
		}
		moves = append(moves, v.Op)
	}
	return c, nil, false
}

// addSteps gives c those that do what op does to its i-th operand, if there are any.
func (p *program) addSteps(c *product, moves []*ir.Op, op *ir.Op, i int) bool {
	add := func(s kernels.Step) { c.plan.Steps = append(slices.Clip(c.plan.Steps), s) }
	addBound := func(kind kernels.StepOp, v *ir.Value) bool {
		value, known := p.float32In(v)
		// The vector code puts the zeros in order only for a lower bound of 0.
		suits := known && !math.IsInf(value, 0) && math.Abs(value) >= 0x1p-126 || known && kind == kernels.AtLeast && math.Float64bits(value) == 0
		add(kernels.Step{Op: kind, Bound: float32(value)})
		return suits
	}
	if op.Is("clamp") {
		return i == 1 && addBound(kernels.AtLeast, op.Operands[0]) && addBound(kernels.AtMost, op.Operands[2])
	}
	other := op.Operands[1-i]
	switch {
	case !other.Equal(op.Operands[i].Type):
		return false
	case op.Is("maximum"):
		return addBound(kernels.AtLeast, other)
	case op.Is("minimum"):
		return addBound(kernels.AtMost, other)
	case op.Is("multiply") && p.is(other, 1):
		return true
	}
	outputs := c.result.Shape[c.result.Rank()-1]
	switch source, axes := repeated(other); {
	case op.Is("subtract") && i == 1:
		return false
	case len(axes) == 0 || len(axes) == 1 && axes[0] == axisOfOutputs(c.result, moves):
		c.vectors = append(slices.Clip(c.vectors), p.stretched(p.Reshape(source, source.Count()), []int64{outputs}))
		add(kernels.Step{Op: map[string]kernels.StepOp{"add": kernels.AddVector, "subtract": kernels.SubtractVector, "multiply": kernels.MultiplyVector}[op.Name]})
	case source.Count() == other.Count() && !op.Is("subtract"):
		for _, move := range moves {
			if move.Is("transpose") {
				other = p.restored(other, move.Ints("permutation"))
			} else {
				other = p.Reshape(other, move.Operands[0].Shape...)
			}
		}
		c.arrays = append(slices.Clip(c.arrays), other)
		add(kernels.Step{Op: map[string]kernels.StepOp{"add": kernels.AddArray, "multiply": kernels.MultiplyArray}[op.Name]})
	default:
		return false
	}
	return true
}

// float32In returns the number that fills v, which may have been given as a float64 or an integer.
func (p *program) float32In(v *ir.Value) (float64, bool) {
	if v, _ = repeated(v); madeBy(v, "convert") != nil && (v.Op.Operands[0].DType == dtype.Float64 || v.Op.Operands[0].IsSigned()) {
		v = v.Op.Operands[0]
	}
	value, known := p.number(v)
	return value, known && (v.DType == dtype.Float32 || float64(float32(value)) == value)
}

// axisOfOutputs returns what the last axis of a result becomes in some moves, or -1 if they split or merge it.
func axisOfOutputs(result ir.Type, moves []*ir.Op) int64 {
	axis := result.Rank() - 1
	for _, move := range slices.Backward(moves) {
		from, to := move.Operands[0].Shape, move.Results[0].Shape
		if move.Is("transpose") {
			axis = slices.Index(move.Ints("permutation"), int64(axis))
		} else {
			before, n := element.Count(from[:axis]), from[axis]
			axis = slices.IndexFunc(ir.Axes(len(to)), func(i int64) bool { return to[i] == n && element.Count(to[:i]) == before })
		}
		if axis < 0 {
			break
		}
	}
	return int64(axis)
}
