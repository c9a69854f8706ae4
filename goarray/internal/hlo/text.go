package hlo

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"google.golang.org/protobuf/encoding/protowire"
)

// typeNames is indexed by XLA's PrimitiveType.
var typeNames = strings.Fields(`invalid pred s8 s16 s32 s64 u8 u16 u32 u64 f16 f32 f64 tuple opaque c64 bf16 token c128
	f8e5m2 f8e4m3fn s4 u4 f8e4m3b11fnuz f8e5m2fnuz f8e4m3fnuz s2 u2 f8e4m3 f8e3m4 s1 u1 f4e2m1fn f8e8m0fnu`)

// Text lists an HloModuleProto in the style of XLA's text form: every instruction
// with its shape, layout and operands, and the commoner attributes.
func Text(code []byte) string {
	module, computations := message(code), map[int64]string{}
	for computation := range module.children(3) {
		computations[computation.number(5)] = "%" + string(computation.child(1))
	}
	var out strings.Builder
	fmt.Fprintf(&out, "HloModule %s\n", string(module.child(1)))
	for computation := range module.children(3) {
		out.WriteString("\n")
		if computation.number(5) == module.number(6) {
			out.WriteString("ENTRY ")
		}
		fmt.Fprintf(&out, "%s {\n", computations[computation.number(5)])
		// An id may have its computation's in its high half, and its uses may not.
		names := map[int32]string{}
		for instruction := range computation.children(2) {
			id := int32(instruction.number(35))
			names[id] = "%" + string(instruction.child(1))
			out.WriteString("  ")
			if id == int32(computation.number(6)) {
				out.WriteString("ROOT ")
			}
			fmt.Fprintf(&out, "%s = %s %s(%s)", names[id], shapeText(instruction.child(3)),
				string(instruction.child(2)), operandsText(instruction, names))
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
	code := shape.number(2)
	if code == tupleType {
		return "(" + join(slices.Collect(shape.children(4)), ", ", shapeText) + ")"
	}
	name := fmt.Sprint("type", code)
	if code >= 0 && code < int64(len(typeNames)) {
		name = typeNames[code]
	}
	order := numbersText(shape.child(5).numbers(1))
	if space := shape.child(5).number(8); space != 0 {
		order += fmt.Sprintf(":S(%d)", space)
	}
	if order != "" {
		order = "{" + order + "}"
	}
	return name + "[" + numbersText(shape.numbers(3)) + "]" + order
}

func operandsText(instruction message, names map[int32]string) string {
	switch string(instruction.child(2)) {
	case "parameter":
		return strconv.FormatInt(instruction.number(9), 10)
	case "constant":
		return literalText(instruction.child(8))
	}
	return join(instruction.numbers(36), ", ", func(id int64) string { return names[int32(id)] })
}

// literalText gives the value of a scalar of a common type.
func literalText(literal message) string {
	if shape := literal.child(1); len(shape.numbers(3)) == 0 {
		switch shape.number(2) {
		case 1:
			return strconv.FormatBool(literal.number(2) != 0)
		case 4, 5: // s32s and s64s have the numbers of their types
			return strconv.FormatInt(literal.number(protowire.Number(shape.number(2))), 10)
		case 8, 9:
			return strconv.FormatUint(uint64(literal.number(protowire.Number(shape.number(2)-2))), 10)
		case 11:
			bits, _ := protowire.ConsumeFixed32(literal.child(8))
			return fmt.Sprint(math.Float32frombits(bits))
		case 12:
			bits, _ := protowire.ConsumeFixed64(literal.child(9))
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
	if string(instruction.child(2)) == "get-tuple-element" {
		write("index=%s", strconv.FormatInt(instruction.number(13), 10))
	}
	dot := instruction.child(30)
	write("dimensions={%s}", numbersText(instruction.numbers(14)))
	write("lhs_batch_dims={%s}", numbersText(dot.numbers(3)))
	write("lhs_contracting_dims={%s}", numbersText(dot.numbers(1)))
	write("rhs_batch_dims={%s}", numbersText(dot.numbers(4)))
	write("rhs_contracting_dims={%s}", numbersText(dot.numbers(2)))
	write("slice={%s}", join(slices.Collect(instruction.children(17)), ", ", func(axis message) string {
		return fmt.Sprintf("[%d:%d:%d]", axis.number(1), axis.number(2), axis.number(3))
	}))
	write("direction=%s", string(instruction.child(63)))
	write("kind=%s", string(instruction.child(11)))
	write("custom_call_target=%q", string(instruction.child(28)))
	write("calls=%s", join(instruction.numbers(38), " ", func(id int64) string { return computations[id] }))
	write("metadata={op_name=%q}", string(instruction.child(7).child(2)))
}
