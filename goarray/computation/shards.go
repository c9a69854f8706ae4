package computation

import (
	"context"
	"fmt"
	"slices"

	"goarray/goarray"
	"goarray/goarray/internal/fault"
	"goarray/goarray/sharding"
)

// localPositions lists the positions in a's sharding of this process's devices.
func localPositions(a *goarray.Array) (positions []int) {
	for i, d := range a.Sharding().Devices() {
		if d.IsAddressable() {
			positions = append(positions, i)
		}
	}
	return positions
}

func (c *Client) shardAt(a *goarray.Array, position int) (*Data, error) {
	shard, err := a.Shard(position)
	if err != nil {
		return nil, err
	}
	return c.own(shard.Data, nil), nil
}

// Shards returns the parts that this process's devices hold, which share the data's
// memory. Data on a real device is its only shard.
func (c *Client) Shards(d *Data) (_ []*Data, err error) {
	defer c.call("GetDataShards", "shards", &err)()
	a, _, err := c.value(d)
	if err != nil {
		return nil, err
	}
	positions := localPositions(a)
	return batch("shard", len(positions), func(i int) (*Data, error) { return c.shardAt(a, positions[i]) })
}

// Shard returns one of [Client.Shards].
func (c *Client) Shard(d *Data, index int) (_ *Data, err error) {
	defer c.call("GetDataShard", "shard", &err)()
	a, _, err := c.value(d)
	if err != nil {
		return nil, err
	}
	positions := localPositions(a)
	if index < 0 || index >= len(positions) {
		return nil, fault.Invalid("the index is %d; want 0 to %d", index, len(positions)-1)
	}
	return c.shardAt(a, positions[index])
}

// WrapShards makes sharded data of one shard on each device of this process, in any
// order, and shares their memory. Under [Manual], they may be on only some devices.
// A short shard may be padded, as for [goarray.AssemblePadded].
func (c *Client) WrapShards(shards []*Data, shape []int64, tiling *sharding.HLO) (*Data, error) {
	return c.WrapShardsContext(context.Background(), shards, shape, tiling)
}

// WrapShardsContext is [Client.WrapShards] with a context, since removing padding may have to wait.
func (c *Client) WrapShardsContext(ctx context.Context, shards []*Data, shape []int64, tiling *sharding.HLO) (_ *Data, err error) {
	defer c.call("WrapDataShards", "wrap shards", &err)()
	return c.wrap(ctx, shards, shape, tiling)
}

func (c *Client) wrap(ctx context.Context, shards []*Data, shape []int64, tiling *sharding.HLO) (*Data, error) {
	if len(shards) == 0 {
		return nil, fault.Invalid("got no shards; want one for each of %v", c.LocalDevices())
	}
	to, err := c.placement(SPMDDevice, tiling)
	if err != nil {
		return nil, err
	}
	parts, devices := make([]*goarray.Array, len(shards)), make([]*goarray.Device, len(shards))
	for i, shard := range shards {
		if parts[i], err = c.onRealDevice(shard); err != nil {
			return nil, fmt.Errorf("shard %d: %w", i, err)
		}
		devices[i] = c.byName[shard.device]
	}
	if isKind(tiling, sharding.KindManual) && len(shards) < len(c.local) {
		if to, err = goarray.NewSharding(byOrdinal(devices), sharding.Replicated(), ""); err != nil {
			return nil, err
		}
	}
	a, err := goarray.AssemblePadded(ctx, shards[0].dtype, shape, to, parts...)
	if err != nil {
		return nil, err
	}
	return c.own(a, tiling), nil
}

// onRealDevice is value for data that must not be sharded.
func (c *Client) onRealDevice(d *Data) (*goarray.Array, error) {
	a, tiling, err := c.value(d)
	if err == nil && tiling != nil {
		return nil, fault.Invalid("the data %s is sharded; want data on a real device, such as a shard of it", d)
	}
	return a, err
}

// Replicate returns the whole value on one device of this process: the default one,
// unless the data is whole on some device already. Of data with a value for each
// replica it returns the first. Where the shards span processes, all must call it.
func (c *Client) Replicate(ctx context.Context, d *Data) (_ *Data, err error) {
	defer c.call("ReplicateShardedData", "replicate", &err)()
	a, tiling, err := c.value(d)
	if err != nil {
		return nil, err
	}
	if a, err = c.gather(ctx, a); err != nil {
		return nil, err
	}
	if tiling != nil {
		c.metrics.Add(CounterReplicate, 1)
	}
	c.trackArrays("ReplicateShardedData", a)
	return c.own(a, nil), nil
}

// gather returns a new array with all of a's values on one device of this process.
func (c *Client) gather(ctx context.Context, a *goarray.Array) (*goarray.Array, error) {
	if s := a.Sharding(); !s.Tiling().IsFullyReplicated() {
		if s.IsFullyAddressable() {
			return goarray.Put(ctx, a, c.local[0])
		}
		everywhere, err := c.placement(SPMDDevice, sharding.Replicated())
		if err != nil {
			return nil, err
		}
		if a, err = goarray.Put(ctx, a, everywhere); err != nil {
			return nil, err
		}
		defer a.Delete()
	}
	own := localPositions(a)
	if len(own) == 0 {
		return nil, fault.Invalid("the data lies only on %v, in another process; read it there, or reshard it in all", c.namesOf(a.Sharding().Devices()))
	}
	shard, err := a.Shard(own[0])
	return shard.Data, err
}

// Reshard returns each sharded value under its new sharding, which is neither
// unknown nor manual. Where the shards span processes, all must call it.
func (c *Client) Reshard(ctx context.Context, data []*Data, tilings []*sharding.HLO) (_ []*Data, err error) {
	defer c.call("ReshardData", "reshard", &err)()
	if len(data) != len(tilings) {
		return nil, fault.Invalid("got %d values and %d shardings; want one for each", len(data), len(tilings))
	}
	transfers := make([]goarray.Transfer, len(data))
	for i, d := range data {
		if transfers[i], err = c.resharding(d, tilings[i]); err != nil {
			return nil, fmt.Errorf("value %d: %w", i, err)
		}
	}
	made, err := c.put(ctx, "ReshardData", transfers, slices.Clone(tilings))
	if err == nil {
		c.metrics.Add(CounterReshard, 1)
	}
	return made, err
}

func (c *Client) resharding(d *Data, tiling *sharding.HLO) (t goarray.Transfer, err error) {
	if t.Value, err = c.whole(d); err != nil {
		return t, err
	}
	if d.device != SPMDDevice {
		return t, fault.Invalid("the data %s is not sharded; want data on %s", d, SPMDDevice)
	}
	if tiling == nil || isKind(tiling, sharding.KindUnknown) || isKind(tiling, sharding.KindManual) {
		return t, fault.Invalid("the new sharding is %v; want a replicated, maximal or tiled one", tiling)
	}
	t.To, err = c.placement(SPMDDevice, tiling)
	return t, err
}
