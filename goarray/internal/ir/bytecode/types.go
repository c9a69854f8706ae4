package bytecode

import (
	"cmp"
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"

	"goarray/goarray/dtype"
	"goarray/goarray/internal/ir"
	"goarray/goarray/internal/ir/text"
)

// typeEntry is a decoded type. The Source of an ir.Other is its index.
type typeEntry struct {
	ir.Type
	kind      kind
	vhlo      bool
	bits      int           // of an integer or a float
	signature *ir.Signature // of a function
}

// typeClass is a kind of type, in any dialect.
type typeClass int

const (
	plainType typeClass = iota
	integerType
	complexType
	unrankedType
	tensorType
	encodedTensorType
	tupleType
	functionType
	tokenType
)

var typeGrammars = map[typeClass]string{
	integerType: "n", complexType: "t", unrankedType: "t", tensorType: "*n t", encodedTensorType: "a *n t",
	tupleType: "*t", functionType: "*t *t",
}

var (
	vhloComplex, vhloFunction = kind{"vhlo", 1}, kind{"vhlo", 8}
	vhloTensor, vhloToken     = kind{"vhlo", 20}, kind{"vhlo", 22}
	vhloTuple                 = kind{"vhlo", 23}
)

var typeClasses = map[kind]typeClass{
	{"builtin", 0}: integerType,
	{"builtin", 2}: functionType, vhloFunction: functionType,
	{"builtin", 9}: complexType, vhloComplex: complexType,
	{"builtin", 13}: tensorType, vhloTensor: tensorType,
	{"builtin", 14}: encodedTensorType, {"vhlo", 21}: encodedTensorType,
	{"builtin", 15}: tupleType, vhloTuple: tupleType,
	{"builtin", 18}: unrankedType, {"vhlo", 25}: unrankedType,
	{"stablehlo", 0}: tokenType, vhloToken: tokenType,
}

// Older MLIR has no codes for the builtin types in this range, and writes them as text.
const firstSmallFloat, lastSmallFloat = 21, 32

// scalarNames spells the other types, by dialect and code.
var scalarNames = map[string]map[uint64]string{
	"builtin": {
		1: "index", 3: "bf16", 4: "f16", 5: "f32", 6: "f64", 7: "f80", 8: "f128", 12: "none",
		21: "tf32", 22: "f8E5M2", 23: "f8E4M3", 24: "f8E4M3FN", 25: "f8E5M2FNUZ", 26: "f8E4M3FNUZ",
		27: "f8E4M3B11FNUZ", 28: "f8E3M4", 29: "f4E2M1FN", 30: "f6E2M3FN", 31: "f6E3M2FN", 32: "f8E8M0FNU",
	},
	"vhlo": {
		0: "i1", 2: "bf16", 3: "f16", 4: "f32", 5: "f64", 6: "f8E4M3FN", 7: "f8E5M2", 9: "index",
		10: "i4", 11: "i8", 12: "i16", 13: "i32", 14: "i64",
		15: "ui4", 16: "ui8", 17: "ui16", 18: "ui32", 19: "ui64", 24: "!quant.uniform",
		27: "f8E4M3FNUZ", 28: "f8E5M2FNUZ", 29: "f8E4M3B11FNUZ", 30: "!quant.uniform", 31: "i2", 32: "ui2",
		33: "none", 34: "tf32", 35: "f8E4M3", 36: "f8E3M4", 37: "f4E2M1FN", 38: "f6E2M3FN", 39: "f6E3M2FN",
		40: "f8E8M0FNU",
	},
}

var scalarWidth = regexp.MustCompile(`^(?:[su]?i|[bt]?f)(\d+)`)

func (r *reader) typ(i uint64) typeEntry { return r.typeMemo.get(r, i, (*reader).decodeType) }

func (r *reader) typesOf(f field) (types []ir.Type) {
	for _, i := range f.list {
		types = append(types, r.typ(i).Type)
	}
	return types
}

func (r *reader) decodeType(e entry, index uint64) typeEntry {
	rec := r.split(e, func(k kind) string { return typeGrammars[typeClasses[k]] })
	t := typeEntry{kind: rec.kind, vhlo: rec.dialect == "vhlo"}
	if r.err != nil {
		return t
	}
	switch f := rec.fields; typeClasses[rec.kind] {
	case tokenType:
		t.Type = ir.Tensor(dtype.Token)
	case integerType:
		t.Type = ir.ForeignType(fmt.Sprint([]string{"i", "si", "ui", "?i"}[f[0].n&3], f[0].n>>2))
	case complexType:
		t.Type = ir.ForeignType("complex<" + r.element(t, f[0]) + ">")
	case unrankedType:
		t.Type = ir.TensorOf([]int64{ir.Dynamic}, r.element(t, f[0]))
		t.Other = &ir.Other{Spelling: "tensor<*x" + r.element(t, f[0]) + ">"}
	case tensorType:
		t.Type = ir.TensorOf(r.shape(f[0]), r.element(t, f[1]))
	case encodedTensorType:
		t.Type = ir.TensorOf(r.shape(f[1]), r.element(t, f[2]))
		t.Other = cmp.Or(t.Other, &ir.Other{Spelling: strings.TrimSuffix(t.String(), ">") + ", ...>"})
	case tupleType:
		t.Type = ir.TupleOf(r.typesOf(f[0]))
	case functionType:
		t.Type, t.signature = ir.ForeignType("a function"), &ir.Signature{Parameters: r.typesOf(f[0]), Results: r.typesOf(f[1])}
	case plainType:
		t.Type = r.plainType(rec)
	}
	if t.Other != nil {
		t.Other.Source = index
		if width := scalarWidth.FindStringSubmatch(t.String()); width != nil {
			t.bits, _ = strconv.Atoi(width[1])
		} else if t.String() == "index" {
			t.bits = 64
		}
	}
	return t
}

func (r *reader) plainType(rec record) ir.Type {
	switch name := scalarNames[rec.dialect][rec.code]; {
	case name != "":
		return ir.ForeignType(name)
	case rec.dialect == "quant":
		return ir.ForeignType("!quant.uniform")
	case rec.kind != kind{}:
		return ir.ForeignType(fmt.Sprintf("!%s<code %d>", ir.Abridge(rec.dialect), rec.code))
	}
	t, err := text.ParseType(rec.text)
	if err != nil {
		r.fail("it has the type %q", ir.Abridge(string(rec.text)))
	}
	return t
}

// element spells the type of the elements of another.
func (r *reader) element(of typeEntry, f field) string {
	e := r.typ(f.n)
	name := ir.Abridge(e.String())
	if e.vhlo != of.vhlo || e.bits == 0 && !strings.HasPrefix(name, "complex<") && !strings.HasPrefix(name, "!quant.") {
		r.fail("a type has elements of %s", name)
	}
	return name
}

func (r *reader) shape(f field) []int64 {
	if len(f.list) > ir.MaxRank {
		r.fail("a tensor has more than %d dimensions", ir.MaxRank)
		return nil
	}
	shape := f.signedList()
	for axis, n := range shape {
		if n == math.MinInt64 {
			shape[axis] = ir.Dynamic
		} else if n < 0 {
			r.fail("a tensor has the size %d", n)
		}
	}
	return shape
}
