package tensorfile

import (
	"bytes"
	"encoding/binary"
	"io"
	"regexp"
	"unsafe"

	"github.com/kshedden/gonpy"

	"goarray/goarray/dtype"
	"goarray/goarray/internal/lists"
)

// gonpyMaxElements bounds the arrays that gonpy decodes. It holds two whole
// copies and converts element by element, through reflection.
const gonpyMaxElements = 4096

// gonpySafe matches the headers that gonpy reads correctly, which include all
// that NumPy under Python 3 writes for numeric types. gonpy searches for its
// three keys anywhere in the text, drops the first character of the type, and
// panics on a length that is not a plain int.
var gonpySafe = regexp.MustCompile(`^\{'descr': '[<>|][biufc]\d+', 'fortran_order': (?:False|True), ` +
	`'shape': \((?:\d{1,18}, ?(?:\d{1,18}, ?)*(?:\d{1,18})?)?\),? ?\} *\n?$`)

func gonpyParses(major byte, text []byte) bool {
	return major <= 2 && gonpySafe.Match(text)
}

// gonpyReader is positioned at an array's first element.
type gonpyReader struct{ *gonpy.NpyReader }

// parseWithGonpy parses a preamble that gonpyParses accepts; rest follows it.
// The preamble comes from memory because gonpy trusts its stated length and
// takes a short read for a whole one.
func parseWithGonpy(preamble []byte, rest io.Reader) (*gonpyReader, npyFields, error) {
	r, err := gonpy.NewReader(io.MultiReader(bytes.NewReader(preamble), rest))
	if err != nil {
		return nil, npyFields{}, readFailure("the .npy header", err)
	}
	fields := npyFields{descr: "<" + r.Dtype, fortran: r.ColumnMajor, shape: lists.Map(r.Shape, func(n int) int64 { return int64(n) })}
	if r.Endian == binary.BigEndian {
		fields.descr = ">" + r.Dtype
	}
	return &gonpyReader{r}, fields, nil
}

func gonpyDecodes(e *Entry) bool {
	return !e.DType.IsComplex() && e.size > 0 && e.size <= gonpyMaxElements*int64(e.DType.Size())
}

// decode returns the elements in the host's byte order. It asks for unsigned
// words whatever the type: gonpy has no bool or half, and it passes float32
// through float64, which changes signalling NaNs.
func (r *gonpyReader) decode(itemSize int) ([]byte, error) {
	switch itemSize {
	case 1:
		r.Dtype = "u1"
		return r.GetUint8()
	case 2:
		r.Dtype = "u2"
		return asBytes(r.GetUint16())
	case 4:
		r.Dtype = "u4"
		return asBytes(r.GetUint32())
	}
	r.Dtype = "u8"
	return asBytes(r.GetUint64())
}

func asBytes[T uint16 | uint32 | uint64](words []T, err error) ([]byte, error) {
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(words))), len(words)*int(unsafe.Sizeof(T(0)))), err
}

// gonpyWriters write no elements, which leaves the header for the writer's Shape.
var gonpyWriters = map[dtype.DType]func(*gonpy.NpyWriter) error{
	dtype.Int8:       headerOnly((*gonpy.NpyWriter).WriteInt8),
	dtype.Int16:      headerOnly((*gonpy.NpyWriter).WriteInt16),
	dtype.Int32:      headerOnly((*gonpy.NpyWriter).WriteInt32),
	dtype.Int64:      headerOnly((*gonpy.NpyWriter).WriteInt64),
	dtype.Uint8:      headerOnly((*gonpy.NpyWriter).WriteUint8),
	dtype.Uint16:     headerOnly((*gonpy.NpyWriter).WriteUint16),
	dtype.Uint32:     headerOnly((*gonpy.NpyWriter).WriteUint32),
	dtype.Uint64:     headerOnly((*gonpy.NpyWriter).WriteUint64),
	dtype.Float32:    headerOnly((*gonpy.NpyWriter).WriteFloat32),
	dtype.Float64:    headerOnly((*gonpy.NpyWriter).WriteFloat64),
	dtype.Complex64:  headerOnly((*gonpy.NpyWriter).WriteComplex64),
	dtype.Complex128: headerOnly((*gonpy.NpyWriter).WriteComplex128),
}

func headerOnly[T any](write func(*gonpy.NpyWriter, []T) error) func(*gonpy.NpyWriter) error {
	return func(w *gonpy.NpyWriter) error { return write(w, nil) }
}

// composeWithGonpy returns a format 1 preamble without padding, or nil if
// gonpy lacks the type.
func composeWithGonpy(t dtype.DType, shape []int64) ([]byte, error) {
	write, ok := gonpyWriters[t]
	if !ok {
		return nil, nil
	}
	var out closableBuffer
	w, err := gonpy.NewWriter(&out)
	if err != nil {
		return nil, err
	}
	w.Shape = lists.Map(shape, func(n int64) int { return int(n) }) // never nil, which gonpy takes for 1-d
	if err := write(w); err != nil {
		return nil, err
	}
	return bytes.TrimRight(out.Bytes(), " "), nil
}

type closableBuffer struct{ bytes.Buffer }

func (*closableBuffer) Close() error { return nil }
