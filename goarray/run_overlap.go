package goarray

// Independent calls on a CPU device overlap. The plugin would run them one after another, on one
// pool of threads, so a call that finds a long one in the device's queue steps aside: it waits in
// the background for its inputs, and runs in a lane, which has threads of its own. The device's
// [schedule.Floor] says when.
//
// Nothing else needs to know. The results are deferred shards until the run has ended, and the call
// holds its inputs until then, which keeps donations and raw writes from changing them.

import (
	"context"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"goarray/goarray/internal/hlo"
	"goarray/goarray/internal/kernels"
	"goarray/goarray/internal/quirks"
	"goarray/goarray/internal/schedule"
)

// maxDonatedAside bounds what a call that steps aside may donate, since a lane works on a copy.
const maxDonatedAside = 64 << 20

// laneRetry is how long a program stays in the queue after a lane has failed to load it.
const laneRetry = 10 * time.Second

// overlapPlan is what is decided once about a program's place on its devices' floors.
type overlapPlan struct {
	floors  []*schedule.Floor // by device; nil if calls do not overlap
	size    float64
	long    bool // by its size
	opaque  bool // it has the user's handlers, so it counts as long if it outlasts its launch
	movable bool // it may step aside
	ordered bool // its handlers have side effects, so its calls are launched in the order made
}

// planOverlap needs the ports.
func (e *Executable) planOverlap(m *hlo.Summary) (p overlapPlan) {
	if !e.client.hostAddressable {
		return p
	}
	p.floors, p.size = e.plan.demand.Floors(), quirks.Size(m)
	p.long = quirks.IsLong(p.size)
	p.opaque = slices.ContainsFunc(e.signature.CustomCalls, func(name string) bool {
		return e.client.handles(name) && !kernels.Serves(name) && !strings.HasPrefix(name, "lapack_")
	})
	if p.opaque {
		p.size = math.MaxFloat64
	}
	var donated int64
	for _, i := range e.donors {
		donated += deviceBytes(e.parameters[i].dtype, e.parameters[i].geometry.Padded)
	}
	p.ordered = p.opaque && !m.Pure && !e.spans()
	p.movable = len(e.everywhere) == 1 && !e.plan.dynamic && !p.ordered && donated <= maxDonatedAside
	return p
}

func (c *call) newTurn() *schedule.Turn {
	p := &c.plan.overlap
	return &schedule.Turn{Size: p.size, Long: p.long || p.opaque, Caller: c.by, Patient: !c.calls.inSomeLane.Load()}
}

// mayQueue reports whether a call whose inputs have buffers should go to the plugin now.
func (c *call) mayQueue() bool {
	p := &c.plan.overlap
	if !p.movable || c.turn != nil || !p.long && p.floors[0].IsClear() || c.calls.refusedByLane.Load() {
		return true
	}
	if last := p.floors[0].Last(); !last.IsDone() && slices.ContainsFunc(c.inputs, func(s *storage) bool { return s.ready == last }) {
		return true
	}
	if turn := c.newTurn(); p.long && p.floors[0].TryJoin(turn) {
		c.turn = turn
	}
	return c.turn != nil
}

// joinQueue tells the floors of a call that goes to the plugin, unless they know.
func (c *call) joinQueue() {
	if c.turn == nil {
		c.turn = c.newTurn()
		for _, f := range c.plan.overlap.floors {
			f.Join(c.turn)
		}
	}
}

// passTurn returns the call's turn, if it has one, for the caller to end.
func (c *call) passTurn() (turn *schedule.Turn) {
	turn, c.turn = c.turn, nil
	return turn
}

func (p *overlapPlan) end(turn *schedule.Turn) {
	if turn != nil {
		for _, f := range p.floors {
			f.End(turn)
		}
	}
}

// line takes a place among the calls that wait for the device, for one whose inputs are ready.
func (c *call) line() {
	c.turn, c.lined = c.newTurn(), true
	c.plan.overlap.floors[0].Line(c.turn)
}

// awaitTurn waits in the background until the call may go to the plugin, or else runs it aside.
func (c *call) awaitTurn() (ranAside bool, err error) {
	p, ctx := &c.plan.overlap, context.Background()
	if !p.movable {
		_ = c.after.Wait(ctx) // its failure is not this call's
		return false, nil
	}
	if !c.lined {
		if err := c.inputs.waitLaunched(ctx); err != nil || c.mayQueue() {
			return false, err
		}
		if err := c.inputs.wait(ctx); err != nil {
			return false, err
		}
		c.line()
	}
	if !p.floors[0].Wait(c.turn) {
		return false, nil
	}
	if ranAside, err = c.runAside(ctx); !ranAside {
		refused := &c.calls.refusedByLane
		refused.Store(true)
		time.AfterFunc(laneRetry, func() { refused.Store(false) })
		p.end(c.passTurn())
	}
	return ranAside, err
}

// runAside runs the call to its end in a lane. It reports false if it has no lane with the
// program, for lack of memory or threads perhaps. The device's queue is then still a way.
func (c *call) runAside(ctx context.Context) (ran bool, err error) {
	e := c.Executable
	lane, err := e.takeLane(ctx)
	if err != nil {
		return false, nil
	}
	defer e.client.calls.lanes.Put(lane)
	program, err := e.deserializeIn(lane)
	if err != nil {
		return false, nil
	}
	buffers, err := program.run(e, lane, c.inputs, nil)
	if err != nil {
		destroyAll(buffers)
		return true, e.client.explain(fmt.Errorf("run: %w", quirks.RestoreCode(err)))
	}
	for i, buffer := range buffers {
		c.setResult(i, 0, buffer, nil)
	}
	return true, nil
}
