package goarray

// Transfers by key go through the plugin if it knows the topology and has the
// extension for them. Both ends decide that alike, from the array's type.

import (
	"context"

	"goarray/goarray/internal/async"
	"goarray/goarray/internal/quirks"
	"goarray/pjrt"
)

// throughPlugin returns the transfers that the plugin makes, and the index of each.
func (c *Client) throughPlugin(links []link) (transfers []pjrt.CrossHostTransfer, indexes []int) {
	for i, l := range links {
		if l.peer != nil && c.team.inPlugin && quirks.CanCopy(elements(l.spec.geometry.Shape)) && c.plugin.HasCrossHostTransfers() {
			transfers = append(transfers, pjrt.CrossHostTransfer{Peer: l.peer.info.ID, Key: l.key, Type: quirks.UploadType(l.dtype), Dims: l.geometry.Shape})
			indexes = append(indexes, i)
		}
	}
	return transfers, indexes
}

// sendInPlugin returns the end of each send that the plugin makes, and nil for the others.
func (c *Client) sendInPlugin(ctx context.Context, links []link, shards shardList) ([]*async.Future, error) {
	ends := make([]*async.Future, len(links))
	transfers, indexes := c.throughPlugin(links)
	if transfers == nil {
		return ends, nil
	}
	for k, i := range indexes {
		if err := shards[i].launched.Wait(ctx); err != nil {
			return nil, err
		}
		transfers[k].Buffer = shards[i].buffer
	}
	events, err := c.handle.CrossHostSend(transfers)
	for k, event := range events {
		shard, end := shards[indexes[k]].retain(), async.New()
		ends[indexes[k]] = end
		c.watch(event, func(err error) {
			go shard.release() // this may be a thread of the plugin
			end.Complete(err)
		})
	}
	return ends, err
}

// receiveInPlugin returns a shard for each array that the plugin receives, and nil for the others.
func (c *Client) receiveInPlugin(links []link, promises []promise) (shardList, error) {
	shards := make(shardList, len(links))
	transfers, indexes := c.throughPlugin(links)
	if transfers == nil {
		return shards, nil
	}
	memory := links[0].sharding.memories[0]
	buffers, err := c.handle.CrossHostReceive(memory.device.handle, transfers)
	for k, buffer := range buffers {
		if err != nil {
			buffer.Destroy()
			continue
		}
		i := indexes[k]
		promises[i].vacate()
		if shards[i], err = newShard(buffer, memory, links[i].dtype, links[i].geometry.Shape, exclusive); err == nil {
			shards[i], err = shards[i].track(func() {})
		}
	}
	if err != nil {
		shards.release()
		return nil, err
	}
	return shards, nil
}

// awaitPlugin waits for work that a dead peer would never let end.
func (t *team) awaitPlugin(ctx context.Context, work *async.Future) error {
	if work == nil {
		return nil
	}
	ctx, cancel := t.member.Bound(ctx)
	defer cancel()
	if work.Park(ctx) != nil {
		return context.Cause(ctx)
	}
	return work.Err()
}
