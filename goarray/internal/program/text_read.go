package program

import (
	"bytes"
	"slices"
)

// outline is what the outermost operations of a text declare.
type outline struct {
	parser
	file, module scope
}

// scope is a symbol table. MLIR wraps a file in a module of its own unless the
// file is exactly one module, so a main at the top of the file comes first.
type scope struct {
	header    Program // only the name and the device counts
	functions []string
	main      *function
	meshes    []meshSymbol
}

type meshSymbol struct {
	name string
	at   int // where its attribute starts
}

type function struct {
	parameters, results []declared
	donated             []bool
	shardedResults      []int
}

func (p *Program) readText() error {
	o, err := readOutline(p.Code)
	if err != nil {
		return err
	}
	s := o.entry()
	p.Name, p.Replicas, p.Partitions = s.header.Name, s.header.Replicas, s.header.Partitions
	p.Donated = make([]bool, len(s.main.parameters))
	copy(p.Donated, s.main.donated)
	p.ShardedResults = s.main.shardedResults
	p.Shardy = textHasShardy(p.Code)
	p.CustomCalls = o.customCalls()
	p.setSignature(s.main.parameters, s.main.results)
	return nil
}

func readOutline(code []byte) (*outline, error) {
	o := &outline{parser: newParser(code)}
	first := o.start
	if !o.is("module") && !o.is("{") && !o.hasSigil('#') && !o.hasSigil('!') && !o.hasSigil('%') && !bytes.Contains(o.token(), []byte(".")) {
		o.want("a module or a func.func")
	}
	for o.more() {
		switch name := string(o.bare()); {
		case o.hasSigil('#') || o.hasSigil('!'):
			o.alias()
		case o.is("module") || name == "builtin.module":
			o.readModule()
		default:
			o.readSymbol(&o.file)
		}
	}
	if o.entry().main == nil {
		o.failAt(first, "%s", noMain(slices.Concat(o.file.functions, o.module.functions)))
	}
	return o, o.err
}

func (o *outline) entry() *scope {
	if o.file.main != nil {
		return &o.file
	}
	return &o.module
}

func (o *outline) readModule() {
	s := &o.module
	attribute := func(key string) {
		if key == "sym_name" {
			s.header.Name = o.name()
		} else if count := s.header.deviceCount(key); count != nil {
			at := o.start
			n := o.integer()
			if !validDeviceCount(n) {
				o.failAt(at, "%s is %d, want a positive 32-bit number", key, n)
			}
			*count = int(n)
		}
	}
	body := func() {
		open := o.start
		for o.expect("{"); o.more() && !o.is("}"); {
			o.readSymbol(s)
		}
		if !o.accept("}") {
			o.failAt(open, `"{" is never closed`)
		}
	}
	if o.kind == tokenString {
		o.readGeneric(attribute, body)
		return
	}
	if o.next(); o.hasSigil('@') {
		s.header.Name = o.name()
	}
	if o.accept("attributes") {
		o.dictionary(attribute)
	}
	body()
}

// readGeneric reads an operation without operands, up to its type.
func (o *outline) readGeneric(attribute func(key string), region func()) {
	o.next()
	o.expect("(", ")")
	if o.accept("<") {
		o.dictionary(attribute)
		o.expect(">")
	}
	if o.is("(") {
		o.list("(", ")", region)
	}
	if o.is("{") {
		o.dictionary(attribute)
	}
}

// readSymbol reads a function or a mesh, or skips a piece of anything else.
func (o *outline) readSymbol(s *scope) {
	generic := o.kind == tokenString
	switch string(o.bare()) {
	case "func.func":
		at, read := o.start, o.readFunction
		if generic {
			read = o.readGenericFunction
		}
		name, f := read()
		s.functions = append(s.functions, name)
		if name == "main" {
			if s.main != nil {
				o.failAt(at, "main is defined twice")
			}
			s.main = f
		}
	case "sdy.mesh":
		name, at := "", 0
		if generic {
			o.readGeneric(func(key string) {
				if key == "sym_name" {
					name = o.name()
				} else if key == "mesh" {
					at = o.start
				}
			}, o.skip)
		} else {
			o.next()
			name = o.name()
			o.expect("=")
			at = o.start
		}
		s.meshes = append(s.meshes, meshSymbol{name, at})
	case "vhlo.func_v1":
		o.stop(unsupported("%s: this is VHLO text; pass the portable artifact as bytecode, or StableHLO text", o.position(o.start)))
	default:
		o.skip()
	}
}

// readFunction reads the signature of main, and only the name of any other.
func (o *outline) readFunction() (string, *function) {
	if o.next(); o.is("public") || o.is("private") || o.is("nested") {
		o.next()
	}
	if !o.hasSigil('@') {
		o.want("the function's name, such as @main")
	}
	name := o.name()
	if name != "main" {
		return name, nil
	}
	f := &function{}
	o.list("(", ")", func() {
		if o.hasSigil('%') {
			o.next()
			o.expect(":")
		}
		f.parameters = append(f.parameters, o.readType(0))
		f.donated = append(f.donated, o.is("{") && o.readDonation())
		if o.accept("loc") {
			o.skip()
		}
	})
	if o.accept("->") {
		f.results = o.resultTypes(func(result int) { o.readResultAttributes(f, result) })
	}
	if o.accept("attributes") {
		o.skip()
	}
	if !o.is("{") {
		o.want("the body of main")
	}
	return name, f
}

func (o *outline) readGenericFunction() (name string, f *function) {
	at, typed := o.start, false
	f = &function{}
	o.readGeneric(func(key string) {
		switch key {
		case "sym_name":
			name = o.name()
		case "function_type":
			f.parameters, f.results = o.functionType()
			typed = true
		case "arg_attrs":
			o.list("[", "]", func() { f.donated = append(f.donated, o.readDonation()) })
		case "res_attrs":
			result := 0
			o.list("[", "]", func() {
				o.readResultAttributes(f, result)
				result++
			})
		}
	}, o.skip)
	if !typed {
		o.failAt(at, "the function has no function_type")
	}
	return name, f
}

// readDonation reads the attributes of a parameter.
func (o *outline) readDonation() (donated bool) {
	o.dictionary(func(key string) {
		donated = donated || key == aliasAttribute || key == donorAttribute && !o.is("false")
	})
	return donated
}

func (o *outline) readResultAttributes(f *function, result int) {
	o.dictionary(func(key string) {
		if isShardingAttribute(key) {
			f.shardedResults = append(f.shardedResults, result)
		}
	})
}

// customCalls finds each target: a symbol after the operation's name in the
// pretty form, and an attribute in the generic one.
func (o *outline) customCalls() (targets []string) {
	if !bytes.Contains(o.code, []byte(".custom_call")) {
		return nil
	}
	p := o.parser
	for p.seek(0); p.more(); {
		pretty := p.kind == tokenWord && bytes.HasSuffix(p.token(), []byte(".custom_call")) && isCustomCall(string(p.token()))
		generic := string(p.bare()) == targetAttribute
		if p.next(); pretty && p.hasSigil('@') {
			targets = append(targets, p.name())
		} else if generic && p.accept("=") {
			p.resolved(func() {
				if p.kind == tokenString {
					targets = append(targets, p.name())
				}
			})
		}
	}
	return targets
}

func textHasShardy(code []byte) bool {
	if !bytes.Contains(code, []byte("sdy")) {
		return false
	}
	for s := newScanner(code); s.more(); {
		if s.accept("loc") {
			if s.is("(") {
				s.skip()
			}
		} else if isShardyName(bytes.TrimLeft(s.bare(), `#@"`)) {
			return true
		} else {
			s.next()
		}
	}
	return false
}

// isShardyName recognises the dialect's own names, and those under which XLA
// carries them through HLO.
func isShardyName(name []byte) bool {
	return bytes.HasPrefix(name, []byte("sdy.")) || bytes.HasPrefix(name, []byte("xla.sdy."))
}
