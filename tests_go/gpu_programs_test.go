package tests_go_test

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"goarray/goarray"
	"goarray/goarray/dtype"
	"goarray/goarray/ffi"
	"goarray/pjrt"
)

const sameFour = "func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> { return %x : tensor<4xf32> }"

func TestThePluginsOwnTransfers(t *testing.T) {
	onStandIn(t, goarray.ClientOptions{}, func(r *rig, s *standIn) {
		s.transfers(true)
		pair := func(id int64) []goarray.Channel {
			return []goarray.Channel{{ID: id, DType: dtype.Float32, Shape: []int64{2}}}
		}
		var failed error
		e := r.withCallbacks(sameFour, goarray.HostCallbacks{OverChannels: []goarray.ChannelCallback{{
			Operands: pair(1), Results: pair(2),
			Func: func(_ context.Context, _ int, operands, results []ffi.Buffer) error {
				copy(results[0].Data, slices.Concat(operands[0].Data[4:], operands[0].Data[:4]))
				return failed
			},
		}}})
		failed = errors.New("cannot take it")
		require.ErrorIs(t, r.outcome(e, oneToFour), failed)
		failed = nil
		requireValues(r, []float32{1, 2, 3, 4}, r.call(e, oneToFour))
		assert.Equal(t, []float32{3, 2}, []float32{s.received(0), s.received(1)})

		for size, message := range map[int]string{40: "would overflow", 6: "want a multiple of 4", 4: "want all 8"} {
			e := r.withCallbacks(sameFour, goarray.HostCallbacks{Receive: map[int64]goarray.ReceiveFunc{
				2: func(_ context.Context, s *goarray.Stream) error { return s.AddChunk(make([]byte, size)) },
			}})
			requireRefusal(t, r.outcome(e, oneToFour), goarray.ErrInvalid, message)
		}
	})
}

func TestThePluginsTransfersNameTheirReplicaAndNeverMixPartitions(t *testing.T) {
	onStandIn(t, goarray.ClientOptions{}, func(r *rig, s *standIn) {
		s.transfers(true)
		var senders []int
		sending := goarray.HostCallbacks{Send: map[int64]goarray.SendFunc{1: func(_ context.Context, c goarray.Chunk) error {
			senders = append(senders, c.Device)
			return nil
		}}}
		receiving := goarray.HostCallbacks{Receive: map[int64]goarray.ReceiveFunc{2: func(_ context.Context, s *goarray.Stream) error {
			return s.AddChunk(make([]byte, 8))
		}}}
		replicated := r.ownExecutable(r.client.Compile(r.ctx, []byte(sameFour), goarray.CompileOptions{Devices: r.pick(3, 1), Replicas: 2}))
		require.NoError(r, replicated.SetHostCallbacks(sending))
		require.NoError(r, r.outcome(replicated, goarray.HostOf(make([]float32, 8), 2, 4)))
		require.Equal(r, []int{3, 3, 1, 1}, senders)

		for _, table := range []goarray.HostCallbacks{sending, receiving} {
			requireRefusal(r, r.outcome(r.withCallbacks(sameFour, table, r.pick(0, 1)...), oneToFour), pjrt.Unimplemented, "does not tell them apart")
		}
		require.Len(r, senders, 4)
	})
}

func TestALoopOnAGPUDoesNotHoldItsCaller(t *testing.T) {
	gpu := loadStandIn(t)
	s := installShimOver(t, gpu.path, filepath.Join(t.TempDir(), "shim.so"), true)
	defer s.stall("")
	onStandIn(t, goarray.ClientOptions{Platform: s.path}, func(r *rig, _ *standIn) {
		e := r.compile(`func.func @main(%n: tensor<i32>) -> tensor<i32> {
  %one = stablehlo.constant dense<1> : tensor<i32>
  %r = stablehlo.while(%i = %one) : tensor<i32> cond {
    %more = stablehlo.compare LT, %i, %n : (tensor<i32>, tensor<i32>) -> tensor<i1>
    stablehlo.return %more : tensor<i1>
  } do {
    %next = stablehlo.add %i, %i : tensor<i32>
    stablehlo.return %next : tensor<i32>
  }
  return %r : tensor<i32>
}`)
		s.stall("LoadedExecutable_Execute")
		resume := time.AfterFunc(patience, func() { s.stall("") })
		result := r.call(e, goarray.Scalar[int32](5))
		require.True(r, resume.Stop(), "the call waited for its launch")
		s.stall("")
		requireValues(r, []int32{8}, result)
	})
}

func TestTheCompilerIsToldWhereCUDAsDataIs(t *testing.T) {
	t.Setenv("CUDA_ROOT", "")
	t.Setenv("GOARRAY_COMPILER_OPTIONS", "")
	site := t.TempDir()
	folder := filepath.Join(site, "nvidia", "cu13")
	require.NoError(t, os.MkdirAll(filepath.Join(folder, "lib"), 0o755))
	optionsWith := func(overrides map[string]any) (options string) {
		onStandIn(t, goarray.ClientOptions{SearchPath: []string{site}, Overrides: overrides}, func(r *rig, s *standIn) {
			r.compile(sameFour)
			options = s.compileOptions()
		})
		return options
	}
	require.NotContains(t, optionsWith(nil), "xla_gpu_cuda_data_dir")
	require.NoError(t, os.MkdirAll(filepath.Join(folder, "nvvm", "libdevice"), 0o755))
	require.Regexp(t, "xla_gpu_cuda_data_dir.*"+folder, optionsWith(nil))
	t.Setenv("CUDA_ROOT", "/opt/root")
	require.Contains(t, optionsWith(nil), "/opt/root")
	t.Setenv("GOARRAY_COMPILER_OPTIONS", "--xla_gpu_cuda_data_dir=/opt/environment --xla_cpu_of_a_later_release")
	require.Contains(t, optionsWith(nil), "/opt/environment")
	require.Contains(t, optionsWith(map[string]any{"xla_gpu_cuda_data_dir": "/opt/client"}), "/opt/client")
}

func TestLinearAlgebraLeavesItsNamesToJAX(t *testing.T) {
	onStandIn(t, goarray.ClientOptions{}, func(r *rig, s *standIn) {
		program := `func.func @main(%a: tensor<1x1xf32>) -> tensor<1x1xf32> {
  %r:2 = stablehlo.custom_call @cusolver_potrf_ffi(%a) {api_version = 4 : i32, backend_config = {lower = true}}
    : (tensor<1x1xf32>) -> (tensor<1x1xf32>, tensor<i32>)
  return %r#0 : tensor<1x1xf32>
}`
		nine := goarray.HostOf([]float32{9}, 1, 1)
		e := r.compile(program)
		requireValues(r, []float32{3}, r.call(e, nine))
		require.False(r, s.isRegistered("cusolver_potrf_ffi"))
		data, err := e.Serialize()
		require.NoError(r, err)
		requireValues(r, []float32{3}, r.call(r.ownExecutable(r.client.Deserialize(r.ctx, data)), nine))

		// A handler of the user's own, under JAX's name, comes first.
		require.NoError(r, ffi.Register("cusolver_sytrd_ffi", func(*ffi.Call) error { return errors.New("mine") }))
		own := r.compile(strings.Replace(program, "potrf", "sytrd", 1))
		require.ErrorContains(r, r.outcome(own, nine), `"cusolver_sytrd_ffi": mine`)
	})
}
