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

// merger is a pair of operations that the simplifier merges, by a rule that does not always hold.
type merger struct {
	outer    string
	operands []int // of outer, that the inner one may give
	inner    []string
	when     func(p *program, outer, inner *ir.Op) bool
}

var first, second, either = []int{0}, []int{1}, []int{0, 1}

// Rules for real numbers, under which floats lose a small term, overflow, or cease to be NaN.
var floatMergers = []merger{
	{"add", either, []string{"add", "subtract"}, bothHaveConstants},      // (1 - x) + 1e-8
	{"subtract", either, []string{"add", "subtract"}, bothHaveConstants}, // (x + c) - c
	{"add", first, []string{"multiply", "divide"}, sharesFactor},         // x/2 + y/2
	{"multiply", either, []string{"multiply", "divide"}, scalesAgain},    // x * 256 * 256
	{"multiply", first, []string{"exponential"}, func(p *program, outer, _ *ir.Op) bool { return p.mayComeFrom(outer.Operands[1], named("exponential")) }},
	{"divide", first, []string{"divide"}, nil},
	{"divide", second, []string{"divide", "exponential", "power"}, nil},
	{"log", first, []string{"exponential", "power"}, nil},
	{"power", first, []string{"exponential", "power"}, nil},
	{"sqrt", first, []string{"multiply", "power"}, nil},
	{"reduce", first, []string{"broadcast_in_dim"}, func(_ *program, outer, _ *ir.Op) bool { // a sum becomes x * n
		return outer.Operands[0].DType == dtype.Float16 && outer.Operands[0].Count() > 2048
	}},
}

// Rules that are wrong for any type, or on which the compiler fails.
var otherMergers = []merger{
	{"bitcast_convert", first, []string{"bitcast_convert"}, func(_ *program, outer, inner *ir.Op) bool {
		return outer.Results[0].Rank() != outer.Operands[0].Rank() && inner.Results[0].Rank() != inner.Operands[0].Rank()
	}},
	{"maximum", either, []string{"clamp"}, nil}, // if its bounds cross
	{"minimum", either, []string{"clamp"}, nil},
	{"remainder", first, []string{"add"}, func(p *program, outer, _ *ir.Op) bool { // (iota + n) % n
		n, known := p.number(outer.Operands[1])
		return known && n < 0
	}},
	{"reduce_window", first, []string{"pad"}, func(_ *program, _, inner *ir.Op) bool { return slices.Contains(inner.Operands[0].Shape, 1) }},
	{"reverse", first, []string{"map"}, nil},
}

// A barrier between the two keeps them apart. It costs nothing on the CPU, where it is gone before
// operations are fused. On a GPU it would split a kernel.
var (
	floatAlgebra = &pass{name: "float-algebra", cpu: true, rule: func(p *program, op *ir.Op) {
		if len(op.Operands) > 0 && op.Operands[0].IsFloat() {
			p.keepApart(op, floatMergers)
		}
	}}
	wrongMergers = &pass{name: "wrong-mergers", rule: func(p *program, op *ir.Op) { p.keepApart(op, otherMergers) }}
)

func (p *program) keepApart(op *ir.Op, mergers []merger) {
	for _, m := range mergers {
		if !op.Is(m.outer) {
			continue
		}
		for _, i := range m.operands {
			if p.mayComeFrom(op.Operands[i], func(inner *ir.Op) bool { return inner.Is(m.inner...) && (m.when == nil || m.when(p, op, inner)) }) {
				op.Operands[i] = p.Hide(op.Operands[i])
			}
		}
	}
}

func (p *program) hasConstant(op *ir.Op) bool { return slices.ContainsFunc(op.Operands, p.mayFold) }

func bothHaveConstants(p *program, outer, inner *ir.Op) bool {
	return p.hasConstant(outer) && p.hasConstant(inner) && !p.mayFold(inner.Results[0])
}

func sharesFactor(p *program, outer, inner *ir.Op) bool {
	return p.hasConstant(inner) && p.mayComeFrom(outer.Operands[1], func(other *ir.Op) bool { return other.Is(inner.Name) && p.hasConstant(other) })
}

func scalesAgain(p *program, outer, inner *ir.Op) bool {
	isScalar := func(v *ir.Value) bool { return p.mayFold(v) || p.mayComeFrom(v, named("broadcast_in_dim")) }
	return p.hasConstant(inner) && slices.ContainsFunc(outer.Operands, isScalar)
}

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
		if !op.Operands[0].IsFloat() || p.fromJAX {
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
			op.Operands[0] = p.Select(p.Compare(x, "NE", x), p.Number(x.Type, math.NaN()), x)
		}
	}}
