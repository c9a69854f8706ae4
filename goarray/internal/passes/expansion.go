package passes

import (
	"math"

	"goarray/goarray/dtype"
)

// Step is one operation of an expansion, which computes a new elementwise operation from old ones,
// in StableHLO or in HLO. Its values are numbered: first the operands, then one for each step.
// The last is the result, and all have the same shape.
type Step struct {
	Op       string // StableHLO's name, without the dialect
	DType    dtype.DType
	Operands []int
	Value    float64 // of a constant
}

// Arity gives the number of operands of each operation that Expand knows.
var Arity = map[string]int{
	"stablehlo.fma": 3, "stablehlo.exp2": 1, "stablehlo.log2": 1, "chlo.mulhi": 2,
	"hlo.sinh": 1, "hlo.cosh": 1, // an old plugin expands these itself only in MLIR
}

// Expand returns nil for an element type that it has no way to serve.
//
// The work is done in a 64-bit type, where the product of narrower operands is
// exact. So fma keeps the low bits of its product, and log2 of a power of two
// is a whole number. Float64 has nothing wider: its fma is a multiplication and
// an addition that the compiler may fuse, which is what jax.export writes.
func Expand(op string, d dtype.DType) []Step {
	wide := dtype.Float64
	switch d {
	case dtype.Float16, dtype.BFloat16, dtype.Float32, dtype.Float64:
	case dtype.Int8, dtype.Int16, dtype.Int32:
		wide = dtype.Int64
	case dtype.Uint8, dtype.Uint16, dtype.Uint32:
		wide = dtype.Uint64
	default:
		return nil
	}
	if (op == "chlo.mulhi") == (wide == dtype.Float64) {
		return nil
	}
	if op == "stablehlo.exp2" {
		// A power of two is exact without widening, and half types go through float32 anyway.
		if wide = dtype.Float32; d == dtype.Float64 {
			wide = d
		}
	}

	var e []Step
	add := func(s Step) int {
		e = append(e, s)
		return Arity[op] + len(e) - 1
	}
	apply := func(op string, operands ...int) int { return add(Step{Op: op, DType: wide, Operands: operands}) }
	constant := func(value float64) int { return add(Step{Op: "constant", DType: wide, Value: value}) }
	operand := func(i int) int {
		if wide == d {
			return i
		}
		return apply("convert", i)
	}
	var result int
	switch op {
	case "stablehlo.fma":
		result = apply("add", apply("multiply", operand(0), operand(1)), operand(2))
	case "stablehlo.exp2":
		result = apply("power", constant(2), operand(0))
	case "stablehlo.log2":
		result = apply("multiply", apply("log", operand(0)), constant(math.Log2E))
	case "chlo.mulhi":
		result = apply("shift_right_logical", apply("multiply", operand(0), operand(1)), constant(float64(d.Bits())))
	case "hlo.sinh", "hlo.cosh":
		// The double-angle formulas neither cancel near zero nor overflow early.
		half := constant(0.5)
		x := apply("multiply", operand(0), half)
		up, down := apply("exponential_minus_one", x), apply("exponential_minus_one", apply("negate", x))
		twiceSinh := apply("subtract", up, down)
		if op == "hlo.sinh" {
			cosh := apply("add", apply("multiply", apply("add", up, down), half), constant(1))
			result = apply("multiply", twiceSinh, cosh)
		} else {
			result = apply("add", apply("multiply", apply("multiply", twiceSinh, half), twiceSinh), constant(1))
		}
	}
	if wide != d {
		add(Step{Op: "convert", DType: d, Operands: []int{result}})
	}
	return e
}
