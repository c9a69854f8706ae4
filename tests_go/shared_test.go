package tests_go_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"goarray/goarray"
	"goarray/goarray/dtype"
	"goarray/pjrt"
)

func (r *rig) allocShared(size int64) *goarray.SharedBlock {
	r.Helper()
	block, err := r.devices[0].AllocShared(size)
	require.NoError(r, err)
	r.Cleanup(block.Release)
	return block
}

func TestSharedMemoryIsReadInPlaceOrMapped(t *testing.T) {
	onBothPaths(t, 1, func(r *rig) {
		data := r.allocShared(1 << 20).Bytes()
		data[len(data)-1] = 7
		a := r.transfer(&goarray.Host{DType: dtype.Uint8, Shape: []int64{1 << 20}, Data: data}, r.devices[0], goarray.Alias)
		assert.Equal(r, !r.fast, r.client.IsDMAMapped(data))
		assert.Equal(r, r.fast, r.client.Stats().HostToDevice == 0)
		assert.Equal(r, data, r.bytes(a))
	})
}

func TestSharedMemoryIsCountedAndLimited(t *testing.T) {
	onBothPaths(t, 1, func(r *rig) {
		device := r.devices[0]
		require.NoError(r, device.SetMemoryLimit(3000))
		block := r.allocShared(2048)
		requireRefusal(r, failure(device.AllocShared(1000)), pjrt.ResourceExhausted, "1 blocks of shared memory")
		requireRefusal(r, failure(device.AllocShared(1<<60)), pjrt.ResourceExhausted, "out of host memory")
		requireRefusal(r, failure(device.AllocShared(-1)), goarray.ErrInvalid, "the size is -1")
		block.Release()
		stats, err := device.MemoryStats()
		require.NoError(r, err)
		assert.Zero(r, stats["bytes_in_use"])
		assert.EqualValues(r, 2048, stats["peak_bytes_in_use"])
	})
}

func TestSharedMemoryOutlivesItsClient(t *testing.T) {
	onBothPaths(t, 1, func(r *rig) {
		data := r.allocShared(4 << 20).Bytes()
		data[0] = 7
		require.NoError(r, r.client.Close())
		goarray.TrimHostPool()
		assert.False(r, r.client.IsDMAMapped(data))
		assert.EqualValues(r, 7, data[0])
		requireRefusal(r, failure(r.devices[0].AllocShared(1)), goarray.ErrClosed, "closed")
	})
}
