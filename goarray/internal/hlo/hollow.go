package hlo

import (
	"slices"

	"goarray/goarray/internal/hlo/field"
	"goarray/goarray/internal/protobuf"
)

const (
	// inlineFlops is the count below which the CPU plugin runs a program on the
	// caller's thread. Hollow keeps that many, so that the choice stays the same.
	inlineFlops = 1000
	// Dropping fewer instructions than minDropped, or fewer than one for so many
	// bytes to copy, would save next to nothing.
	minDropped      = 32
	bytesPerDropped = 8 << 10
)

// Hollow returns a serialized executable of the CPU plugin that runs the same
// machine code on the same buffers and loads sooner, or nil if little can be saved.
//
// Loading builds the optimized module twice, analyses it and prints it, and most
// of a module is the bodies of its loop fusions. Nothing that runs reads those: each
// is a compiled kernel, which a thunk names. So each body becomes its parameters and
// a constant of its shape. The plugin's analyses of the result are meaningless.
func Hollow(executable []byte) []byte {
	path := []protobuf.Number{field.StoredCode, field.CodeModule, field.WrappedModule}
	module := message(executable).Child(path[0]).Child(path[1]).Child(path[2])
	loops := loopFusions(module)
	var flops, dropped int64
	hollowed := module.Rewrite(field.ModuleComputations, func(computation message) []message {
		if !loops[computation.Int(field.ComputationID)] {
			return nil
		}
		shell, arithmetic, saved := hollowComputation(computation)
		if flops < inlineFlops || saved <= 0 {
			flops += arithmetic
			return nil
		}
		dropped += saved
		return []message{shell}
	})
	if dropped < minDropped || dropped*bytesPerDropped < int64(len(executable)) {
		return nil
	}
	return replace(executable, path, hollowed)
}

// loopFusions returns the ids of the computations that are bodies of loop fusions.
func loopFusions(module message) map[int64]bool {
	loops := map[int64]bool{}
	// A caller comes after what it calls, so going backwards skips the bodies.
	for _, computation := range slices.Backward(slices.Collect(module.Children(field.ModuleComputations))) {
		if loops[computation.Int(field.ComputationID)] {
			continue
		}
		for instruction := range computation.Children(field.ComputationInstructions) {
			if instruction.Text(field.InstructionOpcode) == "fusion" && instruction.Text(field.InstructionFusionKind) == "kLoop" {
				loops[instruction.Int(field.InstructionCalls)] = true
			}
		}
	}
	return loops
}

// hollowComputation returns a fusion's shell, its operations from below, and the
// number of instructions that the shell lacks. That is 0 if the body has to stay:
// it decides which buffers alias, or calls other computations.
func hollowComputation(computation message) (shell message, flops, dropped int64) {
	root, stays := int32(computation.Int(field.ComputationRoot)), false
	shell = computation.Rewrite(field.ComputationInstructions, func(instruction message) []message {
		shape, calls, id := instruction.Child(field.InstructionShape), false, int64(0)
		for f := range instruction.Fields() { // once, since there are many
			if calls = calls || f.Number == field.InstructionCalls; f.Number == field.InstructionID {
				id = int64(f.Integer)
			}
		}
		switch instruction.Text(field.InstructionOpcode) {
		case "parameter":
			stays = stays || int32(id) == root
			return nil
		case "dynamic-update-slice", "tuple", "get-tuple-element", "custom-call":
			stays = true
		case "add", "subtract", "multiply", "divide", "maximum", "minimum":
			size := int64(1)
			for _, n := range shape.Ints(field.ShapeDimensions) {
				size = min(size*min(n, inlineFlops), inlineFlops)
			}
			flops += size
		}
		if stays = stays || calls; int32(id) != root {
			dropped++
			return []message{}
		}
		return []message{message{}.AddBytes(field.InstructionName, instruction.Child(field.InstructionName)).
			AddBytes(field.InstructionOpcode, []byte("constant")).AddBytes(field.InstructionShape, shape).AddInts(field.InstructionID, id)}
	})
	if stays {
		return nil, flops, 0
	}
	return shell, flops, dropped
}

// replace returns m with another message at the end of a path of fields.
func replace(m message, path []protobuf.Number, with message) message {
	if len(path) == 0 {
		return with
	}
	return m.Rewrite(path[0], func(child message) []message { return protobuf.Changed(replace(child, path[1:], with)) })
}
