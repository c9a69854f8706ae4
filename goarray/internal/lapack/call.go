package lapack

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"unsafe"

	"goarray/goarray/dtype"
	"goarray/goarray/ffi"
	"goarray/goarray/internal/hostmem"
	"goarray/goarray/internal/lists"
	"goarray/pjrt"
)

// call is one custom call, as its kernel describes it. The first fault in it is kept,
// later steps then yield empty values, and [call.run] returns the fault.
type call struct {
	*ffi.Call
	precision
	library  *library
	function uintptr
	err      error
	letters  map[string]letter // in place of attributes, for a call that spells them otherwise

	batch   []int64  // the leading dimensions
	side    int      // the longest side of a matrix
	copies  []copied // made for each member, before the routine runs
	outputs []region
	scratch int // the bytes that each worker needs
	blocks  []*hostmem.Block

	// accept, if set, says whether the routine may see a member. after, if set, follows it.
	accept func(w *worker) bool
	after  func(w *worker)
}

// region is memory that a routine gets: a member's part of a buffer, or a part of the
// scratch memory of the worker that has the member.
type region struct {
	dtype   dtype.DType
	base    unsafe.Pointer // of the buffer
	size    int            // in bytes, for one member
	offset  int            // from the start of the member, or of the scratch memory
	scratch bool
}

type copied struct{ from, to region }

func (c *call) release() {
	for _, block := range c.blocks {
		block.Release()
	}
}

func (c *call) fail(code pjrt.Code, format string, args ...any) {
	if c.err == nil {
		c.err = ffi.Errorf(code, format, args...)
	}
}

func (c *call) refuse(format string, args ...any) { c.fail(pjrt.InvalidArgument, format, args...) }

// expect checks the number of buffers. It comes first.
func (c *call) expect(operands, results int) {
	if len(c.Args) != operands || len(c.Results) != results {
		c.refuse("the call has %d operands and %d results; want %d and %d", len(c.Args), len(c.Results), operands, results)
	}
}

// matrix returns the rows and columns of an operand. The first such one sets the batch.
func (c *call) matrix(i int) (rows, columns int) {
	if c.err != nil {
		return 0, 0
	}
	shape := c.Args[i].Shape
	rank := len(shape)
	if rank < 2 {
		c.refuse("operand %d is %s; want a matrix, or a batch of them", i, c.Args[i])
		return 0, 0
	}
	if !c.fits("operand", i, c.Args[i], shape[rank-2:]) {
		return 0, 0
	}
	if c.batch == nil {
		c.batch = shape[:rank-2]
	}
	rows, columns = int(shape[rank-2]), int(shape[rank-1])
	c.side = max(c.side, rows, columns)
	return rows, columns
}

// square returns the order of an operand.
func (c *call) square(i int) int {
	rows, columns := c.matrix(i)
	if rows != columns {
		c.refuse("operand %d is %s; want square matrices", i, c.Args[i])
	}
	return rows
}

// length returns the last dimension of an operand, which may be at most limit.
func (c *call) length(i, limit int) int {
	if c.err != nil {
		return 0
	}
	shape := c.Args[i].Shape
	if len(shape) == 0 || shape[len(shape)-1] > int64(limit) {
		c.refuse("operand %d is %s; want vectors of at most %d elements", i, c.Args[i], limit)
		return 0
	}
	return int(shape[len(shape)-1])
}

// fits checks that LAPACK can index a member of that shape.
func (c *call) fits(role string, i int, b ffi.Buffer, member []int64) bool {
	elements := int64(1)
	for _, n := range member {
		if elements *= n; n > math.MaxInt32 || elements > math.MaxInt32 {
			c.fail(pjrt.OutOfRange, "%s %d is %s; want at most %d elements in each matrix, which is all that LAPACK's integers count",
				role, i, b, math.MaxInt32)
			return false
		}
	}
	return true
}

// checked returns a buffer as a region, if its members have that type and shape.
func (c *call) checked(role string, all []ffi.Buffer, i int, d dtype.DType, member []int) region {
	if c.err != nil {
		return region{}
	}
	b, rank := all[i], len(c.batch)
	if b.DType != d || len(b.Shape) != rank+len(member) || !slices.Equal(b.Shape[:rank], c.batch) ||
		!slices.EqualFunc(b.Shape[rank:], member, func(have int64, want int) bool { return have == int64(want) }) {
		want := ffi.Buffer{DType: d, Shape: slices.Clone(c.batch)}
		for _, n := range member {
			want.Shape = append(want.Shape, int64(n))
		}
		c.refuse("%s %d is %s; want %s", role, i, b, want)
		return region{}
	}
	if !c.fits(role, i, b, b.Shape[rank:]) {
		return region{}
	}
	size := ffi.Buffer{Shape: b.Shape[rank:]}.Len() * width(d)
	return region{dtype: d, base: unsafe.Pointer(unsafe.SliceData(b.Data)), size: size}
}

// result returns a result that the routine fills.
func (c *call) result(i int, d dtype.DType, member ...int) region {
	r := c.checked("result", c.Results, i, d, member)
	c.outputs = append(c.outputs, r)
	return r
}

// info returns the last result, which has the routine's status for each member.
func (c *call) info() region { return c.result(len(c.Results)-1, dtype.Int32) }

// operand returns an operand that the routine only reads. If the program has aliased
// it to a result, that is a copy.
func (c *call) operand(i int, d dtype.DType, member ...int) region {
	r := c.checked("operand", c.Args, i, d, member)
	if c.err == nil && slices.ContainsFunc(c.Results, func(b ffi.Buffer) bool { return overlap(b.Data, c.Args[i].Data) }) {
		if block := c.allocate(len(c.Args[i].Data)); block != nil {
			copy(block.Bytes(), c.Args[i].Data)
			r.base = block.Pointer()
		}
	}
	return r
}

// inPlace returns a result that starts with the values of an operand.
func (c *call) inPlace(operand, result int, d dtype.DType, member ...int) region {
	from, to := c.checked("operand", c.Args, operand, d, member), c.result(result, d, member...)
	if from.base != to.base {
		c.copies = append(c.copies, copied{c.operand(operand, d, member...), to})
	}
	return to
}

// expendable returns a copy of an operand, for a routine that writes to it.
func (c *call) expendable(i int, member ...int) region {
	from := c.operand(i, c.element, member...)
	to := c.temporary(c.element, from.size/width(c.element))
	c.copies = append(c.copies, copied{from, to})
	return to
}

// temporary returns scratch memory for at least one element.
func (c *call) temporary(d dtype.DType, elements int) region {
	if elements > math.MaxInt32 {
		c.fail(pjrt.OutOfRange, "a matrix with a side of %d needs a workspace of %d elements; want a smaller one, since LAPACK's integers count to %d",
			c.side, elements, math.MaxInt32)
	}
	if c.err != nil {
		return region{}
	}
	r := region{dtype: d, size: max(elements, 1) * width(d), offset: c.scratch, scratch: true}
	c.scratch += (r.size + 63) &^ 63
	return r
}

// allocate returns memory that lasts as long as the call, or nil.
func (c *call) allocate(size int) *hostmem.Block {
	block, err := hostmem.Alloc(int64(size))
	if err != nil {
		c.fail(pjrt.ResourceExhausted, "the workspace: %v", err)
		return nil
	}
	c.blocks = append(c.blocks, block)
	return block
}

func attribute[T any](c *call, name string) T {
	value, err := ffi.Attr[T](c.Call, name)
	if c.err == nil {
		c.err = err
	}
	return value
}

// letter returns an attribute that is the code of one of the given letters.
func (c *call) letter(name, choices string) letter {
	if given, ok := c.letters[name]; ok {
		return given
	}
	code := attribute[uint8](c, name)
	if strings.IndexByte(choices, code) < 0 {
		want := lists.Join([]byte(choices), " or ", func(choice byte) string { return fmt.Sprintf("%d (%[1]q)", choice) })
		c.refuse("the attribute %q is %d; want %s", name, code, want)
	}
	return letter(code)
}

func width(d dtype.DType) int { return d.Bits() / 8 }

func overlap(a, b []byte) bool {
	x, y := uintptr(unsafe.Pointer(unsafe.SliceData(a))), uintptr(unsafe.Pointer(unsafe.SliceData(b)))
	return len(a) > 0 && len(b) > 0 && x < y+uintptr(len(b)) && y < x+uintptr(len(a))
}
