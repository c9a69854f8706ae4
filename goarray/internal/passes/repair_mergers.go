package passes

import (
	"slices"

	"goarray/goarray/dtype"
	"goarray/goarray/internal/ir"
)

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
