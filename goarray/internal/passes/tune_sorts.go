package passes

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"goarray/goarray/dtype"
	"goarray/goarray/internal/ir"
	"goarray/goarray/internal/kernels"
	"goarray/goarray/internal/lists"
)

// The plugin sorts on one thread, and calls the comparator through a pointer. A sort by several keys
// becomes one for each, from the last to the first.
var sorts = &pass{on: []string{"sort"}, rule: func(p *program, op *ir.Op) {
	x := op.Operands[0]
	if !p.takesKernel(op) || x.Count() < minTuned/8 || slices.ContainsFunc(op.Operands, func(v *ir.Value) bool {
		return v.DType.Packed() || !slices.Equal(v.Shape, x.Shape)
	}) {
		return
	}
	axis := int64(-1)
	if op.Attributes.Has("dimension") {
		axis = op.Int("dimension")
	}
	if axis < 0 {
		axis += int64(x.Rank())
	}
	keys, n := p.sortKeys(op, op.Regions[0].Returned()[0]), x.Shape[axis]
	if keys == nil || n > math.MaxInt32 {
		return
	}
	if x.IsSigned() && len(keys) == 1 && keys[0].operand == 0 && len(op.Operands) == 2 && p.users[op.Results[0]] == nil && p.isKeyOf(x, op.Operands[1]) {
		keys[0].operand, keys[0].plan.Numeric = 1, true // so that only one array moves
	}
	along, others, kept := []int64{axis}, otherAxes(x, []int64{axis}), p.usedLength(op, axis)
	// Only what is read afterwards is moved. A result that nothing uses is its operand.
	rows, results := map[int]*ir.Value{}, slices.Clone(op.Operands)
	for i, v := range op.Operands {
		if p.users[op.Results[i]] != nil || slices.ContainsFunc(keys, func(k sortKey) bool { return k.operand == i }) {
			rows[i] = p.grouped(viewOf(v), others, along)
		}
	}
	for k, key := range slices.Backward(keys) {
		places := []int{key.operand}
		for i := range op.Operands {
			if i != key.operand && rows[i] != nil {
				places = append(places, i)
			}
		}
		if last := places[len(places)-1]; len(keys) == 1 && len(places) > 1 && countsAlong(op.Operands[last], axis) {
			key.plan.Positions = true
		}
		var operands []*ir.Value
		for _, i := range places {
			operands = append(operands, rows[i])
		}
		for j, sorted := range p.sorted(key.plan, operands, []int64{kept, n}[min(k, 1)]) {
			rows[places[j]] = sorted
		}
	}
	for i := range results {
		if v := rows[i]; v != nil {
			v = p.Pad(v, p.Number(v.Shaped(), 0), []int64{0, 0}, []int64{0, n - kept}, []int64{0, 0}) // which the slices take off again
			results[i] = p.restored(p.Reshape(v, append(lists.Pick(x.Shape, others), n)...), others, along)
		}
	}
	p.offer(op, results...)
}}

// sorted returns so many of the first elements in each row of the operands, in the order of the
// first. If the plan has Positions, the last operand is taken to have them.
func (p *program) sorted(plan kernels.Sort, operands []*ir.Value, kept int64) []*ir.Value {
	given, narrow := operands, operands[0].DType.Size() < 4
	if key := operands[0]; narrow && key.IsFloat() {
		operands = append([]*ir.Value{p.Convert(key, dtype.Float32)}, operands...)
	} else if narrow {
		operands = append([]*ir.Value{p.Convert(key, dtype.Int32)}, operands...)
	}
	var types []ir.Type
	for _, v := range operands {
		types = append(types, v.Shaped(v.Shape[0], kept))
	}
	if last := len(types) - 1; plan.Positions {
		types[last].DType, operands = dtype.Int32, operands[:last]
	}
	results := slices.Clone(p.kernel(plan, types, operands...)[len(types)-len(given):])
	for i, v := range given {
		results[i] = p.Convert(results[i], v.DType)
	}
	return results
}

// usedLength returns how many of the first elements of a sort's results are read.
func (p *program) usedLength(op *ir.Op, axis int64) int64 {
	used := int64(1)
	for _, result := range op.Results {
		for _, user := range p.users[result] {
			if !user.Is("slice") || user.Opaque {
				return result.Shape[axis]
			}
			used = max(used, min(user.Ints("limit_indices")[axis], result.Shape[axis]))
		}
	}
	return used
}

type sortKey struct {
	operand int
	plan    kernels.Sort
}

// numericOrder is how JAX gives the zeros one value, and all NaNs another, before it compares in the total order.
const numericOrder = "select(NE(@,@),[NaN],select(EQ(@,[0]),[0],@))"

// sortKeys returns those by which a comparator's result orders, or nil if it is not known to.
func (p *program) sortKeys(op *ir.Op, less *ir.Value) []sortKey {
	var tie, rest *ir.Value
	if choice := madeBy(less, "select"); choice != nil {
		tie, rest, less = choice.Operands[0], choice.Operands[1], choice.Operands[2]
	} else if either := madeBy(less, "or"); either != nil && madeBy(either.Operands[1], "and") != nil {
		tie, rest, less = either.Operands[1].Op.Operands[0], either.Operands[1].Op.Operands[1], either.Operands[0]
	}
	comparison := madeBy(less, "compare")
	if comparison == nil {
		return nil
	}
	direction, total := comparison.Text("comparison_direction"), comparison.Text("compare_type") == "TOTALORDER"
	pairs := op.Regions[0].Parameters
	sides := p.spell(pairs, comparison.Operands...)
	if direction != "LT" && direction != "GT" || tie != nil && p.spell(pairs, tie) != "EQ"+strings.TrimPrefix(p.spell(pairs, less), direction) {
		return nil
	}
	for i, v := range op.Operands {
		for _, form := range []string{"@", numericOrder} {
			a, b := strings.ReplaceAll(form, "@", string('a'+rune(2*i))), strings.ReplaceAll(form, "@", string('b'+rune(2*i)))
			// Without the total order NaN is no tie, and any place for it is as good as the plugin's.
			isKey := isSortable(v) && (total || !v.IsFloat() || tie == nil) && (form == "@" || p.hasPositiveNaN(comparison))
			if !isKey || sides != a+","+b && sides != b+","+a {
				continue
			}
			keys := []sortKey{{i, kernels.Sort{Descending: (direction == "GT") == (sides == a+","+b), Numeric: v.IsFloat() && (form != "@" || !total)}}}
			if rest == nil {
				return keys
			} else if more := p.sortKeys(op, rest); more != nil {
				return append(keys, more...)
			}
		}
	}
	return nil
}

// isKeyOf reports whether some integers are those by which goarray.numpy sorts some floats.
func (p *program) isKeyOf(key, x *ir.Value) bool {
	bits := x.DType.Bits()
	high := int64(1)<<(bits-1) - 1
	flipped := fmt.Sprintf("xor(bitcast_convert(a),and(shift_right_arithmetic(bitcast_convert(a),[%d]),[%d]))", bits-1, high)
	return x.IsFloat() && bits >= 32 && key.DType.Bits() == bits &&
		p.spell([]*ir.Value{x}, key) == fmt.Sprintf("select(NE(a,a),[%d],select(EQ(%s,[-1]),[0],%[2]s))", high, flipped)
}

func isSortable(v *ir.Value) bool {
	return isFloat32Work(v) || v.DType == dtype.Float64 || v.DType == dtype.Bool || v.IsInteger() && !v.DType.Packed()
}

func (p *program) hasPositiveNaN(comparison *ir.Op) bool {
	return !slices.ContainsFunc(comparison.Operands, func(side *ir.Value) bool {
		return madeBy(side, "select") == nil || !all(p.Floats(side.Op.Operands[1]))(func(x float64) bool { return !math.Signbit(x) })
	})
}

// The plugin's own top-k takes only float32, on one thread, and for anything else sorts it all.
var topKs = &pass{on: []string{"chlo.top_k", "composite"}, rule: func(p *program, op *ir.Op) {
	if op.Is("composite") && op.Text("name") != "chlo.top_k" || len(op.Operands) != 1 || len(op.Results) != 2 {
		return
	}
	x, last := op.Operands[0], op.Operands[0].Rank()-1
	if !p.takesKernel(op) || !isSortable(x) || x.Count() < minTuned/8 || op.Results[0].Count() == 0 || x.Shape[last] > math.MaxInt32 {
		return
	}
	k := op.Results[0].Shape[last]
	rows, shape := p.Reshape(x, x.Count()/x.Shape[last], x.Shape[last]), append(slices.Clone(x.Shape[:last]), k)
	if k <= x.Shape[last] {
		best := p.sorted(kernels.Sort{Descending: true, Positions: true}, []*ir.Value{rows, p.Iota(rows.Of(dtype.Int32), 1)}, k)
		p.offer(op, p.Reshape(best[0], shape...), p.Reshape(best[1], shape...))
	}
}}
