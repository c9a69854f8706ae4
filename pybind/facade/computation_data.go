package facade

import (
	"context"
	"unsafe"

	"goarray/goarray"
	"goarray/goarray/computation"
	"goarray/goarray/dtype"
	"goarray/goarray/sharding"
	"goarray/pybind/internal/bridge"
)

// ownedData is deleted with its handle.
type ownedData struct{ *computation.Data }

func (d ownedData) Release() { d.Delete() }

func dataOf(data int64) *computation.Data { return bridge.Get[ownedData](data).Data }

func allData(handles string) []*computation.Data { return listOf(decode[[]int64](handles), dataOf) }

func dataHandle(create func() (*computation.Data, error)) int64 {
	return handle(func() (any, error) {
		d, err := create()
		return ownedData{d}, err
	})
}

func dataHandles(create func() ([]*computation.Data, error)) string {
	return reply(func() (any, error) {
		made, err := create()
		return listOf(made, func(d *computation.Data) int64 { return bridge.NewHandle(ownedData{d}) }), err
	})
}

func optionalTiling(tiling int64) *sharding.HLO {
	if tiling == 0 {
		return nil
	}
	return tilingOf(tiling)
}

// hostSources reads a list of strided arrays whose memory the Python caller keeps alive.
func hostSources(sources string) []computation.Source {
	type source struct {
		goarray.Host
		Address uint64
		Size    int64
		Device  string
		Tiling  int64
	}
	return listOf(decode[[]source](sources), func(s source) computation.Source {
		s.Data = bytesAt(s.Address, s.Size)
		return computation.Source{Host: &s.Host, Device: s.Device, Sharding: optionalTiling(s.Tiling)}
	})
}

// NewDataPlaceholder makes data with no value. A tiling of 0 is none.
func NewDataPlaceholder(client int64, device string, dtype int64, shape string, tiling int64) int64 {
	return dataHandle(func() (*computation.Data, error) {
		return computationClientOf(client).Placeholder(decode[string](device), goarray.DType(dtype), decode[[]int64](shape), optionalTiling(tiling))
	})
}

// DataFromArray makes data on an array's memory.
func DataFromArray(client, array int64) int64 {
	return dataHandle(func() (*computation.Data, error) { return computationClientOf(client).FromArray(arrayOf(array)) })
}

// DataToArray returns the handle of an array on the data's memory, and where that lies.
func DataToArray(data int64) string {
	return reply(func() (any, error) {
		a, err := dataOf(data).Array()
		if err != nil {
			return nil, err
		}
		s := a.Sharding()
		return map[string]any{
			"handle": bridge.NewHandle(a), "devices": listOf(s.Devices(), (*goarray.Device).ID),
			"tiling": s.Tiling().String(), "memory_kind": s.MemoryKind(),
		}, nil
	})
}

// DescribeData returns the present facts about data.
func DescribeData(data int64) string {
	return reply(func() (any, error) {
		d := dataOf(data)
		facts := map[string]any{
			"device": d.Device(), "dtype": d.DType(), "shape": append([]int64{}, d.Shape()...),
			"has_value": d.HasValue(), "text": d.String(), "tiling": nil,
		}
		if tiling := d.Sharding(); tiling != nil {
			facts["tiling"] = tiling.String()
		}
		return facts, nil
	})
}

// AssignData gives data the value of other.
func AssignData(data, other int64) bool {
	return act(func() error { return dataOf(data).Assign(dataOf(other)) })
}

// DeleteData deletes data.
func DeleteData(data int64) bool {
	return do(func() { dataOf(data).Delete() })
}

// DataPointer returns the device address of data.
func DataPointer(data int64) uint64 {
	return uint64(bridge.Protect(func() (uintptr, error) { return dataOf(data).UnsafePointer(bridge.Context) }))
}

// DataReadySignal returns an empty array on the runtime client's default device that is
// ready, or fails, when the data does. Unlike a clone, it lets the data's memory be donated.
func DataReadySignal(runtime, data int64) int64 {
	return handle(func() (any, error) {
		m, arrays, err := goarray.NewTransferManager(clientOf(runtime), goarray.ArrayType{DType: dtype.Bool, Shape: []int64{0}})
		if err != nil {
			return nil, err
		}
		err = dataOf(data).OnReady(func(failure error) {
			defer m.Close() // which fails the array, if what follows could not settle it
			if failure != nil {
				_ = m.Fail(0, failure)
			} else {
				_ = m.Transfer(context.Background(), 0, goarray.HostOf([]bool{}))
			}
		})
		if err != nil {
			m.Close()
			arrays[0].Delete()
		}
		return arrays[0], err
	})
}

// DataShards returns the handles of this process's shards.
func DataShards(client, data int64) string {
	return dataHandles(func() ([]*computation.Data, error) { return computationClientOf(client).Shards(dataOf(data)) })
}

// DataShard returns one shard.
func DataShard(client, data, index int64) int64 {
	return dataHandle(func() (*computation.Data, error) { return computationClientOf(client).Shard(dataOf(data), int(index)) })
}

// WrapDataShards makes sharded data of shards.
func WrapDataShards(client int64, shards, shape string, tiling int64) int64 {
	return dataHandle(func() (*computation.Data, error) {
		return computationClientOf(client).WrapShardsContext(bridge.Context, allData(shards), decode[[]int64](shape), optionalTiling(tiling))
	})
}

// TransferDataToDevice copies host values, and returns a handle for each.
func TransferDataToDevice(client int64, sources string) string {
	return dataHandles(func() ([]*computation.Data, error) {
		return computationClientOf(client).TransferToDevice(bridge.Context, hostSources(sources)...)
	})
}

// TransferDataShards copies host values as the shards of one.
func TransferDataShards(client int64, sources, shape string, tiling int64) int64 {
	return dataHandle(func() (*computation.Data, error) {
		return computationClientOf(client).TransferShardsToDevice(bridge.Context, hostSources(sources), decode[[]int64](shape), optionalTiling(tiling))
	})
}

// TransferDataFromDevice returns the handle, address, dtype and shape of a view of each value.
func TransferDataFromDevice(client int64, handles string) string {
	return reply(func() (any, error) {
		data := allData(handles)
		views, err := computationClientOf(client).TransferFromDevice(bridge.Context, data...)
		all := make([][]any, len(views))
		for i, v := range views {
			address := uintptr(unsafe.Pointer(unsafe.SliceData(v.Bytes())))
			all[i] = []any{bridge.NewHandle(v), address, data[i].DType(), append([]int64{}, data[i].Shape()...)}
		}
		return all, err
	})
}

// CopyDataToDevice returns data's values on another device.
func CopyDataToDevice(client, data int64, device string) int64 {
	return dataHandle(func() (*computation.Data, error) {
		return computationClientOf(client).CopyToDevice(bridge.Context, dataOf(data), decode[string](device))
	})
}

// ReplicateData returns the whole of data on one device.
func ReplicateData(client, data int64) int64 {
	return dataHandle(func() (*computation.Data, error) {
		return computationClientOf(client).Replicate(bridge.Context, dataOf(data))
	})
}

// ReshardData returns a handle for each value under its new tiling.
func ReshardData(client int64, data, tilings string) string {
	return dataHandles(func() ([]*computation.Data, error) {
		return computationClientOf(client).Reshard(bridge.Context, allData(data), listOf(decode[[]int64](tilings), optionalTiling))
	})
}

// ExecuteComputation starts a program on one device, and returns the handles of its results.
func ExecuteComputation(client, p int64, arguments, device string) string {
	return dataHandles(func() ([]*computation.Data, error) {
		return computationClientOf(client).Execute(bridge.RunContext(), computationOf(p), allData(arguments), decode[string](device))
	})
}

// ExecuteReplicated starts a program on all its devices, and returns the handles of its results.
func ExecuteReplicated(client, p int64, arguments string) string {
	return dataHandles(func() ([]*computation.Data, error) {
		return computationClientOf(client).ExecuteReplicated(bridge.RunContext(), computationOf(p), allData(arguments))
	})
}
