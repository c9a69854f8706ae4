package async

// A future is external if it ends only after the user, or another process, has supplied
// some values, which may be never. So is all work that waits for one. Two rules keep that
// from hanging the runtime:
//   - Work that waits for an external future takes nothing that is bounded, such as a
//     ticket: the user may need one in order to supply the values.
//   - No external future waits for itself. WaitFor refuses the link that would close a circle.

import (
	"slices"
	"sync"
)

// Externals lists futures that were external and unfinished when they were listed.
type Externals []*Future

// NewExternal returns a future that waits for the user.
func NewExternal() *Future {
	f := New()
	f.external = true
	return f
}

// With adds f to the list if it is external and has not ended.
func (list Externals) With(f *Future) Externals {
	if f.IsDone() || !f.external || list != nil && list[len(list)-1] == f {
		return list
	}
	return append(list, f)
}

// Then returns a future for work that waits for the list. It is external unless that is empty.
func (list Externals) Then() *Future {
	if list == nil {
		return New()
	}
	f := NewExternal()
	f.awaits.Store(new(list))
	return f
}

// linking keeps two calls of WaitFor from each closing one half of a circle.
var linking sync.Mutex

// WaitFor records that f, which waited for the user, now waits for the list. It is false,
// and records nothing, if something in the list waits for f.
func (f *Future) WaitFor(list Externals) bool {
	if list == nil {
		return true
	}
	linking.Lock()
	defer linking.Unlock()
	seen := map[*Future]bool{}
	for pending := slices.Clone(list); len(pending) > 0; {
		last := pending[len(pending)-1]
		if pending = pending[:len(pending)-1]; last == f {
			return false
		}
		if further := last.awaits.Load(); further != nil && !seen[last] {
			seen[last], pending = true, append(pending, *further...)
		}
	}
	f.awaits.Store(new(list))
	return true
}
