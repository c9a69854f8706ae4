// Package ledger lists what lies in one memory, for its statistics, its limit and the heap profile.
package ledger

import (
	"iter"
	"sync"
	"sync/atomic"
)

// Entry is one allocation. T says where it was made.
type Entry[T any] struct {
	Size     int64
	Kind     string // "" for a shard
	MadeAt   atomic.Pointer[T]
	Borrowed bool // its memory is the user's, so it takes none of the device's

	listed     bool // guarded by the ledger's mu, as are the links
	prev, next *Entry[T]
}

// Totals are a ledger's counts. Only those of the shards include borrowed memory.
type Totals struct {
	Shards, ShardBytes int64
	InUse, Peak        int64
	Added, Largest     int64
	PeakWasReset       bool
}

// Ledger is the list of one memory. The zero value is empty.
type Ledger[T any] struct {
	Limit atomic.Int64 // or 0

	mu     sync.Mutex // guards the fields below
	first  *Entry[T]
	totals Totals
}

// Add lists a new allocation, unless that would exceed the limit.
func (l *Ledger[T]) Add(e *Entry[T]) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if t := &l.totals; !e.Borrowed {
		if !l.fits(e.Size, t.InUse) {
			return false
		}
		t.Added, t.Largest = t.Added+1, max(t.Largest, e.Size)
	}
	l.linkLocked(e)
	return true
}

// HasRoom reports whether Add would take an allocation of that size now.
func (l *Ledger[T]) HasRoom(size int64) bool {
	return l.Limit.Load() == 0 || l.fits(size, l.Totals().InUse)
}

func (l *Ledger[T]) fits(size, inUse int64) bool {
	limit := l.Limit.Load()
	return limit == 0 || size == 0 || size <= limit-inUse
}

// Restore lists again an allocation that was expected to end, if it is alive. That
// is asked under the lock, so whoever ends it later also unlists it.
func (l *Ledger[T]) Restore(e *Entry[T], alive func() bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !e.listed && alive() {
		l.linkLocked(e)
	}
}

func (l *Ledger[T]) linkLocked(e *Entry[T]) {
	if e.listed, e.next = true, l.first; e.next != nil {
		e.next.prev = e
	}
	l.first = e
	l.countLocked(e, 1)
}

// Remove unlists an allocation, and reports whether it was listed.
func (l *Ledger[T]) Remove(e *Entry[T]) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !e.listed {
		return false
	}
	if e.prev == nil {
		l.first = e.next
	} else {
		e.prev.next = e.next
	}
	if e.next != nil {
		e.next.prev = e.prev
	}
	e.prev, e.next, e.listed = nil, nil, false
	l.countLocked(e, -1)
	return true
}

func (l *Ledger[T]) countLocked(e *Entry[T], sign int64) {
	t := &l.totals
	if e.Kind == "" {
		t.Shards, t.ShardBytes = t.Shards+sign, t.ShardBytes+sign*e.Size
	}
	if !e.Borrowed {
		t.InUse += sign * e.Size
		t.Peak = max(t.Peak, t.InUse)
	}
}

// Totals returns the counts as they are now.
func (l *Ledger[T]) Totals() Totals {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.totals
}

// ResetPeak makes the peak start again from what is in use.
func (l *Ledger[T]) ResetPeak() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.totals.Peak, l.totals.PeakWasReset = l.totals.InUse, true
}

// All visits the allocations, newest first, under the ledger's lock.
func (l *Ledger[T]) All() iter.Seq[*Entry[T]] {
	return func(yield func(*Entry[T]) bool) {
		l.mu.Lock()
		defer l.mu.Unlock()
		for e := l.first; e != nil && yield(e); e = e.next {
		}
	}
}
