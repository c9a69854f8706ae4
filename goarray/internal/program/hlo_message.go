package program

import (
	"iter"
	"slices"

	"google.golang.org/protobuf/encoding/protowire"
)

// Field numbers, from XLA's hlo.proto and xla_data.proto.
const (
	moduleName         = 1
	moduleEntryName    = 2
	moduleComputations = 3
	moduleShape        = 4
	moduleEntryID      = 6
	moduleAliases      = 8
	moduleDonors       = 18
	moduleFrontend     = 19
	modulePayloads     = 22

	computationInstructions = 2
	computationID           = 5

	instructionName           = 1
	instructionOpcode         = 2
	instructionShape          = 3
	instructionLiteral        = 8
	instructionTarget         = 28
	instructionID             = 35
	instructionOperands       = 36
	instructionSharding       = 40
	instructionConfig         = 43
	instructionGroups         = 49
	instructionFrontend       = 68
	instructionComparisonType = 72
	instructionAccuracy       = 91
	instructionIotaGroups     = 92
	instructionMeshGroups     = 93
	instructionSparsity       = 98
	instructionConfigPayload  = 99
	instructionDynamicRoot    = 100
	instructionBlockScaling   = 101
	instructionOrder          = 102

	shapeElementType = 2
	shapeDimensions  = 3
	shapeElements    = 4
	shapeLayout      = 5
	shapeIsDynamic   = 6

	shardingType  = 1
	shardingTiled = 3 // a value of that field

	signatureParameters = 1
	signatureResult     = 2

	aliasParameter = 2
	donorParameter = 1
	aliasElement   = 3
	donorElement   = 2

	// The only field of each message that wraps a list or a map, and those of a map's entry.
	listItems  = 1
	entryKey   = 1
	entryValue = 2
)

// message is an encoded protocol buffer. It is decoded each time it is asked
// for a field, which costs nothing for the bytes of a large constant.
type message struct {
	*failure
	data []byte
}

type field struct {
	number  protowire.Number
	wire    protowire.Type
	integer uint64
	message        // the content, if it has a length
	encoded []byte // the whole field
}

func (m message) fields() iter.Seq[field] {
	return func(yield func(field) bool) {
		for data := m.data; len(data) > 0 && m.err == nil; {
			f := field{message: message{failure: m.failure}}
			var tag, size int
			f.number, f.wire, tag = protowire.ConsumeTag(data)
			switch {
			case tag < 0:
				size = tag
			case f.wire == protowire.VarintType:
				f.integer, size = protowire.ConsumeVarint(data[tag:])
			case f.wire == protowire.BytesType:
				f.data, size = protowire.ConsumeBytes(data[tag:])
			case f.wire == protowire.Fixed32Type || f.wire == protowire.Fixed64Type:
				size = protowire.ConsumeFieldValue(f.number, f.wire, data[tag:])
			default:
				size = -1
			}
			if size < 0 {
				m.fail("a field is malformed or cut short")
				return
			}
			if f.encoded, data = data[:tag+size], data[tag+size:]; !yield(f) {
				return
			}
		}
	}
}

// all yields the items of a repeated message.
func (m message) all(number protowire.Number) iter.Seq[message] {
	return func(yield func(message) bool) {
		for f := range m.fields() {
			if f.number == number && !yield(f.message) {
				return
			}
		}
	}
}

// get returns the last field of that number, or an empty one numbered 0.
func (m message) get(number protowire.Number) field {
	last := field{message: message{failure: m.failure}}
	for f := range m.fields() {
		if f.number == number {
			last = f
		}
	}
	return last
}

func (m message) text(number protowire.Number) string { return string(m.get(number).data) }
func (m message) int(number protowire.Number) int64   { return int64(m.get(number).integer) }

// ints returns a repeated integer, packed or not.
func (m message) ints(number protowire.Number) (values []int64) {
	for f := range m.fields() {
		if f.number != number {
			continue
		}
		if f.wire == protowire.VarintType {
			values = append(values, int64(f.integer))
		}
		for data := f.data; len(data) > 0; {
			v, size := protowire.ConsumeVarint(data)
			if size < 0 {
				m.fail("a list of integers is cut short")
				return nil
			}
			values, data = append(values, int64(v)), data[size:]
		}
	}
	return values
}

// without returns a copy of the encoding that lacks the given fields.
func (m message) without(numbers ...protowire.Number) (out []byte) {
	for f := range m.fields() {
		if !slices.Contains(numbers, f.number) {
			out = append(out, f.encoded...)
		}
	}
	return out
}

// rewrite replaces each field of a number with the fields that edit returns for
// it, where nil keeps it. It returns nil if all were kept.
func (m message) rewrite(number protowire.Number, edit func(message) [][]byte) []byte {
	var out []byte
	copied, at := 0, 0
	for f := range m.fields() {
		if f.number == number {
			if contents := edit(f.message); contents != nil {
				out, copied = append(out, m.data[copied:at]...), at+len(f.encoded)
				for _, content := range contents {
					out = appendBytes(out, number, content)
				}
			}
		}
		at += len(f.encoded)
	}
	if copied == 0 {
		return nil
	}
	return append(out, m.data[copied:]...)
}

func appendBytes(out []byte, number protowire.Number, content []byte) []byte {
	return protowire.AppendBytes(protowire.AppendTag(out, number, protowire.BytesType), content)
}

func appendInts(out []byte, number protowire.Number, values ...int64) []byte {
	for _, v := range values {
		out = protowire.AppendVarint(protowire.AppendTag(out, number, protowire.VarintType), uint64(v))
	}
	return out
}
