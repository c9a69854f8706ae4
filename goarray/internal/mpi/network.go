package mpi

// Where MPI listens. The libraries under it, UCX and libfabric, take that from the environment,
// and by themselves open a port on every interface.

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"os"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"goarray/goarray/group"
	"goarray/goarray/internal/cenv"
	"goarray/goarray/internal/lists"
)

// machine is equal in processes that can share memory. Two containers count as two machines.
func machine() string {
	host, _ := os.Hostname()
	boot, _ := os.ReadFile("/proc/sys/kernel/random/boot_id")
	var shared unix.Stat_t
	_ = unix.Stat("/dev/shm", &shared)
	return fmt.Sprint(host, string(boot), shared.Dev, lists.Map([]string{"net", "ipc", "pid"}, func(kind string) string {
		space, _ := os.Readlink("/proc/self/ns/" + kind)
		return space
	}))
}

// hookless keeps UCX from patching the C library's allocator while other threads are running in it.
var hookless = map[string]string{"UCX_MEM_EVENTS": "no", "UCX_RCACHE_ENABLE": "no"}

// setDefaults sets the variables that the user has not, until restore is called.
func setDefaults(all map[string]string) (restore func()) {
	var undo []func()
	for name, value := range all {
		undo = append(undo, cenv.Override(name, cmp.Or(cenv.Get(name), value)))
	}
	return func() {
		for _, f := range undo {
			f()
		}
	}
}

// onOneMachine has the variables under which MPI opens no port, or else one on loopback.
var onOneMachine = map[string]string{"UCX_TLS": "self,posix", "UCX_NET_DEVICES": "lo", "FI_PROVIDER": "tcp", "FI_TCP_IFACE": "lo"}

// networkOf returns the variables under which MPI listens only where the job does.
func networkOf(job Job, all []record) map[string]string {
	if shareMachine(all) {
		return onOneMachine
	}
	host, outside := hostOf(job), slices.ContainsFunc(all, func(r record) bool { return !r.Loopback })
	if outside && cenv.Get(libraryVariable) != "" { // a cluster's own library knows its network
		return nil
	}
	network := map[string]string{"UCX_TLS": "^sm"} // MPI shares memory by itself, where it can
	interfaces, _ := net.Interfaces()
	for _, i := range interfaces {
		addresses, _ := i.Addrs()
		if slices.ContainsFunc(addresses, func(a net.Addr) bool {
			n, ok := a.(*net.IPNet)
			return ok && n.IP.IsLoopback() != outside && (!outside || n.IP.Equal(host))
		}) {
			network["UCX_NET_DEVICES"], network["FI_TCP_IFACE"] = i.Name, i.Name
		}
	}
	return network
}

func shareMachine(all []record) bool {
	return !slices.ContainsFunc(all, func(r record) bool { return r.Machine != all[0].Machine })
}

// checkNetwork returns what would keep MPI from starting, or "". MPI itself would hang or end the process,
// even in a job that never needs it. Each process greets the next, so every address is tried once.
// The room for a greeting lasts as long as ctx.
func checkNetwork(ctx context.Context, job Job, name string, network map[string]string) string {
	own, count, tag := job.ProcessIndex(), job.ProcessCount(), name+"mpi"
	go job.Expect(group.Message{Peer: (own + count - 1) % count, Tag: tag})(ctx) // its sender reports a failure
	if err := job.Send(ctx, group.Message{Peer: (own + 1) % count, Tag: tag}, nil); err != nil {
		return err.Error()
	}
	if network == nil || cenv.Get("UCX_NET_DEVICES") != "" {
		return ""
	}
	device := network["UCX_NET_DEVICES"]
	if _, err := os.Stat("/sys/class/net/" + device); err != nil && device != "" {
		return fmt.Sprintf("MPI looks for the interface %s in /sys/class/net, which is another network namespace's; mount sysfs in this one", device)
	}
	for deadline := time.Now().Add(linkWait); !isRunning(device); time.Sleep(linkWait / 100) {
		if time.Now().After(deadline) {
			return fmt.Sprintf("MPI needs %s to be running, and the system says that it is not", cmp.Or(device, "a network interface"))
		}
	}
	return ""
}

// linkWait allows for a new interface, as in a container that has just started. It carries data up to
// a second before Linux reports it as running, and until then MPI passes it over.
const linkWait = 3 * time.Second

// isRunning asks about the interface of that name, or with "", about any but loopback.
func isRunning(device string) bool {
	interfaces, _ := net.Interfaces()
	return slices.ContainsFunc(interfaces, func(i net.Interface) bool {
		return i.Flags&net.FlagRunning != 0 && (i.Name == device || device == "" && i.Flags&net.FlagLoopback == 0)
	})
}

func hostOf(job Job) net.IP {
	if address, ok := job.Addr().(*net.TCPAddr); ok {
		return address.IP
	}
	return nil
}
