package goarray

// An array may store its axes in another order than row-major. Only programs that
// were compiled for that order, and raw copies, see its bytes as they are: acquire
// gives everyone else a row-major copy.

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"goarray/goarray/internal/fault"
	"goarray/goarray/internal/helper"
	"goarray/goarray/internal/lists"
	"goarray/goarray/internal/quirks"
	"goarray/pjrt"
)

// Layout is the order of a shard's elements in memory. The zero value is row-major,
// whatever the rank.
type Layout struct {
	// MajorToMinor lists the axes from the slowest in memory to the fastest.
	MajorToMinor []int64
	// ElementBits is set for a type that is packed, several elements to a byte.
	// Calls that take a layout ignore it.
	ElementBits int
	// Auto, in [CompileOptions], leaves the order to the compiler.
	Auto bool
}

// String writes the layout as XLA does, fastest axis first: "{1,0}".
func (l Layout) String() string {
	var axes []string
	for _, axis := range slices.Backward(l.MajorToMinor) {
		axes = append(axes, strconv.FormatInt(axis, 10))
	}
	if l.ElementBits != 0 {
		return fmt.Sprintf("{%s:E(%d)}", strings.Join(axes, ","), l.ElementBits)
	}
	return "{" + strings.Join(axes, ",") + "}"
}

// axisOrder is a layout's MajorToMinor, or nil for row-major.
type axisOrder []int64

// order checks the layout against a rank.
func (l Layout) order(rank int) (axisOrder, error) {
	if l.MajorToMinor != nil && !slices.Equal(slices.Sorted(slices.Values(l.MajorToMinor)), axisOrder(nil).axes(rank)) {
		return nil, fault.Invalid("the layout has the axes %v; want each of the array's %d once", l.MajorToMinor, rank)
	}
	if slices.IsSorted(l.MajorToMinor) {
		return nil, nil
	}
	return slices.Clone(l.MajorToMinor), nil
}

func (o axisOrder) axes(rank int) []int64 {
	axes := make([]int64, rank)
	for i := range axes {
		axes[i] = int64(i)
	}
	copy(axes, o)
	return axes
}

// stored returns the shape of the row-major array that has the same bytes.
func (o axisOrder) stored(shape []int64) []int64 { return lists.Pick(shape, o.axes(len(shape))) }

func (o axisOrder) layout(d DType, rank int) Layout {
	l := Layout{MajorToMinor: o.axes(rank)}
	if d.Packed() {
		l.ElementBits = d.Bits()
	}
	return l
}

// Layout returns the order in which each shard stores its elements.
func (a *Array) Layout() Layout { return a.order.layout(a.dtype, len(a.geometry.Shape)) }

// DefaultLayout returns the layout that the plugin gives to an array of that type
// and shape.
func (c *Client) DefaultLayout(d DType, shape []int64) (Layout, error) {
	return ask(c, "default_layout", func() (Layout, error) { return c.defaultLayout(d, shape, c.handle.DefaultLayout) })
}

// DefaultLayout is [Client.DefaultLayout] for the topology's devices.
func (t *Topology) DefaultLayout(ctx context.Context, d DType, shape []int64) (Layout, error) {
	shape = slices.Clone(shape)
	return withTopology(ctx, t, "default_layout", func(lent lentTopology) (Layout, error) {
		return t.client.defaultLayout(d, shape, lent.DefaultLayout)
	})
}

func (c *Client) defaultLayout(d DType, shape []int64, query func(pjrt.ElementType, []int64) (string, error)) (Layout, error) {
	if _, err := byteSize("the array", d, shape); err != nil {
		return Layout{}, err
	}
	l := axisOrder(nil).layout(d, len(shape))
	text, err := query(quirks.UploadType(d), shape)
	if err != nil && !errors.Is(err, pjrt.Unimplemented) {
		return Layout{}, err
	}
	// The CPU plugin packs small types without saying so here.
	if err == nil && text != l.String() && text != (Layout{MajorToMinor: l.MajorToMinor}).String() {
		return Layout{}, c.unimplemented(fmt.Sprintf("row-major default layout for %s, but %s", typeString(d, shape), text))
	}
	return l, nil
}

// WithLayout returns the same values on the same devices, stored in that order. It
// does not wait for them, and shares the memory if the order is the array's own.
func (a *Array) WithLayout(l Layout) (*Array, error) {
	const op = "with_layout"
	order, err := l.order(len(a.geometry.Shape))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", op, err)
	}
	return build(op, a.spec, order, a.committed, func(shards shardList) error {
		source, err := a.acquire(op, storedShards, nil)
		if err != nil {
			return err
		}
		defer source.release()
		return a.reorder(source, a.order, order, shards)
	})
}

// reorder fills shards with the values of source in another order, without waiting.
func (s spec) reorder(source shardList, from, to axisOrder, shards shardList) error {
	if slices.Equal(from, to) {
		copy(shards, source.retained())
		return nil
	}
	p, err := s.promised(shards, source.externals().Then())
	if err != nil {
		return err
	}
	source = source.retained()
	p.keepLater(source, source.waitLaunched, func(ctx context.Context, backings shardList) (err error) {
		for i := 0; i < len(source) && err == nil; i++ {
			backings[i], err = transposeShard(ctx, s.dtype, source[i], s.region(i).Extent, from, to)
		}
		return err
	})
	return nil
}

// transposeShard runs the transposition in the device's default memory. Plugins
// compare only the size of an argument, so it can take the stored shape as its own.
func transposeShard(ctx context.Context, d DType, shard *storage, extent []int64, from, to axisOrder) (*storage, error) {
	if shard.Size == 0 {
		return shard.retain(), nil
	}
	before, after, order := from.stored(extent), to.stored(extent), from.axes(len(extent))
	for i, axis := range order {
		order[i] = int64(slices.Index(to.axes(len(extent)), axis))
	}
	input, err := shard.retain().movedTo(ctx, shard.memory.device.standard, d, before)
	if err != nil {
		return nil, err
	}
	defer input.release()
	output, err := runOnShard(ctx, "layout", helper.Transpose(d, d, after, order), d, input, before, after)
	if err != nil {
		return nil, err
	}
	return output.movedTo(ctx, shard.memory, d, after)
}

// movedTo takes over a reference to s, and returns one to its bytes in m.
func (s *storage) movedTo(ctx context.Context, m *Memory, d DType, shape []int64) (*storage, error) {
	if s.memory == m {
		return s, nil
	}
	defer s.release()
	return s.copyTo(ctx, m, d, shape)
}
