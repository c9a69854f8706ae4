package goarray

import (
	"fmt"

	"goarray/goarray/internal/fault"
)

// The kinds of refusal, for [errors.Is].
var (
	// ErrInvalid is an argument whose value cannot work.
	ErrInvalid = fault.ErrInvalid
	// ErrType is a wrong element type, or arguments that do not fit a signature.
	ErrType = fault.ErrType
	// ErrDeleted is a use of something that was deleted or donated.
	ErrDeleted = fault.ErrDeleted
	// ErrCannotShare is a demand to share memory that can only be copied.
	ErrCannotShare = fault.ErrCannotShare
	// ErrClosed is a use of a client, or of anything it made, after Close.
	ErrClosed = fault.ErrClosed
)

// ArgumentError is the failure of a run that one of its arguments caused.
type ArgumentError struct {
	// Index is the argument's position.
	Index int
	Err   error

	donatedAs *int // the other position of an array that is passed twice
}

func argumentError(i int, err error) error { return &ArgumentError{Index: i, Err: err} }

func (e *ArgumentError) Error() string {
	return e.Describe("run", func(i int) string { return fmt.Sprint("argument ", i) })
}

// Unwrap returns Err.
func (e *ArgumentError) Unwrap() error { return e.Err }

// Describe is Error, for a caller that has its own names for the call and its arguments.
func (e *ArgumentError) Describe(call string, name func(index int) string) string {
	if e.donatedAs != nil {
		return fmt.Sprintf("%s: one array is donated as %s and also passed as %s; pass a clone as one of them", call, name(*e.donatedAs), name(e.Index))
	}
	return fmt.Sprintf("%s: %s: %v", call, name(e.Index), e.Err)
}
