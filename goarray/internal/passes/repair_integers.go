package passes

import (
	"goarray/goarray/dtype"
	"goarray/goarray/internal/ir"
)

var unsignedTwins = map[dtype.DType]dtype.DType{
	dtype.Int2: dtype.Uint2, dtype.Int4: dtype.Uint4, dtype.Int8: dtype.Uint8,
	dtype.Int16: dtype.Uint16, dtype.Int32: dtype.Uint32, dtype.Int64: dtype.Uint64,
}

// The simplifier takes a square, a magnitude and a count never to be negative, though a signed integer
// wraps. It draws no such conclusion from the same bits in another spelling.
var integerSigns = &pass{name: "integer-signs", on: []string{"abs", "multiply", "power", "iota", "dot_general", "reduce"}, fixedIn: jax0122,
	rule: func(p *program, op *ir.Op) {
		t := op.Results[0].Type
		if !t.IsSigned() {
			return
		}
		least, unsigned := int64(-1)<<(t.DType.Bits()-1), unsignedTwins[t.DType]
		switch x := op.Operands; {
		case op.Is("abs") && !all(p.Ints(x[0]))(func(n int64) bool { return n != least }):
			p.Replace(p.Select(p.Compare(x[0], "LT", p.Int(t, 0)), p.Apply("negate", x[0]), x[0]))
		case op.Is("multiply") && p.maySquare(op), op.Is("power") && all(p.Ints(x[1]))(func(n int64) bool { return n > 1 }):
			p.Replace(p.Convert(p.Apply(op.Name, p.Convert(x[0], unsigned), p.Convert(x[1], unsigned)), t.DType))
		case op.Is("iota") && t.Shape[op.Int("iota_dimension")]-1 > ^least:
			p.Replace(p.Convert(p.Iota(t.Of(dtype.Int64), op.Int("iota_dimension")), t.DType))
		case op.Is("dot_general") && all(op.Ints("lhs_contracting_dimensions"), true)(func(axis int64) bool { return x[0].Shape[axis] == 1 }):
			x[1] = p.Hide(x[1]) // it becomes a product
		case op.Is("reduce") && combiner(op.Regions[0]) == "multiply": // and so may this
			p.Replace(p.Hide(p.Keep()[0]))
		}
	}}

// maySquare reports whether a product's operands may turn out to be one value. Those of a reducer do
// not, and a collective has to see a plain product there.
func (p *program) maySquare(op *ir.Op) bool {
	if op.Enclosing().Is("reduce", "reduce_window", "scatter", "all_reduce", "reduce_scatter") && combiner(op.Parent) == "multiply" {
		return false
	}
	_, uniformLeft := p.number(op.Operands[0])
	_, uniformRight := p.number(op.Operands[1])
	return !uniformLeft && !uniformRight
}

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
