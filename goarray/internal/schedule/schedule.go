// Package schedule decides when a call may be handed to the plugin. It keeps four bounds:
//
//   - Slots. A plugin blocks, beyond interruption, when too many calls are queued on a device.
//     So a call holds a slot on each of its devices from its admission until it has run.
//   - Order. Calls on several devices are launched one at a time, so that every device
//     sees them in one order and their collectives meet.
//   - Backlog. A call that cannot be admitted at once waits in the background. Only so
//     many of each caller's may, so it cannot run far ahead of its devices.
//   - Overlap. On the CPU, a few calls may run beside a long one. See [Floor].
//
// It cannot deadlock: slots are taken in one order of the devices, and kept only by calls
// that wait for nothing but later slots or the plugin.
package schedule

import (
	"context"
	"slices"
	"sync"

	"golang.org/x/sync/semaphore"

	"goarray/goarray/internal/async"
)

// Scheduler has the state of one client's devices, which it knows by their indexes.
type Scheduler struct {
	capacity int64 // of each device, in slots
	slots    []*semaphore.Weighted
	backlogs []backlog
	floors   []Floor
	order    *semaphore.Weighted

	trying sync.Mutex // so that no try fails on slots that another is about to give back
	freed  async.Signal
}

// Open gives each device that many slots, and a backlog of as many calls for each caller.
func (s *Scheduler) Open(devices, capacity int) {
	s.capacity, s.order = int64(capacity), semaphore.NewWeighted(1)
	s.backlogs, s.floors = make([]backlog, devices), make([]Floor, devices)
	for i := range devices {
		s.slots = append(s.slots, semaphore.NewWeighted(s.capacity))
		s.backlogs[i].accounts = map[uint64]*account{}
	}
}

// Demand is what each call of one program needs.
type Demand struct {
	*Scheduler
	devices []int
	claims  []claim // in the order in which all calls take them
}

type claim struct {
	of    *semaphore.Weighted
	count int64
}

// Demand describes the calls on some devices. With idle, one starts only when they have no other.
func (s *Scheduler) Demand(devices []int, idle bool) *Demand {
	d, count := &Demand{Scheduler: s, devices: devices}, int64(1)
	if idle {
		count = s.capacity
	}
	for _, device := range slices.Sorted(slices.Values(devices)) {
		d.claims = append(d.claims, claim{s.slots[device], count})
	}
	if len(devices) > 1 {
		d.claims = append(d.claims, claim{s.order, 1})
	}
	return d
}

// Floors returns the floor of each device.
func (d *Demand) Floors() (floors []*Floor) {
	for _, device := range d.devices {
		floors = append(floors, &d.floors[device])
	}
	return floors
}

// TryAdmit admits a call if that takes no waiting. The caller launches it, and calls Leave.
func (d *Demand) TryAdmit() bool { return d.try(d.claims...) }

func (s *Scheduler) try(claims ...claim) bool {
	s.trying.Lock()
	defer s.trying.Unlock()
	for i, c := range claims {
		if !c.of.TryAcquire(c.count) {
			for _, c := range claims[:i] {
				c.of.Release(c.count)
			}
			return false
		}
	}
	return true
}

// Admit is TryAdmit that waits. A caller who can give up holds nothing meanwhile, and keeps
// no other call waiting: its poll may make one. Any other queues, and cannot be overtaken.
func (d *Demand) Admit(ctx context.Context) error {
	if async.Polls(ctx) || ctx.Done() != nil {
		return d.freed.Until(ctx, d.TryAdmit)
	}
	for _, c := range d.claims {
		_ = c.of.Acquire(ctx, c.count) // fails only with its context
	}
	return nil
}

// Leave ends an admission. The call keeps one slot on each of its last devices, as many
// as are running it, until Ended is called with that device's position.
func (d *Demand) Leave(running int) {
	if len(d.devices) > 1 {
		d.order.Release(1)
	}
	for i, device := range d.devices {
		if count := d.claims[0].count; i < len(d.devices)-running {
			d.slots[device].Release(count)
		} else if count > 1 {
			d.slots[device].Release(count - 1)
		}
	}
	d.freed.Notify()
}

// Ended gives back the slot that Leave kept.
func (d *Demand) Ended(position int) { d.release(claim{d.slots[d.devices[position]], 1}) }

func (s *Scheduler) release(c claim) {
	c.of.Release(c.count)
	s.freed.Notify()
}

// InOrder launches a call that takes no slots.
func (d *Demand) InOrder(launch func() error) error {
	if len(d.devices) > 1 {
		_ = d.order.Acquire(context.Background(), 1) // fails only with its context
		defer d.release(claim{d.order, 1})
	}
	return launch()
}

// TryIdle calls work if a device's queue has no call, and admits none meanwhile.
func (s *Scheduler) TryIdle(device int, work func()) bool {
	all := claim{s.slots[device], s.capacity}
	idle := s.try(all)
	if idle {
		defer s.release(all)
		work()
	}
	return idle
}

// WaitIdle waits until each of the devices has been seen with no call. It does not queue,
// which would hold up the calls that a running one needs.
func (d *Demand) WaitIdle(ctx context.Context) (err error) {
	for i := 0; i < len(d.devices) && err == nil; i++ {
		floor := &d.floors[d.devices[i]]
		if err = floor.ended.Until(ctx, floor.isEmpty); err == nil {
			err = d.freed.Until(ctx, func() bool { return d.TryIdle(d.devices[i], func() {}) })
		}
	}
	return err
}
