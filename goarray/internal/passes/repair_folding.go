package passes

import (
	"math"

	"goarray/goarray/internal/ir"
)

// The constant folder has an interpreter of its own, which differs from the compiled code. It passes
// over a NaN in a maximum or a minimum, garbles a bitcast to a packed type or of a transposed array,
// saturates the sums of a convolution of integers, and dies of ordering complex numbers or converting
// them to real ones. It cannot fold what it does not see.
var constantFolding = &pass{name: "constant-folding",
	on: []string{"maximum", "minimum", "clamp", "reduce", "reduce_window", "scatter", "compare", "convert", "bitcast_convert", "convolution"},
	rule: func(p *program, op *ir.Op) {
		if p.foldsWrongly(op) && all(op.Operands, true)(p.mayFold) {
			op.Operands[0] = p.conceal(op.Operands[0])
		}
	}}

func (p *program) foldsWrongly(op *ir.Op) bool {
	x, result := op.Operands[0], op.Results[0]
	switch op.Name {
	case "compare":
		return x.DType.IsComplex() && op.Text("comparison_direction") != "EQ" && op.Text("comparison_direction") != "NE"
	case "convolution":
		return result.IsInteger()
	case "convert":
		return x.DType.IsComplex() && !result.DType.IsComplex()
	case "bitcast_convert":
		return result.DType.Packed() && x.DType.Bits() != result.DType.Bits() || x.Rank() > 1 && !x.Op.Is("constant") && p.needsNoArgument(x)
	}
	compares := len(op.Regions) == 0
	for _, r := range op.Regions {
		for inner := range r.Walk() {
			compares = compares || inner.Is("maximum", "minimum", "clamp", "func.call")
		}
	}
	return compares && !all(op.Operands, true)(p.isNeverNaN)
}

func (p *program) isNeverNaN(v *ir.Value) bool {
	return !v.IsFloat() || v.Op.Is("convert") && v.Op.Operands[0].IsInteger() && v.DType.Bits() > 8 ||
		all(p.Floats(v))(func(x float64) bool { return !math.IsNaN(x) })
}

// Folded, the angle of two zeros is NaN. An infinity of the second one's sign gives the same angle.
var zeroAngles = &pass{name: "zero-angles", on: []string{"atan2"}, fixedIn: jax0122,
	rule: func(p *program, op *ir.Op) {
		y, x := op.Operands[0], op.Operands[1]
		if x.IsFloat() && x.DType.Bits() > 8 && (p.mayFold(x) || p.mayFold(y)) {
			zero := p.Number(x.Type, 0)
			both := p.Apply("and", p.Compare(x, "EQ", zero), p.Compare(y, "EQ", zero))
			op.Operands[1] = p.Select(both, p.Apply("divide", p.Number(x.Type, 1), x), x)
		}
	}}
