package program

import (
	"bytes"
	"encoding/binary"
	"errors"
	"testing"

	"github.com/stretchr/testify/require"

	"goarray/goarray/internal/ir/bytecode"
	"goarray/goarray/internal/passes"
)

// exportedModule cuts the module out of a stored export.
func exportedModule(f *testing.F, name string) []byte {
	export := fixture(f, "../../../exported/testdata/"+name+".jaxexport")
	// A FlatBuffers vector has its length before it.
	at := bytes.Index(export, []byte(bytecode.Magic))
	return export[at:][:binary.LittleEndian.Uint32(export[at-4:])]
}

// FuzzKeepPlatform starts from the modules of the multi-platform exports too, which
// are the only seeds that it changes.
func FuzzKeepPlatform(f *testing.F) {
	for _, release := range []string{olderJAX, newerJAX} {
		module := exportedModule(f, release+"portable")
		for index := range uint8(3) {
			kept, err := KeepPlatform(module, int(index))
			require.NoError(f, err)
			require.Len(f, find(f, formOf(f, kept), "case").Regions, 1)
			f.Add(module, index+1)
		}
	}
	for _, name := range fixtures(f, "regions.vhlo", "call.vhlo", "summed.vhlo", "old-*.vhlo") {
		f.Add(fixture(f, name), uint8(0))
	}
	f.Fuzz(func(t *testing.T, code []byte, index uint8) {
		original := bytes.Clone(code)
		kept, err := KeepPlatform(code, int(index)+passes.NoIndex)
		require.True(t, bytes.Equal(original, code), "the input changed")
		if err != nil {
			require.NotEqual(t, errors.Is(err, ErrInvalid), errors.Is(err, ErrUnsupported), "want one kind: %v", err)
			return
		}
		before, err := Read(code)
		if err != nil {
			return
		}
		after, err := Read(kept)
		require.NoError(t, err)
		require.Equal(t, []any{before.Parameters, before.Results, before.Donated}, []any{after.Parameters, after.Results, after.Donated})
		for _, target := range after.CustomCalls {
			require.Contains(t, before.CustomCalls, target)
		}
	})
}
