package goarray

import (
	"errors"
	"os"

	"goarray/goarray/dtype"
	"goarray/goarray/internal/fault"
	"goarray/pjrt"
)

// Provider says what supplies a feature.
type Provider string

// The providers. A call that needs a feature with none fails with [pjrt.Unimplemented].
const (
	ByPlugin    Provider = "plugin"
	ByRuntime   Provider = "runtime"
	Unsupported Provider = ""
)

// Capabilities tells what supplies each feature that differs between plugins. It tries
// the cheap ones, and goes by what is known of XLA's plugins for the rest.
// docs/plugins.md describes them.
func (c *Client) Capabilities() (map[string]Provider, error) {
	if err := c.enter("capabilities"); err != nil {
		return nil, err
	}
	defer c.release()
	either := func(holds bool, then, otherwise Provider) Provider {
		if holds {
			return then
		}
		return otherwise
	}
	tried := func(err error, otherwise Provider) Provider {
		return either(errors.Is(err, pjrt.Unimplemented), otherwise, ByPlugin)
	}
	listed := func(function string, otherwise Provider) Provider {
		return either(c.plugin.Has(function), ByPlugin, otherwise)
	}
	memory := func(kind string) Provider {
		_, err := c.devices[0].Memory(kind)
		return either(err == nil, ByPlugin, Unsupported)
	}
	_, stats := c.devices[0].handle.MemoryStats()
	_, layout := c.handle.DefaultLayout(pjrt.ElementType(dtype.Float32), nil)
	_, topology := c.handle.Topology()
	return map[string]Provider{
		"memory_stats":                 tried(stats, ByRuntime),
		"memory_limit":                 ByRuntime,
		"defragment":                   ByRuntime,
		"pinned_host":                  memory("pinned_host"),
		"unpinned_host":                memory("unpinned_host"),
		"memory_kinds_in_programs":     either(c.quirks.StaysInOneMemory, ByRuntime, ByPlugin),
		"default_layout":               tried(layout, ByRuntime),
		"custom_layouts":               ByRuntime,
		"dynamic_parameters":           Unsupported,
		"dynamic_results":              ByRuntime,
		"transfer_manager":             ByRuntime,
		"raw_transfers":                listed("Client_CreateBuffersForAsyncHostToDevice", Unsupported),
		"views_of_device_memory":       listed("Client_CreateViewOfDeviceBuffer", Unsupported),
		"dma_map":                      tried(c.tryDMAMap(), either(c.quirks.OnHost, ByRuntime, Unsupported)),
		"error_arrays":                 ByRuntime,
		"donate_after":                 ByRuntime,
		"topology":                     tried(topology, Unsupported),
		"compile_for_topology":         either(c.quirks.HasOnlyOwnTopology, ByRuntime, listed("Compile", Unsupported)),
		"serialize":                    listed("Executable_Serialize", Unsupported),
		"cost_analysis":                listed("Executable_GetCostAnalysis", Unsupported),
		"memory_analysis":              listed("Executable_GetCompiledMemoryStats", Unsupported),
		"code_size":                    either(c.quirks.OmitsCodeSize, ByRuntime, listed("Executable_SizeOfGeneratedCodeInBytes", Unsupported)),
		"output_memory_kinds":          either(c.quirks.OmitsOutputMemoryKinds, ByRuntime, listed("Executable_OutputMemoryKinds", ByRuntime)),
		"auto_spmd":                    either(c.quirks.IgnoresAutoSPMD, Unsupported, ByPlugin),
		"collectives_across_processes": either(c.quirks.JoinsProcesses, ByPlugin, either(c.link() != nil, ByRuntime, Unsupported)),
	}, nil
}

func (c *Client) tryDMAMap() error {
	block, err := allocate(int64(os.Getpagesize()))
	if err != nil {
		return err
	}
	defer block.Release()
	if err := c.handle.DMAMap(block.Bytes()); err != nil {
		return err
	}
	return c.handle.DMAUnmap(block.Bytes())
}

// unimplemented is the error for a feature that neither the plugin nor the runtime has.
func (c *Client) unimplemented(feature string) error {
	return fault.Status(pjrt.Unimplemented, "the %s plugin (%s) has no %s", c.platform, c.plugin.Path(), feature)
}
