package pjrt

import (
	"iter"
	"strings"
	"structs"
	"unsafe"
)

// The values of XLA_FFI_AttrType.
const (
	attributeArray int32 = iota + 1
	attributeDictionary
	attributeScalar
	attributeString
)

// Attributes is a dictionary of a call's attributes. A value is a bool, a sized
// integer, a float32 or a float64, a slice of one of these, a string, or a
// map[string]any of such values. Any other is nil. Values are copies.
type Attributes struct {
	header
	size  int64
	types *int32
	names **byteSpan
	attrs *unsafe.Pointer
}

type byteSpan struct {
	_   structs.HostLayout
	ptr *byte
	len uintptr
}

type ffiScalar struct {
	_     structs.HostLayout
	dtype int32
	value unsafe.Pointer
}

type ffiArray struct {
	_     structs.HostLayout
	dtype int32
	size  uintptr
	data  unsafe.Pointer
}

func (s *byteSpan) view() string { return unsafe.String(s.ptr, s.len) }

// Get returns one attribute, and whether there is one of that name.
func (a *Attributes) Get(name string) (any, bool) {
	for i, have := range unsafe.Slice(a.names, a.size) {
		if have.view() == name {
			return a.value(i), true
		}
	}
	return nil, false
}

// All yields the attributes, sorted by name.
func (a *Attributes) All() iter.Seq2[string, any] {
	return func(yield func(string, any) bool) {
		for i, name := range unsafe.Slice(a.names, a.size) {
			if !yield(strings.Clone(name.view()), a.value(i)) {
				return
			}
		}
	}
}

func (a *Attributes) value(i int) any {
	at := unsafe.Slice(a.attrs, a.size)[i]
	switch unsafe.Slice(a.types, a.size)[i] {
	case attributeString:
		return strings.Clone((*byteSpan)(at).view())
	case attributeScalar:
		return readNumbers((*ffiScalar)(at).dtype, (*ffiScalar)(at).value, -1)
	case attributeArray:
		return readNumbers((*ffiArray)(at).dtype, (*ffiArray)(at).data, int((*ffiArray)(at).size))
	case attributeDictionary:
		nested := map[string]any{}
		for name, value := range (*Attributes)(at).All() {
			nested[name] = value
		}
		return nested
	}
	return nil
}

// numberReaders is indexed by XLA_FFI_DataType.
var numberReaders = [...]func(unsafe.Pointer, int) any{
	1: copyNumbers[bool], copyNumbers[int8], copyNumbers[int16], copyNumbers[int32], copyNumbers[int64], copyNumbers[uint8], copyNumbers[uint16], copyNumbers[uint32], copyNumbers[uint64],
	11: copyNumbers[float32], copyNumbers[float64],
}

// readNumbers copies count numbers into a slice, or returns one if count is negative.
func readNumbers(code int32, at unsafe.Pointer, count int) any {
	if code < 0 || int(code) >= len(numberReaders) || numberReaders[code] == nil {
		return nil
	}
	return numberReaders[code](at, count)
}

func copyNumbers[T any](at unsafe.Pointer, count int) any {
	if count < 0 {
		return *(*T)(at)
	}
	return append([]T{}, unsafe.Slice((*T)(at), count)...)
}
