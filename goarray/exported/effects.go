package exported

import (
	"sync"

	"goarray/goarray"
)

// effects has the tokens from a function's last call, which the next one's effects wait for.
type effects struct {
	mu     sync.Mutex
	tokens []*goarray.Array
	closed bool
}

// take returns those of a call that is still running. Once it has ended
// there is nothing to wait for, and its failure must not spread to later calls.
func (e *effects) take() []*goarray.Array {
	e.mu.Lock()
	tokens := e.tokens
	e.tokens = nil
	e.mu.Unlock()
	if len(tokens) > 0 {
		if ready, err := tokens[0].IsReady(); !ready && err == nil {
			return tokens
		}
	}
	deleteAll(tokens)
	return nil
}

func (e *effects) keep(tokens []*goarray.Array) {
	e.mu.Lock()
	if !e.closed {
		tokens, e.tokens = e.tokens, tokens
	}
	e.mu.Unlock()
	deleteAll(tokens)
}

func (e *effects) close() {
	e.mu.Lock()
	tokens := e.tokens
	e.tokens, e.closed = nil, true
	e.mu.Unlock()
	deleteAll(tokens)
}
