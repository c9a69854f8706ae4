package tests_go_test

import (
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/ebitengine/purego"
	"github.com/stretchr/testify/require"

	"goarray/goarray"
)

// standIn controls the process's one copy of the stand-in for the CUDA plugin, in testdata/cuda.
type standIn struct {
	site, path                                            string
	hold, transfers, driverBusy                           func(bool)
	unmappedBytes, mappedBytes, mapCalls, faults, unfreed func() int64
	driverUnreturned                                      func() int64
	failPiece                                             func()
	received                                              func(int32) float32
	compileOptions                                        func() string
	isRegistered                                          func(string) bool
}

var loadedStandIn *standIn

func loadStandIn(t *testing.T) *standIn {
	t.Helper()
	if loadedStandIn != nil {
		return loadedStandIn
	}
	s := &standIn{site: filepath.Join(scratch, "cuda")}
	s.path = filepath.Join(s.site, "jax_plugins", "xla_cuda13", "xla_cuda_plugin.so")
	log, err := exec.Command(filepath.Join("testdata", "cuda", "build"), cpuPlugin(t), s.site).CombinedOutput()
	require.NoError(t, err, "%s", log)
	library, err := purego.Dlopen(s.path, purego.RTLD_NOW|purego.RTLD_LOCAL) // and so its driver
	require.NoError(t, err)
	for name, function := range map[string]any{
		"standin_hold": &s.hold, "standin_transfers": &s.transfers, "standin_unmapped_bytes": &s.unmappedBytes,
		"standin_mapped_bytes": &s.mappedBytes, "standin_map_calls": &s.mapCalls, "standin_faults": &s.faults,
		"standin_unfreed": &s.unfreed, "standin_received": &s.received, "standin_compile_options": &s.compileOptions,
		"standin_is_registered": &s.isRegistered, "driver_busy": &s.driverBusy, "driver_unreturned": &s.driverUnreturned,
		"standin_fail_piece": &s.failPiece,
	} {
		purego.RegisterLibFunc(function, library, name)
	}
	loadedStandIn = s
	return s
}

// onStandIn runs a test on a client of four pretend GPUs. It requires that all that the test
// took of the pool, the plugin and the driver is given back.
func onStandIn(t *testing.T, o goarray.ClientOptions, test func(r *rig, s *standIn)) {
	t.Helper()
	s := loadStandIn(t)
	goarray.TrimHostPool() // of what other clients have mapped
	before := goarray.HostPool().InUseBytes
	t.Cleanup(func() {
		eventually(t, "all is given back", func() bool {
			return goarray.HostPool().InUseBytes <= before && s.mappedBytes() == 0 && s.unfreed() == 0 && s.driverUnreturned() == 0
		})
		require.Zero(t, s.faults(), "mappings that ended too soon or too late, and calls at which the real plugin aborts")
	})
	defer s.hold(false)
	defer s.transfers(false)
	defer s.driverBusy(false)
	if o.Platform == "" {
		o.Platform = s.path
	}
	test(open(t, o), s)
}
