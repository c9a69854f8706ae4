package facade

import (
	"context"
	"time"

	"goarray/goarray/distributed"
	"goarray/goarray/group"
	"goarray/pybind/internal/bridge"
)

func jobOf(job int64) *distributed.Job { return bridge.Get[*distributed.Job](job) }

// within gives ctx a deadline, unless seconds is 0, which stands for the group's own timeout.
func within(ctx context.Context, seconds float64) (context.Context, context.CancelFunc) {
	if seconds == 0 {
		return ctx, func() {}
	}
	return context.WithTimeout(ctx, time.Duration(seconds*float64(time.Second)))
}

// inGroup makes a call that waits for other processes.
func inGroup(seconds float64, call func(context.Context) error) error {
	return bridge.Interruptible(func(ctx context.Context) error {
		ctx, cancel := within(ctx, seconds)
		defer cancel()
		return call(ctx)
	})
}

// askGroup is inGroup for a call that has a result.
func askGroup[T any](seconds float64, call func(context.Context) (T, error)) (result T, err error) {
	err = inGroup(seconds, func(ctx context.Context) (err error) {
		result, err = call(ctx)
		return err
	})
	return result, err
}

// JobEnvironment returns the options that a launcher's variables give.
func JobEnvironment() string {
	return reply(func() (any, error) { return distributed.FromEnvironment() })
}

// JoinJob joins a job.
func JoinJob(options string) int64 {
	return handle(func() (any, error) {
		job, err := askGroup(0, func(ctx context.Context) (*distributed.Job, error) {
			return distributed.Join(ctx, decode[distributed.Options](options))
		})
		if err != nil && job != nil {
			job.Abort("it was interrupted")
		}
		return job, err
	})
}

// FinalizeMPI tells mpiexec that this process is done.
func FinalizeMPI() bool { return act(func() error { return inGroup(0, distributed.FinalizeMPI) }) }

// CloseJob leaves a job.
func CloseJob(job int64) bool { return act(func() error { return inGroup(0, jobOf(job).Close) }) }

// AbortJob fails a job, with a reason given in JSON.
func AbortJob(job int64, reason string) bool {
	return do(func() { jobOf(job).Abort(decode[string](reason)) })
}

// CheckJob raises the failure of a job, if any.
func CheckJob(job int64) bool { return act(func() error { return jobOf(job).Err() }) }

// Barrier waits for a list of processes, or for all.
func Barrier(job int64, name, among string, seconds float64) bool {
	return act(func() error {
		return inGroup(seconds, func(ctx context.Context) error { return jobOf(job).Barrier(ctx, name, decode[[]int](among)...) })
	})
}

// NotifyPreemption gives every process notice.
func NotifyPreemption(job int64) bool {
	return do(func() { jobOf(job).NotifyPreemption() })
}

// ReachedSyncPoint reports whether the processes have agreed to stop at a step.
func ReachedSyncPoint(job, step int64) bool {
	return bridge.Protect(func() (bool, error) {
		return askGroup(0, func(ctx context.Context) (bool, error) { return jobOf(job).ReachedSyncPoint(ctx, step) })
	})
}

// InMemoryGroup returns a handle for each member of a new group.
func InMemoryGroup(count int64) string {
	return reply(func() (any, error) {
		return handlesOf(group.InMemory(int(count))), nil
	})
}

func storeOf(member int64) group.Store { return bridge.Get[group.Member](member).Store("") }

// StoreSet gives a key the value in a blob.
func StoreSet(member int64, key string, blob int64, overwrite bool) bool {
	return act(func() error {
		return inGroup(0, func(ctx context.Context) error {
			return storeOf(member).Set(ctx, key, blobOf(blob), overwrite)
		})
	})
}

// StoreGet returns a blob with a key's value.
func StoreGet(member int64, key string, wait bool, seconds float64) int64 {
	return handle(func() (any, error) {
		get := storeOf(member).TryGet
		if wait {
			get = storeOf(member).Get
		}
		return askGroup(seconds, func(ctx context.Context) ([]byte, error) { return get(ctx, key) })
	})
}

// StoreList returns the entries whose keys have a prefix.
func StoreList(member int64, prefix string) string {
	return reply(func() (any, error) {
		return askGroup(0, func(ctx context.Context) (map[string][]byte, error) { return storeOf(member).List(ctx, prefix) })
	})
}

// StoreDelete removes a key.
func StoreDelete(member int64, key string) bool {
	return act(func() error {
		return inGroup(0, func(ctx context.Context) error { return storeOf(member).Delete(ctx, key) })
	})
}
