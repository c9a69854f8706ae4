package collective

// Before each call, its processes send each other a card that describes the program. Without that,
// two that call different programs would pair up unrelated collectives, or hold shards of different values.

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"time"

	"goarray/goarray/internal/fault"
	"goarray/goarray/internal/mpi"
	"goarray/pjrt"
)

// card has the digests, and then the program's name.
type card [160]byte

// The digests of a card: of the devices and the collectives, of the source, of the compiled operations,
// and the two of a call's [Given].
const (
	ofJoints = iota
	ofSource
	ofEssence
	ofParameters
	ofValues
	digestCount
	digestSize = 16
)

func newCard(name string, digests ...[sha256.Size]byte) (c card) {
	for i, d := range digests {
		copy(c[i*digestSize:], d[:digestSize])
	}
	copy(c[digestCount*digestSize:], name)
	return c
}

func (c *card) digest(i int) []byte { return c[i*digestSize:][:digestSize] }

func (c *card) String() string {
	return fmt.Sprintf("%q (%.4x%.2x)", bytes.TrimRight(c[digestCount*digestSize:], "\x00"), c.digest(ofEssence), c.digest(ofJoints))
}

// Given describes the arguments that each process supplies whole, and that the program takes to be equal.
// Values are compared only if all processes list the same parameters.
type Given struct{ Parameters, Values uint32 }

func (c card) with(g Given) card {
	binary.LittleEndian.PutUint32(c.digest(ofParameters), g.Parameters)
	binary.LittleEndian.PutUint32(c.digest(ofValues), g.Values)
	return c
}

// offer is a card on its way to the peers, and theirs on the way here.
type offer struct {
	own      card
	peers    []int
	theirs   []card
	requests []*mpi.Request // two for each peer
	goneAt   time.Time      // when a peer that is awaited was first seen to have left
}

// inFlight is how long a card may still take to come from a process that has left.
const inFlight = time.Second

// Begin waits until every process of the program calls it, and fails in all unless they call the same
// one. Meanwhile ready makes sure that a run could start at once; it may not be called at all.
//
// Once it has succeeded the others will run. If the program communicates, the caller must call End.
func (p *Program) Begin(ctx context.Context, given Given, ready func(context.Context) error) (err error) {
	l := p.link
	if p.communicates {
		if err := l.take(ctx, l.running); err != nil {
			return err
		}
		defer func() {
			if err != nil {
				l.running.Release()
			}
		}()
		if err := ready(ctx); err != nil {
			return err
		}
	}
	if err := l.take(ctx, l.calling); err != nil {
		return err
	}
	defer l.calling.Release()
	if err := l.agree(ctx, p, p.card.with(given)); err != nil || !p.communicates {
		return err
	}
	if !p.connected {
		if err := l.connect(p); err != nil {
			return p.Fail(err)
		}
		p.connected = true
	}
	p.release = l.job.Hold()
	return nil
}

// End is the end of the run, or of a call that will not run, with its failure. It returns what Fail does.
func (p *Program) End(err error) error {
	err = p.Fail(err)
	p.release()
	p.link.running.Release()
	return err
}

// Fail fails the job for an error of a run with collectives, for which the others would wait in vain.
// If the job had failed already, it returns that cause in the error's place.
func (p *Program) Fail(err error) error {
	if err == nil || !p.Communicates() {
		return err
	}
	if cause := p.link.job.Err(); cause != nil {
		return fault.Explain(cause, "run")
	}
	p.link.job.Fail("a program across processes stopped: " + err.Error())
	return err
}

func (l *Link) agree(ctx context.Context, p *Program, own card) error {
	if err := l.job.Err(); err != nil {
		return fault.Explain(err, "run")
	}
	o := l.offer
	if o == nil {
		o = &offer{own: own, peers: p.peers, theirs: make([]card, len(p.peers))}
		for i, peer := range p.peers {
			o.requests = append(o.requests, l.all.Receive(o.theirs[i][:], peer), l.all.Send(o.own[:], peer))
		}
	} else if o.own != own {
		l.job.Fail(fmt.Sprintf("it gave up a call of the program %s, which the others may have begun, and made another call, of %s", o.own.String(), own.String()))
		return fault.Explain(l.job.Err(), "run")
	}
	l.offer = o
	late := 0
	err := mpi.Await(ctx, l.job, 0, func() (bool, error) {
		for ; late < len(o.requests); late++ {
			if done, err := o.requests[late].Test(); !done || err != nil {
				return false, cmp.Or(err, o.checkPresent(l.job, o.peers[late/2]))
			}
		}
		return true, nil
	})
	if _, isStatus := errors.AsType[*pjrt.Error](err); isStatus {
		return fault.Explain(err, "run: waiting for process %d to call the program %s", o.peers[late/2], &o.own)
	} else if err != nil {
		return err
	}
	l.offer = nil
	return o.compare()
}

func (o *offer) checkPresent(job mpi.Job, peer int) error {
	switch {
	case !job.HasLeft(peer):
		o.goneAt = time.Time{}
	case o.goneAt.IsZero():
		o.goneAt = time.Now()
	case time.Since(o.goneAt) > inFlight:
		return fault.Status(pjrt.Unavailable, "process %d has left the job", peer)
	}
	return nil
}

// compare gives every process one answer, since each has all the cards. Equal sources may compile differently
// on different machines, and sources that differ only in their locations compile alike, so either digest will do.
func (o *offer) compare() error {
	odd := func(digest int) int {
		return slices.IndexFunc(o.theirs, func(c card) bool { return !bytes.Equal(c.digest(digest), o.own.digest(digest)) })
	}
	at := odd(ofJoints)
	if at < 0 && odd(ofSource) >= 0 {
		at = odd(ofEssence)
	}
	if other := odd(ofValues); at < 0 && other >= 0 && odd(ofParameters) < 0 {
		return fault.Status(pjrt.InvalidArgument, "run: this process and process %d call %s with different numbers, indexes or host arrays; "+
			"want the same in all, so use addressable_data for this process's part, and make_array_from_process_local_data for its own values",
			o.peers[other], &o.own)
	}
	if at < 0 {
		return nil
	}
	return fault.Status(pjrt.InvalidArgument, "run: the programs differ between processes: this one calls %s, and process %d calls %s; "+
		"every process must call the same programs in one order, with the same shapes, shardings and constants", &o.own, o.peers[at], &o.theirs[at])
}
