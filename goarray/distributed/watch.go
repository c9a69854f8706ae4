package distributed

import (
	"context"
	"errors"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
)

// subscription is some keys as they were at one revision, and their changes since.
type subscription struct {
	now     *clientv3.GetResponse
	changes clientv3.WatchChan
	cancel  context.CancelFunc
}

// subscribe watches keys for as long as life lasts; ctx bounds the start. The caller cancels the subscription.
//
// A member that is cut off from its cluster would keep a plain watch open, and silent. This one ends
// when its member has no leader, and the caller then subscribes again, which tries the members in turn.
func (j *Job) subscribe(life, ctx context.Context, key string, options ...clientv3.OpOption) (subscription, error) {
	for attempt := 0; ; attempt++ {
		watching, cancel := context.WithCancel(clientv3.WithRequireLeader(life))
		// A watch that starts in the past is served late, so this one starts first.
		changes := j.etcd.Watch(watching, key, options...)
		now, err := j.etcd.Get(clientv3.WithRequireLeader(ctx), key, options...)
		if err == nil {
			return subscription{now, changes, cancel}, nil
		}
		if cancel(); !errors.Is(err, rpctypes.ErrNoLeader) || !pause(ctx, attempt) {
			return subscription{}, j.etcdError(ctx, err)
		}
	}
}

// deliver passes on the changes until take returns false or the watch ends. It reports whether that was for want of a leader.
func (s subscription) deliver(take func([]*clientv3.Event) bool) (leaderless bool) {
	defer s.cancel()
	for batch := range s.changes {
		var fresh []*clientv3.Event
		for _, event := range batch.Events {
			if event.Kv.ModRevision > s.now.Header.Revision {
				fresh = append(fresh, event)
			}
		}
		if len(fresh) > 0 && !take(fresh) {
			return false
		}
		leaderless = errors.Is(batch.Err(), rpctypes.ErrNoLeader)
	}
	return leaderless
}

// awaitKey returns a key's value, once it has one.
func (j *Job) awaitKey(ctx context.Context, key string) ([]byte, error) {
	for attempt := 0; ; attempt++ {
		s, err := j.subscribe(ctx, ctx, key)
		if err != nil {
			return nil, err
		}
		if len(s.now.Kvs) > 0 {
			s.cancel()
			return s.now.Kvs[0].Value, nil
		}
		var value []byte
		found := false
		leaderless := s.deliver(func(events []*clientv3.Event) bool {
			value, found = events[0].Kv.Value, true // a key that was not there can only be put
			return false
		})
		if found {
			return value, nil
		}
		if !leaderless || !pause(ctx, attempt) {
			return nil, j.etcdError(ctx, errors.New("it ended a watch"))
		}
	}
}
