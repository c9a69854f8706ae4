package ffi

import (
	"sync/atomic"
	"time"

	"goarray/goarray/internal/cores"

	"golang.org/x/sys/unix"
)

// Workers returns how many threads [Call.Parallel] should use. It is fewer while calls
// overlap, so a handler asks once.
func (c *Call) Workers() int { return max(min(c.frame.Threads(), cores.Share()), 1) }

// Parallel calls work once for each task, on the handler's thread and on as many of the plugin's
// as make that many workers, and returns when all have ended. Worker numbers start at 0, and
// each stays on one thread. A worker takes neighbouring tasks in order. A panic is raised again here.
func (c *Call) Parallel(workers, tasks int, work func(worker, task int)) {
	if workers = min(workers, tasks); workers <= 1 {
		for task := range tasks {
			work(0, task)
		}
		return
	}
	t := &team{work: work, shares: make([]share, workers)}
	t.left.Store(int64(tasks))
	for i := range t.shares {
		t.shares[i].next.Store(int64(tasks * i / workers))
		t.shares[i].end = int64(tasks * (i + 1) / workers)
	}
	for i := 1; i < workers; i++ {
		_ = c.frame.Schedule(func() { t.run(i) }) // the others take the share of one that does not come
	}
	t.run(0)
	// Only tasks that are under way are left, so this is brief unless their threads have lost their cores.
	for begin := time.Now(); t.left.Load() > 0; {
		if time.Since(begin) < time.Millisecond {
			unix.RawSyscall(unix.SYS_SCHED_YIELD, 0, 0, 0)
		} else {
			time.Sleep(20 * time.Microsecond)
		}
	}
	if cause := t.panicked.Load(); cause != nil {
		panic(*cause)
	}
}

type team struct {
	work     func(worker, task int)
	shares   []share
	left     atomic.Int64
	panicked atomic.Pointer[any]
}

// share is the tasks that one worker starts on, in a cache line of its own.
type share struct {
	next atomic.Int64
	end  int64
	_    [48]byte
}

// run empties the worker's own share, and then helps with the others.
func (t *team) run(worker int) {
	var done int64
	for i := range t.shares {
		s := &t.shares[(worker+i)%len(t.shares)]
		for task := s.next.Add(1) - 1; task < s.end; task = s.next.Add(1) - 1 {
			t.attempt(worker, int(task))
			done++
		}
	}
	t.left.Add(-done)
}

func (t *team) attempt(worker, task int) {
	defer func() {
		if cause := recover(); cause != nil {
			t.panicked.CompareAndSwap(nil, new(cause))
		}
	}()
	t.work(worker, task)
}
