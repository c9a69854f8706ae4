package lapack

import (
	"math"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"unsafe"

	"goarray/goarray/internal/cores"

	"github.com/ebitengine/purego"

	"goarray/goarray/dtype"
	"goarray/goarray/ffi"
	"goarray/pjrt"
)

// The arguments of [call.run] are ints, regions, and these.
type (
	// letter is a CHARACTER.
	letter byte
	// lead is the leading dimension of a matrix with that many rows.
	lead int
	// work is WORK and LWORK: as many elements as the routine asks for, and at least this many.
	work int
	// sized is a region and then its length.
	sized region
	// constant is a number that every member shares.
	constant struct{ at unsafe.Pointer }
	// silent is the INFO of a routine that only an illegal argument can fail.
	silent struct{}
	// unused is an array that the routine does not touch.
	unused struct{}
)

const (
	maxArguments = 20
	// Up to maxSharedSide a batch is shared out by members. OpenBLAS splits larger matrices itself.
	maxSharedSide = 96
	// A worker is worth starting for workerCost, in which a member counts as
	// memberCost plus its elements times its side.
	workerCost, memberCost = 200_000, 400
)

// worker calls the routine for one member after another.
type worker struct {
	*call
	member int
	memory unsafe.Pointer // scratch

	// Fortran takes every argument by address, and then the length of each letter.
	count     int
	addresses [maxArguments]uintptr
	strides   [maxArguments]uintptr
	passed    [maxArguments]uintptr // for the member; as a local it would be allocated for each
	numbers   [maxArguments]int32
	spare     [2]float64 // what a query's arrays and unused ones point to
	wanted    [2]float64 // a query's answer
	status    int32
}

// run calls the routine on each member, with the arguments in LAPACK's order.
func (c *call) run(args ...any) error {
	if c.err != nil || !slices.ContainsFunc(c.Results, func(b ffi.Buffer) bool { return len(b.Data) > 0 }) {
		return c.err
	}
	forking.RLock()
	defer forking.RUnlock()
	c.library.callers <- struct{}{}
	defer func() { <-c.library.callers }()

	first := newWorker(c)
	var workspace region
	for _, arg := range args {
		if least, ok := arg.(work); ok {
			workspace = c.temporary(c.element, first.query(args, int(least)))
		}
	}
	if !first.prepare(args, workspace) {
		return c.err
	}
	members := ffi.Buffer{Shape: c.batch}.Len()
	workers := []*worker{first}
	for range c.workers(members) - 1 {
		select {
		case c.library.callers <- struct{}{}:
			defer func() { <-c.library.callers }()
			workers = append(workers, newWorker(c))
			if !workers[len(workers)-1].prepare(args, workspace) {
				return c.err
			}
		default:
		}
	}
	share(workers, members)
	for _, w := range workers {
		if w.status != 0 {
			c.fail(pjrt.Internal, "LAPACK refused its argument %d", -w.status)
		}
	}
	return c.err
}

// newWorker keeps the worker on the heap, where the addresses of its fields hold.
//
//go:noinline
func newWorker(c *call) *worker { return &worker{call: c} }

// workers returns how many threads the batch can keep busy.
func (c *call) workers(members int) int {
	if members == 1 || c.side > maxSharedSide {
		return 1
	}
	n := min(members, members*(memberCost+c.side*c.side*c.side)/workerCost)
	if n < 2 {
		return 1
	}
	return min(n, cores.Count(), c.library.threads())
}

// share has the workers take runs of members until none is left. The first stays on this thread.
func share(workers []*worker, members int) {
	if len(workers) == 1 {
		workers[0].solve(0, members)
		return
	}
	var next atomic.Int64
	step := max(members/(16*len(workers)), 1)
	take := func(w *worker) {
		for {
			end := int(next.Add(int64(step)))
			if end-step >= members {
				return
			}
			w.solve(end-step, min(end, members))
		}
	}
	var others sync.WaitGroup
	defer others.Wait()
	for _, w := range workers[1:] {
		others.Go(func() { take(w) })
	}
	take(workers[0])
}

// query asks the routine how many elements of workspace it wants.
func (w *worker) query(args []any, least int) int {
	if least > math.MaxInt32 { // its own sum would overflow
		return least
	}
	w.bind(args, region{}, true)
	w.invoke()
	w.status = 0
	answer := w.wanted[0]
	if w.real == dtype.Float32 {
		answer = float64(*(*float32)(unsafe.Pointer(&w.wanted)))
	}
	return workLength(answer, w.real, least)
}

// workLength turns the answer to a query into a length that is safe to use.
func workLength(answer float64, d dtype.DType, least int) int {
	if d == dtype.Float32 && answer >= 1<<24 { // it may have been rounded down
		answer = float64(math.Nextafter32(float32(answer), math.MaxFloat32))
	}
	if answer >= 1 && answer <= math.MaxInt32 {
		return max(int(answer), least)
	}
	return max(least, 1)
}

// prepare gives the worker its scratch memory and its arguments, and reports whether it could.
func (w *worker) prepare(args []any, workspace region) bool {
	if w.err == nil && w.scratch > 0 {
		if block := w.allocate(w.scratch); block != nil {
			w.memory = block.Pointer()
		}
	}
	if w.err != nil {
		return false
	}
	w.bind(args, workspace, false)
	return true
}

// bind lays out the arguments for the first member, or for a query, which reads no array.
func (w *worker) bind(args []any, workspace region, query bool) {
	w.count = 0
	pointer := func(p unsafe.Pointer, stride int) {
		w.addresses[w.count], w.strides[w.count] = uintptr(p), uintptr(stride)
		w.count++
	}
	number := func(n int) {
		w.numbers[w.count] = int32(n)
		pointer(unsafe.Pointer(&w.numbers[w.count]), 0)
	}
	array := func(r region) {
		switch {
		case query && r.dtype == dtype.Int32: // INFO must not share a place with what a query writes
			number(0)
		case query || r.size <= r.offset && !r.scratch:
			pointer(unsafe.Pointer(&w.spare), 0)
		case r.scratch:
			pointer(unsafe.Add(w.memory, r.offset), 0)
		default:
			pointer(unsafe.Add(r.base, r.offset), r.size)
		}
	}
	letters := 0
	for _, arg := range args {
		switch arg := arg.(type) {
		case int:
			number(arg)
		case lead:
			number(max(int(arg), 1))
		case letter:
			number(int(arg)) // every supported machine is little-endian
			letters++
		case region:
			array(arg)
		case sized:
			array(region(arg))
			number(arg.size / width(arg.dtype))
		case work:
			if query {
				pointer(unsafe.Pointer(&w.wanted), 0)
				number(-1)
			} else {
				array(workspace)
				number(workspace.size / width(workspace.dtype))
			}
		case constant:
			pointer(arg.at, 0)
		case silent:
			pointer(unsafe.Pointer(&w.status), 0)
		case unused:
			pointer(unsafe.Pointer(&w.spare), 0)
		default:
			panic("lapack: an argument of an unknown type")
		}
	}
	for range letters {
		w.addresses[w.count], w.strides[w.count] = 1, 0
		w.count++
	}
}

func (w *worker) invoke() {
	for i := range w.count {
		w.passed[i] = w.addresses[i] + uintptr(w.member)*w.strides[i]
	}
	purego.SyscallN(w.function, w.passed[:w.count]...)
	runtime.KeepAlive(w)
}

// solve works on the members from begin up to end.
func (w *worker) solve(begin, end int) {
	for w.member = begin; w.member < end; w.member++ {
		for _, c := range w.copies {
			copy(values[byte](w, c.to), values[byte](w, c.from))
		}
		if w.accept != nil && !w.accept(w) {
			w.reject()
			continue
		}
		w.invoke()
		if w.after != nil {
			w.after(w)
		}
	}
}

// values returns the part of r that belongs to the worker's member.
func values[T any](w *worker, r region) []T {
	if r.size == 0 {
		return nil
	}
	length := r.size / int(unsafe.Sizeof(*new(T)))
	if r.scratch {
		return unsafe.Slice((*T)(unsafe.Add(w.memory, r.offset)), length)
	}
	return unsafe.Slice((*T)(unsafe.Add(r.base, w.member*r.size)), length)
}
