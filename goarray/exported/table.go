package exported

import (
	"fmt"
	"iter"
	"strings"

	flatbuffers "github.com/google/flatbuffers/go"

	"goarray/goarray/internal/fault"
)

// buffer guards the FlatBuffers library, whose accessors trust every offset. Its
// first error sticks, and all reads after it give zero values.
type buffer struct {
	data []byte
	// budget bounds the bytes that are decoded. Many offsets may lead to one
	// table, so a small file could otherwise unfold without end.
	budget int64
	err    error
}

func newBuffer(data []byte) *buffer { return &buffer{data: data, budget: 1<<20 + 64*int64(len(data))} }

func (b *buffer) stop(err error) {
	if b.err == nil {
		b.err = err
	}
}

func (b *buffer) fail(format string, args ...any) {
	if b.err == nil {
		b.err = fault.Invalid("the export is damaged: %s; copy or export it again", fmt.Sprintf(format, args...))
	}
}

func (b *buffer) spend(bytes int) {
	if b.budget -= int64(bytes); b.budget < 0 {
		b.fail("its tables describe far more than its %d bytes can hold", len(b.data))
	}
}

// has reports whether size bytes lie at the offset, and fails if not.
func (b *buffer) has(at, size int64) bool {
	if b.err == nil && (at < 0 || at+size > int64(len(b.data))) {
		b.err = fault.Invalid("the export is cut short or damaged: it has %d bytes, and refers to %d at offset %d; copy or export it again",
			len(b.data), size, at)
	}
	return b.err == nil
}

// follow returns where the offset that is stored at a place leads.
func (b *buffer) follow(at int64) int64 {
	if !b.has(at, flatbuffers.SizeUOffsetT) {
		return 0
	}
	return at + int64(flatbuffers.GetUOffsetT(b.data[at:]))
}

// table is a FlatBuffers table whose vtable has been checked. An absent one has no fields.
type table struct {
	*buffer
	raw flatbuffers.Table
}

// tableVia opens the table that the offset at a place leads to.
func (b *buffer) tableVia(place int64) table {
	const header = flatbuffers.VtableMetadataFields * flatbuffers.SizeVOffsetT
	b.spend(64)
	at := b.follow(place)
	if !b.has(at, flatbuffers.SizeSOffsetT) {
		return table{buffer: b}
	}
	vtable := at - int64(flatbuffers.GetSOffsetT(b.data[at:]))
	if !b.has(vtable, header) {
		return table{buffer: b}
	}
	size := int64(flatbuffers.GetVOffsetT(b.data[vtable:]))
	if size < header || size%2 != 0 {
		b.fail("the table at offset %d has a list of fields of %d bytes", at, size)
	}
	if !b.has(vtable, size) {
		return table{buffer: b}
	}
	return table{b, flatbuffers.Table{Bytes: b.data, Pos: flatbuffers.UOffsetT(at)}}
}

func (t table) present() bool { return t.raw.Bytes != nil && t.err == nil }

// field returns the place of a field of the given size, or 0 if it is absent.
func (t table) field(slot int, size int64) int64 {
	if !t.present() {
		return 0
	}
	offset := t.raw.Offset(flatbuffers.VOffsetT((flatbuffers.VtableMetadataFields + slot) * flatbuffers.SizeVOffsetT))
	if at := int64(t.raw.Pos) + int64(offset); offset != 0 && t.has(at, size) {
		return at
	}
	return 0
}

func unsigned(encoded []byte) int64 {
	var word [8]byte
	copy(word[:], encoded)
	return flatbuffers.GetInt64(word[:])
}

// number reads an unsigned field of up to four bytes.
func (t table) number(slot int, size int64) int64 {
	if at := t.field(slot, size); at != 0 {
		return unsigned(t.data[at : at+size])
	}
	return 0
}

func (t table) table(slot int) table {
	if at := t.field(slot, flatbuffers.SizeUOffsetT); at != 0 {
		return t.tableVia(at)
	}
	return table{buffer: t.buffer}
}

// vectorVia returns the start and the length of a vector with items of the given size.
func (b *buffer) vectorVia(place, size int64) (start, count int64) {
	at := b.follow(place)
	if !b.has(at, flatbuffers.SizeUOffsetT) {
		return 0, 0
	}
	start, count = at+flatbuffers.SizeUOffsetT, int64(flatbuffers.GetUOffsetT(b.data[at:]))
	if !b.has(start, count*size) {
		return 0, 0
	}
	b.spend(int(count * size))
	return start, count
}

func (t table) vector(slot int, size int64) (start, count int64) {
	if at := t.field(slot, flatbuffers.SizeUOffsetT); at != 0 {
		return t.vectorVia(at, size)
	}
	return 0, 0
}

// items yields the place of each item of a vector.
func (t table) items(slot int, size int64) iter.Seq[int64] {
	return func(yield func(int64) bool) {
		start, count := t.vector(slot, size)
		for i := int64(0); i < count && t.err == nil && yield(start+i*size); i++ {
		}
	}
}

func (t table) bytes(slot int) []byte {
	start, count := t.vector(slot, 1)
	return t.data[start : start+count : start+count]
}

func (t table) text(slot int) string { return strings.ToValidUTF8(string(t.bytes(slot)), "?") }

func (t table) texts(slot int) (all []string) {
	for at := range t.items(slot, flatbuffers.SizeUOffsetT) {
		start, count := t.vectorVia(at, 1)
		all = append(all, strings.ToValidUTF8(string(t.data[start:start+count]), "?"))
	}
	return all
}

func (t table) numbers(slot int, size int64) (all []int64) {
	for at := range t.items(slot, size) {
		all = append(all, unsigned(t.data[at:at+size]))
	}
	return all
}

// each decodes the tables of a vector.
func each[T any](t table, slot int, decode func(table) T) (all []T) {
	for at := range t.items(slot, flatbuffers.SizeUOffsetT) {
		all = append(all, decode(t.tableVia(at)))
	}
	return all
}

// pick returns list[i], or fails.
func pick[T any](b *buffer, list []T, i int64, what string) (item T) {
	if i >= int64(len(list)) {
		b.fail("it refers to %s %d, and has %d", what, i, len(list))
		return item
	}
	return list[i]
}
