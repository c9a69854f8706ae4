package tensorfile

import (
	"archive/zip"
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math/rand"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"goarray/goarray/dtype"
	"goarray/goarray/internal/element"
	"goarray/goarray/internal/hostmem"
	"goarray/goarray/sharding"
)

func TestMain(m *testing.M) {
	code := m.Run()
	if n := hostmem.ReadStats().InUseBlocks; n != 0 {
		fmt.Fprintf(os.Stderr, "%d blocks of scratch leaked\n", n)
		code = 1
	}
	os.Exit(code)
}

// array is the oracle: dense, row-major and little-endian.
type array struct {
	dtype dtype.DType
	shape []int64
	data  []byte
}

func randomArray(rng *rand.Rand, t dtype.DType, shape ...int64) array {
	data := make([]byte, element.Count(shape)*int64(t.Size()))
	rng.Read(data)
	if t.Packed() {
		for i := range data {
			data[i] &= 0xf
		}
	}
	return array{t, append([]int64{}, shape...), data}
}

func sample(t dtype.DType, shape ...int64) array {
	return randomArray(rand.New(rand.NewSource(1)), t, shape...)
}

func (a array) whole() sharding.Region {
	return sharding.Region{Origin: make([]int64, len(a.shape)), Extent: a.shape}
}

// gather returns a region's elements one by one, in row- or column-major order.
func (a array) gather(r sharding.Region, fortran bool) []byte {
	out, size := []byte{}, int64(a.dtype.Size())
	index := make([]int64, len(a.shape))
	for n := range element.Count(r.Extent) {
		for i := range index {
			axis := len(index) - 1 - i
			if fortran {
				axis = i
			}
			index[axis], n = r.Origin[axis]+n%r.Extent[axis], n/r.Extent[axis]
		}
		var flat int64
		for axis, i := range index {
			flat = flat*a.shape[axis] + i
		}
		out = append(out, a.data[flat*size:][:size]...)
	}
	return out
}

// source supplies a in pieces of an odd size.
func (a array) source(name string) Source {
	return Source{name, a.dtype, a.shape, func(w io.Writer) error {
		for piece := range slices.Chunk(a.data, 37) {
			if _, err := w.Write(piece); err != nil {
				return err
			}
		}
		return nil
	}}
}

// npy encodes a with NumPy's spelling of the header.
func (a array) npy(major byte, fortran, bigEndian bool) []byte {
	data, order := a.data, "<"
	if fortran {
		data = a.gather(a.whole(), true)
	}
	if word := a.dtype.Size(); bigEndian {
		if a.dtype.IsComplex() {
			word /= 2
		}
		data, order = slices.Clone(data), ">"
		for w := range slices.Chunk(data, word) {
			slices.Reverse(w)
		}
	}
	lengths := strings.ReplaceAll(strings.Trim(fmt.Sprint(a.shape), "[]"), " ", ", ")
	if len(a.shape) == 1 {
		lengths += ","
	}
	flag := map[bool]string{false: "False", true: "True"}[fortran]
	return npyBytes(major, fmt.Sprintf("{'descr': '%s%s', 'fortran_order': %s, 'shape': (%s), }  \n", order, npyCodes[a.dtype], flag, lengths), data)
}

func npyBytes(major byte, header string, data []byte) []byte {
	length := binary.LittleEndian.AppendUint32(nil, uint32(len(header)))
	if major == 1 {
		length = length[:2]
	}
	return slices.Concat([]byte(npyMagic), []byte{major, 0}, length, []byte(header), data)
}

func safetensorsBytes(header string, data []byte) []byte {
	return slices.Concat(binary.LittleEndian.AppendUint64(nil, uint64(len(header))), []byte(header), data)
}

type zipFile struct {
	name string
	data []byte
}

func zipBytes(method uint16, files ...zipFile) []byte {
	var out bytes.Buffer
	archive := zip.NewWriter(&out)
	for _, f := range files {
		w, _ := archive.CreateHeader(&zip.FileHeader{Name: f.name, Method: method})
		w.Write(f.data)
	}
	archive.Close()
	return out.Bytes()
}

func parseBytes(content []byte) (*File, error) {
	return parse(bytes.NewReader(content), int64(len(content)))
}

func tempFile(t testing.TB, content []byte) string {
	path := filepath.Join(t.TempDir(), "arrays")
	require.NoError(t, os.WriteFile(path, content, 0o644))
	return path
}

func mustOpen(t testing.TB, path string) *File {
	f, err := Open(path)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, f.Close()) })
	return f
}

func newPart(t dtype.DType, r sharding.Region) Part {
	return Part{r, bytes.Repeat([]byte{0xa5}, int(element.Count(r.Extent))*t.Size())}
}

func readWhole(f *File, entry int) (array, error) {
	a := array{dtype: f.Entries[entry].DType, shape: f.Entries[entry].Shape}
	part := newPart(a.dtype, a.whole())
	a.data = part.Data
	return a, f.Read(entry, []Part{part}, nil)
}

func requireEntry(t testing.TB, f *File, entry int, want array) {
	t.Helper()
	got, err := readWhole(f, entry)
	require.NoError(t, err)
	require.Equal(t, want, got)
}

func requireRefusal(t testing.TB, err error) {
	t.Helper()
	require.True(t, errors.Is(err, ErrCorrupt) != errors.Is(err, ErrUnsupported), "error: %v", err)
}
