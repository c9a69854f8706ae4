package tests_go_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"goarray/goarray"
	"goarray/goarray/ffi"
	"goarray/pjrt"
)

var oneCallback = customCall(goarray.CallbackTarget, "index = 0 : ui64")

// busyCallback has too much arithmetic for the plugin to run it inside the launch. It
// returns 64 times what the callback does.
const busyCallback = `func.func @main(%x: tensor<4xf32> {tf.aliasing_output = 0 : i32}) -> tensor<4xf32> {
  %y = stablehlo.custom_call @goarray_callback(%x) {api_version = 4 : i32, backend_config = {index = 0 : ui64}} : (tensor<4xf32>) -> tensor<4xf32>
  %all = stablehlo.broadcast_in_dim %y, dims = [0] : (tensor<4xf32>) -> tensor<4x4096xf32>
  %root = stablehlo.constant dense<0.015625> : tensor<4096xf32>
  %z = stablehlo.dot_general %all, %root, contracting_dims = [1] x [0] : (tensor<4x4096xf32>, tensor<4096xf32>) -> tensor<4xf32>
  return %z : tensor<4xf32>
}`

func (r *rig) withCallbacks(text string, h goarray.HostCallbacks, devices ...*goarray.Device) *goarray.Executable {
	r.Helper()
	e := r.compile(text, devices...)
	require.NoError(r, e.SetHostCallbacks(h))
	return e
}

func functions(all ...ffi.Handler) goarray.HostCallbacks {
	return goarray.HostCallbacks{Functions: all}
}

func adding(n float32) ffi.Handler {
	return mapping(func(_ *ffi.Call, x float32) (float32, error) { return x + n, nil })
}

func TestCallbackTableBelongsToItsExecutable(t *testing.T) {
	onBothPaths(t, 2, func(r *rig) {
		var done atomic.Bool
		e := r.withCallbacks(oneCallback, goarray.HostCallbacks{Functions: []ffi.Handler{adding(1)}, Done: func() { done.Store(true) }})
		data, err := e.Serialize()
		require.NoError(r, err)
		loaded := r.ownExecutable(r.client.Deserialize(r.ctx, data, r.devices[1]))
		requireRefusal(r, r.outcome(loaded, oneToFour), pjrt.FailedPrecondition, "has no host callbacks")
		requireRefusal(r, loaded.SetHostCallbacks(functions(nil)), goarray.ErrInvalid, "function 0 is nil")
		require.NoError(r, loaded.SetHostCallbacks(functions(adding(10))))
		requireRefusal(r, loaded.SetHostCallbacks(functions()), goarray.ErrInvalid, "already has them")
		for range 3 {
			requireValues(r, []float32{2, 3, 4, 5}, r.call(e, oneToFour))
			requireValues(r, []float32{11, 12, 13, 14}, r.call(loaded, oneToFour))
		}
		requireRefusal(r, r.outcome(r.withCallbacks(oneCallback, functions()), oneToFour), pjrt.OutOfRange, "calls host callback 0, and its executable has 0")
		assert.False(r, done.Load())
		e.Delete()
		eventually(r, "the table is let go", done.Load)
	})
}

func TestCallbackFailureLeavesTheArguments(t *testing.T) {
	onBothPaths(t, 1, func(r *rig) {
		mine := errors.New("mine")
		var handler ffi.Handler
		e := r.withCallbacks(busyCallback, functions(func(call *ffi.Call) error { return handler(call) }))
		x := r.put(oneToFour, r.devices[0])
		handler = func(*ffi.Call) error { return mine }
		require.ErrorIs(r, r.outcome(e, x), mine)
		handler = func(*ffi.Call) error { panic("at the disco") }
		requireRefusal(r, r.outcome(e, x), pjrt.Internal, "panic: at the disco")
		handler = adding(0)
		requireValues(r, []float32{64, 128, 192, 256}, r.call(e, x))
		assert.True(r, x.IsDeleted())
	})
}

func TestCallbackRunsItsOwnProgram(t *testing.T) {
	onBothPaths(t, 1, func(r *rig) {
		var e *goarray.Executable
		depth := 0
		e = r.withCallbacks(busyCallback, functions(func(call *ffi.Call) error {
			if depth++; depth == 3 {
				return adding(0)(call)
			}
			inner, err := e.Run(call.Context(), goarray.HostOf([]float32{1, 0, 0, 2}))
			if err != nil {
				return err
			}
			defer inner[0].Delete()
			values, err := goarray.Values[float32](call.Context(), inner[0])
			out, _ := ffi.Result[float32](call, 0)
			copy(out, values)
			return err
		}))
		requireValues(r, []float32{1 << 18, 0, 0, 1 << 19}, r.call(e, oneToFour))
	})
}

func TestAbandonedRunCallsNoMore(t *testing.T) {
	onBothPaths(t, 1, func(r *rig) {
		ctx, cancel := context.WithCancel(r.ctx)
		release, ended := make(chan struct{}), make(chan struct{})
		e := r.withCallbacks(`func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {
		  %y = stablehlo.custom_call @goarray_callback(%x) {api_version = 4 : i32, backend_config = {index = 0 : ui64}} : (tensor<4xf32>) -> tensor<4xf32>
		  %z = stablehlo.custom_call @goarray_callback(%y) {api_version = 4 : i32, backend_config = {index = 1 : ui64}} : (tensor<4xf32>) -> tensor<4xf32>
		  return %z : tensor<4xf32>
		}`, goarray.HostCallbacks{Done: func() { close(ended) }, Functions: []ffi.Handler{
			func(call *ffi.Call) error { cancel(); <-call.Context().Done(); <-release; return nil },
			func(*ffi.Call) error { r.Error("called after the caller left"); return nil },
		}})
		require.ErrorIs(r, failure(e.Run(ctx, oneToFour)), context.Canceled)
		e.Delete()
		close(release)
		<-ended
	})
}

// perDevice calls back on each of 8 replicas, and may then add their results up.
func perDevice(target string, sum bool) string {
	last := "%z = stablehlo.negate %y : tensor<4xf32>"
	if sum {
		last = `%z = "stablehlo.all_reduce"(%y) ({^bb0(%a: tensor<f32>, %b: tensor<f32>):
		  %c = stablehlo.add %a, %b : tensor<f32>
		  stablehlo.return %c : tensor<f32>
		}) {replica_groups = dense<[[0, 1, 2, 3, 4, 5, 6, 7]]> : tensor<1x8xi64>} : (tensor<4xf32>) -> tensor<4xf32>`
	}
	return fmt.Sprintf(`module attributes {mhlo.num_replicas = 8 : i32} { func.func @main(%%x: tensor<4xf32>) -> tensor<4xf32> {
	  %%y = stablehlo.custom_call @%s(%%x) {api_version = 4 : i32, backend_config = {index = 0 : ui64}} : (tensor<4xf32>) -> tensor<4xf32>
	  %s
	  return %%z : tensor<4xf32>
	}}`, target, last)
}

func TestOneOfEightDevicesFails(t *testing.T) {
	var failing atomic.Int32
	handler := mapping(func(call *ffi.Call, _ float32) (float32, error) {
		device, err := call.Device()
		if device == int(failing.Load()) {
			err = errors.New("not this one")
		}
		return float32(device), err
	})
	require.NoError(t, ffi.Register("go_per_device", handler))
	onBothPaths(t, 8, func(r *rig) {
		x := goarray.HostOf(make([]float32, 32), 8, 4)
		for _, target := range []string{goarray.CallbackTarget, "go_per_device"} {
			for sum, last := range map[bool]float32{false: -7, true: 28} {
				e := r.withCallbacks(perDevice(target, sum), functions(handler))
				for _, device := range []int32{0, 5} {
					failing.Store(device)
					require.ErrorContains(r, r.outcome(e, x), "not this one")
				}
				failing.Store(-1)
				values, err := goarray.Values[float32](r.ctx, r.call(e, x))
				require.NoError(r, err)
				assert.Equal(r, last, values[31])
			}
		}
	})
}

func TestRunsThatWaitForEachOther(t *testing.T) {
	onBothPaths(t, 1, func(r *rig) {
		var arrived, ended sync.WaitGroup
		arrived.Add(4)
		e := r.withCallbacks(busyCallback, functions(func(call *ffi.Call) error {
			arrived.Done()
			arrived.Wait()
			return adding(0)(call)
		}))
		for range 4 {
			ended.Go(func() { assert.NoError(r, r.outcome(e, oneToFour)) })
		}
		ended.Wait()
	})
}

func TestUserData(t *testing.T) {
	require.NoError(t, ffi.Register("go_user_data", mapping(func(call *ffi.Call, _ float32) (float32, error) {
		value, _ := call.UserData("fill").(float32)
		return value, nil
	})))
	onBothPaths(t, 1, func(r *rig) {
		e := r.compile(customCall("go_user_data", ""))
		ctx := ffi.WithUserData(ffi.WithUserData(r.ctx, "fill", float32(42)), "other", "x")
		requireValues(r, []float32{42, 42, 42, 42}, r.ownAll(e.Run(ctx, oneToFour))[0])
		requireValues(r, []float32{0, 0, 0, 0}, r.call(e, oneToFour))
	})
}

func TestCollectivesOfDifferentLanesDoNotMeet(t *testing.T) {
	onBothPaths(t, 8, func(r *rig) {
		// In the first run only device 0 is held up, and in the second all the others are.
		start := func(value float32, held func(device int) bool, release chan struct{}) <-chan []float32 {
			var arrived sync.WaitGroup
			arrived.Add(8)
			e := r.withCallbacks(perDevice(goarray.CallbackTarget, true), functions(func(call *ffi.Call) error {
				device, _ := call.Device()
				if arrived.Done(); held(device) {
					<-release
				}
				return adding(value)(call)
			}))
			sums := make(chan []float32, 1)
			go func() {
				var values []float32
				if results, err := e.Run(r.ctx, goarray.HostOf(make([]float32, 32), 8, 4)); assert.NoError(r, err) {
					values, _ = goarray.Values[float32](r.ctx, results[0])
					results[0].Delete()
				}
				sums <- values
			}()
			arrived.Wait()
			return sums
		}
		release := make(chan struct{})
		first := start(1, func(device int) bool { return device == 0 }, release)
		second := start(100, func(device int) bool { return device != 0 }, release)
		close(release)
		assert.Equal(r, slices.Repeat([]float32{8}, 32), <-first)
		assert.Equal(r, slices.Repeat([]float32{800}, 32), <-second)
	})
}

func TestCollectivesOfDifferentClientsDoNotMeet(t *testing.T) {
	const sum = `module attributes {mhlo.num_replicas = 4 : i32} { func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {
	  %y = "stablehlo.all_reduce"(%x) ({^bb0(%a: tensor<f32>, %b: tensor<f32>):
	    %c = stablehlo.add %a, %b : tensor<f32>
	    stablehlo.return %c : tensor<f32>
	  }) {replica_groups = dense<[[0, 1, 2, 3]]> : tensor<1x4xi64>, use_global_device_ids,
	    channel_handle = #stablehlo.channel_handle<handle = 1, type = 1>} : (tensor<4xf32>) -> tensor<4xf32>
	  return %y : tensor<4xf32>
	}}`
	onBothPaths(t, 4, func(first *rig) {
		var all sync.WaitGroup
		stored, err := first.compile(sum).Serialize() // so that both have the same ids inside
		require.NoError(first, err)
		for i, r := range []*rig{first, first.another(4)} {
			e, value := r.ownExecutable(r.client.Deserialize(r.ctx, stored)), float32(1+100*i)
			all.Go(func() {
				for range 200 {
					results, err := e.Run(r.ctx, goarray.HostOf(slices.Repeat([]float32{value}, 16), 4, 4))
					if !assert.NoError(r, err) {
						return
					}
					sums, err := goarray.Values[float32](r.ctx, results[0])
					results[0].Delete()
					if !assert.NoError(r, err) || !assert.Equal(r, slices.Repeat([]float32{4 * value}, 16), sums) {
						return
					}
				}
			})
		}
		all.Wait()
	})
}
