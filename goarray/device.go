package goarray

import (
	"fmt"
	"slices"
	"sync/atomic"

	"goarray/goarray/internal/async"
	"goarray/goarray/internal/fault"
	"goarray/goarray/internal/ledger"
	"goarray/goarray/internal/lists"
	"goarray/goarray/sharding"
	"goarray/pjrt"
)

// Device is one device of a client. Compare devices by pointer.
type Device struct {
	client   *Client
	handle   pjrt.Device
	info     pjrt.DeviceInfo
	index    int  // among the devices of this process
	idShift  int  // from the plugin's id to the one in a group
	remote   bool // it is another process's, and has no handle
	memories []*Memory
	standard *Memory

	lastEffect atomic.Pointer[async.Future] // the launch of its latest call with side effects that went to the background
}

// Memory is one memory space of one device.
type Memory struct {
	device *Device
	handle pjrt.Memory
	kind   string
	whole  *Sharding // all of an array, here
	ledger ledger.Ledger[Traceback]
}

type entry = ledger.Entry[Traceback]

func newDevice(c *Client, handle pjrt.Device) (*Device, error) {
	info, err := handle.Info()
	if err != nil {
		return nil, err
	}
	handles, err := handle.Memories()
	if err != nil {
		return nil, err
	}
	standard, err := handle.DefaultMemory()
	if err != nil {
		return nil, err
	}
	d := &Device{client: c, handle: handle, info: info, index: len(c.devices)}
	for _, h := range handles {
		m := &Memory{device: d, handle: h}
		if m.kind, err = h.Kind(); err != nil {
			return nil, err
		}
		m.whole = &Sharding{memories: []*Memory{m}, hlo: sharding.Replicated()}
		d.memories = append(d.memories, m)
		if h == standard {
			d.standard = m
		}
	}
	if d.standard == nil {
		return nil, fault.Status(pjrt.Internal, "device %s cannot address its default memory", d)
	}
	return d, nil
}

// Client returns the client that owns the device.
func (d *Device) Client() *Client { return d.client }

// ID returns a number that is unique within the client.
func (d *Device) ID() int { return d.info.ID + d.idShift }

// Kind returns the vendor's name for the model.
func (d *Device) Kind() string { return d.info.Kind }

// ProcessIndex returns the number of the process that owns the device.
func (d *Device) ProcessIndex() int { return d.info.ProcessIndex }

// LocalHardwareID returns the driver's number for the device, or -1.
func (d *Device) LocalHardwareID() int { return d.info.LocalHardwareID }

// String returns a name such as "cpu:0".
func (d *Device) String() string { return fmt.Sprintf("%s:%d", d.client.platform, d.ID()) }

// Memories returns the memory spaces that the device can address.
func (d *Device) Memories() []*Memory { return slices.Clone(d.memories) }

// DefaultMemory returns the memory that programs compute in.
func (d *Device) DefaultMemory() *Memory { return d.standard }

// Memory returns the memory of the given kind; "" is the default one.
func (d *Device) Memory(kind string) (*Memory, error) {
	if kind == "" {
		return d.standard, nil
	}
	if i := slices.IndexFunc(d.memories, func(m *Memory) bool { return m.kind == kind }); i >= 0 {
		return d.memories[i], nil
	}
	return nil, fault.Invalid("device %s has no memory of kind %q; want one of %q", d, kind, lists.Map(d.memories, (*Memory).Kind))
}

// Device returns the device that the memory belongs to.
func (m *Memory) Device() *Device { return m.device }

// Kind returns a name such as "device" or "pinned_host".
func (m *Memory) Kind() string { return m.kind }

// String returns a name such as "cpu:0/pinned_host".
func (m *Memory) String() string { return m.device.String() + "/" + m.kind }
