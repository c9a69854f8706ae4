package lapack

import (
	"sync"

	"github.com/ebitengine/purego"
)

// forking is read-locked by each call. Before a fork OpenBLAS stops its threads, and a
// routine that was using them then waits for ever, so a fork has to wait for the calls.
var forking sync.RWMutex

// forkHooks are the C functions that lock and unlock forking. The assembly calls them,
// and forgets them in a child, which has no Go runtime to call if it forks in turn.
var forkHooks struct{ before, after uintptr }

// delayForks must follow the loading of OpenBLAS, since the last handler to be
// registered is the first to run.
func delayForks() {
	register, err := purego.Dlsym(purego.RTLD_DEFAULT, "__register_atfork")
	if err != nil { // not glibc
		register, err = purego.Dlsym(purego.RTLD_DEFAULT, "pthread_atfork")
	}
	if err != nil || forkHandlers[0] == 0 {
		return
	}
	forkHooks.before, forkHooks.after = purego.NewCallback(forking.Lock), purego.NewCallback(forking.Unlock)
	purego.SyscallN(register, forkHandlers[0], forkHandlers[1], forkHandlers[2], 0)
}

// forkHandlers has pthread_atfork's three arguments, where there is assembly for them.
var forkHandlers [3]uintptr
