package facade

import (
	"goarray/goarray"
	"goarray/pybind/internal/bridge"
)

// LayoutOf returns an array's layout.
func LayoutOf(array int64) string {
	return reply(func() (any, error) { return arrayOf(array).Layout(), nil })
}

// WithLayout returns an array's values in another layout.
func WithLayout(array int64, layout string) int64 {
	return handle(func() (any, error) { return arrayOf(array).WithLayout(decode[goarray.Layout](layout)) })
}

// DefaultLayout returns a client's layout for a type and a shape.
func DefaultLayout(client, dtype int64, shape string) string {
	return reply(func() (any, error) {
		return clientOf(client).DefaultLayout(goarray.DType(dtype), decode[[]int64](shape))
	})
}

// TopologyLayout returns a topology's layout for a type and a shape.
func TopologyLayout(topology, dtype int64, shape string) string {
	return reply(func() (any, error) {
		return topologyOf(topology).DefaultLayout(bridge.Context, goarray.DType(dtype), decode[[]int64](shape))
	})
}
