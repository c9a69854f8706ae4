package program

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	"google.golang.org/protobuf/encoding/protowire"

	"goarray/goarray/dtype"
	"goarray/goarray/internal/hlo/field"
	"goarray/goarray/internal/ir"
	"goarray/goarray/internal/passes"
	"goarray/goarray/internal/protobuf"
)

// hloOpcodes names the expansion of each opcode that has one.
var hloOpcodes = map[string]string{
	"fma": "stablehlo.fma", "exp2": "stablehlo.exp2", "log2": "stablehlo.log2", "mulhi": "chlo.mulhi",
	"sinh": "hlo.sinh", "cosh": "hlo.cosh",
}

// hloLowerer rewrites instructions. A protocol buffer's reader skips the fields
// that it does not know, so an old plugin does not refuse a new field: it
// computes something else.
type hloLowerer struct {
	*failure
	ir.GroupLister
	target   Version
	payloads []message
	types    map[int64]dtype.DType // by instruction
	// lastID has the highest id under each upper half, which numbers the computation.
	lastID map[int64]int64
}

func lowerHLO(code []byte, target Version) ([]byte, error) {
	if !target.Lacks(ir.NewHLO) {
		return code, nil
	}
	module := message(code)
	l := &hloLowerer{
		failure: &failure{}, target: target, payloads: slices.Collect(module.Children(field.ModulePayloads)),
		types: map[int64]dtype.DType{}, lastID: map[int64]int64{},
	}
	for computation := range module.Children(field.ModuleComputations) {
		for instruction := range computation.Children(field.ComputationInstructions) {
			id := instruction.Int(field.InstructionID)
			l.lastID[id>>32] = max(l.lastID[id>>32], id)
		}
	}
	lowered := module.Rewrite(field.ModuleComputations, func(computation message) []message {
		return protobuf.Changed(computation.Rewrite(field.ComputationInstructions, l.lowerInstruction))
	})
	if l.err != nil {
		return nil, l.err
	}
	if lowered == nil {
		return code, nil
	}
	return lowered, nil
}

func (l *hloLowerer) refuse(in message, form, detail string) {
	l.stop(ir.Unsupported("instruction %q: %s", ir.Abridge(in.Text(field.InstructionName)), l.target.TooNew(form, detail)))
}

// lowerInstruction relies on operands coming before their users, as XLA does.
func (l *hloLowerer) lowerInstruction(in message) []message {
	l.types[in.Int(field.InstructionID)] = elementType(in.Child(field.InstructionShape))
	if op := hloOpcodes[in.Text(field.InstructionOpcode)]; l.target.Lacks(op) {
		return l.expand(in, op)
	}
	var dropped []protowire.Number
	var added []byte
	for f := range in.Fields() {
		if slices.Contains(dropped, f.Number) {
			continue
		}
		if replacement := l.lowerField(in, f); replacement != nil {
			dropped, added = append(dropped, f.Number), append(added, replacement...)
		}
	}
	if dropped == nil {
		return nil
	}
	return protobuf.Changed(append(in.Without(dropped...), added...))
}

// lowerField returns the encoded fields that replace f, or nil to keep it.
func (l *hloLowerer) lowerField(in message, f protobuf.Field) []byte {
	switch f.Number {
	case field.InstructionMeshGroups, field.InstructionIotaGroups:
		list := l.meshGroups
		if f.Number == field.InstructionIotaGroups {
			list = l.iotaGroups
		}
		groups, err := list(f.Content)
		if err != nil {
			l.stop(ir.Invalid("instruction %q: %v", ir.Abridge(in.Text(field.InstructionName)), err))
		}
		out := message{}
		for _, group := range groups {
			out = out.AddBytes(field.InstructionGroups, message{}.AddInts(field.ListItems, group...))
		}
		return out

	case field.InstructionOrder:
		// Only floats have a choice: they are ordered partially unless told otherwise.
		if string(f.Content) == "TOTAL" && l.comparesFloats(in) {
			return message{}.AddBytes(field.InstructionComparisonType, []byte("TOTALORDER"))
		}
		if order := string(f.Content); order != "TOTAL" && order != "PARTIAL" {
			l.refuse(in, ir.NewHLO, fmt.Sprintf("with the comparison order %q", ir.Abridge(order)))
		}

	case field.InstructionFrontend:
		// Shardy needs the body of a shard_map to stay a call until it has run.
		attributes := f.Content.Rewrite(field.ListItems, func(entry message) []message {
			if entry.Text(field.EntryKey) != "inlineable" || entry.Text(field.EntryValue) != "xla_late" {
				return nil
			}
			return protobuf.Changed(entry.Without(field.EntryValue).AddBytes(field.EntryValue, []byte("false")))
		})
		if attributes != nil {
			return message{}.AddBytes(f.Number, attributes)
		}

	case field.InstructionConfigPayload:
		const inline, index = 1, 2
		config := f.Content.Child(inline)
		for _, i := range f.Content.Ints(index) {
			if i < 0 || i >= int64(len(l.payloads)) {
				l.fail("it refers to payload %d, and has %d", i, len(l.payloads))
				return nil
			}
			config = l.payloads[i]
		}
		return message{}.AddBytes(field.InstructionConfig, config)

	case field.InstructionSparsity, field.InstructionBlockScaling, field.InstructionDynamicRoot:
		if len(f.Content) > 0 || f.Integer != 0 {
			l.refuse(in, ir.NewHLO, "with sparsity, block scaling or a dynamic root")
		}
	}
	return nil
}

func (l *hloLowerer) comparesFloats(in message) bool {
	operands := in.Ints(field.InstructionOperands)
	return len(operands) > 0 && strings.Contains(l.types[operands[0]].String(), "float")
}

// meshGroups reads a MeshAxesReplicaGroupListProto.
func (l *hloLowerer) meshGroups(list message) (_ [][]int64, err error) {
	const (
		listMesh, listAxes              = 1, 2
		meshAxes, meshDevices, meshIota = 1, 2, 3
		axisName, axisSize              = 1, 2
		refAxis, refPart                = 1, 2
		partPreSize, partSize           = 1, 2
		iotaShape, iotaPermutation      = 1, 2
	)
	encoded := list.Child(listMesh)
	m := ir.Mesh{Devices: encoded.Ints(meshDevices)}
	for axis := range encoded.Children(meshAxes) {
		m.Axes = append(m.Axes, ir.MeshAxis{Name: axis.Text(axisName), Size: axis.Int(axisSize)})
	}
	if order := encoded.Child(meshIota); len(order) > 0 {
		if m.Devices, err = l.TransposedIota(order.Ints(iotaShape), order.Ints(iotaPermutation)); err != nil {
			return nil, err
		}
	}
	var along []ir.AxisRef
	for ref := range list.Children(listAxes) {
		part := ref.Child(refPart)
		along = append(along, ir.AxisRef{Axis: int(ref.Int(refAxis)), PreSize: part.Int(partPreSize), Size: part.Int(partSize)})
	}
	return l.Groups(m, along)
}

// iotaGroups reads an IotaReplicaGroupListProto.
func (l *hloLowerer) iotaGroups(list message) ([][]int64, error) {
	const groupSize, shape, permutation = 2, 3, 4
	devices, err := l.TransposedIota(list.Ints(shape), list.Ints(permutation))
	if err != nil {
		return nil, err
	}
	size := list.Int(groupSize)
	if size < 1 || int64(len(devices))%size != 0 {
		return nil, errors.New("the size of its replica groups does not divide its devices")
	}
	return slices.Collect(slices.Chunk(devices, int(size))), nil
}

// expand returns the instructions of an expansion. The last keeps the identity
// of the one that it replaces, so users need no change.
func (l *hloLowerer) expand(in message, op string) (out []message) {
	shape, values := in.Child(field.InstructionShape), in.Ints(field.InstructionOperands)
	e := passes.Expand(op, elementType(shape))
	switch {
	case len(values) != passes.Arity[op]:
		l.fail("%s has %d operands, want %d", op, len(values), passes.Arity[op])
		return nil
	case e == nil || slices.Contains(shape.Ints(field.ShapeIsDynamic), 1):
		l.refuse(in, op, "on "+ir.Abridge(l.declaredShape(shape, 0).String()))
		return nil
	case hasAccuracy(in):
		l.refuse(in, op, "with a result_accuracy")
		return nil
	}
	computation := in.Int(field.InstructionID) >> 32
	emit := func(opcode string, shape, rest message) int64 {
		l.lastID[computation]++
		id := l.lastID[computation]
		rest = rest.AddBytes(field.InstructionName, fmt.Appendf(nil, "lowered.%d.%d", computation, uint32(id)))
		rest = rest.AddBytes(field.InstructionOpcode, []byte(opcode)).AddBytes(field.InstructionShape, shape)
		out = append(out, rest.AddInts(field.InstructionID, id))
		return id
	}
	for i, s := range e {
		var operands message
		for _, v := range s.Operands {
			operands = operands.AddInts(field.InstructionOperands, values[v])
		}
		opcode, primitive := strings.ReplaceAll(s.Op, "_", "-"), int64(slices.Index(primitiveTypes[:], s.DType))
		if i == len(e)-1 {
			last := in.Without(field.InstructionOpcode, field.InstructionOperands, field.InstructionAccuracy)
			return append(out, append(last.AddBytes(field.InstructionOpcode, []byte(opcode)), operands...))
		}
		if s.Op == "constant" {
			scalar := message{}.AddInts(field.ShapeElementType, primitive).AddBytes(field.ShapeLayout, nil)
			constant := emit(opcode, scalar, message{}.AddBytes(field.InstructionLiteral, hloLiteral(s, scalar)))
			opcode, operands = "broadcast", message{}.AddInts(field.InstructionOperands, constant)
		}
		values = append(values, emit(opcode, shape.Without(field.ShapeElementType).AddInts(field.ShapeElementType, primitive), operands))
	}
	return out
}

// hasAccuracy reports whether a ResultAccuracy asks for more than the default mode.
func hasAccuracy(in message) bool {
	for f := range in.Child(field.InstructionAccuracy).Fields() {
		if f.Integer != 0 || len(f.Content) > 0 {
			return true
		}
	}
	return false
}

// hloLiteral encodes a constant step as a LiteralProto.
func hloLiteral(s passes.Step, shape []byte) []byte {
	const literalShape, int64s, uint64s, float32s, float64s = 1, 5, 7, 8, 9
	out := message{}.AddBytes(literalShape, shape)
	switch s.DType {
	case dtype.Int64:
		return out.AddInts(int64s, int64(s.Value))
	case dtype.Uint64:
		return out.AddInts(uint64s, int64(s.Value))
	case dtype.Float32:
		return out.AddBytes(float32s, protowire.AppendFixed32(nil, math.Float32bits(float32(s.Value))))
	}
	return out.AddBytes(float64s, protowire.AppendFixed64(nil, math.Float64bits(s.Value)))
}
