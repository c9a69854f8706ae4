package hlo

// The steps of the CPU plugin's serialized executable that involve other devices are its
// collectives and its partition and replica ids. This file puts a custom call in the place of
// each. The machine code stays as it is, and can then be loaded onto any number of devices.

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"slices"

	"goarray/goarray/dtype"
	"goarray/goarray/internal/hlo/field"
	"goarray/goarray/internal/protobuf"
)

// JointKind says what a [Joint] does.
type JointKind int

// The kinds. All-to-all has a buffer for each member of a group; the others treat each buffer alike.
const (
	PartitionID JointKind = iota
	ReplicaID
	AllReduce
	ReduceScatter
	AllGather
	AllToAll
	Permute
	// Prepare involves no other device. It comes before any step uses its results, which are the
	// large allocations that collectives write to, and must leave their contents alone.
	Prepare
)

// Joint is a step that involves other devices, which it names by their positions, replica-major.
type Joint struct {
	Kind JointKind
	// Groups lists the devices that work together, each in the order of its parts.
	Groups [][]int
	// Pairs has the sources and the targets of a Permute, as indexes in a group.
	Pairs [][2]int
	// Reduction is "sum", "prod", "min" or "max".
	Reduction string
	// Sources are the custom call's operands, and Targets its first results.
	Sources, Targets []Buffer
}

// Buffer is the memory of one operand or result.
type Buffer struct {
	DType dtype.DType // known only for the types that are reduced
	Size  int64       // in bytes
}

// reducedTypes has the types in which the plugin reduces, by their names in XLA. It widens the others first.
var reducedTypes = map[string]dtype.DType{
	"pred": dtype.Bool, "s8": dtype.Int8, "s16": dtype.Int16, "s32": dtype.Int32, "s64": dtype.Int64,
	"u8": dtype.Uint8, "u16": dtype.Uint16, "u32": dtype.Uint32, "u64": dtype.Uint64,
	"f16": dtype.Float16, "bf16": dtype.BFloat16, "f32": dtype.Float32, "f64": dtype.Float64, "c64": dtype.Complex64, "c128": dtype.Complex128,
}

// Detach returns an executable that calls target in the place of each joint, with the MLIR
// dictionary that attributes gives for its index.
//
// The plugin runs steps in any order that their buffers allow, which may differ from device to
// device. So the call of every collective has one more result, the same byte for all, which it must
// leave alone. That puts them in one order, together with the loops and branches that hold some.
func Detach(executable []byte, replicas, partitions int, target string, attributes func(joint int) string) ([]byte, []Joint, error) {
	sequence := message(executable).Child(field.StoredCode).Child(field.CodeThunks)
	if sequence == nil {
		return nil, nil, errors.New("the plugin's compiled code does not list its steps")
	}
	d := detaching{replicas: replicas, partitions: partitions, target: target, attributes: attributes, written: map[int64]int64{}}
	if changed := d.sequence(sequence); changed != nil {
		executable = replace(executable, []protobuf.Number{field.StoredCode, field.CodeThunks}, d.prepared(changed))
	}
	return executable, d.joints, d.err
}

type detaching struct {
	replicas, partitions int
	target               string
	attributes           func(joint int) string
	baton                message         // the byte that orders the collectives
	written              map[int64]int64 // by allocation, the end of what collectives write there
	joints               []Joint
	err                  error
}

// sequence returns nil if there is no joint in it.
func (d *detaching) sequence(sequence message) message {
	return sequence.Rewrite(field.SequenceThunks, func(t message) []message {
		if collective := t.Child(field.ThunkCollective); collective != nil {
			return d.collective(t, collective)
		}
		for kind, number := range [...]protobuf.Number{PartitionID: field.ThunkPartitionID, ReplicaID: field.ThunkReplicaID} {
			if id := t.Child(number); id != nil {
				return d.call(t, Joint{Kind: JointKind(kind)}, message{}.AddBytes(field.BuffersTargets, asBytes(id.Child(field.IDBuffer))))
			}
		}
		var changed message
		for _, path := range nestedSequences {
			if next := t.Rewrite(path[0], func(body message) []message {
				return protobuf.Changed(body.Rewrite(path[1], func(inner message) []message { return protobuf.Changed(d.sequence(inner)) }))
			}); next != nil {
				t, changed = next, next
			}
		}
		return protobuf.Changed(changed)
	})
}

func (d *detaching) collective(t, collective message) []message {
	j := Joint{Groups: d.groups(collective.Child(field.CollectiveParameters))}
	has := func(number protobuf.Number) bool { return collective.Child(number) != nil }
	switch {
	case has(field.CollectiveReduce):
		j.Kind, j.Reduction = AllReduce, collective.Child(field.CollectiveReduce).Text(field.ReductionKind)
	case has(field.CollectiveScatter):
		j.Kind, j.Reduction = ReduceScatter, collective.Child(field.CollectiveScatter).Text(field.ReductionKind)
	case has(field.CollectiveGather):
		j.Kind = AllGather
	case has(field.CollectiveToAll):
		j.Kind = AllToAll
	case has(field.CollectivePairs):
		j.Kind = Permute
		for pair := range collective.Child(field.CollectivePairs).Children(field.ListItems) {
			j.Pairs = append(j.Pairs, [2]int{int(pair.Int(field.PairSource)), int(pair.Int(field.PairTarget))})
		}
	default:
		d.err = fmt.Errorf("the compiled code has a collective of the unknown kind %q", t.Text(field.ThunkKind))
	}
	var buffers message
	read := func(side protobuf.Number) (list []Buffer) {
		for buffer := range collective.Child(field.CollectiveBuffers).Children(side) {
			slice := buffer.Child(field.BufferSlice)
			b := Buffer{Size: slice.Int(field.BufferSize)}
			if code := buffer.Child(field.BufferShape).Int(field.ShapeElementType); code >= 0 && code < int64(len(typeNames)) {
				b.DType = reducedTypes[typeNames[code]]
			}
			if at := slice.Int(field.BufferAllocation); side == field.BuffersTargets {
				d.written[at] = max(d.written[at], slice.Int(field.BufferOffset)+b.Size)
			}
			if d.baton == nil && side == field.BuffersTargets && b.Size > 0 {
				d.baton = asBytes(slice.Without(field.BufferSize).AddInts(field.BufferSize, 1))
			}
			list, buffers = append(list, b), buffers.AddBytes(side, asBytes(slice))
		}
		return list
	}
	j.Sources, j.Targets = read(field.BuffersSources), read(field.BuffersTargets)
	if d.baton != nil { // or else this one moves nothing
		buffers = buffers.AddBytes(field.BuffersTargets, d.baton)
	}
	return d.call(t, j, buffers)
}

// minPrepared is the size from which an allocation is worth a Prepare.
const minPrepared = 8 << 20

// prepared puts a Prepare before the steps of the outermost sequence, if there is anything for it.
func (d *detaching) prepared(sequence message) message {
	var buffers message
	for _, at := range slices.Sorted(maps.Keys(d.written)) {
		if end := d.written[at]; end >= minPrepared {
			buffers = buffers.AddBytes(field.BuffersTargets, asBytes(message{}.AddInts(field.BufferSize, end).AddInts(field.BufferAllocation, at)))
		}
	}
	if buffers == nil {
		return sequence
	}
	first := d.call(sequence.Child(field.SequenceThunks), Joint{Kind: Prepare}, buffers)[0]
	made := append(message{}.AddBytes(field.SequenceThunks, first), sequence.Without(field.SequenceResources)...)
	for resource := range sequence.Children(field.SequenceResources) { // which names its users by their positions
		moved := resource.Without(field.ResourceUsers)
		for _, user := range resource.Ints(field.ResourceUsers) {
			moved = moved.AddInts(field.ResourceUsers, user+1)
		}
		made = made.AddBytes(field.SequenceResources, moved)
	}
	return made
}

func (d *detaching) call(t message, j Joint, buffers message) []message {
	body := customCall(d.target, d.attributes(len(d.joints))).AddBytes(field.CustomBuffers, buffers)
	d.joints = append(d.joints, j)
	return []message{message{}.AddBytes(field.ThunkKind, []byte("custom-call")).
		AddBytes(field.ThunkInfo, t.Child(field.ThunkInfo)).AddBytes(field.ThunkCustom, body)}
}

// asBytes gives a slice of an allocation the shape of its bytes.
func asBytes(slice message) message {
	shape := message{}.AddInts(field.ShapeElementType, field.ByteType).AddInts(field.ShapeDimensions, slice.Int(field.BufferSize)).
		AddBytes(field.ShapeLayout, message{}.AddInts(field.LayoutMinorToMajor, 0)).AddBool(field.ShapeIsDynamic, false)
	return message{}.AddBytes(field.BufferShape, shape).AddBytes(field.BufferSlice, slice)
}

// groups reads replica_groups, whose numbers are those of replicas, of partitions or of devices.
func (d *detaching) groups(parameters message) (groups [][]int) {
	global := parameters.Child(field.ParametersGlobalIDs)
	// The number n stands for width devices from n*step on, and the groups repeat at distances of shift.
	numbers, step, width, repeats, shift := d.replicas, d.partitions, 1, d.partitions, 1
	switch {
	case parameters.Int(field.ParametersChannel) == 0: // across replicas, in each partition
	case global.Int(field.OptionalPresent) == 0: // across partitions, in each replica
		numbers, step, repeats, shift = d.partitions, 1, d.replicas, d.partitions
	case global.Int(field.OptionalValue) == 0: // across replicas, with all their partitions
		width, repeats = d.partitions, 1
	default:
		numbers, step, repeats = d.replicas*d.partitions, 1, 1
	}
	var listed [][]int64
	for group := range parameters.Children(field.ParametersGroups) {
		listed = append(listed, group.Ints(field.ListItems))
	}
	if len(listed) == 0 {
		listed = make([][]int64, 1)
		for n := range numbers {
			listed[0] = append(listed[0], int64(n))
		}
	}
	for repeat := range repeats {
		for _, group := range listed {
			var positions []int
			for _, n := range group {
				for i := range width {
					positions = append(positions, repeat*shift+int(n)*step+i)
				}
			}
			groups = append(groups, positions)
		}
	}
	all := slices.Sorted(slices.Values(slices.Concat(groups...)))
	if n := d.replicas * d.partitions; len(all) != n || all[0] != 0 || all[n-1] != n-1 || len(slices.Compact(all)) != n {
		d.err = fmt.Errorf("a collective has the groups %v; want each of the %d devices once", listed, n)
	}
	return groups
}

// Essence is a digest of what a serialized executable of the CPU plugin computes. It leaves out
// names and source locations.
func Essence(executable []byte) [sha256.Size]byte {
	module, hash := message(executable).Child(field.StoredCode).Child(field.CodeModule).Child(field.WrappedModule), sha256.New()
	for _, part := range []protobuf.Number{field.ModuleResultSharding, field.ModuleParameterShardings} {
		for sharding := range module.Children(part) {
			hash.Write(sharding)
		}
	}
	for computation := range module.Children(field.ModuleComputations) {
		fmt.Fprint(hash, computation.Int(field.ComputationRoot))
		for instruction := range computation.Children(field.ComputationInstructions) {
			isCall := instruction.Text(field.InstructionOpcode) == "custom-call"
			for f := range instruction.Fields() {
				switch f.Number {
				case field.InstructionName, field.InstructionMetadata, field.InstructionFrontend:
				case field.InstructionConfig: // that of any other says how threads share it
					if isCall {
						hash.Write(f.Encoded)
					}
				default:
					hash.Write(f.Encoded)
				}
			}
		}
	}
	return [sha256.Size]byte(hash.Sum(nil))
}
