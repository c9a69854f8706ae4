package goarray

import (
	"errors"
	"os"

	"goarray/goarray/dtype"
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
	onCPU, offCPU := Unsupported, ByPlugin
	if c.platform == "cpu" {
		onCPU, offCPU = ByRuntime, Unsupported
	}
	tried := func(err error, otherwise Provider) Provider {
		if errors.Is(err, pjrt.Unimplemented) {
			return otherwise
		}
		return ByPlugin
	}
	listed := func(function string, otherwise Provider) Provider {
		if c.plugin.Has(function) {
			return ByPlugin
		}
		return otherwise
	}
	memory := func(kind string) Provider {
		if _, err := c.devices[0].Memory(kind); err != nil {
			return Unsupported
		}
		return ByPlugin
	}
	ownOnCPU := func(p Provider) Provider { // the CPU plugin has the function, and no answer
		if c.platform == "cpu" {
			return ByRuntime
		}
		return p
	}
	autoSPMD := ByPlugin
	if c.ignoresAutoSPMD() {
		autoSPMD = Unsupported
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
		"memory_kinds_in_programs":     offCPU,
		"default_layout":               tried(layout, ByRuntime),
		"custom_layouts":               ByRuntime,
		"dynamic_parameters":           Unsupported,
		"dynamic_results":              ByRuntime,
		"transfer_manager":             ByRuntime,
		"raw_transfers":                listed("Client_CreateBuffersForAsyncHostToDevice", Unsupported),
		"views_of_device_memory":       listed("Client_CreateViewOfDeviceBuffer", Unsupported),
		"dma_map":                      tried(c.tryDMAMap(), onCPU),
		"error_arrays":                 ByRuntime,
		"donate_after":                 ByRuntime,
		"topology":                     tried(topology, Unsupported),
		"compile_for_topology":         ownOnCPU(listed("Compile", Unsupported)),
		"serialize":                    listed("Executable_Serialize", Unsupported),
		"cost_analysis":                listed("Executable_GetCostAnalysis", Unsupported),
		"memory_analysis":              listed("Executable_GetCompiledMemoryStats", Unsupported),
		"code_size":                    ownOnCPU(listed("Executable_SizeOfGeneratedCodeInBytes", Unsupported)),
		"output_memory_kinds":          ownOnCPU(listed("Executable_OutputMemoryKinds", ByRuntime)),
		"auto_spmd":                    autoSPMD,
		"collectives_across_processes": offCPU,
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
	return status(pjrt.Unimplemented, "the %s plugin (%s) has no %s", c.platform, c.plugin.Path(), feature)
}
