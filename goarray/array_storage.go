package goarray

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"unsafe"

	"goarray/goarray/internal/async"
	"goarray/goarray/internal/fault"
	"goarray/goarray/internal/hostmem"
	"goarray/pjrt"
)

// ownership says who else can reach the memory under a buffer.
type ownership uint8

const (
	exclusive ownership = iota // nobody: the only kind that a program may overwrite
	shared                     // the replicas of one value
	foreign                    // the user, who lent it
)

// storage is the record of one allocation: one shard in one memory. Arrays,
// views and running calls each hold a reference.
type storage struct {
	refs      atomic.Int32
	ownership ownership
	memory    *Memory
	lender    *loan // of a view of device memory, which work that reads it must hold
	entry

	block   *hostmem.Block // the memory of a pooled shard, which has no buffer until it is acquired (array_small.go)
	lending sync.Mutex     // held while such a shard gets its buffer

	// The fields below launched are set by the time that it ends. It is nil unless the shard is deferred.
	launched *async.Future
	buffer   pjrt.Buffer
	ready    *async.Future
	backing  *storage // the owner of buffer, if that is another

	copies  atomic.Int32 // the plugin's copies of it that have yet to end
	waiters atomic.Int32 // the calls in a backlog that take it
}

// init sets up a new shard with one reference. The caller keeps the client alive,
// lists the shard, and sets the buffer.
func (s *storage) init(m *Memory, d DType, shape []int64, o ownership) *storage {
	s.memory, s.ownership, s.Borrowed, s.Size = m, o, o == foreign, deviceBytes(d, shape)
	s.refs.Store(1)
	m.device.client.retain()
	return s
}

func deviceBytes(d DType, shape []int64) int64 { return (elements(shape)*int64(d.Bits()) + 7) / 8 }

// list counts the shard in its memory, unless that would exceed the limit.
func (s *storage) list() error {
	if !s.memory.ledger.Add(&s.entry) {
		return s.memory.errOverLimit(s.Size)
	}
	return nil
}

// unlist stops counting the shard, and reports whether it had counted.
func (s *storage) unlist() bool { return s.memory.ledger.Remove(&s.entry) }

// relist counts again a shard that has outlived the call that was to take it over.
func (s *storage) relist() {
	s.memory.ledger.Restore(&s.entry, func() bool { return s.refs.Load() > 0 })
}

// newShard makes a shard of a buffer. If it fails, it destroys the buffer.
func newShard(buffer pjrt.Buffer, m *Memory, d DType, shape []int64, o ownership) (*storage, error) {
	s := (&storage{buffer: buffer}).init(m, d, shape, o)
	if err := s.list(); err != nil {
		s.release()
		return nil, err
	}
	return s, nil
}

// onlyUsers reports whether nothing but that many references reaches the memory of
// a shard that has been launched.
func (s *storage) onlyUsers(count int32) bool {
	return s.ownership == exclusive && s.refs.Load() == count && (s.backing == nil || s.backing.onlyUsers(1))
}

func (s *storage) retain() *storage {
	s.refs.Add(1)
	return s
}

// release is the one place where device memory is freed. It may block or call
// back, so no lock is held around it.
func (s *storage) release() {
	if s.refs.Add(-1) != 0 {
		return
	}
	if s.backing != nil {
		s.backing.release()
	} else if s.buffer != (pjrt.Buffer{}) {
		s.buffer.Destroy()
	}
	if s.block != nil {
		s.block.Release()
	}
	s.unlist()
	s.memory.device.client.release()
}

// hasBuffer is false while a launch in the background is pending, and if it failed. A pooled shard has
// one for whoever has acquired it.
func (s *storage) hasBuffer() bool {
	return s.block != nil || s.launched.IsDone() && s.buffer != (pjrt.Buffer{})
}

func (s *storage) isReady() bool { return s.launched.IsDone() && s.ready.IsDone() }

func (s *storage) wait(ctx context.Context) error {
	if err := s.launched.Wait(ctx); err != nil {
		return err
	}
	return s.ready.Wait(ctx)
}

// bytes returns the memory of a ready shard, which the host can read only if its
// spec is direct. The runtime's own reference keeps it from being donated, so it
// takes none of the plugin's.
func (s *storage) bytes() ([]byte, error) {
	if s.Size == 0 {
		return nil, nil
	}
	if s.block != nil {
		return s.block.Bytes(), nil
	}
	address, err := s.buffer.Pointer()
	if err != nil {
		return nil, err
	}
	return unsafe.Slice((*byte)(address), s.Size), nil
}

// shardList has one reference to a shard for each device of a sharding, or nil
// where the shard is yet to be made.
type shardList []*storage

func (l shardList) release() {
	for _, s := range l {
		if s != nil {
			s.release()
		}
	}
}

// retained returns another reference to each shard.
func (l shardList) retained() shardList {
	for _, s := range l {
		s.retain()
	}
	return slices.Clone(l)
}

func (l shardList) isReady() bool {
	for _, s := range l {
		if !s.isReady() {
			return false
		}
	}
	return true
}

func (l shardList) isLaunched() bool {
	for _, s := range l {
		if !s.hasBuffer() {
			return false
		}
	}
	return true
}

func (l shardList) waitLaunched(ctx context.Context) error {
	for _, s := range l {
		if err := s.launched.Wait(ctx); err != nil {
			return err
		}
	}
	return nil
}

func (l shardList) wait(ctx context.Context) error {
	for _, s := range l {
		if err := s.wait(ctx); err != nil {
			return err
		}
	}
	return nil
}

// allocate takes memory from the host pool.
func allocate(size int64) (*hostmem.Block, error) {
	block, err := hostmem.Alloc(size)
	if err != nil {
		return nil, fault.Status(pjrt.ResourceExhausted, "out of host memory: %v", err)
	}
	return block, nil
}

// loan counts the users of memory that the caller has lent.
type loan struct {
	refs     atomic.Int32
	required bool // a copy will not do
	briefly  bool // only until it has been copied
	done     func()
}

func newLoan(done func()) *loan {
	l := &loan{done: done}
	l.refs.Store(1)
	return l
}

func (l *loan) release() {
	if l.refs.Add(-1) == 0 && l.done != nil {
		l.done()
	}
}

// loans has a reference to each.
type loans []*loan

// holdLoans keeps lent device memory from its owner, for work that has been queued. The CUDA
// plugin reports a view as unused once its buffer is destroyed, whatever is still to read it.
func (l shardList) holdLoans() (held loans) {
	for _, s := range l {
		if s.lender != nil {
			s.lender.refs.Add(1)
			held = append(held, s.lender)
		}
	}
	return held
}

func (held loans) release() {
	for _, l := range held {
		l.release()
	}
}
