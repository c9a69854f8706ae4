package goarray

import (
	"cmp"
	"context"
	"runtime"
	"slices"
	"unsafe"

	"goarray/goarray/internal/async"
	"goarray/goarray/internal/fault"
	"goarray/goarray/internal/hostmem"
	"goarray/goarray/internal/quirks"
	"goarray/goarray/internal/strided"
	"goarray/pjrt"
)

// nothing gives an empty upload an address.
var nothing = make([]byte, 1)[:0]

// scatter fills shards with the values of h. Lent is nil unless they may alias it.
func scatter(ctx context.Context, h *Host, want spec, shards shardList, lent *loan) error {
	if want.sharding.local != nil {
		return scatterLocal(ctx, h, want, shards, lent)
	}
	source := h.window()
	if want.direct() {
		if done, err := scatterInPlace(source, want, shards, lent); done || err != nil {
			return err
		}
	} else if err := scatterMapped(source, want, shards); err != nil {
		return err
	}
	if lent != nil && lent.required && elements(h.Shape) > 0 {
		return fault.Refuse(ErrCannotShare, "sharing takes a CPU device, and dense row-major shards aligned to %d bytes; got %s with the strides %v at %#x, for %s",
			quirks.ZeroCopyAlignment, want.typeString(), source.strides, uintptr(source.first), want.sharding)
	}
	if !want.client().hostAddressable {
		if err := scatterChunked(ctx, source, want, shards); err != nil {
			return err
		}
	}
	return stage(ctx, want, shards, func(tiles [][]byte) error { return want.fillTiles(ctx, tiles, source) })
}

// fillTiles copies to each tile that is not nil its part of source, the whole value.
func (s spec) fillTiles(ctx context.Context, tiles [][]byte, source window) error {
	copies := make([]strided.Copy, 0, len(tiles))
	for t, data := range tiles {
		if region := s.geometry.Tiles[t]; len(data) > 0 {
			s.client().countBytes(hostToDevice, int64(len(data)))
			copies = append(copies, copyOf(region, denseWindow(data, region, s.dtype), source))
		}
	}
	if err := runCopies(ctx, copies...); err != nil {
		return err
	}
	return normalize(ctx, s.dtype, tiles...)
}

// scatterInPlace makes the shards that the plugin can take straight from the
// source, and reports whether that was all of them.
func scatterInPlace(source window, want spec, shards shardList, lent *loan) (done bool, err error) {
	done = true
	for i := range shards {
		var data []byte
		region := want.region(i)
		if region.Size() > 0 {
			data, _ = source.contiguous(region)
		}
		switch {
		case region.Size() == 0:
			shards[i], err = want.copyIn(i, nil)
		case data != nil && lent != nil && addressOf(data)%quirks.ZeroCopyAlignment == 0:
			lent.refs.Add(1)
			shards[i], err = want.lend(i, data, foreign, lent.release)
		case data != nil && len(data) <= quirks.MaxPluginCopy && (lent == nil || !lent.required) && isNormal(want.dtype, data):
			want.client().countBytes(hostToDevice, int64(len(data)))
			shards[i], err = want.copyIn(i, data)
		default:
			done = false
		}
		if err != nil {
			return false, err
		}
	}
	return done, nil
}

// scatterMapped makes the shards that lie whole in DMA-mapped memory, which the plugin
// copies faster than the runtime could stage it. They have been read when it returns.
func scatterMapped(source window, want spec, shards shardList) (err error) {
	c := want.client()
	var reads []*async.Future
	defer func() { err = cmp.Or(err, async.Finish(reads...)) }()
	for i := range shards {
		if want.region(i).Size() == 0 {
			continue
		}
		if data, dense := source.contiguous(want.region(i)); dense && c.IsDMAMapped(data) && isNormal(want.dtype, data) {
			shard, done, err := want.fromHost(i, data, exclusive, pjrt.ImmutableUntilTransferCompletes)
			if err != nil {
				return err
			}
			c.countBytes(hostToDevice, int64(len(data)))
			reads = append(reads, c.watchFuture(done, nil))
			if shards[i], err = shard.track(func() {}); err != nil {
				return err
			}
		}
	}
	return nil
}

// stage makes the shards that are still nil. fill writes their row-major values
// into pooled memory, once for each distinct tile; the other tiles are nil.
func stage(ctx context.Context, want spec, shards shardList, fill func(tiles [][]byte) error) error {
	return stageTiles(ctx, want, shards, 0, len(want.geometry.Tiles), fill)
}

// stageTiles is stage for the tiles from first up to end.
func stageTiles(ctx context.Context, want spec, shards shardList, first, end int, fill func(tiles [][]byte) error) error {
	blocks := make([]*hostmem.Block, len(want.geometry.Tiles))
	defer func() {
		for _, block := range blocks {
			if block != nil {
				block.Release()
			}
		}
	}()
	tiles := make([][]byte, len(blocks))
	for t := first; t < end; t++ {
		if at := slices.IndexFunc(want.geometry.Holders[t], func(i int) bool { return shards[i] == nil }); at >= 0 {
			holder := want.sharding.memories[want.geometry.Holders[t][at]]
			if err := holder.checkRoom(deviceBytes(want.dtype, want.geometry.Tiles[t].Extent)); err != nil {
				return err
			}
			block, err := want.client().allocateMapped(want.hostBytes(want.geometry.Tiles[t].Extent))
			if err != nil {
				return err
			}
			blocks[t], tiles[t] = block, block.Bytes()
		}
	}
	if err := fill(tiles); err != nil {
		return err
	}
	for i, t := range want.geometry.TileOf {
		if shards[i] == nil && blocks[t] != nil {
			var err error
			if shards[i], err = want.adopt(ctx, i, blocks[t]); err != nil {
				return err
			}
		}
	}
	return nil
}

// adopt makes the shard at a position from a filled block. On the CPU a large
// block becomes the shard's memory, and all replicas share it.
func (s spec) adopt(ctx context.Context, position int, block *hostmem.Block) (*storage, error) {
	data := block.Bytes()
	switch {
	case !s.direct():
		return s.upload(ctx, position, block)
	case len(data) <= quirks.MaxPluginCopy:
		return s.copyIn(position, data)
	}
	block.Retain()
	if len(s.geometry.Holders[s.geometry.TileOf[position]]) > 1 {
		return s.lend(position, data, shared, block.Release)
	}
	return s.lend(position, data, exclusive, block.Release)
}

// copyIn has the CPU plugin copy data, which it does before it returns.
func (s spec) copyIn(position int, data []byte) (*storage, error) {
	shard, done, err := s.fromHost(position, data, exclusive, pjrt.ImmutableOnlyDuringCall)
	if err == nil {
		done.Destroy()
	}
	return shard, err
}

// lend makes data the memory of a CPU shard. It calls giveBack exactly once, when
// the plugin lets go: after a donation in place, that is when the result dies.
func (s spec) lend(position int, data []byte, o ownership, giveBack func()) (*storage, error) {
	semantics := pjrt.ImmutableZeroCopy
	if o == exclusive {
		semantics = pjrt.MutableZeroCopy
	}
	shard, done, err := s.fromHost(position, data, o, semantics)
	if err != nil {
		giveBack()
		return nil, err
	}
	s.client().watch(done, func(error) {
		runtime.KeepAlive(data)
		giveBack()
	})
	return shard, nil
}

// upload starts an asynchronous transfer from block to any device.
func (s spec) upload(ctx context.Context, position int, block *hostmem.Block) (*storage, error) {
	c := s.client()
	if err := c.uploads.Acquire(ctx); err != nil {
		return nil, err
	}
	shard, done, err := s.fromHost(position, block.Bytes(), exclusive, pjrt.ImmutableUntilTransferCompletes)
	if err != nil {
		c.uploads.Release()
		return nil, err
	}
	block.Retain()
	c.watch(done, func(error) { block.Release() })
	return shard.track(c.uploads.Release)
}

// hostBuffer has the plugin make the buffer at a position from dense values. The event ends its use of them.
func (s spec) hostBuffer(position int, data []byte, semantics pjrt.HostSemantics) (pjrt.Buffer, pjrt.Event, error) {
	if len(data) == 0 {
		data = nothing
	}
	host := pjrt.HostBuffer{Data: unsafe.Pointer(unsafe.SliceData(data)), Type: quirks.UploadType(s.dtype), Dims: s.region(position).Extent}
	return s.client().handle.BufferFromHost(host, s.sharding.memories[position].handle, semantics)
}

func (s spec) fromHost(position int, data []byte, o ownership, semantics pjrt.HostSemantics) (*storage, pjrt.Event, error) {
	buffer, done, err := s.hostBuffer(position, data, semantics)
	if err != nil {
		return nil, done, err
	}
	shard, err := newShard(buffer, s.sharding.memories[position], s.dtype, s.region(position).Extent, o)
	if err != nil { // the plugin may be reading data still
		_ = async.Finish(s.client().watchFuture(done, nil))
	}
	return shard, done, err
}

// track follows the work that fills a new shard, and calls ended exactly once.
// If it fails, it releases the shard.
func (s *storage) track(ended func()) (*storage, error) {
	event, err := s.buffer.ReadyEvent()
	if err != nil {
		ended()
		s.release()
		return nil, err
	}
	ready := async.New()
	s.ready = ready
	s.memory.device.client.watch(event, func(err error) {
		ended()
		ready.Complete(err)
	})
	return s, nil
}
