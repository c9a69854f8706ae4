package tests_go_test

import (
	"errors"
	"fmt"
	"runtime"
	"sync"
	"testing"

	"github.com/google/pprof/profile"
	"github.com/stretchr/testify/require"

	"goarray/goarray"
	"goarray/goarray/dtype"
	"goarray/pjrt"
)

func traced(t *testing.T, test func(r *rig)) {
	eachPath(t, func(t *testing.T, slow bool) {
		test(open(t, goarray.ClientOptions{
			Platform: cpuPlugin(t), DeviceCount: 2, DisableHostFastPaths: slow, Traceback: goarray.CallerTraceback,
		}))
	})
}

func nextLine() string {
	_, file, line, _ := runtime.Caller(1)
	return fmt.Sprintf("%s:%d", file, line+1)
}

func (r *rig) memoryStats(device int) map[string]int64 {
	r.Helper()
	stats, err := r.devices[device].MemoryStats()
	require.NoError(r, err)
	return stats
}

func TestMemoryIsExplainedByGoLines(t *testing.T) {
	traced(t, func(r *rig) {
		line := nextLine()
		a := r.own(goarray.Put(r.ctx, goarray.HostOf(make([]byte, 3000)), r.devices[0]))
		clone := r.own(a.Clone())
		other, err := r.devices[0].DefaultMemory().Account("staging", 500)
		require.NoError(r, err)
		require.Equal(r, []*goarray.Array{a, clone}, r.client.LiveArrays(r.devices[0]))
		require.Empty(r, r.client.LiveArrays(r.devices[1]))
		require.Contains(r, a.Traceback().String(), line)

		data, err := r.client.HeapProfile()
		require.NoError(r, err)
		heap, err := profile.ParseData(data)
		require.NoError(r, err)
		byKind := map[string][]int64{}
		for _, sample := range heap.Sample {
			byKind[sample.Label["kind"][0]] = sample.Value
		}
		require.Equal(r, map[string][]int64{"buffer": {1, 3000}, "staging": {1, 500}}, byKind)

		require.NoError(r, r.devices[0].SetMemoryLimit(4000))
		_, err = goarray.Put(r.ctx, goarray.HostOf(make([]byte, 501)), r.devices[0])
		requireRefusal(r, err, pjrt.ResourceExhausted, "uint8[3000] on cpu:0/device, made at "+line)
		other.Release()
		r.put(goarray.HostOf(make([]byte, 501)), r.devices[0])
		require.EqualValues(r, 3501, r.memoryStats(0)["peak_bytes_in_use"])

		line = nextLine()
		r.own(a.DonateAfter(r.ctx))
		requireRefusal(r, a.Wait(r.ctx), goarray.ErrDeleted, "donating it at "+line)
	})
}

func TestTheProfileNamesTheCallThatMadeAShortShard(t *testing.T) {
	traced(t, func(r *rig) {
		e := r.compile(fill(`func.func @main(%x: tensor<3xi32> {$S}) -> (tensor<3xi32> {$S}) {
  %y = stablehlo.add %x, %x : tensor<3xi32>
  return %y : tensor<3xi32>
}`, "S", `mhlo.sharding = "{devices=[2]<=[2]}"`), r.devices[:2]...)
		line := nextLine()
		results := r.ownAll(e.Run(r.ctx, goarray.HostOf([]int32{1, 2, 3})))
		requireValues(r, []int32{2, 4, 6}, results[0])

		data, err := r.client.HeapProfile()
		require.NoError(r, err)
		heap, err := profile.ParseData(data)
		require.NoError(r, err)
		var madeThere int64
		for _, sample := range heap.Sample {
			if at := sample.Location[0].Line[0]; fmt.Sprintf("%s:%d", at.Function.Filename, at.Line) == line {
				madeThere += sample.Value[1]
			}
		}
		require.Equal(r, results[0].NBytes(), madeThere)
	})
}

func TestGoroutinesNeverPassTheLimit(t *testing.T) {
	onBothPaths(t, 1, func(r *rig) {
		require.NoError(r, r.devices[0].SetMemoryLimit(3<<16))
		var group sync.WaitGroup
		for range 8 {
			group.Go(func() {
				for range 100 {
					a, err := goarray.Put(r.ctx, goarray.HostOf(make([]byte, 1<<16)), r.client)
					if err == nil {
						a.Delete()
					} else if !errors.Is(err, pjrt.ResourceExhausted) {
						r.Error(err)
					}
				}
			})
		}
		group.Wait()
		require.LessOrEqual(r, r.memoryStats(0)["peak_bytes_in_use"], int64(3<<16))
	})
}

func TestTheTransferGuardComesWithTheContext(t *testing.T) {
	onBothPaths(t, 2, func(r *rig) {
		var lines []string
		ctx := goarray.WithTransferGuard(r.ctx, func() goarray.TransferGuard {
			return goarray.TransferGuard{
				HostToDevice: goarray.GuardDisallow, DeviceToHost: goarray.GuardLogExplicit,
				Log: func(line string) { lines = append(lines, line) },
			}
		})
		a := r.own(goarray.Put(ctx, goarray.Scalar[uint32](3), r.client))
		_, err := r.compile(churn).Run(ctx, a, goarray.Scalar[int32](1))
		requireRefusal(r, err, pjrt.InvalidArgument, "argument 1: INVALID_ARGUMENT: the transfer guard disallows an implicit host-to-device")
		requireRefusal(r, failure(goarray.Put(goarray.WithImplicitTransfers(ctx), goarray.Scalar(true), r.client)), pjrt.InvalidArgument, "implicit")
		require.NoError(r, failure(goarray.Values[uint32](ctx, a)))
		require.Equal(r, []string{"an explicit device-to-host transfer of uint32[] from cpu:0/device"}, lines)
	})
}

func TestDefragmentRunsUnderReadersAndWriters(t *testing.T) {
	onBothPaths(t, 2, func(r *rig) {
		values := []int32{1, 2, 3, 4, 5, 6}
		read, written := r.put(goarray.HostOf(values), r.sharded("{devices=[2]<=[2]}")), r.put(goarray.HostOf(make([]byte, 64)), r.client)
		var group sync.WaitGroup
		group.Go(func() {
			for range 50 {
				require.NoError(r, r.client.Defragment(r.ctx))
			}
		})
		for i := range 2 {
			group.Go(func() {
				for offset := i; offset < 64; offset += 2 {
					require.NoError(r, written.WriteRaw(r.ctx, int64(offset), []byte{byte(offset)}))
					moved := r.transfer(read, r.devices[i], goarray.ForceCopy)
					requireValues(r, values, moved)
					moved.Delete()
				}
			})
		}
		group.Wait()
		for offset, value := range r.bytes(written) {
			require.EqualValues(r, offset, value)
		}
		require.EqualValues(r, 24+64, r.client.Stats().Bytes)
	})
}

func TestAManagersArraysAreUsedBeforeTheyAreFilled(t *testing.T) {
	onShim(t, 2, func(r *rig, _ *shim) {
		scalar := goarray.ArrayType{DType: dtype.Uint32}
		columns := goarray.ArrayType{DType: dtype.Uint8, Shape: []int64{2, 3}, Layout: goarray.Layout{MajorToMinor: []int64{1, 0}}}
		m, arrays, err := goarray.NewTransferManager(r.client, scalar, scalar, scalar, columns, columns)
		r.ownAll(arrays, err)
		e, steps := r.compile(churn), goarray.Scalar[int32](5)
		filled, failed, dropped := r.call(e, arrays[0], steps), r.call(e, arrays[1], steps), r.call(e, arrays[2], steps)
		moved := r.put(arrays[3], r.devices[1])

		require.NoError(r, m.TransferRaw(r.ctx, 0, 1, []byte{0, 0, 0}, false))
		require.NoError(r, m.TransferRaw(r.ctx, 0, 0, []byte{3}, false))
		cause := errors.New("no values")
		require.NoError(r, m.Fail(1, cause))
		require.NoError(r, m.TransferRaw(r.ctx, 2, 0, []byte{1}, false))
		require.NoError(r, m.TransferRaw(r.ctx, 3, 0, []byte{1, 4, 2, 5, 3, 6}, true))
		require.NoError(r, m.Transfer(r.ctx, 4, goarray.HostOf([]uint8{1, 2, 3, 4, 5, 6}, 2, 3)))
		require.NoError(r, m.Close())

		requireValues(r, churned(3, 5), filled)
		require.ErrorIs(r, failed.Wait(r.ctx), cause)
		require.ErrorIs(r, dropped.Wait(r.ctx), pjrt.Aborted)
		requireValues(r, []uint8{1, 2, 3, 4, 5, 6}, moved)
		stored := make([]byte, 5)
		require.NoError(r, arrays[4].ReadRaw(r.ctx, 1, stored))
		require.Equal(r, []byte{4, 2, 5, 3, 6}, stored)
		require.Equal(r, "{0,1}", arrays[4].Layout().String())
	})
}

func TestARawReadKeepsADeletedArraysMemory(t *testing.T) {
	eachPath(t, func(t *testing.T, slow bool) {
		r := open(t, goarray.ClientOptions{Platform: cpuPlugin(t), DisableHostFastPaths: slow})
		m, arrays, err := goarray.NewTransferManager(r.client, goarray.ArrayType{DType: dtype.Uint8, Shape: []int64{2}})
		a, data := r.ownAll(arrays, err)[0], make([]byte, 2)
		defer m.Close()
		whileWaiting := goarray.WithPoll(r.ctx, sync.OnceValue(func() error {
			a.Delete()
			return m.Transfer(r.ctx, 0, goarray.HostOf([]uint8{41, 42}))
		}))
		require.NoError(r, a.ReadRaw(whileWaiting, 0, data))
		require.Equal(r, []byte{41, 42}, data)
	})
}

func TestAFailedRawUploadLosesNothing(t *testing.T) {
	onShim(t, 1, func(r *rig, s *shim) {
		a := r.put(goarray.HostOf([]uint8{1, 2}), r.client)
		clone := r.own(a.Clone())
		m, arrays, err := goarray.NewTransferManager(r.client, goarray.ArrayType{DType: dtype.Uint8, Shape: []int64{2}})
		r.ownAll(arrays, err)
		defer m.Close()
		for _, function := range []string{"Client_CreateBuffersForAsyncHostToDevice", "AsyncHostToDeviceTransferManager_TransferData"} {
			s.fail(function, 0, pjrt.Internal)
			require.ErrorIs(r, a.WriteRaw(r.ctx, 0, []byte{9}), pjrt.Internal)
			require.ErrorIs(r, m.TransferRaw(r.ctx, 0, 0, []byte{9}, false), pjrt.Internal)
		}
		s.fail("", 0, 0)
		require.NoError(r, m.TransferRaw(r.ctx, 0, 0, []byte{1, 2}, false))
		for _, same := range []*goarray.Array{a, clone, arrays[0]} {
			requireValues(r, []uint8{1, 2}, same)
		}
	})
}

func TestCopyLaterCallsDoneOnceItHasRead(t *testing.T) {
	onBothPaths(t, 1, func(r *rig) {
		values, done := make([]int32, 1<<16), make(chan struct{})
		values[7] = 7
		a := r.ownAll(goarray.PutAll(r.ctx, goarray.Transfer{
			Value: goarray.HostOf(values), To: r.client, Mode: goarray.CopyLater, Done: func() { close(done) },
		}))[0]
		<-done
		values[7] = 0
		require.EqualValues(r, 7, r.bytes(a)[28])
	})
}

func TestClosingAClientUnmapsAndFailsWhatWaits(t *testing.T) {
	onShim(t, 1, func(r *rig, _ *shim) {
		memory := make([]byte, 4096)
		mapping, err := r.client.DMAMap(memory)
		require.NoError(r, err)
		require.True(r, r.client.IsDMAMapped(memory[5:]))
		_, arrays, err := goarray.NewTransferManager(r.client, goarray.ArrayType{DType: dtype.Bool})
		require.NoError(r, err)
		filled, err := arrays[0].Completion()
		require.NoError(r, err)
		require.NoError(r, r.client.Close())
		require.ErrorIs(r, filled.Wait(r.ctx), pjrt.Aborted)
		require.False(r, r.client.IsDMAMapped(memory))
		require.NoError(r, mapping.Close())
	})
}

func TestAGPUWithoutAFeatureIsNamed(t *testing.T) {
	s := installShim(t, t.TempDir()+"/shim.so", true)
	r := open(t, goarray.ClientOptions{Platform: s.path})
	can, err := r.client.Capabilities()
	require.NoError(t, err)
	require.Equal(t, goarray.Unsupported, can["dma_map"])
	requireRefusal(t, failure(r.client.DMAMap(make([]byte, 8))), pjrt.Unimplemented, "the cuda plugin ("+s.path+") has no DMA mapping")
}
