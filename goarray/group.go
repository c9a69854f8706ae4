package goarray

// A client of a group has the devices of every member. It can address only its own.

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"runtime"
	"slices"
	"strconv"
	"sync/atomic"
	"time"

	"goarray/goarray/group"
	"goarray/goarray/internal/async"
	"goarray/goarray/internal/collective"
	"goarray/goarray/internal/fault"
	"goarray/goarray/sharding"
	"goarray/pjrt"
)

// clientStore holds, for the Nth client of each member, "N/PROCESS/claimed" (a gpuClaim),
// "N/PROCESS/devices" and the plugin's own "N/plugin/KEY". Its name has their version.
const clientStore = "goarray clients 1"

// team is what a client knows of its group.
type team struct {
	member  group.Member
	prefix  string    // of the keys and tags that the clients share
	devices []*Device // all, by process
	// inPlugin says that the plugin knows the other processes' devices too.
	inPlugin bool
	// link runs programs across processes where the plugin cannot. If it is nil, unlinked says why.
	link     *collective.Link
	unlinked error

	resharding async.Tickets // one collective call at a time
	turns      async.Turns   // of the transfers in flight
	saves      atomic.Int64  // how many it has begun together with the others
}

// processRecord is how a process describes its devices to the others.
type processRecord struct {
	Platform string
	Devices  []deviceRecord
}

type deviceRecord struct {
	Info     pjrt.DeviceInfo
	Memories []string // the default one first
}

// startInGroup first starts a client of this process alone, which settles the
// platform. A GPU's is then started again, with the group's store.
func (s startup) startInGroup(ctx context.Context) (*Client, error) {
	t := &team{member: s.Group, resharding: async.NewTickets(1)}
	var gpus []int64
	if err := async.Interruptible(ctx, func(ctx context.Context) (err error) {
		own := s.ownClaim()
		if err = t.claim(ctx, own); err == nil {
			gpus, err = t.agreeOnGPUs(ctx, own)
		}
		return err
	}); err != nil {
		return nil, fault.Explain(err, "client")
	}
	if delete(s.Options, "visible_devices"); gpus != nil { // a launcher may name GPUs for a process that has none
		s.gpuOptions["visible_devices"] = gpus
	}
	alone := s
	alone.Options = maps.Clone(s.Options)
	delete(alone.Options, "preallocate")
	c, err := alone.start(ctx)
	if err != nil {
		// Without its claim, this member's next attempt meets the others' present one.
		_ = t.member.Store(clientStore).Delete(context.WithoutCancel(async.Detached(ctx)), t.key(t.member.ProcessIndex(), "claimed"))
		return nil, err
	}
	if c.quirks.JoinsProcesses {
		c.Close()
		if c, err = t.startInPlugin(ctx, c.plugin, s); err != nil {
			return nil, err
		}
	}
	if err := async.Interruptible(ctx, func(ctx context.Context) error {
		if err := t.listDevices(ctx, c); err != nil {
			return err
		}
		return t.openLink(ctx, c)
	}); err != nil {
		c.Close()
		return nil, fault.Explain(err, "client")
	}
	c.team = t
	return c, nil
}

// claim numbers the client. Those with one number belong together.
func (t *team) claim(ctx context.Context, own gpuClaim) error {
	text, err := json.Marshal(own)
	if err != nil {
		return err
	}
	for n := 0; ; n++ {
		t.prefix = strconv.Itoa(n) + "/"
		err := t.member.Store(clientStore).Set(ctx, t.key(t.member.ProcessIndex(), "claimed"), text, false)
		if !errors.Is(err, pjrt.AlreadyExists) {
			return err
		}
	}
}

func (t *team) key(process int, name string) string {
	return fmt.Sprintf("%s%d/%s", t.prefix, process, name)
}

func (t *team) startInPlugin(ctx context.Context, plugin *pjrt.Plugin, s startup) (*Client, error) {
	options := s.optionsWith(s.gpuOptions)
	options["node_id"], options["num_nodes"] = int64(t.member.ProcessIndex()), int64(t.member.ProcessCount())
	store := pluginStore{t.member.Store(clientStore), t.prefix + "plugin/"}
	t.inPlugin, s.locations = true, []pjrt.Location{{Path: plugin.Path()}}
	s.create = func(startup, pjrt.Location) (*pjrt.Plugin, pjrt.Client, error) {
		handle, forget, err := plugin.NewClientWithStore(options, store)
		if err == nil { // t is reachable for as long as the client is
			runtime.AddCleanup(t, func(forget func()) { forget() }, forget)
		}
		return plugin, handle, err
	}
	return s.start(ctx)
}

// pluginStore is a group's store as a plugin uses it.
type pluginStore struct {
	store  group.Store
	prefix string
}

func (s pluginStore) Get(key string, timeout time.Duration) ([]byte, error) {
	ctx := context.Background()
	if timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, timeout)
		defer cancel()
	}
	return s.store.Get(ctx, s.prefix+key)
}

func (s pluginStore) TryGet(key string) ([]byte, error) {
	return s.store.TryGet(context.Background(), s.prefix+key)
}

func (s pluginStore) Put(key string, value []byte) error {
	return s.store.Set(context.Background(), s.prefix+key, value, false)
}

// listDevices lists the devices of every process. Unless the plugin has given
// them ids, they are numbered in that order.
func (t *team) listDevices(ctx context.Context, c *Client) error {
	store, own := t.member.Store(clientStore), processRecord{Platform: c.platform}
	for _, d := range c.devices {
		kinds := []string{d.standard.kind}
		for _, m := range d.memories {
			if m != d.standard {
				kinds = append(kinds, m.kind)
			}
		}
		own.Devices = append(own.Devices, deviceRecord{d.info, kinds})
	}
	text, err := json.Marshal(own)
	if err == nil {
		err = store.Set(ctx, t.key(t.member.ProcessIndex(), "devices"), text, false)
	}
	if err != nil {
		return err
	}
	for process := range t.member.ProcessCount() {
		devices := c.devices
		if process != t.member.ProcessIndex() {
			if text, err = store.Get(ctx, t.key(process, "devices")); err != nil {
				return fault.Explain(err, "waiting for process %d to make its client", process)
			}
			if devices, err = c.remoteDevices(process, text); err != nil {
				return err
			}
		}
		for _, d := range devices {
			if d.info.ProcessIndex = process; !t.inPlugin {
				d.idShift = len(t.devices) - d.info.ID
			}
			t.devices = append(t.devices, d)
		}
	}
	return nil
}

func (c *Client) remoteDevices(process int, text []byte) (devices []*Device, err error) {
	var record processRecord
	if json.Unmarshal(text, &record) != nil || len(record.Devices) == 0 ||
		slices.ContainsFunc(record.Devices, func(d deviceRecord) bool { return len(d.Memories) == 0 }) {
		return nil, fault.Status(pjrt.DataLoss, "the list of process %d's devices is malformed", process)
	}
	if record.Platform != c.platform {
		return nil, fault.Status(pjrt.FailedPrecondition, "process %d has a %s client, and this one a %s client; set one GOARRAY_PLATFORM for all",
			process, record.Platform, c.platform)
	}
	for _, r := range record.Devices {
		d := &Device{client: c, info: r.Info, remote: true}
		for _, kind := range r.Memories {
			m := &Memory{device: d, kind: kind}
			m.whole = &Sharding{memories: []*Memory{m}, hlo: sharding.Replicated(), local: &localPart{}}
			d.memories = append(d.memories, m)
		}
		d.standard = d.memories[0]
		devices = append(devices, d)
	}
	return devices, nil
}

// Group returns the client's [ClientOptions.Group], or nil.
func (c *Client) Group() group.Member {
	if c.team == nil {
		return nil
	}
	return c.team.member
}

// ProcessIndex returns this process's number in the client's group, or 0.
func (c *Client) ProcessIndex() int { return c.devices[0].info.ProcessIndex }

// ProcessCount returns the number of members of the client's group, or 1.
func (c *Client) ProcessCount() int {
	if c.team == nil {
		return 1
	}
	return c.team.member.ProcessCount()
}

// AddressableDevices returns the devices of this process. The first is the default.
func (c *Client) AddressableDevices() []*Device { return slices.Clone(c.devices) }

// IsAddressable reports whether the device belongs to this process.
func (d *Device) IsAddressable() bool { return !d.remote }
