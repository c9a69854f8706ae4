package caps

import (
	"sync"
	"unsafe"

	"github.com/ebitengine/purego"
	"golang.org/x/sys/unix"
)

// opaque has room for a sem_t or a pthread_attr_t.
type opaque [16]uint64

type functions struct {
	create       func(thread *uintptr, attributes *opaque, start uintptr, argument *opaque) int32
	join         func(thread, result uintptr) int32
	attrInit     func(*opaque) int32
	attrDestroy  func(*opaque) int32
	getStackSize func(*opaque, *uintptr) int32
	semInit      func(sem *opaque, shared int32, value uint32) int32
	semPost      func(*opaque) int32
	semWait      uintptr
}

// libc is nil where a function is missing.
var libc = sync.OnceValue(func() *functions {
	f := new(functions)
	for name, to := range map[string]any{
		"pthread_create": &f.create, "pthread_join": &f.join, "pthread_attr_init": &f.attrInit, "pthread_attr_destroy": &f.attrDestroy,
		"pthread_attr_getstacksize": &f.getStackSize, "sem_init": &f.semInit, "sem_post": &f.semPost,
	} {
		address, err := purego.Dlsym(purego.RTLD_DEFAULT, name)
		if err != nil {
			return nil
		}
		purego.RegisterFunc(to, address)
	}
	if f.semWait, _ = purego.Dlsym(purego.RTLD_DEFAULT, "sem_wait"); f.semWait == 0 {
		return nil
	}
	return f
})

// stackSize returns what C gives a thread.
var stackSize = sync.OnceValue(func() int64 {
	size, attributes := new(uintptr), new(opaque)
	if c := libc(); c != nil && c.attrInit(attributes) == 0 {
		c.getStackSize(attributes, size)
		c.attrDestroy(attributes)
	}
	return int64(*size)
})

// trial has one caller try at a time, so that none is refused for the threads of another's trial.
var trial sync.Mutex

// tryThreads starts up to count threads that only wait, ends them, and returns how many it could. Nothing
// short of trying tells: the caps count the user's other processes, those of other containers too.
func tryThreads(count int) int {
	if count == 0 || libc() == nil {
		return count
	}
	trial.Lock()
	defer trial.Unlock()
	page, err := unix.Mmap(-1, 0, int(unsafe.Sizeof(opaque{})), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS)
	if err != nil {
		return 0
	}
	defer unix.Munmap(page)
	c, gate, threads := libc(), (*opaque)(unsafe.Pointer(&page[0])), make([]uintptr, count)
	c.semInit(gate, 0, 0)
	started := 0
	for started < count && c.create(&threads[started], nil, c.semWait, gate) == 0 {
		started++
	}
	for range started {
		c.semPost(gate)
	}
	for _, thread := range threads[:started] {
		c.join(thread, 0)
	}
	return started
}
