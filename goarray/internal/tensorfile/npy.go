package tensorfile

import (
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"io"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"goarray/goarray/dtype"
)

const (
	npyMagic      = "\x93NUMPY"
	npyVersionEnd = len(npyMagic) + 2
	npyAlign      = 64 // of the first element, in the files that we write
)

var hostIsBigEndian = binary.NativeEndian.Uint16([]byte{0, 1}) == 1

// npyCodes holds NumPy's code for each type that .npy can hold.
var npyCodes = map[dtype.DType]string{
	dtype.Bool: "b1",
	dtype.Int8: "i1", dtype.Int16: "i2", dtype.Int32: "i4", dtype.Int64: "i8",
	dtype.Uint8: "u1", dtype.Uint16: "u2", dtype.Uint32: "u4", dtype.Uint64: "u8",
	dtype.Float16: "f2", dtype.Float32: "f4", dtype.Float64: "f8",
	dtype.Complex64: "c8", dtype.Complex128: "c16",
}

const npyTypes = "bool, an integer of 8 to 64 bits, float16, float32, float64, complex64 or complex128"

// npyFields is what a header says, unchecked.
type npyFields struct {
	descr   string
	fortran bool
	shape   []int64
}

// npyHeader is a checked header.
type npyHeader struct {
	entry Entry
	crc   uint32       // of all bytes before the first element
	gonpy *gonpyReader // set if gonpy parsed the header
	text  bool         // set beside the refusal of a well-formed array of strings
}

// parseNpy allows bytes after the array: np.save can append to an open file,
// and np.load then reads the first array.
func parseNpy(data io.ReaderAt, size int64) ([]Entry, error) {
	h, err := readNpyHeader(io.NewSectionReader(data, 0, size), size)
	if err != nil {
		return nil, err
	}
	e := h.entry
	if h.gonpy != nil && gonpyDecodes(&e) {
		if e.decoded, err = h.gonpy.decode(e.DType.Size()); err != nil {
			return nil, readFailure("the array", err)
		}
		e.swapped = false
	}
	return []Entry{e}, nil
}

// readNpyHeader reads the header of a .npy stream of size bytes, and leaves r
// at the first element.
func readNpyHeader(r io.Reader, size int64) (h npyHeader, err error) {
	raw, textStart, err := readNpyPreamble(r, size)
	if err != nil {
		return h, err
	}
	var fields npyFields
	if gonpyParses(raw[len(npyMagic)], raw[textStart:]) {
		h.gonpy, fields, err = parseWithGonpy(raw, r)
	} else {
		fields, err = parseNpyDict(string(raw[textStart:]))
	}
	if err != nil {
		return h, err
	}
	e := Entry{Shape: fields.shape, fortran: fields.fortran, offset: int64(len(raw))}
	if e.DType, e.swapped, err = parseDescr(fields.descr); err != nil {
		h.text = isText(fields, size-e.offset)
		return h, err
	}
	if e.size, err = byteSize(e.DType, e.Shape, corrupt); err != nil {
		return h, err
	}
	if have := size - e.offset; e.size > have {
		return h, corrupt("shape %v of %v needs %d bytes, but only %d follow the header", e.Shape, e.DType, e.size, have)
	}
	h.entry, h.crc = e, crc32.ChecksumIEEE(raw)
	return h, nil
}

// readNpyPreamble returns all bytes before the first element, and the index
// among them of the header's text.
func readNpyPreamble(r io.Reader, size int64) (raw []byte, textStart int, err error) {
	extend := func(n int) error {
		if end := int64(len(raw) + n); end > size {
			return corrupt("the .npy header runs to byte %d, but there are only %d", end, size)
		}
		raw = append(raw, make([]byte, n)...)
		if _, err := io.ReadFull(r, raw[len(raw)-n:]); err != nil {
			return readFailure("the .npy header", err)
		}
		return nil
	}
	if err := extend(int(min(size, int64(len(npyMagic))))); err != nil {
		return nil, 0, err
	}
	if string(raw) != npyMagic {
		return nil, 0, unsupported("it starts with %q, want a .npy array (a pickle, as in a PyTorch checkpoint, is never loaded)", raw)
	}
	if err := extend(2); err != nil {
		return nil, 0, err
	}
	major, minor := raw[npyVersionEnd-2], raw[npyVersionEnd-1]
	if major < 1 || major > 3 || minor != 0 {
		return nil, 0, unsupported(".npy format %d.%d, want 1.0, 2.0 or 3.0", major, minor)
	}
	width := 4
	if major == 1 {
		width = 2
	}
	if err := extend(width); err != nil {
		return nil, 0, err
	}
	var field [4]byte
	copy(field[:], raw[npyVersionEnd:])
	length := int64(binary.LittleEndian.Uint32(field[:]))
	textStart = len(raw)
	if have := size - int64(textStart); length > have {
		return nil, 0, corrupt("the .npy header claims %d bytes, but only %d follow", length, have)
	}
	if length > MaxNpyHeader {
		return nil, 0, unsupported("the .npy header has %d bytes, want at most %d", length, MaxNpyHeader)
	}
	err = extend(int(length))
	return raw, textStart, err
}

// parseDescr decodes a type string such as "<f4".
func parseDescr(descr string) (t dtype.DType, swapped bool, err error) {
	code := descr
	if code != "" && strings.IndexByte("<>|=", code[0]) >= 0 {
		swapped = code[0] == '>' && !hostIsBigEndian || code[0] == '<' && hostIsBigEndian
		code = code[1:]
	}
	if code == "?" {
		code = npyCodes[dtype.Bool]
	}
	for t, c := range npyCodes {
		if c == code {
			return t, swapped && t.Size() > 1, nil
		}
	}
	return dtype.Invalid, false, unsupported("dtype %.40q is %s, want %s", descr, describeCode(code), npyTypes)
}

var textDescr = regexp.MustCompile(`^[<>|=]?([SU])(\d{1,9})$`)

// isText reports whether a header describes strings that take just so many bytes.
func isText(fields npyFields, bytes int64) bool {
	match := textDescr.FindStringSubmatch(fields.descr)
	if match == nil {
		return false
	}
	length, _ := strconv.ParseInt(match[2], 10, 64)
	character := map[string]dtype.DType{"S": dtype.Uint8, "U": dtype.Uint32}[match[1]]
	size, err := byteSize(character, append(slices.Clone(fields.shape), length), corrupt)
	return err == nil && size == bytes
}

// describeCode names a type code that is not in npyCodes.
func describeCode(code string) string {
	const lostType = " (np.save makes this of bfloat16 and float8, and loses the type; safetensors keeps it)"
	switch code {
	case "f12", "f16":
		return "longdouble"
	case "c24", "c32":
		return "clongdouble"
	case "f1":
		return "an unnamed 8-bit float" + lostType
	}
	switch code[:min(len(code), 1)] {
	case "O":
		return "object (a pickle, which is never loaded)"
	case "V":
		return "void" + lostType
	case "S", "a":
		return "a byte string"
	case "U", "T":
		return "a string"
	case "M":
		return "datetime64"
	case "m":
		return "timedelta64"
	}
	return "unknown"
}

// encodeNpyHeader returns all bytes before the first element of a row-major,
// little-endian array whose type is in npyCodes.
func encodeNpyHeader(t dtype.DType, shape []int64) ([]byte, error) {
	raw, err := composeWithGonpy(t, shape)
	if err != nil {
		return nil, err
	}
	if raw == nil {
		var lengths strings.Builder
		for _, n := range shape {
			fmt.Fprintf(&lengths, "%d,", n)
		}
		raw = fmt.Appendf(nil, "%s\x01\x00\x00\x00{'descr': '<%s', 'fortran_order': False, 'shape': (%s),}",
			npyMagic, npyCodes[t], &lengths)
	}
	// gonpy omits the final newline that the format requires, and aligns to 16.
	raw = append(raw, slices.Repeat([]byte{' '}, npyAlign-len(raw)%npyAlign)...)
	raw[len(raw)-1] = '\n'
	binary.LittleEndian.PutUint16(raw[npyVersionEnd:], uint16(len(raw)-npyVersionEnd-2))
	return raw, nil
}

func writeNpy(w io.Writer, s *Source) error {
	header, err := encodeNpyHeader(s.DType, s.Shape)
	if err != nil {
		return err
	}
	if _, err := w.Write(header); err != nil {
		return err
	}
	return s.stream(w)
}
