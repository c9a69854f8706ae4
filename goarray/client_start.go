package goarray

// Starting a client: its settings, the plugins to try, and what the user is told.

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"

	"goarray/goarray/internal/async"
	"goarray/goarray/internal/cache"
	"goarray/goarray/internal/caps"
	"goarray/goarray/internal/cenv"
	"goarray/goarray/internal/cores"
	"goarray/goarray/internal/fault"
	"goarray/goarray/internal/quirks"
	"goarray/pjrt"
)

// NewClient starts a plugin. The caller closes the client.
func NewClient(ctx context.Context, o ClientOptions) (*Client, error) {
	s, err := newStartup(o)
	if err != nil {
		return nil, err
	}
	if o.Group != nil {
		return s.startInGroup(ctx)
	}
	return s.start(ctx)
}

// startup is a client's options once they are checked and joined with the environment.
type startup struct {
	ClientOptions
	locations   []pjrt.Location // to try, in order
	cpuDevices  int
	gpuOptions  pjrt.NamedValues // the create options that only a GPU plugin gets
	cache       *cache.Cache     // or nil
	environment map[string]any   // its compiler options
	create      func(startup, pjrt.Location) (*pjrt.Plugin, pjrt.Client, error)
}

func newStartup(o ClientOptions) (s startup, err error) {
	o.Options, o.Overrides, o.SearchPath = maps.Clone(o.Options), maps.Clone(o.Overrides), slices.Clone(o.SearchPath)
	s = startup{ClientOptions: o, create: startup.startPlugin}
	if s.cpuDevices, err = o.cpuDevices(); err != nil {
		return s, err
	}
	if s.Threads, err = o.threadCount(); err != nil {
		return s, err
	}
	if err = errors.Join(quirks.CheckCreateOptions(o.Options), checkOverrides(o.Overrides)); err != nil {
		return s, err
	}
	if s.gpuOptions, err = gpuMemoryOptions(o.Options); err != nil {
		return s, err
	}
	if s.environment, err = environmentOverrides(); err != nil {
		return s, err
	}
	if s.cache, err = o.diskCache(); err != nil {
		return s, err
	}
	s.locations, err = candidates(o)
	return s, err
}

func (o ClientOptions) cpuDevices() (int, error) {
	if o.DeviceCount != 0 {
		return o.DeviceCount, quirks.CheckCPUDevices(o.DeviceCount)
	}
	text := cenv.Get("GOARRAY_CPU_DEVICES")
	if text == "" {
		return 1, nil
	}
	count, err := strconv.Atoi(text)
	if err != nil || quirks.CheckCPUDevices(count) != nil {
		return 0, fault.Invalid("client: GOARRAY_CPU_DEVICES is %q; want a number from 1 to %d", text, quirks.MaxCPUDevices)
	}
	return count, nil
}

// start returns a client of the first plugin that starts. A mistake in the options is no
// reason to try the next.
func (s startup) start(ctx context.Context) (*Client, error) {
	var passedOver []string
	c, err := async.Abandonable(ctx, func() (*Client, error) {
		for i := 0; ; i++ {
			c, err := s.startAt(s.locations[i])
			if err == nil || errors.Is(err, ErrInvalid) || i == len(s.locations)-1 {
				if err != nil && passedOver != nil {
					err = fmt.Errorf("%w; before that, %s", err, strings.Join(passedOver, "; "))
				}
				return c, err
			}
			passedOver = append(passedOver, fmt.Sprintf("the GPU plugin %s did not start: %s",
				s.locations[i].Path, strings.TrimPrefix(err.Error(), "client: ")))
		}
	}, func(c *Client) { c.Close() })
	if err != nil {
		return nil, err
	}
	if passedOver != nil && c.platform == "cpu" {
		s.warnOnce("using the CPU, because " + strings.Join(passedOver, "; ") +
			". Set GOARRAY_PLATFORM=cpu to choose the CPU without this warning")
	}
	if message := ignoredFlags(); message != "" {
		s.warnOnce(message)
	}
	return c, nil
}

// warned holds the messages that this process has given.
var warned sync.Map

func (s startup) warnOnce(message string) {
	if _, again := warned.LoadOrStore(message, true); again {
		return
	}
	if s.Warn == nil {
		log.Print("goarray: ", message)
	} else {
		s.Warn(message)
	}
}

func (s startup) startAt(at pjrt.Location) (*Client, error) {
	plugin, handle, err := s.create(s, at)
	if err != nil {
		return nil, fmt.Errorf("client: %w", err)
	}
	c := &Client{
		plugin: plugin, handle: handle, library: libraryIdentity(plugin.Path()), traceback: s.Traceback, cache: s.cache,
		uploads: async.NewTickets(quirks.MaxUploads), helperTurn: async.NewTickets(1), helpers: programCache{entries: map[string]*cachedProgram{}},
		executables: map[*Executable]struct{}{}, owned: map[io.Closer]struct{}{},
	}
	c.users.Store(1)
	c.threads, c.withdrawThreads = s.Threads, cores.Allow(s.Threads)
	c.calls.searchPath = s.SearchPath
	c.mapped.open(c)
	if err = c.describe(); err != nil {
		err = fmt.Errorf("client: %w", err)
	} else {
		err = s.checkStarted(c)
	}
	if err != nil {
		c.Close()
		return nil, err
	}
	c.hostAddressable = c.quirks.OnHost && !s.DisableHostFastPaths
	c.overrides = s.defaultOverrides(c)
	return c, nil
}

// checkStarted refuses a client that is not the one that was asked for.
func (s startup) checkStarted(c *Client) error {
	if s.DeviceCount != 0 && s.DeviceCount != len(c.devices) {
		return fault.Invalid("client: asked for %d devices, but the %s plugin has %d; only the CPU's count can be set",
			s.DeviceCount, c.platform, len(c.devices))
	}
	return errors.Join(c.quirks.CheckOptionsWereRead(s.Options), c.checkVisibleDevices(s.visibleDevices()))
}

// optionsWith returns the user's create options, on top of a platform's defaults.
func (s startup) optionsWith(defaults pjrt.NamedValues) pjrt.NamedValues {
	all := pjrt.NamedValues{}
	maps.Copy(all, defaults)
	maps.Copy(all, s.Options)
	return all
}

// started records the libraries that are loaded: true for those that have made a client, and so have read their
// environment for good.
var started = struct {
	sync.Mutex
	paths map[string]bool
}{paths: map[string]bool{}}

// startPlugin loads a plugin and makes a client.
func (s startup) startPlugin(at pjrt.Location) (*pjrt.Plugin, pjrt.Client, error) {
	started.Lock()
	defer started.Unlock()
	if err := checkCUDA(at, s.visibleDevices()); err != nil {
		return nil, pjrt.Client{}, err
	}
	hadClient, isLoaded := started.paths[at.Path]
	first := !hadClient
	if info, err := os.Stat(at.Path); err == nil && !isLoaded {
		if err := caps.Check("loading the plugin", caps.Need{Code: info.Size()}); err != nil {
			return nil, pjrt.Client{}, err
		}
	}
	if first {
		defer quirks.HideEnvironment()()
	}
	plugin, err := pjrt.Load(at.Path)
	if err != nil {
		return nil, pjrt.Client{}, err
	}
	started.paths[at.Path] = hadClient
	if flags := quirks.StartingFlags(plugin, at.Path); first && flags != "" {
		defer cenv.Override("XLA_FLAGS", flags)()
	}
	// A plugin names its platform only once it has a client, and refuses the
	// options of another platform, so a library of unknown kind is offered each.
	cpu := pjrt.NamedValues{"cpu_device_count": int64(s.cpuDevices)} // or it makes 4
	attempts := []pjrt.NamedValues{cpu, s.gpuOptions, nil}
	if quirks.IsGPU(at.Name) {
		attempts = attempts[1:2]
	} else if err := checkPools(s.cpuDevices, s.Threads); err != nil {
		return nil, pjrt.Client{}, err
	}
	defer quirks.SizePools(s.Threads)()
	var client pjrt.Client
	for _, attempt := range attempts {
		if client, err = plugin.NewClient(s.optionsWith(attempt)); !errors.Is(err, pjrt.InvalidArgument) {
			break
		}
	}
	if err != nil {
		return nil, client, explainCUDAFailure(at, err)
	}
	started.paths[at.Path] = true
	return plugin, client, nil
}
