package program

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/encoding/protowire"

	"goarray/goarray/dtype"
	"goarray/goarray/internal/hlo/field"
	"goarray/goarray/internal/ir"
)

func hloShape(d dtype.DType, dimensions ...int64) message {
	primitive := int64(slices.Index(primitiveTypes[:], d))
	return message{}.AddInts(field.ShapeElementType, primitive).AddInts(field.ShapeDimensions, dimensions...)
}

func hloTuple(element []byte) message {
	return message{}.AddInts(field.ShapeElementType, primitiveTuple).AddBytes(field.ShapeElements, element)
}

// hloModule has one parameter, and one computation of one instruction.
func hloModule(parameter, result, instruction []byte) message {
	module := message{}.AddBytes(field.ModuleEntryName, []byte("main"))
	module = module.AddBytes(field.ModuleComputations, message{}.AddBytes(field.ComputationInstructions, instruction))
	return module.AddBytes(field.ModuleShape, message{}.AddBytes(field.SignatureParameters, parameter).AddBytes(field.SignatureResult, result))
}

func moduleOf(instruction []byte) message {
	return hloModule(hloShape(dtype.Bool), hloShape(dtype.Bool), instruction)
}

func instructions(code []byte) (all []message) {
	for computation := range message(code).Children(field.ModuleComputations) {
		all = slices.AppendSeq(all, computation.Children(field.ComputationInstructions))
	}
	return all
}

func withOpcode(t *testing.T, code []byte, opcode string) (found []message) {
	t.Helper()
	for _, in := range instructions(code) {
		if in.Text(field.InstructionOpcode) == opcode {
			found = append(found, in)
		}
	}
	require.NotEmpty(t, found, opcode)
	return found
}

func listedGroups(in message) (groups [][]int64) {
	for group := range in.Children(field.InstructionGroups) {
		groups = append(groups, group.Ints(field.ListItems))
	}
	return groups
}

func TestHLOOfEveryElementType(t *testing.T) {
	for d := range dtype.All() {
		p := read(t, hloModule(hloShape(d), hloTuple(hloShape(d)), nil))
		assert.Equal(t, []Type{array(d)}, p.Parameters)
		assert.Equal(t, []Type{array(d)}, p.Results)
	}
}

func TestHLOBufferDonors(t *testing.T) {
	donating := func(parameter int64) []byte {
		return moduleOf(nil).AddBytes(field.ModuleDonors, message{}.AddBytes(field.ListItems, message{}.AddInts(field.DonorParameter, parameter)))
	}
	assert.Equal(t, []bool{true}, read(t, donating(0)).Donated)
	_, err := Read(donating(1))
	assertRefused(t, err, ErrInvalid, "donates parameter 1")
}

func TestUnsupportedHLOSignatures(t *testing.T) {
	vector := hloShape(dtype.Float32, 4)
	for spelling, shape := range map[string][]byte{
		"tuple<tensor<4xf32>>": hloTuple(vector),
		"tensor<?xf32>":        slices.Clone(vector).AddInts(field.ShapeIsDynamic, 1),
		"primitive type 35":    message{}.AddInts(field.ShapeElementType, 35),
	} {
		_, err := Read(hloModule(hloTuple(shape), vector, nil))
		assertRefused(t, err, ErrUnsupported, "parameter 0", spelling)
		p, err := Read(hloModule(vector, hloTuple(shape), nil))
		if spelling == "tensor<?xf32>" {
			require.NoError(t, err)
			require.Equal(t, []int64{ir.Dynamic}, p.Results[0].Shape)
			continue
		}
		assertRefused(t, err, ErrUnsupported, "result 0", spelling)
	}
	deep := vector
	for range 2 * ir.MaxNesting {
		deep = hloTuple(deep)
	}
	_, err := Read(hloModule(deep, vector, nil))
	assertRefused(t, err, ErrInvalid, "nest")
}

func TestHLOExpansionsFormAValidGraph(t *testing.T) {
	code := fixture(t, newerJAX+"recent.hlo")
	defined, names := map[int64]bool{}, map[string]bool{}
	for _, in := range instructions(lower(t, code, cpuPlugin)) {
		name, id := in.Text(field.InstructionName), in.Int(field.InstructionID)
		assert.NotContains(t, hloOpcodes, in.Text(field.InstructionOpcode))
		for _, operand := range in.Ints(field.InstructionOperands) {
			assert.True(t, defined[operand], "%s comes before its operand", name)
		}
		assert.False(t, defined[id] || names[name], "%s is not unique", name)
		defined[id], names[name] = true, true
	}
	for _, opcode := range []string{"fma", "exp2", "log2", "mulhi", "sinh"} {
		assert.True(t, defined[withOpcode(t, code, opcode)[0].Int(field.InstructionID)], opcode)
	}
}

func TestHLOKeepsATotalOrder(t *testing.T) {
	totals := 0
	for _, in := range withOpcode(t, lower(t, fixture(t, newerJAX+"recent.hlo"), cpuPlugin), "compare") {
		if in.Text(field.InstructionComparisonType) == "TOTALORDER" {
			totals++
		}
	}
	assert.Equal(t, 1, totals, "the sort's comparison, and not its test for NaN")
}

func TestHLOGroupsAreListed(t *testing.T) {
	lowered := lower(t, fixture(t, newerJAX+"summed.hlo"), cpuPlugin)
	reduce := withOpcode(t, lowered, "all-reduce")[0]
	assert.Equal(t, [][]int64{{0, 1, 2, 3}, {4, 5, 6, 7}}, listedGroups(reduce))
	assert.Nil(t, reduce.Child(field.InstructionMeshGroups))
	assert.NotContains(t, string(lowered), "xla_late")

	// [3,2]<=[2,3]T(1,0)
	transposed := message{}.AddInts(2, 2).AddInts(3, 2, 3).AddInts(4, 1, 0)
	lowered = lower(t, moduleOf(message{}.AddBytes(field.InstructionIotaGroups, transposed)), cpuPlugin)
	assert.Equal(t, [][]int64{{0, 3}, {1, 4}, {2, 5}}, listedGroups(instructions(lowered)[0]))
}

func TestHLOPayloadsBecomeBackendConfigs(t *testing.T) {
	for _, payload := range []message{message{}.AddBytes(1, []byte("config")), message{}.AddInts(2, 0)} {
		code := moduleOf(message{}.AddBytes(field.InstructionConfigPayload, payload)).AddBytes(field.ModulePayloads, []byte("config"))
		assert.Equal(t, "config", instructions(lower(t, code, cpuPlugin))[0].Text(field.InstructionConfig))
	}
}

func TestHLOThatCannotBeLowered(t *testing.T) {
	with := func(d dtype.DType, opcode string, number protowire.Number, content []byte) []byte {
		in := message{}.AddBytes(field.InstructionOpcode, []byte(opcode)).AddBytes(field.InstructionShape, hloShape(d))
		return in.AddInts(field.InstructionOperands, 0).AddBytes(number, content)
	}
	for message, instruction := range map[string][]byte{
		"stablehlo.log2 on tensor<complex<f32>>": with(dtype.Complex64, "log2", field.InstructionName, nil),
		"stablehlo.exp2 with a result_accuracy":  with(dtype.Float32, "exp2", field.InstructionAccuracy, message{}.AddInts(1, 1)),
		"sparsity":                               with(dtype.Float32, "dot", field.InstructionSparsity, message{}.AddBytes(1, nil)),
		`comparison order "WEAK"`:                with(dtype.Bool, "compare", field.InstructionOrder, []byte("WEAK")),
	} {
		_, err := lowerOnly(read(t, moduleOf(instruction)), cpuPlugin)
		assertRefused(t, err, ErrUnsupported, message, "the plugin has 1.13.3")
	}
}
