package hlo

import (
	"cmp"
	"slices"

	"goarray/goarray/internal/hlo/field"
	"goarray/goarray/internal/protobuf"
)

// Step describes an instruction of an optimized module, and where it came from.
type Step struct {
	Name, Kind, Shape string
	Operands          []string // their shapes
	Inside            string   // the name of the loop, conditional or call that runs it
	Source            string
	Stack             []Frame // innermost first
}

// Frame is a line of the source.
type Frame struct {
	Function, File string
	Line           int
}

// costly lists the operations that a fusion is named for, from the likeliest to take its time.
var costly = []string{"while", "convolution", "dot", "sort", "scatter", "reduce-window", "reduce", "gather", "dynamic-update-slice", "concatenate"}

// stepIndex finds the parts of a module.
type stepIndex struct {
	instructions                     map[string]message // by name, which is unique in a module
	operands                         map[string][]message
	computations                     map[int64]message
	files, functions, places, frames []message
}

func newStepIndex(module message) *stepIndex {
	list := func(number protobuf.Number) []message {
		return slices.Collect(module.Child(field.ModuleFrames).Children(number))
	}
	x := &stepIndex{
		instructions: map[string]message{}, operands: map[string][]message{}, computations: map[int64]message{},
		files: list(field.FramesFiles), functions: list(field.FramesFunctions), places: list(field.FramesPlaces), frames: list(field.FramesItems),
	}
	for computation := range module.Children(field.ModuleComputations) {
		x.computations[computation.Int(field.ComputationID)] = computation
		shapes := map[int32]message{} // an id may have its computation's in its high half, and its uses may not
		for instruction := range computation.Children(field.ComputationInstructions) {
			name := instruction.Text(field.InstructionName)
			x.instructions[name], shapes[int32(instruction.Int(field.InstructionID))] = instruction, instruction.Child(field.InstructionShape)
			for _, id := range instruction.Ints(field.InstructionOperands) {
				x.operands[name] = append(x.operands[name], shapes[int32(id)])
			}
		}
	}
	return x
}

// step describes the instruction of a name, which parent runs. A call that is one kernel,
// as the compiler makes of a small loop, counts as a fusion.
func (x *stepIndex) step(name string, parent Step, oneKernel bool) Step {
	instruction := x.instructions[name]
	s := Step{Name: name, Kind: "unknown", Inside: parent.Name}
	if instruction == nil {
		return s
	}
	s.Kind = cmp.Or(instruction.Text(field.InstructionTarget), instruction.Text(field.InstructionOpcode))
	if s.Kind == "call" && oneKernel {
		s.Kind = "fusion"
	}
	s.Shape = shapeText(instruction.Child(field.InstructionShape))
	for _, shape := range x.operands[name] {
		s.Operands = append(s.Operands, shapeText(shape))
	}
	// The compiler drops the metadata of much that it makes, so any part may have to speak for the whole.
	origins := []message{instruction}
	if s.Kind == "fusion" || s.Kind == "call" {
		parts := slices.Collect(x.computations[instruction.Int(field.InstructionCalls)].Children(field.ComputationInstructions))
		slices.Reverse(parts)             // the root comes last
		for i := 0; i < len(parts); i++ { // the compiler may put a small loop in one more call
			if parts[i].Text(field.InstructionOpcode) == "call" {
				parts = slices.AppendSeq(parts, x.computations[parts[i].Int(field.InstructionCalls)].Children(field.ComputationInstructions))
			}
		}
		origins = append(origins, parts...)
		if main := costliest(parts); main != nil && s.Kind == "fusion" {
			first := 0
			if oneKernel && instruction.Text(field.InstructionOpcode) == "call" { // which stands where the loop was written
				first = 1
			}
			s.Kind, origins = main.Text(field.InstructionOpcode)+" fusion", slices.Insert(origins, first, main)
		}
	}
	for _, origin := range origins {
		metadata := origin.Child(field.InstructionMetadata)
		if s.Source == "" && s.Stack == nil {
			s.Source, s.Stack = metadata.Text(field.MetadataName), x.stack(metadata)
		}
	}
	return s
}

func costliest(parts []message) message {
	for _, opcode := range costly {
		for _, part := range parts {
			if string(part.Child(field.InstructionOpcode)) == opcode {
				return part
			}
		}
	}
	return nil
}

func (x *stepIndex) stack(metadata message) (stack []Frame) {
	frame := byID(x.frames, metadata.Int(field.MetadataFrame))
	for ; frame != nil && len(stack) < len(x.frames); frame = byID(x.frames, frame.Int(field.FrameParent)) {
		place := byID(x.places, frame.Int(field.FramePlace))
		stack = append(stack, Frame{
			Function: string(byID(x.functions, place.Int(field.PlaceFunction))),
			File:     string(byID(x.files, place.Int(field.PlaceFile))), Line: int(place.Int(field.PlaceLine)),
		})
	}
	if file := metadata.Text(field.MetadataFile); stack == nil && file != "" {
		stack = []Frame{{File: file, Line: int(metadata.Int(field.MetadataLine))}}
	}
	for i := range stack {
		if stack[i].File == "-" { // what the plugin's parser calls the text that it was given
			stack[i].File = "<program>"
		}
	}
	return stack
}

func byID(items []message, id int64) message {
	if id < 1 || id > int64(len(items)) {
		return nil
	}
	return items[id-1]
}
