package goarray

import (
	"cmp"
	"context"
	"slices"

	"goarray/goarray/internal/fault"
	"goarray/goarray/internal/helper"
	"goarray/goarray/internal/quirks"
	"goarray/goarray/internal/strided"
	"goarray/goarray/sharding"
)

// reshard fills shards with the values of source, laid out as want. Both specs
// have one client, type and shape. The caller keeps its references to source.
func reshard(ctx context.Context, have spec, source shardList, want spec, shards shardList, mode Mode) error {
	sameGrid := have.sameGrid(want)
	if sameGrid && mode != ForceCopy && reuse(have, source, want, shards, mode) {
		return nil
	}
	// The plugin's copies wait for their source so that the caller need not, but
	// memory that the user lent has to be read before the call returns.
	lent := slices.ContainsFunc(source, func(s *storage) bool { return s.ownership == foreign })
	switch {
	case !source.isLaunched() && !lent && mode != Share:
		return reshardLater(have, source, want, shards, mode)
	case !quirks.CanCopy(elements(want.geometry.Shape)):
		return stage(ctx, want, shards, func([][]byte) error { return source.wait(ctx) })
	case mode == Share:
		return fault.Refuse(ErrCannotShare, "moving an array from %s to %s takes a copy", have.sharding, want.sharding)
	case sameGrid && (!want.direct() || !source.isReady() && !lent):
		return copyTiles(ctx, have, source, want, shards)
	case want.direct():
		return moveOverlaps(ctx, have, source, want, shards)
	}
	return reshardOnDevices(ctx, have, source, want, shards)
}

// reshardLater is reshard for a source that has no buffers yet, or has an error to
// pass on in place of them.
func reshardLater(have spec, source shardList, want spec, shards shardList, mode Mode) error {
	for _, s := range source {
		if err := failedFor(s.launched); err != nil {
			return err
		}
	}
	shards.release()
	p, err := want.promised(shards, source.externals().Then())
	if err == nil {
		source = source.retained()
		p.keepLater(source, source.waitLaunched, func(ctx context.Context, backings shardList) error {
			return reshard(ctx, have, source, want, backings, mode)
		})
	}
	return err
}

// reuse shares the shards that are already where they are wanted, and reports
// whether that was all of them. Memory that the user lent can still change, so
// only Alias and Share pass it on.
func reuse(have spec, source shardList, want spec, shards shardList, mode Mode) (done bool) {
	var at map[*Memory]int
	if !slices.Equal(have.sharding.memories, want.sharding.memories) {
		at = have.sharding.positions()
	}
	done = true
	for i, memory := range want.sharding.addressable() {
		to := want.sharding.position(i)
		from, found := to, true
		if at != nil {
			from, found = at[memory]
		}
		if j := have.sharding.index(from); found && have.geometry.TileOf[from] == want.geometry.TileOf[to] && (source[j].ownership != foreign || mode.shares()) {
			shards[i] = source[j].retain()
		} else {
			done = false
		}
	}
	return done
}

// copyTiles has the plugin copy whole tiles, between specs with one grid, to the
// shards that are still nil. Replicas take turns as the source.
func copyTiles(ctx context.Context, have spec, source shardList, want spec, shards shardList) (err error) {
	for i, memory := range want.sharding.memories {
		if shards[i] != nil {
			continue
		}
		holders := have.geometry.Holders[want.geometry.TileOf[i]]
		from := source[holders[want.geometry.ReplicaOf[i]%len(holders)]]
		if shards[i], err = from.copyTo(ctx, memory, want.dtype, want.region(i).Extent); err != nil {
			return err
		}
	}
	return nil
}

// copyTo has the plugin copy a shard, of that type and shape, to another memory.
func (s *storage) copyTo(ctx context.Context, m *Memory, d DType, shape []int64) (*storage, error) {
	if err := s.launched.Wait(ctx); err != nil {
		return nil, err
	}
	if err := m.checkRoom(s.Size); err != nil {
		return nil, err
	}
	m.device.client.countBytes(deviceToDevice, s.Size)
	buffer, err := s.buffer.CopyToMemory(m.handle)
	if err != nil {
		return nil, err
	}
	shard, err := newShard(buffer, m, d, shape, exclusive)
	if err != nil {
		return nil, err
	}
	read, borrowed := cmp.Or(s.backing, s), shardList{s}.holdLoans()
	read.copies.Add(1)
	return shard.track(func() {
		read.copies.Add(-1)
		borrowed.release()
	})
}

// moveOverlaps makes the shards that are still nil by copying, in host memory,
// the parts where a source tile overlaps a wanted one.
func moveOverlaps(ctx context.Context, have spec, source shardList, want spec, shards shardList) error {
	moves, err := sharding.Plan(have.geometry, want.geometry)
	if err != nil {
		return err
	}
	if err := source.wait(ctx); err != nil {
		return err
	}
	from := make([]window, len(have.geometry.Tiles))
	for t, region := range have.geometry.Tiles {
		data, err := source[have.geometry.Holders[t][0]].bytes()
		if err != nil {
			return err
		}
		from[t] = denseWindow(data, region, have.dtype)
	}
	return stage(ctx, want, shards, func(tiles [][]byte) error {
		to := make([]window, len(tiles))
		for t, data := range tiles {
			to[t] = denseWindow(data, want.geometry.Tiles[t], want.dtype)
			want.client().countBytes(deviceToDevice, int64(len(data)))
		}
		copies := make([]strided.Copy, 0, len(moves))
		for _, m := range moves {
			if tiles[m.To] != nil {
				copies = append(copies, copyOf(m.Region, to[m.To], from[m.From]))
			}
		}
		return runCopies(ctx, copies...)
	})
}

// reshardOnDevices changes the grid of an array that the host cannot address.
//
// An identity program does that, but only within one list of devices, each of
// which holds a tile before and after. So the program runs on the list whose
// length both tile counts divide, with whole tiles copied before and after it.
// Where neither list will do, the array is replicated on the way.
func reshardOnDevices(ctx context.Context, have spec, source shardList, want spec, shards shardList) error {
	devices := want.sharding.Devices()
	if len(devices)%len(have.geometry.Tiles) != 0 {
		devices = have.sharding.Devices()
	}
	before, err := spreadOver(have, devices)
	if err != nil {
		return err
	}
	after, err := spreadOver(want, devices)
	if err != nil {
		return err
	}
	input := make(shardList, len(devices))
	defer input.release()
	if err := reshard(ctx, have, source, before, input, Alias); err != nil {
		return err
	}
	want.client().countBytes(deviceToDevice, want.hostBytes(want.geometry.Shape))
	output, err := runHelper(ctx, helper.Reshard(have.dtype, have.geometry.Shape, before.sharding.hlo, after.sharding.hlo), before, input, after)
	if err != nil {
		return err
	}
	defer output.release()
	return reshard(ctx, after, output, want, shards, Copy)
}

// spreadOver returns s's grid over other devices, in their default memory, with
// each device keeping the tile that it has where it can. If the tiles do not
// divide the devices, it returns the array replicated there.
func spreadOver(s spec, devices []*Device) (spec, error) {
	tiling := sharding.Replicated()
	if tiles := len(s.geometry.Tiles); tiles > 1 && len(devices)%tiles == 0 {
		replicas := len(devices) / tiles
		tileOf := make(map[*Device]int, len(s.sharding.memories))
		for i, m := range s.sharding.memories {
			tileOf[m.device] = s.geometry.TileOf[i]
		}
		holders := make([][]int, tiles)
		var spare []int
		for i, d := range devices {
			if t, has := tileOf[d]; has && len(holders[t]) < replicas {
				holders[t] = append(holders[t], i)
			} else {
				spare = append(spare, i)
			}
		}
		for t, kept := range holders {
			missing := replicas - len(kept)
			holders[t], spare = append(kept, spare[:missing]...), spare[missing:]
		}
		var err error
		dims := append(slices.Clone(s.geometry.Grid), int64(replicas))
		if tiling, err = sharding.Tiled(dims, slices.Concat(holders...), true); err != nil {
			return spec{}, err
		}
	}
	to, err := NewSharding(devices, tiling, "")
	if err != nil {
		return spec{}, err
	}
	return newSpec("reshard", s.dtype, s.geometry.Shape, to)
}
