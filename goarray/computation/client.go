package computation

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"goarray/goarray"
	"goarray/goarray/internal/cenv"
	"goarray/goarray/internal/fault"
	"goarray/goarray/internal/lists"
	"goarray/pjrt"
)

// SPMDDevice names the virtual device on which sharded data lies and partitioned
// programs run. It stands for all the devices, in the order of their ordinals.
const SPMDDevice = "SPMD:0"

// DefaultReplicaTimeout is the default of [Options.ReplicaTimeout].
const DefaultReplicaTimeout = 40 * time.Second

// Options configures a client.
type Options struct {
	// ReplicaTimeout is how long a replica that [Client.Execute] started waits for
	// the others to be started, before its results fail.
	ReplicaTimeout time.Duration
}

// Client names the devices of one runtime client, and measures the work that it
// gives them.
type Client struct {
	runtime *goarray.Client
	owned   bool // Close closes the runtime
	options Options

	all, local []*goarray.Device // by ordinal
	names      map[*goarray.Device]string
	byName     map[string]*goarray.Device

	metrics    Metrics
	tracer     tracer
	operations operations

	mu          sync.Mutex // guards the fields below, whose values are never changed in place
	replication []string
	overrides   map[string]any
	coordinator Coordinator
}

// PlatformFromEnvironment returns the platform that PJRT_DEVICE names, as
// [goarray.ClientOptions] takes it, or "".
func PlatformFromEnvironment() string {
	name := cenv.Get("PJRT_DEVICE")
	if strings.Contains(name, "/") {
		return name
	}
	return strings.ToLower(name)
}

// Open starts a runtime client, which Close closes. Unless the runtime's options
// name a platform, PJRT_DEVICE does.
func Open(ctx context.Context, runtime goarray.ClientOptions, o Options) (*Client, error) {
	runtime.Platform = cmp.Or(runtime.Platform, PlatformFromEnvironment())
	started, err := goarray.NewClient(ctx, runtime)
	if err != nil {
		return nil, err
	}
	c, err := New(started, o)
	if err != nil {
		started.Close()
		return nil, err
	}
	c.owned = true
	return c, nil
}

// New makes a client on a runtime client, which stays the caller's to close.
func New(runtime *goarray.Client, o Options) (*Client, error) {
	switch {
	case runtime == nil:
		return nil, fault.Invalid("computation client: the runtime client is nil; want one from goarray.NewClient")
	case runtime.IsClosed():
		return nil, fault.Refuse(goarray.ErrClosed, "computation client: the runtime client has been closed")
	case o.ReplicaTimeout < 0:
		return nil, fault.Invalid("computation client: the replica timeout is %v; want a positive one", o.ReplicaTimeout)
	}
	o.ReplicaTimeout = cmp.Or(o.ReplicaTimeout, DefaultReplicaTimeout)
	c := &Client{runtime: runtime, options: o, names: map[*goarray.Device]string{}, byName: map[string]*goarray.Device{}}
	c.all = byOrdinal(runtime.Devices())
	for ordinal, d := range c.all {
		name := fmt.Sprintf("%s:%d", strings.ToUpper(runtime.Platform()), ordinal)
		c.names[d], c.byName[name] = name, d
		if d.IsAddressable() {
			c.local = append(c.local, d)
		}
	}
	return c, nil
}

// byOrdinal sorts devices by id. Ids may have gaps, and positions in the result have none.
func byOrdinal[D interface{ ID() int }](devices []D) []D {
	return slices.SortedFunc(slices.Values(devices), func(a, b D) int { return cmp.Compare(a.ID(), b.ID()) })
}

// Close closes what is the client's own: the runtime client of [Open], and
// the job of [Client.InitializeCoordinator]. Closing twice is harmless.
func (c *Client) Close() error {
	if c.owned {
		c.runtime.Close() // never fails
	}
	c.mu.Lock()
	job := c.coordinator
	c.mu.Unlock()
	if job == nil {
		return nil
	}
	return job.Close(context.Background())
}

// Runtime returns the client underneath, which knows the platform and its version.
func (c *Client) Runtime() *goarray.Client { return c.runtime }

// Metrics returns the client's counters and metrics.
func (c *Client) Metrics() *Metrics { return &c.metrics }

// DefaultDevice returns the first device of this process.
func (c *Client) DefaultDevice() string { return c.names[c.local[0]] }

// LocalDevices returns the devices of this process, by ordinal.
func (c *Client) LocalDevices() []string { return c.namesOf(c.local) }

// AllDevices returns the devices of every process, by ordinal.
func (c *Client) AllDevices() []string { return c.namesOf(c.all) }

// ProcessIndex returns this process's number among those that share the devices.
func (c *Client) ProcessIndex() int { return c.runtime.ProcessIndex() }

// ProcessCount returns the number of processes that share the devices.
func (c *Client) ProcessCount() int { return c.runtime.ProcessCount() }

func (c *Client) namesOf(devices []*goarray.Device) []string {
	return lists.Map(devices, func(d *goarray.Device) string { return c.names[d] })
}

// Device returns the runtime's device for a name such as "CPU:0".
func (c *Client) Device(name string) (*goarray.Device, error) {
	if d := c.byName[name]; d != nil {
		return d, nil
	}
	want := c.names[c.all[0]]
	if n := len(c.all); n > 1 {
		want += " to " + c.names[c.all[n-1]]
	}
	if name == SPMDDevice {
		return nil, fault.Invalid("%s is the virtual device; want a real one: %s", name, want)
	}
	return nil, fault.Invalid("there is no device %q; want %s", name, want)
}

// localDevice is Device for one that this process can use. "" is the default device.
func (c *Client) localDevice(name string) (*goarray.Device, error) {
	d, err := c.Device(cmp.Or(name, c.DefaultDevice()))
	if err == nil && !d.IsAddressable() {
		return nil, fault.Invalid("%s belongs to process %d; want one of this process's: %v", name, d.ProcessIndex(), c.LocalDevices())
	}
	return d, err
}

// distinct resolves a list in which no device may come twice.
func (c *Client) distinct(names []string) (devices []*goarray.Device, err error) {
	for i, name := range names {
		d, err := c.Device(name)
		if err != nil {
			return nil, err
		}
		if slices.Contains(names[:i], name) {
			return nil, fault.Invalid("%s is listed twice; want distinct devices", name)
		}
		devices = append(devices, d)
	}
	return devices, nil
}

// DeviceKind returns the vendor's name for a device's model.
func (c *Client) DeviceKind(device string) (kind string, err error) {
	defer within("device kind", &err)
	d, err := c.Device(device)
	if err != nil {
		return "", err
	}
	return d.Kind(), nil
}

// DeviceAttributes returns what the plugin says of a device of this process, such
// as a GPU's "compute_capability".
func (c *Client) DeviceAttributes(device string) (_ pjrt.NamedValues, err error) {
	defer within("device attributes", &err)
	d, err := c.localDevice(device)
	if err != nil {
		return nil, err
	}
	description, err := d.Description()
	return description.Attributes, err
}

// SetReplicationDevices sets the devices that a program is replicated over when
// its [Instance] names none. An empty list unsets them.
func (c *Client) SetReplicationDevices(devices []string) (err error) {
	defer within("set replication devices", &err)
	if _, err := c.distinct(devices); err != nil {
		return err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.replication = slices.Clone(devices)
	return nil
}

// ReplicationDevices returns what SetReplicationDevices was given.
func (c *Client) ReplicationDevices() []string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Clone(c.replication)
}

// MemoryInfo describes a device's default memory, as [goarray.Device.MemoryStats] counts it.
type MemoryInfo struct {
	BytesUsed, PeakBytesUsed int64
	// BytesLimit is 0 if there is none.
	BytesLimit int64
}

// MemoryInfo returns the present use of a real device of this process.
func (c *Client) MemoryInfo(device string) (_ MemoryInfo, err error) {
	defer within("memory info", &err)
	d, err := c.localDevice(device)
	if err != nil {
		return MemoryInfo{}, err
	}
	stats, err := d.MemoryStats()
	return MemoryInfo{stats["bytes_in_use"], stats["peak_bytes_in_use"], stats["bytes_limit"]}, err
}
