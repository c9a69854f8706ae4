package hostmem

import (
	"fmt"
	"sync"
	"time"
	"unsafe"
)

const (
	// headerBatch Blocks come from one Go allocation.
	headerBatch = 16

	// maxDirect bounds the live blocks that may each take a memory map, to a quarter of the
	// default vm.max_map_count. Further ones go without huge pages.
	maxDirect = 16 << 10
)

// pool hands out blocks. It makes no system call while it holds mu.
type pool struct {
	capacity int64 // the most memory that the process could ever have
	arena    arena

	mu      sync.Mutex
	stats   Stats
	small   [maxShared/alignment + 1]*class // by size/alignment
	large   map[int64]*class                // by size
	headers []Block
	active  int64 // bytes in spans that hold a block, or are being mapped for one
	direct  int   // spans that hold a block and were mapped directly
	mapped  int64 // spans ever taken from the system

	cache     spanList
	divisible []*span // the cached spans that may be split and joined, by address
	debt      int64   // bytes of new demand that have not yet displaced cached memory
	epoch     int64   // advances with each sweep
	sweeper   *time.Timer
	sweeping  bool
}

func newPool(sys system) *pool {
	return &pool{
		capacity: sys.memory + sys.swap,
		stats:    Stats{CacheLimit: sys.memory / 4},
		large:    map[int64]*class{},
	}
}

func (p *pool) alloc(size int64) (*Block, error) {
	if size < 0 || size > p.capacity {
		return nil, fmt.Errorf("allocate %d bytes: want 0 to %d, the memory of this machine or container: %w",
			size, p.capacity, ErrExhausted)
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	c := p.classLocked(classSize(size))
	if c.lastUsed+idleEpochs <= p.epoch {
		c.peak, c.exchanges = c.live, 0
	}
	c.lastUsed = p.epoch

	if c.partial.newest == nil {
		s := p.reuseLocked(c)
		if s == nil {
			var err error
			if s, err = p.growLocked(c); err != nil {
				return nil, fmt.Errorf("allocate %d bytes: %v: %w", size, err, ErrExhausted)
			}
		}
		p.countActiveLocked(s, +1)
		c.partial.push(&s.inClass)
	}
	return p.takeSlotLocked(c.partial.newest.span, size), nil
}

func (p *pool) classLocked(size int64) *class {
	if size <= maxShared {
		c := &p.small[size/alignment]
		if *c == nil {
			*c = &class{pool: p, size: size}
		}
		return *c
	}
	c := p.large[size]
	if c == nil {
		c = &class{pool: p, size: size}
		p.large[size] = c
	}
	return c
}

// growLocked maps a new span for c. It lets go of mu meanwhile.
func (p *pool) growLocked(c *class) (*span, error) {
	size := c.spanSize()
	if p.active+size > p.capacity {
		return nil, fmt.Errorf("%d of the %d bytes of this machine or container are in use", p.active, p.capacity)
	}
	displaced := p.displaceLocked(c)
	direct := size >= hugePage && p.direct < maxDirect
	p.mapped++
	p.active += size
	p.mu.Unlock()

	p.discard(displaced)
	s, err := p.mapSpan(c, direct)
	if err != nil {
		p.trim()
		s, err = p.mapSpan(c, direct)
	}

	p.mu.Lock()
	p.active -= size
	return s, err
}

func (p *pool) mapSpan(c *class, direct bool) (*span, error) {
	var (
		ptr  unsafe.Pointer
		from *chunk
		err  error
	)
	if direct {
		ptr, err = mapHuge(c.spanSize())
	} else {
		ptr, from, err = p.arena.take(c.spanSize())
	}
	if err != nil {
		return nil, fmt.Errorf("mmap: %w", err)
	}
	s := newSpan(c, ptr, from)
	s.fresh = from == nil
	return s, nil
}

// discard returns spans to the system. The caller must not hold mu.
func (p *pool) discard(spans []*span) {
	for _, s := range spans {
		if pins := s.pins.Load(); pins != nil {
			pins.drop(s)
		}
		if s.chunk != nil {
			p.arena.give(s.ptr, s.chunk)
		} else {
			unmap(s.ptr, s.size)
		}
	}
}

func (p *pool) countActiveLocked(s *span, delta int) {
	p.active += int64(delta) * s.size
	if s.chunk == nil {
		p.direct += delta
	}
}

// takeSlotLocked needs s to be in its class's partial list.
func (p *pool) takeSlotLocked(s *span, size int64) *Block {
	c := s.class
	last := len(s.free) - 1
	slot := s.free[last]
	s.free = s.free[:last]
	if last == 0 {
		c.partial.remove(&s.inClass)
	}
	s.live++
	c.live++
	c.peak = max(c.peak, c.live)
	p.stats.InUseBlocks++
	p.stats.InUseBytes += size

	if len(p.headers) == 0 {
		p.headers = make([]Block, headerBatch)
	}
	b := &p.headers[0]
	p.headers = p.headers[1:]
	*b = Block{ptr: unsafe.Add(s.ptr, int64(slot)*c.size), size: size, span: s, slot: slot, zeroed: s.fresh}
	b.refs.Store(1)
	return b
}

func (p *pool) release(b *Block) {
	s, c := b.span, b.span.class
	b.span = nil

	p.mu.Lock()
	if len(s.free) == 0 {
		c.partial.push(&s.inClass)
	}
	s.free = append(s.free, b.slot)
	s.fresh = false
	s.live--
	c.live--
	c.lastUsed = p.epoch
	p.stats.InUseBlocks--
	p.stats.InUseBytes -= b.size

	var excess []*span
	if s.live == 0 {
		c.partial.remove(&s.inClass)
		p.countActiveLocked(s, -1)
		excess = p.cacheLocked(s)
	}
	p.mu.Unlock()
	p.discard(excess)
}

func (p *pool) readStats() Stats {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.stats
}
