package tests_go_test

import (
	"math"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"goarray/goarray"
	"goarray/pjrt"
)

// The values are arguments, because constant folding keeps NaN whatever the flags.
const extremes = `func.func @main(%x: tensor<2xf32>, %y: tensor<2xf32>) -> (tensor<2xf32>, tensor<2xf32>, tensor<f32>) {
  %high = stablehlo.maximum %x, %y : tensor<2xf32>
  %low = stablehlo.minimum %x, %y : tensor<2xf32>
  %floor = stablehlo.constant dense<0xFF800000> : tensor<f32>
  %peak = stablehlo.reduce(%x init: %floor) applies stablehlo.maximum across dimensions = [0]
      : (tensor<2xf32>, tensor<f32>) -> tensor<f32>
  return %high, %low, %peak : tensor<2xf32>, tensor<2xf32>, tensor<f32>
}`

// Takes columns 3, 0 and 1 of a table, and blanks the second.
const maskedLookup = `func.func @main() -> tensor<2x3x3xi32> {
  %count = stablehlo.constant dense<[1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21, 22, 23, 24]> : tensor<24xi32>
  %grid = stablehlo.reshape %count : (tensor<24xi32>) -> tensor<2x3x4xi32>
  %columns = stablehlo.constant dense<[[3], [0], [1]]> : tensor<3x1xi32>
  %picked = "stablehlo.gather"(%grid, %columns) {
    slice_sizes = array<i64: 2, 3, 1>,
    dimension_numbers = #stablehlo.gather<offset_dims = [0, 1], collapsed_slice_dims = [2], start_index_map = [2], index_vector_dim = 1>
  } : (tensor<2x3x4xi32>, tensor<3x1xi32>) -> tensor<2x3x3xi32>
  %valid = stablehlo.constant dense<[true, false, true]> : tensor<3xi1>
  %where = stablehlo.broadcast_in_dim %valid, dims = [2] : (tensor<3xi1>) -> tensor<2x3x3xi1>
  %blank = stablehlo.constant dense<-1> : tensor<2x3x3xi32>
  %result = stablehlo.select %where, %picked, %blank : tensor<2x3x3xi1>, tensor<2x3x3xi32>
  return %result : tensor<2x3x3xi32>
}`

func (r *rig) compileWith(text string, overrides map[string]any) *goarray.Executable {
	r.Helper()
	return r.ownExecutable(r.client.Compile(r.ctx, []byte(text), goarray.CompileOptions{Overrides: overrides}))
}

func TestMaximumKeepsNaNUnlessTheUserOptsOut(t *testing.T) {
	onBothPaths(t, 1, func(r *rig) {
		nan := float32(math.NaN())
		keepsNaN := func(overrides map[string]any) bool {
			results := r.ownAll(r.compileWith(extremes, overrides).Run(r.ctx, goarray.HostOf([]float32{nan, 1}), goarray.HostOf([]float32{1, nan})))
			return !slices.ContainsFunc(results, func(a *goarray.Array) bool {
				values, err := goarray.Values[float32](r.ctx, a)
				require.NoError(r, err)
				return slices.ContainsFunc(values, func(v float32) bool { return !math.IsNaN(float64(v)) })
			})
		}
		require.True(r, keepsNaN(nil))
		require.True(r, keepsNaN(map[string]any{"xla_backend_optimization_level": 2}))
		require.False(r, keepsNaN(map[string]any{"xla_cpu_enable_fast_min_max": true}))
	})
}

func TestAMaskedGatherKeepsItsOrderWhateverPassesTheUserDisables(t *testing.T) {
	onBothPaths(t, 1, func(r *rig) {
		want := []int32{4, -1, 2, 8, -1, 6, 12, -1, 10, 16, -1, 14, 20, -1, 18, 24, -1, 22}
		requireValues(r, want, r.call(r.compile(maskedLookup)))
		for _, passes := range []string{"", "cse"} {
			overrides := map[string]any{"xla_disable_hlo_passes": passes}
			requireValues(r, want, r.call(r.compileWith(maskedLookup, overrides)))
			require.Equal(r, map[string]any{"xla_disable_hlo_passes": passes}, overrides)
		}
	})
}

// The plugin reads its environment once, so this needs a process of its own.
func TestThePluginStartsWithOneWarningDespiteUnknownFlags(t *testing.T) {
	child := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^TestResultsAreCommittedWhenAnythingWasPlaced$", "-test.v")
	child.Env = append(os.Environ(), "XLA_FLAGS=--xla_flag_of_a_later_release=1", "TF_CPP_MIN_LOG_LEVEL=", "GORACE=atexit_sleep_ms=0")
	var stderr strings.Builder
	child.Stderr = &stderr
	stdout, err := child.Output()
	require.NoError(t, err, "%s%s", stdout, &stderr)
	require.Contains(t, string(stdout), "--- PASS")
	require.Regexp(t, `^[^\n]*goarray: XLA_FLAGS \(--xla_flag_of_a_later_release=1\) is ignored[^\n]*\n$`, stderr.String())
}

func TestFoldedComparisonsKeepTheirSign(t *testing.T) {
	r := open(t, goarray.ClientOptions{Platform: cpuPlugin(t)})
	results := r.ownAll(r.compile(fill(`func.func @main() -> (tensor<i1>, tensor<i1>) {
  %a = stablehlo.constant dense<-1> : tensor<i32>
  %b = stablehlo.constant dense<1> : tensor<i32>
  %pretty = stablehlo.compare LT, %a, %b : $T
  %generic = "stablehlo.compare"(%a, %b) {comparison_direction = #stablehlo<comparison_direction LT>} : $T
  return %pretty, %generic : tensor<i1>, tensor<i1>
}`, "T", "(tensor<i32>, tensor<i32>) -> tensor<i1>")).Run(r.ctx))
	for _, a := range results {
		requireValues(r, []bool{true}, a)
	}
}

func TestAnUntypedCustomCallNamesTheRemedy(t *testing.T) {
	r := open(t, goarray.ClientOptions{Platform: cpuPlugin(t)})
	_, err := r.client.Compile(r.ctx, []byte(`func.func @main() -> tensor<f32> {
  %y = stablehlo.custom_call @goarray_callback() : () -> tensor<f32>
  return %y : tensor<f32>
}`), goarray.CompileOptions{})
	requireRefusal(t, err, pjrt.NotFound, "api_version = 4")
}
