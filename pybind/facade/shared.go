package facade

import (
	"goarray/pybind/internal/bridge"
)

// SetSharedDevice makes a client's first local device the one for which shared memory
// is allocated from now on.
func SetSharedDevice(client int64) bool {
	return do(func() { bridge.SharedDevice.Store(clientOf(client).AddressableDevices()[0]) })
}
