package goarray

// A call whose result becomes the value of its first argument. Readers wait for the array's lock from
// the donation to the end of the launch, which never waits for a program, so none finds it donated.

import (
	"context"
	"errors"
	"slices"

	"goarray/goarray/internal/fault"
)

var errOvertaken = errors.New("the array has had another value since the call bound it")

// update is the state of one attempt at [Executable.Update].
type update struct {
	target *Array
	seen   shardList // the target's before the call bound it; without references
	locked bool
}

// Update runs a program of one result, and makes that the value of its first argument.
// The program must donate that parameter and no other, and must not call the host. The array must
// lie as the parameter and the result do, row-major.
//
// The memory is overwritten if nothing else refers to it. Clones, views and running work keep the old
// values. Other goroutines find the old values or the new, and concurrent updates take effect one after
// another. An error leaves the array as it was; a failure after the launch is carried by the array.
func (e *Executable) Update(ctx context.Context, args ...Value) error {
	const op = "update"
	if err := e.enter(op); err != nil {
		return err
	}
	defer e.release()
	if len(e.results) != 1 || len(e.donors) != 1 || e.donors[0] != 0 || e.plan.maximal || e.plan.dynamic || e.isSupervised(ctx) {
		return fault.Invalid("%s: want a program that donates only its first parameter, has one result of a fixed shape, and does not call the host", op)
	}
	if _, err := e.check(ctx, args); err != nil {
		return err
	}
	a, _ := args[0].(*Array)
	if a == nil {
		return fault.Invalid("%s: the first argument is host data; want an Array", op)
	}
	for _, p := range []*port{&e.parameters[0], &e.results[0]} {
		if a.dtype != p.dtype || !slices.Equal(a.geometry.Shape, p.geometry.Shape) || !a.identical(p.spec) || a.order != nil || p.order != nil {
			return fault.Invalid("%s: got %s, and the program has %s on %s; want the same, row-major", op, a, p.typeString(), p.sharding)
		}
	}
	for i, arg := range args[1:] {
		if operand, _ := arg.(*Array); operand != nil {
			if ready, _ := operand.IsReady(); ready {
				if err := operand.Wait(ctx); err != nil {
					return argumentError(i+1, err)
				}
			}
		}
	}
	for {
		if err := e.tryUpdate(ctx, a, args); !errors.Is(err, errOvertaken) {
			return e.client.explain(err)
		}
	}
}

func (e *Executable) tryUpdate(ctx context.Context, a *Array, args []Value) (err error) {
	a.mu.Lock()
	u := &update{target: a, seen: slices.Clone(a.shards)}
	a.mu.Unlock()
	var results []*Array
	defer func() { u.end(results) }()
	c, caller := e.newCall(), e.client.caller()
	c.update, c.supervised, c.caller = u, false, caller
	if results, _, err = c.launchWith(ctx, args, a.committed); err == nil {
		results[0].shards.noteMadeAt(caller)
	}
	return err
}

// begin locks the target. If the launch succeeds, the donation owns the references to its old shards.
func (u *update) begin() (donation, error) {
	a := u.target
	a.mu.Lock()
	defer func() {
		if !u.locked {
			a.mu.Unlock()
		}
	}()
	if a.state != stateLive {
		return donation{}, a.goneLocked("update")
	}
	if !slices.Equal(a.shards, u.seen) {
		return donation{}, errOvertaken
	}
	u.locked = true
	return donation{shards: u.seen}, nil
}

// end gives the target the shards of the result, if there is one, and unlocks it.
func (u *update) end(results []*Array) {
	if !u.locked {
		return
	}
	a := u.target
	var stale *hostCopy
	isLost := results == nil && !u.seen.intact()
	if isLost {
		a.state = stateDonating
	} else if results != nil {
		a.shards, stale, a.host = results[0].shards, a.host, nil
	}
	a.mu.Unlock()
	stale.release()
	if isLost {
		a.end(stateDonated)
	}
}
