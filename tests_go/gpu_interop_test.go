package tests_go_test

import (
	"fmt"
	"runtime"
	"testing"
	"time"
	"unsafe"

	"github.com/stretchr/testify/require"

	"goarray/goarray"
	"goarray/goarray/dtype"
)

// tensor is another library's memory, which that reuses as soon as it gets it back.
type tensor struct {
	goarray.DeviceMemory
	returned counter
}

// newTensor has the values 0 to 5, that many bytes after an aligned address.
func newTensor(offset uintptr) *tensor {
	room := make([]int32, 64)
	values := room[(-uintptr(unsafe.Pointer(&room[0]))%64+offset)/4:][:6]
	copy(values, ramp(6, 0, 1))
	x := new(tensor)
	x.DeviceMemory = goarray.DeviceMemory{DType: dtype.Int32, Shape: []int64{2, 3}, Address: uintptr(unsafe.Pointer(&values[0])), Done: func() {
		clear(values)
		x.returned.done()
	}}
	return x
}

func (x *tensor) requireReturned(r *rig) {
	eventually(r, "the memory is given back, once", func() bool { return x.returned.Load() == 1 })
	runtime.KeepAlive(x)
}

func TestAnImportIsHeldUntilItsReadersHaveEnded(t *testing.T) {
	onStandIn(t, goarray.ClientOptions{}, func(r *rig, s *standIn) {
		double, donating := r.compile(doubling("2x3", "", false)), r.compile(doubling("2x3", "", true))
		for name, c := range map[string]struct {
			read func(*goarray.Array) *goarray.Array
			step int32
		}{
			"program":  {func(a *goarray.Array) *goarray.Array { return r.call(double, a) }, 2},
			"donation": {func(a *goarray.Array) *goarray.Array { return r.call(donating, a) }, 2},
			"move":     {func(a *goarray.Array) *goarray.Array { return r.put(a, r.devices[1]) }, 1},
			"copy":     {func(a *goarray.Array) *goarray.Array { return r.transfer(a, nil, goarray.ForceCopy) }, 1},
		} {
			x := newTensor(16)
			a := r.own(goarray.Import(r.ctx, x.DeviceMemory, r.devices[0], goarray.Share))
			s.hold(true)
			result := c.read(a)
			a.Delete()
			require.Zero(r, x.returned.Load(), name)
			s.hold(false)
			requireValues(r, ramp(6, 0, c.step), result)
			x.requireReturned(r)
		}
	})
}

func TestAMisalignedImportIsCopiedOrRefusedAtOnce(t *testing.T) {
	check := func(r *rig) {
		for _, mode := range []goarray.Mode{goarray.Alias, goarray.Copy} {
			for _, c := range []struct {
				shape, strides []int64
				doubled        []int32
			}{{[]int64{2, 3}, nil, ramp(6, 0, 2)}, {[]int64{3, 2}, []int64{4, 12}, []int32{0, 6, 2, 8, 4, 10}}} {
				x := newTensor(4)
				x.Shape, x.Strides = c.shape, c.strides
				a := r.own(goarray.Import(r.ctx, x.DeviceMemory, r.devices[0], mode))
				x.requireReturned(r)
				requireValues(r, c.doubled, r.call(r.compile(doubling(fmt.Sprintf("%dx%d", c.shape[0], c.shape[1]), "", false)), a))
			}
		}
		x := newTensor(4)
		require.ErrorContains(r, failure(goarray.Import(r.ctx, x.DeviceMemory, r.devices[0], goarray.Share)), "aligned")
		x.requireReturned(r)
	}
	onBothPaths(t, 1, check)
	onStandIn(t, goarray.ClientOptions{}, func(r *rig, _ *standIn) { check(r) })
}

func TestAnExportOutlastsTheWorkOnTheDefaultStream(t *testing.T) {
	onStandIn(t, goarray.ClientOptions{}, func(r *rig, s *standIn) {
		a := r.put(goarray.HostOf(ramp(6, 0, 1)), r.devices[0])
		pin, err := a.Pin(r.ctx)
		require.NoError(r, err)
		a.Delete()
		s.driverBusy(true)
		pin.Release()
		pin.Release()
		require.Never(r, func() bool { return r.client.Stats().Buffers == 0 }, 30*time.Millisecond, time.Millisecond)
	})
}

func TestAnUncommittedArrayOfAnotherPlatformIsCopiedOnce(t *testing.T) {
	onStandIn(t, goarray.ClientOptions{}, func(gpu *rig, _ *standIn) {
		const n = 1 << 16
		cpu := open(t, goarray.ClientOptions{Platform: cpuPlugin(t)})
		weights := gpu.put(goarray.HostOf(ramp(n, 0, 1)), gpu.client)
		for range 2 {
			requireValues(cpu, ramp(n, 0, 2), cpu.call(cpu.compile(doubling(fmt.Sprint(n), "", false)), weights))
		}
		require.EqualValues(t, 4*n, gpu.client.Stats().DeviceToHost)
		require.Zero(t, cpu.client.Stats().HostToDevice)

		view := gpu.view(weights)
		result := cpu.call(cpu.compile(doubling(fmt.Sprint(n), "", true)), weights)
		requireValues(gpu, ramp(n, 0, 4), gpu.call(gpu.compile(doubling(fmt.Sprint(n), "", false)), result))
		require.True(t, weights.IsDeleted())
		require.Equal(t, goarray.HostOf(ramp(n, 0, 1)).Data, view.Bytes())
	})
}
