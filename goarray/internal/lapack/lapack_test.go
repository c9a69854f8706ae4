package lapack

import (
	"math"
	"os"
	"path/filepath"
	"testing"

	"github.com/ebitengine/purego"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"goarray/goarray/dtype"
	"goarray/goarray/ffi"
	"goarray/pjrt"
)

// The buffers here have no memory, and there is no library: a refusal must come first.
func TestSizesBeyondLAPACKsIntegers(t *testing.T) {
	for _, shape := range [][]int64{{0, 3e9}, {3e9, 1}, {2, 50_000, 50_000}, {1 << 32, 1 << 32}} {
		raw := &ffi.Call{Args: []ffi.Buffer{{DType: dtype.Float32, Shape: shape}}, Results: make([]ffi.Buffer, 3)}
		err := lu(&call{Call: raw, precision: precisions["s"]})
		require.ErrorIs(t, err, pjrt.OutOfRange)
		assert.ErrorContains(t, err, "want at most 2147483647 elements")
	}
	c := &call{Call: &ffi.Call{}, side: 40_000}
	c.temporary(dtype.Float32, 2*40_000*40_000)
	assert.ErrorContains(t, c.run(), "a side of 40000 needs a workspace of 3200000000 elements")
}

func TestAMemberCostsNoAllocation(t *testing.T) {
	harmless, err := purego.Dlsym(purego.RTLD_DEFAULT, "pthread_self")
	require.NoError(t, err)
	w := newWorker(&call{function: harmless})
	w.bind([]any{letter('L'), 8, silent{}}, region{}, false)
	const members = 1000
	// The race detector drops a quarter of what purego pools.
	assert.Less(t, testing.AllocsPerRun(1, func() { w.solve(0, members) }), members/2.0)
}

func TestWorkLength(t *testing.T) {
	const wanted = 1<<25 + 1
	assert.GreaterOrEqual(t, workLength(float64(float32(wanted)), dtype.Float32, 1), wanted)
	assert.Equal(t, wanted, workLength(wanted, dtype.Float64, 1))
	for _, useless := range []float64{3, -5e8, 1 << 31, math.NaN()} {
		assert.Equal(t, 10, workLength(useless, dtype.Float32, 10))
	}
}

func TestWhatCountsAsFinite(t *testing.T) {
	const most = math.MaxFloat32
	nan := float32(math.NaN())
	assert.True(t, isFinite([]float32{most, -most}, false, 2, 'A', most))
	assert.True(t, isFinite([]float32{most, 0}, true, 1, 'A', most))
	assert.False(t, isFinite([]float32{most, -most}, true, 1, 'A', most))
	assert.True(t, isFinite([]float32{1, nan}, true, 1, 'U', most))
	assert.False(t, isFinite([]float32{nan, 1}, true, 1, 'U', most))
	assert.True(t, isFinite([]float32{1, nan, 1, 1}, false, 2, 'U', most))
	assert.False(t, isFinite([]float32{1, nan, 1, 1}, false, 2, 'L', most))
}

func TestAMissingOrBrokenLibrarySaysWhatToInstall(t *testing.T) {
	folder := t.TempDir()
	_, err := find([]string{folder})
	assert.ErrorContains(t, err, "install it: pip install scipy-openblas32")

	self, err := os.ReadFile("/proc/self/exe")
	require.NoError(t, err)
	lib := filepath.Join(folder, "scipy_openblas32", "lib")
	require.NoError(t, os.MkdirAll(lib, 0o700))
	require.NoError(t, os.WriteFile(filepath.Join(lib, "libscipy_openblas.so"), self[:4096], 0o600))
	_, err = find([]string{folder})
	assert.ErrorContains(t, err, "not a whole shared library")
	assert.ErrorContains(t, err, remedy)
}

func TestOtherTargetsAreLeftAlone(t *testing.T) {
	for _, name := range []string{"lapack_sgetrf", "lapack_cormqr_ffi", "cusolver_getrf_ffi"} {
		handler, err := provide(ffi.Request{Target: name})
		assert.Nil(t, handler)
		assert.NoError(t, err)
	}
}
