package tests_go_test

import (
	"bytes"
	"context"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"goarray/goarray"
	"goarray/goarray/dtype"
	"goarray/goarray/sharding"
	"goarray/pjrt"
)

// The runtime sends shards from 32 MiB in chunks of 16, of which 4 may be on their way.
const (
	megabyte = 1 << 20
	chunked  = 32*megabyte + 12
)

// pattern returns bytes that do not repeat at any power of two.
func pattern(size int64) *goarray.Host {
	period := make([]byte, 251)
	for i := range period {
		period[i] = byte(i)
	}
	return &goarray.Host{DType: dtype.Uint8, Shape: []int64{size}, Data: bytes.Repeat(period, int(size/251+1))[:size]}
}

func (r *rig) requireBytes(want []byte, a *goarray.Array) {
	r.Helper()
	v := r.view(a)
	defer v.Release()
	require.True(r, bytes.Equal(want, v.Bytes()), "the values differ")
}

func TestTransfersGoThroughMappedMemory(t *testing.T) {
	onStandIn(t, goarray.ClientOptions{}, func(r *rig, s *standIn) {
		before, file := s.unmappedBytes(), filepath.Join(r.TempDir(), "x.npy")
		for _, size := range []int64{megabyte, chunked} {
			h, into := pattern(size), make([]byte, size-3)
			a := r.put(h, r.devices[0])
			r.requireBytes(h.Data, a)

			require.NoError(r, a.ReadRaw(r.ctx, 3, into))
			require.True(r, bytes.Equal(h.Data[3:], into))
			require.NoError(r, a.ReadRegion(r.ctx, sharding.Region{Origin: []int64{1}, Extent: []int64{size - 3}}, into))
			require.True(r, bytes.Equal(h.Data[1:size-2], into))
			require.NoError(r, a.WriteRaw(r.ctx, 0, h.Data[:1]))

			require.NoError(r, goarray.Save(r.ctx, file, a))
			r.requireBytes(h.Data, r.own(goarray.Load(r.ctx, file, r.devices[1])))

			m, later, err := goarray.NewTransferManager(r.devices[2], goarray.ArrayType{DType: h.DType, Shape: h.Shape})
			r.ownAll(later, err)
			require.NoError(r, m.TransferRaw(r.ctx, 0, 0, h.Data, false))
			require.NoError(r, m.Close())
			r.requireBytes(h.Data, later[0])
		}
		require.Less(r, s.unmappedBytes()-before, int64(1024))
	})
}

func TestMemoryIsMappedOnceAndUnmappedWithThePool(t *testing.T) {
	onStandIn(t, goarray.ClientOptions{}, func(r *rig, s *standIn) {
		h, before := pattern(megabyte), s.mapCalls()
		for range 10 {
			a := r.put(h, r.devices[0])
			r.requireBytes(h.Data, a)
			a.Delete()
		}
		require.LessOrEqual(r, s.mapCalls()-before, int64(3))

		view := r.view(r.put(h, r.devices[0]))
		mapping, err := r.client.DMAMap(view.Bytes()) // as a user may, who cannot know
		require.NoError(r, err)
		require.NoError(r, mapping.Close())
		require.True(r, r.client.IsDMAMapped(view.Bytes()))

		goarray.TrimHostPool()
		require.EqualValues(r, megabyte, s.mappedBytes())
	})
}

func TestChunksOfEveryKindOfSource(t *testing.T) {
	onStandIn(t, goarray.ClientOptions{}, func(r *rig, _ *standIn) {
		const rows, columns = 2, chunked / 2 // so that chunks end within a row
		source := pattern(2 * rows * columns)
		source.DType, source.Shape, source.BigEndian = dtype.Int16, []int64{rows, columns}, true
		cpu := open(t, goarray.ClientOptions{Platform: cpuPlugin(t)})
		want := cpu.view(cpu.put(source, cpu.devices[0])).Bytes()
		for _, tiling := range []string{"{devices=[1,2,2]<=[4] last_tile_dim_replicate}", "{devices=[2,1,2]<=[4] last_tile_dim_replicate}"} {
			a := r.put(source, r.sharded(tiling))
			r.requireBytes(want, a)
			first, replica := r.view(r.shard(a, 2).Data), r.shard(a, 3).Data
			r.requireBytes(first.Bytes(), replica)
			a.Delete()
		}
		flags := &goarray.Host{DType: dtype.Bool, Shape: []int64{chunked}, Data: bytes.Repeat([]byte{0, 7}, chunked/2)}
		r.requireBytes(bytes.Repeat([]byte{0, 1}, chunked/2), r.put(flags, r.devices[0]))
	})
}

func TestALargePutHoldsFewChunksAndCanBeAbandoned(t *testing.T) {
	onStandIn(t, goarray.ClientOptions{}, func(r *rig, s *standIn) {
		s.hold(true)
		h := pattern(chunked)
		a := r.put(h, r.devices[0]) // it returns before the plugin has read a byte
		clear(h.Data)

		before := goarray.HostPool().InUseBytes
		ctx, cancel := context.WithCancel(r.ctx)
		defer cancel()
		var held int64
		go func() {
			for held < 64*megabyte && ctx.Err() == nil {
				held = goarray.HostPool().InUseBytes - before
			}
			time.Sleep(20 * time.Millisecond)
			held = goarray.HostPool().InUseBytes - before
			cancel()
		}()
		zeros := &goarray.Host{DType: dtype.Uint8, Shape: []int64{200 * megabyte}, Strides: []int64{0}, Data: []byte{0}}
		require.ErrorIs(r, failure(goarray.Put(ctx, zeros, r.devices[0])), context.Canceled)
		require.EqualValues(r, 64*megabyte, held)

		s.hold(false)
		r.requireBytes(pattern(chunked).Data, a)
	})
}

func TestClosingAClientUnmapsOnlyAfterItsTransfers(t *testing.T) {
	onStandIn(t, goarray.ClientOptions{}, func(r *rig, s *standIn) {
		s.hold(true)
		r.put(pattern(chunked), r.devices[0])
		require.NoError(r, r.client.Close())
		require.Positive(r, s.mappedBytes())
	})
}

func TestAChunkedTransferThatFailsPartWayFreesAll(t *testing.T) {
	gpu := loadStandIn(t)
	s := installShimOver(t, gpu.path, filepath.Join(t.TempDir(), "shim.so"), true)
	onStandIn(t, goarray.ClientOptions{Platform: s.path}, func(r *rig, _ *standIn) {
		h, into := pattern(chunked), make([]byte, chunked)
		for _, function := range []string{"Client_CreateBuffersForAsyncHostToDevice", "AsyncHostToDeviceTransferManager_TransferData", "Buffer_ReadyEvent"} {
			failAtEachCall(r, s, function, func() error {
				a, err := goarray.Put(r.ctx, h, r.sharded("{replicated}", 0, 1))
				if err != nil {
					return err
				}
				defer a.Delete()
				if err = a.Wait(r.ctx); err == nil {
					r.requireBytes(h.Data, a)
				}
				return err
			})
		}
		a := r.put(h, r.devices[0])
		s.fail("Buffer_CopyRawToHost", 1, pjrt.DataLoss)
		require.ErrorIs(r, a.ReadRaw(r.ctx, 0, into), pjrt.DataLoss)
	})
}

func TestNothingFollowsAChunkThatFailed(t *testing.T) {
	onStandIn(t, goarray.ClientOptions{}, func(r *rig, s *standIn) {
		h := pattern(chunked)
		s.failPiece()
		require.ErrorContains(r, r.put(h, r.devices[0]).Wait(r.ctx), "copy failed")

		m, later, err := goarray.NewTransferManager(r.devices[0], goarray.ArrayType{DType: h.DType, Shape: h.Shape})
		r.ownAll(later, err)
		s.failPiece()
		require.ErrorContains(r, m.TransferRaw(r.ctx, 0, 0, h.Data, false), "copy failed")
		require.Error(r, m.TransferRaw(r.ctx, 0, 0, h.Data, false))
		require.NoError(r, m.Close())
		require.Error(r, later[0].Wait(r.ctx))
	})
}

func TestASecondClientAndManyLengthsUseFewMappings(t *testing.T) {
	onStandIn(t, goarray.ClientOptions{}, func(r *rig, s *standIn) {
		unmapped, calls := s.unmappedBytes(), s.mapCalls()
		for _, on := range []*rig{r, open(t, goarray.ClientOptions{Platform: s.path})} {
			for size := int64(megabyte + 1); size < 2*megabyte; size += 50_000 {
				a := on.put(pattern(size), on.devices[0])
				require.NoError(r, a.Wait(r.ctx))
				a.Delete()
			}
		}
		require.Equal(r, unmapped, s.unmappedBytes())
		require.LessOrEqual(r, s.mapCalls()-calls, int64(6))
	})
}
