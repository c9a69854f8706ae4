package bridge

import (
	"io"
	"sync"

	"goarray/goarray"
)

// table keeps the Go objects that Python holds. Each handle has one owner, a C
// object that releases it when it is deallocated.
var table = struct {
	sync.Mutex
	objects []any
	free    []int64
}{objects: []any{nil}}

// NewHandle returns a handle for object.
func NewHandle(object any) int64 {
	table.Lock()
	defer table.Unlock()
	if n := len(table.free); n > 0 {
		handle := table.free[n-1]
		table.free, table.objects[handle] = table.free[:n-1], object
		return handle
	}
	table.objects = append(table.objects, object)
	return int64(len(table.objects) - 1)
}

// Get returns a handle's object. It panics, for [Guard] to report, if that is
// not a T: only a fault of the binding's own leads there.
func Get[T any](handle int64) T {
	table.Lock()
	defer table.Unlock()
	return table.objects[handle].(T)
}

// HandleCount returns the number of handles in use, less the extension's cache of tracebacks.
func HandleCount() int {
	table.Lock()
	defer table.Unlock()
	count := 0
	for _, object := range table.objects {
		if _, cached := object.(*goarray.Traceback); object != nil && !cached {
			count++
		}
	}
	return count
}

func take(handle int64) any {
	table.Lock()
	defer table.Unlock()
	object := table.objects[handle]
	if object != nil {
		table.objects[handle] = nil
		table.free = append(table.free, handle)
	}
	return object
}

// release ends a handle, and frees what its object holds.
func release(handle int64) {
	switch object := take(handle).(type) {
	case *goarray.Array:
		object.Delete()
	case *goarray.View:
		object.Release()
	case *goarray.Executable:
		object.Delete()
	case interface{ Release() }:
		object.Release()
	case io.Closer:
		object.Close()
	}
}
