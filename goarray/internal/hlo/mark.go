package hlo

// A serialized executable of the CPU plugin has, beside its machine code, a sequence of thunks:
// one step for each instruction that does work. A loop, a conditional or a call has sequences
// of its own. This file puts custom calls between the steps, which needs no compilation.

import (
	"slices"

	"goarray/goarray/internal/hlo/field"
	"goarray/goarray/internal/protobuf"
)

// The steps that are no instruction.
const (
	// Outside is the time before and after the program.
	Outside = iota
	// Blank lies between two markers with nothing else, so it takes what a marker does.
	Blank
	// FirstStep is the number of the first real one.
	FirstStep
)

// maxInOrder is the length up to which the plugin runs a sequence in order. In a longer
// one only the buffers that thunks share order them, and a marker has none.
const maxInOrder = 8

// nestedSequences lists where a thunk may have sequences: its kind's field, and the field in that.
var nestedSequences = [][2]protobuf.Number{
	{field.ThunkCall, field.CallSequence}, {field.ThunkConditional, field.ConditionalBranches},
	{field.ThunkWhile, field.WhileCondition}, {field.ThunkWhile, field.WhileBody},
}

// Mark returns a serialized executable of the CPU plugin that runs the same machine code on
// the same buffers, one step at a time, and calls target whenever the step changes. attributes
// gives the MLIR dictionary of that call; resumed is true when a step goes on after those
// inside it. The steps are indexed by their numbers. marked is nil if there is no sequence.
func Mark(executable []byte, target string, attributes func(step int, resumed bool) string) (marked []byte, steps []Step) {
	code := message(executable).Child(field.StoredCode)
	sequence := code.Child(field.CodeThunks)
	if sequence == nil {
		return nil, nil
	}
	m := marking{
		target: target, attributes: attributes, steps: make([]Step, FirstStep),
		index: newStepIndex(code.Child(field.CodeModule).Child(field.WrappedModule)),
	}
	marked = replace(executable, []protobuf.Number{field.StoredCode, field.CodeThunks}, m.sequence(sequence, Outside))
	return marked, m.steps
}

type marking struct {
	target     string
	attributes func(step int, resumed bool) string
	index      *stepIndex
	steps      []Step
}

// thunk is an encoded thunk, with the resources that its sequence lists for it, such as a collective's communicator.
type thunk struct {
	message
	resources []message
}

func thunksOf(sequence message) (thunks []thunk) {
	for encoded := range sequence.Children(field.SequenceThunks) {
		thunks = append(thunks, thunk{message: encoded})
	}
	for users := range sequence.Children(field.SequenceResources) {
		for _, i := range users.Ints(field.ResourceUsers) {
			if i >= 0 && i < int64(len(thunks)) {
				thunks[i].resources = append(thunks[i].resources, users.Child(field.ResourceKind))
			}
		}
	}
	return thunks
}

// sequence marks the thunks that belong to the step parent.
func (m *marking) sequence(sequence message, parent int) message {
	var thunks []thunk
	step := Outside
	for _, t := range thunksOf(sequence) {
		// An instruction may take several thunks in a row: a sort first copies its operands.
		if name := t.Child(field.ThunkInfo).Text(field.InfoName); step == Outside || name != m.steps[step].Name {
			step = len(m.steps)
			m.steps = append(m.steps, m.index.step(name, m.steps[parent], t.Child(field.ThunkCall) == nil))
			thunks = append(thunks, m.marker(step, false))
		}
		for _, path := range nestedSequences {
			if marked := t.Rewrite(path[0], func(body message) []message {
				return protobuf.Changed(body.Rewrite(path[1], func(inner message) []message { return []message{m.sequence(inner, step)} }))
			}); marked != nil {
				t.message = marked
			}
		}
		thunks = append(thunks, t)
	}
	return inOrder(append(thunks, m.marker(Blank, false), m.marker(parent, true)))
}

func (m *marking) marker(step int, resumed bool) thunk {
	return newThunk("custom-call", field.ThunkCustom, customCall(m.target, m.attributes(step, resumed)))
}

// customCall returns the body of a thunk, without buffers.
func customCall(target, attributes string) message {
	return message{}.AddInts(field.CustomVersion, field.TypedFFI).
		AddBytes(field.CustomTarget, []byte(target)).AddBytes(field.CustomConfig, []byte(attributes))
}

// inOrder returns a sequence that runs the thunks one after another: a tree of short calls.
// Sharing a resource only orders thunks, so each gets its own.
func inOrder(thunks []thunk) (sequence message) {
	if len(thunks) > maxInOrder {
		var calls []thunk
		for some := range slices.Chunk(thunks, maxInOrder) {
			calls = append(calls, newThunk("call", field.ThunkCall, message{}.AddBytes(field.CallSequence, inOrder(some))))
		}
		return inOrder(calls)
	}
	for i, t := range thunks {
		sequence = sequence.AddBytes(field.SequenceThunks, t.message)
		for _, resource := range t.resources {
			users := message{}.AddInts(field.ResourceUsers, int64(i)).AddBytes(field.ResourceKind, resource)
			sequence = sequence.AddBytes(field.SequenceResources, users)
		}
	}
	return sequence
}

func newThunk(kind string, number protobuf.Number, body message) thunk {
	return thunk{message: message{}.AddBytes(field.ThunkKind, []byte(kind)).
		AddBytes(field.ThunkInfo, message{}.AddBytes(field.InfoName, []byte("marker"))).AddBytes(number, body)}
}
