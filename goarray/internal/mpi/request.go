package mpi

import (
	"context"
	"sync"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"goarray/goarray/internal/async"
	"goarray/goarray/internal/fault"
	"goarray/pjrt"
)

var test = define("Test")

// Request is an operation that has been started, or has failed to be.
type Request struct {
	handle uintptr
	done   int32
	err    error
}

// held has the Go memory of each request that is not done, for good if it never is.
var held sync.Map

func begin(r *routine, memory any, args ...uintptr) *Request {
	request := &Request{}
	held.Store(request, memory)
	request.err = r.call(append(args, uintptr(unsafe.Pointer(&request.handle)))...)
	return request
}

// Test advances every operation of the process, and reports whether this one is done.
func (r *Request) Test() (done bool, err error) {
	if r.err == nil && r.done == 0 {
		if r.err = test.call(uintptr(unsafe.Pointer(&r.handle)), uintptr(unsafe.Pointer(&r.done)), noStatus); r.done != 0 {
			held.Delete(r)
		}
	}
	return r.done != 0, r.err
}

const (
	// briefly is how long a wait keeps its core. MPI moves data only while it is called, and cannot be slept in.
	briefly = 5 * time.Millisecond
	// slowestByte is the time for each byte that a wait keeps it longer, that of a slow network.
	slowestByte = 100 * time.Nanosecond
	maxNap      = time.Millisecond
	// settling is how long other processes get to learn of a failure, and so to stop using this one's memory.
	settling = 250 * time.Millisecond
)

// Await calls done, which tests requests that move that many bytes, until it is true. It gives up
// when the job fails, at the job's timeout, or when the caller does. The requests then go on.
func Await(ctx context.Context, job Job, bytes int, done func() (bool, error)) error {
	var bounded context.Context
	for begin := time.Now(); ; {
		if ended, err := done(); ended || err != nil {
			return err
		}
		if err := job.Err(); err != nil {
			return err
		}
		waited := time.Since(begin)
		if waited < briefly+time.Duration(bytes)*slowestByte {
			unix.Syscall(unix.SYS_SCHED_YIELD, 0, 0, 0)
			continue
		}
		if bounded == nil {
			var cancel context.CancelFunc
			bounded, cancel = job.Bound(ctx)
			defer cancel()
		}
		if bounded.Err() != nil {
			return context.Cause(bounded)
		}
		if err := async.Interrupted(ctx); err != nil {
			return err
		}
		nap := unix.NsecToTimespec(int64(min(waited/64, maxNap)))
		_ = unix.Nanosleep(&nap, nil)
	}
}

// Finish waits for a collective. If that fails, so does the job, and MPI is given up. Either way,
// the memory is the caller's again.
func (r *Request) Finish(job Job, bytes int) error {
	err := Await(context.Background(), job, bytes, r.Test)
	if err != nil {
		abandon(err)
		job.Fail("waiting for the others in a collective: " + err.Error())
		time.Sleep(settling)
	}
	// A process whose job has failed takes its memory back, and this one may have been reading it.
	return job.Err()
}

func abandon(cause error) {
	giveUp(fault.Status(pjrt.FailedPrecondition, "MPI cannot be used again after a failure (%v); start new processes", cause))
}
