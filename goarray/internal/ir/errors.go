package ir

import (
	"errors"
	"fmt"
	"strings"
)

var (
	// ErrInvalid marks input that is not a well-formed program.
	ErrInvalid = errors.New("invalid program")
	// ErrUnsupported marks a well-formed program that cannot be run.
	ErrUnsupported = errors.New("unsupported program")
)

const (
	// MaxNesting bounds the recursion of every reader.
	MaxNesting = 256
	// MaxRank is far above any real rank. It bounds the work that each use of a shared type can cause.
	MaxRank = 256
)

// Invalid returns an [ErrInvalid] with a cause.
func Invalid(format string, args ...any) error {
	return fmt.Errorf("%w: %s", ErrInvalid, fmt.Sprintf(format, args...))
}

// Unsupported returns an [ErrUnsupported] with a cause.
func Unsupported(format string, args ...any) error {
	return fmt.Errorf("%w: %s", ErrUnsupported, fmt.Sprintf(format, args...))
}

// Errorf returns an error of the given kind that starts with where op is, if that is known.
func (op *Op) Errorf(kind error, format string, args ...any) error {
	if at, ok := op.Location.(fmt.Stringer); ok {
		return fmt.Errorf("%w: %s: %s", kind, at, fmt.Sprintf(format, args...))
	}
	return fmt.Errorf("%w: %s", kind, fmt.Sprintf(format, args...))
}

// Abridge makes a piece of the input fit for a message.
func Abridge(s string) string {
	const limit = 120
	if len(s) > limit {
		s = s[:limit] + "..."
	}
	return strings.ToValidUTF8(s, "?")
}
