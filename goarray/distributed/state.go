package distributed

import (
	"context"
	"encoding/json"
	"fmt"
	"strconv"
	"strings"

	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"
	"google.golang.org/grpc"

	"goarray/goarray/internal/fault"
	"goarray/pjrt"
)

// The keys that every process mirrors. One watch delivers them, so all see them
// change in one order. Those that end in a slash are followed by a process's index.
const (
	stateJoined  = "joined/" // its identity
	stateAlive   = "alive/"  // on its own lease
	stateLeft    = "left/"   // it closed the job
	stateStep    = "step/"   // its last step, once there is a notice
	stateNotice  = "notice"  // of preemption
	stateAborted = "aborted" // the first reason
	stateOutcome = "outcome" // followed by one use of a barrier; empty if it passed
)

// identity is what a process tells the others of itself.
type identity struct {
	Address, Host string
	PID           int
}

// peer is what this process knows of one, itself included.
type peer struct {
	index   int
	present context.Context // until it leaves or the job fails
	leave   context.CancelCauseFunc

	// The job's mu guards these.
	identity
	conn *grpc.ClientConn
}

func (j *Job) stateKey(name string) string { return j.root + "state/" + name }
func (j *Job) ownKey(kind string) string   { return j.stateKey(kind + strconv.Itoa(j.ProcessIndex())) }

// has reports whether a process has a key of that kind. The caller holds mu.
func (j *Job) has(kind string, process int) bool {
	_, found := j.state[kind+strconv.Itoa(process)]
	return found
}

// those lists the processes of which something holds.
func (j *Job) those(holds func(process int) bool) (list []int) {
	for i := range j.peers {
		if holds(i) {
			list = append(list, i)
		}
	}
	return list
}

// absent lists the processes that have not joined. The caller holds mu.
func (j *Job) absent() []int { return j.those(func(i int) bool { return !j.has(stateJoined, i) }) }

// others lists the other processes that still use etcd. The caller holds mu.
func (j *Job) others() []int {
	return j.those(func(i int) bool { return i != j.ProcessIndex() && j.has(stateAlive, i) })
}

// await waits until holds, which it calls with mu held, is true.
func (j *Job) await(ctx context.Context, holds func() bool) error {
	for {
		ended := ctx.Err() != nil // what came before the end still counts
		j.mu.Lock()
		done, changed := holds(), j.changed.Next()
		j.mu.Unlock()
		if done {
			return nil
		} else if ended {
			return context.Cause(ctx)
		}
		select {
		case <-changed:
		case <-ctx.Done():
		}
	}
}

// update makes a change under mu, and wakes those who await one.
func (j *Job) update(change func()) {
	j.mu.Lock()
	defer j.mu.Unlock()
	change()
	j.changed.Notify()
}

// follow mirrors the state from now on, even after a failure.
func (j *Job) follow(ctx context.Context) error {
	defer context.AfterFunc(ctx, j.end)() // starting a watch blocks
	s, err := j.mirror(ctx)
	if err != nil {
		return err
	}
	go func() {
		apply := func(events []*clientv3.Event) bool {
			j.update(func() {
				for _, event := range events {
					j.note(event.Kv, event.Type == clientv3.EventTypeDelete)
				}
			})
			return true
		}
		// If no member has a leader, the heartbeats fail and end this.
		for err == nil && s.deliver(apply) && pause(j.life, 0) {
			s, err = j.mirror(j.life)
		}
		j.loseCoordinator(fault.Status(pjrt.Unavailable, "lost track of the job on %s", j.coordinator))
	}()
	// A process that is slow to close a failed job does not keep process 0 waiting.
	if j.embedded == nil {
		context.AfterFunc(j.health, func() { j.resigning.Do(j.resign) })
	}
	return nil
}

// mirror brings the state up to date, and subscribes to its changes.
func (j *Job) mirror(ctx context.Context) (subscription, error) {
	s, err := j.subscribe(j.life, ctx, j.stateKey(""), clientv3.WithPrefix())
	if err != nil {
		return s, err
	}
	j.update(func() {
		clear(j.state)
		for _, entry := range s.now.Kvs {
			j.note(entry, false)
		}
		for i := range j.peers {
			j.checkAlive(i)
		}
	})
	return s, nil
}

// note applies one change. The caller holds mu.
func (j *Job) note(entry *mvccpb.KeyValue, deleted bool) {
	name := strings.TrimPrefix(string(entry.Key), j.stateKey(""))
	if j.state[name] = string(entry.Value); deleted {
		delete(j.state, name)
	}
	kind, number, _ := strings.Cut(name, "/")
	i, err := strconv.Atoi(number)
	isPeer := err == nil && i >= 0 && i < len(j.peers)
	switch kind += "/"; {
	case deleted:
		if isPeer && kind == stateAlive {
			j.checkAlive(i)
		}
	case name == stateAborted:
		j.fail(fault.Status(pjrt.Aborted, "%s", entry.Value))
	case name == stateNotice:
		j.proposeStep()
	case isPeer && kind == stateLeft:
		j.peers[i].leave(fault.Status(pjrt.Unavailable, "process %d has left the job", i))
	case isPeer && kind == stateJoined:
		if json.Unmarshal(entry.Value, &j.peers[i].identity) != nil {
			j.fail(fault.Status(pjrt.DataLoss, "the record of process %d on %s is malformed", i, j.coordinator))
		}
	}
}

// checkAlive fails the job if a process has lost its lease. The caller holds mu.
func (j *Job) checkAlive(i int) {
	if j.has(stateJoined, i) && !j.has(stateAlive, i) && !j.has(stateLeft, i) {
		j.fail(fault.Status(pjrt.Unavailable, "%s has stopped sending heartbeats: it was killed, is stuck, or is cut off", j.peers[i]))
	}
}

// String names a process in an error. The caller holds the job's mu.
func (p *peer) String() string {
	return fmt.Sprintf("process %d (pid %d on %s)", p.index, p.PID, p.Host)
}
