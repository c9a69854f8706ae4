package tensorfile

import (
	"testing"

	"goarray/goarray/internal/element"

	"github.com/stretchr/testify/require"
)

// checkContent requires content to be refused in the documented way, or to
// claim no more than it can hold and then to be readable.
func checkContent(t *testing.T, content []byte) {
	f, err := parseBytes(content)
	if err != nil {
		requireRefusal(t, err)
		return
	}
	room := int64(len(content)) * map[Format]int64{NPY: 1, NPZ: maxInflation, Safetensors: 2}[f.Format]
	for i, e := range f.Entries {
		require.Equal(t, element.Count(e.Shape)*int64(e.DType.Size()), e.size)
		room -= e.size
		require.GreaterOrEqual(t, room, int64(0))
		if _, err := readWhole(f, i); err != nil {
			require.Equal(t, NPZ, f.Format, err)
			require.ErrorIs(t, err, ErrCorrupt)
		}
	}
}

// seeds returns the valid files of a format, and the refused ones.
func seeds(format Format, refusals []refusal) (contents [][]byte) {
	for _, content := range validFiles() {
		if got, _ := detect(content); got == format {
			contents = append(contents, content)
		}
	}
	for _, r := range refusals {
		contents = append(contents, r.content)
	}
	return contents
}

// FuzzNpyHeader also requires the two parsers to agree where both apply.
func FuzzNpyHeader(f *testing.F) {
	for _, content := range seeds(NPY, npyRefusals()) {
		f.Add(content, string(content[min(len(content), npyVersionEnd+2):]))
	}
	f.Add([]byte{}, "{'descr': '>i2', 'fortran_order': True, 'shape': (2, 3), }\n")
	f.Fuzz(func(t *testing.T, content []byte, header string) {
		checkContent(t, content)
		if len(header) >= 1<<16 {
			return
		}
		data := []byte("any 48 bytes will do as the elements of an array")
		theirs, ours := npyBytes(1, header, data), npyBytes(3, header, data)
		checkContent(t, theirs)
		a, errA := parseBytes(theirs)
		b, errB := parseBytes(ours)
		require.Equal(t, errA == nil, errB == nil, "%v; %v", errA, errB)
		if errA == nil {
			want, err := readWhole(a, 0)
			require.NoError(t, err)
			requireEntry(t, b, 0, want)
		}
	})
}

func FuzzNpz(f *testing.F) {
	for _, content := range seeds(NPZ, npzRefusals()) {
		f.Add(content)
	}
	f.Fuzz(checkContent)
}

// FuzzSafetensors also frames its input afresh, so that a mutation that changes
// the header's length still reaches the parser.
func FuzzSafetensors(f *testing.F) {
	for _, content := range seeds(Safetensors, safetensorsRefusals()) {
		f.Add(content)
	}
	f.Fuzz(func(t *testing.T, content []byte) {
		checkContent(t, content)
		end := len(content)
		for end > lengthBytes && content[end-1] != '}' {
			end--
		}
		if end > lengthBytes {
			checkContent(t, safetensorsBytes(string(content[lengthBytes:end]), content[end:]))
		}
	})
}
