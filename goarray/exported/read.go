package exported

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"os"
	"slices"
	"strconv"

	"goarray/goarray/internal/caps"
	"goarray/goarray/internal/fault"
	"goarray/goarray/internal/program"
)

const wanted = "want the bytes of jax.export.export(...).serialize()"

// startBytes is how much of a file tells whether the rest is worth reading.
const startBytes = 64 << 10

// ReadFile is Read on the content of a file. It refuses one of another kind from its first bytes.
func ReadFile(path string) (*Export, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	data, err := readExport(file)
	if _, system := errors.AsType[*fs.PathError](err); system {
		return nil, err
	}
	var e *Export
	if err == nil {
		e, err = Read(data)
	}
	return e, fault.Explain(err, "%s", path)
}

func readExport(file *os.File) ([]byte, error) {
	start, err := io.ReadAll(io.LimitReader(file, startBytes))
	if err != nil || len(start) < startBytes {
		return start, err
	}
	if err := CheckStart(start); err != nil {
		return nil, err
	}
	info, err := file.Stat()
	if err != nil {
		return nil, err
	}
	if info.Size() > math.MaxInt32 {
		return nil, tooLarge(info.Size())
	}
	if err := caps.Check("reading it", caps.Need{Bytes: info.Size()}); err != nil {
		return nil, err
	}
	content := bytes.NewBuffer(append(make([]byte, 0, max(info.Size(), startBytes)+bytes.MinRead), start...))
	_, err = content.ReadFrom(io.LimitReader(file, math.MaxInt32)) // a pipe has no size
	return content.Bytes(), err
}

// CheckStart refuses a file that cannot be an export, from its first bytes, so that a large one of
// another kind need not be read. Some tens of kilobytes are enough. It does not vouch for what it accepts.
func CheckStart(start []byte) error {
	if Is(start) {
		return nil
	}
	return foreign(start, fmt.Sprint("at least ", len(start)))
}

func tooLarge(size int64) error {
	return fault.Invalid("it has %d bytes, and an export has less than 2 GiB; %s", size, wanted)
}

// Read decodes what Exported.serialize() wrote. The result refers to data. The
// gradients that a file may also hold are left unread.
func Read(data []byte) (*Export, error) {
	if len(data) > math.MaxInt32 {
		return nil, tooLarge(int64(len(data)))
	}
	b := newBuffer(data)
	root := b.tableVia(0)
	if !isExport(root) {
		return nil, foreign(data, strconv.Itoa(len(data)))
	}
	e := readVersions(root)
	e.Name, e.Platforms, e.Module = root.text(exportName), root.texts(exportPlatforms), root.bytes(exportModule)
	e.Devices = int(cmp.Or(root.number(exportDevices, 4), root.number(exportShortDevices, 2)))
	e.globalConstants = root.number(exportGlobalConstants, 1) != 0
	effect := func(t table) string { return t.text(effectName) }
	e.OrderedEffects, e.UnorderedEffects = each(root, exportOrderedEffects, effect), each(root, exportUnorderedEffects, effect)
	e.AnyPlatform = slices.Contains(each(root, exportDisabledChecks, func(t table) int64 { return t.number(checkKind, 1) }), checkPlatform)
	if e.Devices == 0 || len(e.Platforms) == 0 || len(e.Module) == 0 {
		b.fail("it has %d devices, %d platforms and a program of %d bytes", e.Devices, len(e.Platforms), len(e.Module))
	}
	e.readLeaves(root)
	e.readTrees(root)
	if b.err != nil {
		return nil, b.err
	}
	return e, nil
}

func foreign(data []byte, size string) error {
	switch name, isProgram := program.Identify(data); {
	case isProgram:
		return fault.Invalid("this is %s, not an export; pass it to compile", name)
	case name != "":
		return fault.Invalid("this is %s; %s", name, wanted)
	}
	return fault.Invalid("this is not an export, or only the start of one: it has %s bytes, from % x; %s", size, data[:min(len(data), 8)], wanted)
}

func readVersions(root table) *Export {
	e := &Export{
		FormatVersion: int(root.number(exportVersion, 2)), CallingConvention: int(root.number(exportConvention, 2)),
	}
	// Only this much of a newer format can be relied on.
	if e.FormatVersion > newestFormat || e.CallingConvention > newestConvention {
		what, have, newest := "format version", e.FormatVersion, newestFormat
		if have <= newest {
			what, have, newest = "calling convention", e.CallingConvention, newestConvention
		}
		root.stop(fault.Invalid("the export has %s %d, and this release of goarray reads up to %d; upgrade goarray, or export with JAX %s or older",
			what, have, newest, newestJAX))
	}
	if e.CallingConvention < oldestConvention {
		root.stop(fault.Invalid("the export has calling convention %d, and goarray reads %d and later; export it again with a current JAX",
			e.CallingConvention, oldestConvention))
	}
	if e.FormatVersion == 3 { // what JAX stored for versions 3 to 11
		if e.FormatVersion = 9; root.field(exportTypes, 4) != 0 {
			e.FormatVersion = 10
		}
	}
	e.JAXVersion = root.text(exportJAXVersion)
	return e
}

func (e *Export) readLeaves(root table) {
	types := each(root, exportTypes, readType)
	meshes := each(root, exportMeshes, readMesh)
	named := func(t table) *NamedSharding { return readSharding(t, meshes, e.Devices) }
	shardings := append([]*NamedSharding{nil}, each(root, exportShardings, named)...)

	read := func(typeIndices, ownTypes, shardingIndices, ownShardings int) (leaves []Leaf) {
		for _, i := range root.numbers(typeIndices, 4) {
			leaf := pick(root.buffer, types, i, "type")
			root.spend(128 + 32*len(leaf.Shape))
			for _, symbol := range leaf.Symbols {
				root.spend(len(symbol))
			}
			leaves = append(leaves, leaf)
		}
		if leaves == nil {
			leaves = each(root, ownTypes, readType)
		}
		var places []*NamedSharding
		for _, i := range root.numbers(shardingIndices, 4) {
			places = append(places, pick(root.buffer, shardings, i, "sharding"))
		}
		if places == nil {
			places = each(root, ownShardings, func(t table) *NamedSharding { return named(t.table(shardingNamed)) })
		}
		if len(places) != len(leaves) {
			root.fail("it has %d shardings for %d arrays", len(places), len(leaves))
			return nil
		}
		for i := range leaves {
			leaves[i].Sharding = places[i]
		}
		return leaves
	}
	e.Inputs = read(exportInTypeIndices, exportInTypes, exportInShardingIndices, exportInShardings)
	e.Outputs = read(exportOutTypeIndices, exportOutTypes, exportOutShardingIndices, exportOutShardings)

	kept := root.numbers(exportKept, 2)
	for i := range e.Inputs {
		if e.Inputs[i].Unused = len(kept) == 0 || kept[0] != int64(i); !e.Inputs[i].Unused {
			kept = kept[1:]
		}
	}
	if len(kept) > 0 {
		root.fail("it keeps argument %d of %d, or does so out of order", kept[0], len(e.Inputs))
	}
}

func readType(t table) Leaf {
	code := t.number(typeDType, 1)
	if kind := t.number(typeKind, 1); kind != 0 || code >= int64(len(elementTypes)) {
		t.stop(fault.Invalid("the export has a value of kind %d and dtype %d, which this release of goarray does not know; upgrade goarray", kind, code))
		return Leaf{}
	}
	element, sizes := elementTypes[code], t.texts(typeShape)
	if element.words != 0 {
		sizes = append(sizes, strconv.FormatInt(element.words, 10))
	}
	leaf := Leaf{DType: element.dtype, Extended: element.extended, WeakType: t.number(typeWeak, 1) != 0}
	for axis, size := range sizes {
		n, err := strconv.ParseInt(size, 10, 64)
		if n < 0 || err != nil && !symbolName.MatchString(size) {
			t.fail("an axis has the size %.40q", size)
		} else if err != nil {
			if n = -1; leaf.Symbols == nil {
				leaf.Symbols = make([]string, len(sizes))
			}
			leaf.Symbols[axis] = size
		}
		leaf.Shape = append(leaf.Shape, n)
	}
	return leaf
}

func readMesh(t table) NamedSharding {
	m := NamedSharding{AxisNames: t.texts(meshNames), AxisSizes: t.numbers(meshSizes, 4)}
	if len(m.AxisNames) != len(m.AxisSizes) || len(m.AxisNames) > maxDepth {
		t.fail("a mesh has %d names and %d sizes", len(m.AxisNames), len(m.AxisSizes))
	}
	return m
}

// readSharding gives nil for what is not a split of the array over all of the
// devices. The program has the same annotations, and it is those that count.
func readSharding(t table, meshes []NamedSharding, devices int) *NamedSharding {
	if !t.present() {
		return nil
	}
	var s NamedSharding
	if meshes != nil {
		s = pick(t.buffer, meshes, t.number(namedMeshIndex, 4), "mesh")
	} else {
		s = readMesh(t.table(namedMesh))
	}
	spec := t.table(namedSpec)
	s.Spec = each(spec, specPartitions, func(t table) []string { return t.texts(partitionAxes) })
	s.MemoryKind = t.text(namedMemoryKind)
	size := 1.0 // cannot overflow
	for _, n := range s.AxisSizes {
		size *= float64(n)
	}
	if size != float64(devices) || len(s.AxisSizes) == 0 || spec.texts(specUnreduced) != nil {
		return nil
	}
	return &s
}

func (e *Export) readTrees(root table) {
	in := readTree(root.table(exportInTree), 0)
	if in.Kind != Tuple || len(in.Children) != 2 || in.Children[0].Kind != Tuple || in.Children[1].Kind != Dict {
		root.fail("its arguments are not a tuple and a dict of keywords")
		return
	}
	e.Arguments, e.Keywords, e.Result = in.Children[0], in.Children[1], readTree(root.table(exportOutTree), 0)
	name := func(leaves []Leaf, role string, paths []string) {
		if len(paths) != len(leaves) {
			root.fail("it has %d types for %d %s", len(leaves), len(paths), role)
			return
		}
		for i, path := range paths {
			leaves[i].Path = path
		}
	}
	name(e.Inputs, "arguments", e.Keywords.paths(root.buffer, "kwargs", e.Arguments.paths(root.buffer, "args", nil)))
	name(e.Outputs, "results", e.Result.paths(root.buffer, "result", nil))
}
