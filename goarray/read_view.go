package goarray

import (
	"context"
	"fmt"
	"sync/atomic"

	"goarray/goarray/dtype"
	"goarray/goarray/internal/async"
	"goarray/goarray/internal/element"
	"goarray/goarray/internal/fault"
	"goarray/goarray/internal/hostmem"
	"goarray/goarray/sharding"
)

// maxInlineGather is the size up to which a gather runs on the caller's
// goroutine, where it cannot be abandoned.
const maxInlineGather = 1 << 20

// View is an array's values in host memory: dense, row-major and read-only. It
// stays valid and unchanged until Release, whatever becomes of the array.
type View struct {
	data     []byte
	client   *Client
	shard    *storage  // either the device's own memory,
	copied   *hostCopy // or the array's host copy
	released atomic.Bool
}

// Bytes returns the values. They must not be written, or used after Release.
func (v *View) Bytes() []byte { return v.data }

// Release lets go of the memory. Releasing twice is harmless.
func (v *View) Release() {
	if v.released.Swap(true) {
		return
	}
	v.client.counters.views.Add(-1)
	v.copied.release()
	if v.shard != nil {
		v.shard.release()
	}
}

// ViewsInPlace reports whether View returns the device's own memory: it does for
// a CPU array that one device holds whole, row-major, unless its type is narrower
// than a byte.
func (a *Array) ViewsInPlace() bool {
	return a.direct() && len(a.geometry.Tiles) == 1 && a.order == nil
}

// View waits for the array and returns its values. Unless it views in place, the
// first call makes a host copy, which the array keeps for all readers.
func (a *Array) View(ctx context.Context) (*View, error) {
	const op = "read"
	if a.dtype == dtype.Token {
		return nil, errTokenRead
	}
	if err := guardTransfer(ctx, deviceToHost, true, a.spec); err != nil {
		return nil, fmt.Errorf("%s: %w", op, err)
	}
	v := &View{client: a.client()}
	var err error
	if a.ViewsInPlace() {
		v.shard, v.data, err = a.viewShard(ctx, op)
	} else {
		v.copied, v.data, err = a.viewCopy(ctx, op)
	}
	if err != nil {
		return nil, v.client.explain(err)
	}
	v.client.counters.views.Add(1)
	return v, nil
}

func (a *Array) viewShard(ctx context.Context, op string) (*storage, []byte, error) {
	shard, err := a.firstShard(op)
	if err != nil {
		return nil, nil, err
	}
	var data []byte
	if err = shard.wait(ctx); err == nil {
		data, err = shard.bytes()
	}
	if err != nil {
		shard.release()
		return nil, nil, err
	}
	return shard, data, nil
}

func (a *Array) viewCopy(ctx context.Context, op string) (*hostCopy, []byte, error) {
	h, err := a.startHostCopy(op)
	if err != nil {
		return nil, nil, err
	}
	if err := h.done.Wait(ctx); err != nil {
		h.release()
		return nil, nil, err
	}
	return h, h.block.Bytes(), nil
}

// Peek reports whether the work that makes the array has ended well, and never waits. If so, and the array
// views in place memory that nobody has lent it, it also returns the values. Unlike a view's, they are valid
// only until the array is next deleted, donated or written to, and no transfer guard is asked.
func (a *Array) Peek() (values []byte, finished bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.state != stateLive || !a.shards.isReady() || a.shards.wait(context.Background()) != nil {
		return nil, false
	}
	if a.ViewsInPlace() && a.sharding.local == nil && a.shards[0].ownership == exclusive {
		values, _ = a.shards[0].bytes()
	}
	return values, true
}

// Values waits for the array and returns a row-major copy of its elements. T
// must be the array's own type; [Array.View] reads the types that Go lacks.
func Values[T Element](ctx context.Context, a *Array) ([]T, error) {
	if want := element.TypeOf[T](); want != a.dtype {
		return nil, fault.Mistyped("read: the array is %s, not %s", a.typeString(), want)
	}
	v, err := a.View(ctx)
	if err != nil {
		return nil, err
	}
	defer v.Release()
	values := make([]T, a.Size())
	copy(bytesOf(values), v.data)
	return values, nil
}

// CopyToHostAsync starts the copy that View would make, and does not wait for it.
func (a *Array) CopyToHostAsync() error {
	const op = "copy_to_host_async"
	if a.ViewsInPlace() || a.dtype == dtype.Token {
		shard, err := a.firstShard(op)
		shardList{shard}.release()
		return err
	}
	h, err := a.startHostCopy(op)
	h.release()
	return err
}

// hostCopy is a whole array in pooled memory. Its references are the block's:
// the array, the transfer and each view hold one.
type hostCopy struct {
	block *hostmem.Block
	done  *async.Future
}

func (h *hostCopy) release() {
	if h != nil {
		h.block.Release()
	}
}

// startHostCopy returns a reference to the array's host copy, begun if need be.
func (a *Array) startHostCopy(op string) (*hostCopy, error) {
	h, shards, err := a.claimHostCopy(op)
	if err != nil || shards == nil {
		return h, err
	}
	fill := func() error {
		defer h.release()
		defer shards.release()
		a.client().mapForTransfer(h.block) // not when it is allocated, since this can take long
		whole := sharding.Region{Origin: make([]int64, len(a.geometry.Shape)), Extent: a.geometry.Shape}
		err := readRegion(context.Background(), a.spec, shards, whole, h.block.Bytes())
		if err != nil {
			a.dropHostCopy(h)
		}
		return err
	}
	if a.direct() && a.NBytes() <= maxInlineGather && shards.isReady() {
		h.done.Run(fill)
	} else {
		go h.done.Run(fill)
	}
	return h, nil
}

// claimHostCopy also returns the shards to the one caller who must fill the copy.
func (a *Array) claimHostCopy(op string) (*hostCopy, shardList, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.state != stateLive {
		return nil, nil, a.goneLocked(op)
	}
	var shards shardList
	if a.host == nil {
		block, err := allocate(a.NBytes())
		if err != nil {
			return nil, nil, err
		}
		if shards, err = a.acquireLocked(op, wholeShards, make(shardList, 0, len(a.shards))); err != nil {
			block.Release()
			return nil, nil, err
		}
		block.Retain()
		a.host = &hostCopy{block: block, done: async.New()}
	}
	a.host.block.Retain()
	return a.host, shards, nil
}

// dropHostCopy forgets a copy that failed, so that a later read tries again.
func (a *Array) dropHostCopy(h *hostCopy) {
	a.mu.Lock()
	mine := a.host == h
	if mine {
		a.host = nil
	}
	a.mu.Unlock()
	if mine {
		h.release()
	}
}
