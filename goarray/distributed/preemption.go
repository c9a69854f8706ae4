package distributed

import (
	"context"
	"strconv"

	"goarray/goarray/group"
	"goarray/goarray/internal/fault"
)

// NotifyPreemption tells every process that this one will be stopped soon. It
// does not wait, so a signal handler may call it.
func (j *Job) NotifyPreemption() { go j.publish(j.stateKey(stateNotice), "") }

// publish sets a key that others may come to wait for, so a failure is the job's.
func (j *Job) publish(key, value string) {
	if _, err := j.create(j.health, key, value); err != nil {
		j.fail(err)
	}
}

// proposeStep tells the others how far this process has come. The caller holds mu.
func (j *Job) proposeStep() {
	if !j.noticed {
		j.noticed = true
		go j.publish(j.ownKey(stateStep), strconv.FormatInt(j.lastStep, 10))
	}
}

// ReachedSyncPoint is called by every process at each of the same, increasing
// steps. After a notice of preemption it turns true at one step in all of them:
// the first that none had begun. Until there is a notice it makes no request.
func (j *Job) ReachedSyncPoint(ctx context.Context, step int64) (bool, error) {
	const op = "preemption sync point"
	if step < 0 {
		return false, group.Invalid("%s: the step is %d; want at least 0", op, step)
	}
	j.mu.Lock()
	noticed := j.noticed
	j.lastStep = max(j.lastStep, step)
	j.mu.Unlock()
	if !noticed {
		return false, fault.Explain(j.Err(), op)
	}
	ctx, cancel := j.Bound(ctx)
	defer cancel()
	var silent []int
	furthest := int64(-1)
	err := j.await(ctx, func() bool {
		silent = nil
		for i := range j.peers {
			if proposed, err := strconv.ParseInt(j.state[stateStep+strconv.Itoa(i)], 10, 64); err == nil {
				furthest = max(furthest, proposed)
			} else if !j.has(stateLeft, i) {
				silent = append(silent, i)
			}
		}
		return silent == nil
	})
	if err != nil {
		return false, fault.Explain(err, "%s: waiting for %s", op, processes(silent))
	}
	return step > furthest, nil
}
