package pjrt

import "sync"

// keyTable gives C an integer in place of a Go pointer. No key is 0, and none is used
// twice, so one that has been taken finds the zero value for good.
type keyTable[T any] struct {
	mu    sync.Mutex
	last  uintptr
	byKey map[uintptr]T
}

func (t *keyTable[T]) add(value T) uintptr {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.byKey == nil {
		t.byKey = map[uintptr]T{}
	}
	t.last++
	t.byKey[t.last] = value
	return t.last
}

func (t *keyTable[T]) get(key uintptr) T {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.byKey[key]
}

// take is get, and removes the value.
func (t *keyTable[T]) take(key uintptr) T {
	t.mu.Lock()
	defer t.mu.Unlock()
	value := t.byKey[key]
	delete(t.byKey, key)
	return value
}
