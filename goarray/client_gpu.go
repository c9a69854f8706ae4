package goarray

// What a GPU plugin needs in order to start, and how its failure to is explained.

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"goarray/goarray/internal/cenv"
	"goarray/goarray/internal/cuda"
	"goarray/goarray/internal/fault"
	"goarray/goarray/internal/lists"
	"goarray/goarray/internal/quirks"
	"goarray/pjrt"
)

// cudaBuild is one of the CUDA plugin's wheels.
type cudaBuild struct {
	major      int
	extra      string // goarray's, which installs it
	driver     int    // the oldest release that it runs on
	capability int    // the least, times ten
	data       string // the folder under site-packages that has ptxas and libdevice
}

// cudaBuilds has each by the name of its package.
var cudaBuilds = map[string]cudaBuild{
	"xla_cuda12": {12, "cuda12", 525, 52, "nvidia/cuda_nvcc"},
	"xla_cuda13": {13, "cuda", 580, 75, "nvidia/cu13"},
}

// cudaBuildAt returns the zero value for a library that lies in no such package.
func cudaBuildAt(path string) cudaBuild { return cudaBuilds[filepath.Base(filepath.Dir(path))] }

// sitePackagesOf returns the folder into which pip would have installed a plugin's library.
func sitePackagesOf(library string) string { return filepath.Join(library, "..", "..", "..") }

func isFromWheel(library string) bool {
	records, _ := filepath.Glob(filepath.Join(sitePackagesOf(library), "jax_cuda*_pjrt-*.dist-info"))
	return records != nil
}

func isCUDA(at pjrt.Location) bool { return strings.Contains(strings.ToLower(at.Name), "cuda") }

// gpuMemoryOptions lets a GPU plugin take memory as it needs it, up to all. Left to itself
// it takes three quarters at once, and never more. A user who asks it to preallocate gets
// that share, since all cannot be had in one piece.
func gpuMemoryOptions(user pjrt.NamedValues) (pjrt.NamedValues, error) {
	options := pjrt.NamedValues{"preallocate": false}
	if user["preallocate"] != true {
		options["memory_fraction"] = float32(1)
	}
	if text := cenv.Get("GOARRAY_GPU_MEMORY_FRACTION"); text != "" {
		fraction, err := strconv.ParseFloat(text, 32)
		if err != nil || !(fraction > 0 && fraction <= 1) {
			return nil, fault.Invalid("client: GOARRAY_GPU_MEMORY_FRACTION is %q; want a number above 0 and at most 1, such as 0.5", text)
		}
		options["memory_fraction"] = float32(fraction)
	}
	return options, nil
}

// visibleDevices returns the GPUs that the client is to have, or nil for all.
func (s startup) visibleDevices() []int64 {
	ordinals, _ := s.optionsWith(s.gpuOptions)["visible_devices"].([]int64)
	return ordinals
}

// checkCUDA refuses to start a CUDA plugin that could only fail later, or without saying
// why.
func checkCUDA(at pjrt.Location, visible []int64) error {
	if !isCUDA(at) {
		return nil
	}
	gpus, err := cuda.Devices()
	if err != nil && isFromWheel(at.Path) { // it would print as it loads; any other library may speak for itself
		return fault.Status(pjrt.FailedPrecondition, "No visible GPU devices: %v%s", err, visibilityNote())
	} else if err != nil {
		return nil
	}
	for _, ordinal := range visible {
		if ordinal < 0 || ordinal >= int64(len(gpus)) {
			return fault.Invalid("asked for GPU %d, and this process sees %d%s; want a number from 0 to %d",
				ordinal, len(gpus), visibilityNote(), len(gpus)-1)
		}
	}
	build := cudaBuildAt(at.Path)
	remedy := ""
	if older := cudaBuilds["xla_cuda12"]; build.major > older.major {
		remedy = fmt.Sprintf("; goarray's %s extra runs from driver %d and compute capability %.1f on",
			older.extra, older.driver, float64(older.capability)/10)
	}
	if major, minor, err := cuda.Version(); err == nil && major < build.major {
		return fault.Status(pjrt.FailedPrecondition, "NVIDIA's driver supports CUDA up to %d.%d, and the plugin is for CUDA %d, which needs driver %d or later%s",
			major, minor, build.major, build.driver, remedy)
	}
	// The plugin leaves out a GPU that is too old, so one that will do is enough.
	best := 0
	for ordinal, gpu := range gpus {
		if visible == nil || slices.Contains(visible, int64(ordinal)) {
			best = max(best, gpu.Capability)
		}
	}
	if best > 0 && best < build.capability {
		return fault.Status(pjrt.FailedPrecondition, "the GPU has compute capability %.1f, and the plugin is for CUDA %d, which needs %.1f or more%s",
			float64(best)/10, build.major, float64(build.capability)/10, remedy)
	}
	return nil
}

func visibilityNote() string {
	if list, set := cenv.Lookup("CUDA_VISIBLE_DEVICES"); set {
		return fmt.Sprintf(" (CUDA_VISIBLE_DEVICES is %q)", list)
	}
	return ""
}

// explainCUDAFailure adds the driver's own account, which the plugin only logs.
func explainCUDAFailure(at pjrt.Location, err error) error {
	if isCUDA(at) {
		if _, cause := cuda.Devices(); cause != nil {
			return fmt.Errorf("%w; %v%s", err, cause, visibilityNote())
		}
	}
	return err
}

// checkVisibleDevices refuses a client that has other GPUs than it asked for. The CUDA
// plugin heeds visible_devices only for the first client of a process.
func (c *Client) checkVisibleDevices(visible []int64) error {
	if visible == nil || !quirks.IsGPU(c.platform) {
		return nil
	}
	have := lists.Map(c.devices, func(d *Device) int64 { return int64(d.info.LocalHardwareID) })
	slices.Sort(have)
	if want := slices.Compact(slices.Sorted(slices.Values(visible))); !slices.Equal(have, want) {
		return fault.Invalid("client: asked for the GPUs %v and got %v: the plugin keeps those of the first client that this process made, "+
			"even a closed one or JAX's; choose the GPUs, or join the job, before any other use of them, or set CUDA_VISIBLE_DEVICES", want, have)
	}
	return nil
}

// cudaDataFolder returns where the compiler finds ptxas and libdevice, or "" to let it search.
func (s startup) cudaDataFolder(plugin string) string {
	root, build := cenv.Get("CUDA_ROOT"), cudaBuildAt(plugin)
	if root != "" || build.data == "" {
		return root
	}
	for _, site := range append([]string{sitePackagesOf(plugin)}, s.SearchPath...) {
		// The folder can be there for its libraries alone, as PyTorch installs it.
		folder := filepath.Join(site, build.data)
		if _, err := os.Stat(filepath.Join(folder, "nvvm", "libdevice")); err == nil {
			return folder
		}
	}
	return ""
}

// newestFirst orders installed plugins so that of two CUDA wheels the later is tried first.
func newestFirst(a, b pjrt.Location) int {
	return cmp.Compare(cudaBuildAt(b.Path).major, cudaBuildAt(a.Path).major)
}
