package tensorfile

import (
	"bytes"
	"errors"
	"io"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"goarray/goarray/dtype"
)

func noPoll() error { return nil }

func bundleBytes(t testing.TB, program []byte, weights ...Source) []byte {
	encode, err := bundleEncoder(program, weights, map[string]string{"tied": weights[0].Name})
	require.NoError(t, err)
	var content bytes.Buffer
	require.NoError(t, encode(&content))
	return content.Bytes()
}

func TestABundleAlignsItsWeightsAfterAnyProgram(t *testing.T) {
	odd, even, narrow := sample(dtype.Float64, 3), sample(dtype.Int8, 2, 64), sample(dtype.Complex128, 4)
	for length := range Alignment + 1 {
		program := bytes.Repeat([]byte{7}, length)
		f, err := OpenBytes(bundleBytes(t, program, odd.source("odd"), even.source("even"), narrow.source("complex")))
		require.NoError(t, err)
		require.NoError(t, f.Verify(noPoll))
		require.Equal(t, program, f.Program)
		for i, want := range []array{odd, even, narrow, odd} {
			requireEntry(t, f, i, want)
			require.True(t, f.Entries[i].Mappable())
		}
	}
}

func TestNoChangedByteOfABundleGivesOtherContent(t *testing.T) {
	weight := sample(dtype.Float32, 5)
	content := bundleBytes(t, []byte("program"), weight.source("w"))
	for at := range content {
		changed := bytes.Clone(content)
		changed[at] ^= 0x10
		f, err := OpenBytes(changed)
		if err == nil {
			err = f.Verify(noPoll)
		}
		if err != nil {
			requireRefusal(t, err)
			continue
		}
		require.Equal(t, "program", string(f.Program), at) // the byte was a date, or padding
		requireEntry(t, f, 1, weight)
	}
}

// sparseWriter skips the pieces that are all zeros.
type sparseWriter struct {
	*os.File
	zeros []byte
}

func (w sparseWriter) Write(p []byte) (int, error) {
	if len(p) > len(w.zeros) || !bytes.Equal(p, w.zeros[:len(p)]) {
		return w.File.Write(p)
	}
	_, err := w.Seek(int64(len(p)), io.SeekCurrent)
	return len(p), err
}

func TestABundleMayPassFourGiB(t *testing.T) {
	const size = 1<<32 + 1<<20
	zeros, last := make([]byte, 1<<20), sample(dtype.Float32, 3)
	large := Source{Name: "large", DType: dtype.Uint8, Shape: []int64{size}, WriteTo: func(w io.Writer) (err error) {
		for i := 0; i < size/len(zeros) && err == nil; i++ {
			_, err = w.Write(zeros)
		}
		return err
	}}
	encode, err := bundleEncoder([]byte("program"), []Source{large, last.source("last")}, nil)
	require.NoError(t, err)
	file, err := os.Create(filepath.Join(t.TempDir(), "large"))
	require.NoError(t, err)
	require.NoError(t, errors.Join(encode(sparseWriter{file, zeros}), file.Close()))
	f := mustOpen(t, file.Name())
	requireEntry(t, f, 1, last)
	require.ErrorIs(t, f.Verify(func() error { return io.ErrClosedPipe }), io.ErrClosedPipe)
}

func TestVerifyCoversEveryRound(t *testing.T) {
	const size = 40 << 20
	content := bundleBytes(t, nil, Source{Name: "w", DType: dtype.Uint8, Shape: []int64{size}, WriteTo: func(w io.Writer) error {
		_, err := w.Write(bytes.Repeat([]byte{1, 2, 3, 4, 5}, size/5))
		return err
	}})
	f, err := OpenBytes(content)
	require.NoError(t, err)
	require.NoError(t, f.Verify(noPoll))
	content[size]++
	require.ErrorIs(t, f.Verify(noPoll), ErrCorrupt)
}

func TestAFileThatHasShrunkIsNotMapped(t *testing.T) {
	path := tempFile(t, bundleBytes(t, nil, sample(dtype.Float32, 4096).source("w")))
	f := mustOpen(t, path)
	require.NoError(t, os.Truncate(path, 1000))
	_, _, err := f.Map(0)
	require.ErrorContains(t, err, "has shrunk")
}

// FuzzBundle packs its input afresh, so that the checksums let a mutation reach the parsers.
func FuzzBundle(f *testing.F) {
	weights := safetensorsOf(4, tensorOf("a", "U8", "[4,1]", 0, 4))
	f.Add([]byte(`{"format":"goarray bundle","version":1,"ties":{"b":"a"},"dtypes":{"a":"int4"}}`), weights)
	f.Fuzz(func(t *testing.T, manifest, weights []byte) {
		file, err := OpenBytes(zipBytes(0, zipFile{manifestMember, manifest}, zipFile{programMember, nil}, zipFile{weightsMember, weights}))
		if err != nil {
			requireRefusal(t, err)
			return
		}
		for i := range file.Entries {
			_, err := readWhole(file, i)
			require.NoError(t, err)
		}
	})
}
