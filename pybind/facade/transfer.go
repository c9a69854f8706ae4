package facade

import (
	"unsafe"

	"goarray/goarray"
	"goarray/pjrt"
	"goarray/pybind/internal/bridge"
)

// bytesAt is memory that the Python caller keeps alive.
func bytesAt(address uint64, size int64) []byte {
	return unsafe.Slice((*byte)(unsafe.Add(nil, address)), size)
}

func managerOf(manager int64) *goarray.TransferManager {
	return bridge.Get[*goarray.TransferManager](manager)
}

func failure(code int64, message string) error {
	return &pjrt.Error{Code: pjrt.Code(code), Message: message}
}

// NewTransferManager returns the handle of a manager, followed by those of its arrays.
func NewTransferManager(placement int64, committed bool, types string) string {
	return reply(func() (any, error) {
		m, arrays, err := goarray.NewTransferManager(placementOf(placement, committed), decode[[]goarray.ArrayType](types)...)
		if err != nil {
			return nil, err
		}
		return append([]int64{bridge.NewHandle(m)}, handlesOf(arrays)...), nil
	})
}

// TransferArray fills one of a manager's arrays from another array.
func TransferArray(manager, index, array int64) bool {
	return act(func() error { return managerOf(manager).Transfer(bridge.Context, int(index), arrayOf(array)) })
}

// TransferHost fills one of a manager's arrays from dense host memory.
func TransferHost(manager, index, dtype int64, shape string, address uint64, size int64) bool {
	return act(func() error {
		host := &goarray.Host{DType: goarray.DType(dtype), Shape: decode[[]int64](shape), Data: bytesAt(address, size)}
		return managerOf(manager).Transfer(bridge.Context, int(index), host)
	})
}

// TransferRaw copies a piece of one of a manager's arrays.
func TransferRaw(manager, index, offset int64, address uint64, size int64, last bool) bool {
	return act(func() error {
		return managerOf(manager).TransferRaw(bridge.Context, int(index), offset, bytesAt(address, size), last)
	})
}

// FailTransfer gives one of a manager's arrays an error.
func FailTransfer(manager, index, code int64, message string) bool {
	return act(func() error { return managerOf(manager).Fail(int(index), failure(code, message)) })
}

// CloseTransferManager fails the arrays that are still unfilled.
func CloseTransferManager(manager int64) bool {
	return act(func() error { return managerOf(manager).Close() })
}

// NewErrorArray makes an array with an error in place of values.
func NewErrorArray(code int64, message string, dtype int64, shape string, placement int64, committed bool) int64 {
	return handle(func() (any, error) {
		return goarray.NewErrorArray(failure(code, message), goarray.DType(dtype), decode[[]int64](shape), placementOf(placement, committed))
	})
}

// DonateAfter donates an array to one that waits for other arrays and for runs.
func DonateAfter(array int64, work string) int64 {
	return handle(func() (any, error) {
		var all []goarray.Completion
		for _, h := range decode[[]int64](work) {
			completion, isRun := bridge.Get[any](h).(goarray.Completion)
			if !isRun {
				var err error
				if completion, err = arrayOf(h).Completion(); err != nil {
					return nil, err
				}
			}
			all = append(all, completion)
		}
		return arrayOf(array).DonateAfter(bridge.Context, all...)
	})
}

// ReadRaw copies an array's stored bytes out.
func ReadRaw(array, offset int64, address uint64, size int64) bool {
	return act(func() error { return arrayOf(array).ReadRaw(bridge.Context, offset, bytesAt(address, size)) })
}

// WriteRaw replaces an array's stored bytes.
func WriteRaw(array, offset int64, address uint64, size int64) bool {
	return act(func() error { return arrayOf(array).WriteRaw(bridge.Context, offset, bytesAt(address, size)) })
}

// mapping unmaps memory before Python may free it.
type mapping struct {
	*goarray.DMAMapping
	owner uintptr
}

func (m mapping) Release() {
	m.Close()
	bridge.GiveBack(m.owner)
}

// DMAMap maps memory until the handle is released. owner is a reference to a Python
// object, which it gives back exactly once.
func DMAMap(client int64, address uint64, size int64, owner uint64) int64 {
	return handle(func() (any, error) {
		m, err := clientOf(client).DMAMap(bytesAt(address, size))
		if err != nil {
			bridge.GiveBack(uintptr(owner))
		}
		return mapping{m, uintptr(owner)}, err
	})
}

// IsDMAMapped reports whether memory lies within one mapping.
func IsDMAMapped(client int64, address uint64, size int64) bool {
	return bridge.Protect(func() (bool, error) {
		return clientOf(client).IsDMAMapped(bytesAt(address, size)), nil
	})
}
