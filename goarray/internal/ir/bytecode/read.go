package bytecode

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"

	"goarray/goarray/internal/ir"
)

// The bits that tell which parts an operation has.
const (
	hasAttributes = 1 << iota
	hasResults
	hasOperands
	hasSuccessors
	hasRegions
	hasUseLists
	hasProperties
)

// A portable artifact may mix VHLO's operations with others, such as Shardy's. Each takes types of
// its own kind, with casts between. The reader drops those, and the writer puts them back.
const castName = "builtin.unrealized_conversion_cast"

// reader is also the Source of a module.
type reader struct {
	*file
	typeMemo      memo[typeEntry]
	attributeMemo memo[any]
	kinds         []kind // of the attributes
	chain         int    // of the entries that are being decoded
	nameEntries   []*nameEntry
}

// nameEntry is what an operation's name says.
type nameEntry struct {
	name    string
	version int
	vhlo    bool
	layouts [][]string
}

// encoding is the Source of an operation.
type encoding struct {
	name, attributes, properties uint64
	parts                        byte
	vhlo                         bool
	// newerRoom tells that its properties have a place for one that is absent, which would mislead an older reader.
	newerRoom bool
}

// location is the index of an attribute.
type location uint64

// Version returns the one that a portable artifact declares, and zero for any other module.
func Version(m *ir.Module) (v ir.Version) {
	if r, ok := m.Source.(*reader); ok {
		if _, err := fmt.Sscanf(r.producer, "StableHLO_v%d.%d.%d", &v[0], &v[1], &v[2]); err != nil {
			return ir.Version{}
		}
	}
	return v
}

// Read returns the module in a file.
func Read(code []byte) (*ir.Module, error) {
	f, err := readFile(code)
	if err != nil {
		return nil, err
	}
	r := &reader{file: f, typeMemo: newMemo[typeEntry]("type", f.types), attributeMemo: newMemo[any]("attribute", f.attributes)}
	r.kinds = make([]kind, len(f.attributes))
	for i := range f.types {
		r.typ(uint64(i))
	}
	for i := range f.attributes {
		r.attribute(uint64(i))
	}
	r.nameEntries = make([]*nameEntry, len(f.names))
	m := &ir.Module{File: &ir.Region{}, Source: r}
	d := f.section(operationSection)
	r.block(&d, m.File, &scope{}, 0)
	return m, f.err
}

var versioned = regexp.MustCompile(`^vhlo\.(.+)_v(\d)$`)

func (r *reader) name(i uint64) *nameEntry {
	n, ok := item(r.file, r.names, i, "operation name")
	if !ok {
		return &nameEntry{}
	}
	if r.nameEntries[i] == nil {
		e := &nameEntry{name: ir.ShortName(n.full)}
		if match := versioned.FindStringSubmatch(n.full); match != nil {
			e.name, e.vhlo = match[1], true
			if e.version, _ = strconv.Atoi(match[2]); e.name == "func" || e.name == "call" {
				e.name = "func." + e.name
			}
		}
		e.layouts = layoutsOf(e.name, e.vhlo)
		r.nameEntries[i] = e
	}
	return r.nameEntries[i]
}

// scope numbers values as operands do. A region takes room for all of its own at once, after those
// of the regions around it, or from the start if its operation is isolated.
type scope struct {
	values []*ir.Value
	next   int // the next of the innermost region
}

func (r *reader) define(s *scope, v *ir.Value) {
	if s.next >= len(s.values) {
		r.fail("a region defines more values than it claims")
		return
	}
	s.values[s.next] = v
	s.next++
}

func (r *reader) location(i uint64) location { return location(r.index('a', i)) }

// valueType reads the type of a value that op defines.
func (r *reader) valueType(op *ir.Op, i uint64) ir.Type {
	t := r.typ(i)
	if op == nil || op.Is(castName) {
		return t.Type
	}
	if vhlo := op.Source.(*encoding).vhlo; vhlo && !t.isValueType() || t.Other == nil && t.vhlo != vhlo {
		r.fail("%s has a value of the type %s", ir.Abridge(op.FullName()), ir.Abridge(t.String()))
	}
	return t.Type
}

func (r *reader) block(d *decoder, region *ir.Region, s *scope, depth int) {
	if depth > ir.MaxNesting {
		r.stop(ir.Unsupported("operations nest more than %d deep", ir.MaxNesting))
	}
	operations, hasParameters := d.flagged()
	if hasParameters {
		for range d.items() {
			i, located := d.varint(), true
			if r.version >= withElidedLocations {
				i, located = i>>1, i&1 == 1
			}
			v := region.AddParameter(r.valueType(region.Parent, i))
			if r.define(s, v); located {
				v.Location = r.location(d.varint())
			}
		}
		if r.version >= withUseLists && d.byte() != 0 {
			skipUseLists(d, len(region.Parameters))
		}
	}
	for range d.times(operations) {
		r.operation(d, region, s, depth)
	}
}

func (r *reader) operation(d *decoder, parent *ir.Region, s *scope, depth int) {
	e := &encoding{name: d.varint(), parts: d.byte()}
	name := r.name(e.name)
	op := &ir.Op{Name: name.name, Version: name.version, Location: r.location(d.varint()), Source: e}
	if e.vhlo = name.vhlo; e.parts&hasAttributes != 0 {
		e.attributes = d.varint()
		op.Attributes = slices.Clip(as[ir.Dictionary](r, r.attribute(e.attributes), "a dictionary"))
	}
	if e.parts&hasProperties != 0 && r.err == nil {
		e.properties = d.varint()
		r.readProperties(op, name, e.properties)
	}
	if e.parts&hasResults != 0 {
		for range d.items() {
			op.AddResult(r.valueType(op, d.varint()))
		}
	}
	if e.parts&hasOperands != 0 {
		for range d.items() {
			v, _ := item(r.file, s.values, d.varint(), "value")
			if v == nil {
				r.fail("%s uses a value before it is defined", ir.Abridge(op.FullName()))
			}
			op.Operands = append(op.Operands, v)
		}
	}
	if e.parts&hasSuccessors != 0 {
		r.refuseBlocks()
	}
	if e.parts&hasUseLists != 0 {
		skipUseLists(d, len(op.Results))
	}
	if e.parts&hasRegions != 0 {
		r.regions(d, op, s, depth)
	}
	if e.vhlo && r.err == nil {
		r.checkVHLO(op, name.layouts)
	}
	if r.err != nil {
		return
	}
	if operands, results := op.Operands, op.Results; op.Is(castName) && len(operands) == 1 && len(results) == 1 && results[0].Other == nil {
		if !results[0].Equal(operands[0].Type) {
			r.fail("it casts %s to %s", ir.Abridge(operands[0].String()), results[0].Type)
		}
		r.define(s, operands[0])
		return
	}
	for _, v := range op.Results {
		r.define(s, v)
	}
	op.Ungroup()
	parent.Append(op)
}

func (r *reader) refuseBlocks() {
	r.stop(ir.Unsupported("a region has several blocks, and StableHLO's have one"))
}

func (r *reader) regions(d *decoder, op *ir.Op, s *scope, depth int) {
	count, isolated := d.flagged()
	if isolated {
		s = &scope{}
	}
	if isolated && r.version >= withNestedSections {
		nested := d.section()
		d = &nested.decoder
	}
	for range d.times(count) {
		region := op.AddRegion()
		switch blocks := d.varint(); {
		case blocks == 0:
			continue
		case blocks > 1:
			r.refuseBlocks()
		}
		outer, next := len(s.values), s.next
		for range d.items() {
			s.values = append(s.values, nil)
		}
		s.next = outer
		if r.block(d, region, s, depth+1); s.next != len(s.values) {
			r.fail("a region claims %d values, and defines %d", len(s.values)-outer, s.next-outer)
		}
		s.values, s.next = s.values[:outer], next
	}
}

// skipUseLists passes over the order of the uses of some of n values, which has no meaning.
func skipUseLists(d *decoder, n int) {
	lists := uint64(1)
	if n > 1 {
		lists = d.varint()
	}
	for range d.times(lists) {
		if n > 1 {
			d.varint() // which value
		}
		uses, _ := d.flagged()
		for range d.times(uses) {
			d.varint()
		}
	}
}
