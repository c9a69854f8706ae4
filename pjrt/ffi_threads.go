package pjrt

// The threads that a CPU plugin lends to a handler.

import (
	"sync"

	"github.com/ebitengine/purego"
)

type ffiScheduleArgs struct {
	header
	ctx  uintptr
	task uintptr
	data uintptr
}

type ffiThreadsArgs struct {
	header
	ctx        uintptr
	numThreads *int64
}

var (
	scheduled keyTable[func()]
	taskEntry = sync.OnceValue(func() uintptr {
		return purego.NewCallback(func(key uintptr) {
			defer setFloatModes(keepSubnormals())
			defer func() { _ = recover() }() // nothing may unwind into the plugin
			scheduled.take(key)()
		})
	})
)

// Threads returns the size of the pool in which the plugin computes, or 0 if it has none.
func (f *CallFrame) Threads() int {
	args := ffiThreadsArgs{ctx: f.ctx, numThreads: new(int64)}
	if f.takeError(callSized(f.api.threadPoolNumThreads, &args)) != nil {
		return 0
	}
	return int(*args.numThreads)
}

// Schedule has a thread of that pool run a task, perhaps long after the handler has
// returned. A handler must not wait for the task to start: every thread may be busy.
func (f *CallFrame) Schedule(task func()) error {
	key := scheduled.add(task)
	err := f.takeError(callSized(f.api.threadPoolSchedule, &ffiScheduleArgs{ctx: f.ctx, task: taskEntry(), data: key}))
	if err != nil {
		scheduled.take(key)
	}
	return err
}
