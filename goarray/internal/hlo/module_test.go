package hlo

import (
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"goarray/goarray/sharding"
)

const float32Type = 11

// arrayShape is a ShapeProto of floats, with packed dimensions below 128.
func arrayShape(layout message, dims ...byte) message {
	return message{}.varint(2, float32Type).bytes(3, dims).bytes(5, layout)
}

func minorToMajor(axes ...byte) message { return message{}.bytes(1, axes) }

func tupleShape(elements ...message) message {
	m := message{}.varint(2, tupleType)
	for _, e := range elements {
		m = m.bytes(4, e)
	}
	return m
}

func moduleOf(result message, parameters ...message) message {
	var signature message
	for _, p := range parameters {
		signature = signature.bytes(1, p)
	}
	return message{}.bytes(4, signature.bytes(2, result))
}

func read(t *testing.T, module message) *Module {
	t.Helper()
	m, err := ReadModule(module, false)
	require.NoError(t, err)
	wrapped, err := ReadModule(message{}.bytes(1, module), true)
	require.NoError(t, err)
	require.Equal(t, m, wrapped)
	return m
}

func TestModuleValues(t *testing.T) {
	plain := arrayShape(minorToMajor(1, 0), 2, 3)
	for name, c := range map[string]struct {
		shape message
		want  Value
	}{
		"row-major":    {plain, Value{Plain: true}},
		"pinned":       {arrayShape(minorToMajor(1, 0).varint(8, hostMemorySpace), 2, 3), Value{Plain: true, OnHost: true}},
		"column-major": {arrayShape(minorToMajor(0, 1), 2, 3), Value{Plain: true, Order: []int64{1, 0}}},
		"tiled":        {arrayShape(minorToMajor(1, 0).bytes(6, message{}.varint(1, 8)), 2, 3), Value{}},
		"dynamic":      {slices.Clone(plain).bytes(6, []byte{0, 1}), Value{Plain: true, Dynamic: true}},
	} {
		m := read(t, moduleOf(c.shape, c.shape))
		c.want.Shape, c.want.Sharding = []int64{2, 3}, sharding.Replicated()
		want := []Value{c.want}
		require.Equal(t, want, m.Parameters, name)
		require.Equal(t, want, m.Results, name)
	}
	results := read(t, moduleOf(tupleShape(plain, tupleShape(plain)))).Results
	require.Len(t, results, 2)
	require.Equal(t, []bool{true, false}, []bool{results[0].Plain, results[1].Plain})
	require.Empty(t, read(t, moduleOf(tupleShape())).Results)
}

func TestModuleAliasesAndShardings(t *testing.T) {
	vector := arrayShape(minorToMajor(0), 4)
	halves, err := sharding.Tiled([]int64{2}, []int{1, 0}, false)
	require.NoError(t, err)
	aliases := message{}.bytes(1, message{}.varint(2, 1)).bytes(1, message{}.varint(2, 9))
	base := slices.Clip(moduleOf(tupleShape(vector, vector), vector, vector).bytes(8, aliases).bytes(14, nil).bytes(14, halves.Proto()))
	shardings := func(values []Value) []string {
		return []string{values[0].Sharding.String(), values[1].Sharding.String()}
	}

	m := read(t, base.bytes(12, message{}.varint(1, 2).bytes(5, halves.Proto()).bytes(5, nil)))
	require.Equal(t, []bool{false, true}, []bool{m.Parameters[0].Aliased, m.Parameters[1].Aliased})
	require.Equal(t, []string{"{replicated}", halves.String()}, shardings(m.Parameters))
	require.Equal(t, []string{halves.String(), "{replicated}"}, shardings(m.Results))

	m = read(t, base.bytes(12, halves.Proto()))
	require.Equal(t, []string{halves.String(), halves.String()}, shardings(m.Results))

	_, err = ReadModule(base.bytes(12, message{}.varint(1, 99)), false)
	require.ErrorIs(t, err, sharding.ErrInvalid)
}

func TestModuleWork(t *testing.T) {
	work := func(opcode, config string) float64 {
		instruction := message{}.bytes(2, []byte(opcode)).bytes(3, arrayShape(nil, 9, 11)).bytes(43, []byte(config))
		return read(t, moduleOf(tupleShape()).bytes(3, message{}.bytes(2, instruction))).Work
	}
	require.Equal(t, 100.0, work("add", ""))
	require.Equal(t, 700.0, work("while", `{"known_trip_count":{"n":"7"}}`))
	require.Equal(t, math.MaxFloat64, work("while", "{}"))
}

func TestTruncatedModulesAreRefused(t *testing.T) {
	whole := moduleOf(arrayShape(minorToMajor(0), 4), arrayShape(nil))
	for size := range len(whole) {
		_, err := ReadModule(whole[:size], false)
		require.ErrorContains(t, err, "no signature")
	}
}
