package hlo

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"goarray/goarray/internal/hlo/field"
	"goarray/goarray/sharding"
)

// addModules seeds with what JAX wrote, and with what only an optimized module has.
func addModules(f *testing.F) {
	paths, err := filepath.Glob("../program/testdata/jax-*/*.hlo")
	require.NoError(f, err)
	require.NotEmpty(f, paths)
	for _, path := range paths {
		code, err := os.ReadFile(path)
		require.NoError(f, err)
		f.Add(code)
	}
	halves, err := sharding.Tiled([]int64{2}, []int{1, 0}, false)
	require.NoError(f, err)
	vector := arrayShape(minorToMajor(0).AddInts(8, field.HostMemorySpace), 4)
	body := message{}.
		AddBytes(2, testInstruction(1, "while").AddBytes(43, []byte(`{"known_trip_count":{"n":"7"}}`))).
		AddBytes(2, testInstruction(2, "custom-call").AddBytes(28, []byte("lapack_sgetrf_ffi")).AddInts(36, 1))
	f.Add([]byte(moduleOf(tupleShape(vector, vector), tupleShape(vector, vector)).
		AddBytes(3, body).AddBytes(8, message{}.AddBytes(1, message{}.AddInts(3, 1))).AddBytes(12, halves.Proto()).AddBytes(14, halves.Proto())))
}

func FuzzModule(f *testing.F) {
	addModules(f)
	f.Fuzz(func(t *testing.T, code []byte) {
		summary := Summarize(code, false)
		require.GreaterOrEqual(t, summary.Work, 0.0)
		stored, err := json.Marshal(summary)
		require.NoError(t, err)
		var restored Summary
		require.NoError(t, json.Unmarshal(stored, &restored))
		require.Equal(t, summary, restored)
		for _, tupled := range []bool{false, true} {
			if m, err := summary.Module(tupled); err == nil {
				for _, value := range slices.Concat(m.Parameters, m.Results) {
					require.NotNil(t, value.Sharding)
				}
			}
		}
	})
}

func FuzzText(f *testing.F) {
	addModules(f)
	f.Fuzz(func(t *testing.T, code []byte) {
		text := Text(code)
		require.True(t, strings.HasPrefix(text, "HloModule "))
		require.GreaterOrEqual(t, strings.Count(text, "}\n"), len(slices.Collect(message(code).Children(3))))
	})
}

func FuzzHollow(f *testing.F) {
	plain, loops := testInstruction(0, "negate"), []string{"kLoop", "kLoop"}
	f.Add([]byte(executableWith(loops, plain, plain)))
	f.Add([]byte(executableWith(loops, testInstruction(0, "reduce").AddInts(38, 7), plain)))
	f.Fuzz(func(t *testing.T, executable []byte) {
		original := message(bytes.Clone(executable))
		hollow := message(Hollow(executable))
		require.True(t, bytes.Equal(original, executable), "the input changed")
		if hollow == nil {
			return
		}
		// All but the bodies stays: the options, the machine code, and the number of computations.
		rest := func(m message) []any {
			computations := slices.Collect(m.Child(1).Child(1).Child(1).Children(3))
			computations = slices.DeleteFunc(computations, func(c message) bool { return len(c) == 0 })
			return []any{m.Child(2), m.Child(1).Child(8), len(computations)}
		}
		require.Equal(t, rest(original), rest(hollow))
	})
}

// objectFile is an ELF file with one section of machine code, of the given size.
func objectFile(f *testing.F, size uint64) []byte {
	header := elf.Header64{Version: 1, Type: uint16(elf.ET_REL), Shoff: 64, Shentsize: 64, Shnum: 2}
	copy(header.Ident[:], elf.ELFMAG+"\x02\x01\x01")
	file, err := binary.Append(nil, binary.LittleEndian, struct {
		Header   elf.Header64
		Sections [2]elf.Section64
	}{header, [2]elf.Section64{1: {Type: uint32(elf.SHT_PROGBITS), Flags: uint64(elf.SHF_ALLOC), Size: size}}})
	require.NoError(f, err)
	return file
}

func FuzzCPUSizes(f *testing.F) {
	object := message{}.AddBytes(1, objectFile(f, 40))
	executable := message{}.AddBytes(1, message{}.AddBytes(8, object).AddBytes(8, object))
	require.EqualValues(f, 80, CPUCodeSize(executable))
	f.Add([]byte(executable))
	huge := message{}.AddBytes(1, objectFile(f, 1<<62))
	f.Add([]byte(message{}.AddBytes(1, message{}.AddBytes(8, huge).AddBytes(8, huge))))
	f.Add([]byte(message{}.AddBytes(1, nil).AddBytes(1, message{}.AddInts(1, 1))))
	f.Fuzz(func(t *testing.T, data []byte) {
		require.GreaterOrEqual(t, CPUCodeSize(data), int64(0))
		require.LessOrEqual(t, CPUDeviceCount(data), len(data)/2)
	})
}

func FuzzMark(f *testing.F) {
	step := newThunk("kernel", 11, nil)
	step.resources = []message{message{}.AddInts(1, 2)}
	loop := newThunk("while", field.ThunkWhile, message{}.AddBytes(field.WhileBody, inOrder(slices.Repeat([]thunk{step}, 20))))
	code := executableWith([]string{"kLoop"}, testInstruction(0, "negate")).Child(field.StoredCode)
	f.Add([]byte(message{}.AddBytes(field.StoredCode, code.AddBytes(field.CodeThunks, inOrder([]thunk{loop, step})))))
	f.Fuzz(func(t *testing.T, executable []byte) {
		original := bytes.Clone(executable)
		marked, _ := Mark(executable, "marker", func(int, bool) string { return "{}" })
		require.True(t, bytes.Equal(original, executable), "the input changed")
		require.LessOrEqual(t, len(thunksOf(message(marked).Child(field.StoredCode).Child(field.CodeThunks))), maxInOrder)
	})
}
