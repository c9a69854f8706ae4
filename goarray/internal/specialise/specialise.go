// Package specialise fixes the symbolic sizes of a program that JAX exported.
//
// Such a program computes its sizes as small integers, from those of its arguments, and passes them
// to functions and to the dynamic forms of operations. So one walk from main, in the order of the program,
// is enough. It folds that arithmetic (fold.go), gives each dynamic operation its static form
// (static.go), and works out the shapes of all other results (infer.go). A function is copied
// for each set of types and sizes that it is called with.
package specialise

import (
	"fmt"
	"runtime"
	"slices"
	"strconv"
	"strings"

	"goarray/goarray/internal/ir"
	"goarray/goarray/internal/lists"
)

// Assertion is the failure of one of the program's own checks of its sizes, with JAX's message.
type Assertion string

func (a Assertion) Error() string { return string(a) }

const target = "call_target_name"

// Run gives main's last parameters these shapes, and all else the shapes that follow from them. A module
// that has no symbolic size stays as it is. After an error it is of no use.
func Run(m *ir.Module, shapes [][]int64) (err error) {
	count, symbolic := 0, false
	for op := range m.File.Walk() {
		count++
		symbolic = symbolic || op.Text(target) == "shape_assertion" || slices.ContainsFunc(op.Results, isDynamic) ||
			slices.ContainsFunc(op.Signature().Parameters, ir.Type.IsDynamic)
	}
	if !symbolic {
		return nil
	}
	const copiesOfEach = 256
	w := &walker{
		module: m, functions: m.Body().Symbols("func.func"), instances: map[string]*instance{}, taken: map[string]bool{},
		known: map[*ir.Value][]int64{}, folded: map[*ir.Value]bool{}, sized: map[*ir.Value]bool{}, replaced: map[*ir.Value]*ir.Value{},
		budget: copiesOfEach * count, current: m.Main(),
	}
	defer func() {
		switch cause := recover().(type) {
		case nil:
		case failure:
			err = cause.error
		case runtime.Error: // the rules take the program to be valid
			err = w.current.Errorf(ir.ErrInvalid, "the operands, attributes and results of %s do not agree (%v)", ir.Abridge(w.current.FullName()), cause)
		default:
			panic(cause)
		}
	}()
	types := slices.Clone(m.Main().Signature().Parameters)
	for i, shape := range shapes {
		t := &types[len(types)-len(shapes)+i]
		*t = w.fixed(*t, shape)
	}
	w.instance("main", types, make([][]int64, len(types)))
	body := m.Body()
	body.Ops = slices.DeleteFunc(body.Ops, func(op *ir.Op) bool { return op.Is("func.func") })
	for _, f := range slices.Backward(w.made) {
		body.Append(f)
	}
	const mark = "jax.uses_shape_polymorphism"
	if body.Parent != nil && body.Parent.Attributes.Has(mark) {
		body.Parent.Set(mark, false)
	}
	m.Changed = true
	return nil
}

func isDynamic(v *ir.Value) bool { return v.IsDynamic() }

type walker struct {
	module    *ir.Module
	functions map[string]*ir.Op    // as they were
	instances map[string]*instance // by a function's name and its arguments
	taken     map[string]bool      // the names of those
	made      []*ir.Op

	known    map[*ir.Value][]int64 // the elements of small integers and booleans
	folded   map[*ir.Value]bool    // known values whose users are to take a constant
	sized    map[*ir.Value]bool    // values that come from the size of an axis
	replaced map[*ir.Value]*ir.Value

	current       *ir.Op
	budget, depth int
}

// failure is the panic by which the walk ends.
type failure struct{ error }

func (w *walker) fail(kind error, format string, args ...any) {
	panic(failure{w.current.Errorf(kind, format, args...)})
}

// fixed returns a type in a shape, which must have the sizes that the type already has.
func (w *walker) fixed(t ir.Type, shape []int64) ir.Type {
	made := t.Shaped(shape...)
	if !slices.EqualFunc(t.Shape, shape, func(have, n int64) bool { return have == n || have == ir.Dynamic }) || made.Count() < 0 || t.Other != nil {
		w.fail(ir.ErrInvalid, "with these sizes, a %s of %s would have the shape %v", ir.Abridge(t.String()), ir.Abridge(w.current.FullName()), shape)
	}
	return made
}

func (w *walker) fix(v *ir.Value, shape []int64) {
	if v.IsDynamic() {
		v.Type = w.fixed(v.Type, shape)
	}
}

// instance is a function's copy for some arguments.
type instance struct {
	name string
	body *ir.Region
}

func (w *walker) instance(name string, types []ir.Type, known [][]int64) *instance {
	key := fmt.Sprintf("%q %v %v", name, types, known)
	if made := w.instances[key]; made != nil {
		return made
	}
	original := w.functions[name]
	if original == nil || len(original.Regions[0].Parameters) != len(types) {
		w.fail(ir.ErrInvalid, "no function of %d parameters is named %s", len(types), ir.Abridge(name))
	}
	holder, made := &ir.Region{}, &instance{name: name}
	holder.AppendCopy(original, map[*ir.Value]*ir.Value{})
	for n := len(w.taken); w.taken[made.name] || made.name != name && w.functions[made.name] != nil; n++ {
		made.name = name + "_" + strconv.Itoa(n)
	}
	f := holder.Ops[0]
	w.taken[made.name], made.body = true, f.Regions[0]
	w.region(made.body, types, known)
	f.Set("sym_name", made.name)
	f.Set("function_type", ir.Signature{Parameters: ir.TypesOf(made.body.Parameters), Results: ir.TypesOf(made.body.Returned())})
	w.instances[key], w.made = made, append(w.made, f)
	return made
}

// region walks one whose first parameters have these types, and these elements where they are not nil.
func (w *walker) region(r *ir.Region, types []ir.Type, known [][]int64) {
	outer := w.current
	if w.depth++; w.depth > 4*ir.MaxNesting {
		w.fail(ir.ErrUnsupported, "calls nest more than %d deep", 4*ir.MaxNesting)
	}
	for i, t := range types {
		w.fix(r.Parameters[i], t.Shape)
		w.foldTo(r.Parameters[i], known[i])
		w.sized[r.Parameters[i]] = known[i] != nil
	}
	old, constants := r.Ops, map[*ir.Value]*ir.Value{}
	r.Ops = nil
	for _, op := range old {
		if w.current, w.budget = op, w.budget-1; w.budget < 0 {
			w.fail(ir.ErrUnsupported, "its functions are called with too many different sizes")
		}
		for i, v := range op.Operands {
			if with := w.replaced[v]; with != nil {
				op.Operands[i] = with
			}
		}
		ir.Before(op, r, func(b *ir.Builder) {
			if !w.visit(b, op) {
				return
			}
			for i, v := range op.Operands {
				if w.folded[v] {
					if constants[v] == nil {
						constants[v] = w.constant(b, v.Type, w.known[v]...)
						w.sized[constants[v]] = w.sized[v]
					}
					op.Operands[i] = constants[v]
				}
			}
			b.Keep()
		})
	}
	w.current, w.depth = outer, w.depth-1
}

func (w *walker) foldTo(v *ir.Value, elements []int64) {
	if elements != nil && isFoldable(v.Type) && int64(len(elements)) == v.Count() {
		w.known[v], w.folded[v] = elements, true
	}
}

func (w *walker) constant(b *ir.Builder, t ir.Type, elements ...int64) *ir.Value {
	v := b.Constant(ir.DenseInts(t, elements...))
	w.known[v] = elements
	return v
}

func (w *walker) knownOf(values []*ir.Value) [][]int64 {
	return lists.Map(values, func(v *ir.Value) []int64 { return w.known[v] })
}

// visit fixes the results of an operation, and reports whether it stays.
func (w *walker) visit(b *ir.Builder, op *ir.Op) bool {
	if op.Text(target) == "shape_assertion" {
		w.check(op)
		return false
	}
	w.makeStatic(b, op)
	w.enter(op)
	if slices.ContainsFunc(op.Results, isDynamic) {
		w.infer(op)
	}
	if op.Is("convert") && op.Operands[0].Equal(op.Results[0].Type) && len(op.Annotations()) == 0 {
		w.replaced[op.Results[0]] = op.Operands[0]
		return false
	}
	if op.Is("get_dimension_size") || slices.ContainsFunc(op.Operands, func(v *ir.Value) bool { return w.sized[v] }) {
		for _, v := range op.Results {
			w.sized[v] = true
		}
	}
	return !w.fold(op)
}

// enter walks the regions and the functions that an operation runs.
func (w *walker) enter(op *ir.Op) {
	types, known := ir.TypesOf(op.Operands), w.knownOf(op.Operands)
	switch {
	case op.Is("func.call", "composite"):
		name := map[string]string{"func.call": "callee", "composite": "decomposition"}[op.Name]
		// In a function of arrays, other integers decide no shape, and would only multiply the copies.
		hasArrays := slices.ContainsFunc(types, func(t ir.Type) bool { return !isFoldable(t) })
		for i, v := range op.Operands {
			if hasArrays && !w.sized[v] {
				known[i] = nil
			}
		}
		callee := w.instance(op.Text(name), types, known)
		op.Set(name, ir.Symbol(callee.name))
		for i, v := range callee.body.Returned() {
			w.fix(op.Results[i], v.Shape)
			w.foldTo(op.Results[i], w.known[v])
		}
		return
	case op.Is("custom_call") && len(op.List("called_computations")) > 0:
		op.Set("called_computations", ir.List(lists.Map(op.List("called_computations"), func(a ir.Attribute) ir.Attribute {
			types := w.functions[a.Text()].Signature().Parameters
			return ir.Attr("", ir.Symbol(w.instance(a.Text(), types, make([][]int64, len(types))).name))
		})))
	case op.Is("while"):
		for i, body := 0, op.Regions[1]; i < len(known); i++ {
			if body.Returned()[i] != body.Parameters[i] {
				known[i] = nil
			}
		}
	case op.Is("sdy.manual_computation"):
		for i, parts := range w.manualParts(op, "in_shardings") {
			types[i].Shape = slices.Clone(types[i].Shape)
			for axis, n := range parts {
				if types[i].Shape[axis]%n != 0 {
					w.fail(ir.ErrInvalid, "with these sizes, shard_map would split an axis of %d into %d", types[i].Shape[axis], n)
				}
				types[i].Shape[axis] /= n
			}
		}
	case !op.Is("sdy.named_computation"):
		types = nil
	}
	for _, r := range op.Regions {
		w.region(r, types, known)
	}
}

// check does what a shape_assertion would. Its message has a place for each further operand.
func (w *walker) check(op *ir.Op) {
	if w.sizes(op.Operands[0])[0] != 0 {
		return
	}
	var places []string
	for i, v := range op.Operands[1:] {
		places = append(places, "{"+strconv.Itoa(i)+"}", strconv.FormatInt(w.sizes(v)[0], 10))
	}
	panic(failure{Assertion(strings.ToValidUTF8(strings.NewReplacer(places...).Replace(op.Text("error_message")), "?"))})
}

// sizes returns the elements of a value that has to be known by now.
func (w *walker) sizes(v *ir.Value) []int64 {
	if w.known[v] == nil && v.Count() != 0 {
		w.fail(ir.ErrUnsupported, "a size of %s depends on the values of an array, and not only on shapes", ir.Abridge(w.current.FullName()))
	}
	return w.known[v]
}
