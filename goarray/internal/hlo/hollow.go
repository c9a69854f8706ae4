package hlo

import (
	"slices"

	"google.golang.org/protobuf/encoding/protowire"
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
	// serialized_executable.hlo_module.hlo_module
	path := []protowire.Number{1, 1, 1}
	module := message(executable).child(path[0]).child(path[1]).child(path[2])
	loops := loopFusions(module)
	var flops, dropped int64
	hollowed := module.rewrite(3, func(computation message) message {
		if !loops[computation.number(5)] {
			return computation
		}
		shell, arithmetic, saved := hollowComputation(computation)
		if flops < inlineFlops || saved <= 0 {
			flops += arithmetic
			return computation
		}
		dropped += saved
		return shell
	})
	if dropped < minDropped || dropped*bytesPerDropped < int64(len(executable)) {
		return nil
	}
	return message(executable).replace(path, hollowed)
}

// loopFusions returns the ids of the computations that are bodies of loop fusions.
func loopFusions(module message) map[int64]bool {
	loops := map[int64]bool{}
	// A caller comes after what it calls, so going backwards skips the bodies.
	for _, computation := range slices.Backward(slices.Collect(module.children(3))) {
		if loops[computation.number(5)] {
			continue
		}
		for instruction := range computation.children(2) {
			if string(instruction.child(2)) == "fusion" && string(instruction.child(11)) == "kLoop" {
				loops[instruction.number(38)] = true
			}
		}
	}
	return loops
}

// hollowComputation returns a fusion's shell, its operations from below, and the
// number of instructions that the shell lacks. That is 0 if the body has to stay:
// it decides which buffers alias, or calls other computations.
func hollowComputation(computation message) (shell message, flops, dropped int64) {
	root, stays := int32(computation.number(6)), false
	shell = computation.rewrite(2, func(instruction message) message {
		shape, calls, id := instruction.child(3), false, int64(0)
		for rest := []byte(instruction); len(rest) > 0; { // once, since there are many
			number, _, length := protowire.ConsumeField(rest)
			if length < 0 {
				stays = true
				break
			}
			if calls = calls || number == 38; number == 35 {
				id = message(rest[:length]).number(35)
			}
			rest = rest[length:]
		}
		switch string(instruction.child(2)) {
		case "parameter":
			stays = stays || int32(id) == root
			return instruction
		case "dynamic-update-slice", "tuple", "get-tuple-element", "custom-call":
			stays = true
		case "add", "subtract", "multiply", "divide", "maximum", "minimum":
			size := int64(1)
			for _, n := range shape.numbers(3) {
				size = min(size*min(n, inlineFlops), inlineFlops)
			}
			flops += size
		}
		if stays = stays || calls; int32(id) != root {
			dropped++
			return nil
		}
		return message{}.bytes(1, instruction.child(1)).bytes(2, []byte("constant")).bytes(3, shape).varint(35, id)
	})
	if stays {
		return nil, flops, 0
	}
	return shell, flops, dropped
}

// rewrite returns m with each nested message of a field changed, or left out where
// change returns nil.
func (m message) rewrite(field protowire.Number, change func(message) message) (out message) {
	for rest := []byte(m); len(rest) > 0; {
		number, kind, length := protowire.ConsumeField(rest)
		if length < 0 {
			return append(out, rest...)
		}
		if number != field || kind != protowire.BytesType {
			out = append(out, rest[:length]...)
		} else if changed := change(message(rest[:length]).child(field)); changed != nil {
			out = out.bytes(field, changed)
		}
		rest = rest[length:]
	}
	return out
}

// replace returns m with another message at the end of a path of fields.
func (m message) replace(path []protowire.Number, with message) message {
	if len(path) == 0 {
		return with
	}
	return m.rewrite(path[0], func(child message) message { return child.replace(path[1:], with) })
}
