package cuda

import (
	"fmt"
	"runtime"
	"sync"
	"unsafe"

	"github.com/ebitengine/purego"
	"golang.org/x/sys/unix"
)

// driver holds the library's handle once it has loaded. A failure is not remembered.
var driver struct {
	sync.Mutex
	handle uintptr
}

func symbol(name string) (_ uintptr, err error) {
	driver.Lock()
	defer driver.Unlock()
	if driver.handle == 0 {
		if driver.handle, err = purego.Dlopen("libcuda.so.1", purego.RTLD_LAZY|purego.RTLD_LOCAL); err != nil {
			return 0, fmt.Errorf("NVIDIA's driver is not installed, or not visible here (%w)", err)
		}
	}
	return purego.Dlsym(driver.handle, name)
}

// result is a CUresult other than success.
type result struct {
	function string
	code     int32
}

func (r result) Error() string {
	var text *byte
	if describe, err := symbol("cuGetErrorString"); err == nil {
		purego.SyscallN(describe, uintptr(r.code), uintptr(unsafe.Pointer(&text)))
	}
	return fmt.Sprintf("NVIDIA's driver says %q (error %d in %s)", unix.BytePtrToString(text), r.code, r.function)
}

// call runs a function of the driver. As with a system call, a pointer must be converted
// in the list of arguments itself.
//
//go:uintptrescapes
func call(function string, args ...uintptr) error {
	address, err := symbol(function)
	if err != nil {
		return err
	}
	if code, _, _ := purego.SyscallN(address, args...); int32(code) != 0 {
		return result{function, int32(code)}
	}
	return nil
}

// inContext runs work on a thread whose current context is the one that all libraries
// share on a GPU.
func inContext(ordinal int, work func() error) error {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	var device int32
	var context uintptr
	if err := call("cuDeviceGet", uintptr(unsafe.Pointer(&device)), uintptr(ordinal)); err != nil {
		return err
	}
	if err := call("cuDevicePrimaryCtxRetain", uintptr(unsafe.Pointer(&context)), uintptr(device)); err != nil {
		return err
	}
	defer call("cuDevicePrimaryCtxRelease_v2", uintptr(device))
	if err := call("cuCtxPushCurrent_v2", context); err != nil {
		return err
	}
	defer func() { _ = call("cuCtxPopCurrent_v2", uintptr(unsafe.Pointer(&context))) }()
	return work()
}
