package schedule

import (
	"context"
	"sync"

	"goarray/goarray/internal/async"
)

// What an impatient caller may have waiting beyond the backlog's capacity.
const (
	maxExtraCalls = 4096
	maxExtraBytes = 1 << 30
)

// Caller is the thread, or the like, that makes a call.
type Caller struct {
	ID        uint64 // 0 is shared by all that are not known
	Impatient bool   // it has other work than this call's, as an event loop does
}

// backlog bounds the calls that wait in the background for one device. Each caller has an
// account of its own, so one that runs far ahead holds up no other.
type backlog struct {
	mu       sync.Mutex // guards accounts, and their counts
	accounts map[uint64]*account
}

type account struct {
	backlog    *backlog
	caller     uint64
	tickets    async.Tickets
	users      int // calls that have a place or wait for one
	extraCalls int
	extraBytes int64
}

// Place is one call's part of a backlog. The zero value is none.
type Place struct {
	account *account
	extra   bool
	bytes   int64
}

type exemptKey struct{}

// Exempt is the context of work that calls in a backlog wait for. Its own calls take no
// part of the backlog, all of which those may have.
var Exempt = context.WithValue(context.Background(), exemptKey{}, true)

// EnterBacklog waits until the backlog has room for a call that keeps that many bytes
// alive. The caller leaves the place once the call is launched.
func (d *Demand) EnterBacklog(ctx context.Context, by Caller, bytes int64) (Place, error) {
	if ctx.Value(exemptKey{}) != nil {
		return Place{}, nil
	}
	p := d.backlogs[d.devices[0]].open(by, bytes, int(d.capacity))
	if p.extra {
		return p, nil
	}
	if err := p.account.tickets.Acquire(ctx); err != nil {
		p.close()
		return Place{}, err
	}
	return p, nil
}

func (b *backlog) open(by Caller, bytes int64, capacity int) Place {
	b.mu.Lock()
	defer b.mu.Unlock()
	a := b.accounts[by.ID]
	if a == nil {
		a = &account{backlog: b, caller: by.ID, tickets: async.NewTickets(capacity)}
		b.accounts[by.ID] = a
	}
	full := a.users-a.extraCalls >= capacity
	a.users++
	if !full || !by.Impatient || a.extraCalls == maxExtraCalls || a.extraBytes+bytes > maxExtraBytes {
		return Place{account: a}
	}
	a.extraCalls++
	a.extraBytes += bytes
	return Place{a, true, bytes}
}

func (p Place) close() {
	a := p.account
	a.backlog.mu.Lock()
	defer a.backlog.mu.Unlock()
	if p.extra {
		a.extraCalls--
		a.extraBytes -= p.bytes
	}
	if a.users--; a.users == 0 {
		delete(a.backlog.accounts, a.caller)
	}
}

// Leave gives the place up.
func (p Place) Leave() {
	if p.account == nil {
		return
	}
	if !p.extra {
		p.account.tickets.Release()
	}
	p.close()
}
