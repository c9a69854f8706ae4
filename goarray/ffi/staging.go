package ffi

// Calling a Go handler for a device whose memory the host cannot address.

import (
	"cmp"
	"slices"
	"unsafe"

	"goarray/goarray/internal/cuda"
	"goarray/goarray/internal/hostmem"
	"goarray/goarray/internal/lists"
	"goarray/pjrt"
)

// stream is a device's queue of copies.
type stream interface {
	ToHost(to []byte, from unsafe.Pointer) error
	ToDevice(to unsafe.Pointer, from []byte) error
	Wait() error
}

// runStaged gives handler host copies of the buffers at the addresses, which are
// those of the operands and then of the results.
func runStaged(c *Call, addresses []unsafe.Pointer, s stream, handler Handler) (err error) {
	var blocks []*hostmem.Block
	defer func() {
		err = cmp.Or(err, s.Wait()) // no copy may outlive its block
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
			if err := s.ToHost(b.Data, address); err != nil {
				return err
			}
		}
	}
	if err := s.Wait(); err != nil {
		return err
	}
	if err := handler(c); err != nil {
		return err
	}
	for i, b := range c.Results {
		if len(b.Data) > 0 {
			if err := s.ToDevice(addresses[len(c.Args)+i], b.Data); err != nil {
				return err
			}
		}
	}
	return nil
}

func runOnCUDA(c *Call, handler Handler) error {
	handle, err := c.frame.Stream()
	if err != nil {
		return err
	}
	addresses := lists.Map(slices.Concat(c.frame.Args(), c.frame.Results()), (*pjrt.FrameBuffer).Data)
	return runStaged(c, addresses, cuda.Stream(handle), handler)
}
