package bytecode

import (
	"bytes"
	"slices"

	"goarray/goarray/internal/ir"
)

// Magic starts every file.
const Magic = "ML\xefR"

// Versions of the container, which are not StableHLO's.
const (
	withDialectVersions = 1
	withNestedSections  = 2
	withUseLists        = 3
	withElidedLocations = 4
	withProperties      = 5
	newestContainer     = 6
)

const (
	stringSection     = 0
	dialectSection    = 1
	entrySection      = 2
	entrySizeSection  = 3
	operationSection  = 4
	versionSection    = 7
	propertiesSection = 8
)

// file is MLIR bytecode, with its tables split into their items. Operations
// refer to the tables by index, so the writer only appends to them.
type file struct {
	failure
	code     []byte
	header   []byte // all before the first section
	version  uint64
	producer string
	sections []section

	strings           []string
	dialects          []dialect
	names             []operationName
	attributes, types []entry
	properties        []decoder
	hasNewerRoom      bool // for any operation
}

type dialect struct {
	name    uint64
	version []byte // nil if it has none
}

type operationName struct {
	dialect, name uint64
	registered    bool
	full          string // such as "vhlo.add_v1"
}

// entry is an attribute or a type: in its dialect's encoding if custom, and
// otherwise as text that ends in a zero byte.
type entry struct {
	dialect uint64
	custom  bool
	decoder
}

// item returns table[i], or fails.
func item[T any](f *file, table []T, i uint64, what string) (T, bool) {
	if i >= uint64(len(table)) {
		f.fail("it refers to %s %d, and has %d", what, i, len(table))
		var zero T
		return zero, false
	}
	return table[i], true
}

func (f *file) string(i uint64) string {
	s, _ := item(f, f.strings, i, "string")
	return s
}

func (f *file) dialectName(i uint64) string {
	if d, ok := item(f, f.dialects, i, "dialect"); ok {
		return f.string(d.name)
	}
	return ""
}

func readFile(code []byte) (*file, error) {
	f := &file{code: code}
	d := decoder{failure: &f.failure, data: code}
	d.part(uint64(len(Magic)))
	f.version = d.varint()
	producer, _, _ := bytes.Cut(d.data, []byte{0})
	f.producer = string(producer)
	if d.part(uint64(len(producer) + 1)); f.err == nil && f.version > newestContainer {
		return nil, ir.Unsupported("the MLIR bytecode, from %q, has version %d and the newest known is %d; pass text instead", ir.Abridge(f.producer), f.version, newestContainer)
	}
	f.header = code[:d.at]
	for d.more() {
		s := d.section()
		if slices.ContainsFunc(f.sections, func(other section) bool { return other.id == s.id }) {
			f.fail("it has section %d twice", s.id)
		}
		f.sections = append(f.sections, s)
	}
	f.readStrings(f.section(stringSection))
	f.readDialects(f.section(dialectSection))
	f.readEntries(f.section(entrySizeSection), f.section(entrySection))
	if f.version >= withProperties {
		if d := f.section(propertiesSection); d.more() {
			for range d.items() {
				f.properties = append(f.properties, d.blob())
			}
		}
	}
	return f, f.err
}

func (f *file) section(id byte) decoder {
	for _, s := range f.sections {
		if s.id == id {
			return s.decoder
		}
	}
	f.fail("it has no section %d; it may be cut short", id)
	return decoder{failure: &f.failure}
}

// readStrings reads lengths, last string first, and then zero-terminated data.
func (f *file) readStrings(d decoder) {
	for _, length := range slices.Backward(d.varints()) {
		f.strings = append(f.strings, string(bytes.TrimSuffix(d.part(length).data, []byte{0})))
	}
}

func (f *file) readDialects(d decoder) {
	// indexSince reads an index that has had a flag since the given version.
	indexSince := func(version uint64) (uint64, bool) {
		if f.version < version {
			return d.varint(), false
		}
		return d.flagged()
	}
	for range d.items() {
		name, versioned := indexSince(withDialectVersions)
		dialect := dialect{name: name}
		if versioned {
			dialect.version = d.section().data
		}
		f.dialects = append(f.dialects, dialect)
	}
	if f.version >= withElidedLocations {
		d.varint() // the number of names
	}
	for d.more() {
		dialect := d.varint()
		for range d.items() {
			name, registered := indexSince(withProperties)
			full := ir.Abridge(f.dialectName(dialect)) + "." + ir.Abridge(f.string(name))
			f.names = append(f.names, operationName{dialect, name, registered, full})
		}
	}
}

func (f *file) readEntries(sizes, data decoder) {
	attributes, types := sizes.varint(), sizes.varint()
	var entries []entry
	for sizes.more() {
		dialect := sizes.varint()
		for range sizes.items() {
			size, custom := sizes.flagged()
			entries = append(entries, entry{dialect, custom, data.part(size)})
		}
	}
	if n := uint64(len(entries)); attributes > n || types != n-attributes {
		f.fail("it claims %d attributes and %d types, and has %d in all", attributes, types, n)
		return
	}
	f.attributes, f.types = entries[:attributes], entries[attributes:]
}

// encode writes the tables anew around the given operations, and copies every other section.
func (f *file) encode(operations []byte) []byte {
	tables := map[byte][]byte{
		stringSection: f.encodeStrings(), dialectSection: f.encodeDialects(),
		entrySizeSection: f.encodeEntrySizes(), operationSection: operations,
	}
	entries, size := slices.Concat(f.attributes, f.types), 0
	for _, e := range entries {
		size += len(e.data)
	}
	// The entries hold the constants, so they go straight to their place.
	const roomForTables = 4096
	out := append(make([]byte, 0, len(f.code)+len(operations)+size/16+roomForTables), f.header...)
	for _, s := range f.sections {
		if data, ok := tables[s.id]; ok {
			s.data = data
		}
		if s.id != entrySection {
			out = appendSection(out, s)
			continue
		}
		out = appendSectionHead(out, s, size)
		for _, e := range entries {
			out = append(out, e.data...)
		}
	}
	return out
}

func (f *file) encodeStrings() []byte {
	out := appendVarint(nil, uint64(len(f.strings)))
	for _, s := range slices.Backward(f.strings) {
		out = appendVarint(out, uint64(len(s)+1))
	}
	for _, s := range f.strings {
		out = append(append(out, s...), 0)
	}
	return out
}

func (f *file) encodeDialects() []byte {
	out := appendVarint(nil, uint64(len(f.dialects)))
	indexSince := func(version, index uint64, flag bool) {
		if f.version < version {
			out = appendVarint(out, index)
		} else {
			out = appendFlagged(out, index, flag)
		}
	}
	for _, d := range f.dialects {
		if indexSince(withDialectVersions, d.name, d.version != nil); d.version != nil {
			out = appendSection(out, section{id: versionSection, decoder: decoder{data: d.version}})
		}
	}
	if f.version >= withElidedLocations {
		out = appendVarint(out, uint64(len(f.names)))
	}
	for _, run := range byDialect(f.names, func(n operationName) uint64 { return n.dialect }) {
		out = appendVarint(appendVarint(out, run[0].dialect), uint64(len(run)))
		for _, n := range run {
			indexSince(withProperties, n.name, n.registered)
		}
	}
	return out
}

func (f *file) encodeEntrySizes() []byte {
	out := appendVarints(nil, uint64(len(f.attributes)), uint64(len(f.types)))
	for _, table := range [][]entry{f.attributes, f.types} {
		for _, run := range byDialect(table, func(e entry) uint64 { return e.dialect }) {
			out = appendVarints(out, run[0].dialect, uint64(len(run)))
			for _, e := range run {
				out = appendFlagged(out, uint64(len(e.data)), e.custom)
			}
		}
	}
	return out
}

// byDialect splits a table into runs of one dialect.
func byDialect[T any](table []T, dialect func(T) uint64) (runs [][]T) {
	for start, i := 0, 1; i <= len(table); i++ {
		if i == len(table) || dialect(table[i]) != dialect(table[start]) {
			runs, start = append(runs, table[start:i]), i
		}
	}
	return runs
}
