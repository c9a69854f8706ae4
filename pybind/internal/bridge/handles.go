package bridge

import (
	"io"
	"slices"
	"sync"
	"sync/atomic"

	"goarray/goarray"
)

// table keeps the Go objects that Python holds. Each handle has one owner, a C
// object that releases it when it is deallocated.
var table struct {
	sync.Mutex // guards free, and every write
	objects    atomic.Pointer[[]any]
	free       []int64
}

func init() { table.objects.Store(&[]any{nil}) }

func objects() []any { return *table.objects.Load() }

// NewHandle returns a handle for object.
func NewHandle(object any) int64 {
	table.Lock()
	defer table.Unlock()
	if len(table.free) == 0 {
		old := objects()
		doubled := slices.Concat(old, make([]any, len(old)))
		table.objects.Store(&doubled)
		for handle := len(doubled) - 1; handle >= len(old); handle-- {
			table.free = append(table.free, int64(handle))
		}
	}
	last := len(table.free) - 1
	handle := table.free[last]
	table.free, objects()[handle] = table.free[:last], object
	return handle
}

// Get returns a handle's object. It takes no lock, since the caller keeps the handle's
// owner alive. It panics, for [Protect] to report, if the object is not a T: only a fault
// of the binding's own leads there.
func Get[T any](handle int64) T { return objects()[handle].(T) }

// HandleCount returns the number of handles in use, less the extension's cache of tracebacks.
func HandleCount() int {
	table.Lock()
	defer table.Unlock()
	count := 0
	for _, object := range objects() {
		if _, cached := object.(*goarray.Traceback); object != nil && !cached {
			count++
		}
	}
	return count
}

func take(handle int64) any {
	table.Lock()
	defer table.Unlock()
	object := objects()[handle]
	if object != nil {
		objects()[handle] = nil
		table.free = append(table.free, handle)
	}
	return object
}

// release ends a handle, and frees what its object holds.
func release(handle int64) {
	if handle == 0 {
		return
	}
	switch object := take(handle).(type) {
	case *goarray.Array:
		object.Delete()
	case *goarray.View:
		object.Release()
	case interface{ Delete() }:
		object.Delete()
	case interface{ Release() }:
		object.Release()
	case io.Closer:
		object.Close()
	}
}
