package goarray

// An array whose sharding has devices of other processes holds only the shards of
// this one, row-major and in the sharding's order. Code that is not written for that
// cannot get at them: build refuses such an array, and acquire does unless
// local replicas make it whole.

import (
	"context"
	"slices"

	"goarray/goarray/sharding"
)

// localPart lists the devices of a sharding that this process can address.
type localPart struct {
	positions []int
	memories  []*Memory
}

// localPartOf returns nil if all are addressable.
func localPartOf(memories []*Memory) *localPart {
	if !slices.ContainsFunc(memories, func(m *Memory) bool { return m.device.remote }) {
		return nil
	}
	part := &localPart{}
	for position, m := range memories {
		if !m.device.remote {
			part.positions, part.memories = append(part.positions, position), append(part.memories, m)
		}
	}
	return part
}

// IsFullyAddressable reports whether all the devices belong to this process.
func (s *Sharding) IsFullyAddressable() bool { return s.local == nil }

// addressable returns the memories in which this process has shards.
func (s *Sharding) addressable() []*Memory {
	if s.local == nil {
		return s.memories
	}
	return s.local.memories
}

// position returns the place in the sharding of an array's i-th shard.
func (s *Sharding) position(i int) int {
	if s.local == nil {
		return i
	}
	return s.local.positions[i]
}

// index is the inverse of position.
func (s *Sharding) index(position int) int {
	if s.local != nil {
		position, _ = slices.BinarySearch(s.local.positions, position)
	}
	return position
}

func (s *Sharding) errNotAddressable(op string) error {
	remote := s.memories[slices.IndexFunc(s.memories, func(m *Memory) bool { return m.device.remote })].device
	return remote.errRemote(op)
}

// buildLocal is build for a fill that makes only this process's shards.
func buildLocal(op string, s spec, committed bool, fill func(shardList) error) (*Array, error) {
	return buildInOrder(op, s, nil, committed, fill)
}

// acquireLocal is acquire for the shards that this process has.
func (a *Array) acquireLocal(op string, to shardList) (shardList, error) {
	if a.sharding.local == nil {
		return a.acquire(op, to)
	}
	return a.acquireStored(op, to)
}

// localHolder returns the position of a device of this process that has a tile, or -1.
func (s spec) localHolder(tile int) int {
	for _, position := range s.layout.Holders[tile] {
		if !s.sharding.memories[position].device.remote {
			return position
		}
	}
	return -1
}

// acquireReplicasLocked lets a local replica stand in for each shard of another
// process, so that an array can be read wherever all of its values are at hand.
func (a *Array) acquireReplicasLocked(op string, to shardList) (shardList, error) {
	for t, holders := range a.layout.Holders {
		if a.localHolder(t) < 0 {
			return to, refuse(ErrInvalid, "%s: part of the array %s lies only in other processes, such as process %d; use its addressable shards, "+
				"or gather it in every process with distributed.process_allgather or a device_put to a replicated sharding",
				op, a.typeString(), a.sharding.memories[holders[0]].device.info.ProcessIndex)
		}
	}
	for position, m := range a.sharding.memories {
		if m.device.remote {
			position = a.localHolder(a.layout.TileOf[position])
		}
		to = append(to, a.shards[a.sharding.index(position)].retain())
	}
	return to, nil
}

// elsewhere takes the place of another process's shard, so that stage skips it.
var elsewhere = new(storage)

// stageLocal is stage for the shards of this process.
func stageLocal(ctx context.Context, want spec, shards shardList, fill func(tiles [][]byte) error) error {
	all := slices.Repeat(shardList{elsewhere}, len(want.sharding.memories))
	for i, shard := range shards {
		all[want.sharding.position(i)] = shard
	}
	defer func() {
		for i := range shards {
			shards[i] = all[want.sharding.position(i)]
		}
	}()
	return stage(ctx, want, all, fill)
}

// scatterLocal fills this process's shards with their parts of h, the whole value.
func scatterLocal(ctx context.Context, h *Host, want spec, shards shardList, lent *loan) error {
	if lent != nil && lent.required {
		return refuse(ErrCannotShare, "a value for the devices of several processes can only be copied")
	}
	return stageLocal(ctx, want, shards, func(tiles [][]byte) error { return want.fillTiles(ctx, tiles, h.window()) })
}

// moveAcross is reshardInto where either end has devices of other processes. It takes
// an uncommitted array as a value that every process has.
func (a *Array) moveAcross(ctx context.Context, op string, want spec, shards shardList, mode Mode) error {
	if a.committed || a.sharding.local != nil {
		return a.exchange(ctx, op, want, shards, mode)
	}
	source, err := a.acquire(op, nil)
	if err != nil {
		return err
	}
	defer source.release()
	data, release, err := hostBytes(ctx, a.spec, source)
	if err != nil {
		return err
	}
	defer release()
	return scatterLocal(ctx, &Host{DType: a.dtype, Shape: a.layout.Shape, Data: data}, want, shards, &loan{required: mode == Share})
}

// hostBytes waits for shards that are all addressable and returns their values, in
// place if it can. They stay valid until release, whatever the caller lets go of.
func hostBytes(ctx context.Context, s spec, shards shardList) (data []byte, release func(), err error) {
	if err := shards.wait(ctx); err != nil {
		return nil, nil, err
	}
	size := s.hostBytes(s.layout.Shape)
	if size == 0 {
		return nil, func() {}, nil
	}
	if s.direct() && len(s.layout.Tiles) == 1 {
		if data, err = shards[0].bytes(); err != nil {
			return nil, nil, err
		}
		return data, shards[0].retain().release, nil
	}
	block, err := s.client().allocateMapped(size)
	if err != nil {
		return nil, nil, err
	}
	if err := readRegion(ctx, s, shards, sharding.Region{Origin: make([]int64, len(s.layout.Shape)), Extent: s.layout.Shape}, block.Bytes()); err != nil {
		block.Release()
		return nil, nil, err
	}
	return block.Bytes(), block.Release, nil
}
