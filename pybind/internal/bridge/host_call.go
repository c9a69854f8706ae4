package bridge

// #include "host_call.h"
// static uintptr_t ga_call_python(ga_host_call call) { return ga_python.call(&call); }
// static void ga_raise_again(uintptr_t exception) { ga_python.raise(exception); }
import "C"

import (
	"context"
	"errors"
	"runtime"
	"sync"
	"sync/atomic"
	"unsafe"

	"golang.org/x/sys/unix"

	"goarray/goarray/dtype"
	"goarray/goarray/ffi"
	"goarray/pjrt"
)

// exception is what a Python function raised. It owns a reference until it is raised
// again or discarded.
type exception struct{ object atomic.Uintptr }

func (*exception) Error() string { return "a Python function raised an exception" }

// Discard is called by the runtime for an error that no caller will see.
func (e *exception) Discard() {
	if object := e.object.Swap(0); object != 0 {
		GiveBack(object)
	}
}

// raiseAgain makes the exception in err, if it has one, that of the call in progress.
func raiseAgain(err error) bool {
	var raised *exception
	if !errors.As(err, &raised) {
		return false
	}
	object := raised.object.Swap(0)
	if object != 0 {
		C.ga_raise_again(C.uintptr_t(object))
	}
	return object != 0
}

// CallPython has a Python receiver fill results, on any thread.
func CallPython(receiver uintptr, index int, details []byte, operands, results []ffi.Buffer) error {
	var pins runtime.Pinner
	defer pins.Unpin()
	buffers := make([]C.ga_host_buffer, 0, len(operands)+len(results)+1)
	var unpacked [][]byte // of the results
	for side, list := range [...][]ffi.Buffer{operands, results} {
		for _, b := range list {
			if !b.DType.Valid() {
				return ffi.Errorf(pjrt.Unimplemented, "one of its arrays has an element type that NumPy lacks")
			}
			if b.DType.Packed() {
				if b.Data = unpack(b); side == 1 {
					unpacked = append(unpacked, b.Data)
				}
			}
			dims, data := unsafe.Pointer(unsafe.SliceData(b.Shape)), unsafe.Pointer(unsafe.SliceData(b.Data))
			pins.Pin(dims)
			pins.Pin(data)
			described := C.ga_host_buffer{dtype: C.int32_t(b.DType), ndim: C.int32_t(len(b.Shape)), dims: (*C.int64_t)(dims), data: data}
			if b.DType == dtype.Token {
				described.dtype = 0
			}
			buffers = append(buffers, described)
		}
	}
	switch outcome := C.ga_call_python(C.ga_host_call{
		receiver: C.uintptr_t(receiver), index: C.int64_t(index), buffers: unsafe.SliceData(buffers),
		operands: C.int64_t(len(operands)), results: C.int64_t(len(results)),
		details: (*C.char)(unsafe.Pointer(unsafe.SliceData(details))), details_size: C.int64_t(len(details)),
	}); outcome {
	case C.GA_CALLED:
	case C.GA_PYTHON_ENDED:
		return ffi.Errorf(pjrt.Unavailable, "Python is exiting")
	default:
		raised := new(exception)
		raised.object.Store(uintptr(outcome))
		return raised
	}
	for _, b := range results {
		if b.DType.Packed() {
			pack(b, unpacked[0])
			unpacked = unpacked[1:]
		}
	}
	return nil
}

func unpack(b ffi.Buffer) []byte {
	values, bits := make([]byte, b.Len()), b.DType.Bits()
	for i := range values {
		values[i] = b.Data[i*bits/8] >> (i * bits % 8) & (1<<bits - 1)
	}
	return values
}

func pack(b ffi.Buffer, values []byte) {
	clear(b.Data)
	bits := b.DType.Bits()
	for i, value := range values {
		b.Data[i*bits/8] |= value & (1<<bits - 1) << (i * bits % 8)
	}
}

// threadContexts has the context of each thread that passes user data to its runs.
var threadContexts struct {
	count atomic.Int32
	byID  sync.Map
}

// RunContext is Context for a run: it has the user data of the calling thread.
func RunContext() context.Context {
	if threadContexts.count.Load() > 0 {
		if ctx, found := threadContexts.byID.Load(unix.Gettid()); found {
			return ctx.(context.Context)
		}
	}
	return Context
}

// SetRunContext makes ctx the calling thread's RunContext. Nil restores Context.
func SetRunContext(ctx context.Context) {
	if ctx == nil {
		if _, had := threadContexts.byID.LoadAndDelete(unix.Gettid()); had {
			threadContexts.count.Add(-1)
		}
	} else if _, had := threadContexts.byID.Swap(unix.Gettid(), ctx); !had {
		threadContexts.count.Add(1)
	}
}
