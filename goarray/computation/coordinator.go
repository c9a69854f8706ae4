package computation

import (
	"context"

	"goarray/goarray/group"
	"goarray/goarray/internal/fault"
)

// Coordinator is a process's part in a job, as distributed.Join returns it. It is an
// interface so that a program of one process need not link etcd and gRPC.
type Coordinator interface {
	group.Member
	Barrier(ctx context.Context, name string, among ...int) error
	ReachedSyncPoint(ctx context.Context, step int64) (bool, error)
	NotifyPreemption()
	Close(ctx context.Context) error
}

// Coordinator returns the job that the runtime client belongs to, or else that of
// InitializeCoordinator, or nil.
func (c *Client) Coordinator() Coordinator {
	if job, ok := c.runtime.Group().(Coordinator); ok {
		return job
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.coordinator
}

// InitializeCoordinator takes over a job, for its store, barriers and preemption notices,
// and closes it in Close. A client has one at most. Its devices stay as they are: to have
// those of other processes, the runtime client must be made with the job as its group.
func (c *Client) InitializeCoordinator(job Coordinator) error {
	_, inherited := c.runtime.Group().(Coordinator)
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case job == nil:
		return fault.Invalid("initialize coordinator: the job is nil; want one from distributed.Join")
	case inherited || c.coordinator != nil:
		return fault.Invalid("initialize coordinator: the client has a coordinator already; want it initialized once")
	}
	c.coordinator = job
	return nil
}
