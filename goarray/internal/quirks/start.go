package quirks

// What a plugin must be spared as it starts.

import (
	"reflect"
	"strings"

	"goarray/goarray/internal/cenv"
	"goarray/goarray/internal/fault"
	"goarray/pjrt"
)

// MaxCPUDevices keeps a typing error from starting more threads than the system allows, which aborts.
const MaxCPUDevices = 1024

// HideEnvironment is for the start of a plugin's first client, by when it has read two
// variables for good. It dies of an unknown flag in XLA_FLAGS, often one meant for a newer
// jaxlib, and it logs to stderr what it also returns as a status.
func HideEnvironment() (restore func()) {
	level := "3"
	// Importing JAX sets the level to 1, so only 0 can be the user's own wish.
	if cenv.Get("TF_CPP_MIN_LOG_LEVEL") == "0" {
		level = "0"
	}
	flags, logging := cenv.Override("XLA_FLAGS", ""), cenv.Override("TF_CPP_MIN_LOG_LEVEL", level)
	return func() {
		logging()
		flags()
	}
}

// StartingFlags returns the XLA_FLAGS that a plugin is to read. The CPU plugin aborts when a
// device is 40 s late for a collective, as it is behind a slow callback. Only one build is
// known to have the flag against that.
func StartingFlags(plugin *pjrt.Plugin, path string) string {
	if _, minor := plugin.APIVersion(); minor == 81 && strings.HasSuffix(path, "/xla_cpu_pjrt.so") {
		return "--xla_cpu_collective_call_terminate_timeout_seconds=2000000000"
	}
	return ""
}

// createOptionTypes has a value of the right type for each create option of
// XLA's plugins, which abort on any other.
var createOptionTypes = pjrt.NamedValues{
	"cpu_device_count": int64(0), "collective_memory_size": int64(0), "node_id": int64(0), "num_nodes": int64(0),
	"platform_name": "", "allocator": "", "mock_gpu_topology": "",
	"memory_fraction": float32(0), "visible_devices": []int64{},
	"preallocate": false, "enable_mock_nccl": false, "should_stage_host_to_device_transfers": false,
}

// CheckCreateOptions refuses what a plugin would abort on.
func CheckCreateOptions(options pjrt.NamedValues) error {
	for name, value := range options {
		if want, known := createOptionTypes[name]; known && reflect.TypeOf(value) != reflect.TypeOf(want) {
			return fault.Mistyped("client: option %q is %#v; want a value of type %T", name, value, want)
		}
	}
	if count, set := options["cpu_device_count"].(int64); set {
		return CheckCPUDevices(int(count))
	}
	return nil
}

// CheckOptionsWereRead refuses a misspelt option, which the CPU plugin of API 0.81
// ignores. It has only one; a later plugin may have more.
func (p *Profile) CheckOptionsWereRead(options pjrt.NamedValues) error {
	if !p.ignoresOptions {
		return nil
	}
	for name := range options {
		if name != "cpu_device_count" {
			return fault.Invalid("client: the CPU plugin has no option %q; its only one is cpu_device_count", name)
		}
	}
	return nil
}

// CheckCPUDevices refuses a count that the CPU plugin would abort on.
func CheckCPUDevices(count int) error {
	if count < 1 || count > MaxCPUDevices {
		return fault.Invalid("client: the device count is %d; want 1 to %d", count, MaxCPUDevices)
	}
	return nil
}
