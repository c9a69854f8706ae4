package distributed

// Where a process listens, and the address by which the others know it.

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"goarray/goarray/group"
	"goarray/goarray/internal/fault"
	"goarray/goarray/internal/handshake"
	"goarray/pjrt"
)

const (
	everyAddress = "0.0.0.0" // of IPv6 too, as Go listens
	// dialPatience is how long a process 0 that is known to listen may fail to answer.
	dialPatience = 5 * time.Second
)

// route is how this process has reached the coordinator.
type route struct{ from, to string } // an IP address, and the host as it was given

func hostOf(address string) string {
	host, _, _ := net.SplitHostPort(address)
	return host
}

func isLoopback(host string) bool { return net.ParseIP(host).IsLoopback() }

// namesMachine reports whether other machines may know another address for a host.
func namesMachine(host string) bool {
	_, err := netip.ParseAddr(host)
	return err != nil && !strings.Contains(strings.ToLower(host), "localhost")
}

// mayComeFromAfar reports whether processes on other machines could join through a host that is loopback
// here. Debian and Ubuntu give a machine's own name the address 127.0.1.1. Those processes need a secret.
func (j *Job) mayComeFromAfar(host string) bool {
	return namesMachine(host) && j.options.ProcessCount > 1 && len(j.options.Secret) >= handshake.MinSecret
}

func resolvesToLoopback(ctx context.Context, host string) bool {
	addresses, _ := net.DefaultResolver.LookupNetIP(ctx, "ip", host)
	return slices.ContainsFunc(addresses, netip.Addr.IsLoopback)
}

// sourceFor returns the address from which this machine would reach an endpoint. It sends nothing.
func sourceFor(ctx context.Context, endpoint string) string {
	conn, err := new(net.Dialer).DialContext(ctx, "udp", endpoint)
	if err != nil {
		return "127.0.0.1"
	}
	defer conn.Close()
	return hostOf(conn.LocalAddr().String())
}

// host starts the etcd of process 0.
func (j *Job) host(ctx context.Context) (route, error) {
	o := j.options
	name, port, _ := net.SplitHostPort(o.Coordinator)
	r, host := route{sourceFor(ctx, o.Coordinator), name}, cmp.Or(o.ListenHost, name)
	switch onLoopback := resolvesToLoopback(ctx, host); {
	case onLoopback && o.ListenHost == "" && j.mayComeFromAfar(name):
		r.from, host = "127.0.0.1", everyAddress
	case onLoopback && o.ListenHost != "" && !isLoopback(r.from):
		return r, group.Invalid("process 0 would listen on loopback, at %s, where nothing that is sent to %s arrives; "+
			"set GOARRAY_LISTEN_HOST to another address of this machine, or to %s for all", host, o.Coordinator, everyAddress)
	}
	address := net.JoinHostPort(host, port)
	listener, err := j.gate("coordinator").Listen(ctx, address)
	if err != nil {
		return r, listenError(err, "process 0 cannot listen on %s", address)
	}
	j.embedded, err = startEmbedded(ctx, o.EtcdExecutable, listener, j.gate("coordinator"), j.loseCoordinator)
	return r, err
}

func listenError(err error, format string, args ...any) error {
	if _, unknown := errors.AsType[*net.DNSError](err); unknown || errors.Is(err, syscall.EADDRNOTAVAIL) {
		err = fmt.Errorf("%w; if this machine is known by an address that it does not have, as behind NAT, "+
			"set GOARRAY_LISTEN_HOST to one that it has, or to %s for all", err, everyAddress)
	}
	return accessError(err, format, args...)
}

func (j *Job) dialCoordinator(ctx context.Context, endpoint string) (net.Conn, error) {
	if j.coordinator.external {
		return new(net.Dialer).DialContext(ctx, "tcp", endpoint)
	}
	if j.embedded != nil { // a NAT may not lead back to where one comes from
		own := *j.embedded.listener.Addr().(*net.TCPAddr)
		if own.IP.IsUnspecified() {
			own.IP = net.IPv4(127, 0, 0, 1)
		}
		endpoint = own.String()
	}
	conn, err := j.gate("coordinator").Dial(ctx, endpoint)
	// On process 0's machine the name may lead to loopback, while that listens where this process does.
	name, port, _ := net.SplitHostPort(endpoint)
	if own := j.options.ListenHost; errors.Is(err, syscall.ECONNREFUSED) && own != "" && namesMachine(name) && resolvesToLoopback(ctx, name) {
		return j.gate("coordinator").Dial(ctx, net.JoinHostPort(own, port))
	}
	return conn, err
}

// reach waits until the coordinator listens.
func (j *Job) reach(ctx context.Context) (route, error) {
	var last error
	for attempt := 0; ; attempt++ {
		endpoint := j.coordinator.endpoints[attempt%len(j.coordinator.endpoints)]
		try, cancel := context.WithTimeout(ctx, 15*time.Second)
		conn, err := j.dialCoordinator(try, endpoint)
		cancel()
		switch {
		case err == nil:
			defer conn.Close()
			return route{hostOf(conn.LocalAddr().String()), hostOf(endpoint)}, nil
		case errors.Is(err, handshake.ErrNoSecret), errors.Is(err, handshake.ErrWrongSecret), errors.Is(err, handshake.ErrStranger):
			return route{}, accessError(err, "cannot connect to %s", j.coordinator)
		case last == nil || ctx.Err() == nil:
			last = err
		}
		if !pause(ctx, attempt) {
			return route{}, fault.Explain(context.Cause(ctx), "waiting for %s (%v)", j.coordinator, last)
		}
	}
}

// listen opens the port for messages, and returns the address that the others dial.
func (j *Job) listen(ctx context.Context, r route) (net.Listener, string, error) {
	host := cmp.Or(j.options.ListenHost, r.from)
	if j.options.ListenHost == "" && isLoopback(r.from) && j.mayComeFromAfar(r.to) {
		host = everyAddress
	}
	listener, err := j.gate("").Listen(ctx, net.JoinHostPort(host, "0"))
	if err != nil {
		return nil, "", listenError(err, "cannot listen on %s", host)
	}
	bound := listener.Addr().(*net.TCPAddr)
	if bound.IP.IsUnspecified() {
		if host = r.from; isLoopback(host) { // the others know this machine as they know the coordinator
			host = r.to
		}
	}
	return listener, net.JoinHostPort(host, strconv.Itoa(bound.Port)), nil
}

// unreachable says what to do about a process whose address does not lead to it.
func unreachable(process int, address string, cause error) error {
	return fmt.Errorf("process %d does not answer at %s (%w); unless it has ended, set GOARRAY_LISTEN_HOST there "+
		"to an address of its machine at which the others can reach every port", process, address, cause)
}

// outlives reports whether process 0 is still in the run that has not answered for so long. That
// of a run which has crashed stays on an existing cluster until its lease runs out.
func (j *Job) outlives(ctx context.Context, silence time.Duration) bool {
	if silence < dialPatience {
		return false
	}
	reply, err := j.etcd.Txn(ctx).If(unset(j.stateKey(stateLeft+"0")), unset(j.stateKey(stateAborted))).
		Then(clientv3.OpGet(j.stateKey(stateAlive + "0"))).Commit()
	if err != nil || !reply.Succeeded || reply.Responses[0].GetResponseRange().Count == 0 {
		return false
	}
	if !j.coordinator.external {
		return true
	}
	lease, err := j.etcd.TimeToLive(ctx, clientv3.LeaseID(reply.Responses[0].GetResponseRange().Kvs[0].Lease))
	return err == nil && lease.TTL > 0 && time.Duration(lease.GrantedTTL-lease.TTL+2)*time.Second < silence // it has been renewed since
}

// giveUpOn fails a run whose process 0 cannot be reached, which would otherwise wait for this process.
func (j *Job) giveUpOn(ctx context.Context, cause error) error {
	reason := unreachable(0, j.charter.Address, cause)
	j.create(ctx, j.stateKey(stateAborted), fmt.Sprintf("process %d cannot join: %v", j.ProcessIndex(), reason))
	return fault.Status(pjrt.FailedPrecondition, "%v", reason)
}
