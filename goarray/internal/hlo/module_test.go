package hlo

import (
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"goarray/goarray/internal/hlo/field"
	"goarray/goarray/sharding"
)

const float32Type = 11

// arrayShape is a ShapeProto of floats, with packed dimensions below 128.
func arrayShape(layout message, dims ...byte) message {
	return message{}.AddInts(2, float32Type).AddBytes(3, dims).AddBytes(5, layout)
}

func minorToMajor(axes ...byte) message { return message{}.AddBytes(1, axes) }

func tupleShape(elements ...message) message {
	m := message{}.AddInts(2, field.TupleType)
	for _, e := range elements {
		m = m.AddBytes(4, e)
	}
	return m
}

func moduleOf(result message, parameters ...message) message {
	var signature message
	for _, p := range parameters {
		signature = signature.AddBytes(1, p)
	}
	return message{}.AddBytes(4, signature.AddBytes(2, result))
}

func read(t *testing.T, module message) *Module {
	t.Helper()
	m, err := Summarize(module, false).Module(false)
	require.NoError(t, err)
	wrapped, err := Summarize(message{}.AddBytes(1, module), true).Module(false)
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
		"pinned":       {arrayShape(minorToMajor(1, 0).AddInts(8, field.HostMemorySpace), 2, 3), Value{Plain: true, OnHost: true}},
		"column-major": {arrayShape(minorToMajor(0, 1), 2, 3), Value{Plain: true, Order: []int64{1, 0}}},
		"tiled":        {arrayShape(minorToMajor(1, 0).AddBytes(6, message{}.AddInts(1, 8)), 2, 3), Value{}},
		"dynamic":      {slices.Clone(plain).AddBytes(6, []byte{0, 1}), Value{Plain: true, Dynamic: true}},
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
	aliases := message{}.AddBytes(1, message{}.AddInts(2, 1)).AddBytes(1, message{}.AddInts(2, 9))
	base := slices.Clip(moduleOf(tupleShape(vector, vector), vector, vector).AddBytes(8, aliases).AddBytes(14, nil).AddBytes(14, halves.Proto()))
	shardings := func(values []Value) []string {
		return []string{values[0].Sharding.String(), values[1].Sharding.String()}
	}

	m := read(t, base.AddBytes(12, message{}.AddInts(1, 2).AddBytes(5, halves.Proto()).AddBytes(5, nil)))
	require.Equal(t, []bool{false, true}, []bool{m.Parameters[0].Aliased, m.Parameters[1].Aliased})
	require.Equal(t, []string{"{replicated}", halves.String()}, shardings(m.Parameters))
	require.Equal(t, []string{halves.String(), "{replicated}"}, shardings(m.Results))

	m = read(t, base.AddBytes(12, halves.Proto()))
	require.Equal(t, []string{halves.String(), halves.String()}, shardings(m.Results))

	_, err = Summarize(base.AddBytes(12, message{}.AddInts(1, 99)), false).Module(false)
	require.ErrorIs(t, err, sharding.ErrInvalid)
}

func TestModuleWork(t *testing.T) {
	work := func(opcode, config string) float64 {
		instruction := message{}.AddBytes(2, []byte(opcode)).AddBytes(3, arrayShape(nil, 9, 11)).AddBytes(43, []byte(config))
		return read(t, moduleOf(tupleShape()).AddBytes(3, message{}.AddBytes(2, instruction))).Work
	}
	require.Equal(t, 100.0, work("add", ""))
	require.Equal(t, 700.0, work("while", `{"known_trip_count":{"n":"7"}}`))
	require.Equal(t, math.MaxFloat64, work("while", "{}"))
}

func TestTruncatedModulesAreRefused(t *testing.T) {
	whole := moduleOf(arrayShape(minorToMajor(0), 4), arrayShape(nil))
	for size := range len(whole) {
		_, err := Summarize(whole[:size], false).Module(false)
		require.ErrorContains(t, err, "no signature")
	}
}
