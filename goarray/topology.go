package goarray

import (
	"bytes"
	"context"
	"errors"
	"maps"
	"slices"

	"goarray/goarray/internal/async"
	"goarray/goarray/internal/fault"
	"goarray/goarray/internal/hlo"
	"goarray/goarray/internal/lists"
	"goarray/goarray/internal/quirks"
	"goarray/pjrt"
)

// DeviceDescription is what a plugin says of a device, present or not.
type DeviceDescription = pjrt.Description

// ask puts a question to the plugin while the client is open.
func ask[T any](c *Client, op string, question func() (T, error)) (answer T, err error) {
	if err := c.enter(op); err != nil {
		return answer, err
	}
	defer c.release()
	answer, err = question()
	return answer, c.featureError(op, err)
}

// Description returns the plugin's names for the device, and its attributes, such
// as a GPU's "compute_capability".
func (d *Device) Description() (DeviceDescription, error) {
	if err := d.checkAddressable("device description"); err != nil {
		return DeviceDescription{}, err
	}
	return ask(d.client, "device description", d.handle.Description)
}

// ID returns a number that is unique among the client's memories.
func (m *Memory) ID() (int, error) {
	if err := m.device.checkAddressable("memory id"); err != nil {
		return 0, err
	}
	return ask(m.device.client, "memory id", m.handle.ID)
}

// LookupDevice returns the device with an id, in any process.
func (c *Client) LookupDevice(id int) (*Device, error) {
	return lookup(c.Devices(), "id", id, (*Device).ID)
}

// LookupHardware returns the device of this process that the driver knows by a number.
func (c *Client) LookupHardware(localHardwareID int) (*Device, error) {
	return lookup(c.devices, "local hardware id", localHardwareID, (*Device).LocalHardwareID)
}

func lookup(devices []*Device, what string, want int, of func(*Device) int) (*Device, error) {
	have := lists.Map(devices, of)
	if i := slices.Index(have, want); i >= 0 && want >= 0 {
		return devices[i], nil
	}
	return nil, fault.Invalid("lookup: the client has no device with the %s %d; want one of %v", what, want, have)
}

// DefaultDeviceAssignment returns the devices that the plugin would choose for a
// program, by replica and then by partition.
func (c *Client) DefaultDeviceAssignment(replicas, partitions int) ([][]*Device, error) {
	return ask(c, "default device assignment", func() ([][]*Device, error) {
		// XLA's plugins abort on a count of zero, and name devices that do not exist.
		usable := c.pluginDevices()
		if c.link() != nil {
			usable = c.Devices()
		}
		if replicas < 1 || partitions < 1 || replicas > len(usable)/partitions {
			return nil, fault.Invalid("asked for %d replicas of %d partitions; want positive counts that fit the client's %d devices",
				replicas, partitions, len(usable))
		}
		if replicas*partitions > len(c.pluginDevices()) { // as a compilation takes them
			return slices.Collect(slices.Chunk(usable[:replicas*partitions], partitions)), nil
		}
		ids, err := c.handle.DefaultAssignment(replicas, partitions)
		devices := make([]*Device, len(ids))
		for i := 0; i < len(ids) && err == nil; i++ {
			devices[i], err = lookup(c.pluginDevices(), "id", int(ids[i]), func(d *Device) int { return d.info.ID })
		}
		if err != nil {
			return nil, err
		}
		return slices.Collect(slices.Chunk(devices, partitions)), nil
	})
}

// Topology describes devices that need not be present, to compile programs for.
// It holds nothing of the plugin's between calls, so it needs no closing.
type Topology struct {
	pjrt.TopologyInfo
	client *Client
	open   func() (lentTopology, error)
}

// lentTopology is the plugin's topology for the length of one call.
type lentTopology struct {
	pjrt.Topology
	compiler *Client // a CPU client that has those devices, or nil
	close    func() error
}

// Topology returns the topology of the client's devices.
func (c *Client) Topology(ctx context.Context) (*Topology, error) {
	return c.newTopology(ctx, "topology", func() (lentTopology, error) {
		return c.lendTopology(func() error { return nil })
	})
}

func (c *Client) lendTopology(done func() error) (lent lentTopology, err error) {
	if lent.Topology, err = c.handle.Topology(); err != nil {
		done()
		return lent, err
	}
	if lent.close = done; c.quirks.HasOnlyOwnTopology {
		lent.compiler = c
	}
	return lent, nil
}

// NewTopology describes other devices of the client's platform. The name and the
// options are the plugin's own. The CPU has no names, and one option:
// "cpu_device_count".
func (c *Client) NewTopology(ctx context.Context, name string, options pjrt.NamedValues) (*Topology, error) {
	options = maps.Clone(options)
	return c.newTopology(ctx, "create topology", func() (lentTopology, error) {
		if err := quirks.CheckCreateOptions(options); err != nil {
			return lentTopology{}, err
		}
		made, err := c.plugin.NewTopology(name, options)
		if !c.quirks.HasOnlyOwnTopology || !errors.Is(err, pjrt.Unimplemented) {
			return lentTopology{Topology: made, close: made.Destroy}, err
		}
		count, _ := options["cpu_device_count"].(int64)
		if name != "" || len(options) != 1 || count == 0 {
			return lentTopology{}, fault.Invalid("got the name %q and the options %v; the CPU takes only the option cpu_device_count", name, options)
		}
		return c.standIn(int(count))
	})
}

// standIn supplies a topology that the plugin cannot make: that of a client with so many devices.
func (c *Client) standIn(devices int) (lentTopology, error) {
	other, err := NewClient(context.Background(), ClientOptions{Platform: c.plugin.Path(), DeviceCount: devices, Warn: func(string) {}})
	if err != nil {
		return lentTopology{}, err
	}
	other.cache = c.cache
	return other.lendTopology(other.Close)
}

// DeserializeTopology reads what [Topology.Serialize] returned for this plugin.
func (c *Client) DeserializeTopology(ctx context.Context, data []byte) (*Topology, error) {
	data = bytes.Clone(data)
	return c.newTopology(ctx, "deserialize topology", func() (lentTopology, error) {
		made, err := c.plugin.DeserializeTopology(data)
		if err == nil || !c.quirks.HasOnlyOwnTopology {
			return lentTopology{Topology: made, close: made.Destroy}, err
		}
		if count := hlo.CPUDeviceCount(data); quirks.CheckCPUDevices(count) == nil {
			lent, err := c.standIn(count)
			if err != nil {
				return lent, err
			}
			if same, _ := lent.Serialize(); bytes.Equal(same, data) {
				return lent, nil
			}
			lent.close()
		}
		return lentTopology{}, fault.Invalid("the data is not a topology of this kind of processor, the only one that the CPU plugin compiles for")
	})
}

func (c *Client) newTopology(ctx context.Context, op string, open func() (lentTopology, error)) (*Topology, error) {
	t := &Topology{client: c, open: open}
	info, err := withTopology(ctx, t, op, lentTopology.Info)
	if err != nil {
		return nil, err
	}
	t.TopologyInfo = info
	return t, nil
}

// withTopology runs use off the caller's goroutine, since it may take long.
func withTopology[T any](ctx context.Context, t *Topology, op string, use func(lentTopology) (T, error)) (T, error) {
	return async.Abandonable(ctx, func() (T, error) {
		return ask(t.client, op, func() (answer T, err error) {
			lent, err := t.open()
			if err != nil {
				return answer, err
			}
			defer lent.close()
			return use(lent)
		})
	}, func(T) {})
}

// Serialize returns the topology in the plugin's own form.
func (t *Topology) Serialize(ctx context.Context) ([]byte, error) {
	return withTopology(ctx, t, "serialize topology", lentTopology.Serialize)
}

// Compile compiles a program for the topology's first devices, and returns what
// [Client.Deserialize] loads where they are present. o.Devices must be nil.
func (t *Topology) Compile(ctx context.Context, code []byte, o CompileOptions) ([]byte, error) {
	c, described := t.client, slices.Clone(t.Devices)
	code, o = bytes.Clone(code), c.settle(o)
	return withTopology(ctx, t, "compile for a topology", func(lent lentTopology) ([]byte, error) {
		if o.Devices != nil {
			return nil, fault.Invalid("got the devices %v; want none, and the counts of replicas and partitions", o.Devices)
		}
		r, err := c.newRequest(code, o)
		if err != nil {
			return nil, err
		}
		need := r.signature.Replicas * r.signature.Partitions
		if need < 1 || need > len(described) {
			return nil, fault.Invalid("the program needs %d devices (%d replicas of %d partitions), but the topology has %d",
				need, r.signature.Replicas, r.signature.Partitions, len(described))
		}
		if lent.compiler != nil {
			e, err := lent.compiler.compileThroughCache(code, o)
			if err != nil {
				return nil, err
			}
			defer e.release()
			return e.serialize()
		}
		for _, d := range described[:need] {
			r.options.DeviceIDs = append(r.options.DeviceIDs, d.ID)
		}
		return c.compileAhead(lent.Topology, r, c.sourceDigest(code, o))
	})
}

func (c *Client) compileAhead(t pjrt.Topology, r *request, source []byte) ([]byte, error) {
	options, err := r.options.Encode()
	if err != nil {
		return nil, err
	}
	compiled, err := t.Compile(c.handle, r.code, r.format, options)
	if err != nil {
		return nil, err
	}
	defer compiled.Destroy()
	code, err := compiled.Serialize()
	if err != nil {
		return nil, err
	}
	// The header has no summary, so loading asks the plugin, which then has devices.
	return executableHeader{
		Signature: r.signature, Plugin: c.quirks.Build, DeviceIDs: r.options.DeviceIDs, provenance: provenance{Source: source, Flags: r.flags},
	}.seal(code)
}
