package mappings

import (
	"sync"
	"time"
)

// tasks is a wait group that may grow during a wait, and whose wait has a limit.
type tasks struct {
	mu    sync.Mutex // guards the two below
	count int
	ended chan struct{} // closed when count falls to 0
}

func (t *tasks) start() (done func()) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.count++; t.count == 1 {
		t.ended = make(chan struct{})
	}
	return func() {
		t.mu.Lock()
		defer t.mu.Unlock()
		if t.count--; t.count == 0 {
			close(t.ended)
		}
	}
}

func (t *tasks) wait(limit time.Duration) {
	t.mu.Lock()
	ended := t.ended
	t.mu.Unlock()
	if ended != nil {
		select {
		case <-ended:
		case <-time.After(limit):
		}
	}
}
