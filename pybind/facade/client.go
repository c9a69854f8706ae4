package facade

import (
	"slices"
	"sync"

	"goarray/goarray"
	"goarray/goarray/dtype"
	"goarray/goarray/group"
	"goarray/pybind/internal/bridge"
)

func clientOf(client int64) *goarray.Client { return bridge.Get[*goarray.Client](client) }

// DTypeNames lists the element types' names, from the code 1 on.
func DTypeNames() string {
	return reply(func() (any, error) { return listOf(slices.Collect(dtype.All()), dtype.DType.String), nil })
}

// FindPlugins lists the plugins found in a list of folders.
func FindPlugins(folders string) string {
	return reply(func() (any, error) { return goarray.FindPlugins(decode[[]string](folders)...) })
}

// NewClient starts a client.
func NewClient(request string) int64 {
	return handle(func() (any, error) {
		r := decode[struct {
			goarray.ClientOptions
			Typed, TypedOverrides map[string]option
			Member                int64 // of a group
		}](request)
		r.Options, r.Traceback = namedValues(r.Typed), bridge.Traceback
		r.Overrides, r.Warn = options(r.TypedOverrides), keepWarning
		if r.Member != 0 {
			r.Group = bridge.Get[group.Member](r.Member)
		}
		return goarray.NewClient(bridge.Context, r.ClientOptions)
	})
}

// warnings has those that Python has yet to give.
var warnings struct {
	sync.Mutex
	messages []string
}

func keepWarning(message string) {
	warnings.Lock()
	defer warnings.Unlock()
	warnings.messages = append(warnings.messages, message)
}

// TakeWarnings returns the warnings of the clients that have started since its last call.
func TakeWarnings() string {
	return reply(func() (any, error) {
		warnings.Lock()
		defer warnings.Unlock()
		messages := warnings.messages
		warnings.messages = nil
		return messages, nil
	})
}

// DescribeClient returns the facts about a client and its devices.
func DescribeClient(client int64) string {
	return reply(func() (any, error) {
		c := clientOf(client)
		major, minor := c.Plugin().APIVersion()
		return map[string]any{
			"platform": c.Platform(), "platform_version": c.PlatformVersion(), "plugin_path": c.Plugin().Path(),
			"pjrt_version": []int{major, minor}, "stablehlo_version": c.StableHLOVersion(),
			"host_fast_paths": c.HostAddressable(), "threads": c.Threads(),
			"process_index": c.ProcessIndex(), "process_count": c.ProcessCount(),
			"devices": listOf(c.Devices(), func(d *goarray.Device) any {
				return map[string]any{
					"id": d.ID(), "kind": d.Kind(), "process_index": d.ProcessIndex(), "hardware_id": d.LocalHardwareID(),
					"memories": listOf(d.Memories(), (*goarray.Memory).Kind), "default_memory": d.DefaultMemory().Kind(),
				}
			}),
		}, nil
	})
}

// Capabilities returns what supplies each of a client's features.
func Capabilities(client int64) string {
	return reply(func() (any, error) { return clientOf(client).Capabilities() })
}

// CloseClient closes a client.
func CloseClient(client int64) bool {
	return act(func() error { return clientOf(client).Close() })
}

// ClientStats returns a client's counts.
func ClientStats(client int64) string {
	return reply(func() (any, error) { return clientOf(client).Stats(), nil })
}

// ProcessStats returns the counts that all clients share.
func ProcessStats() string {
	return reply(func() (any, error) {
		return struct {
			goarray.PoolStats
			Handles int
		}{goarray.HostPool(), bridge.HandleCount()}, nil
	})
}

// TrimHostPool returns the pool's free memory to the system.
func TrimHostPool() bool {
	return do(goarray.TrimHostPool)
}

// devicesAt returns a client's devices by their places in its list.
func devicesAt(c *goarray.Client, places []int) []*goarray.Device {
	if places == nil {
		return nil
	}
	all := c.Devices()
	return listOf(places, func(place int) *goarray.Device { return all[place] })
}
