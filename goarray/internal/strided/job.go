package strided

import (
	"runtime"
	"sort"
	"sync"
	"sync/atomic"
	"time"
	"unsafe"

	"goarray/goarray/internal/cores"
)

const (
	// streamBytes is the size of batch from which the destination would not stay cached anyway.
	streamBytes = 16 << 20

	workerBytes = 512 << 10 // the least work worth a goroutine
	taskBytes   = 512 << 10
	minPiece    = 16 << 10
	maxGroup    = 64
)

// job is a large batch, cut into numbered tasks.
type job struct {
	groups       []group
	stream       bool
	pollInterval time.Duration
	lanes        []lane
	stopped      atomic.Bool
}

// group is consecutive copies with one plan. A task copies the same piece of each, so that shards
// which interleave in one array pass over that array once.
type group struct {
	plan
	dsts, srcs []unsafe.Pointer
	piece      []int64 // the length of a piece along each axis
	firstTask  int64
}

// lane is the range of tasks that one worker starts on. Workers that are far apart do not fault
// on the same huge page, which each of them would clear.
type lane struct {
	next atomic.Int64
	end  int64
	_    [cacheLine - 16]byte
}

func newJob(copies []Copy, total int64) *job {
	j := &job{groups: groupCopies(copies), stream: total >= streamBytes, pollInterval: 5 * time.Millisecond}
	var tasks int64
	for i := range j.groups {
		j.groups[i].firstTask = tasks
		tasks += j.groups[i].cut()
	}
	workers := min(int64(cores.Count()), max(total/workerBytes, 1), tasks)
	j.lanes = make([]lane, workers)
	for i := range workers {
		j.lanes[i].next.Store(tasks * i / workers)
		j.lanes[i].end = tasks * (i + 1) / workers
	}
	return j
}

func groupCopies(copies []Copy) []group {
	var groups []group
	dsts, srcs := make([]unsafe.Pointer, 0, len(copies)), make([]unsafe.Pointer, 0, len(copies))
	var buffer []axis
	for i := range copies {
		c := &copies[i]
		p, ok := newPlan(c, buffer[:0])
		if !ok {
			continue
		}
		buffer = p.axes
		if n := len(groups); n == 0 || len(groups[n-1].dsts) == maxGroup || !groups[n-1].equal(&p) {
			groups = append(groups, group{plan: p, dsts: dsts[len(dsts):], srcs: srcs[len(srcs):]})
			buffer = nil
		}
		dsts, srcs = append(dsts, c.Dst), append(srcs, c.Src)
		g := &groups[len(groups)-1]
		g.dsts, g.srcs = g.dsts[:len(g.dsts)+1], g.srcs[:len(g.srcs)+1]
	}
	return groups
}

// cut chooses the shape of a piece, and returns the number of tasks.
func (g *group) cut() int64 {
	g.piece = make([]int64, len(g.axes))
	room := max(max(taskBytes/int64(len(g.dsts)), minPiece)/g.unit, 1)
	last := len(g.axes) - 1
	tasks := int64(1)
	for i := last; i >= 0; i-- {
		limit := room
		if g.transposed && i == last {
			// Leave the other axis of the plane enough for whole tiles.
			limit = room / min(g.axes[i-1].n, tileRows(g.unit))
		}
		if limit > cacheLine {
			limit -= limit % cacheLine
		}
		g.piece[i] = min(g.axes[i].n, max(limit, 1))
		room /= g.piece[i]
		tasks *= ceilDiv(g.axes[i].n, g.piece[i])
	}
	return tasks
}

// run works on the calling goroutine too, and returns once every worker has quit.
func (j *job) run(stop func() error) error {
	var workers sync.WaitGroup
	defer func() {
		// Workers finish the task in hand, so this loses nothing once all tasks are claimed.
		j.stopped.Store(true)
		workers.Wait()
	}()
	for i := 1; i < len(j.lanes); i++ {
		workers.Go(func() { _ = j.work(i, nil) })
	}
	return j.work(0, stop)
}

// work empties its own lane, then helps with the others.
func (j *job) work(home int, stop func() error) error {
	var staging *stage
	if j.stream {
		staging = stages.Get().(*stage)
		defer stages.Put(staging)
		defer fence()
	}
	polled := time.Now()
	for i := range j.lanes {
		l := &j.lanes[(home+i)%len(j.lanes)]
		for !j.stopped.Load() {
			task := l.next.Add(1) - 1
			if task >= l.end {
				break
			}
			g := &j.groups[sort.Search(len(j.groups), func(i int) bool { return j.groups[i].firstTask > task })-1]
			g.copyPiece(task-g.firstTask, staging)
			if home != 0 {
				runtime.Gosched() // or a call from another thread would wait 10 ms for a processor
			}

			if stop != nil && time.Since(polled) >= j.pollInterval {
				if err := stop(); err != nil {
					return err
				}
				polled = time.Now()
			}
		}
	}
	return nil
}

// copyPiece numbers pieces in row-major order.
func (g *group) copyPiece(index int64, stage *stage) {
	var buffer [inlineAxes]axis
	axes := append(buffer[:0], g.axes...)
	var dstOffset, srcOffset int64
	for i := len(axes) - 1; i >= 0; i-- {
		a := &axes[i]
		pieces := ceilDiv(a.n, g.piece[i])
		start := index % pieces * g.piece[i]
		index /= pieces
		dstOffset += start * a.dst
		srcOffset += start * a.src
		a.n = min(g.piece[i], a.n-start)
	}
	for i := range g.dsts {
		g.walk(axes, unsafe.Add(g.dsts[i], dstOffset), unsafe.Add(g.srcs[i], srcOffset), stage)
	}
}

func ceilDiv(a, b int64) int64 { return (a + b - 1) / b }
