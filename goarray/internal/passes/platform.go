package passes

import (
	"fmt"
	"slices"

	"goarray/goarray/dtype"
	"goarray/goarray/internal/ir"
)

// NoIndex is KeepPlatform's index for a program of one platform. It has no such
// parameter, and passes a constant to the programs for several that it calls.
const NoIndex = -1

// KeepPlatform rewrites an export whose first parameter is a platform index, for calls that pass
// the given one. The branches that other indices take are dropped, with the functions that only
// they call: a compiler would want a handler for each custom call in them. The signature stays.
func KeepPlatform(m *ir.Module, index int) error {
	t := &tracer{
		functions: m.Body().Symbols("func.func"), returned: map[invocation][]fact{},
		reached: map[*ir.Op]bool{}, taken: map[*ir.Op]int{},
	}
	const visitsForEach = 256
	for op := range m.File.Walk() {
		t.budget += visitsForEach * (1 + len(op.Operands))
	}
	var arguments []fact
	if index != NoIndex {
		arguments = []fact{{fromIndex, int64(index)}}
	}
	if t.call(m.Main(), arguments, 0); t.err != nil {
		return t.err
	}
	for op, branch := range t.taken {
		if branch != anyBranch {
			// Whatever its index, a case with one branch takes that.
			op.Regions, m.Changed = op.Regions[branch:branch+1], true
		}
	}
	if body := m.Body(); m.Changed {
		body.Ops = slices.DeleteFunc(body.Ops, func(op *ir.Op) bool { return op.Is("func.func") && !t.reached[op] })
	}
	return nil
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
	function  *ir.Op
	arguments string
}

// facts has those of one invocation.
type facts map[*ir.Value]fact

func (f facts) assign(values []*ir.Value, known []fact) {
	for i, v := range values {
		if delete(f, v); i < len(known) && known[i].origin != unknown {
			f[v] = known[i]
		}
	}
}

// tracer follows the platform index from main, through the few operations that
// JAX passes it through, to the cases that it decides.
type tracer struct {
	functions map[string]*ir.Op
	returned  map[invocation][]fact
	reached   map[*ir.Op]bool
	taken     map[*ir.Op]int // the branch of each case that was reached, or anyBranch
	budget    int            // of values and operations to visit
	err       error
}

func (t *tracer) call(function *ir.Op, arguments []fact, depth int) []fact {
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
	if !done && len(function.Regions) == 1 {
		t.returned[key], t.reached[function] = nil, true // ends a recursion
		results = t.enter(function.Regions[0], facts{}, arguments, depth)
		t.returned[key] = results
	}
	return results
}

// enter traces a region, and returns the operands of its last operation.
func (t *tracer) enter(r *ir.Region, known facts, arguments []fact, depth int) (operands []fact) {
	if depth > 4*ir.MaxNesting {
		t.err = ir.Unsupported("calls nest more than %d deep", 4*ir.MaxNesting)
	}
	known.assign(r.Parameters, arguments)
	for _, op := range r.Ops {
		if t.budget -= 1 + len(op.Operands); t.budget < 0 {
			t.err = ir.Unsupported("its functions are called in too many ways to follow the platform index")
		}
		if t.err != nil {
			return nil
		}
		operands = nil
		for _, v := range op.Operands {
			operands = append(operands, known[v])
		}
		known.assign(op.Results, t.trace(op, operands, known, depth+1))
	}
	return operands
}

// trace returns what is known of the results of op.
func (t *tracer) trace(op *ir.Op, operands []fact, known facts, depth int) (results []fact) {
	var arguments []fact
	switch op.Name {
	case "constant":
		return []fact{smallInteger(op)}
	case "sdy.sharding_constraint":
		return operands
	case "convert":
		if len(operands) == 1 && givesWideInteger(op) {
			return operands
		}
	case "case":
		if len(op.Regions) == 1 { // how a program for one platform chooses the index of a callee
			return t.branch(op, 0, known, depth)
		}
		if len(operands) == 1 && operands[0].origin == fromIndex && len(op.Regions) > 0 {
			return t.branch(op, operands[0].value, known, depth)
		}
		t.taken[op] = anyBranch
	case "sdy.manual_computation":
		arguments = operands // a scalar is the same on each device
	case "func.call", "composite":
		if function := t.functions[op.Text("callee")+op.Text("decomposition")]; function != nil {
			results = t.call(function, operands, depth)
		}
		if op.Is("composite") {
			results = nil
		}
	case "custom_call":
		for _, name := range op.List("called_computations") {
			if function := t.functions[name.Text()]; function != nil {
				t.call(function, nil, depth)
			}
		}
	}
	for _, r := range op.Regions {
		t.enter(r, known, arguments, depth)
	}
	return results
}

func (t *tracer) branch(op *ir.Op, index int64, known facts, depth int) []fact {
	which := int(min(index, int64(len(op.Regions)-1)))
	if before, seen := t.taken[op]; seen && before != which {
		t.taken[op] = anyBranch
	} else {
		t.taken[op] = which
	}
	results := t.enter(op.Regions[which], known, nil, depth)
	for i := range results {
		if results[i].origin == fromConstant {
			results[i].origin = fromIndex
		}
	}
	if t.taken[op] == anyBranch { // all of its branches stay, and so must what they call
		for i, r := range op.Regions {
			if i != which {
				t.enter(r, known, nil, depth)
			}
		}
	}
	return results
}

// givesWideInteger reports whether op has one result, a scalar of int32 or int64.
func givesWideInteger(op *ir.Op) bool {
	return len(op.Results) == 1 && (op.Results[0].Equal(ir.Tensor(dtype.Int32)) || op.Results[0].Equal(ir.Tensor(dtype.Int64)))
}

func smallInteger(op *ir.Op) fact {
	if d, ok := op.Constant(); ok && givesWideInteger(op) {
		if values, _ := d.Ints(); len(values) == 1 && 0 <= values[0] && values[0] < 1<<31 {
			return fact{fromConstant, values[0]}
		}
	}
	return fact{}
}
