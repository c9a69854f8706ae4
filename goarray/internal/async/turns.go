package async

import (
	"context"
	"sync"
)

// Turns makes the tasks with one tag happen in the order in which they took their turns.
// The zero value is ready.
type Turns struct{ last sync.Map } // by tag, a channel that the latest task closes

// Take returns the next turn. The caller calls wait, does its task, and calls done in any case.
func (t *Turns) Take(tag string) (wait func(context.Context) error, done func()) {
	own := make(chan struct{})
	finish := func() {
		t.last.CompareAndDelete(tag, own)
		close(own)
	}
	last, behind := t.last.Swap(tag, own)
	if !behind {
		return func(context.Context) error { return nil }, finish
	}
	before := last.(chan struct{})
	return func(ctx context.Context) error { return Receive(ctx, before) }, func() {
		go func() {
			<-before // a task that gave up must not let the next one overtake the one before
			finish()
		}()
	}
}
