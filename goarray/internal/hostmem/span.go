package hostmem

import (
	"sync/atomic"
	"unsafe"
)

// span is a run of pages divided into slots of its class's size.
type span struct {
	ptr   unsafe.Pointer
	size  int64
	chunk *chunk // where it was cut from; nil if it was mapped directly, with huge pages

	class    *class
	free     []uint16 // a stack of slots
	live     int
	cachedAt int64 // an epoch
	fresh    bool  // in a new mapping of its own, and no block has been freed in it

	pins atomic.Pointer[Pins] // the last to pin it, or nil

	inClass, inCache link
}

func newSpan(c *class, ptr unsafe.Pointer, from *chunk) *span {
	s := &span{ptr: ptr, size: c.spanSize(), chunk: from, class: c}
	s.inClass.span, s.inCache.span = s, s
	s.free = make([]uint16, s.size/c.size)
	for i := range s.free {
		s.free[i] = uint16(len(s.free) - 1 - i)
	}
	return s
}

func (s *span) start() uintptr { return uintptr(s.ptr) }
func (s *span) end() uintptr   { return uintptr(s.ptr) + uintptr(s.size) }

func (s *span) bytes() []byte { return unsafe.Slice((*byte)(s.ptr), s.size) }

// divisible reports whether s may be split and joined: it is made of whole huge pages, and no
// driver has been told its bounds.
func (s *span) divisible() bool {
	return s.chunk == nil && s.size%hugePage == 0 && s.pins.Load() == nil
}

// link is a span's place in one list.
type link struct {
	span         *span
	newer, older *link
}

// spanList orders spans by when they were pushed. Unlike container/list, it never allocates.
type spanList struct{ newest, oldest *link }

func (l *spanList) push(e *link) {
	e.older = l.newest
	if l.newest != nil {
		l.newest.newer = e
	} else {
		l.oldest = e
	}
	l.newest = e
}

func (l *spanList) remove(e *link) {
	if e.newer != nil {
		e.newer.older = e.older
	} else {
		l.newest = e.older
	}
	if e.older != nil {
		e.older.newer = e.newer
	} else {
		l.oldest = e.newer
	}
	e.newer, e.older = nil, nil
}
