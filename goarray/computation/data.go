package computation

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"

	"goarray/goarray"
	"goarray/goarray/internal/fault"
	"goarray/goarray/sharding"
)

// Data is a value on one device, or a sharded one on [SPMDDevice]. It may start as
// a placeholder, which has a type and a place and gets its value from Assign.
//
// Two kinds of sharding have a meaning of their own here. Under a manual one each
// device has a value of the data's shape, and they may differ, as the replicas of a
// program do. An unknown one is stored as replicated, and as a placeholder's it
// accepts any.
type Data struct {
	client *Client
	device string
	dtype  goarray.DType
	shape  []int64

	mu      sync.Mutex     // guards the fields below
	tiling  *sharding.HLO  // nil unless it is on SPMDDevice
	array   *goarray.Array // its own; nil in a placeholder
	deleted bool
}

// Manual returns the sharding of data that has a value for each replica.
func Manual() *sharding.HLO { return manual }

var manual, _ = sharding.Parse("{manual}")

func isKind(tiling *sharding.HLO, kind sharding.Kind) bool {
	return tiling != nil && tiling.Kind() == kind
}

// own makes data that takes over an array, which lies on one device unless it has a tiling.
func (c *Client) own(a *goarray.Array, tiling *sharding.HLO) *Data {
	d := &Data{client: c, device: SPMDDevice, dtype: a.DType(), shape: a.Shape(), tiling: tiling, array: a}
	if tiling == nil {
		d.device = c.names[a.Sharding().Devices()[0]]
	}
	c.metrics.Add(CounterData, 1)
	return d
}

// placement returns where data of that device, or that tiling, lies.
func (c *Client) placement(device string, tiling *sharding.HLO) (goarray.Placement, error) {
	switch {
	case tiling == nil && device == SPMDDevice:
		return nil, fault.Invalid("data on %s has no sharding; want one, or a real device", SPMDDevice)
	case tiling == nil:
		return c.localDevice(device)
	case device != "" && device != SPMDDevice:
		return nil, fault.Invalid("data on %s has the sharding %s; want sharded data on %s", device, tiling, SPMDDevice)
	}
	switch tiling.Kind() {
	case sharding.KindMaximal:
		ordinal := tiling.TileDevices()[0]
		if ordinal >= len(c.all) {
			return nil, fault.Invalid("the sharding is %s; want a device below %d", tiling, len(c.all))
		}
		return goarray.NewSharding(c.all[ordinal:ordinal+1], sharding.Replicated(), "")
	case sharding.KindManual, sharding.KindUnknown:
		tiling = sharding.Replicated()
	}
	return goarray.NewSharding(c.all, tiling, "")
}

// Placeholder makes data with no value, on a device or, given a tiling, on SPMDDevice.
func (c *Client) Placeholder(device string, d goarray.DType, shape []int64, tiling *sharding.HLO) (_ *Data, err error) {
	defer within("placeholder", &err)
	to, err := c.placement(device, tiling)
	if err != nil {
		return nil, err
	}
	if !d.Valid() {
		return nil, fault.Mistyped("the dtype is %s; want one of package dtype's", d)
	}
	tiles, devices := sharding.Replicated(), 1
	if s, ok := to.(*goarray.Sharding); ok {
		tiles, devices = s.Tiling(), s.NumDevices()
	}
	if _, err := tiles.Place(shape, devices); err != nil {
		return nil, fault.Invalid("%v", err)
	}
	if device = cmp.Or(device, c.DefaultDevice()); tiling != nil {
		device = SPMDDevice
	}
	c.metrics.Add(CounterData, 1)
	return &Data{client: c, device: device, dtype: d, shape: slices.Clone(shape), tiling: tiling}, nil
}

// FromArray makes data that shares the memory of one of the runtime's arrays, which
// lies on one device or on all.
func (c *Client) FromArray(a *goarray.Array) (_ *Data, err error) {
	defer within("data from array", &err)
	if a == nil || a.Client() != c.runtime {
		return nil, fault.Invalid("got %v; want an array of this client's runtime", a)
	}
	devices, tiling := a.Sharding().Devices(), a.Sharding().Tiling()
	switch {
	case len(devices) == 1:
		tiling = nil
	case len(devices) != len(c.all):
		return nil, fault.Invalid("the array lies on %v; want one device, or all %d", c.namesOf(devices), len(c.all))
	case tiling.Kind() != sharding.KindTiled:
		tiling = sharding.Replicated()
	case !slices.Equal(devices, c.all):
		ordinals := tiling.TileDevices()
		for i, position := range ordinals {
			ordinals[i] = slices.Index(c.all, devices[position])
		}
		if tiling, err = sharding.Tiled(tiling.TileDims(), ordinals, tiling.ReplicatesLast()); err != nil {
			return nil, err
		}
	}
	to := a.Sharding()
	if tiling != nil {
		if to, err = goarray.NewSharding(c.all, tiling, to.MemoryKind()); err != nil {
			return nil, err
		}
	}
	if a, err = a.Rewrap(a.Shape(), to); err != nil {
		return nil, err
	}
	return c.own(a, tiling), nil
}

// Device returns the name of the data's device, which is SPMDDevice if it is sharded.
func (d *Data) Device() string { return d.device }

// DType returns the element type.
func (d *Data) DType() goarray.DType { return d.dtype }

// Shape returns the shape of the whole value.
func (d *Data) Shape() []int64 { return slices.Clone(d.shape) }

// Sharding returns how the data is spread over the devices' ordinals, or nil if it
// is on a real device.
func (d *Data) Sharding() *sharding.HLO {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.tiling
}

// HasValue is false for a placeholder, and for data that was deleted or donated.
func (d *Data) HasValue() bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.array != nil && !d.array.IsDeleted()
}

// String gives the type and the place, not the values.
func (d *Data) String() string {
	text := fmt.Sprintf("%s%v on %s", d.dtype, d.shape, d.device)
	if tiling := d.Sharding(); tiling != nil {
		text += " " + tiling.String()
	}
	return text
}

// value returns the array of c's data, which stays the data's own, and its tiling.
func (c *Client) value(d *Data) (*goarray.Array, *sharding.HLO, error) {
	if d == nil || d.client != c {
		return nil, nil, fault.Invalid("got %v; want data of this computation client", d)
	}
	d.mu.Lock()
	a, tiling, deleted := d.array, d.tiling, d.deleted
	d.mu.Unlock()
	switch {
	case deleted:
		return nil, nil, fault.Refuse(goarray.ErrDeleted, "the data %s has been deleted", d)
	case a == nil:
		return nil, nil, fault.Invalid("the data %s is a placeholder; assign it a value first", d)
	}
	return a, tiling, nil
}

// Assign gives d the value of other, which has its type, shape, device and sharding.
// They share the memory. Any value that d had is let go.
func (d *Data) Assign(other *Data) (err error) {
	defer within("assign", &err)
	a, tiling, err := d.client.value(other)
	if err != nil || other == d {
		return err
	}
	if d.dtype != other.dtype || !slices.Equal(d.shape, other.shape) {
		return fault.Mistyped("got %s for %s; want the same dtype and shape", other, d)
	}
	if d.device != other.device || tiling != nil && !d.accepts(tiling) {
		return fault.Invalid("got %s for %s; want the same device and sharding", other, d)
	}
	if a, err = a.Clone(); err != nil {
		return err
	}
	if !d.replace(a, tiling) {
		return fault.Refuse(goarray.ErrDeleted, "the data %s has been deleted", d)
	}
	return nil
}

func (d *Data) accepts(tiling *sharding.HLO) bool {
	own := d.Sharding()
	if isKind(tiling, sharding.KindUnknown) {
		tiling = sharding.Replicated()
	}
	return isKind(own, sharding.KindUnknown) || own.Equal(tiling)
}

// replace takes over an array, and reports whether d is still there to hold it.
func (d *Data) replace(a *goarray.Array, tiling *sharding.HLO) bool {
	d.mu.Lock()
	alive := !d.deleted
	if alive {
		a, d.array, d.tiling = d.array, a, tiling
	}
	d.mu.Unlock()
	if a != nil {
		a.Delete()
	}
	return alive
}

// Delete lets go of the value, and ends the data for good. Deleting twice is harmless.
func (d *Data) Delete() {
	d.mu.Lock()
	a := d.array
	d.array, d.deleted = nil, true
	d.mu.Unlock()
	if a != nil {
		a.Delete()
	}
}

// Array returns the value as one of the runtime's arrays, which shares the memory.
// The caller deletes it. Data with a value for each replica has none; take its shards.
func (d *Data) Array() (_ *goarray.Array, err error) {
	defer within("array", &err)
	a, err := d.client.whole(d)
	if err != nil {
		return nil, err
	}
	return a.Clone()
}

// whole is value for a use that takes replicas to be equal.
func (c *Client) whole(d *Data) (*goarray.Array, error) {
	a, tiling, err := c.value(d)
	if err == nil && isKind(tiling, sharding.KindManual) {
		return nil, fault.Invalid("the data %s has a value for each replica; want one value, such as a shard of it", d)
	}
	return a, err
}

// UnsafePointer returns the device address of data on a real device. It does not
// wait for the values, and holds only while the data keeps them.
func (d *Data) UnsafePointer(ctx context.Context) (_ uintptr, err error) {
	defer within("unsafe pointer", &err)
	a, _, err := d.client.value(d)
	if err != nil {
		return 0, err
	}
	return a.UnsafePointer(ctx)
}

// OnReady calls back, on another goroutine, once every shard of the data is ready,
// with the failure of the work that made it, if any.
func (d *Data) OnReady(callback func(error)) (err error) {
	defer within("on ready", &err)
	if callback == nil {
		return fault.Invalid("the callback is nil; want a function")
	}
	a, _, err := d.client.value(d)
	if err != nil {
		return err
	}
	completion, err := a.Completion()
	if err == nil {
		go func() { callback(completion.Wait(context.Background())) }()
	}
	return err
}
