package mappings

import (
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"goarray/goarray/internal/fault"
	"goarray/pjrt"
)

const (
	// maxHeadroom is what stays free for threads, heaps, arrays and libraries.
	maxHeadroom = 4096
	// A count is trusted for this many times as long as it took.
	trustFactor = 200
	// maxFreeingWait bounds the wait for evicted programs to be destroyed.
	maxFreeingWait = 2 * time.Second
)

var process = &budget{measure: measure, pages: pages}

// Subscribe has shed called when mappings run short, until cancel is. Shed drops about half of its cache's
// programs, those used least recently and at least one, and reports whether there was any to drop.
//
// It runs on the goroutine of a compilation, perhaps on several at once and just after cancel. So it must not
// wait for a lock that is held while compiling.
func Subscribe(shed func() bool) (cancel func()) { return process.subscribe(shed) }

// Need is the most mappings that a program should take.
type Need struct {
	Count int
	// Guessed makes it count for at most an eighth of the limit, so that a wild guess refuses nothing early.
	Guessed bool
}

func (n Need) under(limit int) int {
	if n.Guessed {
		return min(n.Count, limit/8)
	}
	return n.Count
}

// Reserve makes room for a program, or fails with [pjrt.ResourceExhausted]. The caller
// calls done once the program has been loaded, or has failed to be.
func Reserve(n Need) (done func(), err error) { return process.reserve(n) }

// Freeing announces that a program is about to be destroyed, so that [Reserve] waits for done before it gives up.
// It does not wait for a count.
func Freeing() (done func()) { return process.freeing.start() }

// Explain names the limit in the error of a program that could not be mapped. If the program may well have
// reached it, the error becomes [pjrt.ResourceExhausted].
func Explain(err error, n Need) error { return process.explain(err, n) }

// budget is the account of one process.
type budget struct {
	measure func() (used, limit int) // a limit of 0 is unknown
	pages   func() int               // of the address space
	freeing tasks

	mu          sync.Mutex // guards the fields below
	subscribers map[*func() bool]struct{}
	limit       int
	used        int // at the last count, and all that has been loaded since
	pending     int // reserved for programs that are being loaded
	mark        int // from which the caches shed
	trusted     time.Time
	extent      int // the pages at the last count
}

func (b *budget) subscribe(shed func() bool) func() {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.subscribers == nil {
		b.subscribers = map[*func() bool]struct{}{}
	}
	b.subscribers[&shed] = struct{}{}
	return func() {
		b.mu.Lock()
		defer b.mu.Unlock()
		delete(b.subscribers, &shed)
	}
}

func (b *budget) reserve(n Need) (func(), error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.wantedLocked(n) > b.mark || b.mayBeStaleLocked(n) {
		b.countLocked()
	}
	if b.wantedLocked(n) > b.mark {
		for again := true; again; {
			dropped := b.shedLocked()
			if dropped || b.wantedLocked(n) > b.ceilingLocked() {
				b.countLocked()
			}
			again = dropped && b.wantedLocked(n) > b.ceilingLocked()
		}
		if b.wantedLocked(n) > b.ceilingLocked() {
			return nil, fault.Status(pjrt.ResourceExhausted,
				"no room for another program: the process has %d of the %d memory mappings that vm.max_map_count allows, "+
					"may need %d more, and keeps %d free; %s", b.used, b.limit, b.wantedLocked(n)-b.used, b.limit-b.ceilingLocked(), remedy)
		}
		b.mark = b.markAboveLocked(b.wantedLocked(n))
	}
	count := n.under(b.limit)
	b.pending += count
	return func() {
		b.mu.Lock()
		defer b.mu.Unlock()
		b.pending, b.used = b.pending-count, b.used+count
	}, nil
}

const remedy = "delete executables or exports that are no longer needed, or raise the limit, as with `sysctl -w vm.max_map_count=1048576`"

func (b *budget) wantedLocked(n Need) int {
	if b.limit == 0 {
		return 0
	}
	return b.used + b.pending + n.under(b.limit)
}

// mayBeStaleLocked allows for what others have mapped since the last count, which has taken a page for each mapping
// at least. Since heaps grow by pages too, it lets that bound reach half way into the headroom.
func (b *budget) mayBeStaleLocked(n Need) bool {
	return time.Now().After(b.trusted) || b.wantedLocked(n)+b.pages()-b.extent > (b.ceilingLocked()+b.limit)/2
}

func (b *budget) ceilingLocked() int { return b.limit - min(b.limit/16, maxHeadroom) }

func (b *budget) markAboveLocked(used int) int {
	ceiling := b.ceilingLocked()
	return min(max(b.limit/4*3, (used+ceiling)/2), ceiling)
}

// countLocked also lets the mark follow the count down.
func (b *budget) countLocked() {
	begin := time.Now()
	b.extent = b.pages()
	b.used, b.limit = b.measure()
	b.trusted = begin.Add(trustFactor * time.Since(begin))
	b.mark = max(b.limit/4*3, min(b.mark, b.markAboveLocked(b.used+b.limit/8)))
}

// shedLocked asks every cache, and waits for what has been deleted to go. It unlocks meanwhile.
func (b *budget) shedLocked() (dropped bool) {
	subscribers := slices.Collect(maps.Keys(b.subscribers))
	b.mu.Unlock()
	defer b.mu.Lock()
	for _, shed := range subscribers {
		dropped = (*shed)() || dropped
	}
	b.freeing.wait(maxFreeingWait)
	return dropped
}

func (b *budget) explain(err error, n Need) error {
	used, limit := b.measure()
	if limit == 0 {
		return err
	}
	if used+n.Count <= limit-maxHeadroom {
		return fmt.Errorf("%w (the process has %d of the %d memory mappings that vm.max_map_count allows)", err, used, limit)
	}
	return fault.Status(pjrt.ResourceExhausted, "the program needs more memory mappings than are left: the process has %d of the %d "+
		"that vm.max_map_count allows; %s (%v)", used, limit, remedy, err)
}
