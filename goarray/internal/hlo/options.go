package hlo

import (
	"fmt"
	"maps"
	"math"
	"slices"

	"google.golang.org/protobuf/encoding/protowire"

	"goarray/goarray/internal/hlo/field"
	"goarray/goarray/internal/protobuf"
)

// Options is the part of CompileOptionsProto that the runtime sets.
type Options struct {
	Replicas, Partitions int
	// DeviceIDs has one id for each partition of each replica, replica-major. With only one,
	// the CPU plugin compiles for all the same, and its result is good only for serializing.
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

type message = protobuf.Message

// Encode returns the serialized CompileOptionsProto. It always holds the counts
// and never debug_options: a plugin aborts on the one missing or the other empty.
func (o Options) Encode() ([]byte, error) {
	replicas, partitions := o.Replicas, o.Partitions
	if len(o.DeviceIDs) == 1 {
		replicas, partitions = 1, 1
	}
	assignment := message{}.AddInts(field.AssignmentReplicas, int64(replicas)).AddInts(field.AssignmentPartitions, int64(partitions))
	for partition := range partitions {
		var ids message
		for replica := range replicas {
			ids = ids.AddInts(field.ListItems, int64(o.DeviceIDs[replica*partitions+partition]))
		}
		assignment = assignment.AddBytes(field.AssignmentDevices, ids)
	}
	build := message{}.
		AddInts(field.BuildOrdinal, -1). // the assignment decides
		AddInts(field.BuildReplicas, int64(o.Replicas)).
		AddInts(field.BuildPartitions, int64(o.Partitions)).
		AddBool(field.BuildSPMD, o.Partitions > 1).
		AddBytes(field.BuildAssignment, assignment).
		AddBool(field.BuildShardy, o.Shardy)
	for _, open := range o.OpenResults {
		build = build.AddBool(field.BuildOpenResults, open)
	}
	for _, open := range o.OpenParameters {
		build = build.AddBool(field.BuildOpenParameters, open)
	}
	if o.AutoSPMD {
		build = build.AddBool(field.BuildAutoSPMD, true)
		for _, size := range o.AutoMeshShape {
			build = build.AddInts(field.BuildMeshShape, size)
		}
		for _, id := range o.AutoMeshIDs {
			build = build.AddInts(field.BuildMeshIDs, id)
		}
	}
	flags, err := o.EncodeFlags()
	return slices.Concat(message{}.AddBytes(field.OptionsBuild, build), o.Layouts.encode(o.Tupled), flags), err
}

// EncodeFlags returns the part of Encode that holds on any devices. Appending it to
// other encoded options sets it there.
func (o Options) EncodeFlags() ([]byte, error) {
	var all message
	if o.Tupled {
		all = all.AddBool(field.OptionsTupled, true)
	}
	for _, name := range slices.Sorted(maps.Keys(o.Overrides)) {
		var value message
		switch v := o.Overrides[name].(type) {
		case string:
			value = value.AddBytes(field.OverrideString, []byte(v))
		case bool:
			value = value.AddBool(field.OverrideBool, v)
		case int:
			value = value.AddInts(field.OverrideInt, int64(v))
		case int64:
			value = value.AddInts(field.OverrideInt, v)
		case float64:
			value = protowire.AppendFixed64(protowire.AppendTag(value, field.OverrideDouble, protowire.Fixed64Type), math.Float64bits(v))
		default:
			return nil, fmt.Errorf("compiler option %q is %#v; want a string, bool, integer or float", name, v)
		}
		all = all.AddBytes(field.OptionsOverrides, message{}.AddBytes(field.EntryKey, []byte(name)).AddBytes(field.EntryValue, value))
	}
	return all, nil
}
