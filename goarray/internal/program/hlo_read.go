package program

import (
	"fmt"
	"slices"

	"google.golang.org/protobuf/encoding/protowire"

	"goarray/goarray/dtype"
	"goarray/goarray/internal/hlo/field"
	"goarray/goarray/internal/ir"
	"goarray/goarray/internal/protobuf"
)

type message = protobuf.Message

// primitiveTypes maps XLA's PrimitiveType, which is not numbered as PJRT's types are.
var primitiveTypes = [...]dtype.DType{
	1: dtype.Bool, 2: dtype.Int8, 3: dtype.Int16, 4: dtype.Int32, 5: dtype.Int64,
	6: dtype.Uint8, 7: dtype.Uint16, 8: dtype.Uint32, 9: dtype.Uint64,
	10: dtype.Float16, 11: dtype.Float32, 12: dtype.Float64,
	15: dtype.Complex64, 16: dtype.BFloat16, 17: dtype.Token, 18: dtype.Complex128,
	19: dtype.Float8E5M2, 20: dtype.Float8E4M3FN, 21: dtype.Int4, 22: dtype.Uint4,
	23: dtype.Float8E4M3B11FNUZ, 24: dtype.Float8E5M2FNUZ, 25: dtype.Float8E4M3FNUZ,
	26: dtype.Int2, 27: dtype.Uint2, 28: dtype.Float8E4M3, 29: dtype.Float8E3M4,
	32: dtype.Float4E2M1FN, 33: dtype.Float8E8M0FNU,
}

const primitiveTuple = 13

// Primitive returns XLA's number for the element type.
func (t Type) Primitive() int { return slices.Index(primitiveTypes[:], t.DType) }

func elementType(shape message) dtype.DType {
	if n := uint64(shape.Int(field.ShapeElementType)); n < uint64(len(primitiveTypes)) {
		return primitiveTypes[n]
	}
	return dtype.Invalid
}

// looksLikeHLO reports whether code starts as an HloModuleProto does: with two
// names, of which the first may be missing, and then a computation. Text cannot,
// since the second name's tag is a control character.
func looksLikeHLO(code []byte) bool {
	for _, want := range []protowire.Number{field.ModuleName, field.ModuleEntryName, field.ModuleComputations} {
		number, wire, tag := protowire.ConsumeTag(code)
		if number != want || wire != protowire.BytesType {
			if want == field.ModuleName {
				continue
			}
			return false
		}
		if want != field.ModuleComputations {
			_, size := protowire.ConsumeBytes(code[tag:])
			if size < 0 {
				return false
			}
			code = code[tag+size:]
		}
	}
	return true
}

// failure keeps the first error of reading or lowering HLO.
type failure struct{ err error }

func (f *failure) stop(err error) {
	if f.err == nil {
		f.err = err
	}
}

func (f *failure) fail(format string, args ...any) {
	f.stop(ir.Invalid("damaged HLO: %s", fmt.Sprintf(format, args...)))
}

func (p *Program) readHLO() error {
	module, r := message(p.Code), &failure{}
	check := func(m message) {
		if !m.IsWhole() {
			r.fail("a field is malformed or cut short")
		}
	}
	check(module)
	p.Name = module.Text(field.ModuleName)
	p.Shardy = hasShardyAttribute(module.Child(field.ModuleFrontend))
	hasEntry, entry := false, module.Int(field.ModuleEntryID)
	for computation := range module.Children(field.ModuleComputations) {
		check(computation)
		hasEntry = hasEntry || computation.Int(field.ComputationID) == entry
		for instruction := range computation.Children(field.ComputationInstructions) {
			check(instruction)
			for f := range instruction.Fields() {
				if f.Number == field.InstructionTarget && len(f.Content) > 0 {
					p.CustomCalls = append(p.CustomCalls, string(f.Content))
				}
				p.Shardy = p.Shardy || f.Number == field.InstructionTarget && isShardyName(string(f.Content)) ||
					f.Number == field.InstructionFrontend && hasShardyAttribute(f.Content)
				p.Tiled = p.Tiled || f.Number == field.InstructionSharding && f.Content.Int(field.ShardingType) == field.ShardingTiled
			}
		}
	}
	signature := module.Child(field.ModuleShape)
	if signature == nil || !hasEntry {
		r.fail("it lacks its signature or its entry computation; it may be cut short")
	}
	var parameters []ir.Type
	for shape := range signature.Children(field.SignatureParameters) {
		parameters = append(parameters, r.declaredShape(shape, 0))
	}
	result := r.declaredShape(signature.Child(field.SignatureResult), 0)

	aliased, donor := protowire.Number(field.AliasParameter), protowire.Number(field.DonorParameter)
	if p.Tupled = len(parameters) == 1 && isTuple(parameters[0]); p.Tupled {
		parameters, aliased, donor = parameters[0].Other.Elements, field.AliasElement, field.DonorElement
	}
	p.Donated = make([]bool, len(parameters))
	donate := func(list, parameter protowire.Number) {
		for entry := range module.Child(list).Children(field.ListItems) {
			if i := entry.Int(parameter); i >= 0 && i < int64(len(parameters)) {
				p.Donated[i] = true
			} else {
				r.fail("it donates parameter %d, and has %d", i, len(parameters))
			}
		}
	}
	donate(field.ModuleAliases, aliased)
	donate(field.ModuleDonors, donor)
	if r.err != nil {
		return r.err
	}
	p.setSignature(parameters, []ir.Type{result})
	return nil
}

func hasShardyAttribute(attributes message) bool {
	for entry := range attributes.Children(field.ListItems) {
		if isShardyName(entry.Text(field.EntryKey)) {
			return true
		}
	}
	return false
}

func (r *failure) declaredShape(shape message, depth int) ir.Type {
	if depth > ir.MaxNesting {
		r.fail("tuples nest more than %d deep", ir.MaxNesting)
		return ir.Type{}
	}
	code, d := shape.Int(field.ShapeElementType), elementType(shape)
	if code == primitiveTuple {
		var elements []ir.Type
		for element := range shape.Children(field.ShapeElements) {
			elements = append(elements, r.declaredShape(element, depth+1))
		}
		return ir.TupleOf(elements)
	}
	if d == dtype.Token {
		return ir.Tensor(dtype.Token)
	}
	dimensions := shape.Ints(field.ShapeDimensions)
	if len(dimensions) > ir.MaxRank {
		r.fail("a shape has more than %d dimensions", ir.MaxRank)
		return ir.Type{}
	}
	for i, isDynamic := range shape.Ints(field.ShapeIsDynamic) {
		if isDynamic != 0 && i < len(dimensions) {
			dimensions[i] = ir.Dynamic
		}
	}
	if !d.Valid() {
		return ir.TensorOf(dimensions, fmt.Sprintf("!xla<primitive type %d>", code))
	}
	return ir.TensorOf(dimensions, d.MLIR())
}
