package facade

import (
	"goarray/goarray"
	"goarray/goarray/sharding"
	"goarray/pybind/internal/bridge"
)

func arrayOf(array int64) *goarray.Array { return bridge.Get[*goarray.Array](array) }

// Clone returns a new array on the same memory.
func Clone(array int64) int64 { return handle(func() (any, error) { return arrayOf(array).Clone() }) }

// OnDeviceSize returns the bytes that an array's shards take.
func OnDeviceSize(array int64) int64 {
	return bridge.Protect(func() (int64, error) { return arrayOf(array).OnDeviceSize(bridge.Context) })
}

// UnsafePointer returns the device address of an array.
func UnsafePointer(array int64) uint64 {
	return uint64(bridge.Protect(func() (uintptr, error) { return arrayOf(array).UnsafePointer(bridge.Context) }))
}

// ReadRegion returns a blob with the values of one region of an array.
func ReadRegion(array int64, origin, extent string) int64 {
	return handle(func() (any, error) {
		a, r := arrayOf(array), sharding.Region{Origin: decode[[]int64](origin), Extent: decode[[]int64](extent)}
		data := make([]byte, r.Size()*int64(a.DType().Size()))
		return data, a.ReadRegion(bridge.Context, r, data)
	})
}

// Shard returns the shard at a position of an array's sharding.
func Shard(array, position int64) int64 {
	return handle(func() (any, error) {
		shard, err := arrayOf(array).Shard(int(position))
		return shard.Data, err
	})
}

// Assemble makes one array of a list of single-device arrays.
func Assemble(dtype int64, shape string, placement int64, committed bool, parts string) int64 {
	return handle(func() (any, error) {
		arrays := listOf(decode[[]int64](parts), arrayOf)
		return goarray.Assemble(goarray.DType(dtype), decode[[]int64](shape), placementOf(placement, committed), arrays...)
	})
}

// Rewrap returns an array's memory under another shape and placement.
func Rewrap(array int64, shape string, placement int64, committed bool) int64 {
	return handle(func() (any, error) {
		return arrayOf(array).Rewrap(decode[[]int64](shape), placementOf(placement, committed))
	})
}

// Replace makes one array an alias of another.
func Replace(array, other int64) bool {
	return act(func() error { return arrayOf(array).ReplaceWith(arrayOf(other)) })
}

// CompareAndReplace is Replace, unless the array has changed since old was cloned from it.
func CompareAndReplace(array, old, other int64) bool {
	return bridge.Protect(func() (bool, error) { return arrayOf(array).CompareAndReplace(arrayOf(old), arrayOf(other)) })
}

// NewUpdate returns a program without results, whose call is the executable's Update.
func NewUpdate(executable int64) int64 {
	return handle(func() (any, error) {
		return &bridge.Program{Starter: bridge.Updater{Of: executableOf(executable)}}, nil
	})
}
