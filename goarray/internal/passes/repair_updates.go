package passes

import (
	"slices"

	"goarray/goarray/dtype"
	"goarray/goarray/internal/ir"
)

// The plugin updates an array in place, in one loop with the code that computes the update. If that
// reads the array in another shape, the plugin does not notice, and it reads what it has just written.
// So such an update is computed in full first.
var overlappingUpdates = &pass{name: "overlapping-updates", on: []string{"dynamic_update_slice", "scatter"}, cpu: true,
	rule: func(p *program, op *ir.Op) {
		arrays, updates := op.Operands[:1], op.Operands[1:2]
		if n := len(op.Results); op.Is("scatter") {
			if arrays, updates = op.Operands[:n], op.Operands[n+1:]; !oneIndex(op) {
				return
			}
		}
		for i, update := range updates {
			if update.Count() > 1 && slices.ContainsFunc(arrays, func(array *ir.Value) bool { return p.mayRead(update, array) }) {
				updates[i] = p.fence(update)[0]
			}
		}
	}}

// mayRead reports whether computing v may read the memory of an array. That may be the memory of any
// value of its size that it is made from, once the compiler has merged what is equal.
func (p *program) mayRead(v, array *ir.Value) bool {
	memories, anyConstant := map[*ir.Value]bool{}, false
	origins, ok := p.Origins(array, func(op *ir.Op) (same []*ir.Value) {
		for _, operand := range op.Operands {
			if operand.Count() == array.Count() {
				same = append(same, operand)
			} else if _, uniform := p.number(operand); !uniform || op.Is("dynamic_update_slice", "scatter", "pad", "concatenate") {
				for _, result := range op.Results { // which is not uniform, though it be made from what is
					memories[result] = true
				}
			}
		}
		return same
	})
	for _, origin := range origins {
		if _, uniform := p.number(origin); !uniform {
			memories[origin], anyConstant = true, anyConstant || origin.Op != nil
		}
	}
	if ok && len(memories) == 0 {
		return false
	}
	isMemory := func(v *ir.Value) bool {
		// What an operation makes from smaller values, or none, another may make too.
		return memories[v] || anyConstant && v.Op != nil && v.Count() == array.Count() &&
			slices.ContainsFunc(origins, func(origin *ir.Value) bool { return origin.Op.Is(v.Op.Name) })
	}
	read, known := p.Origins(v, func(op *ir.Op) []*ir.Value {
		if slices.ContainsFunc(op.Results, isMemory) || len(op.Operands) == 0 {
			return nil
		}
		return op.Operands
	})
	return !ok || !known || slices.ContainsFunc(read, isMemory)
}

// fence returns the values, such that the compiler has to put all in memory before it uses any. A barrier is gone
// by the time that operations are fused, but a choice between two branches is not, if its index was behind one.
func (p *program) fence(values ...*ir.Value) []*ir.Value {
	choice := p.Add("case", ir.TypesOf(values), []*ir.Value{p.Hide(p.Int(ir.Tensor(dtype.Int32), 0))})
	for range 2 {
		p.Region(choice, nil, func(*ir.Builder, []*ir.Value) []*ir.Value { return slices.Clone(values) })
	}
	return choice.Results
}

// A scatter into several arrays updates each in place, and the plugin gives one memory to those that
// are equal. Each after the first gets a step that the compiler cannot tell from a change.
var sharedOperands = &pass{name: "shared-operands", on: []string{"scatter"},
	rule: func(p *program, op *ir.Op) {
		arrays := op.Operands[:len(op.Results)]
		for i, v := range slices.Backward(arrays) {
			if slices.ContainsFunc(arrays[:i], func(earlier *ir.Value) bool { return earlier.Equal(v.Type) }) {
				position := p.Int(ir.Tensor(dtype.Int32), int64(i))
				arrays[i] = p.Select(p.Compare(p.Hide(position), "EQ", position), v, p.Number(v.Type, 1))
			}
		}
	}}
