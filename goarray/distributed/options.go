package distributed

import (
	"cmp"
	"crypto/tls"
	"net"
	"strconv"
	"strings"
	"time"

	"go.etcd.io/etcd/client/pkg/v3/transport"

	"goarray/goarray/group"
	"goarray/goarray/internal/cenv"
)

const (
	// DefaultHeartbeatTimeout is how long a process may be silent before it counts as dead.
	DefaultHeartbeatTimeout = 30 * time.Second
	minHeartbeatTimeout     = 2 * time.Second
	maxProcesses            = 1 << 16
)

// Options say which job to join, and as which of its processes.
type Options struct {
	// Coordinator is "host:port", where process 0 starts an etcd, or an existing
	// cluster: "etcd://[user:password@]host:port[,host:port...][/job name]". With
	// "etcds://" that takes TLS, with the files that ETCDCTL_CACERT, ETCDCTL_CERT
	// and ETCDCTL_KEY name.
	Coordinator                string
	ProcessCount, ProcessIndex int
	// Secret is the same in every process. Off loopback it is required, and has
	// at least 16 characters. The default is GOARRAY_JOB_SECRET.
	Secret string
	// ListenHost is the host that this process listens on. The default is
	// GOARRAY_LISTEN_HOST, or the address from which it reaches the coordinator.
	// If that is loopback, though the coordinator has a machine's name and the job
	// a secret that is good off loopback, the default is every address.
	ListenHost string
	// Timeout bounds joining, closing, and each wait whose context has no
	// deadline. The default is [group.DefaultTimeout].
	Timeout time.Duration
	// HeartbeatTimeout is at least 2 s, and is rounded up to whole seconds.
	HeartbeatTimeout time.Duration
	// EtcdExecutable is the path of goarray-etcd, for process 0. The default is
	// GOARRAY_ETCD, or what PATH has under that name.
	EtcdExecutable string
	// SearchPath lists the site-packages folders that may have MPI, as PATH does. Join needs
	// it under mpiexec. The default is that of the environment that VIRTUAL_ENV names.
	SearchPath string
}

// FromEnvironment reads the coordinator and the process's place from the variables
// GOARRAY_COORDINATOR_ADDRESS, GOARRAY_NUM_PROCESSES and GOARRAY_PROCESS_ID, or else
// from those of torchrun, mpiexec or srun. A number that none gives is -1, which Join
// refuses. The last two name no coordinator, and Join then chooses one.
func FromEnvironment() (o Options, err error) {
	counts, indexes := placeVariables()
	if o.ProcessCount, err = number(counts...); err != nil {
		return o, err
	}
	if o.ProcessIndex, err = number(indexes...); err != nil {
		return o, err
	}
	host := cenv.Get("MASTER_ADDR")
	if o.Coordinator = cenv.Get("GOARRAY_COORDINATOR_ADDRESS"); o.Coordinator != "" || host == "" {
		return o, nil
	}
	port, err := number("MASTER_PORT")
	if err != nil || port < 0 {
		return o, err
	}
	if cenv.Get("LOCAL_WORLD_SIZE") == strconv.Itoa(o.ProcessCount) {
		host = "127.0.0.1" // torchrun gives the machine's name even when all are on it
	}
	// torchrun's own store has MASTER_PORT.
	o.Coordinator = net.JoinHostPort(host, strconv.Itoa(port+1))
	return o, nil
}

func number(names ...string) (int, error) {
	for _, name := range names {
		if text := cenv.Get(name); text != "" {
			n, err := strconv.Atoi(text)
			if err != nil || n < 0 {
				return 0, group.Invalid("initialize: %s is %q; want a whole number", name, text)
			}
			return n, nil
		}
	}
	return -1, nil
}

// settle fills in the defaults, and refuses what cannot work.
func (o *Options) settle() error {
	o.Secret = cmp.Or(o.Secret, cenv.Get("GOARRAY_JOB_SECRET"))
	o.ListenHost = cmp.Or(o.ListenHost, cenv.Get("GOARRAY_LISTEN_HOST"))
	o.EtcdExecutable = cmp.Or(o.EtcdExecutable, cenv.Get("GOARRAY_ETCD"), "goarray-etcd")
	o.Timeout = cmp.Or(o.Timeout, group.DefaultTimeout)
	o.HeartbeatTimeout = cmp.Or(o.HeartbeatTimeout, DefaultHeartbeatTimeout)
	const how = "pass it, or start the processes with `python -m goarray launch`, torchrun, mpiexec or srun"
	_, _, noPort := net.SplitHostPort(o.ListenHost)
	switch {
	case o.Coordinator == "":
		return group.Invalid("the coordinator's address is not set; %s", how)
	case o.ProcessCount == -1:
		return group.Invalid("the number of processes is not set; %s", how)
	case o.ProcessIndex == -1:
		return group.Invalid("the process id is not set; %s", how)
	case o.ProcessCount < 1 || o.ProcessCount > maxProcesses:
		return group.Invalid("the number of processes is %d; want 1 to %d", o.ProcessCount, maxProcesses)
	case o.ProcessIndex < 0 || o.ProcessIndex >= o.ProcessCount:
		return group.Invalid("the process id is %d; want 0 to %d", o.ProcessIndex, o.ProcessCount-1)
	case o.Timeout < 0:
		return group.Invalid("the timeout is %v; want a positive one", o.Timeout)
	case o.HeartbeatTimeout < minHeartbeatTimeout:
		return group.Invalid("the heartbeat timeout is %v; want at least %v", o.HeartbeatTimeout, minHeartbeatTimeout)
	case noPort == nil:
		return group.Invalid("the host to listen on is %q; want one without a port", o.ListenHost)
	}
	o.HeartbeatTimeout = (o.HeartbeatTimeout + time.Second - 1).Truncate(time.Second)
	return nil
}

// coordinator is a parsed [Options.Coordinator].
type coordinator struct {
	endpoints      []string
	external       bool
	name           string // of the job, within the cluster
	user, password string
	tls            *tls.Config
}

func parseCoordinator(address string) (c coordinator, err error) {
	scheme, hosts, external := strings.Cut(address, "://")
	c = coordinator{endpoints: []string{address}, external: external}
	if strings.Contains(scheme, "@") { // not quoted, since it may have a password
		return c, group.Invalid("the coordinator's address has a user, which only a cluster takes; want host:port, or etcd://user:password@host:port")
	}
	if external {
		if scheme != "etcd" && scheme != "etcds" {
			return c, group.Invalid("the coordinator's address starts with %s://; want host:port, etcd:// or etcds://", scheme)
		}
		if at := strings.LastIndex(hosts, "@"); at >= 0 {
			c.user, c.password, _ = strings.Cut(hosts[:at], ":")
			hosts = hosts[at+1:]
		}
		hosts, c.name, _ = strings.Cut(hosts, "/")
		c.endpoints = strings.Split(hosts, ",")
	}
	for _, endpoint := range c.endpoints {
		host, text, _ := net.SplitHostPort(endpoint)
		if port, _ := strconv.Atoi(text); host == "" || strings.ContainsFunc(host, notOfHost) || port < 1 || port > 65535 {
			return c, group.Invalid("the coordinator's address has %q; want host:port, with a port from 1 to 65535", endpoint)
		}
	}
	if c.name = cmp.Or(c.name, "job"); external && scheme == "etcds" {
		files := transport.TLSInfo{
			TrustedCAFile: cenv.Get("ETCDCTL_CACERT"), CertFile: cenv.Get("ETCDCTL_CERT"), KeyFile: cenv.Get("ETCDCTL_KEY"),
		}
		c.tls, err = files.ClientConfig()
	}
	return c, err
}

// notOfHost finds what a look-up would only fail on, again and again until the timeout.
func notOfHost(r rune) bool { return r <= ' ' || r > '~' || r == '/' }

// String names the coordinator in an error, without any password.
func (c coordinator) String() string {
	if c.external {
		return "etcd at " + strings.Join(c.endpoints, ",")
	}
	return "process 0, the coordinator at " + c.endpoints[0]
}
