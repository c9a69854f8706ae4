package bridge

// The Go side of pybind/ext/small.c.

// #include "bridge.h"
import "C"

import (
	"context"
	"unsafe"

	"goarray/goarray"
)

func releaseViews(views []C.ga_view) {
	for i := range views {
		release(int64(views[i].handle))
	}
}

//export ga_borrow
func ga_borrow(first *C.ga_view, count C.int64_t) (all C.int32_t) {
	defer recoverAsError()
	views := unsafe.Slice(first, count)
	for i := range views {
		if views[i].handle == 0 {
			continue
		}
		a := array(views[i].handle)
		view, err := a.View(atOnce)
		if err != nil {
			releaseViews(views[:i])
			return 0
		}
		own, _ := a.Peek()
		views[i] = handOverView(view)
		views[i].is_steady = truth(own != nil)
	}
	return 1
}

// atOnce has no guard, and gives up a wait once that has spun.
var atOnce = func() context.Context {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	return ctx
}()

//export ga_hold
func ga_hold(spent C.ga_handle, dense *C.ga_value, firstView *C.ga_view, count C.int64_t, result *C.ga_result) {
	defer releaseViews(unsafe.Slice(firstView, count))
	protect(func() error {
		release(int64(spent))
		shape := unsafe.Slice((*int64)(unsafe.Pointer(dense.dims)), dense.ndim)
		a, err := goarray.Compute(Context, goarray.DType(dense.dtype), shape, placementOf(dense), nil, func(to []byte, _ [][]byte) error {
			copy(to, unsafe.Slice((*byte)(unsafe.Pointer(dense.data)), len(to)))
			return nil
		})
		if err == nil {
			*result = handOverArray(a)
			noteIfFinished(a, result)
		}
		return err
	})
}
