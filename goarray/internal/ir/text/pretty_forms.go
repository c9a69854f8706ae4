package text

// The operations whose pretty form is more than operands and keywords.

import (
	"slices"

	"goarray/goarray/dtype"
	"goarray/goarray/internal/ir"
)

func (s *statement) module() {
	if s.op.Name = "builtin.module"; s.hasSigil('@') {
		s.add("sym_name", s.name())
	}
	if s.accept("attributes") {
		s.addAttributes()
	}
	s.region(nil)
}

func (s *statement) function() {
	if s.is("public") || s.is("private") || s.is("nested") {
		s.add("sym_visibility", s.name())
	}
	if !s.hasSigil('@') {
		s.want("the function's name, such as @main")
	}
	s.add("sym_name", s.name())
	var signature ir.Signature
	var parameters []parameter
	var ofParameters, ofResults ir.List
	s.list("(", ")", func() {
		var p parameter
		if s.hasSigil('%') {
			p = s.parameter(len(parameters))
			parameters = append(parameters, p)
		} else {
			p.t, p.attributes = s.readType(), s.optionalDictionary()
		}
		signature.Parameters, ofParameters = append(signature.Parameters, p.t), append(ofParameters, p.attributes)
	})
	if s.accept("->") && !s.is("(") && s.more() {
		signature.Results = []ir.Type{s.readType()}
	} else if s.is("(") {
		s.list("(", ")", func() {
			signature.Results = append(signature.Results, s.readType())
			ofResults = append(ofResults, s.optionalDictionary())
		})
	}
	s.add("function_type", signature)
	s.add("arg_attrs", ofParameters)
	s.add("res_attrs", ofResults)
	if s.accept("attributes") {
		s.addAttributes()
	}
	if s.is("{") && !s.startsResources() {
		s.region(parameters)
	} else if parameters != nil {
		s.want("the body of the function")
	} else {
		s.op.AddRegion()
	}
}

// loop reads "(%a = %x, ...) : types cond { ... } do { ... }". Both regions have those parameters.
func (s *statement) loop() {
	var parameters []parameter
	s.list("(", ")", func() {
		parameters = append(parameters, s.parameterName(len(parameters)))
		s.expect("=")
		s.operand()
	})
	var types []ir.Type
	for more := s.accept(":"); more; more = s.accept(",") {
		types = append(types, s.readType())
	}
	if s.typed(s.previous, ir.Signature{Parameters: types, Results: types}); s.err != nil {
		return
	}
	for i, t := range types {
		parameters[i].t = t
	}
	if s.accept("attributes") {
		s.addAttributes()
	}
	s.expect("cond")
	s.region(parameters)
	s.expect("do")
	s.region(parameters)
	s.spelling.sharesParameters = true
}

// reduce reads "(%a init: %x), ... across dimensions = [...] : types", whose region is either named
// before "across" or written at the end, with its parameters in pairs.
func (s *statement) reduce(dialect string) {
	for more := true; more && s.more(); more = s.accept(",") {
		s.expect("(")
		s.operand()
		s.expect("init", ":")
		s.operand()
		s.expect(")")
	}
	if s.err != nil {
		return
	}
	n, listed := len(s.op.Operands)/2, slices.Clone(s.op.Operands)
	for i, v := range listed {
		s.spelling.holes[i].index = i/2 + i%2*n
		s.op.Operands[i/2+i%2*n] = v
	}
	combiner := ""
	if s.accept("applies") {
		combiner = s.name()
	}
	s.expect("across", "dimensions", "=")
	if s.add("dimensions", s.integers()); s.is("{") {
		s.addAttributes()
	}
	s.expect(":")
	if s.functionalTypes(); combiner != "" {
		s.imply(combiner, dialect+"return")
		return
	}
	s.expect("reducer")
	parameters := make([]parameter, 2*n)
	for i := range n {
		s.expect("(")
		parameters[i] = s.parameter(i)
		s.expect(",")
		parameters[n+i] = s.parameter(n + i)
		s.expect(")")
	}
	s.region(parameters)
}

// imply adds the region that applies one operation to two elements of the input.
func (s *statement) imply(combiner, end string) {
	t, region := s.op.Operands[0].Shaped(), s.op.AddRegion()
	if !s.op.Operands[0].DType.Valid() {
		t, s.op.Opaque = ir.ForeignType("?"), true
	}
	combine := &ir.Op{Name: ir.ShortName(combiner), Operands: []*ir.Value{region.AddParameter(t), region.AddParameter(t)}, Location: s.op.Location}
	region.Append(combine)
	region.Append(&ir.Op{Name: ir.ShortName(end), Operands: []*ir.Value{combine.AddResult(t)}, Location: s.op.Location})
	s.spelling.implied = slices.Clone(region.Ops)
}

func (s *statement) constant() {
	if s.is("{") {
		s.addAttributes()
	}
	start := s.start
	value, t := s.value()
	s.op.Attributes = append(s.op.Attributes, ir.Attribute{Name: "value", Value: value, Source: span{start, s.previous}})
	if t.Other == nil && !t.DType.Valid() {
		t, s.op.Opaque = ir.ForeignType("?"), true
	}
	if s.types = []ir.Type{t}; s.is("{") {
		s.addAttributes()
	}
}

// comparison reads "LT, %a, %b, SIGNED".
func (s *statement) comparison() {
	s.add("comparison_direction", ir.Enum{Kind: "comparison_direction", Case: s.name()})
	for range 2 {
		s.expect(",")
		s.operand()
	}
	if s.accept(",") {
		s.add("compare_type", ir.Enum{Kind: "comparison_type", Case: s.name()})
	}
}

// slice reads "%a [0:4, 1:8:2]".
func (s *statement) slice() {
	s.operand()
	var starts, limits, strides []int64
	s.list("[", "]", func() {
		starts = append(starts, s.integer())
		s.expect(":")
		limits, strides = append(limits, s.integer()), append(strides, 1)
		if s.accept(":") {
			strides[len(strides)-1] = s.integer()
		}
	})
	s.add("start_indices", starts)
	s.add("limit_indices", limits)
	s.add("strides", strides)
}

// keywordReaders read the values of the keywords that are more than numbers.
var keywordReaders = map[string]func(*statement){
	"batching_dims":    func(s *statement) { s.axisPairs("_batching_dimensions") },
	"contracting_dims": func(s *statement) { s.axisPairs("_contracting_dimensions") },
	"dim_numbers":      func(s *statement) { s.add("dimension_numbers", s.convolutionAxes()) },
	"window":           (*statement).window,
	"type":             func(s *statement) { s.add("fft_type", ir.Enum{Kind: "fft_type", Case: s.name()}) },
	"manual_axes":      func(s *statement) { s.add("manual_axes", s.axisNames()) },
	"precision": func(s *statement) {
		var list ir.List
		s.list("[", "]", func() { list = append(list, ir.Attr("", ir.Enum{Kind: "precision", Case: s.name()})) })
		s.add("precision_config", list)
	},
	"algorithm": func(s *statement) {
		start := s.start
		s.skip()
		s.add("algorithm", ir.Verbatim("#stablehlo.dot_algorithm"+s.since(start)))
	},
}

func (s *statement) axisPairs(ending string) {
	s.add("lhs"+ending, s.integers())
	s.expect("x")
	s.add("rhs"+ending, s.integers())
}

func (s *statement) window() {
	names := map[string]string{"stride": "window_strides", "lhs_dilate": "lhs_dilation", "rhs_dilate": "rhs_dilation"}
	s.list("{", "}", func() {
		at := s.start
		key := s.name()
		var values []int64
		switch s.expect("="); {
		case key == "pad":
			s.list("[", "]", func() { values = append(values, s.integers()...) })
			if len(values)%2 != 0 {
				s.failAt(at, "the padding is not pairs")
			}
			s.add("padding", ir.DenseInts(ir.Tensor(dtype.Int64, int64(len(values)/2), 2), values...))
		case key == "reverse":
			s.list("[", "]", func() { values = append(values, s.boolean()) })
			s.add("window_reversal", booleanVector(values))
		case names[key] != "":
			s.add(names[key], s.integers())
		default:
			s.failAt(at, "a window has no %s", ir.Abridge(key))
		}
	})
}
