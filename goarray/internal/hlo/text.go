package hlo

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"google.golang.org/protobuf/encoding/protowire"

	"goarray/goarray/internal/hlo/field"
)

// typeNames is indexed by XLA's PrimitiveType.
var typeNames = strings.Fields(`invalid pred s8 s16 s32 s64 u8 u16 u32 u64 f16 f32 f64 tuple opaque c64 bf16 token c128
	f8e5m2 f8e4m3fn s4 u4 f8e4m3b11fnuz f8e5m2fnuz f8e4m3fnuz s2 u2 f8e4m3 f8e3m4 s1 u1 f4e2m1fn f8e8m0fnu`)

// Text lists an HloModuleProto in the style of XLA's text form: every instruction
// with its shape, layout and operands, and the commoner attributes.
func Text(code []byte) string {
	module, computations := message(code), map[int64]string{}
	for computation := range module.Children(field.ModuleComputations) {
		computations[computation.Int(field.ComputationID)] = "%" + computation.Text(field.ComputationName)
	}
	var out strings.Builder
	fmt.Fprintf(&out, "HloModule %s\n", module.Text(field.ModuleName))
	for computation := range module.Children(field.ModuleComputations) {
		out.WriteString("\n")
		if computation.Int(field.ComputationID) == module.Int(field.ModuleEntryID) {
			out.WriteString("ENTRY ")
		}
		fmt.Fprintf(&out, "%s {\n", computations[computation.Int(field.ComputationID)])
		// An id may have its computation's in its high half, and its uses may not.
		names := map[int32]string{}
		for instruction := range computation.Children(field.ComputationInstructions) {
			id := int32(instruction.Int(field.InstructionID))
			names[id] = "%" + instruction.Text(field.InstructionName)
			out.WriteString("  ")
			if id == int32(computation.Int(field.ComputationRoot)) {
				out.WriteString("ROOT ")
			}
			fmt.Fprintf(&out, "%s = %s %s(%s)", names[id], shapeText(instruction.Child(field.InstructionShape)),
				instruction.Text(field.InstructionOpcode), operandsText(instruction, names))
			writeAttributes(&out, instruction, computations)
			out.WriteString("\n")
		}
		out.WriteString("}\n")
	}
	return out.String()
}

func join[T any](items []T, separator string, text func(T) string) string {
	texts := make([]string, len(items))
	for i, item := range items {
		texts[i] = text(item)
	}
	return strings.Join(texts, separator)
}

func numbersText(numbers []int64) string {
	return join(numbers, ",", func(n int64) string { return strconv.FormatInt(n, 10) })
}

func shapeText(shape message) string {
	code := shape.Int(field.ShapeElementType)
	if code == field.TupleType {
		return "(" + join(slices.Collect(shape.Children(field.ShapeElements)), ", ", shapeText) + ")"
	}
	name := fmt.Sprint("type", code)
	if code >= 0 && code < int64(len(typeNames)) {
		name = typeNames[code]
	}
	order := numbersText(shape.Child(field.ShapeLayout).Ints(field.LayoutMinorToMajor))
	if space := shape.Child(field.ShapeLayout).Int(field.LayoutMemorySpace); space != 0 {
		order += fmt.Sprintf(":S(%d)", space)
	}
	if order != "" {
		order = "{" + order + "}"
	}
	return name + "[" + numbersText(shape.Ints(field.ShapeDimensions)) + "]" + order
}

func operandsText(instruction message, names map[int32]string) string {
	switch instruction.Text(field.InstructionOpcode) {
	case "parameter":
		return strconv.FormatInt(instruction.Int(field.InstructionParameter), 10)
	case "constant":
		return literalText(instruction.Child(field.InstructionLiteral))
	}
	return join(instruction.Ints(field.InstructionOperands), ", ", func(id int64) string { return names[int32(id)] })
}

// literalText gives the value of a scalar of a common type.
func literalText(literal message) string {
	if shape := literal.Child(field.LiteralShape); len(shape.Ints(field.ShapeDimensions)) == 0 {
		switch strings.TrimSuffix(shapeText(shape), "[]") {
		case "pred":
			return strconv.FormatBool(literal.Int(field.LiteralPreds) != 0)
		case "s32", "s64":
			return strconv.FormatInt(literal.Int(field.LiteralS32s)|literal.Int(field.LiteralS64s), 10)
		case "u32", "u64":
			return strconv.FormatUint(uint64(literal.Int(field.LiteralU32s)|literal.Int(field.LiteralU64s)), 10)
		case "f32":
			bits, _ := protowire.ConsumeFixed32(literal.Child(field.LiteralF32s))
			return fmt.Sprint(math.Float32frombits(bits))
		case "f64":
			bits, _ := protowire.ConsumeFixed64(literal.Child(field.LiteralF64s))
			return fmt.Sprint(math.Float64frombits(bits))
		}
	}
	return "{...}"
}

func writeAttributes(out *strings.Builder, instruction message, computations map[int64]string) {
	write := func(format, value string) {
		if value != "" {
			fmt.Fprintf(out, ", "+format, value)
		}
	}
	if instruction.Text(field.InstructionOpcode) == "get-tuple-element" {
		write("index=%s", strconv.FormatInt(instruction.Int(field.InstructionTupleIndex), 10))
	}
	dot := instruction.Child(field.InstructionDot)
	write("dimensions={%s}", numbersText(instruction.Ints(field.InstructionDimensions)))
	write("lhs_batch_dims={%s}", numbersText(dot.Ints(field.DotLeftBatch)))
	write("lhs_contracting_dims={%s}", numbersText(dot.Ints(field.DotLeftContracting)))
	write("rhs_batch_dims={%s}", numbersText(dot.Ints(field.DotRightBatch)))
	write("rhs_contracting_dims={%s}", numbersText(dot.Ints(field.DotRightContracting)))
	write("slice={%s}", join(slices.Collect(instruction.Children(field.InstructionSlices)), ", ", func(axis message) string {
		return fmt.Sprintf("[%d:%d:%d]", axis.Int(field.SliceStart), axis.Int(field.SliceLimit), axis.Int(field.SliceStride))
	}))
	write("direction=%s", instruction.Text(field.InstructionDirection))
	write("kind=%s", instruction.Text(field.InstructionFusionKind))
	write("custom_call_target=%q", instruction.Text(field.InstructionTarget))
	write("calls=%s", join(instruction.Ints(field.InstructionCalls), " ", func(id int64) string { return computations[id] }))
	write("metadata={op_name=%q}", instruction.Child(field.InstructionMetadata).Text(field.MetadataName))
}
