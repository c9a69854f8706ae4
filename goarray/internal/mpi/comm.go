package mpi

import (
	"cmp"
	"context"
	"unsafe"

	"goarray/goarray/internal/lists"
)

var (
	commGroup, groupInclude, groupFree = define("Comm_group"), define("Group_incl"), define("Group_free")
	commCreateGroup, commFree          = define("Comm_create_group"), define("Comm_free")
	typeIndexed, typeCommit, typeFree  = define("Type_create_hindexed_c"), define("Type_commit"), define("Type_free")

	iSend, iReceive, iBarrier  = define("Isend_c"), define("Irecv_c"), define("Ibarrier")
	iAllReduce, iReduceScatter = define("Iallreduce_c"), define("Ireduce_scatter_c")
	iAllGather, iAllToAll      = define("Iallgatherv_c"), define("Ialltoallw")
)

// Comm is a communicator. Its processes start its collectives in one order. The memory that an
// operation is given belongs to MPI until the operation is done.
type Comm struct{ handle uintptr }

// Subset returns a communicator of some of c's processes, in the given order, all of which call it.
func (c *Comm) Subset(ctx context.Context, ranks []int) (*Comm, error) {
	listed, made := lists.Map(ranks, func(rank int) int32 { return int32(rank) }), &Comm{}
	return made, blocking(ctx, func() error {
		var all, some uintptr
		if err := commGroup.call(c.handle, uintptr(unsafe.Pointer(&all))); err != nil {
			return err
		}
		defer groupFree.call(uintptr(unsafe.Pointer(&all)))
		if err := groupInclude.call(all, uintptr(len(listed)), uintptr(unsafe.Pointer(&listed[0])), uintptr(unsafe.Pointer(&some))); err != nil {
			return err
		}
		defer groupFree.call(uintptr(unsafe.Pointer(&some)))
		if err := commCreateGroup.block(c.handle, some, 0, uintptr(unsafe.Pointer(&made.handle))); err != nil {
			return err
		}
		return setErrorHandler.call(made.handle, errorsReturn)
	})
}

// Free lets go of a communicator that has no collective under way.
func (c *Comm) Free() { _ = commFree.call(uintptr(unsafe.Pointer(&c.handle))) }

// address is for memory that a request keeps, which puts it on the heap, where it does not move.
func address[T any](data []T) uintptr { return uintptr(unsafe.Pointer(unsafe.SliceData(data))) }

// Send starts to send bytes. Those to one process arrive in order.
func (c *Comm) Send(data []byte, to int) *Request {
	return begin(iSend, data, address(data), uintptr(len(data)), typeByte, uintptr(to), 0, c.handle)
}

// Receive starts to receive what Send sends.
func (c *Comm) Receive(data []byte, from int) *Request {
	return begin(iReceive, data, address(data), uintptr(len(data)), typeByte, uintptr(from), 0, c.handle)
}

// Barrier is done once every process has started it.
func (c *Comm) Barrier() *Request { return begin(iBarrier, nil, c.handle) }

// AllReduce combines every process's source in its target, which may be the same memory.
func (c *Comm) AllReduce(source, target []byte, r Reduction) *Request {
	from := address(source)
	if from == address(target) {
		from = inPlace
	}
	return begin(iAllReduce, []any{source, target}, from, address(target), uintptr(len(target)/r.Size), r.element, r.operation, c.handle)
}

// ReduceScatter combines every process's source, and gives each its part of that many bytes.
func (c *Comm) ReduceScatter(source, target []byte, parts []int, r Reduction) *Request {
	counts := lists.Map(parts, func(size int) int { return size / r.Size })
	return begin(iReduceScatter, []any{source, target, counts}, address(source), address(target), address(counts), r.element, r.operation, c.handle)
}

// AllGather completes data, which has a part of that many bytes for each process, and this one's filled in.
func (c *Comm) AllGather(data []byte, parts []int) *Request {
	offsets := make([]int, len(parts))
	for i := 1; i < len(parts); i++ {
		offsets[i] = offsets[i-1] + parts[i-1]
	}
	return begin(iAllGather, []any{data, parts, offsets}, inPlace, 0, typeByte, address(data), address(parts), address(offsets), typeByte, c.handle)
}

// AllToAll sends some pieces of memory to each process, and fills others from it.
func (c *Comm) AllToAll(sent, received [][][]byte) *Request {
	var counts [2][]int32
	var types [2][]uintptr
	for side, pieces := range [...][][][]byte{sent, received} {
		counts[side], types[side] = make([]int32, len(pieces)), make([]uintptr, len(pieces))
		for process, own := range pieces {
			if types[side][process] = typeByte; len(own) == 0 {
				continue
			}
			made, err := typeOf(own)
			if err != nil {
				return &Request{err: err}
			}
			defer typeFree.call(uintptr(unsafe.Pointer(made))) // MPI keeps it for as long as it needs it
			counts[side][process], types[side][process] = 1, *made
		}
	}
	origins := make([]int32, len(sent))
	return begin(iAllToAll, []any{sent, received, counts, types, origins},
		bottom, address(counts[0]), address(origins), address(types[0]), bottom, address(counts[1]), address(origins), address(types[1]), c.handle)
}

// typeOf makes a datatype of pieces at their own addresses.
func typeOf(pieces [][]byte) (*uintptr, error) {
	sizes, addresses, made := lists.Map(pieces, func(p []byte) int { return len(p) }), lists.Map(pieces, address), new(uintptr)
	err := typeIndexed.call(uintptr(len(pieces)), uintptr(unsafe.Pointer(&sizes[0])), uintptr(unsafe.Pointer(&addresses[0])), typeByte, uintptr(unsafe.Pointer(made)))
	return made, cmp.Or(err, typeCommit.call(uintptr(unsafe.Pointer(made))))
}
