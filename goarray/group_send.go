package goarray

// Sending single-device arrays to other processes, by key or by descriptor. No
// call here waits for the other end; its context bounds the transfers themselves.

import (
	"context"
	"fmt"

	"goarray/goarray/group"
	"goarray/goarray/internal/async"
	"goarray/goarray/internal/fault"
	"goarray/goarray/internal/mailbox"
	"goarray/pjrt"
)

// link is one end of one transfer.
type link struct {
	spec
	message group.Message // without its data
	peer    *Device       // nil for a descriptor
	key     int64
}

// keyedLink checks the other end of the i-th transfer of a call.
func (c *Client) keyedLink(op string, i int, s spec, peer *Device, key int64, sending bool) (link, error) {
	role, from, to := "source", peer, s.sharding.memories[0].device
	if sending {
		role, from, to = "destination", to, from
	}
	if peer == nil || peer.client != c {
		return link{}, fault.Invalid("%s: the %s of array %d is nil or belongs to another client", op, role, i)
	}
	if !peer.remote {
		return link{}, fault.Invalid("%s: the %s of array %d is %s, which this process can address; "+
			"want a device of another process, or use device_put", op, role, i, peer)
	}
	tag := fmt.Sprintf("%skey/%d/%d/%d", c.team.prefix, from.ID(), to.ID(), key)
	return link{s, group.Message{Peer: peer.info.ProcessIndex, Tag: tag, Kind: s.typeString()}, peer, key}, nil
}

// turn orders the transfers with one tag as their calls were.
func (t *team) turn(tag string) (wait func(context.Context) error, done func()) {
	behind, done := t.turns.Take(tag)
	return func(ctx context.Context) error {
		if err := behind(ctx); err != context.DeadlineExceeded {
			return err
		}
		return fault.Status(pjrt.DeadlineExceeded, "timed out behind an earlier transfer with that key")
	}, done
}

// explain says which transfer has failed.
func (l link) explain(op string, err error) error {
	if l.peer == nil {
		return fault.Explain(err, "%s of %s by descriptor", op, l.typeString())
	}
	return fault.Explain(err, "%s of %s with key %d", op, l.typeString(), l.key)
}

func (c *Client) checkOutgoing(op string, i int, a *Array) error {
	switch {
	case a == nil || a.client() != c:
		return fault.Invalid("%s: array %d is nil or belongs to another client", op, i)
	case len(a.sharding.memories) != 1:
		return fault.Invalid("%s: array %d lies on %d devices; want one, such as a shard", op, i, len(a.sharding.memories))
	}
	return a.sharding.checkAddressable(op)
}

// CrossHostSend sends each array to a device of another process, whose
// [Client.CrossHostReceive] names the array's device and the same key. Transfers
// with one key between two devices are paired in the order of their calls.
//
// The arrays need not be ready, and may be deleted or donated at once. A completion
// ends when the receiver has the values. If the call fails, nothing is sent.
func (c *Client) CrossHostSend(ctx context.Context, arrays []*Array, to []*Device, keys []int64) ([]Completion, error) {
	const op = "send"
	if len(to) != len(arrays) || len(keys) != len(arrays) {
		return nil, fault.Invalid("%s: got %d arrays, %d destinations and %d keys; want as many of each", op, len(arrays), len(to), len(keys))
	}
	links := make([]link, len(arrays))
	var shards shardList
	defer func() { shards.release() }()
	for i, a := range arrays {
		err := c.checkOutgoing(op, i, a)
		if err == nil {
			links[i], err = c.keyedLink(op, i, a.spec, to[i], keys[i], true)
		}
		if err == nil {
			shards, err = a.acquire(op, wholeShards, shards)
		}
		if err != nil {
			return nil, err
		}
	}
	inPlugin, err := c.sendInPlugin(ctx, links, shards)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", op, err)
	}
	completions := make([]Completion, len(links))
	for i, l := range links {
		completions[i] = l.send(async.Detached(ctx), shards[i].retain(), inPlugin[i])
	}
	return completions, nil
}

// send takes over a reference. If the plugin moves the values, the message has none,
// and serves to compare the two ends' types and to notice a peer that has gone.
func (l link) send(ctx context.Context, shard *storage, inPlugin *async.Future) Completion {
	t := l.client().team
	release := t.member.Hold()
	wait, done := t.turn("send " + l.message.Tag)
	sent := async.NewExternal()
	go sent.Run(func() (err error) {
		defer release()
		defer done()
		defer shard.release()
		defer func() { err = l.explain("send", err) }()
		if err := wait(ctx); err != nil {
			return err
		}
		var giveBack func()
		if inPlugin == nil {
			if l.message.Data, giveBack, err = hostBytes(ctx, l.spec, shardList{shard}); err != nil {
				// A message of another kind fails the receiver, who would wait otherwise.
				l.message.Kind = fmt.Sprintf("an array that failed (%.300v)", err)
				t.member.Send(ctx, l.message, nil)
				return err
			}
		}
		if err := t.member.Send(ctx, l.message, giveBack); err != nil {
			return err
		}
		return t.awaitPlugin(ctx, inPlugin)
	})
	return Completion{ran: sent}
}

func (c *Client) incomingSpecs(op string, on *Device, types []ArrayType) ([]spec, error) {
	if on == nil || on.client != c {
		return nil, fault.Invalid("%s: the device is nil or belongs to another client", op)
	} else if err := on.checkAddressable(op); err != nil {
		return nil, err
	}
	specs := make([]spec, len(types))
	for i, t := range types {
		order, err := t.Layout.order(len(t.Shape))
		if err != nil || order != nil {
			return nil, fault.Invalid("%s: array %d has the layout %v; want a row-major one", op, i, t.Layout)
		}
		if specs[i], err = newSpec(op, t.DType, t.Shape, on.standard.whole); err != nil {
			return nil, err
		}
	}
	return specs, nil
}

// CrossHostReceive returns arrays on a device that are ready once the given devices
// of other processes have sent their values. Waiting for one returns the failure
// of its transfer, such as a sender with another type.
func (c *Client) CrossHostReceive(ctx context.Context, on *Device, types []ArrayType, from []*Device, keys []int64) ([]*Array, error) {
	const op = "receive"
	if len(from) != len(types) || len(keys) != len(types) {
		return nil, fault.Invalid("%s: got %d shapes, %d sources and %d keys; want as many of each", op, len(types), len(from), len(keys))
	}
	specs, err := c.incomingSpecs(op, on, types)
	if err != nil {
		return nil, err
	}
	links := make([]link, len(specs))
	for i, s := range specs {
		if links[i], err = c.keyedLink(op, i, s, from[i], keys[i], false); err != nil {
			return nil, err
		}
	}
	return c.receiveAll(ctx, op, links)
}

// MakeCrossHostReceiveBuffers is CrossHostReceive for a sender who is not named.
// Each array has a descriptor, which a client of the group passes, once, to
// [Array.CopyToRemoteDevice].
func (c *Client) MakeCrossHostReceiveBuffers(ctx context.Context, on *Device, types []ArrayType) ([]*Array, [][]byte, error) {
	const op = "make_receive_buffers"
	if c.team == nil {
		return nil, nil, errNoGroup(op)
	}
	specs, err := c.incomingSpecs(op, on, types)
	if err != nil {
		return nil, nil, err
	}
	links, descriptors := make([]link, len(specs)), make([][]byte, len(specs))
	for i, s := range specs {
		d := mailbox.NewDescriptor(c.ProcessIndex(), s.typeString())
		links[i] = link{spec: s, message: group.Message{Peer: group.AnyProcess, Tag: d.Tag, Kind: d.Kind}}
		descriptors[i] = d.Bytes()
	}
	arrays, err := c.receiveAll(ctx, op, links)
	if err != nil {
		return nil, nil, err
	}
	return arrays, descriptors, nil
}

func errNoGroup(op string) error {
	return fault.Invalid("%s: the client has only this process's devices; make it in a group, as distributed.initialize does", op)
}

// CopyToRemoteDevice is [Client.CrossHostSend] to the array that a descriptor stands for.
func (a *Array) CopyToRemoteDevice(ctx context.Context, serialized []byte) (Completion, error) {
	const op = "send"
	c := a.client()
	if c.team == nil {
		return Completion{}, errNoGroup(op)
	}
	if err := c.checkOutgoing(op, 0, a); err != nil {
		return Completion{}, err
	}
	d, ok := mailbox.ParseDescriptor(serialized, c.ProcessCount())
	if !ok {
		return Completion{}, fault.Invalid("%s: %.40q is not a descriptor from this job's make_receive_buffers", op, serialized)
	}
	if d.Kind != a.typeString() {
		return Completion{}, fault.Mistyped("%s: the array is %s, and the descriptor is for %s", op, a.typeString(), d.Kind)
	}
	shards, err := a.acquire(op, wholeShards, nil)
	if err != nil {
		return Completion{}, err
	}
	l := link{spec: a.spec, message: group.Message{Peer: d.Process, Tag: d.Tag, Kind: d.Kind, Expected: true}}
	return l.send(async.Detached(ctx), shards[0], nil), nil
}

// receiveAll makes all the arrays before it starts any transfer, so that a refusal
// takes no message away from a later call.
func (c *Client) receiveAll(ctx context.Context, op string, links []link) (arrays []*Array, err error) {
	if err := c.enter(op); err != nil {
		return nil, err
	}
	defer c.release()
	var promises []promise
	for _, l := range links {
		var a *Array
		a, err = build(op, l.spec, nil, true, func(shards shardList) error {
			p, err := l.promised(shards, async.NewExternal())
			if err == nil {
				promises = append(promises, p)
			}
			return err
		})
		if err != nil {
			break
		}
		arrays = append(arrays, a)
	}
	var inPlugin shardList
	if err == nil {
		inPlugin, err = c.receiveInPlugin(links, promises)
	}
	if err != nil {
		for _, p := range promises {
			p.keep(nil, err)
		}
		deleteAll(arrays)
		return nil, err
	}
	for i, l := range links {
		l.receive(async.Detached(ctx), promises[i], inPlugin[i])
	}
	return arrays, nil
}

// receive keeps a promise with what arrives. It takes over the plugin's shard, if any.
func (l link) receive(ctx context.Context, p promise, inPlugin *storage) {
	t := l.client().team
	size := l.hostBytes(l.geometry.Shape)
	if inPlugin != nil {
		size = 0
	}
	block, err := allocate(size)
	if err != nil {
		shardList{inPlugin}.release()
		p.keep(nil, l.explain("receive", err))
		return
	}
	l.message.Data = block.Bytes()
	wait, done := t.turn("receive " + l.message.Tag)
	arrival := func(ctx context.Context) error { return t.member.Expect(l.message)(ctx) }
	if l.peer == nil { // a descriptor is good as soon as it is returned
		arrival = t.member.Expect(l.message)
	}
	go func() {
		backings := shardList{inPlugin}
		err := async.Protect(func() (err error) {
			defer block.Release()
			if err = wait(ctx); err == nil {
				err = arrival(ctx)
			}
			if done(); err != nil {
				return err
			} else if inPlugin != nil {
				return t.awaitPlugin(ctx, inPlugin.ready)
			}
			p.vacate()
			l.client().countBytes(deviceToDevice, size)
			backings[0], err = l.adopt(ctx, 0, block)
			return err
		})
		p.keep(backings, l.explain("receive", err))
	}()
}
