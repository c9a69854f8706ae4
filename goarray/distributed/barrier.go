package distributed

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"goarray/goarray/group"
	"goarray/goarray/internal/fault"
	"goarray/pjrt"
)

// Barrier waits until the given processes, or all, have reached a barrier of that
// name, which can be used again. All get one outcome: when the first times out,
// the others fail with it, and so do the late ones when they come. A caller
// whose ctx is cancelled has arrived all the same, and may call again to wait on.
func (j *Job) Barrier(ctx context.Context, name string, among ...int) error {
	among = slices.Compact(slices.Sorted(slices.Values(among)))
	if len(among) == 0 {
		among = j.those(func(int) bool { return true })
	}
	if among[0] < 0 || among[len(among)-1] >= len(j.peers) || !slices.Contains(among, j.ProcessIndex()) {
		return group.Invalid("barrier %q: it is for %s; want ids from 0 to %d, with this one, %d", name, processes(among), len(j.peers)-1, j.ProcessIndex())
	}
	b := barrier{job: j, among: among, id: fmt.Sprintf("/%.16x/", sha256.Sum256(fmt.Append(nil, among, name)))}
	j.mu.Lock()
	twice := j.waiting[b.id]
	j.waiting[b.id], b.use = true, j.passed[b.id]
	j.mu.Unlock()
	if twice {
		return group.Invalid("barrier %q: this process is waiting there already; give each thread's barrier its own name", name)
	}
	var abandon context.CancelFunc
	b.requests, abandon = context.WithCancel(j.health)
	defer abandon()
	defer context.AfterFunc(ctx, func() {
		if ctx.Err() == context.Canceled { // an etcd that answers still learns of the arrival
			time.AfterFunc(linger/2, abandon)
		}
	})()
	outcome, err := b.wait(ctx)
	j.mu.Lock()
	if delete(j.waiting, b.id); err == nil {
		j.passed[b.id]++
	}
	j.mu.Unlock()
	if number, message, failed := strings.Cut(outcome, " "); failed {
		code, _ := strconv.Atoi(number)
		err = fault.Status(pjrt.Code(code), "%s", message)
	}
	return fault.Explain(err, "barrier %q", name)
}

// barrier is one use of a barrier.
type barrier struct {
	job   *Job
	among []int
	id    string
	use   int
	// requests outlasts the caller's timeout, which is for the others to come.
	requests context.Context
}

func (b barrier) outcome(use int) string { return fmt.Sprintf("%s%s%020d", stateOutcome, b.id, use) }
func (b barrier) arrivals() string       { return fmt.Sprintf("%sarrived%s%d/", b.job.root, b.id, b.use) }

// wait returns "" if the barrier passed, and otherwise a code and a message.
func (b barrier) wait(ctx context.Context) (outcome string, err error) {
	j := b.job
	reply, err := j.etcd.Txn(b.requests).If(unset(j.stateKey(b.outcome(b.use)))).Then(
		clientv3.OpPut(b.arrivals()+strconv.Itoa(j.ProcessIndex()), "", clientv3.WithLease(j.charter.Lease)),
		clientv3.OpGet(b.arrivals(), clientv3.WithPrefix(), clientv3.WithCountOnly()),
	).Commit()
	if err != nil {
		return "", j.etcdError(b.requests, err)
	}
	var left []int
	decided := false
	look := func() bool {
		outcome, decided = j.state[b.outcome(b.use)]
		left = slices.DeleteFunc(slices.Clone(b.among), func(i int) bool { return !j.has(stateLeft, i) })
		return decided || len(left) > 0
	}
	if reply.Succeeded && reply.Responses[1].GetResponseRange().Count == int64(len(b.among)) {
		err = b.decide("")
	} else if reply.Succeeded {
		ctx, cancel := j.Bound(ctx)
		defer cancel()
		switch err = j.await(ctx, look); {
		case decided:
		case err == nil:
			err = b.decide(fmt.Sprintf("%d %s left the job instead of arriving", pjrt.Unavailable, processes(left)))
		case errors.Is(err, pjrt.DeadlineExceeded):
			err = b.blame(err)
		}
	}
	if err == nil {
		err = j.await(b.requests, func() bool { return look() && decided })
	}
	return outcome, err
}

// blame fails the barrier with the names of those who are late.
func (b barrier) blame(timeout error) error {
	j := b.job
	arrived, err := j.etcd.Get(b.requests, b.arrivals(), clientv3.WithPrefix(), clientv3.WithKeysOnly())
	if err != nil {
		return j.etcdError(b.requests, err)
	}
	late := slices.Clone(b.among)
	for _, entry := range arrived.Kvs {
		late = slices.DeleteFunc(late, func(i int) bool { return string(entry.Key) == b.arrivals()+strconv.Itoa(i) })
	}
	if len(late) == 0 {
		return b.decide("")
	}
	return b.decide(fmt.Sprintf("%d waiting for %s: %s", pjrt.DeadlineExceeded, processes(late), describe(timeout)))
}

// decide sets the outcome, unless another process has.
func (b barrier) decide(outcome string) error {
	j := b.job
	tidy := []clientv3.Op{clientv3.OpDelete(b.arrivals(), clientv3.WithPrefix())}
	if outcome == "" && b.use > 0 { // all are here, so all have read the earlier ones
		tidy = append(tidy, clientv3.OpDelete(j.stateKey(b.outcome(0)), clientv3.WithRange(j.stateKey(b.outcome(b.use)))))
	}
	_, err := j.create(b.requests, j.stateKey(b.outcome(b.use)), outcome, tidy...)
	return err
}
