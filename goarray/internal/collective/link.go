// Package collective runs CPU programs on the devices of several processes.
//
// The plugin compiles a program for all its devices, and [hlo.Detach] turns its collectives into
// custom calls, which this package answers. The devices of one process meet in memory, and the last
// to come does the work of all, with MPI for the part that other processes have.
//
// These rules keep it from hanging or mixing up data:
//   - Before each call the processes compare their programs (agree.go).
//   - A client runs one program with collectives at a time, and each device makes them in one order.
//   - Each set of devices has its own communicator, so sets do not wait for each other.
//   - A run with collectives that fails in one process fails the job, which ends every wait.
package collective

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"

	"goarray/goarray/internal/async"
	"goarray/goarray/internal/fault"
	"goarray/goarray/internal/mpi"
)

// Link joins one client to those of the job's other processes.
type Link struct {
	job mpi.Job
	all *mpi.Comm // whose ranks are the processes

	running async.Tickets // held from before a call with collectives to the end of its run
	calling async.Tickets // held while a call is compared; it guards the two below
	offer   *offer        // of a call that was given up, or nil
	circles map[string]*circle
}

// Open returns when every process has called it, with one name. Its error may be an [mpi.Absent].
func Open(ctx context.Context, job mpi.Job, name string, folders func() []string) (*Link, error) {
	all, err := mpi.Join(ctx, job, name, folders)
	if err != nil {
		return nil, err
	}
	return &Link{job: job, all: all, running: async.NewTickets(1), calling: async.NewTickets(1), circles: map[string]*circle{}}, nil
}

// Close frees the communicators of a link, or of nil, whose programs have all ended.
func (l *Link) Close() {
	if l == nil {
		return
	}
	for _, c := range l.circles {
		if c.comm != nil {
			c.comm.Free()
		}
	}
	l.all.Free()
}

// Device is one of a program's.
type Device struct {
	ID      int // in the job
	Process int
	Ordinal int // by which the plugin of its process tells it to a handler
}

// circle is a set of devices that make collectives together, of which some are this process's.
type circle struct {
	comm *mpi.Comm // of their processes in ascending order, or nil if there is only one

	mu      sync.Mutex
	meeting *meeting // that some are waiting at, or nil
}

// connect gives each of the program's groups its circle. Making a communicator waits for its
// processes, so all make theirs in one order. The caller holds both tickets.
func (l *Link) connect(p *Program) error {
	byKey := map[string][]*party{}
	for _, s := range p.steps {
		for _, g := range s.parties {
			if g != nil {
				key := fmt.Sprint(slices.Sorted(slices.Values(g.ids)))
				byKey[key] = append(byKey[key], g)
			}
		}
	}
	ctx, cancel := l.job.Bound(context.Background())
	defer cancel()
	for _, key := range slices.Sorted(maps.Keys(byKey)) {
		if l.circles[key] == nil {
			c := &circle{}
			if processes := byKey[key][0].processes; len(processes) > 1 {
				var err error
				if c.comm, err = l.all.Subset(ctx, processes); err != nil {
					return err
				}
			}
			l.circles[key] = c
		}
		for _, g := range byKey[key] {
			g.circle = l.circles[key]
		}
	}
	return nil
}

// take waits for a ticket, unless the job fails or its timeout passes first.
func (l *Link) take(ctx context.Context, t async.Tickets) error {
	select {
	case <-t:
		return nil
	default:
	}
	bounded, cancel := l.job.Bound(ctx)
	defer cancel()
	err := t.Acquire(bounded)
	if err != nil && err == bounded.Err() && ctx.Err() == nil {
		return fault.Explain(context.Cause(bounded), "run: waiting for an earlier program across processes")
	}
	return err
}
