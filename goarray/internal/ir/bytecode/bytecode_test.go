package bytecode

import (
	"bytes"
	"math"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"goarray/goarray/internal/ir"
)

const fixtures = "../../program/testdata/"

func tablesOf(t *testing.T, name string) *file {
	t.Helper()
	code, err := os.ReadFile(name)
	require.NoError(t, err)
	f, err := readFile(code)
	require.NoError(t, err)
	return f
}

func (f *file) encodeAsItIs() []byte { return f.encode(f.section(operationSection).data) }

func rewritten(t *testing.T, code []byte, target ir.Version) *file {
	t.Helper()
	m, err := Read(code)
	require.NoError(t, err)
	code, err = Write(m, target)
	require.NoError(t, err)
	f, err := readFile(code)
	require.NoError(t, err)
	return f
}

func TestVarintsRoundTrip(t *testing.T) {
	for shift := range 64 {
		for _, n := range []uint64{1<<shift - 1, 1 << shift, math.MaxUint64} {
			d := decoder{failure: &failure{}, data: appendVarint(nil, n)}
			assert.Equal(t, n, d.varint())
			assert.NoError(t, d.err)
			assert.Empty(t, d.data)
		}
	}
}

func TestEncodingUnchangedTablesGivesTheFileBack(t *testing.T) {
	names, _ := filepath.Glob(fixtures + "*/*.[mv][lh][il][ro]*")
	names = slices.DeleteFunc(names, func(name string) bool { return filepath.Ext(name) == ".mlir" })
	require.NotEmpty(t, names)
	for _, name := range names {
		f := tablesOf(t, name)
		assert.Equal(t, f.code, f.encodeAsItIs(), name)
	}
}

func TestSectionsStayAlignedWhenTablesGrow(t *testing.T) {
	const resources, blob = 5, "aligned data"
	f := tablesOf(t, fixtures+"jax-0.12.2/varied.mlirbc")
	i := slices.IndexFunc(f.sections, func(s section) bool { return s.id == resources })
	f.sections = append(slices.Delete(f.sections, i, i+1), section{resources, 64, decoder{data: []byte(blob)}})
	grown := rewritten(t, f.encodeAsItIs(), ir.Version{})
	require.Greater(t, len(grown.strings), len(f.strings))
	assert.Zero(t, bytes.Index(grown.code, []byte(blob))%64)
	assert.Equal(t, blob, string(grown.section(resources).data))
}

func TestDialectVersionsAreDropped(t *testing.T) {
	f := tablesOf(t, fixtures+"jax-0.12.1/call.mlirbc")
	versioned := func(d dialect) bool { return d.version != nil }
	assert.True(t, slices.ContainsFunc(f.dialects, versioned))
	assert.False(t, slices.ContainsFunc(rewritten(t, f.code, ir.Version{1, 13, 3}).dialects, versioned))
}

func TestFalseClaims(t *testing.T) {
	operations := func(data []byte) func(*file) {
		return func(f *file) {
			f.sections[slices.IndexFunc(f.sections, func(s section) bool { return s.id == operationSection })].data = data
		}
	}
	// One operation, of the first name and location, with one region of one block.
	level := []byte{5, 1, hasRegions, 1, 5, 3, 1}
	for message, edit := range map[string]func(*file){
		"items are claimed": operations(appendFlagged(nil, 1<<50, false)),
		"nest":              operations(bytes.Repeat(level, 1e5)),
		// Type 0 is a tensor; make it its own element type.
		"type 0 contains itself": func(f *file) { f.types[0].data = []byte{20<<1 | 1, 1, 1} },
	} {
		f := tablesOf(t, fixtures+"jax-0.12.1/call.vhlo")
		edit(f)
		_, err := Read(f.encodeAsItIs())
		assert.ErrorContains(t, err, message)
	}
}
