package bytecode

import (
	"encoding/binary"
	"fmt"
	"math/bits"

	"goarray/goarray/internal/ir"
)

// failure keeps the first error of the reader. After one, reads give zero
// values and counts are zero, so callers check it once, at the end.
type failure struct{ err error }

func (f *failure) stop(err error) {
	if f.err == nil {
		f.err = err
	}
}

func (f *failure) fail(format string, args ...any) {
	if f.err == nil {
		f.err = ir.Invalid("damaged MLIR bytecode: %s", fmt.Sprintf(format, args...))
	}
}

// decoder reads the primitives of MLIR bytecode from a part of a file.
type decoder struct {
	*failure
	data []byte
	at   int // the offset of data in the file, which alignment depends on
}

func (d *decoder) more() bool { return d.err == nil && len(d.data) > 0 }

// part splits off the next n bytes.
func (d *decoder) part(n uint64) decoder {
	if n > uint64(len(d.data)) {
		d.fail("it ends too soon: want %d bytes at offset %d, have %d", n, d.at, len(d.data))
	}
	if d.err != nil {
		return decoder{failure: d.failure}
	}
	part := decoder{d.failure, d.data[:n:n], d.at}
	d.data, d.at = d.data[n:], d.at+int(n)
	return part
}

func (d *decoder) byte() byte {
	if b := d.part(1).data; len(b) == 1 {
		return b[0]
	}
	return 0
}

// varint reads a number whose first byte has as many trailing zeros as there
// are bytes after it.
func (d *decoder) varint() uint64 {
	var word [8]byte
	first := d.byte()
	if first == 0 {
		copy(word[:], d.part(8).data)
		return binary.LittleEndian.Uint64(word[:])
	}
	extra := bits.TrailingZeros8(first)
	word[0] = first
	copy(word[1:], d.part(uint64(extra)).data)
	return binary.LittleEndian.Uint64(word[:]) >> (extra + 1)
}

func unzigzag(n uint64) int64 { return int64(n>>1) ^ -int64(n&1) }
func zigzag(n int64) uint64   { return uint64(n<<1) ^ uint64(n>>63) }

// flagged reads a number whose low bit is a flag.
func (d *decoder) flagged() (uint64, bool) {
	n := d.varint()
	return n >> 1, n&1 == 1
}

// times yields n times, for items that each take at least a byte of d.
func (d *decoder) times(n uint64) func(yield func() bool) {
	if n > uint64(len(d.data)) {
		d.fail("%d items are claimed at offset %d, in %d bytes", n, d.at, len(d.data))
	}
	return func(yield func() bool) {
		for i := uint64(0); i < n && d.err == nil && yield(); i++ {
		}
	}
}

// items reads a count and yields that many times.
func (d *decoder) items() func(yield func() bool) { return d.times(d.varint()) }

func (d *decoder) varints() (values []uint64) {
	for range d.items() {
		values = append(values, d.varint())
	}
	return values
}

// blob reads a length and that many bytes.
func (d *decoder) blob() decoder { return d.part(d.varint()) }

const (
	sectionIsAligned = 0x80
	sectionPadding   = 0xcb
	maxAlignment     = 1 << 20
)

type section struct {
	id        byte
	alignment uint64 // 0 for none
	decoder
}

func (d *decoder) section() section {
	id, length := d.byte(), d.varint()
	s := section{id: id &^ sectionIsAligned}
	if id&sectionIsAligned != 0 {
		if s.alignment = d.varint(); bits.OnesCount64(s.alignment) != 1 || s.alignment > maxAlignment {
			d.fail("section %d has alignment %d", s.id, s.alignment)
		}
		d.part(-uint64(d.at) & (s.alignment - 1))
	}
	s.decoder = d.part(length)
	return s
}

func appendVarints(out []byte, values ...uint64) []byte {
	for _, n := range values {
		out = appendVarint(out, n)
	}
	return out
}

func appendVarint(out []byte, n uint64) []byte {
	size := (bits.Len64(n|1) + 6) / 7
	if size > 8 {
		return binary.LittleEndian.AppendUint64(append(out, 0), n)
	}
	return binary.LittleEndian.AppendUint64(out, (n<<1|1)<<(size-1))[:len(out)+size]
}

func appendFlagged(out []byte, n uint64, flag bool) []byte {
	if flag {
		return appendVarint(out, n<<1|1)
	}
	return appendVarint(out, n<<1)
}

func appendSection(out []byte, s section) []byte {
	return append(appendSectionHead(out, s, len(s.data)), s.data...)
}

// appendSectionHead pads as if out were the start of the file.
func appendSectionHead(out []byte, s section, size int) []byte {
	if s.alignment == 0 {
		return appendVarint(append(out, s.id), uint64(size))
	}
	out = appendVarints(append(out, s.id|sectionIsAligned), uint64(size), s.alignment)
	for uint64(len(out))%s.alignment != 0 {
		out = append(out, sectionPadding)
	}
	return out
}
