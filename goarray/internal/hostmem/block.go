package hostmem

import (
	"errors"
	"sync"
	"sync/atomic"
	"unsafe"
)

// ErrExhausted means that the system cannot supply the memory asked for.
var ErrExhausted = errors.New("out of host memory")

// shared is made on first use, so that importing the package reads no files.
var shared = sync.OnceValue(func() *pool { return newPool(measureSystem()) })

// Block is a reference-counted run of memory. Go's collector never frees it; only Release does.
type Block struct {
	ptr    unsafe.Pointer
	size   int64
	span   *span
	refs   atomic.Int32
	slot   uint16
	zeroed bool
}

// Alloc returns a block with one reference and undefined contents, aligned to at least 64 bytes.
// An empty block has an address too. A size that is negative, or that the system cannot supply,
// gives an error wrapping ErrExhausted.
func Alloc(size int64) (*Block, error) { return shared().alloc(size) }

// Bytes returns the block's memory, which is valid until the last Release.
func (b *Block) Bytes() []byte { return unsafe.Slice((*byte)(b.ptr), b.size) }

// Pointer returns the address of the first byte, which is valid until the last Release.
func (b *Block) Pointer() unsafe.Pointer { return b.ptr }

// Zeroed reports whether the block was known to hold only zeros when it was handed out. Not
// clearing such a block leaves its pages untouched.
func (b *Block) Zeroed() bool { return b.zeroed }

// Shrink shortens a block that nothing else refers to yet. It keeps all of its memory.
func (b *Block) Shrink(size int64) {
	p := b.span.class.pool
	p.mu.Lock()
	defer p.mu.Unlock()
	p.stats.InUseBytes -= b.size - size
	b.size = size
}

// Retain adds a reference. It does not revive a block whose last reference has gone.
func (b *Block) Retain() { b.count(+1) }

// Release drops a reference. The last one returns the memory to the pool; later ones do nothing.
func (b *Block) Release() {
	if b.count(-1) == 1 {
		b.span.class.pool.release(b)
	}
}

// count adds delta to the references of a live block, and returns how many it had.
func (b *Block) count(delta int32) int32 {
	for {
		refs := b.refs.Load()
		if refs == 0 || b.refs.CompareAndSwap(refs, refs+delta) {
			return refs
		}
	}
}

// Stats is a consistent snapshot of the pool.
type Stats struct {
	InUseBlocks int64
	InUseBytes  int64 // as requested, before rounding
	CachedBytes int64
	CacheLimit  int64 // a quarter of physical memory or of the control group's limit, whichever is less
}

// ReadStats returns the pool's counters.
func ReadStats() Stats { return shared().readStats() }

// Trim returns all cached memory to the system now.
func Trim() { shared().trim() }
