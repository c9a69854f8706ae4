package tests_go_test

import (
	"slices"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"goarray/goarray"
	"goarray/goarray/exported"
	"goarray/goarray/ffi"
)

const layer = `func.func @main(%w: tensor<64x64xf32>, %b: tensor<64xf32>, %x: tensor<16x64xf32>) -> tensor<16x64xf32> {
  %t = stablehlo.transpose %w, dims = [1, 0] : (tensor<64x64xf32>) -> tensor<64x64xf32>
  %a = stablehlo.abs %t : tensor<64x64xf32>
  %y = stablehlo.dot %x, %a : (tensor<16x64xf32>, tensor<64x64xf32>) -> tensor<16x64xf32>
  %c = stablehlo.broadcast_in_dim %b, dims = [1] : (tensor<64xf32>) -> tensor<16x64xf32>
  %z = stablehlo.divide %y, %c : tensor<16x64xf32>
  return %z : tensor<16x64xf32> }`

func filledWith(value float32, shape ...int64) *goarray.Host {
	n := 1
	for _, size := range shape {
		n *= int(size)
	}
	return goarray.HostOf(slices.Repeat([]float32{value}, n), shape...)
}

func TestTheStagesOfAProgramGiveItsResults(t *testing.T) {
	onBothPaths(t, 1, func(r *rig) {
		run := func(code []byte, args ...goarray.Value) *goarray.Array {
			e, err := r.client.Compile(r.ctx, code, goarray.CompileOptions{})
			require.NoError(r, err)
			defer e.Delete()
			return r.ownAll(e.Run(r.ctx, args...))[0]
		}
		w, b, x := filledWith(-3, 64, 64), filledWith(2, 64), filledWith(1, 16, 64)
		stages, err := r.client.Stage(r.ctx, []byte(layer), 0, 2, goarray.CompileOptions{})
		require.NoError(r, err)
		assert.Equal(r, []int{1}, stages.Kept)
		assert.NotContains(r, string(stages.Rest), "abs")
		for _, result := range []*goarray.Array{run([]byte(layer), w, b, x), run(stages.Rest, b, run(stages.Once, w, b), x)} {
			values, err := goarray.Values[float32](r.ctx, result)
			require.NoError(r, err)
			assert.Equal(r, slices.Repeat([]float32{96}, 16*64), values)
		}

		stages, err = r.client.Stage(r.ctx, []byte(layer), 1, 2, goarray.CompileOptions{})
		assert.True(r, stages == nil && err == nil, "nothing is computed from the divisors alone")
		_, err = r.client.Stage(r.ctx, []byte(layer), 2, 4, goarray.CompileOptions{})
		assert.ErrorContains(r, err, "from 2 up to 4; the program has 3")
	})
}

func TestAnExportIsBoundLaterOrAsItLoads(t *testing.T) {
	onBothPaths(t, 1, func(r *rig) {
		x, whole := goarray.HostOf([]float32{1, 2, 3, 4}, 4), r.loadExport("jax-0.12.1", "portable")
		later, err := whole.Bind(r.ctx, x)
		require.NoError(r, err)
		atOnce, err := whole.Export().Compile(r.ctx, r.client, exported.Options{Bind: []any{x}})
		require.NoError(r, err)
		_, err = whole.Bind(r.ctx, goarray.Scalar[int32](1))
		assert.ErrorIs(r, err, goarray.ErrType)
		whole.Delete()
		for _, bound := range []*exported.Function{later, atOnce} {
			y, err := bound.Call(r.ctx)
			require.NoError(r, err)
			assert.Equal(r, []float32{2, 3, 4, 5}, r.exportedFloats(y))
			assert.Empty(r, bound.Export().Inputs)
			bound.Delete()
		}
		_, err = whole.Bind(r.ctx, x)
		assert.ErrorIs(r, err, goarray.ErrDeleted)
	})
}

func TestAHandlerSharesTasksAmongThePluginsThreads(t *testing.T) {
	require.NoError(t, ffi.Register("test_parallel", func(call *ffi.Call) error {
		in, _ := ffi.Arg[float32](call, 0)
		out, _ := ffi.Result[float32](call, 0)
		var done [4000]atomic.Int32
		call.Parallel(call.Workers()+1, len(done), func(_, task int) { done[task].Add(1 / int32(in[0])) })
		clear(out)
		for i := range done {
			out[i%4] += float32(done[i].Load())
		}
		return nil
	}))
	onBothPaths(t, 1, func(r *rig) {
		e, err := r.client.Compile(r.ctx, []byte(customCall("test_parallel", "")), goarray.CompileOptions{})
		require.NoError(r, err)
		defer e.Delete()
		run := func(x *goarray.Host) ([]float32, error) {
			results, err := e.Run(r.ctx, x)
			if err != nil {
				return nil, err
			}
			return goarray.Values[float32](r.ctx, r.own(results[0], nil))
		}
		_, err = run(filledWith(0, 4))
		assert.ErrorContains(r, err, "integer divide by zero")
		counts, err := run(oneToFour)
		require.NoError(r, err)
		assert.Equal(r, []float32{1000, 1000, 1000, 1000}, counts)
	})
}
