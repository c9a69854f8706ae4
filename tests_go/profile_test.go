package tests_go_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"goarray/goarray"
	"goarray/goarray/ffi"
)

// waiting calls a target as often as its second argument says, and donates its first.
const waiting = `module @waiting {
func.func @main(%x: tensor<4xf32> {tf.aliasing_output = 0 : i32}, %steps: tensor<i32>) -> tensor<4xf32> {
  %zero = stablehlo.constant dense<0> : tensor<i32>
  %end:2 = stablehlo.while(%y = %x, %i = %zero) : tensor<4xf32>, tensor<i32>
  cond {
    %more = stablehlo.compare LT, %i, %steps : (tensor<i32>, tensor<i32>) -> tensor<i1>
    stablehlo.return %more : tensor<i1>
  } do {
    %one = stablehlo.constant dense<1> : tensor<i32>
    %z = stablehlo.custom_call @profile_wait(%y) {api_version = 4 : i32} : (tensor<4xf32>) -> tensor<4xf32> loc("net/wait"("net.go":7:1))
    %next = stablehlo.add %i, %one : tensor<i32>
    stablehlo.return %z, %next : tensor<4xf32>, tensor<i32>
  }
  return %end#0 : tensor<4xf32>
} }`

func (r *rig) profiled(p *goarray.Profile, err error) map[string]goarray.ProfiledOperation {
	r.Helper()
	require.NoError(r, err)
	byKind := map[string]goarray.ProfiledOperation{}
	for _, op := range p.Operations {
		byKind[op.Kind] = op
	}
	return byKind
}

func TestAProfileGivesEachOperationItsTime(t *testing.T) {
	require.NoError(t, ffi.Register("profile_wait", mapping(func(_ *ffi.Call, x float32) (float32, error) {
		time.Sleep(250 * time.Microsecond)
		return x + 1, nil
	})))
	onBothPaths(t, 1, func(r *rig) {
		e, x := r.compile(waiting), r.put(oneToFour, r.devices[0])
		p, err := e.Profile(r.ctx, x, goarray.Scalar[int32](3))
		ops := r.profiled(p, err)
		call := ops["profile_wait"]
		assert.Equal(r, call, p.Operations[0])
		assert.GreaterOrEqual(r, call.Time, 2*time.Millisecond)
		assert.GreaterOrEqual(r, min(p.Call, p.Total()), 2*time.Millisecond)
		assert.Equal(r, []any{int64(3), ops["while"].Name, "net/wait"}, []any{call.Runs, call.Inside, call.Source})
		assert.Contains(r, p.String(), "waiting: a call takes")
		assert.Contains(r, p.String(), "net.go:7")
		requireValues(r, []float32{1, 2, 3, 4}, x)
	})
}

func TestACancelledProfileStopsItsProgram(t *testing.T) {
	onBothPaths(t, 1, func(r *rig) {
		ctx, cancel := context.WithCancel(r.ctx)
		defer cancel()
		require.NoError(r, ffi.Register("profile_wait", func(*ffi.Call) error { cancel(); return nil }))
		e := r.compile(waiting)
		require.ErrorIs(r, failure(e.Profile(ctx, oneToFour, goarray.Scalar[int32](1<<31-1))), context.Canceled)
		require.NoError(r, e.WaitForDevices(r.ctx))
	})
}

func TestAProfileOfReplicasHasTheirCollectives(t *testing.T) {
	onBothPaths(t, 4, func(r *rig) {
		e := r.compile(ring, r.pick(3, 0, 2)...)
		ops := r.profiled(e.Profile(r.ctx, goarray.HostOf(ramp(6, 0, 1), 3, 2)))
		assert.Equal(r, []int64{1, 1}, []int64{ops["all-reduce"].Runs, ops["collective-permute"].Runs})
		requireRing(r, e)
	})
}

func TestAProfileOfAnExport(t *testing.T) {
	onBothPaths(t, 1, func(r *rig) {
		f, total := r.loadExport("jax-0.10.2", "nested"), r.put(oneToFour, r.devices[0])
		p, err := f.Profile(r.ctx, goarray.Scalar[int32](0), total, oneToFour, oneToFour, oneToFour, goarray.HostOf([]uint32{5, 6}))
		require.NotEmpty(r, r.profiled(p, err))
		assert.Equal(r, f.Export().Name, p.Name)
		requireValues(r, []float32{1, 2, 3, 4}, total)
		requireRefusal(r, failure(f.Profile(r.ctx, total)), goarray.ErrType, "got 1 arrays")
	})
}

func TestProfilesThatAreRefused(t *testing.T) {
	onBothPaths(t, 1, func(r *rig) {
		e := r.compile(doubling("4", "", true))
		requireRefusal(r, failure(e.Profile(r.ctx)), goarray.ErrType, "got 0 arguments")
		requireRefusal(r, failure(e.Profile(r.ctx, oneToFour)), goarray.ErrType, "takes int32[4]")
		requireRefusal(r, failure(e.Profile(r.ctx, nil)), goarray.ErrInvalid, "nil")
		require.ErrorIs(r, failure(e.Profile(cancelled(), goarray.HostOf(ramp(4, 0, 1)))), context.Canceled)
		e.Delete()
		requireRefusal(r, failure(e.Profile(r.ctx)), goarray.ErrDeleted, "profile")
		calling := r.compile(customCall(goarray.CallbackTarget, "index = 0 : i64"))
		requireRefusal(r, failure(calling.Profile(r.ctx, oneToFour)), goarray.ErrInvalid, "host callbacks")
	})
}
