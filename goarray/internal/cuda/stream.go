package cuda

import (
	"errors"
	"time"
	"unsafe"
)

// Stream is a CUstream. Its methods are for a thread whose current context is the
// stream's, as that of an FFI handler is.
type Stream uintptr

// ToHost queues a copy from the device. The memory must stay valid until Wait.
func (s Stream) ToHost(to []byte, from unsafe.Pointer) error {
	return call("cuMemcpyDtoHAsync_v2", uintptr(unsafe.Pointer(&to[0])), uintptr(from), uintptr(len(to)), uintptr(s))
}

// ToDevice queues a copy to the device. The memory must stay valid until Wait.
func (s Stream) ToDevice(to unsafe.Pointer, from []byte) error {
	return call("cuMemcpyHtoDAsync_v2", uintptr(to), uintptr(unsafe.Pointer(&from[0])), uintptr(len(from)), uintptr(s))
}

// Wait blocks until all that is queued has ended.
func (s Stream) Wait() error { return call("cuStreamSynchronize", uintptr(s)) }

const (
	defaultStream  = 1   // CU_STREAM_LEGACY
	withoutTiming  = 2   // CU_EVENT_DISABLE_TIMING
	relaxedCapture = 2   // CU_STREAM_CAPTURE_MODE_RELAXED
	notReady       = 600 // CUDA_ERROR_NOT_READY
)

// AwaitDefaultStream blocks until the work that is now queued on a GPU's default stream has
// ended. It sleeps between its questions, and holds no thread meanwhile.
func AwaitDefaultStream(ordinal int) error {
	var event uintptr
	do := func(work func() error) error {
		return inContext(ordinal, func() error { return besideCaptures(work) })
	}
	if err := do(func() error { return call("cuEventCreate", uintptr(unsafe.Pointer(&event)), withoutTiming) }); err != nil {
		return err
	}
	defer do(func() error { return call("cuEventDestroy_v2", event) })
	if err := do(func() error { return call("cuEventRecord", event, defaultStream) }); err != nil {
		return err
	}
	for pause := 20 * time.Microsecond; ; pause = min(2*pause, 5*time.Millisecond) {
		err := do(func() error { return call("cuEventQuery", event) })
		if r, _ := errors.AsType[result](err); r.code != notReady {
			return err
		}
		time.Sleep(pause)
	}
}

// besideCaptures runs work, on a locked thread, so that it does not spoil a graph that
// another thread is capturing.
func besideCaptures(work func() error) error {
	mode := int32(relaxedCapture)
	swap := func() error { return call("cuThreadExchangeStreamCaptureMode", uintptr(unsafe.Pointer(&mode))) }
	if err := swap(); err != nil {
		return err
	}
	defer swap()
	return work()
}
