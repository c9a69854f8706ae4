package bytecode

import (
	"strings"

	"goarray/goarray/dtype"
	"goarray/goarray/internal/ir"
	"goarray/goarray/internal/ir/text"
)

// The kinds of attribute that the writer makes.
var (
	builtinDictionary, builtinString = kind{"builtin", 1}, kind{"builtin", 2}

	vhloArray, vhloBoolean, vhloDictionary = kind{"vhlo", 1}, kind{"vhlo", 2}, kind{"vhlo", 6}
	vhloInteger, vhloString, vhloDense     = kind{"vhlo", 9}, kind{"vhlo", 14}, kind{"vhlo", 15}
	vhloCallVersion, vhloType              = kind{"vhlo", 5}, kind{"vhlo", 17}
)

// attributeKind is the grammar of one, and what gives its value if the form has such a value.
type attributeKind struct {
	grammar string
	value   func(*reader, []field) any
}

var attributeKinds map[kind]attributeKind

// enumerations has the cases of each in the order of their numbers, and its codes in VHLO and StableHLO.
var enumerations = map[string]struct {
	cases           []string
	vhlo, stablehlo uint64
}{
	"comparison_direction": {[]string{"EQ", "NE", "GE", "GT", "LE", "LT"}, 3, 2},
	"comparison_type":      {[]string{"NOTYPE", "FLOAT", "TOTALORDER", "SIGNED", "UNSIGNED"}, 4, 3},
	"fft_type":             {[]string{"FFT", "IFFT", "RFFT", "IRFFT"}, 7, 6},
	"precision":            {[]string{"DEFAULT", "HIGH", "HIGHEST"}, 11, 8},
}

func init() {
	array, dictionary := attributeKind{"*a", (*reader).list}, attributeKind{"*aa", (*reader).dictionary}
	str := attributeKind{"s", func(r *reader, f []field) any { return r.string(f[0].n) }}
	integer, float, dense := attributeKind{"t i", (*reader).integer}, attributeKind{"t i", (*reader).float}, attributeKind{"t B", (*reader).dense}
	function := attributeKind{"t", func(r *reader, f []field) any {
		if s := r.typ(f[0].n).signature; s != nil {
			return *s
		} else if r.typ(f[0].n).String() == "none" {
			return ir.None{}
		}
		return nil
	}}
	attributeKinds = map[kind]attributeKind{
		{"builtin", 0}: array, builtinDictionary: dictionary, builtinString: str, {"builtin", 3}: {"s t", str.value},
		{"builtin", 4}:  {"a", func(r *reader, f []field) any { return ir.Symbol(r.text(f[0].n)) }},
		{"builtin", 5}:  {grammar: "a *a"},
		{"builtin", 6}:  function,
		{"builtin", 7}:  {"", func(*reader, []field) any { return ir.Unit{} }},
		{"builtin", 8}:  integer,
		{"builtin", 9}:  float,
		{"builtin", 10}: {grammar: "a a"}, // this and the next four are locations
		{"builtin", 11}: {grammar: "a n n"},
		{"builtin", 12}: {grammar: "*a"},
		{"builtin", 13}: {grammar: "*a a"},
		{"builtin", 14}: {grammar: "a a"},
		{"builtin", 17}: {"t n B", (*reader).denseArray},
		{"builtin", 18}: dense,
		{"builtin", 22}: {grammar: "a *n"},

		vhloArray: array, vhloDictionary: dictionary, vhloString: str, vhloInteger: integer, {"vhlo", 8}: float,
		vhloDense: dense, vhloType: function,
		vhloBoolean:     {"n", func(_ *reader, f []field) any { return f[0].n != 0 }},
		vhloCallVersion: {grammar: "n"},
		{"vhlo", 10}:    {grammar: "*n n *n"}, // an alias of a result and an operand
		{"vhlo", 12}:    {grammar: "n"}, {"vhlo", 13}: {grammar: "n"}, {"vhlo", 16}: {grammar: "n"},
		{"vhlo", 19}: {"n", func(_ *reader, f []field) any { return int64(f[0].n) }}, // the mode of an accuracy
		{"vhlo", 20}: {"n n n a", (*reader).accuracy},
		{"vhlo", 21}: {"n n", subAxis},
		{"vhlo", 22}: {"a va", func(r *reader, f []field) any { return r.axisRef(r.text(f[0].n), f[1]) }},
		{"vhlo", 23}: {"a a", func(r *reader, f []field) any { return r.meshGroups(f[0], r.elements(f[1].n)) }},
		{"vhlo", 24}: {"a n", func(r *reader, f []field) any { return ir.MeshAxis{Name: r.text(f[0].n), Size: f[1].signed()} }},
		{"vhlo", 25}: {"a ?a", (*reader).mesh},

		{"stablehlo", 1}: structure("channel_handle", "handle type"),
		{"stablehlo", 4}: structure("conv", "input_batch_dimension input_feature_dimension *input_spatial_dimensions "+
			"kernel_input_feature_dimension kernel_output_feature_dimension *kernel_spatial_dimensions "+
			"output_batch_dimension output_feature_dimension *output_spatial_dimensions"),
		{"stablehlo", 5}: structure("dot", "*lhs_batching_dimensions *rhs_batching_dimensions *lhs_contracting_dimensions *rhs_contracting_dimensions"),
		{"stablehlo", 7}: structure("gather", "*offset_dims *collapsed_slice_dims *operand_batching_dims *start_indices_batching_dims "+
			"*start_index_map index_vector_dim"),
		{"stablehlo", 11}: structure("scatter", "*update_window_dims *inserted_window_dims *input_batching_dims *scatter_indices_batching_dims "+
			"*scatter_dims_to_operand_dims index_vector_dim"),
		{"stablehlo", 18}: {"a *a", func(r *reader, f []field) any { return r.meshGroups(f[0], r.list(f[1:]).(ir.List)) }},
		{"stablehlo", 19}: {"n n", subAxis},
		{"stablehlo", 20}: {"s ba", func(r *reader, f []field) any { return r.axisRef(r.string(f[0].n), f[1]) }},
		{"stablehlo", 21}: {"s n", (*reader).meshAxis},
		{"stablehlo", 22}: {"a ba", (*reader).mesh},

		{"sdy", 0}:  array,
		{"sdy", 1}:  {"s n", (*reader).meshAxis},
		{"sdy", 2}:  {"*a *n", (*reader).shardyMesh},
		{"sdy", 3}:  {"n n", subAxis},
		{"sdy", 4}:  {"s ?a", func(r *reader, f []field) any { return r.axisRef(r.string(f[0].n), f[1]) }},
		{"sdy", 5}:  array, // the axes of one dimension
		{"sdy", 6}:  {"a *a *a", (*reader).sharding},
		{"sdy", 7}:  {grammar: "*a"},
		{"sdy", 15}: {"a *a *a *a", (*reader).sharding},
		{"sdy", 16}: {grammar: "*a"},
	}
	for name, e := range enumerations {
		k := attributeKind{"n", func(r *reader, f []field) any {
			c, _ := item(r.file, e.cases, f[0].n, name)
			return ir.Enum{Kind: name, Case: c}
		}}
		attributeKinds[kind{"vhlo", e.vhlo}], attributeKinds[kind{"stablehlo", e.stablehlo}] = k, k
	}
}

// structure takes the names of the fields, with a star before each that is a list.
func structure(name, fields string) attributeKind {
	names, grammar := strings.Fields(fields), ""
	for _, field := range names {
		grammar += field[:strings.Count(field, "*")] + "n "
	}
	return attributeKind{grammar, func(_ *reader, f []field) any {
		s := ir.Struct{Kind: name}
		for i, field := range names {
			if field[0] == '*' {
				s.Fields = append(s.Fields, ir.Attr(field[1:], f[i].signedList()))
			} else {
				s.Fields = append(s.Fields, ir.Attr(field, f[i].signed()))
			}
		}
		return s
	}}
}

func (r *reader) attribute(i uint64) any { return r.attributeMemo.get(r, i, (*reader).decodeAttribute) }

// named returns an attribute whose Source is its index.
func (r *reader) named(name string, i uint64) ir.Attribute {
	return ir.Attribute{Name: name, Value: r.attribute(i), Source: i}
}

// record returns the fields of an attribute.
func (r *reader) record(i uint64) record {
	return r.split(r.attributes[i], func(k kind) string { return attributeKinds[k].grammar })
}

func (r *reader) decodeAttribute(e entry, index uint64) any {
	rec := r.record(index)
	if r.kinds[index] = rec.kind; !e.custom {
		value, _ := text.ParseAttribute(rec.text) // the plugin may know more
		return value
	}
	if value := attributeKinds[rec.kind].value; value != nil && r.err == nil {
		return value(r, rec.fields)
	}
	return nil
}

// as returns the value of an attribute that has to be a T.
func as[T any](r *reader, value any, what string) T {
	typed, ok := value.(T)
	if !ok {
		r.fail("an attribute is not %s", what)
	}
	return typed
}

func (r *reader) text(i uint64) string      { return as[string](r, r.attribute(i), "a string") }
func (r *reader) elements(i uint64) ir.List { return as[ir.List](r, r.attribute(i), "an array") }

func (r *reader) list(f []field) any {
	list := ir.List{}
	for _, i := range f[0].list {
		list = append(list, r.named("", i))
	}
	return list
}

func (r *reader) dictionary(f []field) any {
	d := ir.Dictionary{}
	for pairs := f[0].list; len(pairs) > 0; pairs = pairs[2:] {
		d = append(d, r.named(r.text(pairs[0]), pairs[1]))
	}
	return d
}

func (r *reader) integer(f []field) any {
	switch name := r.typ(f[0].n).String(); {
	case name == "i1":
		return f[1].n != 0
	case strings.Contains(name, "f"):
		r.fail("an integer has the type %s", name)
	}
	return f[1].signed()
}

func (r *reader) float(f []field) any {
	if name := r.typ(f[0].n).String(); !strings.Contains(name, "f") {
		r.fail("a float has the type %s", name)
	}
	return nil
}

// maxUnpacked bounds the bytes of a constant of booleans that the form gets the value of.
const maxUnpacked = 4096

func (r *reader) dense(f []field) any {
	t, data := r.typ(f[0].n).Type, f[1].data
	n, size := t.Count(), int64(len(data))
	switch {
	case t.Other != nil && (t.Other.Kind == ir.OddElement || t.Other.Kind == ir.Quantized):
		return nil
	case !t.IsArray() || n < 0:
		r.fail("a constant has the type %s", ir.Abridge(t.String()))
	case t.DType == dtype.Bool && size == 1 && (data[0] == 0 || data[0] == 0xff):
		return ir.DenseInts(t, int64(data[0]&1))
	case t.DType == dtype.Bool && size == (n+7)/8 && size > maxUnpacked:
		return nil
	case t.DType == dtype.Bool && size == (n+7)/8:
		return ir.Dense{Type: t, Data: ir.UnpackBits(data, n)}
	case size != n*int64(t.DType.Size()) && size != int64(t.DType.Size()):
		r.fail("a constant of type %s has %d bytes", ir.Abridge(t.String()), size)
	}
	return ir.Dense{Type: t, Data: data}
}

func (r *reader) denseArray(f []field) any {
	element, n, data := r.typ(f[0].n), f[1].n, f[2].data
	if n > uint64(len(data)) || n*uint64((element.bits+7)/8) != uint64(len(data)) {
		r.fail("an array of %d of %s has %d bytes", n, ir.Abridge(element.String()), len(data))
		return nil
	}
	switch d := (ir.Dense{Type: ir.Tensor(ir.ElementType(element.String()), int64(n)), Data: data}); d.Type.DType {
	case dtype.Int64:
		values, _ := d.Ints()
		return values
	case dtype.Bool:
		return d
	}
	return nil
}

// accuracy gives a value only to the one that VHLO writes where StableHLO has none.
func (r *reader) accuracy(f []field) any {
	if mode := as[int64](r, r.attribute(f[3].n), "the mode of an accuracy"); mode == 0 && f[0].n|f[1].n|f[2].n == 0 {
		return ir.Enum{Kind: "result_accuracy", Case: "DEFAULT"}
	}
	return nil
}
