package passes

import (
	"math"

	"goarray/goarray/dtype"
	"goarray/goarray/internal/ir"
)

// The plugin's float64 log1p loses two digits near -0.4, where adding 1 loses next to nothing.
var log1p = &pass{name: "log1p", on: []string{"log_plus_one"}, cpu: true, fixedIn: jax0122,
	rule: func(p *program, op *ir.Op) {
		if x := op.Operands[0]; x.DType == dtype.Float64 {
			plain := p.Apply("log", p.Apply("add", x, p.Number(x.Type, 1)))
			p.Replace(p.Select(p.Compare(x, "LT", p.Number(x.Type, -0.25)), plain, p.Keep()[0]))
		}
	}}

// The plugin's cosh and sinh add log(1/2) to x, and so lose digits as x grows. An export has them as composites.
var hyperbolic = &pass{name: "hyperbolic", on: []string{"chlo.cosh", "chlo.sinh", "composite"}, fixedIn: jax0122,
	rule: func(p *program, op *ir.Op) {
		name := op.Name
		if op.Is("composite") {
			name = op.Text("name")
		}
		if name != "chlo.cosh" && name != "chlo.sinh" || len(op.Operands) != 1 || !op.Operands[0].IsFloat() {
			return
		}
		x, overflows := op.Operands[0], 700.0
		if x.DType != dtype.Float64 {
			x, overflows = p.Convert(x, dtype.Float32), 80
		}
		size, half, one := p.Apply("abs", x), p.Number(x.Type, 0.5), p.Number(x.Type, 1)
		var twice *ir.Value
		if name == "chlo.cosh" {
			power := p.Apply("exponential", size)
			twice = p.Apply("add", power, p.Apply("divide", one, power))
		} else {
			excess := p.Apply("exponential_minus_one", size)
			twice = p.Apply("add", excess, p.Apply("divide", excess, p.Apply("add", excess, one)))
		}
		// Where exp(x) overflows, half of it may not. The inner choice keeps the simplifier from multiplying the roots first.
		isLarge, root := p.Compare(size, "GT", p.Number(x.Type, overflows)), p.Apply("exponential", p.Apply("multiply", size, half))
		large := p.Apply("multiply", p.Select(isLarge, p.Apply("multiply", root, half), one), root)
		made := p.Select(isLarge, large, p.Apply("multiply", twice, half))
		if name == "chlo.sinh" {
			bits := p.Bitcast(x, signedOfWidth[x.DType.Bits()])
			made = p.Select(p.Compare(bits, "LT", p.Int(bits.Type, 0)), p.Apply("negate", made), made)
		}
		p.Replace(p.Convert(made, op.Results[0].DType))
	}}

var signedOfWidth = map[int]dtype.DType{4: dtype.Int4, 8: dtype.Int8, 16: dtype.Int16, 32: dtype.Int32, 64: dtype.Int64}

// The plugin's magnitude of a complex number with an infinite part and a NaN is NaN.
var complexMagnitude = &pass{name: "complex-magnitude", on: []string{"abs"},
	rule: func(p *program, op *ir.Op) {
		z, t := op.Operands[0], op.Results[0].Type
		if !z.DType.IsComplex() {
			return
		}
		infinity := p.Number(t, math.Inf(1))
		isInfinite := func(part string) *ir.Value {
			return p.Compare(p.Apply("abs", p.One(part, t, op.Operands)), "EQ", infinity)
		}
		p.Replace(p.Select(p.Apply("or", isInfinite("real"), isInfinite("imag")), infinity, p.Keep()[0]))
	}}
