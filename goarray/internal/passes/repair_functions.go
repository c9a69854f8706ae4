package passes

import (
	"math"

	"goarray/goarray/dtype"
	"goarray/goarray/internal/ir"
)

// The plugin's float64 log1p loses two digits near -0.4, where adding 1 loses next to nothing. Its atanh
// has one too, and needs none of a negative number.
var log1p = &pass{name: "log1p", on: []string{"log_plus_one", "chlo.atanh", "composite"}, cpu: true, fixedIn: jax0122,
	rule: func(p *program, op *ir.Op) {
		if len(op.Operands) != 1 || op.Operands[0].DType != dtype.Float64 {
			return
		}
		switch x := op.Operands[0]; functionOf(op) {
		case "log_plus_one":
			plain := p.Apply("log", p.Apply("add", x, p.Number(x.Type, 1)))
			p.Replace(p.Select(p.Compare(x, "LT", p.Number(x.Type, -0.25)), plain, p.Keep()[0]))
		case "chlo.atanh":
			size := p.Apply("abs", x)
			ratio := p.Apply("divide", p.Apply("add", size, size), p.Apply("subtract", p.Number(x.Type, 1), size))
			p.Replace(p.withSignOf(x, p.Apply("multiply", p.Apply("log_plus_one", ratio), p.Number(x.Type, 0.5))))
		}
	}}

// functionOf sees through a composite, which is how an export has an operation of CHLO.
func functionOf(op *ir.Op) string {
	if op.Is("composite") {
		return op.Text("name")
	}
	return op.Name
}

// withSignOf negates a magnitude where x has its sign bit set.
func (p *program) withSignOf(x, size *ir.Value) *ir.Value {
	bits := p.Bitcast(x, signedOfWidth[x.DType.Bits()])
	return p.Select(p.Compare(bits, "LT", p.Int(bits.Type, 0)), p.Apply("negate", size), size)
}

// The plugin's cosh and sinh add log(1/2) to x, and so lose digits as x grows.
var hyperbolic = &pass{name: "hyperbolic", on: []string{"chlo.cosh", "chlo.sinh", "composite"}, fixedIn: jax0122,
	rule: func(p *program, op *ir.Op) {
		name := functionOf(op)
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
			made = p.withSignOf(x, made)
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
