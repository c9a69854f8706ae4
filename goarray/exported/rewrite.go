package exported

// Copying an export's file, with another module and other sizes.

import (
	"maps"
	"math"
	"slices"
	"strconv"

	flatbuffers "github.com/google/flatbuffers/go"

	"goarray/goarray/internal/fault"
)

// copier writes a new file. What copies a field returns a function that adds it to its table, since
// FlatBuffers wants the parts of a table written before it.
type copier struct {
	*flatbuffers.Builder
	sizes Sizes
}

type (
	fieldCopier func(c *copier, t table, slot int) func()
	// layout has the copier of each slot of a table.
	layout map[int]fieldCopier
)

func (c *copier) table(t table, l layout) flatbuffers.UOffsetT {
	var adds []func()
	for _, slot := range slices.Sorted(maps.Keys(l)) {
		if t.field(slot, 1) != 0 {
			adds = append(adds, l[slot](c, t, slot))
		}
	}
	c.StartObject(exportJAXVersion + 1)
	for _, add := range adds {
		add()
	}
	return c.EndObject()
}

func (c *copier) offset(slot int, at flatbuffers.UOffsetT) func() {
	return func() { c.PrependUOffsetTSlot(slot, at, 0) }
}

func (c *copier) offsets(slot int, all []flatbuffers.UOffsetT) func() {
	return c.offset(slot, c.CreateVectorOfTables(all))
}

// put prepends little-endian numbers of one size.
func (c *copier) put(data []byte, size int) {
	c.Prep(size, len(data))
	for _, b := range slices.Backward(data) {
		c.PlaceByte(b)
	}
}

func scalar(size int) fieldCopier {
	return func(c *copier, t table, slot int) func() {
		n := t.number(slot, int64(size))
		return func() {
			c.put([]byte{byte(n), byte(n >> 8), byte(n >> 16), byte(n >> 24)}[:size], size)
			c.Slot(slot)
		}
	}
}

func scalars(size int) fieldCopier {
	return func(c *copier, t table, slot int) func() {
		start, count := t.vector(slot, int64(size))
		c.StartVector(size, int(count), size)
		c.put(t.data[start:start+count*int64(size)], size)
		return c.offset(slot, c.EndVector(int(count)))
	}
}

func oneText(c *copier, t table, slot int) func() {
	return c.offset(slot, c.CreateByteString(t.bytes(slot)))
}

func manyTexts(c *copier, t table, slot int) func() { return c.texts(slot, t.texts(slot)) }

func (c *copier) texts(slot int, texts []string) func() {
	var all []flatbuffers.UOffsetT
	for _, text := range texts {
		all = append(all, c.CreateString(text))
	}
	return c.offsets(slot, all)
}

func fixedShape(c *copier, t table, slot int) func() {
	shape := t.texts(slot)
	for axis, expression := range shape {
		n, ok := evaluate(expression, c.sizes)
		if shape[axis] = strconv.FormatInt(n, 10); !ok || n < 0 {
			t.stop(fault.Invalid("convert: these sizes give no value to %.40q", expression))
		}
	}
	return c.texts(slot, shape)
}

func oneTable(l layout) fieldCopier {
	return func(c *copier, t table, slot int) func() { return c.offset(slot, c.table(t.table(slot), l)) }
}

func manyTables(l layout) fieldCopier {
	return func(c *copier, t table, slot int) func() {
		return c.offsets(slot, each(t, slot, func(t table) flatbuffers.UOffsetT { return c.table(t, l) }))
	}
}

// exportLayout has all of the schema but the module and the gradients.
func exportLayout() layout {
	const typeMemory, meshTypes, meshDevice, specReduced, shardingKind, shardingProto, checkTarget = 3, 2, 3, 1, 0, 1, 1
	tree := layout{treeKind: scalar(1), treeKeys: manyTexts, treeTypeName: oneText, treeData: scalars(1)}
	tree[treeChildren] = manyTables(tree)
	types := manyTables(layout{typeKind: scalar(1), typeShape: fixedShape, typeDType: scalar(1), typeMemory: scalar(1), typeWeak: scalar(1)})
	device := layout{0: oneText, 1: scalar(4), 2: oneText} // its kind, cores and platform
	mesh := layout{meshSizes: scalars(4), meshNames: manyTexts, meshTypes: scalars(1), meshDevice: oneTable(device)}
	spec := layout{specPartitions: manyTables(layout{partitionAxes: manyTexts}), specReduced: manyTexts, specUnreduced: manyTexts}
	named := layout{namedMesh: oneTable(mesh), namedSpec: oneTable(spec), namedMemoryKind: oneText, namedMeshIndex: scalar(4)}
	shardings := manyTables(layout{shardingKind: scalar(1), shardingProto: scalars(1), shardingNamed: oneTable(named)})
	effects := manyTables(layout{effectName: oneText})
	return layout{
		exportVersion: scalar(2), exportName: oneText, exportInTree: oneTable(tree), exportInTypes: types, exportOutTree: oneTable(tree),
		exportOutTypes: types, exportShortDevices: scalar(2), exportInShardings: shardings, exportOutShardings: shardings,
		exportPlatforms: manyTexts, exportOrderedEffects: effects, exportUnorderedEffects: effects,
		exportDisabledChecks: manyTables(layout{checkKind: scalar(1), checkTarget: oneText}), exportConvention: scalar(2),
		exportKept: scalars(2), exportGlobalConstants: scalar(1), exportDevices: scalar(4), exportTypes: types,
		exportMeshes: manyTables(mesh), exportShardings: manyTables(named), exportInTypeIndices: scalars(4),
		exportOutTypeIndices: scalars(4), exportInShardingIndices: scalars(4), exportOutShardingIndices: scalars(4), exportJAXVersion: oneText,
	}
}

// rewrite takes a file that Read has accepted, which bounds the depth of its trees.
func rewrite(data, module []byte, sizes Sizes, hasPlatformIndex bool) ([]byte, error) {
	b := newBuffer(data)
	root := b.tableVia(0)
	rest := len(data) - len(root.bytes(exportModule))
	if len(module) > math.MaxInt32/2 { // the library doubles its buffer
		return nil, fault.Invalid("convert: the program would have %d bytes, and can have 1 GiB; pass the weights as arguments", len(module))
	}
	b.budget = 1<<20 + min(64*int64(rest), math.MaxInt32/4)
	l := exportLayout()
	l[exportModule] = func(c *copier, _ table, slot int) func() { return c.offset(slot, c.CreateByteVector(module)) }
	if !hasPlatformIndex {
		delete(l, exportGlobalConstants)
	}
	c := &copier{flatbuffers.NewBuilder(len(module) + 2*rest), sizes}
	c.Finish(c.table(root, l))
	if b.err != nil {
		return nil, b.err
	}
	return c.FinishedBytes(), nil
}
