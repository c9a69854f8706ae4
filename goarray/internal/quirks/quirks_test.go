package quirks

import (
	"runtime"
	"testing"

	"github.com/stretchr/testify/require"

	"goarray/goarray/internal/fault"
	"goarray/goarray/internal/hlo"
	"goarray/goarray/internal/ir"
	"goarray/pjrt"
)

var (
	shipped = For("cpu", 0, 81, ir.Version{1, 13, 3})
	newer   = For("cpu", 0, 115, ir.Version{1, 20, 0})
	gpu     = For("cuda", 0, 115, ir.Version{1, 20, 0})
)

func TestTheBuildIsWrittenAsSerializedExecutablesHaveIt(t *testing.T) {
	require.Equal(t, "cpu on "+runtime.GOARCH+" (PJRT 0.81, StableHLO 1.13.3)", shipped.Build)
}

func TestWhatIsKnownOfOneBuildIsNotAssumedOfAnother(t *testing.T) {
	require.True(t, shipped.LoadsHollowCode)
	require.False(t, newer.LoadsHollowCode || gpu.LoadsHollowCode)
	misspelt := pjrt.NamedValues{"cpu_devices": int64(2)}
	require.ErrorIs(t, shipped.CheckOptionsWereRead(misspelt), fault.ErrInvalid)
	require.NoError(t, newer.CheckOptionsWereRead(misspelt))
}

func TestTheUsersOverridesWinAndTheirPassesAreKept(t *testing.T) {
	user := map[string]any{"xla_cpu_enable_fast_min_max": true, "xla_disable_hlo_passes": "cse"}
	all := shipped.Overrides(user)
	require.Equal(t, true, all["xla_cpu_enable_fast_min_max"])
	require.Equal(t, "cse,reshape-mover", all["xla_disable_hlo_passes"])
	require.Equal(t, "cse", user["xla_disable_hlo_passes"])
	require.Equal(t, false, shipped.Overrides(nil)["xla_cpu_enable_fast_min_max"])
	require.Empty(t, gpu.Overrides(nil))
}

func TestWhichLaunchesMayBlock(t *testing.T) {
	large, loop := &hlo.Summary{Work: 1e9}, &hlo.Summary{Loops: true}
	require.True(t, shipped.MayBlockInExecute(large, false, false))
	require.False(t, shipped.MayBlockInExecute(loop, true, false) || gpu.MayBlockInExecute(large, false, false))
	require.True(t, gpu.MayBlockInExecute(loop, false, false) && gpu.MayBlockInExecute(large, true, false))
	require.False(t, gpu.MayBlockInExecute(loop, true, true))
}

func TestCodeForAnotherProcessorIsRefused(t *testing.T) {
	require.NoError(t, shipped.CheckFeatures(shipped.Features))
	require.ErrorContains(t, shipped.CheckFeatures([]string{"future"}), "a processor with future")
	require.Empty(t, gpu.Features)
}

func TestOptionsThatWouldAbortAreRefused(t *testing.T) {
	require.ErrorIs(t, CheckCreateOptions(pjrt.NamedValues{"preallocate": "no"}), fault.ErrType)
	require.ErrorIs(t, CheckCreateOptions(pjrt.NamedValues{"cpu_device_count": int64(MaxCPUDevices + 1)}), fault.ErrInvalid)
	require.NoError(t, CheckCreateOptions(pjrt.NamedValues{"preallocate": true, "unknown": 1}))
}
