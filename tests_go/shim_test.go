package tests_go_test

import (
	"cmp"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/ebitengine/purego"
	"github.com/stretchr/testify/require"

	"goarray/goarray"
	"goarray/pjrt"
)

// shim controls one loaded copy of testdata/shim.c.
type shim struct {
	path string
	// fail makes a function fail once it has succeeded after times; "" ends that.
	fail func(function string, after int64, code pjrt.Code)
	// stall makes calls of a function wait, until stall names another or "".
	stall                              func(function string)
	options                            func() string
	stalled, clients, handles, orphans func() int64
}

var shimLibrary []byte

func buildShim(t *testing.T) []byte {
	t.Helper()
	if shimLibrary == nil {
		output := filepath.Join(t.TempDir(), "shim.so")
		command := append(strings.Fields(cmp.Or(os.Getenv("CC"), "cc")), "-shared", "-fPIC", "-pthread",
			"-I", filepath.Join(filepath.Dir(cpuPlugin(t)), "include"), "-o", output, filepath.Join("testdata", "shim.c"), "-ldl")
		log, err := exec.Command(command[0], command[1:]...).CombinedOutput()
		require.NoError(t, err, "%s", log)
		shimLibrary, err = os.ReadFile(output)
		require.NoError(t, err)
	}
	return shimLibrary
}

// installShim puts a fresh shim at path. At teardown it requires that every
// handle was destroyed, and before its client.
func installShim(t *testing.T, path string, poseAsGPU bool) *shim {
	t.Helper()
	return installShimOver(t, cpuPlugin(t), path, poseAsGPU)
}

// installShimOver is installShim for a shim that passes calls on to any plugin.
func installShimOver(t *testing.T, plugin, path string, poseAsGPU bool) *shim {
	t.Helper()
	require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o755))
	require.NoError(t, os.WriteFile(path, buildShim(t), 0o755))
	first, err := goarray.NewClient(t.Context(), goarray.ClientOptions{Platform: plugin}) // starts the plugin quietly
	require.NoError(t, err)
	require.NoError(t, first.Close())

	library, err := purego.Dlopen(path, purego.RTLD_NOW|purego.RTLD_LOCAL)
	require.NoError(t, err)
	s := &shim{path: path}
	var wrap func(path string, poseAsGPU bool)
	for name, function := range map[string]any{
		"wrap": &wrap, "fail": &s.fail, "stall": &s.stall, "options": &s.options,
		"stalled": &s.stalled, "clients": &s.clients, "handles": &s.handles, "orphans": &s.orphans,
	} {
		purego.RegisterLibFunc(function, library, "shim_"+name)
	}
	wrap(plugin, poseAsGPU)
	t.Cleanup(func() {
		s.stall("")
		eventually(t, "the plugin's clients are destroyed", func() bool { return s.clients() == 0 })
		require.Zero(t, s.handles(), "buffers, events and executables never destroyed")
		require.Zero(t, s.orphans(), "buffers, events and executables that outlived their client")
	})
	return s
}

// onShim is onBothPaths for a client whose plugin the test can make fail or stall.
func onShim(t *testing.T, devices int, test func(r *rig, s *shim)) {
	t.Helper()
	eachPath(t, func(t *testing.T, slow bool) {
		s := installShim(t, filepath.Join(t.TempDir(), "shim.so"), false)
		defer s.stall("")
		test(open(t, goarray.ClientOptions{Platform: s.path, DeviceCount: devices, DisableHostFastPaths: slow}), s)
	})
}

func (s *shim) awaitStall(t testing.TB) {
	t.Helper()
	eventually(t, "a call has reached the stalled function", func() bool { return s.stalled() > 0 })
}
