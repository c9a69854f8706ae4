package tests_go_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"goarray/goarray"
	"goarray/pjrt"
)

// hidePlugins clears every setting through which a client finds a plugin, and
// returns the CPU plugin's library.
func hidePlugins(t *testing.T) string {
	path := cpuPlugin(t)
	buildShim(t) // needs the compiler on PATH
	for _, name := range []string{"PJRT_NAMES_AND_LIBRARY_PATHS", "VIRTUAL_ENV", "GOARRAY_PLATFORM", "GOARRAY_CPU_DEVICES", "GOARRAY_GPU_MEMORY_FRACTION"} {
		t.Setenv(name, "")
	}
	t.Setenv("PATH", t.TempDir())
	return path
}

// virtualEnvironment lays out an environment in which pip has installed a CPU plugin.
func virtualEnvironment(t *testing.T, library string) (root, site string) {
	root = t.TempDir()
	site = filepath.Join(root, "lib", "python3.12", "site-packages")
	folder := filepath.Join(site, "xla_plugins", "xla_cpu_pjrt")
	require.NoError(t, os.MkdirAll(folder, 0o755))
	require.NoError(t, os.Symlink(library, filepath.Join(folder, "xla_cpu_pjrt.so")))
	return root, site
}

func requireWorking(r *rig, platform string) {
	r.Helper()
	require.Equal(r, platform, r.client.Platform())
	requireValues(r, []int32{2, 4}, r.call(r.compile(doubling("2", "", false)), goarray.HostOf([]int32{1, 2})))
}

func TestEachWayToFindThePlugin(t *testing.T) {
	library := hidePlugins(t)
	root, site := virtualEnvironment(t, library)
	bin := t.TempDir()
	script := "#!/bin/sh\necho '" + bin + "'\necho '" + site + "'\n"
	require.NoError(t, os.WriteFile(filepath.Join(bin, "python3"), []byte(script), 0o755))

	for _, c := range []struct {
		name, value string
		options     goarray.ClientOptions
	}{
		{name: "Platform", options: goarray.ClientOptions{Platform: library}},
		{name: "SearchPath", options: goarray.ClientOptions{SearchPath: []string{site}}},
		{name: "GOARRAY_PLATFORM", value: library},
		{name: "PJRT_NAMES_AND_LIBRARY_PATHS", value: "tpu:absent.so,cpu:" + library},
		{name: "VIRTUAL_ENV", value: root},
		{name: "PATH", value: bin},
	} {
		t.Run(c.name, func(t *testing.T) {
			if c.value != "" {
				t.Setenv(c.name, c.value)
			}
			r := open(t, c.options)
			require.Len(t, r.devices, 1)
			requireWorking(r, "cpu")
		})
	}
}

func TestANamedPluginComesFirstAndNeverGivesWay(t *testing.T) {
	root, site := virtualEnvironment(t, hidePlugins(t))
	missing := filepath.Join(root, "missing.so")
	t.Setenv("VIRTUAL_ENV", root)
	t.Setenv("PJRT_NAMES_AND_LIBRARY_PATHS", "cpu:"+missing)
	found, err := goarray.FindPlugins()
	require.NoError(t, err)
	require.Equal(t, []pjrt.Location{
		{Name: "cpu", Path: missing},
		{Name: "cpu", Path: filepath.Join(site, "xla_plugins", "xla_cpu_pjrt", "xla_cpu_pjrt.so")},
	}, found)
	requireRefusal(t, failure(goarray.NewClient(t.Context(), goarray.ClientOptions{})), pjrt.NotFound, missing)
}

func TestNoPluginToBeFound(t *testing.T) {
	root, _ := virtualEnvironment(t, hidePlugins(t))
	start := func(platform string) error {
		return failure(goarray.NewClient(t.Context(), goarray.ClientOptions{Platform: platform}))
	}
	requireRefusal(t, start(""), pjrt.NotFound, "pip install xla-cpu-pjrt")
	t.Setenv("VIRTUAL_ENV", root)
	requireRefusal(t, start("gpu"), pjrt.NotFound, `"gpu" is installed (found ["cpu"])`)
	requireRefusal(t, start(root), pjrt.InvalidArgument, "is not a file")
	t.Setenv("PJRT_NAMES_AND_LIBRARY_PATHS", "nameless.so")
	requireRefusal(t, start(""), goarray.ErrInvalid, "want name:path")
}

// installGPU gives the test an environment with the CPU plugin and a pretend CUDA one.
func installGPU(t *testing.T) *shim {
	root, site := virtualEnvironment(t, hidePlugins(t))
	t.Setenv("VIRTUAL_ENV", root)
	return installShim(t, filepath.Join(site, "jax_plugins", "xla_cuda13", "xla_cuda_plugin.so"), true)
}

func TestAGPUIsPreferredAndDoesNotPreallocate(t *testing.T) {
	gpu := installGPU(t)
	unlabelled := installShim(t, filepath.Join(t.TempDir(), "vendor.so"), true)
	for platform, s := range map[string]*shim{"": gpu, "gpu": gpu, "CUDA": gpu, unlabelled.path: unlabelled} {
		r := open(t, goarray.ClientOptions{Platform: platform})
		require.Equal(t, "memory_fraction=1;preallocate=bool:0;", s.options())
		require.False(t, r.client.HostAddressable())
		requireWorking(r, "cuda")
	}
	open(t, goarray.ClientOptions{Options: pjrt.NamedValues{"preallocate": true, "node_id": int64(3)}})
	require.Equal(t, "node_id=3;preallocate=bool:1;", gpu.options())
}

func TestAGPUsMemoryCanBeCapped(t *testing.T) {
	gpu := installGPU(t)
	t.Setenv("GOARRAY_GPU_MEMORY_FRACTION", "0.25")
	open(t, goarray.ClientOptions{})
	require.Contains(t, gpu.options(), "memory_fraction=0.25;")
	open(t, goarray.ClientOptions{Options: pjrt.NamedValues{"memory_fraction": float32(0.5)}})
	require.Contains(t, gpu.options(), "memory_fraction=0.5;")
	for _, text := range []string{"0", "50", "half", "NaN"} {
		t.Setenv("GOARRAY_GPU_MEMORY_FRACTION", text)
		requireRefusal(t, failure(goarray.NewClient(t.Context(), goarray.ClientOptions{})), goarray.ErrInvalid, "GOARRAY_GPU_MEMORY_FRACTION")
	}
}

func TestTheCPUCanBeChosenOverAGPU(t *testing.T) {
	gpu := installGPU(t)
	require.Equal(t, "cpu", open(t, goarray.ClientOptions{Platform: "cpu"}).client.Platform())
	require.Equal(t, "cpu", open(t, goarray.ClientOptions{DeviceCount: 2}).client.Platform())
	require.Len(t, open(t, goarray.ClientOptions{Options: pjrt.NamedValues{"cpu_device_count": int64(2)}}).devices, 2)
	t.Setenv("GOARRAY_CPU_DEVICES", "3")
	require.Len(t, open(t, goarray.ClientOptions{}).devices, 3)
	t.Setenv("GOARRAY_CPU_DEVICES", "")
	t.Setenv("GOARRAY_PLATFORM", "cpu")
	require.Equal(t, "cpu", open(t, goarray.ClientOptions{}).client.Platform())
	require.Empty(t, gpu.options())

	err := failure(goarray.NewClient(t.Context(), goarray.ClientOptions{Platform: "cuda", DeviceCount: 3}))
	requireRefusal(t, err, goarray.ErrInvalid, "only the CPU's count can be set")
}

func TestAGPUThatFailsToStartGivesWayUnlessAskedFor(t *testing.T) {
	gpu := installGPU(t)
	gpu.fail("Client_Create", 0, pjrt.FailedPrecondition)
	var warnings []string
	for range 2 {
		requireWorking(open(t, goarray.ClientOptions{Warn: func(message string) { warnings = append(warnings, message) }}), "cpu")
	}
	require.Len(t, warnings, 1)
	require.Regexp(t, "using the CPU.*"+gpu.path+".*the shim refuses", warnings[0])
	require.Equal(t, "memory_fraction=1;preallocate=bool:0;", gpu.options())

	err := failure(goarray.NewClient(t.Context(), goarray.ClientOptions{Platform: "cuda"}))
	requireRefusal(t, err, pjrt.FailedPrecondition, "the shim refuses")
}
