package tests_go_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"goarray/goarray"
	"goarray/pjrt"
)

func TestAnExecutableDescribesItself(t *testing.T) {
	onBothPaths(t, 1, func(r *rig) {
		e := r.compile(accumulate)
		costs, err := e.CostAnalysis()
		require.NoError(r, err)
		require.Equal(r, float32(4), costs["flops"])
		memory, err := e.MemoryAnalysis()
		require.NoError(r, err)
		require.Equal(r, []int64{32, 16, 16}, []int64{memory.ArgumentSizeInBytes, memory.OutputSizeInBytes, memory.AliasSizeInBytes})
		size, err := e.CodeSize()
		require.NoError(r, err)
		require.Positive(r, size)
		kinds, err := e.OutputMemoryKinds()
		require.NoError(r, err)
		require.Equal(r, []string{"device"}, kinds)
		text, err := e.OptimizedText()
		require.NoError(r, err)
		require.Contains(r, text, "s32[4]{0} add(%")

		results, took, err := e.Time(r.ctx, r.put(goarray.HostOf(ramp(4, 1, 1)), r.client), goarray.HostOf(ramp(4, 10, 0)))
		requireValues(r, ramp(4, 11, 1), r.ownAll(results, err)[0])
		require.Positive(r, took)

		before, err := e.Fingerprint()
		require.NoError(r, err)
		after, err := r.deserialize(r.serialize(e)).Fingerprint()
		require.NoError(r, err)
		require.Equal(r, before, after)
		require.ErrorIs(r, failure(e.CostAnalysis()), goarray.ErrDeleted)
	})
}

func TestDevicesAreFoundAndAssigned(t *testing.T) {
	r := open(t, goarray.ClientOptions{Platform: cpuPlugin(t), DeviceCount: 4})
	for _, lookup := range []func(int) (*goarray.Device, error){r.client.LookupDevice, r.client.LookupHardware} {
		found, err := lookup(3)
		require.NoError(r, err)
		require.Same(r, r.devices[3], found)
		requireRefusal(r, failure(lookup(4)), goarray.ErrInvalid, "want one of [0 1 2 3]")
	}
	assignment, err := r.client.DefaultDeviceAssignment(2, 2)
	require.NoError(r, err)
	require.Equal(r, [][]*goarray.Device{r.pick(0, 1), r.pick(2, 3)}, assignment)
	requireRefusal(r, failure(r.client.DefaultDeviceAssignment(3, 2)), goarray.ErrInvalid, "4 devices")
}

func TestAProgramCompiledForATopologyRunsThere(t *testing.T) {
	onBothPaths(t, 1, func(small *rig) {
		topology, err := small.client.NewTopology(small.ctx, "", pjrt.NamedValues{"cpu_device_count": int64(4)})
		require.NoError(small, err)
		require.Len(small, topology.Devices, 4)
		code := []byte(doubling("8", quarters, false))
		data, err := topology.Compile(small.ctx, code, goarray.CompileOptions{Partitions: 4, TupledArguments: true})
		require.NoError(small, err)
		requireRefusal(small, failure(topology.Compile(small.ctx, code, goarray.CompileOptions{Devices: small.devices})),
			goarray.ErrInvalid, "want none")
		require.ErrorIs(small, failure(topology.Compile(small.ctx, code, goarray.CompileOptions{AutoSPMD: &goarray.AutoSPMD{}})),
			pjrt.Unimplemented)

		r := small.another(4)
		requireValues(r, ramp(8, 2, 2), r.call(r.deserialize(data), goarray.HostOf(ramp(8, 1, 1))))
	})
}
