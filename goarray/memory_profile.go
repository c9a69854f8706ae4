package goarray

import (
	"cmp"
	"fmt"
	"runtime"
	"strings"

	"goarray/goarray/internal/heap"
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

// caller returns where the caller is, if the client keeps that.
func (c *Client) caller() *Traceback {
	if c.traceback == nil {
		return nil
	}
	return c.traceback()
}

// Traceback returns where the array was made, or nil unless the client has a
// [ClientOptions.Traceback].
func (a *Array) Traceback() *Traceback { return a.madeAt }

// HeapProfile returns what [Device.MemoryStats] counts, in all memories, and the
// executables, as a gzipped pprof profile. Samples are grouped by traceback and
// size, and have the labels "kind", "device" and "memory". A shard counts once,
// however many arrays and views share it.
func (c *Client) HeapProfile() ([]byte, error) {
	type key struct {
		madeAt *Traceback
		size   int64
		kind   string
		memory *Memory
	}
	counts := map[key]int64{}
	for _, d := range c.devices {
		for _, m := range d.memories {
			for e := range m.ledger.All() {
				if !e.Borrowed {
					counts[key{e.MadeAt.Load(), e.Size, cmp.Or(e.Kind, "buffer"), m}]++
				}
			}
		}
	}
	for _, e := range c.LiveExecutables() {
		size, _ := e.CodeSize() // 0 if the plugin does not say
		counts[key{e.madeAt, size, "executable", nil}]++
	}
	var groups []heap.Group
	for k, count := range counts {
		g := heap.Group{Size: k.size, Count: count, Labels: map[string]string{"kind": k.kind}}
		if k.memory != nil {
			g.Labels["device"], g.Labels["memory"] = k.memory.device.String(), k.memory.kind
		}
		for _, f := range cmp.Or(k.madeAt, unknownCaller).Frames {
			g.Stack = append(g.Stack, heap.Frame(f))
		}
		groups = append(groups, g)
	}
	return heap.Profile(groups)
}

var unknownCaller = &Traceback{[]Frame{{Function: "unknown"}}}
