package tests_go_test

import (
	"context"
	"encoding/binary"
	"encoding/json"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"goarray/goarray"
	"goarray/goarray/computation"
	"goarray/goarray/dtype"
	"goarray/goarray/sharding"
	"goarray/pjrt"
)

// framework is a rig with a computation client on four devices.
type framework struct {
	*rig
	*computation.Client
}

func withFramework(t *testing.T, o computation.Options, test func(f framework)) {
	onBothPaths(t, 4, func(r *rig) {
		c, err := computation.New(r.client, o)
		require.NoError(r, err)
		test(framework{r, c})
	})
}

func (f framework) keep(d *computation.Data, err error) *computation.Data {
	f.Helper()
	return f.keepAll([]*computation.Data{d}, err)[0]
}

func (f framework) keepAll(data []*computation.Data, err error) []*computation.Data {
	f.Helper()
	require.NoError(f, err)
	for _, d := range data {
		f.Cleanup(d.Delete)
	}
	return data
}

func (f framework) upload(values []int32, device string, tiling *sharding.HLO) []*computation.Data {
	f.Helper()
	return f.keepAll(f.TransferToDevice(f.ctx, computation.Source{Host: goarray.HostOf(values), Device: device, Sharding: tiling}))
}

func (f framework) download(data ...*computation.Data) (all [][]int32) {
	f.Helper()
	views, err := f.TransferFromDevice(f.ctx, data...)
	require.NoError(f, err)
	for _, v := range views {
		values := make([]int32, len(v.Bytes())/4)
		_, err := binary.Decode(v.Bytes(), binary.NativeEndian, values)
		v.Release()
		require.NoError(f, err)
		all = append(all, values)
	}
	return all
}

func (f framework) program(text string, devices ...string) *computation.Computation {
	f.Helper()
	made, err := f.Compile(f.ctx, computation.Instance{Program: []byte(text), Devices: devices})
	require.NoError(f, err)
	f.Cleanup(made[0].Delete)
	return made[0]
}

const quartersText = "{devices=[4]<=[4]}"

var quartersTiling, _ = sharding.Parse(quartersText)

// sumOverReplicas donates its argument.
const sumOverReplicas = `func.func @main(%x: tensor<2xi32> {tf.aliasing_output = 0 : i32}) -> tensor<2xi32> {
  %sum = "stablehlo.all_reduce"(%x) ({
    ^bb0(%a: tensor<i32>, %b: tensor<i32>):
      %c = stablehlo.add %a, %b : tensor<i32>
      stablehlo.return %c : tensor<i32>
  }) {replica_groups = dense<[[0, 1, 2, 3]]> : tensor<1x4xi64>} : (tensor<2xi32>) -> tensor<2xi32>
  return %sum : tensor<2xi32>
}`

func TestComputationClientOpensThePlatformOfPJRTDevice(t *testing.T) {
	t.Setenv("PJRT_DEVICE", "ABACUS")
	_, err := computation.Open(t.Context(), goarray.ClientOptions{}, computation.Options{})
	require.ErrorContains(t, err, "abacus")
	t.Setenv("PJRT_DEVICE", "CPU")
	c, err := computation.Open(t.Context(), goarray.ClientOptions{DeviceCount: 2}, computation.Options{})
	require.NoError(t, err)
	assert.Equal(t, []string{"CPU:0", "CPU:1"}, c.AllDevices())
	requireRefusal(t, failure(c.DeviceKind("CPU:2")), goarray.ErrInvalid, "want CPU:0 to CPU:1")
	requireRefusal(t, failure(c.MemoryInfo(computation.SPMDDevice)), goarray.ErrInvalid, "virtual device")
	require.NoError(t, c.Close())
	assert.True(t, c.Runtime().IsClosed())
}

func TestComputationDataMovesAndIsAssigned(t *testing.T) {
	withFramework(t, computation.Options{}, func(f framework) {
		values := ramp(7, 0, 1)
		spread := f.upload(values, "", quartersTiling)[0]
		shards := f.keepAll(f.Shards(spread))
		assert.Equal(f, [][]int32{{0, 1}, {2, 3}, {4, 5}, {6}}, f.download(shards...))
		slot := f.keep(f.Placeholder(computation.SPMDDevice, dtype.Int32, []int64{7}, quartersTiling))
		requireRefusal(f, failure(f.TransferFromDevice(f.ctx, spread, slot)), goarray.ErrInvalid, "placeholder")
		require.NoError(f, slot.Assign(f.keep(f.WrapShards(shards, []int64{7}, quartersTiling))))
		whole := f.keep(f.Replicate(f.ctx, slot))
		copied := f.keep(f.CopyToDevice(f.ctx, whole, "CPU:3"))
		everywhere := f.keepAll(f.Reshard(f.ctx, []*computation.Data{slot}, []*sharding.HLO{sharding.Replicated()}))[0]
		assert.Equal(f, [][]int32{values, values, values, values}, f.download(slot, whole, copied, f.keep(f.Shard(everywhere, 2))))
		assert.Equal(f, "CPU:3", copied.Device())

		requireRefusal(f, failure(f.TransferToDevice(f.ctx, computation.Source{})), goarray.ErrInvalid, "nil")
		requireRefusal(f, failure(f.Shards(nil)), goarray.ErrInvalid, "want data")
		requireRefusal(f, failure(f.Execute(f.ctx, nil, nil, "")), goarray.ErrInvalid, "computation")
		requireRefusal(f, failure(f.Placeholder("", dtype.Int32, []int64{-1}, nil)), goarray.ErrInvalid, "-1")
		slot.Delete()
		requireRefusal(f, slot.Assign(spread), goarray.ErrDeleted, "deleted")
	})
}

func TestComputationRunsShardedAndReplicated(t *testing.T) {
	withFramework(t, computation.Options{}, func(f framework) {
		code, err := f.program(doubling("8", quartersText, false), computation.SPMDDevice).Serialize()
		require.NoError(f, err)
		requireRefusal(f, failure(f.Deserialize(f.ctx, code[1:])), goarray.ErrInvalid, "not a serialized")
		double, err := f.Deserialize(f.ctx, code)
		require.NoError(f, err)
		defer double.Delete()
		doubled := f.keepAll(f.ExecuteReplicated(f.ctx, double, f.upload(ramp(8, 0, 1), "", quartersTiling)))
		assert.Equal(f, [][]int32{ramp(8, 0, 2)}, f.download(doubled...))

		sum := f.keepAll(f.ExecuteReplicated(f.ctx, f.program(sumOverReplicas, f.AllDevices()...), doubled))[0]
		assert.False(f, doubled[0].HasValue())
		assert.True(f, sum.Sharding().Equal(computation.Manual()))
		assert.Equal(f, [][]int32{{24, 32}, {24, 32}, {24, 32}, {24, 32}}, f.download(f.keepAll(f.Shards(sum))...))
	})
}

func TestComputationReplicasStartFromManyGoroutines(t *testing.T) {
	const steps = 10
	withFramework(t, computation.Options{}, func(f framework) {
		sum, double := f.program(sumOverReplicas, f.AllDevices()...), f.program(doubling("2", "", true))
		require.NoError(f, f.StartTrace())
		last := make([]*computation.Data, 4)
		var all sync.WaitGroup
		for i, device := range f.AllDevices() {
			x := f.upload([]int32{1, 0}, device, nil)
			all.Go(func() {
				for range steps {
					for _, p := range []*computation.Computation{sum, double} {
						next, err := f.Execute(f.ctx, p, x, device)
						if !assert.NoError(f, err) {
							return
						}
						x = next
					}
				}
				last[i] = x[0]
			})
		}
		all.Wait()
		require.NoError(f, f.WaitDeviceOps(f.ctx))
		want := []int32{1 << (3 * steps), 0}
		assert.Equal(f, [][]int32{want, want, want, want}, f.download(f.keepAll(last, nil)...))
		assert.EqualValues(f, 8*steps, f.Metrics().Snapshot()[computation.MetricExecute].Count)

		path := filepath.Join(f.TempDir(), "trace.json")
		require.NoError(f, f.StopTrace(path))
		text, err := os.ReadFile(path)
		require.NoError(f, err)
		var trace struct{ TraceEvents []struct{ Name, Ph string } }
		require.NoError(f, json.Unmarshal(text, &trace))
		counts := map[string]int{}
		for _, e := range trace.TraceEvents {
			counts[e.Ph+" "+e.Name]++
		}
		assert.Equal(f, 2*steps, counts["b CPU:2 ExecuteComputation"])
		assert.Equal(f, 2*steps, counts["e CPU:2 ExecuteComputation"])
	})
}

func TestComputationReplicaLeftAloneFails(t *testing.T) {
	withFramework(t, computation.Options{ReplicaTimeout: time.Hour}, func(f framework) {
		sum := f.program(sumOverReplicas, f.AllDevices()...)
		result := f.keepAll(f.Execute(f.ctx, sum, f.upload([]int32{1, 2}, "CPU:1", nil), ""))[0]
		outcome := make(chan error)
		require.NoError(f, result.OnReady(func(err error) { outcome <- err }))
		require.NoError(f, f.WaitDeviceOps(f.ctx, "CPU:0"))
		require.ErrorIs(f, f.WaitDeviceOps(cancelled(), "CPU:1"), context.Canceled)
		sum.Delete()
		require.ErrorContains(f, <-outcome, "deleted")
		require.ErrorContains(f, f.WaitDeviceOps(f.ctx), "deleted")
		require.NoError(f, f.WaitDeviceOps(f.ctx))
	})
	withFramework(t, computation.Options{ReplicaTimeout: time.Millisecond}, func(f framework) {
		f.keepAll(f.Execute(f.ctx, f.program(sumOverReplicas, f.AllDevices()...), f.upload([]int32{1, 2}, "CPU:1", nil), ""))
		err := f.WaitDeviceOps(f.ctx, computation.SPMDDevice)
		require.ErrorIs(f, err, pjrt.DeadlineExceeded)
		require.ErrorContains(f, err, "[CPU:0 CPU:2 CPU:3]")
	})
}

// closable stands for a job, of which a computation client only ever calls Close.
type closable struct {
	computation.Coordinator
	closed bool
}

func (j *closable) Close(context.Context) error {
	j.closed = true
	return nil
}

func TestComputationClientTakesOneCoordinator(t *testing.T) {
	withFramework(t, computation.Options{}, func(f framework) {
		assert.Nil(f, f.Coordinator())
		job := &closable{}
		require.NoError(f, f.InitializeCoordinator(job))
		requireRefusal(f, f.InitializeCoordinator(&closable{}), goarray.ErrInvalid, "once")
		assert.Same(f, job, f.Coordinator())
		require.NoError(f, f.Close())
		assert.True(f, job.closed)
		assert.False(f, f.client.IsClosed())
	})
}
