// Package stopwatch times the steps of a running program, by the markers that [hlo.Mark] puts
// between them. A marker ends the time of one step, and starts that of another.
package stopwatch

import (
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"goarray/goarray/internal/fault"
	"goarray/goarray/internal/hlo"
	"goarray/pjrt"
)

// target is the markers' custom call. Its handler bypasses package ffi, whose work for each
// call would be most of the time of a short step.
const target = "goarray_profile_marker"

var (
	handler   = sync.OnceValues(func() (pjrt.Handler, error) { return pjrt.NewHandler(onMarker) })
	installed sync.Map // from a plugin to a function that gives it the handler, once
	watches   sync.Map // by id
	lastID    atomic.Int32
	epoch     = time.Now()
)

// Install gives a CPU plugin the markers' handler.
func Install(plugin *pjrt.Plugin) error {
	install, _ := installed.LoadOrStore(plugin, sync.OnceValue(func() error {
		h, err := handler()
		if err != nil {
			return err
		}
		return plugin.RegisterHandler(target, "Host", h)
	}))
	return install.(func() error)()
}

// Watch times one marked program, one run at a time.
type Watch struct {
	id      int32
	devices int

	mu     sync.Mutex
	steps  int
	clocks map[int]*clock // by device
}

// clock is what one device has done in this run.
type clock struct {
	step    int
	since   time.Duration
	tallies []tally
}

type tally struct {
	time      time.Duration
	intervals int64 // each has the time of one marker in it
	runs      int64
}

// Reading is what one step took in one run.
type Reading struct {
	Time time.Duration // the mean of the devices
	Runs int64         // on the device that ran it most often
}

// New returns a watch for a program on that many devices. The caller closes it.
func New(devices int) *Watch {
	w := &Watch{id: lastID.Add(1), devices: devices, clocks: map[int]*clock{}}
	watches.Store(w.id, w)
	return w
}

// Close stops a run on one device at its next marker. One on several goes on, since
// a device that stopped would leave the others in a collective.
func (w *Watch) Close() { watches.Delete(w.id) }

// Mark is [hlo.Mark], with markers that report to w.
func (w *Watch) Mark(executable []byte) ([]byte, []hlo.Step) {
	marked, steps := hlo.Mark(executable, target, func(step int, resumed bool) string {
		at := int64(w.id)<<32 | int64(step)<<1
		if resumed {
			at |= 1
		}
		return fmt.Sprintf("{at = %d : i64, stops = %t}", at, w.devices == 1)
	})
	w.mu.Lock()
	defer w.mu.Unlock()
	w.steps = len(steps)
	return marked, steps
}

func onMarker(frame *pjrt.CallFrame) (err error) {
	now := time.Since(epoch)
	value, _ := frame.Attributes().Get("at")
	at, _ := value.(int64)
	found, open := watches.Load(int32(at >> 32))
	if !open {
		if stops, _ := frame.Attributes().Get("stops"); stops == true {
			return fault.Status(pjrt.Cancelled, "the profile was abandoned")
		}
		return nil
	}
	w, device := found.(*Watch), 0
	if w.devices > 1 {
		if device, err = frame.DeviceOrdinal(); err != nil {
			return err
		}
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	c := w.clocks[device]
	if c == nil {
		c = &clock{step: hlo.Outside, tallies: make([]tally, w.steps)}
		w.clocks[device] = c
	}
	ended := &c.tallies[c.step]
	ended.time += now - c.since
	ended.intervals++
	if c.step = int(uint32(at) >> 1); at&1 == 0 {
		c.tallies[c.step].runs++
	}
	c.since = time.Since(epoch)
	return nil
}

// Take returns the readings of the run that has ended, by step and less the markers' own
// time, and makes ready for the next.
func (w *Watch) Take() []Reading {
	w.mu.Lock()
	defer w.mu.Unlock()
	readings := make([]Reading, w.steps)
	for _, c := range w.clocks {
		blank := c.tallies[hlo.Blank]
		marker := float64(blank.time) / float64(max(blank.intervals, 1))
		for step, t := range c.tallies {
			readings[step].Time += max(t.time-time.Duration(marker*float64(t.intervals)), 0) / time.Duration(w.devices)
			readings[step].Runs = max(readings[step].Runs, t.runs)
		}
	}
	clear(w.clocks)
	return readings
}
