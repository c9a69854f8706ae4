// Package kernels computes, behind custom calls, what no rewrite makes the CPU plugin do quickly.
// Package passes puts the calls in programs, and importing this package provides their handlers.
//
// A call has one attribute, "plan": a [Plan] as JSON. Serialized executables hold the targets
// and the plans, so both are a stored format: a change of meaning needs a new [Prefix].
//
// # Invariants
//
//   - A handler checks every size against its buffers before it touches memory.
//   - A result depends neither on the number of threads, nor on which of them does what.
//   - Each vector routine has a portable form, which the tests compare it with.
//   - Like the plugin's own code, vector arithmetic flushes subnormal numbers to zero.
package kernels

import (
	"encoding/json"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"unsafe"

	"goarray/goarray/dtype"
	"goarray/goarray/ffi"
	"goarray/goarray/internal/fault"
	"goarray/goarray/internal/hostmem"
	"goarray/pjrt"
)

// Prefix starts the name of every target.
const Prefix = "goarray_v1_"

// Plan is what a call is to do, beyond what the shapes of its buffers say.
type Plan interface {
	// Target names the custom call.
	Target() string
	// run panics with a misfit if the buffers do not suit the plan.
	run(c *call)
}

// call is what a kernel is given.
type call struct {
	args, results []ffi.Buffer
	threads       interface {
		Workers() int
		Parallel(workers, tasks int, work func(worker, task int))
	}
	blocks []*hostmem.Block

	// Calls are reused with this memory, since allocating would take as long as a small product does.
	job   job
	words [512]uint64
	used  int
}

var spareCalls = sync.Pool{New: func() any { return new(call) }}

func init() {
	handlers := map[string]ffi.Handler{}
	add[Product](handlers)
	add[Pack](handlers)
	add[Softmax](handlers)
	add[Extreme](handlers)
	add[Pool](handlers)
	add[Cumulate](handlers)
	add[Sort](handlers)
	ffi.Provide(func(r ffi.Request) (ffi.Handler, error) {
		if r.Platform != "cpu" {
			return nil, nil
		}
		return handlers[r.Target], nil
	})
}

// Serves reports whether a target is a kernel's.
func Serves(target string) bool { return strings.HasPrefix(target, Prefix) }

// maxPlans bounds the decoded plans that are kept of one kind.
const maxPlans = 4096

func add[P Plan](handlers map[string]ffi.Handler) {
	var plans sync.Map
	var count atomic.Int64
	handlers[(*new(P)).Target()] = func(c *ffi.Call) error {
		text, err := ffi.Attr[string](c, "plan")
		if err != nil {
			return err
		}
		plan, known := plans.Load(text)
		if !known {
			var decoded P
			if err := json.Unmarshal([]byte(text), &decoded); err != nil {
				return fault.Status(pjrt.InvalidArgument, "its plan is malformed: %v", err)
			}
			if count.Add(1)%maxPlans == 0 {
				plans.Clear()
			}
			plan = decoded
			plans.Store(text, plan)
		}
		own := spareCalls.Get().(*call)
		own.args, own.results, own.threads = c.Args, c.Results, c
		err = execute(plan.(Plan), own)
		own.args, own.results, own.threads, own.blocks, own.job, own.used = nil, nil, nil, nil, job{}, 0
		spareCalls.Put(own)
		return err
	}
}

// misfit is the panic by which a kernel fails.
type misfit struct{ error }

func execute(p Plan, c *call) (err error) {
	defer func() {
		for _, b := range c.blocks {
			b.Release()
		}
		switch cause := recover().(type) {
		case nil:
		case misfit:
			err = cause.error
		default:
			panic(cause)
		}
	}()
	for _, b := range c.results {
		hostmem.AdviseHuge(b.Data)
	}
	p.run(c)
	return nil
}

func (c *call) require(holds bool) {
	if !holds {
		panic(misfit{fault.Status(pjrt.InvalidArgument, "its operands %v and results %v do not suit its plan", c.args, c.results)})
	}
}

// sizes returns the shape of a buffer that must have elements, and one of the types.
func (c *call) sizes(b ffi.Buffer, types ...dtype.DType) []int {
	c.require(len(b.Data) > 0 && (types == nil || slices.Contains(types, b.DType)))
	shape := scratch[int](c, len(b.Shape))
	for i, n := range b.Shape {
		shape[i] = int(n)
	}
	return shape
}

// lines returns the shape of an operand that is worked on along the middle one of three axes.
func (c *call) lines(types ...dtype.DType) (outer, n, inner int) {
	c.require(len(c.args) > 0 && len(c.results) > 0 && len(c.args[0].Shape) == 3)
	shape := c.sizes(c.args[0], types...)
	return shape[0], shape[1], shape[2]
}

// scratch returns memory with any contents, which lasts for the call and must not hold pointers. Only the handler's thread may ask.
func scratch[T any](c *call, count int) []T {
	if words := ceilDiv(count*int(unsafe.Sizeof(*new(T))), 8); words < len(c.words)-c.used {
		c.used += words
		return unsafe.Slice((*T)(unsafe.Pointer(&c.words[c.used-words])), count)
	}
	block, err := hostmem.Alloc(int64(count) * int64(unsafe.Sizeof(*new(T))))
	if err != nil {
		panic(misfit{fault.Status(pjrt.ResourceExhausted, "out of host memory: %v", err)})
	}
	c.blocks = append(c.blocks, block)
	return as[T](block.Bytes())
}

// cyclesPerWorker is the least work for which another thread is worth waking.
const cyclesPerWorker = 20_000

// workers returns how many threads should share work of about that many processor cycles.
func (c *call) workers(cycles int) int {
	if cycles < 2*cyclesPerWorker {
		return 1
	}
	return min(c.threads.Workers(), cycles/cyclesPerWorker)
}

// spread cuts count items into runs, and shares those among workers.
func (c *call) spread(workers, count int, work func(worker, first, end int)) {
	const runsPerWorker = 8
	if workers == 1 {
		work(0, 0, count)
		return
	}
	runs := min(count, workers*runsPerWorker)
	c.threads.Parallel(workers, runs, func(worker, i int) { work(worker, count*i/runs, count*(i+1)/runs) })
}

// strips shares the lines of an array among workers. Each gets neighbouring lines, whose elements at
// one index are contiguous: at most limit of them, from column first up to end of one outer index.
func (c *call) strips(workers, outer, inner, limit int, work func(worker, o, first, end int)) {
	width := min(limit, roundUp(ceilDiv(inner, ceilDiv(workers, outer)), 16))
	across := ceilDiv(inner, width)
	c.spread(workers, outer*across, func(worker, first, end int) {
		for i := first; i < end; i++ {
			work(worker, i/across, i%across*width, min(i%across*width+width, inner))
		}
	})
}

func as[T, S any](data []S) []T {
	return unsafe.Slice((*T)(unsafe.Pointer(unsafe.SliceData(data))), len(data)*int(unsafe.Sizeof(data[0]))/int(unsafe.Sizeof(*new(T))))
}

func ceilDiv(a, b int) int { return (a + b - 1) / b }
func roundUp(a, b int) int { return ceilDiv(a, b) * b }

func product(sizes []int) int {
	n := 1
	for _, size := range sizes {
		n *= size
	}
	return n
}
