package hlo

import (
	"fmt"
	"maps"
	"math"
	"slices"

	"google.golang.org/protobuf/encoding/protowire"
)

// Options is the part of CompileOptionsProto that the runtime sets.
type Options struct {
	Replicas, Partitions int
	// DeviceIDs has one id for each partition of each replica, replica-major.
	DeviceIDs []int
	Shardy    bool
	// OpenParameters and OpenResults tell, for each, whether the compiler picks its
	// sharding.
	OpenParameters, OpenResults []bool
	// Tupled makes the parameters the elements of one tuple.
	Tupled bool
	// AutoSPMD asks for a search for shardings, on a mesh if one is given.
	AutoSPMD                   bool
	AutoMeshShape, AutoMeshIDs []int64
	Layouts                    *Layouts // or nil
	// Overrides holds XLA flags; each value is a string, bool, int, int64 or float64.
	Overrides map[string]any
}

// message is a protocol buffer being written.
type message []byte

func (m message) varint(field protowire.Number, value int64) message {
	return protowire.AppendVarint(protowire.AppendTag(m, field, protowire.VarintType), uint64(value))
}

func (m message) flag(field protowire.Number, value bool) message {
	return m.varint(field, int64(protowire.EncodeBool(value)))
}

func (m message) bytes(field protowire.Number, value []byte) message {
	return protowire.AppendBytes(protowire.AppendTag(m, field, protowire.BytesType), value)
}

// Encode returns the serialized CompileOptionsProto. It always holds the counts
// and never debug_options: a plugin aborts on the one missing or the other empty.
func (o Options) Encode() ([]byte, error) {
	assignment := message{}.varint(1, int64(o.Replicas)).varint(2, int64(o.Partitions))
	for partition := range o.Partitions {
		var ids message
		for replica := range o.Replicas {
			ids = ids.varint(1, int64(o.DeviceIDs[replica*o.Partitions+partition]))
		}
		assignment = assignment.bytes(3, ids)
	}
	build := message{}.
		varint(1, -1). // device_ordinal: the assignment decides
		varint(4, int64(o.Replicas)).
		varint(5, int64(o.Partitions)).
		flag(6, o.Partitions > 1). // use_spmd_partitioning
		bytes(9, assignment).
		flag(19, o.Shardy)
	for _, open := range o.OpenResults {
		build = build.flag(12, open)
	}
	for _, open := range o.OpenParameters {
		build = build.flag(18, open)
	}
	if o.AutoSPMD {
		build = build.flag(7, true)
		for _, size := range o.AutoMeshShape {
			build = build.varint(16, size)
		}
		for _, id := range o.AutoMeshIDs {
			build = build.varint(17, id)
		}
	}
	flags, err := o.EncodeFlags()
	return slices.Concat(message{}.bytes(3, build), o.Layouts.encode(o.Tupled), flags), err
}

// EncodeFlags returns the part of Encode that holds on any devices. Appending it to
// other encoded options sets it there.
func (o Options) EncodeFlags() ([]byte, error) {
	var all message
	if o.Tupled {
		all = all.flag(2, true)
	}
	for _, name := range slices.Sorted(maps.Keys(o.Overrides)) {
		var value message
		switch v := o.Overrides[name].(type) {
		case string:
			value = value.bytes(1, []byte(v))
		case bool:
			value = value.flag(2, v)
		case int:
			value = value.varint(3, int64(v))
		case int64:
			value = value.varint(3, v)
		case float64:
			value = protowire.AppendFixed64(protowire.AppendTag(value, 4, protowire.Fixed64Type), math.Float64bits(v))
		default:
			return nil, fmt.Errorf("compiler option %q is %#v; want a string, bool, integer or float", name, v)
		}
		all = all.bytes(7, message{}.bytes(1, []byte(name)).bytes(2, value))
	}
	return all, nil
}
