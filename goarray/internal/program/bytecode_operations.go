package program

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

// operation is what matters here of an operation: indices into the file's tables.
type operation struct {
	name                   string
	depth                  int // 0 for the module
	parts                  byte
	attributes, properties uint64

	nameIndex   uint64
	body        []byte // the encoding from its location to its successors
	results     uint64
	firstResult uint64  // its type
	operands    decoder // at their count
}

// blockHeader is all of a block that comes before its operations.
type blockHeader struct {
	operations, arguments uint64
	encodedArguments      []byte // nil if there are none
}

// walk visits each operation before those that it contains.
func (f *file) walk(visit func(operation)) {
	d := f.section(operationSection)
	f.walkBlock(&d, 0, visit)
}

func (f *file) walkBlock(d *decoder, depth int, visit func(operation)) {
	for range d.times(f.readBlockHeader(d, depth).operations) {
		f.walkOperation(d, depth, visit)
	}
}

func (f *file) readBlockHeader(d *decoder, depth int) (h blockHeader) {
	if depth > maxNesting {
		f.stop(unsupported("operations nest more than %d deep", maxNesting))
		return h
	}
	var hasArguments bool
	if h.operations, hasArguments = d.flagged(); !hasArguments {
		return h
	}
	start := d.data
	h.arguments = d.varint()
	for range d.times(h.arguments) {
		if _, located := d.flagged(); located || f.version < withElidedLocations {
			d.varint()
		}
	}
	h.encodedArguments = start[:len(start)-len(d.data)]
	if f.version >= withUseLists && d.byte() != 0 {
		skipUseLists(d, h.arguments)
	}
	return h
}

// readOperation reads all of an operation but its regions.
func (f *file) readOperation(d *decoder, depth int) operation {
	op := operation{depth: depth, nameIndex: d.varint(), parts: d.byte()}
	name, _ := item(f, f.names, op.nameIndex, "operation name")
	op.name = name.full
	start := d.data
	d.varint() // the location
	if op.parts&hasAttributes != 0 {
		op.attributes = d.varint()
	}
	if op.parts&hasProperties != 0 {
		op.properties = d.varint()
	}
	if op.parts&hasResults != 0 {
		if op.results = d.varint(); op.results > 0 {
			op.firstResult = d.varint()
			skipVarints(d, op.results-1)
		}
	}
	if op.parts&hasOperands != 0 {
		op.operands = *d
		skipVarints(d, d.varint())
	}
	if op.parts&hasSuccessors != 0 {
		skipVarints(d, d.varint())
	}
	op.body = start[:len(start)-len(d.data)]
	if op.parts&hasUseLists != 0 {
		skipUseLists(d, op.results)
	}
	return op
}

func (f *file) walkOperation(d *decoder, depth int, visit func(operation)) {
	op := f.readOperation(d, depth)
	if f.err != nil {
		return
	}
	if visit(op); op.parts&hasRegions == 0 {
		return
	}
	regions, isolated := d.flagged()
	if isolated && f.version >= withNestedSections {
		nested := d.section()
		d = &nested.decoder
	}
	for range d.times(regions) {
		blocks := d.varint()
		if blocks > 0 {
			d.varint() // the number of values
		}
		for range d.times(blocks) {
			f.walkBlock(d, depth+1, visit)
		}
	}
}

func skipVarints(d *decoder, n uint64) {
	for range d.times(n) {
		d.varint()
	}
}

// skipUseLists passes over the order of the uses of some of n values.
func skipUseLists(d *decoder, n uint64) {
	lists := uint64(1)
	if n > 1 {
		lists = d.varint()
	}
	for range d.times(lists) {
		if n > 1 {
			d.varint() // which value
		}
		uses, _ := d.flagged()
		skipVarints(d, uses)
	}
}

// layouts lists the properties of the operations that declare things, in the
// order of their encoding. A "?" marks one that may be absent. Newer versions
// add properties at the end, except for no_inline.
var layouts = map[string][]string{
	"builtin.module":   {"?sym_name"},
	"vhlo.constant_v1": {"value"},
	"sdy.mesh":         {"mesh", "sym_name"},
	"vhlo.func_v1":     {"arg_attrs", "function_type", "res_attrs", "sym_name"},
	"func.func":        {"?arg_attrs", "function_type", "?no_inline", "?res_attrs", "sym_name"},

	"vhlo.custom_call_v1":   {"api_version", "backend_config", targetAttribute},
	"vhlo.custom_call_v2":   {"api_version", "backend_config", targetAttribute},
	"stablehlo.custom_call": {"?api_version", "?backend_config", targetAttribute},
	"mhlo.custom_call":      {"?api_version", "?backend_config", targetAttribute},
}

var funcBeforeNoInline = []string{"?arg_attrs", "function_type", "?res_attrs", "sym_name", "?sym_visibility"}

// propertyValues returns the operation's properties, for one whose properties
// are all attributes.
func (f *file) propertyValues(op operation) (values []uint64) {
	if op.parts&hasProperties == 0 {
		return nil
	}
	const most = 16
	d, ok := item(f, f.properties, op.properties, "property list")
	for ok && d.more() && len(values) < most {
		values = append(values, d.varint())
	}
	return values
}

// namedAttributes returns an operation's attributes and properties alike, since
// old files have only the first kind.
func (f *file) namedAttributes(op operation) map[string]uint64 {
	named := map[string]uint64{}
	if op.parts&hasAttributes != 0 {
		named = f.dictionary(op.attributes)
	}
	values, layout := f.propertyValues(op), layouts[op.name]
	if op.name == "func.func" && len(values) == len(funcBeforeNoInline) {
		layout = funcBeforeNoInline
	}
	for i, name := range layout[:min(len(layout), len(values))] {
		if name[0] != '?' {
			named[name] = values[i]
		} else if values[i]&1 == 1 {
			named[name[1:]] = values[i] >> 1
		}
	}
	return named
}
