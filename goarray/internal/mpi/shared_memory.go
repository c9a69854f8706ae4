package mpi

// The files through which the processes of one machine talk.

import (
	"fmt"
	"os"
	"regexp"

	"golang.org/x/sys/unix"
)

const sharedFolder = "/dev/shm"

// sharedRoom returns the MB that this process could put there.
func sharedRoom() uint64 {
	var fs unix.Statfs_t
	if unix.Access(sharedFolder, unix.W_OK) != nil || unix.Statfs(sharedFolder, &fs) != nil {
		return 0
	}
	if fs.Blocks == 0 { // it has no limit
		return 1 << 20
	}
	return fs.Bavail * uint64(fs.Bsize) >> 20
}

// checkSharedRoom refuses a machine on which MPI would end its processes, for want of shared memory.
func checkSharedRoom(all []record) error {
	counts := map[string]uint64{}
	for _, r := range all {
		counts[r.Machine]++
	}
	for i, r := range all {
		count := counts[r.Machine]
		need := 2 * count // MPICH takes just over 1 MB for each
		if len(counts) == 1 {
			need = 6*count + 12 // UCX takes just over 4, and wants 16 free when it starts in the last
		}
		if count > 1 && r.SharedRoom < need {
			return Absent{fmt.Errorf("in process %d, %s has room for %d MB, and MPI needs %d; enlarge it, as with Docker's --shm-size",
				i, sharedFolder, r.SharedRoom, need)}
		}
	}
	return nil
}

// unlinkSharedMemory takes the name from MPICH's megabytes in /dev/shm, so that they go with the last process.
// MPICH does that only when it is finalized, which waits for all processes, and which a killed one never is.
func unlinkSharedMemory() {
	mapped, _ := os.ReadFile("/proc/self/maps")
	for _, path := range regexp.MustCompile(`(?m)/dev/shm/mpich_shm_\w+$`).FindAll(mapped, -1) {
		_ = os.Remove(string(path)) // unless another process has
	}
}
