package passes

import (
	"math"
	"testing"

	"github.com/stretchr/testify/assert"

	"goarray/goarray/dtype"
)

// evaluate runs an expansion of a float operation, rounding after every step.
func evaluate(op string, d dtype.DType, values ...float64) float64 {
	for _, s := range Expand(op, d) {
		var in [2]float64
		for i, v := range s.Operands {
			in[i] = values[v]
		}
		a, b := in[0], in[1]
		result := map[string]float64{
			"constant": s.Value, "convert": a, "negate": -a, "add": a + b, "subtract": a - b, "multiply": a * b,
			"power": math.Pow(a, b), "log": math.Log(a), "exponential_minus_one": math.Expm1(a),
		}[s.Op]
		if s.DType == dtype.Float32 {
			result = float64(float32(result))
		}
		values = append(values, result)
	}
	return values[len(values)-1]
}

func TestFMAKeepsTheLowBitsOfItsProduct(t *testing.T) {
	const x = 1 + 0x1p-23
	assert.Equal(t, 0x1p-46, evaluate("stablehlo.fma", dtype.Float32, x, x, -(1+0x1p-22)))
}

func TestPowersOfTwoAreExact(t *testing.T) {
	for n := -126; n <= 127; n++ {
		assert.Equal(t, math.Ldexp(1, n), evaluate("stablehlo.exp2", dtype.Float32, float64(n)))
		assert.Equal(t, float64(n), evaluate("stablehlo.log2", dtype.Float32, math.Ldexp(1, n)))
	}
}

func TestHyperbolicFunctionsOverTheirRange(t *testing.T) {
	for _, x := range []float64{1e-300, -1e-9, 0.5, -3, 700} {
		assert.InEpsilon(t, math.Sinh(x), evaluate("hlo.sinh", dtype.Float64, x), 1e-15)
		assert.InEpsilon(t, math.Cosh(x), evaluate("hlo.cosh", dtype.Float64, x), 1e-15)
	}
	assert.Less(t, evaluate("hlo.cosh", dtype.Float64, 710), math.MaxFloat64)
	assert.Equal(t, math.Inf(-1), evaluate("hlo.sinh", dtype.Float64, math.Inf(-1)))
}
