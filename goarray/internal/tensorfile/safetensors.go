package tensorfile

import (
	"encoding/binary"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"math"
	"slices"
	"strings"

	"goarray/goarray/dtype"
	"goarray/goarray/internal/lists"
)

const (
	lengthBytes = 8 // the header's length, with which the file starts
	metadataKey = "__metadata__"
)

// safetensorsCodes holds the format's name for each type that it can hold.
var safetensorsCodes = map[dtype.DType]string{
	dtype.Bool: "BOOL",
	dtype.Int8: "I8", dtype.Int16: "I16", dtype.Int32: "I32", dtype.Int64: "I64",
	dtype.Uint8: "U8", dtype.Uint16: "U16", dtype.Uint32: "U32", dtype.Uint64: "U64",
	dtype.Float16: "F16", dtype.BFloat16: "BF16", dtype.Float32: "F32", dtype.Float64: "F64",
	dtype.Complex64:  "C64",
	dtype.Float8E5M2: "F8_E5M2", dtype.Float8E5M2FNUZ: "F8_E5M2FNUZ",
	dtype.Float8E4M3FN: "F8_E4M3", dtype.Float8E4M3FNUZ: "F8_E4M3FNUZ",
	dtype.Float8E8M0FNU: "F8_E8M0",
	dtype.Float4E2M1FN:  "F4",
}

// tensorInfo is one value of the header. Offsets count from the header's end.
type tensorInfo struct {
	name    string
	DType   string  `json:"dtype"`
	Shape   []int64 `json:"shape"`
	Offsets []int64 `json:"data_offsets"`
}

func parseSafetensors(data io.ReaderAt, size int64) ([]Entry, map[string]string, error) {
	var field [lengthBytes]byte
	if err := readAt(data, field[:], 0); err != nil {
		return nil, nil, err
	}
	length := binary.LittleEndian.Uint64(field[:])
	if have := size - lengthBytes; length > uint64(have) {
		return nil, nil, corrupt("the safetensors header claims %d bytes, but only %d follow", length, have)
	}
	if length > MaxSafetensorsHeader {
		return nil, nil, unsupported("the safetensors header has %d bytes, want at most %d", length, MaxSafetensorsHeader)
	}
	text := make([]byte, length)
	if err := readAt(data, text, lengthBytes); err != nil {
		return nil, nil, err
	}
	tensors, metadata, err := decodeSafetensorsHeader(text)
	if err != nil {
		return nil, nil, err
	}
	base := lengthBytes + int64(length)
	entries := make([]Entry, len(tensors))
	for i, t := range tensors {
		if entries[i], err = t.entry(base, size-base); err != nil {
			return nil, nil, inEntry(t.name, err)
		}
	}
	return entries, metadata, checkCoverage(tensors, size-base)
}

// entry checks t against data of the given size, which starts at base.
func (t tensorInfo) entry(base, size int64) (e Entry, err error) {
	e = Entry{Name: t.name, Shape: t.Shape}
	for d, code := range safetensorsCodes {
		if code == t.DType {
			e.DType = d
		}
	}
	if !e.DType.Valid() {
		known := strings.Join(slices.Sorted(maps.Values(safetensorsCodes)), ", ")
		return e, unsupported("dtype %.40q, want one of %s", t.DType, known)
	}
	if e.size, err = byteSize(e.DType, e.Shape, corrupt); err != nil {
		return e, err
	}
	need, err := packedSize(e.DType, e.size, corrupt)
	if err != nil {
		return e, err
	}
	if len(t.Offsets) != 2 {
		return e, corrupt("data_offsets has %d numbers, want 2", len(t.Offsets))
	}
	begin, end := t.Offsets[0], t.Offsets[1]
	switch {
	case begin > end || end > size:
		return e, corrupt("data_offsets is %v, want a range within the %d bytes that follow the header", t.Offsets, size)
	case end-begin != need:
		return e, corrupt("shape %v of %v needs %d bytes, but data_offsets %v spans %d", e.Shape, e.DType, need, t.Offsets, end-begin)
	}
	e.offset, e.nibbles, e.swapped = base+begin, e.DType.Packed(), hostIsBigEndian && e.DType.Size() > 1
	return e, nil
}

// packedSize returns the bytes on disk of an array that takes size in memory.
func packedSize(t dtype.DType, size int64, refuse func(string, ...any) error) (int64, error) {
	if !t.Packed() {
		return size, nil
	}
	if size%2 != 0 {
		return 0, refuse("%d elements of %v do not fill whole bytes, want an even number", size, t)
	}
	return size / 2, nil
}

// checkCoverage requires each byte of the data to belong to exactly one
// tensor, as the format does. It reorders tensors.
func checkCoverage(tensors []tensorInfo, size int64) error {
	slices.SortStableFunc(tensors, func(a, b tensorInfo) int { return slices.Compare(a.Offsets, b.Offsets) })
	var end int64
	for i, t := range tensors {
		switch begin := t.Offsets[0]; {
		case begin < end:
			return inEntry(t.name, corrupt("data_offsets %v overlaps %v of entry %.200q", t.Offsets, tensors[i-1].Offsets, tensors[i-1].name))
		case begin > end:
			return inEntry(t.name, corrupt("data_offsets %v leaves a gap, want it to begin at %d", t.Offsets, end))
		}
		end = t.Offsets[1]
	}
	if end != size {
		return corrupt("the tensors take %d bytes, but %d follow the header", end, size)
	}
	return nil
}

// planSafetensors returns all bytes before the data, and the order of the
// data. The header keeps the order of sources.
//
// The format allows no gaps, so only the order can align tensors for readers that map
// the file. Those that fill whole multiples of Alignment come first, and so start on one.
// Of the rest the widest types lead, which aligns every element, and of those the largest.
func planSafetensors(sources []Source, metadata map[string]string) (header []byte, order []int, err error) {
	order = make([]int, len(sources))
	for i := range order {
		order[i] = i
	}
	ranks := lists.Map(sources, func(s Source) []int64 {
		if size := s.size(); size%Alignment != 0 || s.DType.Packed() {
			return []int64{1, -int64(s.DType.Size()), -size}
		}
		return nil
	})
	slices.SortStableFunc(order, func(a, b int) int { return slices.Compare(ranks[a], ranks[b]) })
	tensors := make([]tensorInfo, len(sources))
	var end int64
	for _, i := range order {
		s := &sources[i]
		size, err := packedSize(s.DType, s.size(), unsupported)
		if err != nil {
			return nil, nil, inEntry(s.Name, err)
		}
		if size > math.MaxInt64-end {
			return nil, nil, unsupported("the arrays' sizes overflow, want fewer than 2^63 bytes in all")
		}
		tensors[i] = tensorInfo{s.Name, safetensorsCodes[s.DType], append([]int64{}, s.Shape...), []int64{end, end + size}}
		end += size
	}

	var pairs []string
	add := func(key string, value any) {
		// Strings, integers and collections of them always marshal.
		k, _ := json.Marshal(key)
		v, _ := json.Marshal(value)
		pairs = append(pairs, fmt.Sprintf("%s:%s", k, v))
	}
	if len(metadata) > 0 {
		add(metadataKey, metadata)
	}
	for _, t := range tensors {
		add(t.name, t)
	}
	text := "{" + strings.Join(pairs, ",") + "}"
	text += strings.Repeat(" ", -(lengthBytes+len(text))&(Alignment-1))
	if len(text) > MaxSafetensorsHeader {
		return nil, nil, unsupported("the header would have %d bytes, want at most %d", len(text), MaxSafetensorsHeader)
	}
	return append(binary.LittleEndian.AppendUint64(nil, uint64(len(text))), text...), order, nil
}

func writeSafetensors(w io.Writer, header []byte, sources []Source, order []int) error {
	if _, err := w.Write(header); err != nil {
		return err
	}
	for _, i := range order {
		s, out := &sources[i], w
		if s.DType.Packed() {
			out = &nibbleWriter{w: w}
		}
		if err := s.stream(out); err != nil {
			return inEntry(s.Name, err)
		}
	}
	return nil
}
