package tests_go_test

import (
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"goarray/goarray"
)

// FuzzCacheEntry replaces a stretch of an entry on disk. Whatever is left, compiling
// gives the right program and leaves an entry that loads.
func FuzzCacheEntry(f *testing.F) {
	f.Add(uint16(0), uint16(0), []byte{})            // whole
	f.Add(uint16(0), uint16(65535), []byte{})        // empty
	f.Add(uint16(8), uint16(1), []byte{99})          // the version
	f.Add(uint16(19), uint16(1), []byte{0xff})       // the header's size
	f.Add(uint16(21), uint16(0), []byte(`"a":1,`))   // the header
	f.Add(uint16(2000), uint16(4), make([]byte, 4))  // the plugin's bytes
	f.Add(uint16(2000), uint16(65535), []byte("ab")) // cut short
	f.Fuzz(func(t *testing.T, at, length uint16, with []byte) {
		folder := t.TempDir()
		r := open(t, goarray.ClientOptions{Platform: cpuPlugin(t), CacheDir: folder})
		program := doubling("4", "", false)
		r.compile(program)
		entries, err := filepath.Glob(filepath.Join(folder, "*", "*.entry"))
		require.NoError(t, err)
		require.Len(t, entries, 1)
		whole, err := os.ReadFile(entries[0])
		require.NoError(t, err)
		start := int(at) % (len(whole) + 1)
		damaged := slices.Concat(whole[:start], with, whole[min(start+int(length), len(whole)):])
		require.NoError(t, os.WriteFile(entries[0], damaged, 0o600))

		requireValues(r, ramp(4, 2, 2), r.call(r.compile(program), goarray.HostOf(ramp(4, 1, 1))))
		stored, err := os.ReadFile(entries[0])
		require.NoError(t, err)
		requireValues(r, ramp(4, 2, 2), r.call(r.deserialize(stored), goarray.HostOf(ramp(4, 1, 1))))
	})
}
