package computation

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"goarray/goarray"
)

// operation is work that the client gave to some devices.
type operation struct {
	name    string // of its span in a trace, if it has one
	program string
	metric  string // that times it, if any
	begin   time.Time
	devices []*goarray.Device
	work    []goarray.Completion
	ended   sync.Once
}

// operations is the work in flight, and the failures that no wait has returned yet.
type operations struct {
	mu       sync.Mutex
	running  map[*operation]struct{}
	failures map[*goarray.Device]*failure // the first on each device
}

// failure is shared by the devices of one operation, so that it is returned once.
type failure struct{ err error }

func (op *operation) isReady() bool {
	return !slices.ContainsFunc(op.work, func(w goarray.Completion) bool { return !w.IsReady() })
}

// outcome waits for all the work, whatever fails.
func (op *operation) outcome() (first error) {
	for _, w := range op.work {
		first = cmp.Or(first, w.Wait(context.Background()))
	}
	return first
}

func completionsOf(arrays []*goarray.Array) (work []goarray.Completion) {
	for _, a := range arrays {
		if completion, err := a.Completion(); err == nil { // or the runtime client has closed
			work = append(work, completion)
		}
	}
	return work
}

// trackArrays tracks the transfers that make some arrays.
func (c *Client) trackArrays(name string, arrays ...*goarray.Array) {
	for _, a := range arrays {
		// One that has ended needs no span, unless it failed.
		if ready, _ := a.IsReady(); !ready || a.Wait(context.Background()) != nil {
			c.track(&operation{name: name, begin: time.Now(), devices: a.Sharding().Devices(), work: completionsOf([]*goarray.Array{a})})
		}
	}
}

func (c *Client) track(op *operation) {
	if op.isReady() {
		c.finish(op)
		return
	}
	all := &c.operations
	all.mu.Lock()
	if all.running == nil {
		all.running = map[*operation]struct{}{}
	}
	all.running[op] = struct{}{}
	all.mu.Unlock()
	go func() {
		_ = op.outcome() // outside finish, where a waiter that can be interrupted must not queue
		c.finish(op)
	}()
}

// finish records an operation that has ended. Whoever sees the end first does so.
func (c *Client) finish(op *operation) {
	op.ended.Do(func() {
		err := op.outcome()
		if op.metric != "" {
			c.metrics.since(op.metric, op.begin)
		}
		c.traceOperation(op, err)
		all := &c.operations
		all.mu.Lock()
		defer all.mu.Unlock()
		delete(all.running, op)
		if err == nil {
			return
		}
		if all.failures == nil {
			all.failures = map[*goarray.Device]*failure{}
		}
		failed := &failure{err}
		for _, d := range op.devices {
			all.failures[d] = cmp.Or(all.failures[d], failed)
		}
	})
}

// WaitDeviceOps waits for the executions and transfers that this client has started on
// any of the devices. No device, or SPMDDevice, stands for all. Their metrics and spans
// are recorded when it returns.
//
// If any has failed since the last wait for those devices, it returns one such failure.
func (c *Client) WaitDeviceOps(ctx context.Context, devices ...string) (err error) {
	defer c.call("WaitDeviceOps", "wait for devices", &err)()
	var chosen []*goarray.Device
	for _, name := range devices {
		if name != SPMDDevice {
			d, err := c.localDevice(name)
			if err != nil {
				return err
			}
			chosen = append(chosen, d)
		}
	}
	if len(devices) == 0 || len(chosen) < len(devices) {
		chosen = c.local
	}
	all := &c.operations
	all.mu.Lock()
	running := slices.Collect(maps.Keys(all.running))
	all.mu.Unlock()
	for _, op := range running {
		if !slices.ContainsFunc(op.devices, func(d *goarray.Device) bool { return slices.Contains(chosen, d) }) {
			continue
		}
		for _, w := range op.work {
			// An error that is not the work's own is the reason why the wait was abandoned.
			if err := w.Wait(ctx); err != nil && (!w.IsReady() || !errors.Is(err, w.Wait(context.Background()))) {
				return err
			}
		}
		c.finish(op)
	}
	return all.takeFailure(chosen)
}

func (all *operations) takeFailure(devices []*goarray.Device) (first error) {
	all.mu.Lock()
	defer all.mu.Unlock()
	for _, d := range devices {
		if failed := all.failures[d]; failed != nil {
			first = cmp.Or(first, failed.err)
			maps.DeleteFunc(all.failures, func(_ *goarray.Device, other *failure) bool { return other == failed })
		}
	}
	return first
}
