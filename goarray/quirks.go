package goarray

// This file holds all that the runtime knows of the faults and habits of XLA's plugins:
// other files ask it, and do the guarding. What a plugin miscompiles is in
// internal/passes. docs/plugins.md lists each fault with its guard.

import (
	"bytes"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"sync/atomic"

	"goarray/goarray/dtype"
	"goarray/goarray/internal/cenv"
	"goarray/goarray/internal/hlo"
	"goarray/pjrt"
)

const (
	// zeroCopyAlignment is what the CPU plugin needs of lent memory. Without
	// it the plugin copies, and does not say so.
	zeroCopyAlignment = 64

	// viewAlignment is what a program needs of device memory that another library lent. The
	// CUDA plugin makes a view of any address, and fails the launch that takes it.
	viewAlignment = 16

	// maxPluginCopy is the size up to which the CPU plugin makes its own copy of a
	// shard. That is quicker than the callback that ends a loan of pooled memory.
	maxPluginCopy = 32 << 10

	// maxUploads bounds a client's uploads in flight. The CUDA plugin starts a
	// thread for each, and aborts when threads run out.
	maxUploads = 16

	// maxLaunches bounds the programs queued on a device. At 32 the plugins
	// block inside Execute, where nothing can interrupt the caller.
	maxLaunches = 30

	// maxInlineWork is the estimate, in elements, above which a CPU program is
	// launched from another goroutine. The plugin runs whatever has few
	// floating-point operations inside Execute, and counts a loop's body once.
	maxInlineWork = 1 << 22

	// maxInTurnWork is the estimate up to which threads cost more than they save.
	maxInTurnWork = 1 << 15

	// maxCPUDevices keeps a typing error from starting more threads than the
	// system allows, which aborts.
	maxCPUDevices = 1024
)

// hideEnvironment is for the start of a plugin's first client, by when it has read two
// variables for good. It dies of an unknown flag in XLA_FLAGS, often one meant for a newer
// jaxlib, and it logs to stderr what it also returns as a status.
func hideEnvironment() (restore func()) {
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

// startingFlags returns the XLA_FLAGS that a plugin is to read. The CPU plugin aborts when a
// device is 40 s late for a collective, as it is behind a slow callback. Only one build is
// known to have the flag against that.
func startingFlags(plugin *pjrt.Plugin, path string) string {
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

func checkCreateOptions(options pjrt.NamedValues) error {
	for name, value := range options {
		if want, known := createOptionTypes[name]; known && reflect.TypeOf(value) != reflect.TypeOf(want) {
			return refuse(ErrType, "client: option %q is %#v; want a value of type %T", name, value, want)
		}
	}
	if count, set := options["cpu_device_count"].(int64); set {
		return checkCPUDevices(int(count))
	}
	return nil
}

// checkOptionsWereRead refuses a misspelt option, which the CPU plugin of API 0.81
// ignores. It has only one; a later plugin may have more.
func (c *Client) checkOptionsWereRead(options pjrt.NamedValues) error {
	if _, minor := c.plugin.APIVersion(); c.platform != "cpu" || minor > 81 {
		return nil
	}
	for name := range options {
		if name != "cpu_device_count" {
			return refuse(ErrInvalid, "client: the CPU plugin has no option %q; its only one is cpu_device_count", name)
		}
	}
	return nil
}

func checkCPUDevices(count int) error {
	if count < 1 || count > maxCPUDevices {
		return refuse(ErrInvalid, "client: the device count is %d; want 1 to %d", count, maxCPUDevices)
	}
	return nil
}

// compilerOverrides adds to the user's overrides those without which the CPU
// plugin computes wrong values: its fast minimum and maximum drop NaN, and its
// reshape-mover pass shuffles a masked gather from a constant.
func (c *Client) compilerOverrides(user map[string]any) map[string]any {
	if c.platform != "cpu" {
		return maps.Clone(user)
	}
	all := map[string]any{"xla_cpu_enable_fast_min_max": false}
	maps.Copy(all, user)
	return withoutPasses(all, "reshape-mover")
}

// mayBlockInExecute reports whether launching e can take as long as running it. A GPU plugin
// drives loops from the launching thread, and calls handlers there. A program across processes
// is launched at once all the same, since all must launch in one order.
func (c *Client) mayBlockInExecute(e *Executable, m *hlo.Module) bool {
	if c.platform == "cpu" {
		return m.Work > maxInlineWork
	}
	return (m.Loops || e.callsHost()) && !slices.ContainsFunc(e.everywhere, isRemote)
}

// isSharedWithJAX reports whether JAX loads the same library, and so shares its table of handlers.
func (c *Client) isSharedWithJAX() bool { return c.platform == "cuda" }

// launchesInTurn reports whether m is best launched on one device after another.
// Given several at once the CPU plugin hands each to a thread and waits for them,
// which takes many times as long as a small program does.
func (c *Client) launchesInTurn(m *hlo.Module) bool {
	return c.platform == "cpu" && m.Independent && m.Work <= maxInTurnWork
}

// abortsIfLate reports whether m's devices must start together. The CPU plugin
// aborts when one is 40 s late for a collective, as it is if it has other work
// queued, or if its input is late or has failed.
func (c *Client) abortsIfLate(m *hlo.Module) bool { return c.platform == "cpu" && !m.Independent }

// queuesBehindCallbacks reports whether a program that waits for the host holds up
// the client's other programs, so that it has to run in a lane.
func (c *Client) queuesBehindCallbacks() bool { return c.platform == "cpu" }

// launchIDs numbers the plugin's CPU clients. Devices meet for a collective in a table
// of the whole process, by launch id and device id, so two clients that used one launch
// id would read each other's buffers.
var launchIDs atomic.Int32

// ignoresAutoSPMD is true for XLA's open-source plugins, which are built without
// the search and compile a replicated program instead.
func (c *Client) ignoresAutoSPMD() bool { return c.platform == "cpu" || isGPU(c.platform) }

// abortsOnLayout reports whether the compiler may abort on a value of that type that
// is not row-major. The CPU's does when it has to transpose packed elements.
func (c *Client) abortsOnLayout(d DType) bool { return c.platform == "cpu" && d.Packed() }

// explainCompileError adds what to do about a failure whose own text does not say.
func (c *Client) explainCompileError(code []byte, err error) error {
	if strings.Contains(err.Error(), "untyped custom call") {
		return fmt.Errorf("handlers are reached only through the typed FFI; give the custom call api_version = 4 : i32 "+
			"and a dictionary as its backend_config, or api_version=API_VERSION_TYPED_FFI in HLO: %w", err)
	}
	if c.staysInOneMemory() && bytes.Contains(code, []byte("annotate_device_placement")) {
		return fmt.Errorf("the CPU plugin cannot move values between memory kinds inside a program; "+
			"move the results with device_put instead: %w", err)
	}
	if text := err.Error(); c.platform == "cpu" && (strings.Contains(text, "opcode `send") || strings.Contains(text, "opcode `recv")) {
		return fmt.Errorf("the CPU plugin has no stablehlo.send or stablehlo.recv; "+
			"write host transfers with goarray.stablehlo's send and recv, which become custom calls: %w", err)
	}
	return c.blameDefaults(err)
}

// uploadType is the element type under which a plugin accepts a value: it takes
// a token as an empty array of bools.
func uploadType(d DType) pjrt.ElementType {
	if d == dtype.Token {
		d = dtype.Bool
	}
	return pjrt.ElementType(d)
}

// pluginCanCopy is false for what has no bytes, which is made anew instead: the
// plugin aborts when asked to copy a token.
func pluginCanCopy(s spec) bool { return elements(s.layout.Shape) > 0 }

// pluginBytes serializes the compiled code. The CPU plugin leaves the machine code
// out of an executable that it has loaded, so that one keeps the bytes it came from.
func (e *Executable) pluginBytes() ([]byte, error) {
	if e.stored != nil {
		return e.stored, nil
	}
	return e.loaded.Serialize()
}

// serializesOnlyBeforeRunning reports whether the bytes of such a program must be kept
// from its compilation. The CPU plugin cannot serialize a sort that has run.
func (c *Client) serializesOnlyBeforeRunning(s *hlo.Summary) bool {
	return c.platform == "cpu" && s.Sorts
}

// loadsHollowCode reports whether the plugin is the one build whose loader is known to
// need nothing of what [hlo.Hollow] drops.
func (c *Client) loadsHollowCode() bool {
	_, minor := c.plugin.APIVersion()
	return c.platform == "cpu" && minor == 81 && c.stableHLO == [3]int{1, 13, 3}
}

// omitsCodeSize is true of the CPU plugin, which always says 0.
func (c *Client) omitsCodeSize() bool { return c.platform == "cpu" }

// omitsOutputMemoryKinds is true of the CPU plugin, which has the function and no answer.
func (c *Client) omitsOutputMemoryKinds() bool { return c.platform == "cpu" }

// autotunes reports whether one source can give different code. On the CPU it cannot.
func (c *Client) autotunes() bool { return c.platform != "cpu" }

// hasOnlyOwnTopology is true of the CPU plugin, which can neither make or read another,
// nor compile for one.
func (c *Client) hasOnlyOwnTopology() bool { return c.platform == "cpu" }

// staysInOneMemory is true of the CPU plugin, whose programs cannot move a value between
// memory kinds.
func (c *Client) staysInOneMemory() bool { return c.platform == "cpu" }

// joinsProcesses reports whether the plugin forms one topology through a key-value store,
// and has collectives across it.
func (c *Client) joinsProcesses() bool { return isGPU(c.platform) }

// restoreCode undoes the CPU plugin's reporting of any failure of a queued program
// as Internal. Only the text still says that it was for lack of memory.
func restoreCode(err error) error {
	if e, ok := err.(*pjrt.Error); ok && e.Code == pjrt.Internal && strings.Contains(e.Message, "Out of memory allocating") {
		return &pjrt.Error{Code: pjrt.ResourceExhausted, Message: e.Message}
	}
	return err
}

// checkFeatures refuses machine code that this processor may not run. The CPU
// plugin loads it all the same, and the process dies at its first use.
func (c *Client) checkFeatures(needed []string) error {
	have := c.processorFeatures()
	for _, feature := range needed {
		if !slices.Contains(have, feature) {
			return refuse(ErrInvalid, "it was compiled for a processor with %s, which this one lacks; compile the program again", feature)
		}
	}
	return nil
}
