package exported

import (
	"fmt"

	"goarray/goarray"
)

// retold is an error whose text does not include that of its cause.
type retold struct {
	text  string
	cause error
}

func (r *retold) Error() string { return r.text }
func (r *retold) Unwrap() error { return r.cause }

func invalid(format string, args ...any) error {
	return &retold{fmt.Sprintf(format, args...), goarray.ErrInvalid}
}

func mistyped(format string, args ...any) error {
	return &retold{fmt.Sprintf(format, args...), goarray.ErrType}
}
