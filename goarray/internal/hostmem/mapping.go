package hostmem

import (
	"errors"
	"unsafe"

	"golang.org/x/sys/unix"

	"goarray/goarray/internal/caps"
	"goarray/pjrt"
)

// mapPlain maps memory in ordinary pages. It refuses huge ones, with which a system that enables
// them everywhere would spend 2 MiB on the first small block.
func mapPlain(size int64) (unsafe.Pointer, error) {
	ptr, err := mapAnonymous(size)
	if err != nil {
		return nil, err
	}
	advise(ptr, size, unix.MADV_NOHUGEPAGE)
	return ptr, nil
}

// mapHuge maps exactly size bytes from a huge page boundary. The kernel backs a last partial huge
// page with ordinary ones, so nothing is wasted there.
func mapHuge(size int64) (unsafe.Pointer, error) {
	slack := hugePage - pageSize
	base, err := mapAnonymous(size + slack)
	if err != nil {
		return nil, err
	}
	head := int64(-uintptr(base) % hugePage)
	ptr := unsafe.Add(base, head)
	unmap(base, head)
	unmap(unsafe.Add(ptr, size), slack-head)
	advise(ptr, size, unix.MADV_HUGEPAGE)
	return ptr, nil
}

// AdviseHuge asks for huge pages under memory from malloc that is about to be written whole, if it is large.
// Such memory is often fresh, and its page faults then take longer than the writing.
func AdviseHuge(data []byte) {
	if ptr := unsafe.Pointer(unsafe.SliceData(data)); len(data) >= 4*hugePage {
		head := int64(-uintptr(ptr) % hugePage)
		advise(unsafe.Add(ptr, head), (int64(len(data))-head)/hugePage*hugePage, unix.MADV_HUGEPAGE)
	}
}

func mapAnonymous(size int64) (unsafe.Pointer, error) {
	if refusal, ok := errors.AsType[*pjrt.Error](caps.Check("it", caps.Need{Bytes: size})); ok {
		return nil, errors.New(refusal.Message) // the pool's own error has the kind
	}
	return unix.MmapPtr(-1, 0, nil, uintptr(size), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS)
}

// unmap frees the pages even when the kernel, out of memory maps, cannot free the addresses.
func unmap(ptr unsafe.Pointer, size int64) {
	if size > 0 && unix.MunmapPtr(ptr, uintptr(size)) != nil {
		dropPages(ptr, size)
	}
}

func dropPages(ptr unsafe.Pointer, size int64) { advise(ptr, size, unix.MADV_DONTNEED) }

// advise ignores refusal, which leaves the memory just as usable.
func advise(ptr unsafe.Pointer, size int64, advice int) {
	_ = unix.Madvise(unsafe.Slice((*byte)(ptr), size), advice)
}
