package cuda

import (
	"cmp"
	"encoding/hex"
	"unsafe"
)

// The two values of CUdevice_attribute that make up the compute capability.
const (
	capabilityMajor = 75
	capabilityMinor = 76
)

// Device is a GPU that this process may use.
type Device struct {
	// UUID is the same in every process, whatever the GPU's number is there.
	UUID string
	// Capability is the compute capability times ten, such as 75 for 7.5.
	Capability int
}

// Version returns the newest CUDA that the driver supports, such as 12 and 4.
func Version() (major, minor int, err error) {
	var version int32
	err = call("cuDriverGetVersion", uintptr(unsafe.Pointer(&version)))
	return int(version / 1000), int(version % 1000 / 10), err
}

// Devices lists the GPUs that CUDA_VISIBLE_DEVICES leaves, by their ordinals. It takes
// no memory on any of them.
func Devices() ([]Device, error) {
	var count int32
	if err := call("cuInit", 0); err != nil {
		return nil, err
	}
	if err := call("cuDeviceGetCount", uintptr(unsafe.Pointer(&count))); err != nil {
		return nil, err
	}
	devices := make([]Device, count)
	for ordinal := range devices {
		var device, major, minor int32
		var uuid [16]byte
		if err := cmp.Or(
			call("cuDeviceGet", uintptr(unsafe.Pointer(&device)), uintptr(ordinal)),
			call("cuDeviceGetUuid_v2", uintptr(unsafe.Pointer(&uuid)), uintptr(device)),
			call("cuDeviceGetAttribute", uintptr(unsafe.Pointer(&major)), capabilityMajor, uintptr(device)),
			call("cuDeviceGetAttribute", uintptr(unsafe.Pointer(&minor)), capabilityMinor, uintptr(device)),
		); err != nil {
			return nil, err
		}
		devices[ordinal] = Device{hex.EncodeToString(uuid[:]), int(10*major + minor)}
	}
	return devices, nil
}
