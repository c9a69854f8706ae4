package goarray

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"goarray/pjrt"
)

// rawUpload is a buffer that the plugin fills from pieces of raw bytes.
type rawUpload struct {
	manager  pjrt.TransferManager
	shard    *storage
	complete bool // the plugin has the last piece
}

// beginRawUpload is for a shape that is not empty. The caller ends the upload with
// finish or abandon.
func beginRawUpload(m *Memory, d DType, shape []int64) (*rawUpload, error) {
	if err := m.checkRoom(deviceBytes(d, shape)); err != nil {
		return nil, err
	}
	manager, buffer, err := m.device.client.handle.NewTransferManager(uploadType(d), shape, m.handle)
	if errors.Is(err, pjrt.ResourceExhausted) && m.device.client.platform == "cpu" {
		return nil, fmt.Errorf("out of host memory: %w", err)
	} else if err != nil {
		return nil, err
	}
	u := &rawUpload{manager: manager, shard: (&storage{buffer: buffer}).init(m, d, shape, exclusive)}
	if err := u.shard.list(); err != nil {
		u.abandon()
		return nil, err
	}
	return u, nil
}

// start hands the plugin a piece. It calls done exactly once, when data is free again, and
// before the future ends.
func (u *rawUpload) start(data []byte, offset int64, last bool, done func()) (*future, error) {
	if len(data) == 0 {
		data = nothing
	}
	event, err := u.manager.Transfer(data, offset, last)
	if err != nil {
		done()
		return nil, err
	}
	u.complete = last
	sent := newFuture()
	u.shard.memory.device.client.watch(event, func(err error) {
		done()
		sent.complete(err)
	})
	return sent, nil
}

// write returns when the plugin has finished with data. What is large and not mapped goes
// through mapped memory, a chunk being copied there while the one before is sent.
func (u *rawUpload) write(data []byte, offset int64, last bool) error {
	c := u.shard.memory.device.client
	if !c.needsStaging(data) {
		sent, err := u.start(data, offset, last, func() {})
		return cmp.Or(err, finishAll([]*future{sent}))
	}
	var previous *future
	end := offset + int64(len(data))
	for part := range slices.Chunk(data, chunkBytes) {
		var sent *future
		block, err := c.allocateMapped(int64(len(part)))
		if err == nil {
			copyBytes(block.Bytes(), part)
			sent, err = u.start(block.Bytes(), offset, last && offset+int64(len(part)) == end, block.Release)
		}
		if err = cmp.Or(finishAll([]*future{previous}), err); err != nil {
			_ = finishAll([]*future{sent})
			return err
		}
		previous, offset = sent, offset+int64(len(part))
	}
	return finishAll([]*future{previous})
}

// finish writes the last piece, and returns the shard.
func (u *rawUpload) finish(data []byte, offset int64) (*storage, error) {
	if err := u.write(data, offset, true); err != nil {
		u.abandon()
		return nil, err
	}
	u.closeManager()
	return u.shard.track(func() {})
}

func (u *rawUpload) abandon() {
	u.closeManager()
	u.shard.release()
}

// closeManager fails the shard, unless it has had its last piece. None may still be on its way.
func (u *rawUpload) closeManager() {
	if !u.complete {
		u.manager.Fail(pjrt.Aborted, "the upload was abandoned")
	}
	u.manager.Destroy()
}

func uploadRaw(m *Memory, d DType, shape []int64, data []byte) (*storage, error) {
	u, err := beginRawUpload(m, d, shape)
	if err != nil {
		return nil, err
	}
	return u.finish(data, 0)
}
