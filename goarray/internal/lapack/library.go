package lapack

import (
	"cmp"
	"debug/elf"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"sync"

	"github.com/ebitengine/purego"

	"goarray/goarray/internal/caps"
	"goarray/goarray/internal/cenv"
	"goarray/goarray/internal/cores"
)

const remedy = "pip install scipy-openblas32"

// maxCallers bounds the threads that are in OpenBLAS at once. It has a fixed number of
// buffers for them and its own threads, and prints and then exits when they run out.
const maxCallers = 32

// What the build in scipy-openblas32 takes.
const maxThreads, codeBytes, bufferBytes = 64, 32 << 20, 32 << 20

// library is OpenBLAS.
type library struct {
	path       string
	handle     uintptr
	numThreads uintptr
	callers    chan struct{} // holds a value for each
}

var loaded struct {
	sync.Mutex
	*library
}

// load returns the process's library, which is the first that was found. A failure is
// not remembered, so the package may be installed while the process runs.
func load(folders []string) (_ *library, err error) {
	loaded.Lock()
	defer loaded.Unlock()
	if loaded.library == nil {
		loaded.library, err = find(folders)
	}
	return loaded.library, err
}

func find(folders []string) (*library, error) {
	for _, folder := range folders {
		path := filepath.Join(folder, "scipy_openblas32", "lib", "libscipy_openblas.so")
		if _, err := os.Stat(path); err != nil {
			continue
		}
		// It starts a thread for each core as it loads, and exits or spins if it gets no buffer for one.
		threads := min(runtime.NumCPU(), maxThreads)
		if asked, _ := strconv.Atoi(cmp.Or(cenv.Get("OPENBLAS_NUM_THREADS"), cenv.Get("OMP_NUM_THREADS"))); asked > 0 {
			threads = min(threads, asked)
		}
		need := caps.Need{Code: codeBytes, Bytes: int64(threads) * bufferBytes, Threads: threads - 1}
		if err := caps.Check("loading OpenBLAS", need); err != nil {
			return nil, err
		}
		lib, err := open(path)
		if err != nil {
			return nil, fmt.Errorf("cannot load OpenBLAS from %s: %w; uninstall scipy-openblas32, then %s", path, err, remedy)
		}
		return lib, nil
	}
	return nil, fmt.Errorf("linear algebra needs the package scipy-openblas32, which is not in %q; install it: %s", folders, remedy)
}

func open(path string) (*library, error) {
	// The dynamic loader dies of a file that was cut short. This reads the table at its end.
	file, err := elf.Open(path)
	if err != nil {
		return nil, fmt.Errorf("it is not a whole shared library: %w", err)
	}
	file.Close()
	lib := &library{path: path, callers: make(chan struct{}, maxCallers)}
	if lib.handle, err = purego.Dlopen(path, purego.RTLD_NOW|purego.RTLD_LOCAL); err != nil {
		return nil, err
	}
	if lib.numThreads, err = purego.Dlsym(lib.handle, "scipy_openblas_get_num_threads"); err != nil {
		return nil, err
	}
	if setThreads, err := purego.Dlsym(lib.handle, "scipy_openblas_set_num_threads"); err == nil && cores.Count() < lib.threads() {
		purego.SyscallN(setThreads, uintptr(cores.Count())) // only now, when no call of ours is in it
	}
	delayForks()
	return lib, nil
}

// routine returns the address of a Fortran routine, such as "sgetrf".
func (l *library) routine(name string) (uintptr, error) {
	address, err := purego.Dlsym(l.handle, "scipy_"+name+"_")
	if err != nil {
		return 0, fmt.Errorf("%s has no routine %s; uninstall scipy-openblas32, then %s", l.path, name, remedy)
	}
	return address, nil
}

// threads returns how many threads the user lets OpenBLAS use.
func (l *library) threads() int {
	n, _, _ := purego.SyscallN(l.numThreads)
	return int(int32(n))
}
