package passes

import (
	"math"
	"slices"

	"goarray/goarray/dtype"
	"goarray/goarray/internal/ir"
)

// The plugin multiplies by the rounded reciprocal of a constant divisor, which makes 49 / 49 less than 1.
// That is exact only for a power of two whose reciprocal is a normal number.
var constantDivisors = &pass{name: "constant-divisors", on: []string{"divide"},
	rule: func(p *program, op *ir.Op) {
		y := op.Operands[1]
		isExact := func(c float64) bool {
			fraction, exponent := math.Frexp(math.Abs(c))
			return fraction == 0.5 && -12 < exponent && exponent < 14
		}
		if !y.IsInteger() && p.mayFold(y) && !all(p.Floats(y))(isExact) {
			op.Operands[1] = p.conceal(y)
		}
	}}

// The simplifier takes x >= 0 to hold for a magnitude, a square and their like, though they may be NaN.
var nanOrder = &pass{name: "nan-order", on: []string{"compare"},
	rule: func(p *program, op *ir.Op) {
		zero, ordered := map[string]int{"GE": 1, "LE": 0}[op.Text("comparison_direction")]
		if !ordered || !op.Operands[0].IsFloat() || !p.mayFold(op.Operands[zero]) {
			return
		}
		if value, known := p.number(op.Operands[zero]); (!known || value == 0) &&
			p.mayComeFrom(op.Operands[1-zero], named("abs", "multiply", "exponential", "maximum", "minimum", "power")) {
			op.Operands[zero] = p.conceal(op.Operands[zero])
		}
	}}

// The simplifier makes x * mask a choice between x and 0, which loses NaN, and x + 0 just x, which
// keeps -0. JAX's own compiler does the same, and programs written for it mask NaN that way, so
// theirs stay as they are.
var floatIdentities = &pass{name: "float-identities", on: []string{"multiply", "divide", "add", "subtract"}, cpu: true,
	rule: func(p *program, op *ir.Op) {
		if !op.Operands[0].IsFloat() || p.fromJAX || p.calledFromJAX[op.Location] {
			return
		}
		isMask := func(inner *ir.Op) bool { return inner.Is("convert") && inner.Operands[0].DType == dtype.Bool }
		for i, v := range op.Operands {
			if op.Is("multiply", "divide") && p.mayComeFrom(v, isMask) {
				op.Operands[i] = p.Hide(v)
			} else if value, known := p.number(v); op.Is("add", "subtract") && known && value == 0 {
				op.Operands[i] = p.conceal(v)
			}
		}
	}}

// The plugin computes a product again for each of its users, and fuses it with a subtraction without
// rounding it. So x*c - max(x*c) is not 0, and a softmax of large values is NaN. A choice that changes
// nothing makes it round. A barrier would be gone too soon.
var roundedProducts = &pass{name: "rounded-products", on: []string{"subtract"}, cpu: true, fixedIn: jax0122,
	rule: func(p *program, op *ir.Op) {
		x := op.Operands[0]
		isExtreme := func(inner *ir.Op) bool {
			return inner.Is("maximum", "minimum") || inner.Is("reduce") && slices.Contains([]string{"maximum", "minimum"}, combiner(inner.Regions[0]))
		}
		if (x.DType == dtype.Float32 || x.DType == dtype.Float64) && p.mayComeFrom(op.Operands[1], isExtreme) && p.mayComeFrom(x, named("multiply")) {
			op.Operands[0] = p.rounded(x)
		}
	}}

// rounded returns a product, such that it is not fused with an addition.
func (p *program) rounded(x *ir.Value) *ir.Value {
	return p.Select(p.Compare(x, "NE", x), p.Number(x.Type, math.NaN()), x)
}
