package tests_go_test

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"goarray/goarray"
	"goarray/goarray/dtype"
	"goarray/goarray/group"
	"goarray/pjrt"
)

// eachProcess runs one function for each process at once, and returns their errors.
func eachProcess(count int, work func(process int) error) []error {
	failures := make([]error, count)
	var all sync.WaitGroup
	for process := range count {
		all.Go(func() { failures[process] = work(process) })
	}
	all.Wait()
	return failures
}

// openGroup starts the clients of an in-memory group, with open's checks for leaks.
func openGroup(t *testing.T, count int, options func(process int) goarray.ClientOptions) []*rig {
	members, rigs := group.InMemory(count), make([]*rig, count)
	eachProcess(count, func(process int) error {
		o := options(process)
		o.Group = members[process]
		rigs[process] = open(t, o)
		return nil
	})
	require.NotContains(t, rigs, (*rig)(nil))
	return rigs
}

// inGroup runs a test on both paths, with that many CPU devices in each process.
func inGroup(t *testing.T, devices []int, test func(rigs []*rig)) {
	eachPath(t, func(t *testing.T, slow bool) {
		test(openGroup(t, len(devices), func(process int) goarray.ClientOptions {
			return goarray.ClientOptions{Platform: cpuPlugin(t), DeviceCount: devices[process], DisableHostFastPaths: slow}
		}))
	})
}

// putTogether makes one collective transfer.
func putTogether(rigs []*rig, value func(r *rig, process int) (goarray.Value, goarray.Placement)) ([]*goarray.Array, []error) {
	arrays := make([]*goarray.Array, len(rigs))
	return arrays, eachProcess(len(rigs), func(process int) (err error) {
		r := rigs[process]
		v, to := value(r, process)
		if arrays[process], err = goarray.Put(r.ctx, v, to); err == nil {
			r.Cleanup(arrays[process].Delete)
		}
		return err
	})
}

func counted(count int, first int32) []int32 {
	values := make([]int32, count)
	for i := range values {
		values[i] = first + int32(i)
	}
	return values
}

// requireLocalShards checks a matrix of counted values, shard by shard.
func requireLocalShards(r *rig, a *goarray.Array) {
	r.Helper()
	for position, d := range a.Sharding().Devices() {
		if !d.IsAddressable() {
			requireRefusal(r, failure(a.Shard(position)), goarray.ErrInvalid, fmt.Sprintf("belongs to process %d", d.ProcessIndex()))
			continue
		}
		s, want := r.shard(a, position), []int32{}
		for row := range s.Region.Extent[0] {
			want = append(want, counted(int(s.Region.Extent[1]), int32((s.Region.Origin[0]+row)*a.Shape()[1]+s.Region.Origin[1]))...)
		}
		requireValues(r, want, s.Data)
		s.Data.Delete()
	}
}

func TestAGroupHasOneListOfDevices(t *testing.T) {
	inGroup(t, []int{1, 3, 2}, func(rigs []*rig) {
		for process, r := range rigs {
			var ids, owners []int
			for _, d := range r.devices {
				ids, owners = append(ids, d.ID()), append(owners, d.ProcessIndex())
				require.Equal(r, d.ProcessIndex() == process, slices.Contains(r.client.AddressableDevices(), d))
			}
			require.Equal(r, []int{0, 1, 2, 3, 4, 5}, ids)
			require.Equal(r, []int{0, 1, 1, 1, 2, 2}, owners)
			require.Equal(r, []int{process, 3}, []int{r.client.ProcessIndex(), r.client.ProcessCount()})
		}
	})
}

func TestAClientNamesTheProcessThatItWaitsFor(t *testing.T) {
	open(t, goarray.ClientOptions{Platform: cpuPlugin(t)}) // loads the plugin, which takes its time
	ctx, cancel := context.WithTimeout(t.Context(), time.Second/2)
	defer cancel()
	_, err := goarray.NewClient(ctx, goarray.ClientOptions{Platform: cpuPlugin(t), Group: group.InMemory(2)[0]})
	requireRefusal(t, err, pjrt.DeadlineExceeded, "waiting for process 1 to make its client")
}

func TestReshardingAcrossProcessesIsExact(t *testing.T) {
	type place struct {
		tiling  string
		devices []int
	}
	places := []place{
		{"{devices=[6,1]<=[6]}", nil}, {"{devices=[1,6]<=[6]}", []int{5, 0, 3, 1, 4, 2}}, {"{devices=[2,3]<=[6]}", nil},
		{"{devices=[1,2,3]<=[3,2]T(1,0) last_tile_dim_replicate}", nil}, {"{replicated}", nil},
		{"{devices=[3,1]<=[3]}", []int{1, 2, 3}}, {"{replicated}", []int{5}}, {"{devices=[1,2]<=[2]}", []int{4, 0}},
	}
	inGroup(t, []int{1, 3, 2}, func(rigs []*rig) {
		for _, shape := range [][]int64{{4, 7}, {0, 3}, {90, 101}} {
			host := goarray.HostOf(counted(int(shape[0]*shape[1]), 0), shape...)
			for i, from := range places {
				targets := places
				if shape[0] != 4 { // large enough for pooled memory, or empty: one target will do
					targets = places[(i+1)%len(places):][:1]
				}
				for _, to := range targets {
					moved, failures := putTogether(rigs, func(r *rig, _ int) (goarray.Value, goarray.Placement) {
						return r.put(host, r.sharded(from.tiling, from.devices...)), r.sharded(to.tiling, to.devices...)
					})
					for process, r := range rigs {
						require.NoError(r, failures[process], "%v to %v", from, to)
						requireLocalShards(r, moved[process])
					}
				}
			}
		}
	})
}

func TestProcessesThatDisagreeAllFail(t *testing.T) {
	inGroup(t, []int{1, 1, 1}, func(rigs []*rig) {
		host := goarray.HostOf(counted(6, 0), 3, 2)
		rows := func(r *rig) *goarray.Array { return r.put(host, r.sharded("{devices=[3,1]<=[3]}")) }
		_, failures := putTogether(rigs, func(r *rig, process int) (goarray.Value, goarray.Placement) {
			return rows(r), r.devices[process]
		})
		for _, err := range failures {
			requireRefusal(t, err, pjrt.InvalidArgument, "all must call with one array and one sharding")
		}
		_, failures = putTogether(rigs, func(r *rig, process int) (goarray.Value, goarray.Placement) {
			a := rows(r)
			if process == 1 {
				a.Delete()
			}
			return a, r.sharded("{replicated}")
		})
		for _, err := range failures {
			require.ErrorContains(t, err, "has been deleted")
		}
		whole, failures := putTogether(rigs, func(r *rig, _ int) (goarray.Value, goarray.Placement) { return rows(r), r.sharded("{replicated}") })
		for process, r := range rigs {
			require.NoError(t, failures[process])
			requireValues(r, counted(6, 0), whole[process])
		}
	})
}

func TestAnArrayOfSeveralProcessesWorksOrRefuses(t *testing.T) {
	inGroup(t, []int{2, 2}, func(rigs []*rig) {
		r := rigs[1]
		host, rows := goarray.HostOf(counted(8, 0), 4, 2), r.sharded("{devices=[4,1]<=[4]}")
		a := r.put(host, rows)
		require.False(r, rows.IsFullyAddressable())
		require.NoError(r, a.Wait(r.ctx))
		size, err := a.OnDeviceSize(r.ctx)
		require.NoError(r, err)
		require.EqualValues(r, 32, size)
		requireLocalShards(r, r.own(a.Clone()))
		requireLocalShards(r, r.own(goarray.Assemble(dtype.Int32, a.Shape(), rows, r.shard(a, 3).Data, r.shard(a, 2).Data)))
		requireLocalShards(r, r.put(r.put(host, r.client), rows)) // uncommitted, so every process has it
		requireLocalShards(r, r.transfer(a, nil, goarray.ForceCopy))
		require.Equal(r, []int64{8}, r.own(a.Rewrap([]int64{8}, r.sharded("{devices=[4]<=[4]}"))).Shape())
		require.NoError(r, a.ReplaceWith(r.put(host, rows)))

		// Each process has a replica of both halves.
		atHand := r.put(host, r.sharded("{devices=[2,1,2]<=[2,2]T(1,0) last_tile_dim_replicate}"))
		requireValues(r, counted(8, 0), atHand)
		requireValues(r, counted(8, 0), r.put(atHand, r.devices[3]))

		const partial, remote = "lies only in other processes", "belongs to process 0"
		requireRefusal(r, failure(a.View(r.ctx)), goarray.ErrInvalid, partial)
		requireRefusal(r, a.CopyToHostAsync(), goarray.ErrInvalid, partial)
		requireRefusal(r, failure(a.DonateAfter(r.ctx)), goarray.ErrInvalid, remote)
		requireRefusal(r, failure(r.put(host, r.devices[0]).UnsafePointer(r.ctx)), goarray.ErrInvalid, remote)
		requireRefusal(r, failure(r.devices[0].MemoryStats()), goarray.ErrInvalid, remote)
		requireRefusal(r, failure(goarray.NewErrorArray(assert.AnError, dtype.Int32, nil, r.devices[0])), goarray.ErrInvalid, remote)
		requireRefusal(r, failure(goarray.Assemble(dtype.Int32, a.Shape(), rows, r.shard(a, 2).Data)), goarray.ErrInvalid, "got 1 shards; want 2")
		requireRefusal(r, failure(goarray.PutAll(r.ctx, goarray.Transfer{Value: host, To: rows, Mode: goarray.Share})), goarray.ErrCannotShare, "copied")
	})
}

const negateFour = `func.func @main(%x: tensor<4x2xi32> {mhlo.sharding = "{devices=[4,1]<=[4]}", jax.buffer_donor = true})
    -> (tensor<4x2xi32> {mhlo.sharding = "{devices=[4,1]<=[4]}"}) {
  %y = stablehlo.negate %x : tensor<4x2xi32>
  return %y : tensor<4x2xi32>
}`

func TestTheCPUCompilesOnlyForOneProcess(t *testing.T) {
	inGroup(t, []int{2, 2}, func(rigs []*rig) {
		r := rigs[1]
		_, err := r.client.Compile(r.ctx, []byte(negateFour), goarray.CompileOptions{Devices: r.devices})
		requireRefusal(r, err, pjrt.Unimplemented, "the cpu plugin has no collectives across processes")

		e := r.compile("func.func @main(%x: tensor<i32>) -> tensor<i32> { %y = stablehlo.negate %x : tensor<i32>\n return %y : tensor<i32> }", r.devices[3])
		data, err := e.Serialize()
		require.NoError(r, err)
		result := r.call(r.ownExecutable(r.client.Deserialize(r.ctx, data)), goarray.Scalar(int32(4)))
		requireValues(r, []int32{-4}, result)
		require.Equal(r, r.pick(3), result.Sharding().Devices())
	})
}

func TestAReshardingThatTimedOutCanBeRepeated(t *testing.T) {
	inGroup(t, []int{1, 1}, func(rigs []*rig) {
		gather := func(r *rig, _ int) (goarray.Value, goarray.Placement) {
			return r.put(goarray.HostOf(counted(4, 0)), r.sharded("{devices=[2]<=[2]}")), r.sharded("{replicated}")
		}
		ctx, cancel := context.WithTimeout(rigs[0].ctx, 10*time.Millisecond)
		defer cancel()
		a, to := gather(rigs[0], 0)
		require.Error(t, failure(goarray.Put(ctx, a, to)))
		whole, failures := putTogether(rigs, gather)
		for process, r := range rigs {
			require.NoError(t, failures[process])
			requireValues(r, counted(4, 0), whole[process])
		}
	})
}

func TestQuestionsAboutDevicesInAGroup(t *testing.T) {
	r := openGroup(t, 2, func(int) goarray.ClientOptions { return goarray.ClientOptions{Platform: cpuPlugin(t), DeviceCount: 2} })[1]
	rows, err := r.client.DefaultDeviceAssignment(2, 1)
	require.NoError(t, err)
	require.Equal(t, [][]*goarray.Device{r.pick(2), r.pick(3)}, rows)
	far, err := r.client.LookupDevice(0)
	require.NoError(t, err)
	require.Same(t, r.devices[0], far)
	for _, err := range []error{
		failure(far.DefaultMemory().ID()), failure(far.DefaultMemory().Account("scratch", 1)), failure(far.AllocShared(1)),
		failure(goarray.Import(r.ctx, goarray.DeviceMemory{DType: dtype.Int8, Shape: []int64{0}}, far, goarray.Copy)),
	} {
		requireRefusal(t, err, goarray.ErrInvalid, "belongs to process 0")
	}
}
