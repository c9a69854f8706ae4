package goarray

// The one way to make an array of shards, and the one way to get at them.

import (
	"goarray/goarray/internal/fault"
)

// build makes an array, with its axes stored in that order, from the shards that fill puts in
// the list: one for each device of this process. If fill fails, those that it has put there are freed.
func build(op string, s spec, order axisOrder, committed bool, fill func(shardList) error) (*Array, error) {
	if order != nil {
		if err := s.sharding.checkAddressable(op); err != nil {
			return nil, err
		}
	}
	c := s.client()
	if err := c.enter(op); err != nil {
		return nil, err
	}
	defer c.release()
	a := (&Array{order: order}).blank(s, committed)
	if err := fill(a.shards); err != nil {
		a.shards.release()
		return nil, c.explain(err)
	}
	if err := c.publish(op, c.caller(), a); err != nil {
		return nil, err
	}
	return a, nil
}

// blank sets up a new array, whose shards the caller fills before it publishes it.
func (a *Array) blank(s spec, committed bool) *Array {
	a.spec, a.committed = s, committed
	if n := len(s.sharding.addressable()); n == 1 {
		a.shards = a.single[:]
	} else {
		a.shards = make(shardList, n)
	}
	return a
}

// publish makes arrays known to their client. If that has closed meanwhile, it
// frees their shards and fails.
func (c *Client) publish(op string, madeAt *Traceback, arrays ...*Array) error {
	for _, a := range arrays {
		a.madeAt = madeAt
		a.shards.noteMadeAt(madeAt)
	}
	c.mu.Lock()
	if c.closed.Load() {
		c.mu.Unlock()
		for _, a := range arrays {
			a.shards.release()
		}
		return errClosed(op)
	}
	for _, a := range arrays {
		if a.next = c.arrays; a.next != nil {
			a.next.prev = a
		}
		c.arrays = a
	}
	c.mu.Unlock()
	c.counters.arrays.Add(int64(len(arrays)))
	return nil
}

func (l shardList) noteMadeAt(madeAt *Traceback) {
	for _, s := range l {
		if madeAt != nil && s.MadeAt.Load() == nil {
			s.MadeAt.Store(madeAt)
		}
	}
}

func (c *Client) forget(a *Array) {
	c.mu.Lock()
	if a.prev == nil {
		c.arrays = a.next
	} else {
		a.prev.next = a.next
	}
	if a.next != nil {
		a.next.prev = a.prev
	}
	a.prev, a.next = nil, nil
	c.mu.Unlock()
	c.counters.arrays.Add(-1)
}

// access says which shards a caller wants of an array.
type access uint8

const (
	wholeShards  access = iota // row-major, and one for every device, of whichever process
	localShards                // row-major, and those of this process
	storedShards               // those of this process, in the array's own order
)

// acquire appends a reference to each shard to a list, which the caller releases.
func (a *Array) acquire(op string, how access, to shardList) (shardList, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.acquireLocked(op, how, to)
}

func (a *Array) acquireLocked(op string, how access, to shardList) (shardList, error) {
	switch {
	case a.state != stateLive:
		return to, a.goneLocked(op)
	case how == wholeShards && a.sharding.local != nil:
		return a.acquireReplicasLocked(op, to)
	case how != storedShards && a.order != nil:
		copies := make(shardList, len(a.shards))
		if err := a.reorder(a.shards, a.order, nil, copies); err != nil {
			copies.release()
			return to, err
		}
		return append(to, copies...), nil
	}
	if len(a.shards) == 1 && a.shards[0].block != nil {
		if err := a.ensureBuffer(a.shards[0]); err != nil {
			return to, err
		}
	}
	for _, s := range a.shards {
		to = append(to, s.retain())
	}
	return to, nil
}

// firstShard returns a reference to the values of an array that views in place. They are only for
// the host to read, since the shard may have no buffer.
func (a *Array) firstShard(op string) (*storage, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.state == stateLive && a.sharding.local == nil {
		return a.shards[0].retain(), nil
	}
	shards, err := a.acquireLocked(op, wholeShards, nil)
	if err != nil {
		return nil, err
	}
	defer shards.release()
	return shards[0].retain(), nil
}

func (a *Array) goneLocked(op string) error {
	switch a.state {
	case stateClosed:
		return errClosed(op)
	case stateDeleted:
		return fault.Refuse(ErrDeleted, "%s: the array %s has been deleted", op, a.typeString())
	}
	where := ""
	if a.donor != nil {
		where = " at " + a.donor.String()
	}
	return fault.Refuse(ErrDeleted, "%s: the array %s has been deleted by donating it%s; use the result of that call, or donate a clone",
		op, a.typeString(), where)
}
