package computation

import (
	"context"
	"fmt"
	"time"

	"goarray/goarray"
	"goarray/goarray/sharding"
)

// Source is a host value and where it goes.
type Source struct {
	Host *goarray.Host
	// Device is a device of this process, and "" the default one.
	Device string
	// Sharding, if set, spreads the value over SPMDDevice instead.
	Sharding *sharding.HLO
}

// TransferToDevice copies host values to their devices. Their memory is the caller's
// again when it returns.
func (c *Client) TransferToDevice(ctx context.Context, sources ...Source) (_ []*Data, err error) {
	defer c.call("TransferToDevice", "transfer to device", &err)()
	return c.upload(ctx, sources)
}

func (c *Client) upload(ctx context.Context, sources []Source) ([]*Data, error) {
	begin := time.Now()
	transfers, tilings := make([]goarray.Transfer, len(sources)), make([]*sharding.HLO, len(sources))
	for i, s := range sources {
		to, err := c.placement(s.Device, s.Sharding)
		if err != nil {
			return nil, fmt.Errorf("value %d: %w", i, err)
		}
		transfers[i], tilings[i] = goarray.Transfer{Value: s.Host, To: to}, s.Sharding
	}
	made, err := c.put(ctx, "TransferToDevice", transfers, tilings)
	if err != nil {
		return nil, err
	}
	var size int64
	for _, d := range made {
		size += d.array.NBytes()
	}
	c.metrics.sample(MetricOutbound, Bytes, float64(size))
	c.metrics.since(MetricTransferTo, begin)
	return made, nil
}

// put makes a batch of transfers, and data of their results.
func (c *Client) put(ctx context.Context, name string, transfers []goarray.Transfer, tilings []*sharding.HLO) ([]*Data, error) {
	arrays, err := goarray.PutAll(ctx, transfers...)
	if err != nil {
		return nil, err
	}
	c.trackArrays(name, arrays...)
	made := make([]*Data, len(arrays))
	for i, a := range arrays {
		made[i] = c.own(a, tilings[i])
	}
	return made, nil
}

// TransferShardsToDevice copies each shard to its device, and wraps them as
// [Client.WrapShards] does.
func (c *Client) TransferShardsToDevice(ctx context.Context, shards []Source, shape []int64, tiling *sharding.HLO) (_ *Data, err error) {
	defer c.call("TransferShardsToDevice", "transfer shards to device", &err)()
	parts, err := c.upload(ctx, shards)
	if err != nil {
		return nil, err
	}
	defer deleteAll(parts)
	return c.wrap(ctx, parts, shape, tiling)
}

// CopyToDevice returns data on a device of this process, with the values of data on
// a real device. If that is the same one, they share the memory.
func (c *Client) CopyToDevice(ctx context.Context, d *Data, device string) (_ *Data, err error) {
	defer c.call("CopyToDevice", "copy to device", &err)()
	a, err := c.onRealDevice(d)
	if err != nil {
		return nil, err
	}
	to, err := c.localDevice(device)
	if err != nil {
		return nil, err
	}
	made, err := c.put(ctx, "CopyToDevice", []goarray.Transfer{{Value: a, To: to}}, []*sharding.HLO{nil})
	if err != nil {
		return nil, err
	}
	return made[0], nil
}

// TransferFromDevice waits for the data and returns its values, which the caller
// releases. Sharded data is read as [Client.Replicate] would return it.
func (c *Client) TransferFromDevice(ctx context.Context, data ...*Data) (views []*goarray.View, err error) {
	defer c.call("TransferFromDevice", "transfer from device", &err)()
	begin := time.Now()
	arrays, err := batch("value", len(data), func(i int) (*goarray.Array, error) { return c.startDownload(ctx, data[i]) })
	if err != nil {
		return nil, err
	}
	defer deleteAll(arrays)
	var size int64
	for i, a := range arrays {
		view, err := a.View(ctx)
		if err != nil {
			for _, v := range views {
				v.Release()
			}
			return nil, fmt.Errorf("value %d: %w", i, err)
		}
		views, size = append(views, view), size+a.NBytes()
	}
	c.metrics.sample(MetricInbound, Bytes, float64(size))
	c.metrics.since(MetricTransferFrom, begin)
	return views, nil
}

// startDownload returns an array of its own, so that the data keeps no host copy.
func (c *Client) startDownload(ctx context.Context, d *Data) (*goarray.Array, error) {
	a, _, err := c.value(d)
	if err != nil {
		return nil, err
	}
	if s := a.Sharding(); s.IsFullyAddressable() && !s.Tiling().IsFullyReplicated() {
		a, err = a.Clone() // the host joins the shards, so no device needs room for them all
	} else {
		a, err = c.gather(ctx, a)
	}
	if err != nil {
		return nil, err
	}
	if err := a.CopyToHostAsync(); err != nil {
		a.Delete()
		return nil, err
	}
	return a, nil
}
