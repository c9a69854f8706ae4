package goarray

// A large shard goes to a device that the host cannot address in chunks. While the plugin sends
// one from mapped memory, the next is being copied there, so the two take as long as the slower.

import (
	"context"
	"iter"
	"slices"

	"goarray/goarray/internal/async"
	"goarray/goarray/sharding"
)

const (
	// chunkBytes is large enough that the plugin's work for each chunk is small beside sending it.
	chunkBytes = 16 << 20
	// chunksInFlight bounds the mapped memory that one tile takes, whatever its size.
	chunksInFlight = 4
	// minChunked is the size of shard from which the overlap pays.
	minChunked = 2 * chunkBytes
)

// chunkedTile is one tile on its way to the devices that hold it.
type chunkedTile struct {
	region    sharding.Region
	positions []int
	uploads   []*rawUpload // one for each position
	next      func() (sharding.Region, bool)
	offset    int64
	inFlight  [][]*async.Future // for each chunk, the ends of its transfers
}

// scatterChunked makes those of the missing shards that are large. It has read the source
// when it returns, and the last chunks may still be on their way.
func scatterChunked(ctx context.Context, source window, want spec, shards shardList) (err error) {
	var tiles []*chunkedTile
	defer func() {
		for _, t := range tiles {
			err = t.end(shards, err)
		}
	}()
	for i, region := range want.geometry.Tiles {
		if want.hostBytes(region.Extent) < minChunked || want.dtype.Packed() { // only the plugin can pack
			continue
		}
		next, stop := iter.Pull(chunks(region.Extent, chunkBytes/int64(want.dtype.Size())))
		defer stop()
		t := &chunkedTile{region: region, next: next}
		tiles = append(tiles, t)
		for _, position := range want.geometry.Holders[i] {
			if shards[position] != nil {
				continue
			}
			u, err := beginRawUpload(want.sharding.memories[position], want.dtype, region.Extent)
			if err != nil {
				return err
			}
			t.positions, t.uploads = append(t.positions, position), append(t.uploads, u)
		}
	}
	// Tiles take turns, so that every device's link is busy.
	for more := true; more; {
		more = false
		for _, t := range tiles {
			if len(t.uploads) == 0 {
				continue
			}
			if part, ok := t.next(); ok {
				if err := t.send(ctx, source, want, part); err != nil {
					return err
				}
				more = true
			}
		}
	}
	return nil
}

// send copies the next part of the tile to mapped memory, and starts its transfers.
func (t *chunkedTile) send(ctx context.Context, source window, want spec, part sharding.Region) error {
	c := want.client()
	if err := async.Interrupted(ctx); err != nil {
		return err
	}
	if len(t.inFlight) == chunksInFlight {
		for _, sent := range t.inFlight[0] {
			if err := sent.Wait(ctx); err != nil {
				return err
			}
		}
		t.inFlight = t.inFlight[1:]
	}
	block, err := c.allocateMapped(chunkBytes) // of one size, so that all are mapped only once
	if err != nil {
		return err
	}
	defer block.Release()
	part.Origin = slices.Clone(part.Origin)
	for axis, start := range t.region.Origin {
		part.Origin[axis] += start
	}
	data := block.Bytes()[:want.hostBytes(part.Extent)]
	if err := runCopies(ctx, copyOf(part, denseWindow(data, part, want.dtype), source)); err != nil {
		return err
	}
	if err := normalize(ctx, want.dtype, data); err != nil {
		return err
	}
	c.countBytes(hostToDevice, int64(len(data)))
	offset := t.offset
	t.offset += int64(len(data))
	t.inFlight = append(t.inFlight, nil)
	for _, u := range t.uploads {
		if err := c.uploads.Acquire(ctx); err != nil {
			return err
		}
		block.Retain()
		sent := u.start(data, offset, t.offset == u.shard.Size, func() {
			block.Release()
			c.uploads.Release()
		})
		t.inFlight[len(t.inFlight)-1] = append(t.inFlight[len(t.inFlight)-1], sent)
	}
	return nil
}

// end puts the tile's shards in the list, unless the upload has failed. It does not wait.
func (t *chunkedTile) end(shards shardList, err error) error {
	sent := slices.Concat(t.inFlight...)
	for i, u := range t.uploads {
		c := u.shard.memory.device.client
		c.retain()
		if err == nil {
			shards[t.positions[i]], err = u.shard.track(func() {})
		} else {
			u.shard.release()
		}
		async.Go(func() error {
			defer c.release()
			_ = async.Finish(sent...) // the shard carries a failure
			u.closeManager()
			return nil
		})
	}
	return err
}
