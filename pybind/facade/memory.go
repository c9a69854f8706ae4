package facade

import (
	"goarray/goarray"
	"goarray/goarray/dtype"
	"goarray/goarray/ffi"
	"goarray/pybind/internal/bridge"
)

func deviceOf(client, place int64) *goarray.Device {
	return clientOf(client).Devices()[place]
}

// MemoryStats returns a device's statistics.
func MemoryStats(client, device int64) string {
	return reply(func() (any, error) { return deviceOf(client, device).MemoryStats() })
}

// ResetPeakMemory restarts a device's peak.
func ResetPeakMemory(client, device int64) bool {
	return do(func() { deviceOf(client, device).ResetPeakMemory() })
}

// SetMemoryLimit sets or lifts a device's limit.
func SetMemoryLimit(client, device, bytes int64) bool {
	return act(func() error { return deviceOf(client, device).SetMemoryLimit(bytes) })
}

// HeapProfile returns a blob with a client's profile.
func HeapProfile(client int64) int64 {
	return handle(func() (any, error) { return clientOf(client).HeapProfile() })
}

// TracebackOf returns where an array or an executable was made, or null.
func TracebackOf(made int64) string {
	return reply(func() (any, error) {
		return bridge.Get[interface{ Traceback() *goarray.Traceback }](made).Traceback(), nil
	})
}

// SetGuards sets the process's transfer guard, by direction.
func SetGuards(in, out, between int64) bool {
	bridge.SetGuards([3]goarray.GuardLevel{goarray.GuardLevel(in), goarray.GuardLevel(out), goarray.GuardLevel(between)})
	return true
}

// Defragment makes the free memory of a client's devices contiguous.
func Defragment(client int64) bool {
	return act(func() error { return clientOf(client).Defragment(bridge.Context) })
}

// OnMappingShortage has a receiver, which is lent for good, shed Python's caches of programs. It
// returns one boolean, which says whether they had any.
func OnMappingShortage(receiver int64) bool {
	return do(func() {
		goarray.OnMappingShortage(func() bool {
			dropped := ffi.Buffer{DType: dtype.Bool, Shape: []int64{1}, Data: make([]byte, 1)}
			err := bridge.CallPython(uintptr(receiver), 0, nil, nil, []ffi.Buffer{dropped})
			if raised, ok := err.(interface{ Discard() }); ok {
				raised.Discard()
			}
			return dropped.Data[0] != 0
		})
	})
}
