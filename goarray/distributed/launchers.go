package distributed

// mpiexec and Slurm's srun tell a process its place, but not where the processes are to meet.

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"goarray/goarray/group"
	"goarray/goarray/internal/cenv"
	"goarray/goarray/internal/mailbox"
	"goarray/goarray/internal/mpi"
)

// placeVariables lists those that give the number of processes and this one's index. A launcher
// that runs inside another comes first.
func placeVariables() (counts, indexes []string) {
	counts = slices.Concat([]string{"GOARRAY_NUM_PROCESSES", "WORLD_SIZE"}, mpi.SizeVariables)
	indexes = slices.Concat([]string{"GOARRAY_PROCESS_ID", "RANK"}, mpi.RankVariables)
	if cenv.Get(slurmTasks) != "" { // a batch script has an index too, and is no task of a step
		counts, indexes = append(counts, slurmTasks), append(indexes, "SLURM_PROCID")
	}
	return counts, indexes
}

const slurmTasks = "SLURM_STEP_NUM_TASKS"

// chooseCoordinator gives the options one, if they have none and the job is a launcher's.
func (o *Options) chooseCoordinator(ctx context.Context) error {
	if o.Coordinator != "" {
		return nil
	}
	launched, _ := number(mpi.SizeVariables...)
	tasks, _ := number(slurmTasks)
	if launched == o.ProcessCount && mpi.IsLaunched() {
		err := o.askMPI(ctx)
		if _, absent := errors.AsType[mpi.Absent](err); !absent {
			return err
		} else if rank, _ := number("SLURM_PROCID"); tasks != launched || rank != o.ProcessIndex {
			return group.Invalid("under mpiexec the processes find each other through MPI, or else need GOARRAY_COORDINATOR_ADDRESS: %v", err)
		}
	}
	if tasks == o.ProcessCount && tasks > 0 {
		return o.askSlurm()
	}
	return nil
}

// askMPI has process 0 choose a free port and a secret, and tell the others.
func (o *Options) askMPI(ctx context.Context) error {
	ctx, cancel := mailbox.WithTimeout(ctx, cmp.Or(o.Timeout, group.DefaultTimeout))
	defer cancel(nil)
	folders := func() []string {
		if root := cenv.Get("VIRTUAL_ENV"); o.SearchPath == "" && root != "" {
			found, _ := filepath.Glob(filepath.Join(root, "lib", "python3*", "site-packages"))
			return found
		}
		return filepath.SplitList(o.SearchPath)
	}
	chosen, err := mpi.Share(ctx, o.ProcessIndex, o.ProcessCount, folders, func(local bool) string {
		host := "127.0.0.1"
		probe, err := net.Listen("tcp", host+":0")
		if err != nil {
			return ""
		}
		defer probe.Close()
		if !local {
			name, _ := os.Hostname()
			host = cmp.Or(o.ListenHost, cenv.Get("GOARRAY_LISTEN_HOST"), name)
			if ip := net.ParseIP(host); ip != nil && ip.IsUnspecified() {
				host = name
			}
		}
		return net.JoinHostPort(host, strconv.Itoa(probe.Addr().(*net.TCPAddr).Port)) + " " + rand.Text()
	})
	address, secret, _ := strings.Cut(chosen, " ")
	o.Coordinator, o.Secret = address, cmp.Or(o.Secret, cenv.Get("GOARRAY_JOB_SECRET"), secret)
	return err
}

// firstNode matches the first name of a list such as "rack[2-3]-node[07,09],spare".
var firstNode, nodeRange = regexp.MustCompile(`^(?:[^,\[]|\[[^\]]*\])+`), regexp.MustCompile(`\[(\d+)[^\]]*\]`)

// askSlurm takes the step's first node, and a port that follows from its number. The
// ports lie above those that Linux hands out by itself.
func (o *Options) askSlurm() error {
	const firstPort, ports, stepsApart = 61000, 4500, 61
	job, err := number("SLURM_JOB_ID")
	if err != nil {
		return err
	}
	step, _ := number("SLURM_STEP_ID")
	host := nodeRange.ReplaceAllString(firstNode.FindString(cenv.Get("SLURM_STEP_NODELIST")), "$1")
	if cenv.Get("SLURM_STEP_NUM_NODES") == "1" {
		host = "127.0.0.1"
	}
	if job >= 0 && host != "" {
		o.Coordinator = net.JoinHostPort(host, strconv.Itoa(firstPort+(job*stepsApart+max(step, 0))%ports))
	}
	return nil
}

// FinalizeMPI tells mpiexec that this process has ended well, once all have. A program that mpiexec
// may start calls it last, after closing its job. Under any other launcher it does nothing.
func FinalizeMPI(ctx context.Context) error { return mpi.Finalize(ctx) }
