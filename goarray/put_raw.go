package goarray

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"goarray/goarray/internal/async"
	"goarray/goarray/internal/hostmem"
	"goarray/goarray/internal/quirks"
	"goarray/pjrt"
)

// rawUpload is a buffer that the plugin fills from pieces of raw bytes.
type rawUpload struct {
	manager pjrt.TransferManager
	shard   *storage
	latest  *async.Future // the end of the piece that was started last, or nil
	ended   bool          // the plugin has the last piece, or has failed to copy one
	failure error         // of a piece
}

// beginRawUpload is for a shape that is not empty. The caller ends the upload with
// finish or abandon.
func beginRawUpload(m *Memory, d DType, shape []int64) (*rawUpload, error) {
	if err := m.checkRoom(deviceBytes(d, shape)); err != nil {
		return nil, err
	}
	manager, buffer, err := m.device.client.handle.NewTransferManager(quirks.UploadType(d), shape, m.handle)
	if errors.Is(err, pjrt.ResourceExhausted) && m.device.client.quirks.OnHost {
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

// send has the plugin copy a piece, and waits. Once a copy has failed, the CUDA plugin aborts
// at the next call for that buffer, so no piece may be sent while another is on its way.
func (u *rawUpload) send(data []byte, offset int64, last bool) error {
	if u.ended && u.failure != nil {
		return u.failure
	}
	if len(data) == 0 {
		data = nothing
	}
	event, err := u.manager.Transfer(data, offset, last)
	if err == nil {
		err = async.Finish(u.shard.memory.device.client.watchFuture(event, nil))
		u.ended = last || err != nil
	}
	u.failure = err
	return err
}

// start sends a piece once those that were started before it have arrived. It calls done exactly
// once, when data is free again, and before the future ends.
func (u *rawUpload) start(data []byte, offset int64, last bool, done func()) *async.Future {
	previous := u.latest
	u.latest = async.Go(func() error {
		defer done()
		if err := async.Finish(previous); err != nil {
			return err
		}
		return u.send(data, offset, last)
	})
	return u.latest
}

// write returns when the plugin has finished with data. What is large and not mapped goes
// through mapped memory, a chunk being copied there while the one before is sent.
func (u *rawUpload) write(data []byte, offset int64, last bool) (err error) {
	c := u.shard.memory.device.client
	if !c.needsStaging(data) {
		return u.send(data, offset, last)
	}
	end := offset + int64(len(data))
	for part := range slices.Chunk(data, chunkBytes) {
		var block *hostmem.Block
		if block, err = c.allocateMapped(int64(len(part))); err != nil {
			break
		}
		copyBytes(block.Bytes(), part)
		previous := u.latest
		u.start(block.Bytes(), offset, last && offset+int64(len(part)) == end, block.Release)
		if async.Finish(previous) != nil {
			break
		}
		offset += int64(len(part))
	}
	err, u.latest = cmp.Or(async.Finish(u.latest), err), nil
	return err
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
	if !u.ended {
		code, cause := pjrt.Aborted, cmp.Or(u.failure, errors.New("the upload was abandoned"))
		errors.As(cause, &code)
		u.manager.Fail(code, cause.Error())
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
