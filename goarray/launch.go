package goarray

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"

	"goarray/pjrt"
)

// call is the state of one launch. Its slices are used again by later ones.
type call struct {
	*Executable
	launch     *pjrt.Launch
	inputs     shardList  // parameter-major
	outputs    shardList  // result-major; a reference of the call's own to each
	donations  []donation // one for each donor; that of a Host is empty
	inlets     []inlet    // by parameter
	unlisted   shardList  // without references
	keep       []int64    // donated parameters whose memory the program must not take
	caller     *Traceback
	supervised bool // see supervised.go
	admitted   bool // whether it holds places on its devices
	backlogged bool // whether it holds a ticket of the first one's backlog
	running    int  // how many of the last devices may still be running it
}

func (e *Executable) newCall() *call {
	if c := e.spare.Swap(nil); c != nil {
		return c
	}
	n := len(e.devices)
	return &call{
		Executable: e, launch: e.newLaunch(),
		inlets: make([]inlet, len(e.parameters)),
		inputs: make(shardList, n*len(e.parameters)), outputs: make(shardList, n*len(e.results)),
	}
}

// of returns the shards of one parameter or result.
func (c *call) of(list shardList, i int) shardList {
	n := len(c.devices)
	return list[i*n : (i+1)*n]
}

// start runs e for a caller who holds a reference to it. With queue, it waits while
// the backlog is full; a call that is part of another must not.
func (e *Executable) start(ctx context.Context, args []Value, queue bool) ([]*Array, Completion, error) {
	committed, err := e.check(ctx, args)
	if err != nil {
		return nil, Completion{}, err
	}
	c := e.newCall()
	origin := e.client.origin() // before a callback can note another
	c.supervised, c.caller = e.isSupervised(ctx), origin
	var results []*Array
	if err = c.prepare(ctx, args, queue); err == nil {
		results, err = c.blankResults(committed || e.placed)
	}
	if err != nil {
		c.finish(true)
		return nil, Completion{}, e.client.explain(err)
	}
	var ran *future
	if c.supervised {
		err = c.executeSupervised(ctx)
	} else if e.blocking || e.uneven || !c.admitted {
		ran, err = c.executeInBackground(results)
	} else {
		ran, err = c.execute()
		c.finish(err != nil)
	}
	if err != nil {
		for _, a := range results {
			a.shards.release()
		}
		return nil, Completion{}, e.client.explain(err)
	}
	if err := e.client.publish("run", origin, results...); err != nil {
		return nil, Completion{}, err
	}
	return results, Completion{ran: ran}, nil
}

// prepare does all that can wait or be refused. Donations come last, so that no
// other goroutine sees an array as donated while the call may still be abandoned.
func (c *call) prepare(ctx context.Context, args []Value, queue bool) error {
	for i, arg := range args {
		p, shards := &c.parameters[i], c.of(c.inputs, i)
		if err := p.guard(ctx, arg); err != nil {
			return argumentError(i, err)
		}
		if h, ok := arg.(*Host); ok && p.inlet && !c.supervised {
			if shards[0] = c.inlets[i].fill(p, h); shards[0] != nil {
				continue
			}
		}
		if err := p.bind(ctx, arg, shards); err != nil {
			return argumentError(i, err)
		}
	}
	if c.supervised {
		if err := c.inputs.wait(ctx); err != nil {
			return err
		}
	} else if c.spans() {
		if err := c.admitInOrder(ctx); err != nil {
			return err
		}
	} else if !c.tryAdmission() {
		if err := c.failedInput(); err != nil {
			return err
		}
		// The caller may be the one to fill held inputs.
		if queue && !c.inputs.isHeld() && ctx.Value(promiseKey{}) == nil {
			if err := c.devices[0].backlog.acquire(ctx); err != nil {
				return err
			}
			c.backlogged = true
		}
	}
	return c.beginDonations(args)
}

// beginDonations takes the donated arrays. Memory that the results are likely to
// take over stops counting, so that it does not count twice.
func (c *call) beginDonations(args []Value) error {
	for _, i := range c.donors {
		var d donation
		if a, ok := args[i].(*Array); ok {
			var err error
			if d, err = a.beginDonation(c.caller); err != nil {
				return argumentError(i, err)
			}
		}
		c.donations = append(c.donations, d)
		if shards := c.of(c.inputs, i); !shards.isLaunched() || soleUser(shards, d.shards) {
			for _, s := range shards {
				c.unlist(s)
			}
		}
	}
	return nil
}

// unlist stops counting a shard until the call finishes.
func (c *call) unlist(s *storage) {
	if s.launched.isDone() && s.backing != nil {
		s = s.backing
	}
	if s.memory.ledger.remove(&s.entry) {
		c.unlisted = append(c.unlisted, s)
	}
}

// soleUser reports whether nothing but a call and its donated array can reach
// the shards. Nothing can come to reach them later, since the array is gone.
func soleUser(shards, donated shardList) bool {
	for i, s := range shards {
		users := int32(1)
		if i < len(donated) && donated[i] == s {
			users++
		}
		if !s.onlyUsers(users) {
			return false
		}
	}
	return true
}

// sharedDonors appends the donated parameters whose memory something else can reach.
func (c *call) sharedDonors(list []int64) []int64 {
	for k, i := range c.donors {
		if !soleUser(c.of(c.inputs, i), c.donations[k].shards) {
			list = append(list, int64(i))
		}
	}
	return list
}

// blankResults allocates the arrays together, and their storage likewise.
func (c *call) blankResults(committed bool) ([]*Array, error) {
	records := make([]storage, len(c.outputs))
	for i := range c.results {
		p, outputs := &c.results[i], c.of(c.outputs, i)
		for device, memory := range p.sharding.addressable() {
			outputs[device] = records[i*len(outputs)+device].init(memory, p.dtype, p.region(device).Extent, exclusive)
			if err := outputs[device].list(); err != nil {
				return nil, fmt.Errorf("run: result %d: %w", i, err)
			}
		}
	}
	results, arrays := make([]*Array, len(c.results)), make([]Array, len(c.results))
	for i := range c.results {
		results[i] = arrays[i].blank(c.results[i].spec, committed)
		results[i].order = c.results[i].order
		for device, s := range c.of(c.outputs, i) {
			results[i].shards[device] = s.retain()
		}
	}
	return results, nil
}

// execute launches a prepared call whose inputs have buffers.
func (c *call) execute() (ran *future, err error) {
	for i := range c.parameters {
		for device, s := range c.of(c.inputs, i) {
			c.launch.SetArgument(device, i, s.buffer)
		}
	}
	c.keep = c.sharedDonors(c.keep)
	if c.inTurn != nil {
		err = c.launch.ExecuteEach(c.inTurn, c.keep)
	} else {
		err = c.launch.Execute(c.keep)
	}
	if err != nil {
		return nil, fmt.Errorf("run: %w", restoreCode(err))
	}
	ran = c.follow()
	for i := range c.results {
		for device, s := range c.of(c.outputs, i) {
			s.buffer, s.ready = c.launch.Result(device, i), ran
		}
	}
	return ran, nil
}

// follow returns the end of the launched program on all devices, which then frees
// the call's places in their queues. A program that has already run, as small
// ones have, costs no callback.
func (c *call) follow() *future {
	first := 0
	for first < len(c.devices) && c.launch.TakeIfDone(first) {
		first++
	}
	if first == len(c.devices) {
		return nil
	}
	c.running = len(c.devices) - first
	e, ran, borrowed := c.Executable, newFuture(), c.inputs.holdLoans()
	var left atomic.Int32
	var failed sync.Once
	var failure error
	left.Store(int32(len(e.devices) - first))
	e.refs.Add(1)
	for i, d := range e.devices[first:] {
		e.client.watch(c.launch.Done(first+i), func(err error) {
			d.places.Release(1)
			if err != nil {
				failed.Do(func() { failure = fmt.Errorf("run: %w", err) })
			}
			if left.Add(-1) == 0 {
				borrowed.release()
				ran.complete(failure)
				e.release()
			}
		})
	}
	return ran
}

// finish lets go of all that the call holds, and keeps it for reuse. If the caller
// is to get an error, it gives the donated arrays back.
func (c *call) finish(refused bool) {
	c.leaveAdmission()
	if c.backlogged {
		c.devices[0].backlog.release()
	}
	for _, d := range c.donations {
		switch {
		case d.array == nil:
		case refused:
			d.undo()
		default:
			d.commit()
		}
	}
	c.inputs.release()
	c.outputs.release()
	for _, s := range c.unlisted {
		if !s.launched.isDone() || s.backing == nil {
			s.relist()
		}
	}
	clear(c.unlisted)
	c.unlisted = c.unlisted[:0]
	clear(c.inputs)
	clear(c.outputs)
	clear(c.donations)
	if c.running > 0 {
		c.closeInlets()
	}
	c.donations, c.keep, c.backlogged, c.running = c.donations[:0], c.keep[:0], false, 0
	c.spare.Swap(c).closeInlets()
}

func (c *call) closeInlets() {
	if c != nil {
		for i := range c.inlets {
			c.inlets[i].close()
		}
	}
}
