package goarray

import (
	"fmt"
	"strconv"
	"sync/atomic"

	"goarray/goarray/internal/caps"
	"goarray/goarray/internal/cenv"
	"goarray/goarray/internal/cores"
	"goarray/goarray/internal/fault"
	"goarray/goarray/internal/quirks"
)

// Threads returns how many threads of the host share one call or one copy.
func (c *Client) Threads() int { return c.threads }

// threadCount joins the option with the environment and the cores that the process may use.
func (o ClientOptions) threadCount() (int, error) {
	count := o.Threads
	if count < 0 {
		return 0, fault.Invalid("client: the thread count is %d; want a positive number, or 0 for the default", count)
	}
	if text := cenv.Get("GOARRAY_THREADS"); count == 0 && text != "" {
		var err error
		if count, err = strconv.Atoi(text); err != nil || count < 1 {
			return 0, fault.Invalid("client: GOARRAY_THREADS is %q; want a positive number", text)
		}
	}
	if count == 0 {
		count = quirks.UserThreads()
	}
	if count == 0 {
		return cores.Available(), nil
	}
	return min(count, cores.Available()), nil
}

// checkPools refuses a CPU client whose threads the system would not allow. The plugin would abort.
func checkPools(devices, threads int) error {
	what := fmt.Sprintf("starting %d CPU devices", devices)
	if devices == 1 {
		what = "starting a CPU device"
	}
	return caps.Check(what, caps.Need{Threads: quirks.PoolThreads(devices, threads)})
}

// compilerStarted says that a program has been compiled, so the threads that the compiler keeps are there.
var compilerStarted atomic.Bool

// checkCompiler refuses a compilation for which the system has too little left.
func checkCompiler(codeBytes int) error {
	need := caps.Need{Bytes: copiesToCompile * int64(codeBytes)}
	if !compilerStarted.Load() {
		need.Threads = quirks.CompilerThreads()
	}
	return caps.Check("compiling", need)
}
