package tests_go_test

import (
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"goarray/goarray"
	"goarray/goarray/ffi"
)

func TestAReplicaRunsAloneWithItsProgramsCallbacks(t *testing.T) {
	onBothPaths(t, 4, func(r *rig) {
		for text, want := range map[string][]float32{oneCallback: {2, 3, 4, 5}, busyCallback: {128, 192, 256, 320}} {
			var calls atomic.Int32
			var done atomic.Bool
			counting := func(call *ffi.Call) error { calls.Add(1); return adding(1)(call) }
			e := r.ownExecutable(r.client.Compile(r.ctx, []byte(text), goarray.CompileOptions{Devices: []*goarray.Device{r.devices[3], r.devices[1]}, Replicas: 2}))
			require.NoError(r, e.SetHostCallbacks(goarray.HostCallbacks{Functions: []ffi.Handler{counting}, Done: func() { done.Store(true) }}))
			requireRefusal(r, failure(e.Replica(r.devices[0])), goarray.ErrInvalid, "has none on")
			second := r.ownExecutable(e.Replica(r.devices[1]))
			requireRefusal(r, failure(second.Serialize()), goarray.ErrInvalid, "one replica of another")
			requireRefusal(r, failure(second.Replica(r.devices[1])), goarray.ErrInvalid, "several replicas")
			e.Delete()
			y := r.call(second, oneToFour)
			requireValues(r, want, y)
			require.Equal(r, r.devices[1:2], y.Sharding().Devices())
			require.EqualValues(r, 1, calls.Load())
			require.False(r, done.Load())
			requireRefusal(r, failure(e.Replica(r.devices[1])), goarray.ErrDeleted, "deleted")
		}
		sum := r.ownExecutable(r.client.Compile(r.ctx, []byte(sumOverReplicas), goarray.CompileOptions{Replicas: 4}))
		requireRefusal(r, failure(sum.Replica(r.devices[0])), goarray.ErrInvalid, "no collective")
	})
}
