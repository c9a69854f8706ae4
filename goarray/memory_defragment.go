package goarray

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"goarray/goarray/internal/async"
	"goarray/goarray/internal/hostmem"
)

// Defragment makes a device's free memory contiguous. It copies the arrays in default
// memory to the host, frees them, and copies them back, one device at a time. Shards that
// are not ready, lent, viewed or pinned stay where they are. Other goroutines may use the
// arrays meanwhile, but should make no new ones: an array that no longer fits has that
// error in place of its values.
//
// Where the host addresses the devices, virtual memory leaves nothing to move, and it
// returns the host pool's free memory to the system.
func (c *Client) Defragment(ctx context.Context) error {
	const op = "defragment"
	if err := c.enter(op); err != nil {
		return err
	}
	defer c.release()
	defer hostmem.Trim()
	for i := 0; i < len(c.devices) && !c.hostAddressable; i++ {
		if err := c.devices[i].defragment(ctx); err != nil {
			return fmt.Errorf("%s: %w", op, err)
		}
	}
	return nil
}

// evacuee is a shard on its way through the host.
type evacuee struct {
	shard   *storage
	holders []*Array
	stored  spec
	bytes   *hostmem.Block
	promise promise
}

func (d *Device) defragment(ctx context.Context) (err error) {
	all := d.movableShards()
	for _, e := range all {
		if err == nil {
			err = e.download(ctx)
		}
	}
	moving := err == nil
	for _, e := range all {
		if moving {
			e.leave()
		}
		e.shard.release()
	}
	for _, e := range all { // cannot be abandoned, since the host has the only copies
		if moving {
			shard, failure := uploadRaw(d.standard, e.stored.dtype, e.stored.geometry.Shape, e.bytes.Bytes())
			e.promise.keep(shardList{shard}, failure)
			err = errors.Join(err, failure)
		}
		if e.bytes != nil {
			e.bytes.Release()
		}
	}
	return err
}

// movableShards returns a reference to each ready shard that only arrays hold.
func (d *Device) movableShards() (all []*evacuee) {
	found := map[*storage]*evacuee{}
	for _, a := range d.client.LiveArrays(d) {
		a.mu.Lock()
		for i, s := range a.shards {
			if s.memory != d.standard || s.Size == 0 || !s.hasBuffer() || !s.isReady() || s.wait(context.Background()) != nil {
				continue
			}
			if found[s] == nil {
				stored, _ := newSpec("", a.dtype, a.order.stored(a.ownRegion(i).Extent), d.standard.whole) // a part of a valid array
				found[s] = &evacuee{shard: s.retain(), stored: stored}
				all = append(all, found[s])
			}
			found[s].holders = append(found[s].holders, a)
		}
		a.mu.Unlock()
	}
	return slices.DeleteFunc(all, func(e *evacuee) bool {
		stays := !e.shard.onlyUsers(int32(len(e.holders)) + 1)
		if stays {
			e.shard.release()
		}
		return stays
	})
}

func (e *evacuee) download(ctx context.Context) (err error) {
	if err := async.Interrupted(ctx); err != nil {
		return err
	}
	if e.bytes, err = allocate(e.shard.Size); err != nil {
		return err
	}
	return e.shard.readRaw(0, e.bytes.Bytes())
}

// leave gives the arrays a deferred shard in place of the real one.
func (e *evacuee) leave() {
	standIn := make(shardList, 1)
	e.promise = e.stored.standIns(standIn, async.New())
	standIn[0].MadeAt.Store(e.shard.MadeAt.Load())
	for _, a := range e.holders {
		a.swapShard(e.shard, standIn[0], false)
	}
	standIn.release()
}
