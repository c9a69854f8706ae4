package ffi

import (
	"errors"
	"fmt"
	"runtime/debug"
	"sync"
	"unsafe"

	"goarray/goarray/dtype"
	"goarray/pjrt"
)

// call is what the plugin calls.
func (t *Target) call(frame *pjrt.CallFrame) error {
	with := t.current.Load()
	args, results := frame.Args(), frame.Results()
	c := spareCalls.Get().(*Call)
	buffers := c.buffers[:0]
	for _, list := range [...][]*pjrt.FrameBuffer{args, results} {
		for _, raw := range list {
			b := Buffer{DType: dtype.DType(raw.Type()), Shape: raw.Dims()}
			if size := b.size(); size > 0 && t.platform == "cpu" {
				b.Data = unsafe.Slice((*byte)(raw.Data()), size)
			}
			buffers = append(buffers, b)
		}
	}
	*c = Call{Target: t.name, Args: buffers[:len(args):len(args)], Results: buffers[len(args):], buffers: buffers, frame: frame}
	if c.supervisor, _ = frame.Value().(Supervisor); c.supervisor != nil {
		return c.supervisor.Supervise(c, func(c *Call) error { return with.run(c, t.platform) })
	}
	err := with.run(c, t.platform)
	clear(buffers)
	*c = Call{buffers: buffers}
	spareCalls.Put(c)
	return flatten(err)
}

// spareCalls keeps a small handler in a loop from filling the processor's cache with garbage.
var spareCalls = sync.Pool{New: func() any { return new(Call) }}

func (with *implementation) run(c *Call, platform string) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = Errorf(pjrt.Internal, "panic: %v\n%s", cause, debug.Stack())
		}
		if err != nil {
			err = &Error{c.Target, err}
		}
	}()
	switch {
	case with.handler == nil:
		return c.frame.Forward(with.pointer)
	case platform == "cpu":
		return with.handler(c)
	case platform == "cuda":
		return runOnCUDA(c, with.handler)
	}
	return Errorf(pjrt.Unimplemented, "a handler on the host cannot reach the memory of a %s device; want a C handler", platform)
}

// Error is the failure of a handler.
type Error struct {
	Target string
	Err    error
}

func (e *Error) Error() string { return fmt.Sprintf("the custom call %q: %v", e.Target, e.Err) }

// Unwrap returns the handler's own error.
func (e *Error) Unwrap() error { return e.Err }

// flatten makes a handler's failure a status, in which the code is said only once.
func flatten(err error) error {
	failure, ok := err.(*Error)
	if !ok {
		return err
	}
	code, cause := pjrt.Unknown, failure.Err
	errors.As(cause, &code)
	if status, ok := cause.(*pjrt.Error); ok {
		cause = errors.New(status.Message)
	}
	return Errorf(code, "%v", &Error{failure.Target, cause})
}
