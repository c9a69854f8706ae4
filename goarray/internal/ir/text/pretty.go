package text

import (
	"strings"

	"goarray/goarray/internal/ir"
)

// keywords has the attribute that each "keyword = value" of the pretty form sets.
var keywords = map[string]map[string]string{
	"broadcast":                {"sizes": "broadcast_sizes"},
	"broadcast_in_dim":         {"dims": "broadcast_dimensions"},
	"concatenate":              {"dim": "dimension"},
	"dynamic_broadcast_in_dim": {"dims": "broadcast_dimensions"},
	"dynamic_iota":             {"dim": "iota_dimension"},
	"dynamic_slice":            {"sizes": "slice_sizes"},
	"get_dimension_size":       {"dim": "dimension"},
	"iota":                     {"dim": "iota_dimension"},
	"pad":                      {"low": "edge_padding_low", "high": "edge_padding_high", "interior": "interior_padding"},
	"reverse":                  {"dims": "dimensions"},
	"set_dimension_size":       {"dim": "dimension"},
	"transpose":                {"dims": "permutation"},
	"fft":                      {"length": "fft_length"},
	"cholesky":                 {"lower": "lower"},
	"chlo.top_k":               {"k": "k", "is_stable": "is_stable"},
}

// pretty reads an operation after its name. Most are operands and keywords, then attributes, then
// types. Those with more have a function of their own, which reads as far as it has to.
func (s *statement) pretty(name string) {
	s.op.Name = ir.ShortName(name)
	switch s.op.Name {
	case "module", "builtin.module":
		s.module()
		return
	case "func.func":
		s.function()
		return
	case "while", "mhlo.while":
		s.loop()
		return
	case "reduce", "mhlo.reduce":
		s.reduce(strings.TrimSuffix(name, "reduce"))
		return
	case "constant", "chlo.constant", "sdy.constant", "mhlo.constant", "arith.constant":
		if !s.is("(") {
			s.constant()
			return
		}
	case "call", "func.call":
		s.op.Name = "func.call"
		s.add("callee", ir.Symbol(s.name()))
	case "custom_call", "mhlo.custom_call":
		s.add("call_target_name", s.name())
	case "composite", "mhlo.composite":
		s.add("name", s.name())
	case "compare":
		s.comparison()
	case "slice":
		s.slice()
	case "sdy.sharding_constraint":
		s.operand()
		start := s.start
		s.skip()
		s.add("sharding", ir.Verbatim("#sdy.sharding"+s.since(start)))
		s.rest()
		return
	case "sdy.mesh":
		s.add("sym_name", s.name())
		s.expect("=")
		s.accept("#sdy.mesh")
		s.add("mesh", s.shardyMesh())
	}
	if dialect, _, isOther := strings.Cut(s.op.Name, "."); isOther && dialect != "chlo" && dialect != "func" {
		s.op.Opaque = true
	}
	s.rest()
}

// rest reads to the start of the next statement. It finds the operands, regions and types of any
// operation, and marks it opaque if it meets more than it knows.
func (s *statement) rest() {
	var open []int // the round and square brackets that it is in
	var parameters []parameter
	for listing := false; s.more(); {
		continues := listing
		listing = s.is(",")
		switch {
		case len(open) == 0 && !continues && s.endsStatement():
			s.finishTypes()
			return
		case s.hasSigil('%') && len(open) > 0 && s.peek().is(":"):
			parameters = append(parameters, s.parameter(len(parameters)))
		case s.hasSigil('%'):
			s.operand()
		case s.is("{") && s.startsRegion():
			s.region(parameters)
			parameters = nil
		case s.is("{") && !s.op.Opaque || s.is("{") && s.startsDictionary():
			s.addAttributes()
		case s.is("<") && s.peek().is("{"):
			s.next()
			s.addAttributes()
			s.expect(">")
		case len(open) == 0 && s.accept(":"):
			s.prettyTypes()
		case s.is("(") || s.is("["):
			s.op.Opaque = s.op.Opaque || s.is("[")
			open = append(open, s.start)
			s.next()
		case len(open) > 0 && s.bracket(closers) == strings.IndexByte(openers, s.code[open[len(open)-1]]):
			open = open[:len(open)-1]
			s.next()
		case s.accept(","):
		case s.kind == tokenWord && s.peek().is("=") && s.keyword():
		default:
			s.op.Opaque = true
			s.skip()
		}
	}
	if len(open) > 0 {
		s.failAt(open[0], "%q is never closed", s.code[open[0]:open[0]+1])
	}
	s.finishTypes()
}

func (s *statement) endsStatement() bool {
	return s.is("}") || s.hasSigil('^') || s.is("loc") || s.startsAside() || s.startsOperation()
}

func (s *statement) startsRegion() bool {
	inside := *s.reader
	inside.next()
	after := inside.peek()
	return inside.hasSigil('^') || inside.hasSigil('%') || inside.startsOperation() && !after.is("=") && !after.is(",") &&
		(!after.is("}") || strings.HasSuffix(string(inside.token()), "return"))
}

// startsDictionary tells one from Shardy's sets of axes.
func (s *statement) startsDictionary() bool {
	inside := s.peek()
	return inside.kind == tokenWord || inside.peek().is("=")
}

// prettyTypes reads "(a, b) -> c", "a, b -> c", "a to b", or a list that ends in those of the results.
func (s *statement) prettyTypes() {
	if s.is("(") && s.op.Opaque {
		s.types = s.signature().Results
		return
	} else if s.is("(") {
		s.functionalTypes()
		return
	}
	var types []ir.Type
	for more := true; more; more = s.accept(",") {
		types = append(types, s.readType())
	}
	switch {
	case s.accept("->") || s.accept("to"):
		s.types = s.resultTypes()
	case s.op.Is("return"):
		s.typed(s.previous, ir.Signature{Parameters: types})
	case s.op.Is("optimization_barrier"):
		s.types = types
	case s.count > 0 || !s.op.Opaque: // whose result may go without a name
		s.types = types[max(len(types)-max(s.count, 1), 0):]
	}
}

// finishTypes stands in for those that the syntax of another dialect leaves out.
func (s *statement) finishTypes() {
	for s.op.Opaque && len(s.types) < s.count {
		s.types = append(s.types, ir.ForeignType("?"))
	}
}

// keyword reads "keyword = value", or nothing if the operation has no such keyword.
func (s *statement) keyword() bool {
	word := string(s.token())
	name, isPlain := keywords[s.op.Name][word]
	read := keywordReaders[word]
	if !isPlain && (read == nil || !s.op.Is("dot", "dot_general", "convolution", "fft", "sdy.manual_computation")) {
		return false
	}
	switch s.expect(word, "="); {
	case !isPlain:
		read(s)
	case s.is("["):
		s.add(name, s.integers())
	case s.is("true") || s.is("false"):
		s.add(name, s.boolean() == 1)
	default:
		s.add(name, s.integer())
	}
	return true
}
