package distributed

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/url"
	"os"
	"syscall"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"
	"google.golang.org/grpc"

	"goarray/goarray/group"
	"goarray/goarray/internal/fault"
	"goarray/goarray/internal/handshake"
	"goarray/pjrt"
)

const (
	// keysVersion is that of the keys and records on etcd. Under "goarray/NAME/":
	//
	//	current                  the charter
	//	RUN/state/...            what every process mirrors: see state.go
	//	RUN/arrived/BARRIER/...  who is at a barrier
	//	RUN/store/NAME/KEY       the stores
	//
	// All are on a lease, so nothing outlives the job.
	keysVersion = 1

	retryInterval = 20 * time.Millisecond
)

// charter is how process 0 tells the others of one run of a job.
type charter struct {
	Version, Count int
	Run            string
	Lease          clientv3.LeaseID // kept alive by every process
	Address        string           // of process 0
}

// Join returns once every process has joined. The caller closes the job. A process
// that has left a job can join the next at that address before the others have.
func Join(ctx context.Context, o Options) (*Job, error) {
	if err := o.chooseCoordinator(ctx); err != nil {
		return nil, fault.Explain(err, "initialize")
	}
	if err := o.settle(); err != nil {
		return nil, fault.Explain(err, "initialize")
	}
	at, err := parseCoordinator(o.Coordinator)
	if err != nil {
		return nil, fault.Explain(err, "initialize")
	}
	if _, bounded := ctx.Deadline(); !bounded {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, o.Timeout)
		defer cancel()
	}
	begin := time.Now()
	var earlier error // why the last attempt was too early
	for attempt := 0; ; attempt++ {
		j := newJob(o, at)
		if err = j.join(ctx); err == nil {
			return j, nil
		}
		early := j.cameEarly(err)
		if j.Abort(describe(err)); early {
			earlier = err
			if pause(ctx, attempt) {
				continue
			}
		}
		if earlier != nil && !j.registered && ctx.Err() == context.DeadlineExceeded {
			err = fault.Status(pjrt.DeadlineExceeded, "waiting for process 0 to start a job (%s): timed out after %v",
				describe(earlier), time.Since(begin).Round(10*time.Millisecond))
		} else if early {
			err = context.Cause(ctx)
		}
		return nil, fault.Explain(err, "initialize")
	}
}

// cameEarly reports whether joining failed because it met the run before this one.
// A process can close a job and join the next while process 0 still has the first,
// whose etcd, or whose lease on a cluster, may then end at any moment.
func (j *Job) cameEarly(err error) bool {
	met := j.etcd != nil && (!j.coordinator.external || j.charter.Run != "")
	return met && j.ProcessIndex() != 0 && !j.registered && errors.Is(err, pjrt.Unavailable)
}

func (j *Job) join(ctx context.Context) (err error) {
	ctx, cancel := j.Bound(ctx)
	defer cancel()
	o := j.options
	arrive := j.reach
	if o.ProcessIndex == 0 && !j.coordinator.external {
		arrive = j.host
	}
	way, err := arrive(ctx)
	if err != nil {
		return err
	}
	listener, address, err := j.listen(ctx, way)
	if err != nil {
		return err
	}
	j.listener = listener
	if err = j.connect(ctx); err == nil {
		j.lease, err = j.grant(ctx)
	}
	if errors.Is(err, pjrt.DeadlineExceeded) && j.coordinator.external {
		return fault.Explain(err, "waiting for an answer from %s (does it take TLS, and is its certificate trusted?)", j.coordinator)
	} else if err != nil {
		return fault.Explain(err, "connecting to %s", j.coordinator)
	}
	key := "goarray/" + url.PathEscape(j.coordinator.name) + "/"
	if o.ProcessIndex == 0 {
		err = j.found(ctx, key+"current", address)
	} else {
		err = j.find(ctx, key)
	}
	if err != nil {
		return err
	}
	j.root = key + j.charter.Run + "/"
	j.serve()
	if err := j.register(ctx, address); err != nil {
		return err
	}
	if err := j.await(ctx, func() bool { return len(j.absent()) == 0 }); err != nil {
		j.mu.Lock()
		defer j.mu.Unlock()
		if absent := j.absent(); len(absent) > 0 && j.Err() == nil {
			return fault.Explain(err, "waiting for %s to join", processes(absent))
		}
		return err
	}
	return nil
}

func (j *Job) gate(service string) handshake.Gate {
	return handshake.Gate{Secret: j.options.Secret, Service: service}
}

// accessError gives a failure to listen or connect its kind.
func accessError(err error, format string, args ...any) error {
	doing := fmt.Sprintf(format, args...)
	switch {
	case errors.Is(err, handshake.ErrNoSecret):
		return group.Invalid("%s: %v", doing, handshake.ErrNoSecret)
	case errors.Is(err, handshake.ErrWrongSecret):
		return fault.Status(pjrt.Unauthenticated, "%s: %v", doing, err)
	}
	return fault.Status(pjrt.Unavailable, "%s: %v", doing, err)
}

// pause waits before another attempt, longer each time, and is false if ctx ends first.
func pause(ctx context.Context, attempt int) bool {
	select {
	case <-time.After(retryInterval * time.Duration(min(1+attempt/10, 25))):
		return true
	case <-ctx.Done():
		return false
	}
}

func (j *Job) connect(ctx context.Context) (err error) {
	// Logging in blocks, and only the client's own context ends that.
	defer context.AfterFunc(ctx, j.end)()
	j.etcd, err = clientv3.New(clientv3.Config{
		Context: j.life, Endpoints: j.coordinator.endpoints, Logger: zap.NewNop(),
		Username: j.coordinator.user, Password: j.coordinator.password, TLS: j.coordinator.tls,
		MaxCallSendMsgSize: group.MaxValueSize + 1<<20,
		DialOptions: []grpc.DialOption{grpc.WithContextDialer(func(ctx context.Context, endpoint string) (net.Conn, error) {
			conn, err := j.dialCoordinator(ctx, endpoint)
			// It listened before, and an embedded etcd does not come back.
			if !j.coordinator.external && errors.Is(err, syscall.ECONNREFUSED) {
				j.loseCoordinator(fault.Status(pjrt.Unavailable, "%s, has ended", j.coordinator))
			}
			return conn, err
		})},
	})
	return j.etcdError(ctx, err)
}

// grant makes a lease, and keeps it alive.
func (j *Job) grant(ctx context.Context) (clientv3.LeaseID, error) {
	lease, err := j.etcd.Grant(ctx, int64(j.options.HeartbeatTimeout/time.Second))
	if err != nil {
		return 0, j.etcdError(ctx, err)
	}
	return lease.ID, j.keepAlive(lease.ID)
}

func (j *Job) keepAlive(lease clientv3.LeaseID) error {
	answers, err := j.etcd.KeepAlive(j.health, lease)
	if err != nil {
		return j.etcdError(j.health, err)
	}
	go func() {
		for range answers {
		}
		if j.Err() == nil {
			j.loseCoordinator(fault.Status(pjrt.Unavailable, "process %d has had no heartbeat for %v with %s",
				j.options.ProcessIndex, j.options.HeartbeatTimeout, j.coordinator))
		}
	}()
	return nil
}

// found starts a run. The charter of one that crashed goes when its lease runs out.
func (j *Job) found(ctx context.Context, key, address string) error {
	lease, err := j.grant(ctx)
	if err != nil {
		return err
	}
	j.charter = charter{Version: keysVersion, Count: j.options.ProcessCount, Run: rand.Text(), Lease: lease, Address: address}
	record, _ := json.Marshal(j.charter)
	for attempt, begin := 0, time.Now(); ; attempt++ {
		if created, err := j.create(ctx, key, string(record)); created || err != nil {
			return err
		}
		if time.Since(begin) > 2*j.options.HeartbeatTimeout || !pause(ctx, attempt) {
			return fault.Status(pjrt.AlreadyExists, "%s has a running job named %q; name this one in the address, as in etcd://host:port/name",
				j.coordinator, j.coordinator.name)
		}
	}
}

// find waits for the charter of a run whose process 0 answers, with our secret.
func (j *Job) find(ctx context.Context, prefix string) error {
	var since time.Time // when this run was first tried
	for attempt := 0; ; attempt++ {
		record, err := j.awaitKey(ctx, prefix+"current")
		if err != nil {
			return fault.Explain(err, "waiting for process 0 to join")
		}
		var c charter
		if json.Unmarshal(record, &c) != nil || c.Version != keysVersion {
			return fault.Status(pjrt.FailedPrecondition, "the job's record on %s is not of version %d; run one release of goarray in every process",
				j.coordinator, keysVersion)
		}
		if c.Run != j.charter.Run {
			since = time.Now()
		}
		j.charter, j.root = c, prefix+c.Run+"/"
		if err := j.checkNew(ctx); err != nil {
			return err
		}
		try, cancel := context.WithTimeout(ctx, 2*dialPatience)
		conn, err := j.gate(c.Run).Dial(try, c.Address)
		cancel()
		switch {
		case err == nil && c.Count != j.options.ProcessCount:
			conn.Close()
			return group.Invalid("the number of processes is %d here, and %d in process 0; want the same", j.options.ProcessCount, c.Count)
		case err == nil:
			conn.Close()
			return j.keepAlive(c.Lease)
		case errors.Is(err, handshake.ErrNoSecret), errors.Is(err, handshake.ErrWrongSecret):
			return accessError(err, "cannot connect to process 0 at %s", c.Address)
		case j.outlives(ctx, time.Since(since)):
			return j.giveUpOn(ctx, err)
		case !pause(ctx, attempt):
			return fault.Explain(context.Cause(ctx), "waiting for process 0 at %s (%v)", c.Address, err)
		}
	}
}

// checkNew refuses a run that has had this process, and has it no longer.
func (j *Job) checkNew(ctx context.Context) error {
	reply, err := j.etcd.Txn(ctx).If(unset(j.ownKey(stateAlive))).Then(clientv3.OpGet(j.ownKey(stateJoined))).Commit()
	if err == nil && reply.Succeeded && reply.Responses[0].GetResponseRange().Count > 0 {
		return fault.Status(pjrt.Unavailable, "process %d has left the job that is still running", j.ProcessIndex())
	}
	return j.etcdError(ctx, err)
}

// register takes this process's place in the run, and starts to follow its state.
func (j *Job) register(ctx context.Context, address string) error {
	host, _ := os.Hostname()
	record, _ := json.Marshal(identity{Address: address, Host: host, PID: os.Getpid()})
	joined := j.ownKey(stateJoined)
	reply, err := j.etcd.Txn(ctx).If(unset(joined)).Then(
		clientv3.OpPut(joined, string(record), clientv3.WithLease(j.charter.Lease)),
		clientv3.OpPut(j.ownKey(stateAlive), "", clientv3.WithLease(j.lease)),
	).Commit()
	if err != nil {
		return j.etcdError(ctx, err)
	}
	if !reply.Succeeded {
		return fault.Status(pjrt.AlreadyExists, "another process has joined as process %d; give each its own id", j.options.ProcessIndex)
	}
	j.registered = true
	return j.follow(ctx)
}
