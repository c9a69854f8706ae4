package mpi

// Starting the library, once in a process, and joining the processes of a job with it.

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"slices"
	"strconv"
	"sync"
	"unsafe"

	"golang.org/x/sys/unix"

	"goarray/goarray/group"
	"goarray/goarray/internal/async"
	"goarray/goarray/internal/cenv"
	"goarray/goarray/internal/fault"
	"goarray/goarray/internal/lists"
	"goarray/pjrt"
)

// store holds "CLIENT/ROUND/PROCESS" and "CLIENT/ROUND/all". Its name has their version.
const store = "goarray mpi 1"

var (
	initialized, initThread, queryThread = define("Initialized"), define("Init_thread"), define("Query_thread")
	setErrorHandler, commRank, commSize  = define("Comm_set_errhandler"), define("Comm_rank"), define("Comm_size")
)

// Job is a group whose members are processes.
type Job interface {
	group.Member
	Err() error
	Done() <-chan struct{}
	Fail(reason string)
	HasLeft(process int) bool
	Addr() net.Addr
}

// state is the library's.
var state struct {
	sync.Mutex
	path       string // once it is loaded
	world      string // once it has started: a name that only the processes of its world have
	rank, size int
	launched   bool     // by a launcher that wants it finalized
	job        Job      // the latest
	manager    *os.File // stays open
}

// record is what a process tells the others before any starts MPI.
type record struct {
	Problem   string // why it cannot
	Loopback  bool   // it listens only there
	Machine   string
	World     string
	PID, Rank int
	Proposal  string // of a name for a new world
	Launched  bool   // a launcher will introduce it

	SharedRoom uint64 // in MB
}

// Absent is why a job goes without MPI. Every process finds one, and the job is unharmed.
type Absent struct{ error }

// Join returns a communicator of the job's processes, in their order. Every process calls it, with
// one name for this use. It starts MPI if that has not been done.
func Join(ctx context.Context, job Job, name string, folders func() []string) (*Comm, error) {
	ctx, cancel := job.Bound(ctx)
	defer cancel()
	round := 0
	gather := func(own []byte) ([][]byte, error) {
		round++
		return allGather(ctx, job, fmt.Sprintf("%s%d/", name, round), own)
	}
	exchange := func(own record) (all []record, err error) {
		text, _ := json.Marshal(own)
		texts, err := gather(text)
		all = make([]record, len(texts))
		for i := 0; i < len(texts) && err == nil; i++ {
			if err = json.Unmarshal(texts[i], &all[i]); err == nil && all[i].Problem != "" {
				err = Absent{fmt.Errorf("in process %d, %s", i, all[i].Problem)}
			}
		}
		return all, err
	}
	own := ownRecord(job, folders)
	all, err := exchange(own)
	if err == nil && !distinct(lists.Map(all, func(r record) string { return fmt.Sprint(r.Machine, r.PID) })) {
		return nil, Absent{errors.New("some members of the job share a process, and MPI needs one for each")}
	}
	if err == nil && !slices.ContainsFunc(all, func(r record) bool { return r.World != "" || r.Launched != own.Launched }) {
		if err := checkSharedRoom(all); err != nil {
			return nil, err
		}
		if !shareMachine(all) {
			if _, err := exchange(record{Problem: checkNetwork(ctx, job, name, networkOf(job, all))}); err != nil {
				return nil, err
			}
		}
		if err := startIn(ctx, job, all, gather); err != nil {
			return nil, fault.Explain(err, "starting MPI")
		}
		all, err = exchange(ownRecord(job, folders))
	}
	if err != nil {
		return nil, err
	}
	ranks := lists.Map(all, func(r record) int { return r.Rank })
	if slices.ContainsFunc(all, func(r record) bool { return r.World == "" || r.World != all[0].World }) || !distinct(ranks) {
		return nil, Absent{errors.New("MPI starts once in a process, and these did not start it together; " +
			"start new processes for this job, and use a library that belongs with their launcher")}
	}
	state.Lock()
	state.job = job
	state.Unlock()
	defer unlinkSharedMemory() // every process has started, so it has the file open
	return (&Comm{commWorld}).Subset(ctx, ranks)
}

func distinct[T cmp.Ordered](all []T) bool {
	return len(slices.Compact(slices.Sorted(slices.Values(all)))) == len(all)
}

func ownRecord(job Job, folders func() []string) record {
	state.Lock()
	defer state.Unlock()
	own := record{Machine: machine(), Loopback: hostOf(job).IsLoopback(), PID: os.Getpid(), World: state.world, Rank: state.rank, Proposal: rand.Text(), Launched: awaitsLauncher(job)}
	own.SharedRoom = sharedRoom()
	if err := cmp.Or(givenUp(), loadOnce(folders)); err != nil {
		own.Problem = err.Error()
	}
	return own
}

// allGather goes through process 0, so that the store sees a few requests for each process.
func allGather(ctx context.Context, job Job, prefix string, own []byte) (all [][]byte, err error) {
	s := job.Store(store)
	if job.ProcessIndex() != 0 {
		if err = s.Set(ctx, prefix+strconv.Itoa(job.ProcessIndex()), own, false); err != nil {
			return nil, err
		}
		text, err := s.Get(ctx, prefix+"all")
		if err == nil && (json.Unmarshal(text, &all) != nil || len(all) != job.ProcessCount()) {
			return nil, fault.Status(pjrt.DataLoss, "the processes' records for MPI are malformed")
		}
		return all, err
	}
	all = append(all, own)
	for process := 1; process < job.ProcessCount(); process++ {
		text, err := s.Get(ctx, prefix+strconv.Itoa(process))
		if err != nil {
			return nil, fault.Explain(err, "waiting for process %d", process)
		}
		all = append(all, text)
	}
	text, _ := json.Marshal(all)
	return all, s.Set(ctx, prefix+"all", text, false)
}

// loadOnce loads the library, unless one is loaded. The caller holds state.
func loadOnce(folders func() []string) error {
	if state.path != "" {
		return nil
	}
	path, err := Find(folders)
	if err != nil {
		return err
	}
	defer keepSignals()()
	defer setDefaults(hookless)()
	if err = load(path); err == nil {
		state.path = path
	}
	return err
}

// startIn starts MPI in all the job's processes.
func startIn(ctx context.Context, job Job, all []record, gather func([]byte) ([][]byte, error)) error {
	state.Lock()
	defer state.Unlock()
	machines, name := lists.Map(all, func(r record) string { return r.Machine }), all[0].Proposal
	network := networkOf(job, all)
	if all[0].Launched {
		state.launched = true
		return start(ctx, name, network)
	}
	ends, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return err
	}
	for variable, value := range map[string]string{
		"PMI_FD": strconv.Itoa(ends[0]), "PMI_RANK": strconv.Itoa(job.ProcessIndex()), "PMI_SIZE": strconv.Itoa(len(all)),
		"MPIR_CVAR_PMI_VERSION": "1", "PMI_PORT": "", "PMI_ID": "", "PMI_SPAWNED": "", "MPI_LOCALNRANKS": "", "MPI_LOCALRANKID": "",
	} {
		defer cenv.Override(variable, value)()
	}
	m := newManager(machines, gather)
	m.known[nameKey], state.manager = name, os.NewFile(uintptr(ends[1]), "pmi")
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	go func(end *os.File) { stop(m.serve(end)) }(state.manager)
	return start(ctx, name, network)
}

// start initializes the loaded library, unless the user has. The caller holds state.
func start(ctx context.Context, world string, network map[string]string) error {
	defer keepSignals()()
	defer setDefaults(hookless)()
	defer setDefaults(network)()
	var begun, level, rank, size int32
	if err := blocking(ctx, func() error {
		err := initialized.call(uintptr(unsafe.Pointer(&begun)))
		if err == nil && begun == 0 {
			err = initThread.block(0, 0, threadMultiple, uintptr(unsafe.Pointer(&level)))
		}
		if err != nil {
			return err
		}
		return cmp.Or(
			queryThread.call(uintptr(unsafe.Pointer(&level))),
			setErrorHandler.call(commWorld, errorsReturn), setErrorHandler.call(commSelf, errorsReturn),
			commRank.call(commWorld, uintptr(unsafe.Pointer(&rank))), commSize.call(commWorld, uintptr(unsafe.Pointer(&size))),
		)
	}); err != nil {
		return err
	}
	if level != threadMultiple {
		giveUp(fault.Status(pjrt.FailedPrecondition, "the MPI library %s does not give MPI_THREAD_MULTIPLE", state.path))
		return givenUp()
	}
	state.world, state.rank, state.size, state.launched = world, int(rank), int(size), state.launched && begun == 0
	return nil
}

// blocking makes calls that wait for other processes. If they fail, or ctx ends first, MPI is given up.
func blocking(ctx context.Context, calls func() error) (err error) {
	done := make(chan error, 1)
	go func() { done <- async.Protect(calls) }()
	select {
	case err = <-done:
	case <-ctx.Done():
		err = context.Cause(ctx)
	}
	if err != nil {
		abandon(err)
	}
	return err
}
