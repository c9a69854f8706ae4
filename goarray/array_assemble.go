package goarray

import (
	"errors"
	"slices"

	"goarray/goarray/internal/fault"
	"goarray/goarray/sharding"
)

// Shard is the part of an array that one device holds.
type Shard struct {
	Region sharding.Region
	// Replica counts the earlier devices that hold the same tile.
	Replica int
	// Data shares the array's memory and has a lifetime of its own.
	Data *Array
}

// Shard returns the part on the device at a position of the array's sharding.
// The caller deletes its Data.
func (a *Array) Shard(position int) (Shard, error) {
	const op = "shard"
	if n := len(a.sharding.memories); position < 0 || position >= n {
		return Shard{}, fault.Invalid("%s: the position is %d; want 0 to %d", op, position, n-1)
	}
	if err := a.sharding.memories[position].device.checkAddressable(op); err != nil {
		return Shard{}, err
	}
	region := a.region(position)
	part, err := newSpec(op, a.dtype, region.Extent, a.sharding.memories[position].whole)
	if err != nil {
		return Shard{}, err
	}
	data, err := build(op, part, a.order, a.committed, func(shards shardList) error {
		a.mu.Lock()
		defer a.mu.Unlock()
		if a.state != stateLive {
			return a.goneLocked(op)
		}
		shards[0] = a.shards[a.sharding.index(position)].retain()
		return nil
	})
	if err != nil {
		return Shard{}, err
	}
	region = sharding.Region{Origin: slices.Clone(region.Origin), Extent: slices.Clone(region.Extent)}
	return Shard{Region: region, Replica: a.geometry.ReplicaOf[position], Data: data}, nil
}

// Assemble makes one array of parts, one on each addressable device of the placement,
// in any order. It shares their memory, and does not check that replicas agree.
func Assemble(d DType, shape []int64, to Placement, parts ...*Array) (*Array, error) {
	const op = "assemble"
	for i, part := range parts {
		if part == nil {
			return nil, fault.Invalid("%s: array %d is nil", op, i)
		}
		if n := len(part.sharding.memories); n != 1 {
			return nil, fault.Invalid("%s: array %d has %d shards; want single-device arrays", op, i, n)
		}
	}
	return regroup(op, d, shape, to, parts, slices.Equal)
}

// Rewrap returns an array on the same memory with another shape and placement.
// Each device keeps its bytes, so it needs a shard of as many elements as before;
// the devices may be listed in another order.
func (a *Array) Rewrap(shape []int64, to Placement) (*Array, error) {
	return regroup("rewrap", a.dtype, shape, to, []*Array{a}, func(have, want []int64) bool {
		return elements(have) == elements(want)
	})
}

// regroup gives each device of a placement the shard that parts have on it.
func regroup(op string, d DType, shape []int64, to Placement, parts []*Array, fits func(have, want []int64) bool) (*Array, error) {
	want, committed, err := anySpec(op, d, shape, to)
	if err != nil {
		return nil, err
	}
	return build(op, want, nil, committed, func(shards shardList) error {
		at, count := want.sharding.positions(), 0
		for _, part := range parts {
			count += len(part.sharding.addressable())
		}
		if count != len(shards) {
			return fault.Invalid("%s: got %d shards; want %d, one for each addressable device of %s", op, count, len(shards), want.sharding)
		}
		for _, part := range parts {
			if err := want.take(op, part, at, shards, fits); err != nil {
				return err
			}
		}
		return nil
	})
}

// take puts each of part's shards at its memory's position in shards.
func (s spec) take(op string, part *Array, at map[*Memory]int, shards shardList, fits func(have, want []int64) bool) error {
	if part.dtype != s.dtype {
		return fault.Mistyped("%s: a shard is %s; want the dtype %s", op, part.typeString(), s.dtype)
	}
	if part.client() != s.client() {
		return fault.Invalid("%s: the shard on %s belongs to another client than the sharding", op, part.sharding)
	}
	if have, want := part.sharding.MemoryKind(), s.sharding.MemoryKind(); have != want {
		return fault.Invalid("%s: a shard has the memory kind %q, but the sharding has %q", op, have, want)
	}
	source, err := part.acquire(op, localShards, nil)
	if err != nil {
		return err
	}
	defer source.release()
	for j, shard := range source {
		device := shard.memory.device
		i, found := at[shard.memory]
		j = part.sharding.position(j)
		switch {
		case !found:
			return fault.Invalid("%s: a shard is on %s, which is not a device of %s", op, device, s.sharding)
		case shards[s.sharding.index(i)] != nil:
			return fault.Invalid("%s: two shards are on %s; want distinct devices", op, device)
		case !fits(part.region(j).Extent, s.region(i).Extent):
			return fault.Invalid("%s: the shard on %s has the shape %v; want %v, its part of %v",
				op, device, part.region(j).Extent, s.region(i).Extent, s.geometry.Shape)
		}
		shards[s.sharding.index(i)] = shard.retain()
	}
	return nil
}

// ReplaceWith makes a an alias of other, which must have the same type, shape,
// placement and commitment. Only it, [Array.CompareAndReplace], [Array.WriteRaw] and
// [Executable.Update] change an array's values; views taken earlier keep the old ones.
func (a *Array) ReplaceWith(other *Array) error { return a.replace(other, nil) }

// CompareAndReplace is [Array.ReplaceWith], unless a has changed since old was cloned from it.
// It reports whether it has replaced a.
func (a *Array) CompareAndReplace(old, other *Array) (bool, error) {
	if old == nil {
		return false, fault.Invalid("replace: the old array is nil; want a clone of the one replaced")
	}
	expected, err := old.acquire("replace", storedShards, shardList{})
	if err != nil {
		return false, err
	}
	defer expected.release()
	if err = a.replace(other, expected); errors.Is(err, errOvertaken) {
		return false, nil
	}
	return err == nil, err
}

func (a *Array) replace(other *Array, expected shardList) error {
	const op = "replace"
	switch {
	case other == nil || a == other:
		return fault.Invalid("%s: want another array than the one replaced", op)
	case a.dtype != other.dtype || !slices.Equal(a.geometry.Shape, other.geometry.Shape):
		return fault.Invalid("%s: cannot replace %s with %s; want the same dtype and shape", op, a.typeString(), other.typeString())
	case a.client() != other.client():
		return fault.Invalid("%s: the arrays belong to different clients", op)
	case !a.identical(other.spec):
		return fault.Invalid("%s: cannot replace an array on %s with one on %s; want the same sharding", op, a.sharding, other.sharding)
	case !slices.Equal(a.order, other.order):
		return fault.Invalid("%s: the layouts are %s and %s; want the same", op, a.Layout(), other.Layout())
	case a.committed != other.committed:
		return fault.Invalid("%s: only one of the arrays is committed; want both or neither", op)
	}
	shards, err := other.acquire(op, storedShards, nil)
	if err != nil {
		return err
	}
	var host *hostCopy
	a.mu.Lock()
	switch {
	case a.state != stateLive:
		err = a.goneLocked(op)
	case expected != nil && !slices.Equal(a.shards, expected):
		err = errOvertaken
	default:
		shards, a.shards = a.shards, shards
		host, a.host = a.host, nil
	}
	a.mu.Unlock()
	host.release()
	shards.release()
	return err
}
