package schedule

// The CPU plugin runs a device's calls one after another, so a call behind a long one would wait
// for it. A Floor lets such a call step aside, which is to run in a lane.

import (
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"goarray/goarray/internal/async"
	"goarray/goarray/internal/cores"
)

const (
	// maxAside bounds the calls of one device that run in lanes, and maxPeersAside those
	// that are peers of one call. The difference is kept for smaller calls.
	maxAside, maxPeersAside = 7, 3

	// patience is how long a call waits for the queue before its program is first loaded in a lane.
	patience = 5 * time.Millisecond
)

// Floor decides where and when the calls of one device run. The zero value is ready.
//
// A call starts in the device's queue if no other turn is there, and otherwise aside. It waits,
// in order of arrival, only for its peers: for one of its own caller's, so that a stream of calls
// takes the memory of one, or for room among those that are aside.
type Floor struct {
	long  atomic.Int32                 // turns in the queue that are long
	last  atomic.Pointer[async.Future] // the end of the latest of those
	ended async.Signal

	mu                     sync.Mutex // guards the rest
	queued, aside, waiting []*Turn
	sharers                int // as package cores knows them
}

// Turn is one call's place on a floor. Its maker sets the exported fields.
type Turn struct {
	Size    float64 // an estimate of its work
	Long    bool    // others should not wait for it
	Caller  uint64  // 0 if it is not known
	Patient bool    // no lane has its program yet

	started chan struct{}
	isAside bool
	arrival uint64 // 0 until it has joined or is in a line
}

var arrivals atomic.Uint64

func (t *Turn) arrive() {
	if t.arrival == 0 {
		t.arrival = arrivals.Add(1)
	}
}

// hasPeer reports whether other is not much larger than t, so that t can afford to wait for it.
func (t *Turn) hasPeer(other *Turn) bool { return other.Size/2 <= t.Size }

// IsClear reports whether the queue has no long call. A brief call then needs no turn.
func (f *Floor) IsClear() bool { return f.long.Load() == 0 }

// Launched notes the end of a long call that has just been queued.
func (f *Floor) Launched(ran *async.Future) { f.last.Store(ran) }

// Last returns what Launched last noted. A call that needs its results loses nothing in the queue.
func (f *Floor) Last() *async.Future { return f.last.Load() }

// Join puts a turn in the queue, whatever is there. The caller calls End.
func (f *Floor) Join(t *Turn) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.joinLocked(t)
}

func (f *Floor) joinLocked(t *Turn) {
	t.arrive()
	if f.queued = append(f.queued, t); t.Long {
		f.long.Add(1)
	}
	f.shareLocked()
}

// shareLocked tells package cores how many calls run beside the first.
func (f *Floor) shareLocked() {
	if now := max(len(f.aside)+min(len(f.queued), 1)-1, 0); now != f.sharers {
		cores.AddSharers(now - f.sharers)
		f.sharers = now
	}
}

// TryJoin is Join if the turn would start there at once.
func (f *Floor) TryJoin(t *Turn) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	free := len(f.queued) == 0 && !f.followsOwnLocked(t)
	if free {
		f.joinLocked(t)
	}
	return free
}

// followsOwnLocked ignores later turns, or a chain of calls that keeps one in the queue would hold t up for ever.
func (f *Floor) followsOwnLocked(t *Turn) bool {
	own := func(other *Turn) bool {
		return other.Caller == t.Caller && t.hasPeer(other) && (t.arrival == 0 || other.arrival < t.arrival)
	}
	return t.Caller != 0 && (slices.ContainsFunc(f.queued, own) || slices.ContainsFunc(f.aside, own))
}

func (f *Floor) hasRoomAsideLocked(t *Turn) bool {
	peers := 0
	for _, other := range f.aside {
		if t.hasPeer(other) {
			peers++
		}
	}
	return peers < maxPeersAside && len(f.aside) < maxAside
}

// Line enters a call whose inputs are ready. The caller calls Wait, and then End.
func (f *Floor) Line(t *Turn) {
	t.started = make(chan struct{})
	t.arrive()
	f.mu.Lock()
	defer f.mu.Unlock()
	if !f.tryStartLocked(t) {
		f.waiting = append(f.waiting, t)
	}
}

func (f *Floor) tryStartLocked(t *Turn) bool {
	switch {
	case f.followsOwnLocked(t):
		return false
	case len(f.queued) == 0:
		f.joinLocked(t)
	case !t.Patient && f.hasRoomAsideLocked(t):
		f.aside, t.isAside = append(f.aside, t), true
		f.shareLocked()
	default:
		return false
	}
	close(t.started)
	return true
}

// Wait returns when a turn in the line may start, and reports whether that is aside.
func (f *Floor) Wait(t *Turn) (aside bool) {
	if t.Patient {
		select {
		case <-t.started:
		case <-time.After(patience):
			f.mu.Lock()
			t.Patient = false
			if i := slices.Index(f.waiting, t); i >= 0 {
				f.dispatchLocked(i + 1)
			}
			f.mu.Unlock()
		}
	}
	<-t.started
	return t.isAside
}

// dispatchLocked starts those of the first n in the line that can start.
func (f *Floor) dispatchLocked(n int) {
	left := slices.DeleteFunc(f.waiting[:n], f.tryStartLocked)
	f.waiting = slices.Delete(f.waiting, len(left), n)
}

func (f *Floor) isEmpty() bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	return len(f.queued)+len(f.aside)+len(f.waiting) == 0
}

// End ends a turn that has started.
func (f *Floor) End(t *Turn) {
	defer f.ended.Notify()
	f.mu.Lock()
	defer f.mu.Unlock()
	is := func(other *Turn) bool { return other == t }
	if t.isAside {
		f.aside = slices.DeleteFunc(f.aside, is)
	} else if f.queued = slices.DeleteFunc(f.queued, is); t.Long {
		f.long.Add(-1)
	}
	f.shareLocked()
	f.dispatchLocked(len(f.waiting))
}
