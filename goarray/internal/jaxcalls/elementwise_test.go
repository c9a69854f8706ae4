package jaxcalls

import (
	"math"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestDigammaHasItsClosedForms(t *testing.T) {
	const euler = 0.57721566490153286061
	for x, want := range map[float64]float64{
		1: -euler, 2: 1 - euler, 0.5: -euler - 2*math.Ln2, 0.25: -euler - math.Pi/2 - 3*math.Ln2,
		-0.5: 2 - euler - 2*math.Ln2, 11: 7381.0/2520 - euler,
	} {
		require.InEpsilon(t, want, digamma(x), 1e-15, "at %v", x)
	}
}
