package exported

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestExpressionsHaveTheValuesThatJAXGivesThem(t *testing.T) {
	sizes := Sizes{"b": 3, "max": 7}
	for expression, want := range map[string]int64{
		"b": 3, "2*b^2*max + 1": 127, "- b + 5": 2, "- 2*b - 1": -7, "floordiv(- b, 2)": -2, "mod(- max, b)": 2, "max(max, b) - min(b, 1)": 6,
	} {
		got, ok := evaluate(expression, sizes)
		assert.True(t, ok, expression)
		assert.Equal(t, want, got, expression)
	}
	for _, expression := range []string{"", "c", "b +", "b b", "min(b)", "floordiv(b, 0)", "b^99", "sqrt(b, 1)"} {
		_, ok := evaluate(expression, sizes)
		assert.False(t, ok, expression)
	}
}

func TestVariablesAreSolvedFromLinearAxes(t *testing.T) {
	leaves := []Leaf{{Symbols: []string{"b*n + m", "min(k, 9)", ""}}, {Symbols: []string{"2*n + 1", "b", "3*j"}}}
	assert.Equal(t, Sizes{"b": 2, "n": 4, "m": 5}, solve(leaves, [][]int64{{13, 9, 1}, {9, 2, 7}}, nil))
}
