package bytecode

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"

	"goarray/goarray/dtype"
	"goarray/goarray/internal/ir"
	"goarray/goarray/internal/ir/text"
	"goarray/goarray/internal/lists"
)

// tables is a copy of a file that gives an index to what the writer needs, and appends what is new.
// VHLO's attributes and types take its encoding, and any other is text, which every reader parses.
type tables struct {
	*file
	target   ir.Version
	portable bool
	indices  map[tableKey]uint64
}

// tableKey is an item's table, and what tells it from the others there.
type tableKey struct {
	table   byte
	vhlo    bool
	content string
}

func newTables(r *reader, target ir.Version) *tables {
	f := *r.file
	f.strings, f.names, f.attributes = slices.Clip(f.strings), slices.Clip(f.names), slices.Clip(f.attributes)
	f.dialects, f.types = slices.Clone(f.dialects), slices.Clone(f.types)
	t := &tables{file: &f, target: target, indices: map[tableKey]uint64{}}
	t.portable = slices.ContainsFunc(r.nameEntries, func(e *nameEntry) bool { return e != nil && e.vhlo })
	for i, e := range r.typeMemo.values {
		if e.Other == nil {
			t.indices[tableKey{'t', e.vhlo, e.String()}] = uint64(i)
		}
	}
	return t
}

// intern returns the index of an item, which create appends the first time.
func intern[T any](t *tables, table *[]T, key tableKey, create func() T) uint64 {
	i, ok := t.indices[key]
	if !ok {
		item := create()
		i, *table = uint64(len(*table)), append(*table, item)
		t.indices[key] = i
	}
	return i
}

func (t *tables) stringIndex(s string) uint64 {
	return intern(t, &t.strings, tableKey{table: 's', content: s}, func() string { return s })
}

func (t *tables) dialectIndex(name string) uint64 {
	if i := slices.IndexFunc(t.dialects, func(d dialect) bool { return t.string(d.name) == name }); i >= 0 {
		return uint64(i)
	}
	t.dialects = append(t.dialects, dialect{name: t.stringIndex(name)})
	return uint64(len(t.dialects) - 1)
}

func (t *tables) nameIndex(op *ir.Op, vhlo bool) uint64 {
	full := op.FullName()
	if vhlo {
		full = fmt.Sprintf("vhlo.%s_v%d", strings.TrimPrefix(op.Name, "func."), max(op.Version, 1))
	}
	return intern(t, &t.names, tableKey{table: 'n', content: full}, func() operationName {
		dialect, name, _ := strings.Cut(full, ".")
		return operationName{t.dialectIndex(dialect), t.stringIndex(name), true, full}
	})
}

func (t *tables) encoded(k kind, fields ...uint64) entry {
	return entry{t.dialectIndex(k.dialect), true, decoder{data: appendVarints(appendVarint(nil, k.code), fields...)}}
}

func (t *tables) spelled(text string) entry {
	return entry{t.dialectIndex("builtin"), false, decoder{data: append([]byte(text), 0)}}
}

func counted(values []uint64) []uint64 { return append([]uint64{uint64(len(values))}, values...) }

func (t *tables) typeIndex(typ ir.Type, vhlo bool) uint64 {
	if typ.Other != nil && typ.Other.Source == nil && typ.Other.Kind == ir.Tuple { // one that a pass has built
		if !vhlo {
			return intern(t, &t.types, tableKey{'t', vhlo, typ.String()}, func() entry { return t.spelled(typ.String()) })
		}
		return t.typeEntry(t.encoded(vhloTuple, counted(lists.Map(typ.Other.Elements, func(e ir.Type) uint64 { return t.typeIndex(e, true) }))...))
	}
	if typ.Other != nil {
		i, _ := typ.Other.Source.(uint64)
		return i
	}
	spelling := typ.String()
	return intern(t, &t.types, tableKey{'t', vhlo, spelling}, func() entry {
		if !vhlo {
			return t.spelled(spelling)
		} else if typ.DType == dtype.Token {
			return t.encoded(vhloToken)
		}
		var shape []uint64
		for _, n := range typ.Shape {
			if n == ir.Dynamic {
				n = math.MinInt64
			}
			shape = append(shape, zigzag(n))
		}
		return t.encoded(vhloTensor, append(counted(shape), t.elementIndex(typ.DType.MLIR()))...)
	})
}

func (t *tables) elementIndex(spelling string) uint64 {
	return intern(t, &t.types, tableKey{'t', true, spelling}, func() entry {
		for code, name := range scalarNames["vhlo"] {
			if name == spelling {
				return t.encoded(kind{"vhlo", code})
			}
		}
		return t.encoded(vhloComplex, t.elementIndex(strings.Trim(strings.TrimPrefix(spelling, "complex"), "<>")))
	})
}

// typeEntry returns the index of a type of VHLO that no array has.
func (t *tables) typeEntry(e entry) uint64 {
	return intern(t, &t.types, tableKey{'e', true, string(e.data)}, func() entry { return e })
}

func (t *tables) attributeEntry(e entry) uint64 {
	key := tableKey{'a', e.custom, string(appendVarint(nil, e.dialect)) + string(e.data)}
	return intern(t, &t.attributes, key, func() entry { return e })
}

func (t *tables) locationIndex(at any) uint64 {
	if i, ok := at.(location); ok {
		return uint64(i)
	}
	return t.attributeEntry(t.encoded(kind{"builtin", 15}))
}

// attributesIndex returns the dictionary of an operation.
func (t *tables) attributesIndex(d ir.Dictionary, vhlo bool) uint64 {
	return t.attributeEntry(t.dictionary(builtinDictionary, builtinString, d, vhlo))
}

// withCallDefaults adds the attributes of a custom call that only StableHLO may leave out.
func (t *tables) withCallDefaults(given ir.Dictionary) ir.Dictionary {
	const original = 1
	defaults := ir.Dictionary{
		{Name: "api_version", Source: t.attributeEntry(t.encoded(vhloCallVersion, original))},
		ir.Attr("backend_config", ""), ir.Attr("has_side_effect", false), ir.Attr("called_computations", ir.List{}),
		ir.Attr("operand_layouts", ir.List{}), ir.Attr("result_layouts", ir.List{}), ir.Attr("output_operand_aliases", ir.List{}),
	}
	return append(slices.DeleteFunc(defaults, func(a ir.Attribute) bool { return given.Has(a.Name) }), given...)
}

func (t *tables) dictionary(k, keys kind, d ir.Dictionary, vhlo bool) entry {
	fields := []uint64{uint64(len(d))}
	for _, a := range slices.SortedFunc(slices.Values(d), func(a, b ir.Attribute) int { return cmp.Compare(a.Name, b.Name) }) {
		fields = append(fields, t.attributeEntry(t.encoded(keys, t.stringIndex(a.Name))), t.attributeIndex(a, vhlo))
	}
	return t.encoded(k, fields...)
}

func (t *tables) attributeIndex(a ir.Attribute, vhlo bool) uint64 {
	if i, ok := a.Source.(uint64); ok {
		return i
	}
	if _, verbatim := a.Value.(ir.Verbatim); vhlo && !verbatim {
		return t.attributeEntry(t.vhloAttribute(a))
	}
	spelling, err := text.Spell(a, t.target)
	if err != nil {
		t.stop(err)
	}
	return t.attributeEntry(t.spelled(spelling))
}

func (t *tables) vhloAttribute(a ir.Attribute) entry {
	switch value := a.Value.(type) {
	case bool:
		if value {
			return t.encoded(vhloBoolean, 1)
		}
		return t.encoded(vhloBoolean, 0)
	case int64:
		return t.encoded(vhloInteger, t.elementIndex("i64"), zigzag(value))
	case int32:
		return t.encoded(vhloInteger, t.elementIndex("i32"), zigzag(int64(value)))
	case string, ir.Symbol:
		return t.encoded(vhloString, t.stringIndex(a.Text()))
	case ir.Enum:
		e := enumerations[value.Kind]
		return t.encoded(kind{"vhlo", e.vhlo}, uint64(slices.Index(e.cases, value.Case)))
	case []int64:
		return t.vhloAttribute(ir.Attr(a.Name, ir.DenseInts(ir.Tensor(dtype.Int64, int64(len(value))), value...)))
	case ir.Dense:
		data := value.Data
		if value.Type.DType == dtype.Bool && len(data) == 1 {
			data = []byte{-min(data[0], 1)}
		} else if value.Type.DType == dtype.Bool {
			data = ir.PackBits(data)
		}
		e := t.encoded(vhloDense, t.typeIndex(value.Type, true), uint64(len(data)))
		e.data = append(e.data, data...)
		return e
	case ir.TypedFFI:
		return t.encoded(vhloCallVersion, 4)
	case ir.RowMajor:
		indexes := t.typeEntry(t.encoded(vhloTensor, 1, zigzag(int64(value)), t.elementIndex("index")))
		e := t.encoded(vhloDense, indexes, 8*uint64(value))
		e.data = append(e.data, ir.DenseInts(ir.Tensor(dtype.Int64), value.MinorToMajor()...).Data...)
		return e
	case ir.Signature:
		var fields []uint64
		for _, types := range [][]ir.Type{value.Parameters, value.Results} {
			fields = append(fields, counted(lists.Map(types, func(typ ir.Type) uint64 { return t.typeIndex(typ, true) }))...)
		}
		return t.encoded(vhloType, t.typeEntry(t.encoded(vhloFunction, fields...)))
	case ir.List:
		var elements []uint64
		for _, element := range value {
			elements = append(elements, t.attributeIndex(element, true))
		}
		return t.encoded(vhloArray, counted(elements)...)
	case ir.Dictionary:
		return t.dictionary(vhloDictionary, vhloString, value, true)
	}
	t.stop(ir.Unsupported("the attribute %s, a %T, cannot be written as VHLO", a.Name, a.Value))
	return entry{}
}
