package jaxcalls

import (
	"math"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestEveryHalfSurvivesAndTiesRoundToEven(t *testing.T) {
	for _, h := range []half{float16, bfloat16} {
		for bits := range h.infinity() {
			v, next := h.decode(bits), h.decode(bits+1)
			if h.encode(v) != bits || h.encode(-v) != bits|signBit || h.decode(bits|signBit) != -v {
				t.Fatalf("%#x of the format %d is %v, which does not give it back", bits, h, v)
			}
			if !math.IsInf(next, 0) && h.encode((v+next)/2) != (bits+1)&^1 {
				t.Fatalf("the tie after %#x of the format %d became %#x", bits, h, h.encode((v+next)/2))
			}
		}
		require.True(t, math.IsNaN(h.decode(h.encode(math.NaN()))))
		require.Equal(t, math.Inf(-1), h.decode(h.encode(-1e300)))
	}
	require.Equal(t, []float64{1, 65504, 0x1p-24}, []float64{float16.decode(0x3c00), float16.decode(0x7bff), float16.decode(1)})
	require.Equal(t, float16.infinity(), float16.encode(65520))
	require.EqualValues(t, math.Float32frombits(0xc049<<16), bfloat16.decode(0xc049))
}

func TestDigammaHasItsClosedForms(t *testing.T) {
	const euler = 0.57721566490153286061
	for x, want := range map[float64]float64{
		1: -euler, 2: 1 - euler, 0.5: -euler - 2*math.Ln2, 0.25: -euler - math.Pi/2 - 3*math.Ln2,
		-0.5: 2 - euler - 2*math.Ln2, 11: 7381.0/2520 - euler,
	} {
		require.InEpsilon(t, want, digamma(x), 1e-15, "at %v", x)
	}
}
