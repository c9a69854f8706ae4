package goarray

import (
	"context"
	"fmt"
	"maps"
	"runtime/debug"
	"slices"

	"goarray/goarray/ffi"
	"goarray/goarray/internal/fault"
	"goarray/pjrt"
)

// The custom calls (api_version = 4) by which a program reaches its [HostCallbacks].
// Their names and attributes are part of every stored program that has one.
const (
	// CallbackTarget calls the function whose index in the table is the attribute
	// index, a ui64.
	CallbackTarget = "goarray_callback"
	// SendTarget stands for a send to the host, on the i64 attribute channel. It takes
	// a value and a token, and returns a token.
	SendTarget = "goarray_send"
	// ReceiveTarget stands for a recv from the host, on the i64 attribute channel. It
	// takes a token, and returns a value and a token.
	ReceiveTarget = "goarray_recv"
)

const jaxGPUCallback = "xla_ffi_python_gpu_callback"

func init() {
	for name, handler := range map[string]func(*supervisor, *ffi.Call) error{
		CallbackTarget: (*supervisor).callFunction, SendTarget: (*supervisor).callSend, ReceiveTarget: (*supervisor).callReceive,
		// JAX's callbacks have the same form.
		"xla_ffi_python_cpu_callback": (*supervisor).callFunction, jaxGPUCallback: (*supervisor).callFunction,
	} {
		_ = ffi.RegisterReentrant(name, func(call *ffi.Call) error { // fails only for a bad name
			s, ok := call.Supervisor().(*supervisor)
			if !ok || s.table == nil {
				return fault.Status(pjrt.FailedPrecondition, "the program calls the host, and its executable has no host callbacks; pass them when compiling or loading it")
			}
			return handler(s, call)
		})
	}
}

// HostCallbacks are the functions that a running program calls. The program holds only
// their indexes and channels, so a stored one can be given other functions.
//
// They may be called on any thread, and on several at once. They may block, use arrays
// and run programs. The first error or panic fails the run, and ends their context.
type HostCallbacks struct {
	// Functions serve [CallbackTarget].
	Functions []ffi.Handler
	// Send and Receive serve transfers with the host, by channel.
	Send    map[int64]SendFunc
	Receive map[int64]ReceiveFunc
	// OverChannels have channels of their own.
	OverChannels []ChannelCallback
	// Done, if set, is called when no function will be called again: after the executable's
	// deletion and its last run. It is not called for a table that was refused.
	Done func()
}

// SetHostCallbacks gives the executable the table for its later runs. It can be called
// once, and the table lives as long as the executable.
//
// A run of a program with callbacks waits for its arguments, and returns when the program
// has ended. If its context ends first, no further callback is called.
func (e *Executable) SetHostCallbacks(h HostCallbacks) error {
	const op = "host callbacks"
	table := &HostCallbacks{Functions: slices.Clone(h.Functions), Send: map[int64]SendFunc{}, Receive: map[int64]ReceiveFunc{}, Done: h.Done}
	maps.Copy(table.Send, h.Send)
	maps.Copy(table.Receive, h.Receive)
	if i := slices.IndexFunc(h.Functions, func(f ffi.Handler) bool { return f == nil }); i >= 0 {
		return fault.Invalid("%s: function %d is nil", op, i)
	}
	for channel, f := range h.Send {
		if f == nil {
			return fault.Invalid("%s: the send function of channel %d is nil", op, channel)
		}
	}
	for channel, f := range h.Receive {
		if f == nil {
			return fault.Invalid("%s: the receive function of channel %d is nil", op, channel)
		}
	}
	for _, c := range h.OverChannels {
		if err := c.addTo(table); err != nil {
			return fmt.Errorf("%s: %w", op, err)
		}
	}
	if err := e.enter(op); err != nil {
		return err
	}
	defer e.release()
	if !e.owner().calls.table.CompareAndSwap(nil, table) {
		return fault.Invalid("%s: the executable already has them; deserialize it again for other functions", op)
	}
	return nil
}

func (h *HostCallbacks) hasChannels() bool { return h != nil && len(h.Send)+len(h.Receive) > 0 }

func (s *supervisor) callFunction(call *ffi.Call) error {
	index, err := ffi.Attr[uint64](call, "index")
	if err != nil {
		return err
	}
	if index >= uint64(len(s.table.Functions)) {
		return fault.Status(pjrt.OutOfRange, "the program calls host callback %d, and its executable has %d; pass all of them, in order",
			index, len(s.table.Functions))
	}
	if err := s.table.Functions[index](call); err != nil {
		return err
	}
	return normalizeResults(s.ctx, call.Results)
}

// supervisorKey finds a run in the context of its send and receive functions.
type supervisorKey struct{}

func (s *supervisor) transferContext() context.Context {
	return context.WithValue(s.ctx, supervisorKey{}, s)
}

// contain turns a panic into an error.
func contain(work func() error) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fault.Status(pjrt.Internal, "panic: %v\n%s", cause, debug.Stack())
		}
	}()
	return work()
}
