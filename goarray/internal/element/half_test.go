package element

import (
	"math"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestEveryHalfSurvivesAndTiesRoundToEven(t *testing.T) {
	for _, h := range []Half{Float16, BFloat16} {
		for bits := range h.infinity() {
			v, next := h.Decode(bits), h.Decode(bits+1)
			if h.Encode(v) != bits || h.Encode(-v) != bits|signBit || h.Decode(bits|signBit) != -v {
				t.Fatalf("%#x of the format %d is %v, which does not give it back", bits, h, v)
			}
			if !math.IsInf(next, 0) && h.Encode((v+next)/2) != (bits+1)&^1 {
				t.Fatalf("the tie after %#x of the format %d became %#x", bits, h, h.Encode((v+next)/2))
			}
		}
		require.True(t, math.IsNaN(h.Decode(h.Encode(math.NaN()))))
		require.Equal(t, math.Inf(-1), h.Decode(h.Encode(-1e300)))
	}
	require.Equal(t, []float64{1, 65504, 0x1p-24}, []float64{Float16.Decode(0x3c00), Float16.Decode(0x7bff), Float16.Decode(1)})
	require.Equal(t, Float16.infinity(), Float16.Encode(65520))
	require.EqualValues(t, math.Float32frombits(0xc049<<16), BFloat16.Decode(0xc049))
}
