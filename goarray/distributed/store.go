package distributed

import (
	"context"
	"errors"
	"net/url"
	"slices"
	"strings"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"goarray/goarray/group"
	"goarray/goarray/internal/fault"
	"goarray/pjrt"
)

// Store implements [group.Member]. An entry outlives the process that set it.
func (j *Job) Store(name string) group.Store {
	return store{j, j.root + "store/" + url.PathEscape(name) + "/"}
}

type store struct {
	job    *Job
	prefix string
}

func unset(key string) clientv3.Cmp { return clientv3.Compare(clientv3.CreateRevision(key), "=", 0) }

// create sets a key that lasts as long as the job, and is false if it had a value.
func (j *Job) create(ctx context.Context, key, value string, also ...clientv3.Op) (bool, error) {
	put := clientv3.OpPut(key, value, clientv3.WithLease(j.charter.Lease))
	reply, err := j.etcd.Txn(ctx).If(unset(key)).Then(append(also, put)...).Commit()
	return err == nil && reply.Succeeded, j.etcdError(ctx, err)
}

func (j *Job) lookUp(ctx context.Context, key string) (value []byte, found bool, err error) {
	reply, err := j.etcd.Get(ctx, key)
	if err != nil || len(reply.Kvs) == 0 {
		return nil, false, j.etcdError(ctx, err)
	}
	return reply.Kvs[0].Value, true, nil
}

// do makes a request about one key.
func (s store) do(ctx context.Context, op, key string, value []byte, request func(context.Context) error) error {
	if err := group.CheckEntry(op, key, value); err != nil {
		return err
	}
	ctx, cancel := s.job.Bound(ctx)
	defer cancel()
	return fault.Explain(request(ctx), "%s %q", op, key)
}

func (s store) Set(ctx context.Context, key string, value []byte, overwrite bool) error {
	return s.do(ctx, "set", key, value, func(ctx context.Context) error {
		txn := s.job.etcd.Txn(ctx)
		if !overwrite {
			txn = txn.If(unset(s.prefix + key))
		}
		reply, err := txn.Then(clientv3.OpPut(s.prefix+key, string(value), clientv3.WithLease(s.job.charter.Lease))).Commit()
		switch {
		case errors.Is(err, rpctypes.ErrRequestTooLarge), status.Code(err) == codes.ResourceExhausted:
			return group.Invalid("the value has %d bytes, more than %s takes; raise its max-request-bytes", len(value), s.job.coordinator)
		case err == nil && !reply.Succeeded:
			return fault.Status(pjrt.AlreadyExists, "the key has a value; allow overwriting, or delete it first")
		}
		return s.job.etcdError(ctx, err)
	})
}

func (s store) Get(ctx context.Context, key string) (value []byte, err error) {
	j := s.job
	err = s.do(ctx, "get", key, nil, func(ctx context.Context) (err error) {
		var found bool
		if value, found, err = j.lookUp(ctx, s.prefix+key); found || err != nil {
			return err
		}
		company, alone := context.WithCancel(ctx)
		defer alone()
		go func() {
			j.await(company, j.isLast)
			alone()
		}()
		if value, err = j.awaitKey(company, s.prefix+key); err == nil || ctx.Err() != nil || company.Err() == nil {
			return err
		}
		if value, found, err = j.lookUp(ctx, s.prefix+key); found || err != nil {
			return err
		}
		return fault.Status(pjrt.Unavailable, "%s left the job without setting it", processes(j.everyOther()))
	})
	return value, err
}

func (j *Job) everyOther() []int { return j.those(func(i int) bool { return i != j.ProcessIndex() }) }

// isLast reports whether there were other processes, and all have left. The caller holds mu.
func (j *Job) isLast() bool {
	others := j.everyOther()
	return others != nil && !slices.ContainsFunc(others, func(i int) bool { return !j.has(stateLeft, i) })
}

func (s store) TryGet(ctx context.Context, key string) (value []byte, err error) {
	err = s.do(ctx, "get", key, nil, func(ctx context.Context) (err error) {
		var found bool
		if value, found, err = s.job.lookUp(ctx, s.prefix+key); !found && err == nil {
			return fault.Status(pjrt.NotFound, "the key has no value")
		}
		return err
	})
	return value, err
}

func (s store) List(ctx context.Context, prefix string) (map[string][]byte, error) {
	ctx, cancel := s.job.Bound(ctx)
	defer cancel()
	reply, err := s.job.etcd.Get(ctx, s.prefix+prefix, clientv3.WithPrefix())
	if err != nil {
		return nil, fault.Explain(s.job.etcdError(ctx, err), "list %q", prefix)
	}
	entries := make(map[string][]byte, len(reply.Kvs))
	for _, entry := range reply.Kvs {
		entries[strings.TrimPrefix(string(entry.Key), s.prefix)] = entry.Value
	}
	return entries, nil
}

func (s store) Delete(ctx context.Context, key string) error {
	return s.do(ctx, "delete", key, nil, func(ctx context.Context) error {
		_, err := s.job.etcd.Delete(ctx, s.prefix+key)
		return s.job.etcdError(ctx, err)
	})
}
