package specialise

import (
	"slices"

	"goarray/goarray/dtype"
	"goarray/goarray/internal/ir"
)

// isFoldable is true for the types that sizes are computed in. The largest has two for each axis.
func isFoldable(t ir.Type) bool {
	return t.IsArray() && (t.DType == dtype.Bool || t.IsSigned() && !t.DType.Packed()) && t.Rank() <= 2 && t.Count() > 0 && t.Count() <= 2*ir.MaxRank
}

func truth(holds bool) int64 {
	if holds {
		return 1
	}
	return 0
}

// arithmetic has the elementwise operations. They give false where the plugin is to decide.
var arithmetic = map[string]func(x []int64) (int64, bool){
	"add":      func(x []int64) (int64, bool) { return x[0] + x[1], true },
	"subtract": func(x []int64) (int64, bool) { return x[0] - x[1], true },
	"multiply": func(x []int64) (int64, bool) { return x[0] * x[1], true },
	"maximum":  func(x []int64) (int64, bool) { return max(x[0], x[1]), true },
	"minimum":  func(x []int64) (int64, bool) { return min(x[0], x[1]), true },
	"and":      func(x []int64) (int64, bool) { return x[0] & x[1], true },
	"or":       func(x []int64) (int64, bool) { return x[0] | x[1], true },
	"negate":   func(x []int64) (int64, bool) { return -x[0], true },
	"abs":      func(x []int64) (int64, bool) { return max(x[0], -x[0]), true },
	"sign":     func(x []int64) (int64, bool) { return truth(x[0] > 0) - truth(x[0] < 0), true },
	"convert":  func(x []int64) (int64, bool) { return x[0], true },
	"clamp":    func(x []int64) (int64, bool) { return min(max(x[1], x[0]), x[2]), true },
	"select":   func(x []int64) (int64, bool) { return x[2-x[0]], true },
	"divide": func(x []int64) (int64, bool) {
		return x[0] / (x[1] + truth(x[1] == 0)), x[1] != 0
	},
	"remainder": func(x []int64) (int64, bool) {
		return x[0] % (x[1] + truth(x[1] == 0)), x[1] != 0
	},
	"EQ": func(x []int64) (int64, bool) { return truth(x[0] == x[1]), true },
	"NE": func(x []int64) (int64, bool) { return truth(x[0] != x[1]), true },
	"LT": func(x []int64) (int64, bool) { return truth(x[0] < x[1]), true },
	"LE": func(x []int64) (int64, bool) { return truth(x[0] <= x[1]), true },
	"GT": func(x []int64) (int64, bool) { return truth(x[0] > x[1]), true },
	"GE": func(x []int64) (int64, bool) { return truth(x[0] >= x[1]), true },
}

// fold notes what is known of an operation's result, and reports whether constants stand in for it.
func (w *walker) fold(op *ir.Op) bool {
	if len(op.Results) != 1 || !isFoldable(op.Results[0].Type) || op.Opaque {
		return false
	}
	result, in := op.Results[0], w.knownOf(op.Operands)
	if d, ok := op.Constant(); ok {
		if elements, _ := d.Ints(); len(elements) == 1 || int64(len(elements)) == result.Count() {
			w.known[result] = slices.Repeat(elements, int(result.Count())/len(elements))
		}
		return false
	}
	switch {
	case op.Is("get_dimension_size"):
		n := op.Operands[0].Shape[op.Int("dimension")]
		if wrapped(n, result.DType) != n {
			w.fail(ir.ErrUnsupported, "an axis has the size %d, and JAX computes symbolic ones in 32 bits", n)
		}
		w.foldTo(result, []int64{n})
	case slices.ContainsFunc(in, func(elements []int64) bool { return elements == nil }):
	case op.Is("sdy.sharding_constraint") || op.Text(target) == "Sharding":
		w.foldTo(result, in[0])
	case op.Is("reshape"), op.Is("concatenate") && op.Int("dimension") == 0:
		w.foldTo(result, slices.Concat(in...))
	case op.Is("broadcast_in_dim") && len(in[0]) == 1:
		w.foldTo(result, slices.Repeat(in[0], int(result.Count())))
	case op.Is("slice") && result.Rank() == 1 && op.Ints("strides")[0] == 1:
		w.foldTo(result, in[0][op.Ints("start_indices")[0]:op.Ints("limit_indices")[0]])
	case op.Is("compare"):
		w.foldTo(result, computed(op.Text("comparison_direction"), result.Type, in))
	default:
		w.foldTo(result, computed(op.Name, result.Type, in))
	}
	return w.folded[result] && !op.Is("func.call", "composite") // which may have effects too
}

// computed returns the elements that an operation of [arithmetic] gives, or nil.
func computed(name string, t ir.Type, operands [][]int64) []int64 {
	compute := arithmetic[name]
	if compute == nil {
		return nil
	}
	elements, x := make([]int64, t.Count()), make([]int64, len(operands))
	for i := range elements {
		for j, operand := range operands {
			x[j] = operand[i%len(operand)] // some operands of select and clamp may be scalars
		}
		n, ok := compute(x)
		if !ok {
			return nil
		}
		elements[i] = wrapped(n, t.DType)
	}
	return elements
}

func wrapped(n int64, d dtype.DType) int64 {
	if d == dtype.Bool {
		return truth(n != 0)
	}
	spare := 64 - d.Bits()
	return n << spare >> spare
}
