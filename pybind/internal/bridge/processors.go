package bridge

import "runtime"

// A thread that leaves Go for C keeps its right to run Go code until Go's monitor takes that away, which can be
// milliseconds later. With only one such right for each core, the interpreter and the thread that launches a
// program would keep the plugin's threads from their kernels.
func init() {
	const spare = 4
	runtime.GOMAXPROCS(runtime.GOMAXPROCS(0) + spare)
}
