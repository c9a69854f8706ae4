package hlo

// Estimates of what a compiled program costs.

import (
	"bytes"
	"math"
	"regexp"
	"slices"
	"strconv"

	"goarray/goarray/internal/element"
	"goarray/goarray/internal/hlo/field"
	"goarray/goarray/internal/kernels"
)

var tripCount = regexp.MustCompile(`"known_trip_count":\s*\{"n":\s*"?(\d+)`)

// work counts every instruction as if it lay inside all the module's loops.
func work(module message) (elements, products float64) {
	elements, trips := 1.0, 1.0
	for computation := range module.Children(field.ModuleComputations) {
		whole := wholeValues(computation)
		products += multiplications(computation)
		for instruction := range computation.Children(field.ComputationInstructions) {
			size := 1.0
			for _, n := range instruction.Child(field.InstructionShape).Ints(field.ShapeDimensions) {
				size *= float64(n)
			}
			if !partlyUsed.Match(instruction.Child(field.InstructionOpcode)) || whole[int32(instruction.Int(field.InstructionID))] {
				elements += size
			}
			if bytes.HasPrefix(instruction.Child(field.InstructionTarget), []byte("lapack_")) {
				elements += factoringWork(instruction.Child(field.InstructionShape))
			}
			if isKernel(instruction) {
				elements += kernelWork(instruction)
			}
			if instruction.Text(field.InstructionOpcode) != "while" {
				continue
			}
			known := tripCount.FindSubmatch(instruction.Child(field.InstructionConfig))
			if known == nil {
				return math.Inf(1), 0
			}
			n, _ := strconv.ParseFloat(string(known[1]), 64)
			trips *= max(n, 1)
		}
	}
	return elements * trips, products * min(trips, math.MaxFloat64)
}

// multiplications counts those of a computation's dots and convolutions, and of the kernels in their place.
func multiplications(computation message) (total float64) {
	shapes := map[int32]message{}
	for instruction := range computation.Children(field.ComputationInstructions) {
		shape := instruction.Child(field.InstructionShape)
		shapes[int32(instruction.Int(field.InstructionID))] = shape
		operand := func(i int) []int64 {
			if ids := instruction.Ints(field.InstructionOperands); i < len(ids) {
				return shapes[int32(ids[i])].Ints(field.ShapeDimensions)
			}
			return nil
		}
		each := 0.0
		switch opcode := instruction.Child(field.InstructionOpcode); {
		case string(opcode) == "dot":
			each = extent(operand(0), instruction.Child(field.InstructionDot).Ints(field.DotLeftContracting)...)
		case string(opcode) == "convolution":
			window := operand(1)
			outputs := extent(window, instruction.Child(field.InstructionConvolution).Int(field.ConvolutionKernelOutputs))
			each = float64(element.Count(window)) / max(outputs, 1)
		case isKernel(instruction):
			if inputs := productInputs.FindSubmatch(instruction.Child(field.InstructionConfig)); inputs != nil {
				each, _ = strconv.ParseFloat(string(inputs[1]), 64)
			}
		}
		if each > 0 {
			total += each * float64(element.Count(shape.Ints(field.ShapeDimensions)))
		}
	}
	return total
}

// extent multiplies the sizes of some axes.
func extent(shape []int64, axes ...int64) float64 {
	total := 1.0
	for _, axis := range axes {
		if axis >= 0 && axis < int64(len(shape)) {
			total *= float64(shape[axis])
		}
	}
	return total
}

var (
	// partlyUsed are the instructions that cost nothing of themselves, or whose own instructions are counted.
	partlyUsed = regexp.MustCompile(`^(parameter|get-tuple-element|fusion|dynamic-update-slice)$`)
	usesPart   = regexp.MustCompile(`^(slice|dynamic-slice|dynamic-update-slice|fusion|tuple)$`)
)

// wholeValues has the values that some instruction may read all of, by the part of their ids that operands have.
func wholeValues(computation message) map[int32]bool {
	whole := map[int32]bool{}
	for instruction := range computation.Children(field.ComputationInstructions) {
		operands := instruction.Ints(field.InstructionOperands)
		if opcode := instruction.Child(field.InstructionOpcode); string(opcode) == "dynamic-update-slice" && len(operands) > 0 {
			operands = operands[1:]
		} else if usesPart.Match(opcode) {
			continue
		}
		for _, id := range operands {
			whole[int32(id)] = true
		}
	}
	return whole
}

// factoringWork counts each element of a LAPACK call's results once for each row or column.
func factoringWork(shape message) (total float64) {
	size, side, dims := 1.0, 1.0, shape.Ints(field.ShapeDimensions)
	for i, n := range dims {
		if size *= float64(n); i >= len(dims)-2 {
			side = max(side, float64(n))
		}
	}
	for part := range shape.Children(field.ShapeElements) { // of a tuple
		total = max(total, factoringWork(part))
	}
	return max(total, size*side)
}

func isKernel(instruction message) bool {
	return kernels.Serves(instruction.Text(field.InstructionTarget))
}

// kernelWork goes by a kernel's operands. The plugin takes a custom call to be brief, and so may run it inside Execute.
func kernelWork(instruction message) (total float64) {
	const stepsForEach = 32
	for shape := range instruction.Children(field.InstructionOperandShapes) {
		total += stepsForEach * float64(element.Count(shape.Ints(field.ShapeDimensions)))
	}
	return total
}

var productInputs = regexp.MustCompile(`Inputs\\22:(\d+)`)

// KernelCosts returns what a module's kernels add to the plugin's counts of floating-point operations and of bytes
// accessed, in which each stands for -1. As there, a loop's body counts once.
func KernelCosts(module []byte) (flops, accessed float64) {
	for computation := range message(module).Children(field.ModuleComputations) {
		for instruction := range computation.Children(field.ComputationInstructions) {
			if !isKernel(instruction) {
				continue
			}
			result := instruction.Child(field.InstructionShape)
			shapes := slices.Collect(instruction.Children(field.InstructionOperandShapes))
			operations := float64(element.Count(result.Ints(field.ShapeDimensions)))
			if inputs := productInputs.FindSubmatch(instruction.Child(field.InstructionConfig)); inputs != nil && len(shapes) > 1 {
				n, _ := strconv.ParseFloat(string(inputs[1]), 64)
				operations *= 2 * n
			} else if len(shapes) > 0 {
				operations = float64(element.Count(shapes[0].Ints(field.ShapeDimensions)))
			}
			flops, accessed = flops+operations+1, accessed+1
			for _, shape := range slices.AppendSeq(append(shapes, result), result.Children(field.ShapeElements)) {
				if t := shape.Int(field.ShapeElementType); t != field.TupleType {
					accessed += float64(element.Count(shape.Ints(field.ShapeDimensions))) * float64(sizeOf(t))
				}
			}
		}
	}
	return flops, accessed
}

var typeBits = regexp.MustCompile(`\d+`)

// sizeOf returns the bytes of an element of one of XLA's types.
func sizeOf(code int64) int {
	bits := 0
	if code >= 0 && code < int64(len(typeNames)) {
		bits, _ = strconv.Atoi(typeBits.FindString(typeNames[code]))
	}
	return max(bits/8, 1)
}
