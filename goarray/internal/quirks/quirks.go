// Package quirks holds all that the runtime knows of the faults and habits of XLA's plugins.
// Other packages ask it, and do the guarding. What a plugin miscompiles is in package passes,
// whose profile it supplies. docs/plugins.md lists each fault with its guard.
package quirks

import (
	"fmt"
	"maps"
	"runtime"
	"strings"
	"sync/atomic"

	"goarray/goarray/dtype"
	"goarray/goarray/internal/hlo"
	"goarray/goarray/internal/ir"
	"goarray/goarray/internal/passes"
	"goarray/pjrt"
)

const (
	// ZeroCopyAlignment is what the CPU plugin needs of lent memory. Without
	// it the plugin copies, and does not say so.
	ZeroCopyAlignment = 64

	// ViewAlignment is what a program needs of device memory that another library lent. The
	// CUDA plugin makes a view of any address, and fails the launch that takes it.
	ViewAlignment = 16

	// MaxPluginCopy is the size up to which the CPU plugin makes its own copy of a
	// shard. That is quicker than the callback that ends a loan of pooled memory.
	MaxPluginCopy = 32 << 10

	// MaxUploads bounds a client's uploads in flight. The CUDA plugin starts a
	// thread for each, and aborts when threads run out.
	MaxUploads = 16

	// MaxLaunches bounds the programs queued on a device. At 32 the plugins
	// block inside Execute, where nothing can interrupt the caller.
	MaxLaunches = 30

	// maxInlineWork is the estimate, in elements, above which a CPU program is
	// launched from another goroutine. The plugin runs whatever has few
	// floating-point operations inside Execute, and counts a loop's body once.
	maxInlineWork = 1 << 22

	// maxInTurnWork is the estimate up to which threads cost more than they save.
	maxInTurnWork = 1 << 15
)

// Profile is what is true of one plugin.
type Profile struct {
	Platform  string
	StableHLO ir.Version // the newest that it reads, or zeros
	Build     string     // names what its machine code depends on; serialized executables hold it
	Features  []string   // of this processor, which its machine code may use

	OnHost                 bool // its devices' memory is the host's, so nothing is staged or mapped
	QueuesBehindCallbacks  bool // a program that waits for the host holds up the others, so it needs a lane
	SharedWithJAX          bool // JAX loads the same library, and so shares its table of handlers
	HasDefaultStream       bool // other libraries' kernels on an exported tensor may still be queued there
	JoinsProcesses         bool // it forms one topology through a key-value store, and has collectives across it
	IgnoresAutoSPMD        bool // it is built without the search, and compiles a replicated program instead
	Autotunes              bool // one source can give different code
	LoadsHollowCode        bool // its loader is known to need nothing of what [hlo.Hollow] drops
	LosesSorts             bool // it cannot serialize a sort that has run, so the bytes must be taken first
	AbortsOnPackedLayouts  bool // when it has to transpose elements that are narrower than a byte
	OmitsCodeSize          bool // it always says 0
	OmitsOutputMemoryKinds bool // it has the function and no answer
	HasOnlyOwnTopology     bool // it can neither make or read another, nor compile for one
	StaysInOneMemory       bool // its memory kinds are all the same memory, and its programs cannot move a value between them

	cpu            bool
	ignoresOptions bool // it has one create option, and accepts any other
}

// For returns the profile of a plugin with those versions of the PJRT API and of StableHLO.
func For(platform string, major, minor int, v ir.Version) Profile {
	cpu := platform == "cpu"
	p := Profile{
		Platform: platform, StableHLO: v, cpu: cpu, ignoresOptions: cpu && minor <= 81,
		Build: fmt.Sprintf("%s on %s (PJRT %d.%d, StableHLO %d.%d.%d)", platform, runtime.GOARCH, major, minor, v[0], v[1], v[2]),

		OnHost: cpu, QueuesBehindCallbacks: cpu, LosesSorts: cpu, AbortsOnPackedLayouts: cpu, OmitsCodeSize: cpu,
		OmitsOutputMemoryKinds: cpu, HasOnlyOwnTopology: cpu, StaysInOneMemory: cpu, Autotunes: !cpu,
		LoadsHollowCode: cpu && minor == 81 && v == ir.Version{1, 13, 3},
		SharedWithJAX:   platform == "cuda", HasDefaultStream: platform == "cuda",
		JoinsProcesses: IsGPU(platform), IgnoresAutoSPMD: cpu || IsGPU(platform),
	}
	if cpu {
		p.Features = processorFeatures()
	}
	return p
}

// IsGPU goes by the name of a plugin or of its platform.
func IsGPU(name string) bool {
	name = strings.ToLower(name)
	return strings.Contains(name, "cuda") || strings.Contains(name, "rocm") || strings.Contains(name, "gpu")
}

// Passes returns the plugin's part of what decides which passes run.
func (p *Profile) Passes() passes.Profile {
	return passes.Profile{Platform: p.Platform, StableHLO: p.StableHLO, Tune: p.cpu}
}

// Overrides adds to the user's overrides those without which the CPU
// plugin computes wrong values: its fast minimum and maximum drop NaN, and its
// reshape-mover pass shuffles a masked gather from a constant.
func (p *Profile) Overrides(user map[string]any) map[string]any {
	if !p.cpu {
		return user
	}
	all := map[string]any{"xla_cpu_enable_fast_min_max": false}
	maps.Copy(all, user)
	return WithoutPasses(all, "reshape-mover")
}

// WithoutPasses adds to those of the plugin's passes that the overrides leave out.
func WithoutPasses(overrides map[string]any, names ...string) map[string]any {
	const key = "xla_disable_hlo_passes"
	given, isText := overrides[key].(string)
	if len(names) == 0 || !isText && overrides[key] != nil { // which the plugin refuses
		return overrides
	}
	all := map[string]any{}
	maps.Copy(all, overrides)
	all[key] = strings.TrimPrefix(given+","+strings.Join(names, ","), ",")
	return all
}

// MayBlockInExecute reports whether launching m can take as long as running it. A GPU plugin
// drives loops from the launching thread, and calls handlers there. A program across processes
// is launched at once all the same, since all must launch in one order.
func (p *Profile) MayBlockInExecute(m *hlo.Summary, callsHost, spans bool) bool {
	if p.cpu {
		return m.Work > maxInlineWork
	}
	return (m.Loops || callsHost) && !spans
}

// LaunchesInTurn reports whether m is best launched on one device after another.
// Given several at once the CPU plugin hands each to a thread and waits for them,
// which takes many times as long as a small program does.
func (p *Profile) LaunchesInTurn(m *hlo.Summary) bool {
	return p.cpu && m.Independent && m.Work <= maxInTurnWork
}

// AbortsIfLate reports whether m's devices must start together. The CPU plugin
// aborts when one is 40 s late for a collective, as it is if it has other work
// queued, or if its input is late or has failed.
func (p *Profile) AbortsIfLate(m *hlo.Summary) bool { return p.cpu && !m.Independent }

var launchIDs atomic.Int32

// NewLaunchID numbers one of the plugin's CPU clients. Devices meet for a collective in a
// table of the whole process, by launch id and device id, so two clients that used one
// launch id would read each other's buffers.
func NewLaunchID() int32 { return launchIDs.Add(1) }

// Advice returns what to do about a failed compilation whose own text does not say, or "".
func (p *Profile) Advice(failure string) string {
	switch {
	case strings.Contains(failure, "untyped custom call"):
		return "handlers are reached only through the typed FFI; give the custom call api_version = 4 : i32 " +
			"and a dictionary as its backend_config, or api_version=API_VERSION_TYPED_FFI in HLO"
	case p.cpu && (strings.Contains(failure, "opcode `send") || strings.Contains(failure, "opcode `recv")):
		return "the CPU plugin has no stablehlo.send or stablehlo.recv; " +
			"write host transfers with goarray.stablehlo's send and recv, which become custom calls"
	}
	return ""
}

// UploadType is the element type under which a plugin accepts a value: it takes
// a token as an empty array of bools.
func UploadType(d dtype.DType) pjrt.ElementType {
	if d == dtype.Token {
		d = dtype.Bool
	}
	return pjrt.ElementType(d)
}

// CanCopy is false for what has no elements, which is made anew instead: the
// plugin aborts when asked to copy a token.
func CanCopy(elements int64) bool { return elements > 0 }

// RestoreCode undoes the CPU plugin's reporting of any failure of a queued program
// as Internal. Only the text still says that it was for lack of memory.
func RestoreCode(err error) error {
	if e, ok := err.(*pjrt.Error); ok && e.Code == pjrt.Internal && strings.Contains(e.Message, "Out of memory allocating") {
		return &pjrt.Error{Code: pjrt.ResourceExhausted, Message: e.Message}
	}
	return err
}
