package stablehlo

import (
	"fmt"
	"slices"
	"strconv"

	"goarray/goarray/dtype"
	"goarray/goarray/internal/fault"
	"goarray/goarray/internal/ir"
	"goarray/goarray/internal/ir/text"
	"goarray/goarray/internal/lists"
	"goarray/goarray/sharding"
)

// Type is a tensor type, or the token type.
type Type struct {
	DType dtype.DType
	Shape []int64
}

// String returns the type as MLIR writes it, as in tensor<2x3xf32>.
func (t Type) String() string { return t.form().String() }

func (t Type) form() ir.Type { return ir.Tensor(t.DType, slices.Clone(t.Shape)...) }

// Value is a parameter, or a result of an operation.
type Value struct {
	form   *ir.Value
	region *Region
	Type   Type
}

// Attribute is a named constant of an operation, a parameter or a result.
type Attribute struct {
	Name string
	Text string // the value, in MLIR's syntax
}

// Ints is an attribute that lists integers, such as one for each axis.
func Ints(name string, values ...int64) Attribute {
	if len(values) == 0 {
		return Attribute{name, "array<i64>"}
	}
	return Attribute{name, "array<i64: " + join(values) + ">"}
}

// Sharded is the attribute that tells the GSPMD partitioner a value's sharding.
func Sharded(tiling *sharding.HLO) Attribute {
	return Attribute{"mhlo.sharding", strconv.Quote(tiling.String())}
}

// Region is a list of operations with parameters: the body of a function, or of
// an operation such as reduce.
type Region struct {
	form       ir.Region
	parent     *Region  // whose values this one sees
	parameters []Result // with their attributes
	gives      []Type   // the operands of its "return"
	ended      bool
	callees    []callee // of a function
}

// NewFunction returns the empty body of a function.
func NewFunction() *Region { return &Region{} }

// Nested returns an empty region for an operation in r.
func (r *Region) Nested() *Region { return &Region{parent: r} }

func (r *Region) value(v *ir.Value) Value { return Value{v, r, Type{v.DType, slices.Clone(v.Shape)}} }

// Parameter adds a parameter. Only those of a function take attributes.
func (r *Region) Parameter(t Type, attributes ...Attribute) Value {
	v := r.value(r.form.AddParameter(t.form()))
	r.parameters = append(r.parameters, Result{v, attributes})
	return v
}

// Op is one operation.
type Op struct {
	Name       string // as in "add"; one of another dialect is written in full, as in "chlo.erf"
	Operands   []Value
	Attributes []Attribute
	Regions    []*Region // complete, each ending in "return"
	Results    []Type
	Location   Location // optional
}

// Location is the line of source that an operation comes from. It appears in the
// compiler's errors and in profiles.
type Location struct {
	File string
	Line int
	// ErrorsOnly keeps it out of the text, for a program that many lines share.
	ErrorsOnly bool
}

// Add appends an operation and returns its results.
func (r *Region) Add(op Op) []Value {
	form := &ir.Op{Name: ir.ShortName(op.Name), Operands: forms(op.Operands), Attributes: dictionary(op.Attributes)}
	results := lists.Map(op.Results, func(t Type) Value { return r.value(form.AddResult(t.form())) })
	for _, region := range op.Regions {
		region.copyTo(form)
	}
	if op.Location.File != "" && !op.Location.ErrorsOnly {
		form.Location = ir.Line{File: op.Location.File, Number: op.Location.Line}
	}
	if r.form.Append(form); form.Is("return") {
		r.gives, r.ended = typesOf(op.Operands), true
	}
	return results
}

// copyTo gives op a region with what r has so far, since r may be added to, or used again.
func (r *Region) copyTo(op *ir.Op) *ir.Region {
	region := op.AddRegion()
	region.Parameters, region.Ops = slices.Clip(r.form.Parameters), slices.Clip(r.form.Ops)
	return region
}

// Apply appends an operation with one result and nothing but operands.
func (r *Region) Apply(name string, result Type, operands ...Value) Value {
	return r.Add(Op{Name: name, Operands: operands, Results: []Type{result}})[0]
}

// Result is a value that a function returns.
type Result struct {
	Value      Value
	Attributes []Attribute
}

// Module returns a program whose main function has the body r.
func (r *Region) Module(name string, results ...Result) string {
	return r.program(Main{Name: name, Results: results})
}

// Main is what a program says beside the body of its function.
type Main struct {
	Name    string
	Results []Result
	// Parameters has more attributes for the first parameters: those that depend
	// on the body, such as the result that takes over a donated one's memory.
	Parameters [][]Attribute
	// Partitions is the number of devices, or 0 to leave it to the compiler's options.
	Partitions int
}

// Program is [Region.Module] with checks and more options. r can still be added to.
func (r *Region) Program(m Main) (string, error) {
	if r.parent != nil || r.ended {
		return "", fault.Refuse(ErrInvalid, "module: the region is nested or has returned; want the body of a function")
	}
	for i, result := range m.Results {
		if !r.Sees(result.Value) {
			return "", fault.Refuse(ErrInvalid, "module: result %d belongs to a nested region or another function", i)
		}
	}
	return r.program(m), nil
}

func (r *Region) program(m Main) string {
	var signature ir.Signature
	var ofParameters, ofResults ir.List
	for i, p := range r.parameters {
		if i < len(m.Parameters) {
			p.Attributes = slices.Concat(p.Attributes, m.Parameters[i])
		}
		signature.Parameters, ofParameters = append(signature.Parameters, p.Value.form.Type), append(ofParameters, ir.Attr("", dictionary(p.Attributes)))
	}
	var values []Value
	for _, result := range m.Results {
		values, ofResults = append(values, result.Value), append(ofResults, ir.Attr("", dictionary(result.Attributes)))
	}
	returned := forms(values)
	signature.Results = ir.TypesOf(returned)
	main := &ir.Op{Name: "func.func", Attributes: ir.Dictionary{
		ir.Attr("sym_visibility", "public"), ir.Attr("sym_name", "main"), ir.Attr("function_type", signature),
		ir.Attr("arg_attrs", ofParameters), ir.Attr("res_attrs", ofResults),
	}}
	r.copyTo(main).Append(&ir.Op{Name: "return", Operands: returned})

	module := &ir.Op{Name: "builtin.module", Attributes: ir.Dictionary{ir.Attr("sym_name", m.Name)}}
	if m.Partitions > 0 {
		module.Set("mhlo.num_partitions", ir.Verbatim(fmt.Sprint(m.Partitions, " : i32")))
		module.Set("mhlo.num_replicas", ir.Verbatim("1 : i32"))
	}
	body := module.AddRegion()
	body.Append(main)
	for _, c := range r.callees {
		body.Ops = append(body.Ops, c.functions...)
	}
	code, _ := text.Write(&ir.Module{File: &ir.Region{Ops: []*ir.Op{module}}}, ir.Version{}) // it fails only for what was read
	return string(code)
}

// forms gives the zero Value one of its own, which the compiler finds undefined.
func forms(values []Value) []*ir.Value {
	all := make([]*ir.Value, len(values))
	for i, v := range values {
		if all[i] = v.form; v.form == nil {
			all[i] = &ir.Value{Type: v.Type.form()}
		}
	}
	return all
}

func dictionary(attributes []Attribute) (d ir.Dictionary) {
	for _, a := range attributes {
		d = append(d, ir.Attr(a.Name, ir.Verbatim(a.Text)))
	}
	return d
}

func join(values []int64) string {
	return lists.Join(values, ", ", func(n int64) string { return strconv.FormatInt(n, 10) })
}
