package goarray

import "context"

// Caller says who makes a call. It is asked on the calling goroutine, and only about a call
// that is long or cannot start at once.
type Caller interface {
	// ID tells one caller from another, and 0 is nobody in particular. A caller's calls of
	// like size run one at a time on the CPU, and it has its own bound on the calls that wait.
	ID() uint64
	// Impatient is true of an event loop, which may have thousands of calls waiting before one blocks.
	Impatient() bool
}

// CallerID is the [Caller] with that ID, which is not impatient.
type CallerID uint64

// ID implements [Caller].
func (id CallerID) ID() uint64 { return uint64(id) }

// Impatient implements [Caller].
func (CallerID) Impatient() bool { return false }

type callerKey struct{}

// WithCaller returns a context whose calls are made by that caller. Without one, each call
// may overlap any other that it does not depend on.
func WithCaller(parent context.Context, by Caller) context.Context {
	return context.WithValue(parent, callerKey{}, by)
}

func callerOf(ctx context.Context) Caller {
	if by, known := ctx.Value(callerKey{}).(Caller); known {
		return by
	}
	return CallerID(0)
}
