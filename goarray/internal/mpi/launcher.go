package mpi

// Processes that mpiexec or srun has started.

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"slices"
	"strconv"
	"unsafe"

	"goarray/goarray/internal/cenv"
	"goarray/goarray/internal/fault"
	"goarray/pjrt"
)

var broadcast, finalize = define("Bcast"), define("Finalize")

// The variables in which MPICH's and Open MPI's launchers give a process its place.
var (
	RankVariables = []string{"PMI_RANK", "OMPI_COMM_WORLD_RANK"}
	SizeVariables = []string{"PMI_SIZE", "OMPI_COMM_WORLD_SIZE"}
)

func firstOf(names ...string) string {
	for _, name := range names {
		if value := cenv.Get(name); value != "" {
			return value
		}
	}
	return ""
}

// IsLaunched reports whether a launcher waits to introduce this process to others.
func IsLaunched() bool { return firstOf("PMI_FD", "PMI_PORT", "PMIX_RANK") != "" }

// awaitsLauncher reports whether the job's MPI is to be started by a launcher. That is for a library
// that the user has named, which may need its own, if the launcher's processes are the job's.
func awaitsLauncher(job Job) bool {
	return IsLaunched() && cenv.Get(libraryVariable) != "" && cenv.Get("GOARRAY_PROCESS_ID") == "" &&
		cmp.Or(firstOf(SizeVariables...), cenv.Get("SLURM_STEP_NUM_TASKS")) == strconv.Itoa(job.ProcessCount())
}

// maxShared bounds what Share passes on.
const maxShared = 1024

// Share starts MPI under its launcher, unless that has been done, and returns what process 0's
// choose does. That is told whether all the processes are on one machine.
func Share(ctx context.Context, index, count int, folders func() []string, choose func(local bool) string) (string, error) {
	state.Lock()
	defer state.Unlock()
	if err := loadOnce(folders); err != nil {
		return "", Absent{err}
	}
	local := firstOf("MPI_LOCALNRANKS", "OMPI_COMM_WORLD_LOCAL_SIZE") == strconv.Itoa(count) || cenv.Get("SLURM_STEP_NUM_NODES") == "1"
	first := state.world == ""
	if first {
		var network map[string]string
		if state.launched = true; local {
			network = onOneMachine
		}
		if err := start(ctx, rand.Text(), network); err != nil {
			return "", fault.Explain(err, "starting MPI")
		}
	}
	if state.rank != index || state.size != count {
		return "", fault.Status(pjrt.FailedPrecondition, "the launcher made this process %d of %d, and the MPI library %s says %d of %d; "+
			"use the mpiexec of the mpi extra, or name the launcher's own library in %s", index, count, state.path, state.rank, state.size, libraryVariable)
	}
	name, text := []byte(state.world), make([]byte, maxShared)
	if index == 0 {
		copy(text, choose(local))
	}
	if err := blocking(ctx, func() error {
		return cmp.Or(
			broadcast.block(uintptr(unsafe.Pointer(&name[0])), uintptr(len(name)), typeByte, 0, commWorld),
			broadcast.block(uintptr(unsafe.Pointer(&text[0])), maxShared, typeByte, 0, commWorld),
		)
	}); err != nil {
		return "", err
	}
	state.world = string(name)
	return string(text[:max(slices.Index(text, 0), 0)]), nil
}

// Finalize tells a launcher that this process is done, which waits for the others. It does
// nothing unless one started MPI, nor after a job has failed: the launcher then ends the others.
func Finalize(ctx context.Context) error {
	state.Lock()
	defer state.Unlock()
	failed := state.job != nil && state.job.Err() != nil && !errors.Is(state.job.Err(), pjrt.FailedPrecondition) // which is a closed one's
	if !state.launched || givenUp() != nil || failed {
		return nil
	}
	giveUp(fault.Status(pjrt.FailedPrecondition, "MPI has been finalized"))
	return blocking(ctx, func() error { return finalize.enter() })
}
