package goarray

import (
	"encoding/binary"
	"hash/crc32"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
)

// FuzzExecutableHeader reads any bytes as a file, and then as a header with the
// right checksum, which mutation alone would never find.
func FuzzExecutableHeader(f *testing.F) {
	paths, err := filepath.Glob("../tests_py/stored/executable_v*.bin")
	require.NoError(f, err)
	require.Len(f, paths, executableVersion)
	for _, path := range paths {
		data, err := os.ReadFile(path)
		require.NoError(f, err)
		_, code, err := readExecutable(data)
		require.NoError(f, err)
		f.Add(data[:len(data)-len(code)])
		f.Add(data[executablePrefix : len(data)-len(code)])
	}
	f.Fuzz(func(t *testing.T, header []byte) {
		if _, _, err := readExecutable(header); err != nil {
			require.ErrorIs(t, err, ErrInvalid)
		}
		number := binary.LittleEndian.AppendUint32
		rest := slices.Concat(number(nil, uint32(len(header))), header, []byte("code"))
		h, code, err := readExecutable(append(number(number([]byte(executableMagic), executableVersion), crc32.ChecksumIEEE(rest)), rest...))
		if err != nil {
			require.ErrorIs(t, err, ErrInvalid)
			return
		}
		require.Equal(t, "code", string(code))
		sealed, err := h.seal(code)
		require.NoError(t, err)
		again, _, err := readExecutable(sealed)
		require.NoError(t, err)
		require.Equal(t, h, again)

		// What loading does with a header before it calls the plugin.
		if s := h.Signature; len(h.DeviceIDs) > 0 && len(h.DeviceIDs) == s.Replicas*s.Partitions {
			_, err = deserializeOptions(s, h.provenance, h.DeviceIDs)
			require.NoError(t, err)
		}
		if h.Summary != nil {
			_, _ = h.Summary.Module(h.Signature.Tupled)
		}
	})
}
