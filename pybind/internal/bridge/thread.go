package bridge

// #include "bridge.h"
import "C"

import (
	"sync/atomic"
	"unique"
	"unsafe"

	"goarray/goarray"
)

// Traceback returns the Python stack that the calling thread last noted, or nil.
func Traceback() *goarray.Traceback {
	handle := C.ga_read_thread().origin
	table.Lock() // another thread may be evicting it from the extension's cache
	defer table.Unlock()
	t, _ := objects()[handle].(*goarray.Traceback)
	return t
}

//export ga_traceback_new
func ga_traceback_new(first *C.ga_frame, count C.int64_t) C.ga_handle {
	intern := func(text *C.char) string { return unique.Make(C.GoString(text)).Value() }
	t := &goarray.Traceback{Frames: make([]goarray.Frame, count)}
	for i, f := range unsafe.Slice(first, count) {
		t.Frames[i] = goarray.Frame{Function: intern(f.function), File: intern(f.file), Line: int(f.line)}
	}
	return C.ga_handle(NewHandle(t))
}

// thread is the caller of all that C calls.
type thread struct{}

func (thread) ID() uint64      { return uint64(C.ga_thread_id()) }
func (thread) Impatient() bool { return C.ga_thread_must_wait() != 0 }

// processGuards is nil until some thread first uses a transfer guard, which spares
// all others a call into C.
var processGuards atomic.Pointer[[3]goarray.GuardLevel]

// SetGuards sets the levels of the threads that have none of their own.
func SetGuards(levels [3]goarray.GuardLevel) { processGuards.Store(&levels) }

func threadGuard() goarray.TransferGuard {
	process := processGuards.Load()
	if process == nil {
		return goarray.TransferGuard{}
	}
	levels := *process
	for i, own := range C.ga_read_thread().guards {
		if own != 0 {
			levels[i] = goarray.GuardLevel(own - 1)
		}
	}
	return goarray.TransferGuard{
		HostToDevice: levels[0], DeviceToHost: levels[1], DeviceToDevice: levels[2],
		Log: func(line string) { C.ga_log(C.CString(line + "\n")) },
	}
}
