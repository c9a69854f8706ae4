package goarray

import (
	"errors"
	"io"
	"slices"
	"sync"
	"sync/atomic"

	"goarray/goarray/group"
	"goarray/goarray/internal/async"
	"goarray/goarray/internal/cache"
	"goarray/goarray/internal/fault"
	"goarray/goarray/internal/program"
	"goarray/goarray/internal/quirks"
	"goarray/goarray/internal/schedule"
	"goarray/pjrt"
)

// ClientOptions selects and configures a plugin. The zero value takes a GPU
// plugin if one is installed, and otherwise the CPU plugin. If the GPU's does not start,
// it takes the CPU's and warns.
type ClientOptions struct {
	// Platform is a plugin's name ("cpu", "cuda", or "gpu" for any GPU) or the
	// path of its library. The default is GOARRAY_PLATFORM.
	Platform string
	// DeviceCount is the number of CPU devices. The default is GOARRAY_CPU_DEVICES,
	// or 1. Setting either selects the CPU, unless a platform is named.
	DeviceCount int
	// Threads caps the host's threads that share one call or one copy. The default is GOARRAY_THREADS,
	// or else the cores that the process's affinity and its container's quota allow.
	Threads int
	// Options are the plugin's own create options.
	Options pjrt.NamedValues
	// Overrides are the [CompileOptions.Overrides] of every program, the runtime's own
	// included. They win over GOARRAY_COMPILER_OPTIONS, and a program's own win over them.
	Overrides map[string]any
	// SearchPath lists the site-packages folders for [FindPlugins].
	SearchPath []string
	// CacheDir is a folder in which compiled programs are kept for later processes.
	// The default is GOARRAY_CACHE_DIR, or none. GOARRAY_CACHE_BYTES bounds its size.
	CacheDir string
	// DisableHostFastPaths makes a CPU client treat its devices as a GPU client
	// must: it never reads their memory or lends them its own.
	DisableHostFastPaths bool
	// Traceback, if set, is called for each call that makes or donates something, on its
	// goroutine. Errors and the heap profile then say where arrays came from. A Go
	// program passes [CallerTraceback].
	Traceback func() *Traceback
	// Group gives the client the devices of other processes too. Each member makes
	// its clients in one order, and NewClient waits for the others.
	Group group.Member
	// Warn is told, before NewClient returns, of a setting that had no effect or a GPU that
	// did not start. A process gives each warning once. The default is the standard logger.
	Warn func(message string)
}

// Client is one instance of a plugin, with its devices. Several may live at once.
type Client struct {
	plugin          *pjrt.Plugin
	handle          pjrt.Client
	platform        string
	platformVersion string
	quirks          quirks.Profile
	devices         []*Device // of this process
	team            *team     // or nil
	hostAddressable bool
	threads         int
	withdrawThreads func()
	cache           *cache.Cache // or nil
	traceback       func() *Traceback
	overrides       map[string]any // of every compilation
	library         string         // tells the plugin's build from others

	uploads    async.Tickets
	scheduler  schedule.Scheduler
	helperTurn async.Tickets
	helpers    programCache
	mapped     mappedMemory
	counters   counters
	calls      clientCalls

	// users counts what needs the plugin's client: Close's own share, storage,
	// executables and pending work. The last one destroys it.
	users  atomic.Int64
	closed atomic.Bool

	mu          sync.Mutex // guards the fields below, and the setting of closed
	arrays      *Array     // the live ones, linked through next
	executables map[*Executable]struct{}
	owned       map[io.Closer]struct{} // closed with the client
}

// describe reads the facts that never change, so that they outlive Close.
func (c *Client) describe() (err error) {
	if c.platform, err = c.handle.PlatformName(); err != nil {
		return err
	}
	if c.platformVersion, err = c.handle.PlatformVersion(); err != nil {
		return err
	}
	attributes, _ := c.plugin.Attributes() // optional in the API
	var stableHLO program.Version
	if v, _ := attributes["stablehlo_current_version"].([]int64); len(v) == 3 {
		stableHLO = program.Version{int(v[0]), int(v[1]), int(v[2])}
	}
	major, minor := c.plugin.APIVersion()
	c.quirks = quirks.For(c.platform, major, minor, stableHLO)
	handles, err := c.handle.AddressableDevices()
	if err != nil {
		return err
	}
	if len(handles) == 0 {
		return fault.Status(pjrt.FailedPrecondition, "the plugin %s has no devices", c.plugin.Path())
	}
	for _, handle := range handles {
		device, err := newDevice(c, handle)
		if err != nil {
			return err
		}
		c.devices = append(c.devices, device)
	}
	c.scheduler.Open(len(c.devices), quirks.MaxLaunches)
	return nil
}

// Platform returns the plugin's name for its platform, such as "cpu" or "cuda".
func (c *Client) Platform() string { return c.platform }

// PlatformVersion returns the plugin's description of the platform's version.
func (c *Client) PlatformVersion() string { return c.platformVersion }

// Plugin returns the library behind the client.
func (c *Client) Plugin() *pjrt.Plugin { return c.plugin }

// StableHLOVersion returns the newest version that the plugin reads, or zeros
// if it does not say.
func (c *Client) StableHLOVersion() [3]int { return c.quirks.StableHLO }

// HostAddressable reports whether the runtime reads and writes the devices'
// memory directly, as it does on the CPU.
func (c *Client) HostAddressable() bool { return c.hostAddressable }

// Devices returns the client's devices, in a group those of every process. The
// first addressable one is the default.
func (c *Client) Devices() []*Device {
	if c.team != nil {
		return slices.Clone(c.team.devices)
	}
	return slices.Clone(c.devices)
}

// IsClosed reports whether Close has been called.
func (c *Client) IsClosed() bool { return c.closed.Load() }

// Close deletes the client's arrays and executables. It does not wait: views
// stay valid and running work finishes, and the last of them frees the plugin's
// client. Closing twice is harmless. The error is always nil.
func (c *Client) Close() error {
	c.mu.Lock()
	if c.closed.Swap(true) {
		c.mu.Unlock()
		return nil
	}
	executables, owned := c.executables, c.owned
	c.executables, c.owned = nil, nil
	c.mu.Unlock()

	for _, a := range c.LiveArrays() { // no more can be published
		a.end(stateClosed)
	}
	for e := range executables {
		e.Delete()
	}
	for o := range owned {
		o.Close()
	}
	c.helpers.clear()
	c.withdrawThreads()
	c.release()
	return nil
}

// adopt makes Close close o too, unless it has been disowned by then.
func (c *Client) adopt(op string, o io.Closer) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed.Load() {
		return errClosed(op)
	}
	c.owned[o] = struct{}{}
	return nil
}

func (c *Client) disown(o io.Closer) {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.owned, o)
}

// enter keeps the plugin's client alive for an operation, until release.
func (c *Client) enter(op string) error {
	if c.closed.Load() || !retainIfAlive(&c.users) {
		return errClosed(op)
	}
	return nil
}

// retainIfAlive adds a reference, unless the last one has gone.
func retainIfAlive(refs *atomic.Int64) bool {
	for n := refs.Load(); n > 0; n = refs.Load() {
		if refs.CompareAndSwap(n, n+1) {
			return true
		}
	}
	return false
}

func errClosed(op string) error { return fault.Refuse(ErrClosed, "%s: the client is closed", op) }

// retain is enter for a caller that already keeps the client alive.
func (c *Client) retain() { c.users.Add(1) }

func (c *Client) release() {
	if c.users.Add(-1) == 0 {
		// Destroying joins the plugin's threads, and this may be one of them.
		async.Go(func() error {
			c.calls.lanes.Close()
			c.link().Close()
			return errors.Join(c.mapped.pool.Close(), c.handle.Destroy())
		})
	}
}

// watch consumes event, and calls done exactly once with its outcome, perhaps on
// a thread of the plugin. The client lives until then.
func (c *Client) watch(event pjrt.Event, done func(error)) {
	c.retain()
	finish := func(err error) {
		done(c.explain(quirks.RestoreCode(err)))
		c.release()
	}
	if event.OnReady(finish) != nil {
		async.Go(func() error {
			outcome := event.Await()
			event.Destroy()
			finish(outcome)
			return nil
		})
		return
	}
	event.Destroy()
}

// watchFuture returns the outcome of work that a call has started, or failed to.
func (c *Client) watchFuture(event pjrt.Event, err error) *async.Future {
	f := async.New()
	if err != nil {
		f.Complete(err)
	} else {
		c.watch(event, f.Complete)
	}
	return f
}
