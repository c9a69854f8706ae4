package computation

import (
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"goarray/goarray/internal/fault"
	"goarray/goarray/internal/tensorfile"
)

// maxSpans bounds a trace's memory. Later spans are counted and dropped.
const maxSpans = 1 << 19

// span is a call on a thread, or with no thread, an operation on devices.
type span struct {
	name       string
	begin, end time.Time
	thread     int
	details    map[string]any
}

type tracer struct {
	on atomic.Bool

	mu      sync.Mutex // guards the fields below, and changes of on
	spans   []span
	dropped int
}

func (t *tracer) add(s span) {
	s.end = time.Now()
	t.mu.Lock()
	defer t.mu.Unlock()
	switch {
	case !t.on.Load():
	case len(t.spans) < maxSpans:
		t.spans = append(t.spans, s)
	default:
		t.dropped++
	}
}

// Span starts a span of the caller's own in the trace, if one is being recorded, and
// returns the function that ends it.
func (c *Client) Span(name string) (end func()) {
	if !c.tracer.on.Load() {
		return func() {}
	}
	s := span{name: name, thread: unix.Gettid(), begin: time.Now()}
	return sync.OnceFunc(func() { c.tracer.add(s) })
}

// Timed is Span, and also adds the span's length to the metric of that name, whether
// or not a trace is being recorded.
func (c *Client) Timed(name string) (end func() error) {
	endSpan, begin := c.Span(name), time.Now()
	return sync.OnceValue(func() error {
		endSpan()
		return c.metrics.AddSample(name, Seconds, time.Since(begin).Seconds())
	})
}

// call starts the span of one of the client's methods. Its end also puts op before an error.
func (c *Client) call(name, op string, err *error) (end func()) {
	endSpan := c.Span(name)
	return func() {
		endSpan()
		within(op, err)
	}
}

func (c *Client) traceOperation(op *operation, err error) {
	if op.name == "" || !c.tracer.on.Load() {
		return
	}
	names := c.namesOf(op.devices)
	place, details := SPMDDevice, map[string]any{"devices": fmt.Sprint(names)}
	if len(names) == 1 {
		place = names[0]
	}
	if op.program != "" {
		details["program"] = op.program
	}
	if err != nil {
		details["error"] = err.Error()
	}
	c.tracer.add(span{name: place + " " + op.name, begin: op.begin, details: details})
}

// StartTrace starts recording spans: one for each of the client's calls, and one for
// each operation, from its call until it has ended on its devices.
func (c *Client) StartTrace() error {
	t := &c.tracer
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.on.Swap(true) {
		return fault.Invalid("start trace: a trace is being recorded; stop it first")
	}
	return nil
}

// StopTrace writes the spans that have ended, in the Trace Event Format that Perfetto
// opens, and stops recording. If the file cannot be written, the recording goes on.
// An empty path discards it.
func (c *Client) StopTrace(path string) (err error) {
	defer within("stop trace", &err)
	t := &c.tracer
	t.mu.Lock()
	on, spans, dropped := t.on.Load(), slices.Clone(t.spans), t.dropped
	t.mu.Unlock()
	if !on {
		return fault.Invalid("no trace is being recorded; start one first")
	}
	if path != "" {
		text, err := json.Marshal(map[string]any{
			"traceEvents": traceEvents(spans, c.ProcessIndex()), "metadata": map[string]int{"dropped_spans": dropped},
		})
		if err == nil {
			err = tensorfile.WriteBytes(path, text)
		}
		if err != nil {
			return err
		}
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.on.Store(false)
	t.spans, t.dropped = nil, 0
	return nil
}

// event is one of the Trace Event Format, whose times are in microseconds.
type event struct {
	Name     string         `json:"name"`
	Phase    string         `json:"ph"`
	Category string         `json:"cat,omitempty"`
	Time     float64        `json:"ts"`
	Duration *float64       `json:"dur,omitempty"`
	Process  int            `json:"pid"`
	Thread   int            `json:"tid"`
	ID       int            `json:"id,omitempty"`
	Args     map[string]any `json:"args,omitempty"`
}

// traceEvents sorts spans and converts them. Those on a thread must nest, so one that
// does not, because goroutines took turns there, is written as asynchronous, as the
// operations are.
func traceEvents(spans []span, processIndex int) []event {
	slices.SortStableFunc(spans, func(a, b span) int { return cmp.Or(a.begin.Compare(b.begin), b.end.Compare(a.end)) })
	micros := func(d time.Duration) float64 { return float64(d) / 1e3 }
	pid := os.Getpid()
	events := []event{{Name: "process_name", Phase: "M", Process: pid, Args: map[string]any{"name": fmt.Sprint("goarray process ", processIndex)}}}
	open := map[int][]time.Time{} // the ends of the spans that each thread is in, outermost first
	for i, s := range spans {
		e := event{Name: s.name, Category: "goarray", Time: micros(s.begin.Sub(spans[0].begin)), Process: pid, Thread: s.thread, Args: s.details}
		ends := open[s.thread]
		for len(ends) > 0 && !ends[len(ends)-1].After(s.begin) {
			ends = ends[:len(ends)-1]
		}
		if s.thread != 0 && (len(ends) == 0 || !s.end.After(ends[len(ends)-1])) {
			duration := micros(s.end.Sub(s.begin))
			e.Phase, e.Duration = "X", &duration
			events, open[s.thread] = append(events, e), append(ends, s.end)
			continue
		}
		e.Phase, e.ID, e.Thread = "b", i+1, pid
		events = append(events, e)
		e.Phase, e.Time, e.Args = "e", micros(s.end.Sub(spans[0].begin)), nil
		events = append(events, e)
	}
	return events
}
