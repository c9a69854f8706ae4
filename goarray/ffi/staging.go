package ffi

// Calling a Go handler for a device whose memory the host cannot address.

import (
	"fmt"
	"sync"
	"unsafe"

	"github.com/ebitengine/purego"

	"goarray/goarray/internal/hostmem"
	"goarray/pjrt"
)

// stream is a device's queue of copies.
type stream interface {
	toHost(to []byte, from unsafe.Pointer) error
	toDevice(to unsafe.Pointer, from []byte) error
	wait() error
}

// runStaged gives handler host copies of the buffers at the addresses, which are
// those of the operands and then of the results.
func runStaged(c *Call, addresses []unsafe.Pointer, s stream, handler Handler) (err error) {
	var blocks []*hostmem.Block
	defer func() {
		if failure := s.wait(); err == nil { // no copy may outlive its block
			err = failure
		}
		for _, block := range blocks {
			block.Release()
		}
	}()
	staged := map[unsafe.Pointer][]byte{}
	for i, address := range addresses {
		b, isArg := &Buffer{}, i < len(c.Args)
		if isArg {
			b = &c.Args[i]
		} else {
			b = &c.Results[i-len(c.Args)]
		}
		if b.size() == 0 {
			continue
		}
		if b.Data = staged[address]; len(b.Data) == b.size() {
			continue
		}
		block, err := hostmem.Alloc(int64(b.size()))
		if err != nil {
			return Errorf(pjrt.ResourceExhausted, "out of host memory: %v", err)
		}
		blocks, b.Data, staged[address] = append(blocks, block), block.Bytes(), block.Bytes()
		if isArg {
			if err := s.toHost(b.Data, address); err != nil {
				return err
			}
		}
	}
	if err := s.wait(); err != nil {
		return err
	}
	if err := handler(c); err != nil {
		return err
	}
	for i, b := range c.Results {
		if len(b.Data) > 0 {
			if err := s.toDevice(addresses[len(c.Args)+i], b.Data); err != nil {
				return err
			}
		}
	}
	return nil
}

func runOnCUDA(c *Call, handler Handler) error {
	functions, err := cudaDriver()
	if err != nil {
		return err
	}
	handle, err := c.frame.Stream()
	if err != nil {
		return err
	}
	var addresses []unsafe.Pointer
	for _, list := range [...][]*pjrt.FrameBuffer{c.frame.Args(), c.frame.Results()} {
		for _, b := range list {
			addresses = append(addresses, b.Data())
		}
	}
	return runStaged(c, addresses, cudaStream{functions, handle}, handler)
}

const (
	cudaToHost   = "cuMemcpyDtoHAsync_v2"
	cudaToDevice = "cuMemcpyHtoDAsync_v2"
	cudaWait     = "cuStreamSynchronize"
)

var cudaDriver = sync.OnceValues(func() (map[string]uintptr, error) { return loadDriver("libcuda.so.1") })

func loadDriver(path string) (map[string]uintptr, error) {
	library, err := purego.Dlopen(path, purego.RTLD_LAZY|purego.RTLD_LOCAL)
	functions := map[string]uintptr{}
	for _, name := range []string{cudaToHost, cudaToDevice, cudaWait} {
		if err == nil {
			functions[name], err = purego.Dlsym(library, name)
		}
	}
	if err != nil {
		return nil, fmt.Errorf("cannot load the CUDA driver: %w", err)
	}
	return functions, nil
}

// cudaStream is used on the thread that the plugin called, whose CUDA context is the device's.
type cudaStream struct {
	functions map[string]uintptr
	handle    uintptr
}

func (s cudaStream) call(name string, args ...uintptr) error {
	if status, _, _ := purego.SyscallN(s.functions[name], append(args, s.handle)...); int32(status) != 0 {
		return Errorf(pjrt.Internal, "%s returned %d", name, int32(status))
	}
	return nil
}

func (s cudaStream) toHost(to []byte, from unsafe.Pointer) error {
	return s.call(cudaToHost, uintptr(unsafe.Pointer(&to[0])), uintptr(from), uintptr(len(to)))
}

func (s cudaStream) toDevice(to unsafe.Pointer, from []byte) error {
	return s.call(cudaToDevice, uintptr(to), uintptr(unsafe.Pointer(&from[0])), uintptr(len(from)))
}

func (s cudaStream) wait() error { return s.call(cudaWait) }
