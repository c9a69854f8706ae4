package passes

import (
	"slices"

	"goarray/goarray/dtype"
	"goarray/goarray/internal/ir"
)

var unsignedTwins = map[dtype.DType]dtype.DType{
	dtype.Int2: dtype.Uint2, dtype.Int4: dtype.Uint4, dtype.Int8: dtype.Uint8,
	dtype.Int16: dtype.Uint16, dtype.Int32: dtype.Uint32, dtype.Int64: dtype.Uint64,
}

// The simplifier takes the square and the magnitude of a signed integer never to be negative, though
// both wrap. It draws no such conclusion from the same bits in another spelling.
var integerSigns = &pass{name: "integer-signs", on: []string{"abs", "multiply"}, fixedIn: jax0122,
	rule: func(p *program, op *ir.Op) {
		x := op.Operands[0]
		isConstant := func(v *ir.Value) bool {
			_, known := p.Ints(v)
			return known
		}
		switch unsigned := unsignedTwins[x.DType]; {
		case !x.IsSigned() || slices.ContainsFunc(op.Operands, isConstant):
		case op.Is("abs"):
			p.Replace(p.Select(p.Compare(x, "LT", p.Int(x.Type, 0)), p.Apply("negate", x), x))
		default:
			p.Replace(p.Convert(p.Apply("multiply", p.Convert(x, unsigned), p.Convert(op.Operands[1], unsigned)), x.DType))
		}
	}}

// The constant folder divides as the processor does, which traps on a divisor of 0, and on the least
// integer by -1. Those divisions are given 1 instead, and their results are put in.
var integerDivision = &pass{name: "integer-division", on: []string{"divide", "remainder"}, fixedIn: jax0122,
	rule: func(p *program, op *ir.Op) {
		x, y := op.Operands[0], op.Operands[1]
		if !x.IsInteger() || all(p.Ints(y))(func(n int64) bool { return n != 0 && n != -1 }) {
			return
		}
		byZero := p.Compare(y, "EQ", p.Int(y.Type, 0))
		traps := byZero
		if x.IsSigned() {
			least := p.Int(x.Type, -1<<(x.DType.Bits()-1))
			traps = p.Apply("or", byZero, p.Apply("and", p.Compare(x, "EQ", least), p.Compare(y, "EQ", p.Int(y.Type, -1))))
		}
		made, ofZero := p.Apply(op.Name, x, p.Select(traps, p.Int(y.Type, 1), y)), x
		if op.Is("divide") {
			ofZero = p.Int(x.Type, -1)
		}
		p.Replace(p.Select(byZero, ofZero, made))
	}}

// The plugin's integer power reads six bits of the exponent, and takes an unsigned one for signed.
// So it is given five at a time.
var integerPowers = &pass{name: "integer-powers", on: []string{"power"},
	rule: func(p *program, op *ir.Op) {
		const digit = 5
		base, exponent := op.Operands[0], op.Operands[1]
		t := base.Type
		if !t.IsInteger() || t.DType.Packed() || all(p.Ints(exponent))(func(n int64) bool { return 0 <= n && n < 64 }) {
			return
		}
		made, factor := p.Int(t, 1), base
		for shift := range (int64(t.DType.Bits()) + digit - 1) / digit {
			part := p.Apply("and", p.Apply("shift_right_logical", exponent, p.Int(t, shift*digit)), p.Int(t, 1<<digit-1))
			made = p.Apply("multiply", made, p.Apply("power", factor, part))
			for range digit {
				factor = p.Apply("multiply", factor, factor)
			}
		}
		if t.IsSigned() { // a negative power is 0, unless it is of 1 or -1
			one := p.Int(t, 1)
			isUnit := p.Apply("or", p.Compare(base, "EQ", one), p.Compare(base, "EQ", p.Int(t, -1)))
			made = p.Select(p.Apply("or", isUnit, p.Compare(exponent, "GE", p.Int(t, 0))), made, p.Int(t, 0))
		}
		p.Replace(made)
	}}
