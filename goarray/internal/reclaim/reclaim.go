// Package reclaim returns to the system the memory that programs leave behind.
//
// Reading, rewriting and compiling a program copy it several times, in Go's heap and in malloc's. A process that
// then only runs programs allocates too little for Go to collect, and glibc keeps what lies between live blocks.
// So whoever lets go of much calls [Note], and a sweep follows in the background. Nothing waits for it.
package reclaim

import (
	"runtime/debug"
	"runtime/metrics"
	"sync"
	"time"

	"github.com/ebitengine/purego"
)

const (
	// minGarbage is worth a sweep.
	minGarbage = 32 << 20
	// delay lets the callers of Note drop their own references first.
	delay = time.Second
	// A pause of restFactor times its length follows a sweep, up to maxRest.
	restFactor, maxRest = 20, 4 * time.Second
	// A Go program's heap is collected only for garbage of at least one part in heapShare.
	heapShare = 8
)

var process = &sweeper{sweep: sweep, delay: delay}

// Note says that about so many bytes have become garbage, or are about to.
func Note(bytes int64) { process.note(bytes) }

// Now sweeps for all that has been noted, however little, and returns when that is done.
func Now() { process.run() }

type sweeper struct {
	sweep func(garbage int64)
	delay time.Duration

	mu      sync.Mutex // guards the fields below
	garbage int64
	armed   bool
	rested  time.Time
}

func (s *sweeper) note(bytes int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.garbage += bytes; s.garbage < minGarbage || s.armed {
		return
	}
	s.armed = true
	time.AfterFunc(max(s.delay, time.Until(s.rested)), func() {
		s.mu.Lock()
		s.armed = false
		garbage := s.garbage
		s.garbage = 0
		s.mu.Unlock()
		begin := time.Now()
		s.sweep(garbage)
		s.mu.Lock()
		defer s.mu.Unlock()
		s.rested = time.Now().Add(min(restFactor*time.Since(begin), maxRest))
	})
}

// run leaves the count as it is: what was noted a moment ago may not be garbage yet.
func (s *sweeper) run() {
	s.mu.Lock()
	garbage := s.garbage
	s.mu.Unlock()
	s.sweep(garbage)
}

func sweep(garbage int64) {
	scanned := []metrics.Sample{{Name: "/gc/scan/heap:bytes"}}
	if metrics.Read(scanned); garbage > 0 && uint64(garbage) >= scanned[0].Value.Uint64()/heapShare {
		debug.FreeOSMemory()
	}
	if trim := mallocTrim(); trim != 0 {
		purego.SyscallN(trim, 0)
	}
}

// mallocTrim is 0 in a C library other than glibc.
var mallocTrim = sync.OnceValue(func() uintptr {
	address, _ := purego.Dlsym(purego.RTLD_DEFAULT, "malloc_trim")
	return address
})
