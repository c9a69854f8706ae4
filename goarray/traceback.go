package goarray

import (
	"fmt"
	"runtime"
	"strings"
)

// Frame is one call on a stack.
type Frame struct {
	Function, File string
	Line           int
}

// String writes the frame as "file:line (function)".
func (f Frame) String() string { return fmt.Sprintf("%s:%d (%s)", f.File, f.Line, f.Function) }

// Traceback is the stack that made something, innermost frame first. Many arrays
// share one, so it must not be changed. Nil is an unknown stack.
type Traceback struct{ Frames []Frame }

// String gives the innermost frame.
func (t *Traceback) String() string {
	if t == nil || len(t.Frames) == 0 {
		return "an unknown place"
	}
	return t.Frames[0].String()
}

// maxFrames bounds a traceback.
const maxFrames = 64

// CallerTraceback returns the stack of the goroutine, without this package's
// frames. It is the [ClientOptions.Traceback] for a Go program.
func CallerTraceback() *Traceback {
	var counters [maxFrames]uintptr
	frames := runtime.CallersFrames(counters[:runtime.Callers(1, counters[:])])
	own, more := frames.Next()
	prefix, t := strings.TrimSuffix(own.Function, "CallerTraceback"), new(Traceback)
	for more {
		var f runtime.Frame
		if f, more = frames.Next(); !strings.HasPrefix(f.Function, prefix) {
			t.Frames = append(t.Frames, Frame{f.Function, f.File, f.Line})
		}
	}
	return t
}

// origin returns where the caller is, if the client keeps that.
func (c *Client) origin() *Traceback {
	if c.traceback == nil {
		return nil
	}
	return c.traceback()
}

// Traceback returns where the array was made, or nil unless the client has a
// [ClientOptions.Traceback].
func (a *Array) Traceback() *Traceback { return a.origin }
