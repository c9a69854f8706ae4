package program

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"slices"
)

// NoIndex is KeepPlatform's index for a program of one platform. It has no such
// parameter, and passes a constant to the programs for several that it calls.
const NoIndex = -1

// KeepPlatform rewrites a portable artifact whose first parameter is a platform
// index, for calls that pass the given one. The branches that other indices take
// are dropped, with the functions that only they call: a compiler would want a
// handler for each custom call in them. The signature stays as it is.
func KeepPlatform(code []byte, index int) ([]byte, error) {
	if !bytes.HasPrefix(code, bytecodeMagic) {
		return nil, invalid("want MLIR bytecode")
	}
	f, err := readFile(code)
	if err != nil {
		return nil, err
	}
	top := f.readTree()
	if f.err == nil && (len(top.nodes) != 1 || len(top.nodes[0].regions) != 1 || len(top.nodes[0].regions[0].blocks) != 1) {
		f.fail("it is not one module")
	}
	if f.err != nil {
		return nil, f.err
	}
	module := &top.nodes[0].regions[0].blocks[0]
	t := &tracer{
		file: f, functions: map[uint64]*node{}, returned: map[invocation][]fact{},
		reached: map[*node]bool{}, taken: map[*node]int{}, budget: 64 * len(f.section(operationSection).data),
	}
	var main *node
	for _, n := range module.nodes {
		if n.name == "vhlo.func_v1" && n.results == 0 {
			name := f.required(f.namedAttributes(n.operation), "sym_name")
			if t.functions[name] = n; f.text(name) == "main" {
				main = n
			}
		}
	}
	if main == nil {
		return code, f.err
	}
	var arguments []fact
	if index != NoIndex {
		arguments = []fact{{fromIndex, int64(index)}}
	}
	if t.call(main, arguments, 0); f.err != nil {
		return nil, f.err
	}
	changed := false
	for n, branch := range t.taken {
		if branch != anyBranch {
			// Whatever its index, a case with one branch takes that.
			n.regions, changed = n.regions[branch:branch+1], true
		}
	}
	if !changed {
		return code, nil
	}
	module.nodes = slices.DeleteFunc(module.nodes, func(n *node) bool {
		return n.name == "vhlo.func_v1" && n.results == 0 && !t.reached[n]
	})
	return f.encodeWith(map[byte][]byte{operationSection: f.appendBlock(nil, top)}), nil
}

// fact is what is known of a value, if it is a small integer.
type fact struct {
	origin origin
	value  int64
}

type origin byte

const (
	unknown      origin = iota
	fromConstant        // it matters only once the platform index has selected it
	fromIndex
)

const anyBranch = -1

type invocation struct {
	function  *node
	arguments string
}

// tracer follows the platform index from main, through the few operations that
// JAX passes it through, to the cases that it decides.
type tracer struct {
	*file
	functions map[uint64]*node // by the attribute that names each
	returned  map[invocation][]fact
	reached   map[*node]bool
	taken     map[*node]int // the branch of each case that was reached, or anyBranch
	budget    int           // of values and operations to visit
}

func (t *tracer) spend(n uint64) {
	if t.budget -= int(n); t.budget < 0 {
		t.stop(unsupported("its functions are called in too many ways to follow the platform index"))
	}
}

func (t *tracer) call(function *node, arguments []fact, depth int) []fact {
	var known []byte
	arguments = slices.Clone(arguments)
	for i, a := range arguments {
		if a.origin == fromIndex {
			known = fmt.Append(known, i, a.value, " ")
		} else {
			arguments[i] = fact{}
		}
	}
	key := invocation{function, string(known)}
	results, done := t.returned[key]
	if !done && len(function.regions) == 1 {
		t.returned[key], t.reached[function] = nil, true // ends a recursion
		results = t.enter(function, 0, nil, arguments, depth)
		t.returned[key] = results
	}
	return results
}

// enter traces one region of n, and returns the operands of its last operation.
func (t *tracer) enter(n *node, which int, scope, arguments []fact, depth int) (returned []fact) {
	if depth > 4*maxNesting {
		t.stop(unsupported("calls nest more than %d deep", 4*maxNesting))
	}
	r := n.regions[which]
	if t.spend(r.values); t.err != nil {
		return nil
	}
	if n.isolated {
		scope = nil
	}
	next := uint64(len(scope))
	// The room to spare saves nested regions from copying the scope.
	scope = slices.Grow(append(scope, make([]fact, r.values)...), 256)
	for _, b := range r.blocks {
		if len(r.blocks) == 1 {
			copy(scope[next:next+b.arguments], arguments)
		}
		next += b.arguments
		for _, inner := range b.nodes {
			returned = t.operands(inner, scope)
			if t.spend(1 + uint64(len(returned))); t.err != nil {
				return nil
			}
			results := t.trace(inner, returned, scope, depth+1)
			copy(scope[next:next+inner.results], results)
			next += inner.results
		}
	}
	if len(r.blocks) != 1 {
		return nil
	}
	return returned
}

func (t *tracer) operands(n *node, scope []fact) (facts []fact) {
	if n.parts&hasOperands == 0 {
		return nil
	}
	d := n.operands
	for range d.items() {
		f, _ := item(t.file, scope, d.varint(), "value")
		facts = append(facts, f)
	}
	return facts
}

// trace returns what is known of the results of n.
func (t *tracer) trace(n *node, operands, scope []fact, depth int) (results []fact) {
	var arguments []fact
	switch n.name {
	case "vhlo.constant_v1":
		return []fact{t.constant(n)}
	case "builtin.unrealized_conversion_cast", "sdy.sharding_constraint":
		return operands
	case "vhlo.convert_v1":
		if len(operands) == 1 && t.isWideInteger(n) {
			return operands
		}
	case "vhlo.case_v1":
		if len(n.regions) == 1 { // how a program for one platform chooses the index of a callee
			return t.branch(n, 0, scope, depth)
		}
		if len(operands) == 1 && operands[0].origin == fromIndex && len(n.regions) > 0 {
			return t.branch(n, operands[0].value, scope, depth)
		}
		t.taken[n] = anyBranch
	case "sdy.manual_computation":
		arguments = operands // a scalar is the same on each device
	case "vhlo.call_v1", "vhlo.composite_v1", "vhlo.composite_v2":
		for _, function := range t.callees(n) {
			results = t.call(function, operands, depth)
		}
		if n.name != "vhlo.call_v1" {
			results = nil
		}
	case "vhlo.custom_call_v1", "vhlo.custom_call_v2":
		for _, function := range t.callees(n) {
			t.call(function, nil, depth)
		}
	}
	for i := range n.regions {
		t.enter(n, i, scope, arguments, depth)
	}
	return results
}

func (t *tracer) branch(n *node, index int64, scope []fact, depth int) []fact {
	which := int(min(index, int64(len(n.regions)-1)))
	if before, seen := t.taken[n]; seen && before != which {
		t.taken[n] = anyBranch
	} else {
		t.taken[n] = which
	}
	results := t.enter(n, which, scope, nil, depth)
	for i := range results {
		if results[i].origin == fromConstant {
			results[i].origin = fromIndex
		}
	}
	if t.taken[n] == anyBranch { // all of its branches stay, and so must what they call
		for i := range n.regions {
			if i != which {
				t.enter(n, i, scope, nil, depth)
			}
		}
	}
	return results
}

// callees returns the functions that n names, alone or in an array.
func (t *tracer) callees(n *node) (functions []*node) {
	names := t.propertyValues(n.operation)
	for _, value := range t.namedAttributes(n.operation) {
		names = append(names, value)
	}
	for _, name := range slices.Clone(names) {
		if k, d := t.open(t.attributes, name, "attribute"); k == vhloArray {
			names = append(names, d.varints()...)
		}
	}
	t.spend(uint64(len(names)))
	for _, name := range names {
		if function := t.functions[name]; function != nil {
			functions = append(functions, function)
		}
	}
	return functions
}

// isWideInteger reports whether n has one result, a scalar of int32 or int64.
func (t *tracer) isWideInteger(n *node) bool {
	if n.results != 1 {
		return false
	}
	spelling := t.declaredType(n.firstResult, 0).spelling
	return spelling == "tensor<i32>" || spelling == "tensor<i64>"
}

func (t *tracer) constant(n *node) fact {
	if !t.isWideInteger(n) {
		return fact{}
	}
	k, d := t.open(t.attributes, t.required(t.namedAttributes(n.operation), "value"), "attribute")
	if k != vhloDense {
		return fact{}
	}
	d.varint() // its type
	var word [8]byte
	copy(word[:], d.blob().data)
	if value := binary.LittleEndian.Uint64(word[:]); value < 1<<31 {
		return fact{fromConstant, int64(value)}
	}
	return fact{}
}
