// Package fault makes the errors that all of the runtime's packages return.
package fault

import (
	"errors"
	"fmt"

	"goarray/pjrt"
)

// The kinds of refusal, which package goarray exports and describes.
var (
	ErrInvalid     = errors.New("goarray: invalid argument")
	ErrType        = errors.New("goarray: wrong type")
	ErrDeleted     = errors.New("goarray: deleted")
	ErrCannotShare = errors.New("goarray: cannot share")
	ErrClosed      = errors.New("goarray: client closed")
)

// Refusal is an error that matches Kind, and has only the text of Cause.
type Refusal struct{ Kind, Cause error }

func (r *Refusal) Error() string   { return r.Cause.Error() }
func (r *Refusal) Unwrap() []error { return []error{r.Kind, r.Cause} }

// Refuse is fmt.Errorf for an error that also matches kind.
func Refuse(kind error, format string, args ...any) error {
	return &Refusal{kind, fmt.Errorf(format, args...)}
}

// Invalid refuses a value that cannot work.
func Invalid(format string, args ...any) error { return Refuse(ErrInvalid, format, args...) }

// Mistyped refuses an element type, or arguments that do not fit a signature.
func Mistyped(format string, args ...any) error { return Refuse(ErrType, format, args...) }

// Status makes an error of the runtime's that callers treat like a plugin's.
func Status(code pjrt.Code, format string, args ...any) error {
	return &pjrt.Error{Code: code, Message: fmt.Sprintf(format, args...)}
}

// Explain puts what was being done before an error's message, behind its code. Nil stays nil.
func Explain(err error, format string, args ...any) error {
	doing := fmt.Sprintf(format, args...)
	if e, ok := err.(*pjrt.Error); ok {
		return Status(e.Code, "%s: %s", doing, e.Message)
	} else if err == nil {
		return nil
	}
	return fmt.Errorf("%s: %w", doing, err)
}
