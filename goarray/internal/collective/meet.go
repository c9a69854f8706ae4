package collective

import (
	"fmt"

	"goarray/goarray/internal/async"
	"goarray/goarray/internal/mpi"
)

// buffers is one device's memory for a step.
type buffers struct{ sources, targets [][]byte }

// meeting is one collective, as this process's devices come to it.
type meeting struct {
	*party
	job     mpi.Job
	step    *step
	of      []buffers // by member
	present int
	done    chan struct{}
	err     error
}

// meet returns when the member has its results. Nothing uses its buffers after that, even if it fails.
func (g *party) meet(job mpi.Job, s *step, member int, own buffers) error {
	g.mu.Lock()
	m := g.meeting
	if m == nil {
		m = &meeting{party: g, job: job, step: s, of: make([]buffers, len(g.ids)), done: make(chan struct{})}
	}
	if m.step != s {
		g.mu.Unlock()
		return fmt.Errorf("the devices %v have come to different collectives; all must take the same branches", g.ids)
	}
	m.of[member], g.meeting = own, m
	if m.present++; m.present == len(g.own) {
		g.meeting = nil
		g.mu.Unlock()
		defer close(m.done)
		m.err = async.Protect(m.work)
		return m.err
	}
	g.mu.Unlock()
	select {
	case <-m.done:
		return m.err
	case <-job.Done():
	}
	g.mu.Lock()
	begun := m.present == len(g.own)
	if !begun {
		m.present-- // so it never begins
	}
	g.mu.Unlock()
	if begun {
		<-m.done
	}
	return job.Err()
}
