package tensorfile

import (
	"io/fs"
	"sync"
	"sync/atomic"
	"time"

	"goarray/goarray/internal/cores"

	"goarray/goarray/sharding"
)

const (
	maxScratch = 8 << 20   // of all workers together
	maxTile    = 512 << 10 // stays in a core's cache between the read and the scatter
	maxWorkers = 64
	// streamTile is larger because a stream cannot choose its tiles' shape, and
	// a transpose needs many rows at once.
	streamTile = 4 << 20
	// maxBatch is how many tiles a worker takes at once. Workers on neighbouring
	// tiles would fault in, and clear, the same huge pages of the destination.
	maxBatch = 64

	progressInterval = 10 * time.Millisecond
)

// Part is a region of an array and the memory to read it into.
type Part struct {
	Region sharding.Region
	Data   []byte // dense, row-major, in the host's byte order
}

// Read fills parts from Entries[entry], in one pass. Parts may be empty and
// need not cover the array; their Data must not overlap. A .npz member's CRC is
// checked if they do cover it.
//
// progress may be nil. It is called on Read's goroutine about every 10 ms and
// at the end, with the bytes of Data filled since its last call, which may be
// none. If it returns an error, Read stops and returns that error as it is.
//
// After a failure Data holds anything, but nothing writes to it any more.
func (f *File) Read(entry int, parts []Part, progress func(bytes int64) error) error {
	if entry < 0 || entry >= len(f.Entries) {
		return f.inRead(unsupported("entry %d, want an index below %d", entry, len(f.Entries)))
	}
	e := &f.Entries[entry]
	if e.part != nil {
		f = e.part
	}
	workers := min(cores.Count(), maxWorkers)
	t := tuning{tile: min(maxTile, maxScratch/int64(workers)), directRun: 16 << 10, gap: 4 << 10}
	if e.sequential() {
		t.tile = streamTile
	}
	return f.read(e, parts, progress, t, workers)
}

func (f *File) read(e *Entry, parts []Part, progress func(int64) error, t tuning, workers int) error {
	describe := func(err error) error {
		if f.Format != NPY {
			err = inEntry(e.Name, err)
		}
		return f.inRead(err)
	}
	if f.closed.Load() {
		return describe(fs.ErrClosed)
	}
	p, err := newPlan(e, parts, t.tile)
	if err != nil {
		return describe(err)
	}
	if progress == nil {
		progress = func(int64) error { return nil }
	}
	if e.sequential() {
		workers = 1
	}
	j := &job{file: f, entry: e, plan: p, tuning: t, batch: min(max(p.tiles/int64(4*workers), 1), maxBatch)}
	if brief := e.size <= t.tile && (e.member == nil || e.size <= maxTile && e.member.stored <= maxTile); brief || p.tiles == 0 {
		j.work()
	} else if err := j.supervise(int(min(int64(workers), p.tiles)), progress); err != nil {
		return err
	}
	if err := j.result(); err != nil {
		return describe(err)
	}
	return progress(j.done.Load())
}

// job is the state that the workers of one read share.
type job struct {
	file   *File
	entry  *Entry
	plan   *plan
	tuning tuning
	batch  int64

	next atomic.Int64 // the first tile that no worker has taken
	done atomic.Int64 // bytes filled and not yet reported
	stop atomic.Bool

	mu  sync.Mutex // guards the fields below
	sum checksum
	err error
}

// supervise runs workers and reports their progress. It returns the error of
// progress, if any, and only after the last worker has ended.
func (j *job) supervise(workers int, progress func(int64) error) error {
	var running atomic.Int64
	running.Store(int64(workers))
	ended := make(chan struct{})
	for range workers {
		go func() {
			j.work()
			if running.Add(-1) == 0 {
				close(ended)
			}
		}()
	}
	defer func() { // runs if progress panics, too
		j.stop.Store(true)
		<-ended
	}()
	ticker := time.NewTicker(progressInterval)
	defer ticker.Stop()
	for {
		select {
		case <-ended:
			return nil
		case <-ticker.C:
			if err := progress(j.done.Swap(0)); err != nil {
				return err
			}
		}
	}
}

// work reads tiles until none are left, and stops the job if one fails.
func (j *job) work() {
	e := j.entry
	r := tileReader{plan: j.plan, tuning: j.tuning, source: newSource(j.file.data, e, &j.stop)}
	defer r.release()
	if e.member != nil && j.plan.wanted >= e.size {
		r.sumUpTo = e.size
	}
	err := j.readTiles(&r)

	j.mu.Lock()
	defer j.mu.Unlock()
	j.sum.merge(r.sum)
	if err != nil && j.err == nil {
		j.err = err
		j.stop.Store(true)
	}
}

func (j *job) readTiles(r *tileReader) error {
	for {
		first := j.next.Add(j.batch) - j.batch
		if first >= j.plan.tiles {
			return nil
		}
		for index := first; index < min(first+j.batch, j.plan.tiles); index++ {
			if j.stop.Load() {
				return nil
			}
			filled, err := r.read(j.plan.tileAt(index))
			if err != nil {
				return err
			}
			j.done.Add(filled)
		}
	}
}

// result is valid once all workers have ended.
func (j *job) result() error {
	e := j.entry
	if j.err != nil || e.member == nil || j.sum.bytes != e.size {
		return j.err
	}
	if crc := crcShift(e.member.headerCRC, e.size) ^ j.sum.crc; crc != e.member.crc {
		return corrupt("the data has CRC %08x, but the archive says %08x", crc, e.member.crc)
	}
	return nil
}
