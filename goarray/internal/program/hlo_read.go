package program

import (
	"fmt"
	"slices"

	"google.golang.org/protobuf/encoding/protowire"

	"goarray/goarray/dtype"
)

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
	if n := shape.get(shapeElementType).integer; n < uint64(len(primitiveTypes)) {
		return primitiveTypes[n]
	}
	return dtype.Invalid
}

// looksLikeHLO reports whether code starts as an HloModuleProto does: with two
// names, of which the first may be missing, and then a computation. Text cannot,
// since the second name's tag is a control character.
func looksLikeHLO(code []byte) bool {
	for _, want := range []protowire.Number{moduleName, moduleEntryName, moduleComputations} {
		number, wire, tag := protowire.ConsumeTag(code)
		if number != want || wire != protowire.BytesType {
			if want == moduleName {
				continue
			}
			return false
		}
		if want != moduleComputations {
			_, size := protowire.ConsumeBytes(code[tag:])
			if size < 0 {
				return false
			}
			code = code[tag+size:]
		}
	}
	return true
}

func (p *Program) readHLO() error {
	module := message{&failure{format: HLO}, p.Code}
	p.Name = module.text(moduleName)
	p.Shardy = hasShardyAttribute(module.get(moduleFrontend).message)
	hasEntry, entry := false, module.int(moduleEntryID)
	for computation := range module.all(moduleComputations) {
		hasEntry = hasEntry || computation.int(computationID) == entry
		for instruction := range computation.all(computationInstructions) {
			for f := range instruction.fields() {
				if f.number == instructionTarget && len(f.data) > 0 {
					p.CustomCalls = append(p.CustomCalls, string(f.data))
				}
				p.Shardy = p.Shardy || f.number == instructionTarget && isShardyName(f.data) ||
					f.number == instructionFrontend && hasShardyAttribute(f.message)
				p.Tiled = p.Tiled || f.number == instructionSharding && f.int(shardingType) == shardingTiled
			}
		}
	}
	signature := module.get(moduleShape)
	if signature.number == 0 || !hasEntry {
		module.fail("it lacks its signature or its entry computation; it may be cut short")
	}
	var parameters []declared
	for shape := range signature.all(signatureParameters) {
		parameters = append(parameters, declaredShape(shape, 0))
	}
	result := declaredShape(signature.get(signatureResult).message, 0)

	aliased, donor := protowire.Number(aliasParameter), protowire.Number(donorParameter)
	if p.Tupled = len(parameters) == 1 && parameters[0].flaw == flawTuple; p.Tupled {
		parameters, aliased, donor = parameters[0].elements, aliasElement, donorElement
	}
	p.Donated = make([]bool, len(parameters))
	donate := func(list, parameter protowire.Number) {
		for entry := range module.get(list).all(listItems) {
			if i := firstOrZero(entry.ints(parameter)); i >= 0 && i < int64(len(parameters)) {
				p.Donated[i] = true
			} else {
				module.fail("it donates parameter %d, and has %d", i, len(parameters))
			}
		}
	}
	donate(moduleAliases, aliased)
	donate(moduleDonors, donor)
	if module.err != nil {
		return module.err
	}
	p.setSignature(parameters, []declared{result})
	return nil
}

func firstOrZero(numbers []int64) int64 {
	if len(numbers) == 0 {
		return 0
	}
	return numbers[0]
}

func hasShardyAttribute(attributes message) bool {
	for entry := range attributes.all(listItems) {
		if isShardyName(entry.get(entryKey).data) {
			return true
		}
	}
	return false
}

func declaredShape(shape message, depth int) declared {
	if depth > maxNesting {
		shape.fail("tuples nest more than %d deep", maxNesting)
		return declared{}
	}
	code, d := shape.int(shapeElementType), elementType(shape)
	if code == primitiveTuple {
		var elements []declared
		for element := range shape.all(shapeElements) {
			elements = append(elements, declaredShape(element, depth+1))
		}
		return tupleOf(elements)
	}
	if d == dtype.Token {
		return tokenType
	}
	dimensions := shape.ints(shapeDimensions)
	if len(dimensions) > maxRank {
		shape.fail("a shape has more than %d dimensions", maxRank)
		return declared{}
	}
	for i, isDynamic := range shape.ints(shapeIsDynamic) {
		if isDynamic != 0 && i < len(dimensions) {
			dimensions[i] = dynamic
		}
	}
	if !d.Valid() {
		return tensorOf(dimensions, fmt.Sprintf("!xla<primitive type %d>", code))
	}
	return tensorOf(dimensions, d.MLIR())
}
