package bridge

// #include "bridge.h"
import "C"

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"syscall"

	"goarray/goarray"
	"goarray/goarray/group"
	"goarray/goarray/sharding"
	"goarray/pjrt"
)

var errRaised = errors.New("interrupted by a signal handler")

// Context lets Python's signal handlers run during waits, and has the thread's
// identity and transfer guard. It is only for use on the goroutine that C called.
var Context = goarray.WithCaller(goarray.WithTransferGuard(goarray.WithPoll(context.Background(), func() error {
	if C.ga_poll() != 0 {
		return errRaised
	}
	return nil
}), threadGuard), thread{})

// Implicit is Context for a transfer that the user did not ask for by name.
var Implicit = goarray.WithImplicitTransfers(Context)

// Protect returns what body does. If body fails or panics, the Python call that is
// in progress raises instead.
func Protect[T any](body func() (T, error)) (result T) {
	defer recoverAsError()
	result, err := body()
	if err != nil {
		fail(err)
	}
	return result
}

func protect(body func() error) {
	defer recoverAsError()
	if err := body(); err != nil {
		fail(err)
	}
}

func recoverAsError() {
	if cause := recover(); cause != nil {
		fail(fmt.Errorf("goarray: internal error: %v\n%s", cause, debug.Stack()))
	}
}

// fail is the one table from Go's errors to Python's.
func fail(err error) {
	kind, code := C.GA_RUNTIME_ERROR, 0
	var status pjrt.Code
	var errno syscall.Errno
	switch {
	case errors.Is(err, errRaised), raiseAgain(err):
		kind = C.GA_RAISED
	case errors.Is(err, goarray.ErrCannotShare):
		kind = C.GA_BUFFER_ERROR
	case errors.Is(err, goarray.ErrType):
		kind = C.GA_TYPE_ERROR
	case errors.Is(err, goarray.ErrInvalid), errors.Is(err, sharding.ErrInvalid), errors.Is(err, group.ErrInvalid):
		kind = C.GA_VALUE_ERROR
	case errors.As(err, &status):
		kind, code = C.GA_XLA_ERROR, int(status)
	case errors.As(err, &errno):
		kind, code = C.GA_OS_ERROR, int(errno)
	}
	C.ga_fail(C.int(kind), C.int(code), C.CString(err.Error()))
}
