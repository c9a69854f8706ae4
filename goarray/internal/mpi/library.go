package mpi

import (
	"debug/elf"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"unsafe"

	"github.com/ebitengine/purego"
	"golang.org/x/sys/unix"

	"goarray/goarray/internal/cenv"
	"goarray/goarray/internal/fault"
	"goarray/pjrt"
)

const (
	libraryVariable = "GOARRAY_MPI_LIBRARY"
	remedy          = "install the extra with `pip install 'goarray[mpi]'`, or name a library in " + libraryVariable
)

// The ABI's constants.
const (
	commWorld, commSelf, errorsReturn = 0x101, 0x102, 0x143
	inPlace, bottom, noStatus         = 1, 0, 0
	threadMultiple                    = 4096
	maxErrorString                    = 512
)

// routine is one function of the library.
type routine struct {
	name    string
	address uintptr
}

var routines []*routine

func define(name string) *routine {
	routines = append(routines, &routine{name: "MPI_" + name})
	return routines[len(routines)-1]
}

var (
	_           = define("Abi_get_version") // which only a library with the standard ABI has
	errorString = define("Error_string")
)

// Find returns the library that the user has named, or else that of the mpich wheel in one of the site-packages folders.
func Find(folders func() []string) (path string, err error) {
	switch path = cenv.Get(libraryVariable); path {
	case "none":
		return "", fmt.Errorf("%s is none", libraryVariable)
	case "":
	default:
		return path, nil
	}
	for _, folder := range folders() {
		records, _ := filepath.Glob(filepath.Join(folder, "mpich-*.dist-info", "RECORD"))
		for _, record := range records {
			text, _ := os.ReadFile(record)
			for line := range strings.Lines(string(text)) {
				if name, _, _ := strings.Cut(line, ","); filepath.Base(name) == "libmpi_abi.so.1" {
					return filepath.Join(folder, name), nil
				}
			}
		}
	}
	return "", fmt.Errorf("MPI is not installed; %s", remedy)
}

// load finds the routines.
func load(path string) error {
	if strings.ContainsRune(path, filepath.Separator) { // the dynamic loader dies of a file that was cut short
		file, err := elf.Open(path)
		if err != nil {
			return fmt.Errorf("the MPI library %s is not a whole shared library: %v", path, err)
		}
		file.Close()
	}
	handle, err := purego.Dlopen(path, purego.RTLD_NOW|purego.RTLD_LOCAL)
	if err != nil {
		return fmt.Errorf("cannot load the MPI library %s: %v", path, err)
	}
	for _, r := range routines {
		if r.address, err = purego.Dlsym(handle, r.name); err != nil {
			return fmt.Errorf("the MPI library %s has no %s; want one with the standard ABI of MPI 5, usually named libmpi_abi.so", path, r.name)
		}
	}
	return nil
}

// keepSignals returns a function that puts the process's signal handlers back. UCX and
// libfabric install their own as they load, which neither Go nor Python can live with.
func keepSignals() (restore func()) {
	var sigaction func(signal int32, action, old *[256]byte) int32
	purego.RegisterLibFunc(&sigaction, purego.RTLD_DEFAULT, "sigaction")
	signals := []unix.Signal{unix.SIGHUP, unix.SIGINT, unix.SIGILL, unix.SIGABRT, unix.SIGBUS, unix.SIGFPE, unix.SIGSEGV, unix.SIGTERM}
	actions := make([][256]byte, len(signals))
	for i, s := range signals {
		sigaction(int32(s), nil, &actions[i])
	}
	return func() {
		for i, s := range signals {
			sigaction(int32(s), &actions[i], nil)
		}
	}
}

// gate lets calls into the library until it has been given up.
var gate struct {
	sync.RWMutex // shared by the calls that are sure to return
	closed       atomic.Pointer[error]
}

// giveUp keeps every later call out of the library, and waits for those that are in it.
func giveUp(why error) {
	gate.closed.CompareAndSwap(nil, &why)
	gate.Lock()
	defer gate.Unlock()
}

func givenUp() error {
	if why := gate.closed.Load(); why != nil {
		return *why
	}
	return nil
}

// call is for a routine that does not wait for other processes.
//
//go:uintptrescapes
func (r *routine) call(args ...uintptr) error {
	gate.RLock()
	defer gate.RUnlock()
	return r.block(args...)
}

// block is for one that does.
//
//go:uintptrescapes
func (r *routine) block(args ...uintptr) error {
	if err := givenUp(); err != nil {
		return err
	}
	return r.enter(args...)
}

func (r *routine) enter(args ...uintptr) error {
	code, _, _ := purego.SyscallN(r.address, args...)
	if int32(code) == 0 {
		return nil
	}
	text, size := make([]byte, maxErrorString+1), new(int32)
	purego.SyscallN(errorString.address, code, uintptr(unsafe.Pointer(&text[0])), uintptr(unsafe.Pointer(size)))
	return fault.Status(pjrt.Unavailable, "%s: %s", r.name, strings.Join(strings.Fields(unix.ByteSliceToString(text)), " "))
}
