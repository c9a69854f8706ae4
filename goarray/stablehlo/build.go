package stablehlo

import (
	"errors"
	"fmt"
	"math"
	"runtime"
	"slices"
	"strconv"
	"strings"

	"goarray/goarray/dtype"
	"goarray/goarray/internal/element"
	"goarray/goarray/internal/fault"
	"goarray/goarray/internal/lists"
)

// The kinds of refusal, for [errors.Is].
var (
	// ErrType is an element type that an operation does not take.
	ErrType = errors.New("stablehlo: wrong type")
	// ErrInvalid is any other fault: a shape, an attribute, or a value out of scope.
	ErrInvalid = errors.New("stablehlo: invalid operation")
)

// Here returns the location of its caller.
func Here() Location { return callerAt(2) }

func callerAt(depth int) Location {
	_, file, line, _ := runtime.Caller(depth)
	return Location{File: file, Line: line}
}

// Build checks an operation against StableHLO's constraints, appends it, and
// returns its results. A refused operation leaves r as it was, and its error
// names op.Location, or else the line that called Build.
//
// op.Results is needed only where nothing else decides it: for constant, iota,
// convert, bitcast_convert, reshape, broadcast_in_dim, custom_call and recv, and
// for an operation that the package has no rule for. It is optional for the element
// type of dot_general. Elsewhere it must be nil, or what is inferred.
func (r *Region) Build(op Op) (results []Value, err error) {
	at := op.Location
	if at.File == "" {
		at = callerAt(2)
	}
	defer func() {
		switch cause := recover().(type) {
		case nil:
		case *fault.Refusal:
			err = fmt.Errorf("%s: %w (at %s:%d)", op.Name, cause, at.File, at.Line)
		default:
			panic(cause)
		}
	}()
	c := &checker{Op: op, in: typesOf(op.Operands)}
	c.scope(r)
	for _, t := range op.Results {
		c.valid(t)
	}
	if rule, known := rules[strings.TrimPrefix(op.Name, "stablehlo.")]; known {
		inferred := rule(c)
		c.want(op.Results == nil || sameTypes(op.Results, inferred), "the results are given as %s; want %s", briefs(op.Results), briefs(inferred))
		op.Results = inferred
		for _, t := range inferred {
			c.valid(t)
		}
	} else {
		c.want(op.Results != nil, "there is no rule for this operation; give the types of its results")
	}
	return r.Add(op), nil
}

// Sees reports whether an operation in r may use v.
func (r *Region) Sees(v Value) bool {
	for ; r != nil; r = r.parent {
		if v.region == r {
			return true
		}
	}
	return false
}

// checker is an operation under inspection. Its methods panic with a refusal,
// which Build recovers, so that a rule can rely on what it has checked so far.
type checker struct {
	Op
	in []Type // of the operands
}

func (c *checker) want(ok bool, format string, args ...any) {
	if !ok {
		panic(fault.Refuse(ErrInvalid, format, args...))
	}
}

func (c *checker) wantType(ok bool, format string, args ...any) {
	if !ok {
		panic(fault.Refuse(ErrType, format, args...))
	}
}

func (c *checker) valid(t Type) {
	if err := t.Check(); err != nil {
		panic(err)
	}
}

func (c *checker) scope(r *Region) {
	c.want(!r.ended, "the region has already returned")
	for i, v := range c.Operands {
		c.want(r.Sees(v), "operand %d belongs to another function, or to a region that does not enclose this one", i)
	}
	for i, region := range c.Regions {
		c.want(region != nil && region.parent == r, "region %d is not nested directly in this one", i)
		c.want(region.ended, "region %d does not end in a return", i)
	}
}

// tensors checks that there are n operands, or with a negative n at least -n, and no token.
func (c *checker) tensors(n int) {
	if n < 0 {
		c.want(len(c.in) >= -n, "got %d operands; want at least %d", len(c.in), -n)
	} else {
		c.want(len(c.in) == n, "got %d operands; want %d", len(c.in), n)
	}
	for i, t := range c.in {
		c.wantType(t.DType != dtype.Token, "operand %d is a token; want a tensor", i)
	}
}

func (c *checker) sameDType(types ...Type) {
	for _, t := range types {
		c.wantType(t.DType == types[0].DType, "got %s and %s; want one element type", types[0].brief(), t.brief())
	}
}

func (c *checker) sameShape(types ...Type) {
	for _, t := range types {
		c.want(slices.Equal(t.Shape, types[0].Shape), "got %s and %s; want one shape", types[0].brief(), t.brief())
	}
}

// given returns the one result type that the caller had to state.
func (c *checker) given() Type {
	c.want(len(c.Results) == 1, "got %d result types; want one", len(c.Results))
	c.wantType(c.Results[0].DType != dtype.Token, "the result is a token; want a tensor")
	return c.Results[0]
}

func (c *checker) regions(n int) {
	c.want(len(c.Regions) == n, "got %d regions; want %d", len(c.Regions), n)
}

func (c *checker) signature(i int, takes, gives []Type) {
	r := c.Regions[i]
	has := lists.Map(r.parameters, func(p Result) Type { return p.Value.Type })
	c.wantType(sameTypes(has, takes), "region %d takes %s; want %s", i, briefs(has), briefs(takes))
	c.wantType(sameTypes(r.gives, gives), "region %d returns %s; want %s", i, briefs(r.gives), briefs(gives))
}

// axes checks that the lists name distinct axes of that rank.
func (c *checker) axes(name string, rank int, lists ...[]int64) {
	all := slices.Concat(lists...)
	for i, axis := range all {
		c.want(axis >= 0 && axis < int64(rank) && !slices.Contains(all[:i], axis), "%s is %v; want distinct axes below %d", name, all, rank)
	}
}

func (c *checker) has(name string) bool {
	return slices.ContainsFunc(c.Attributes, func(a Attribute) bool { return a.Name == name })
}

func (c *checker) text(name string) string {
	i := slices.IndexFunc(c.Attributes, func(a Attribute) bool { return a.Name == name })
	c.want(i >= 0, "it lacks the attribute %s", name)
	return c.Attributes[i].Text
}

func (c *checker) parse(name, list string) []int64 {
	var values []int64
	for _, word := range strings.FieldsFunc(list, func(r rune) bool { return strings.ContainsRune(" ,:[]<>", r) }) {
		n, err := strconv.ParseInt(word, 10, 64)
		c.want(err == nil, "%s is %s; want integers", name, c.text(name))
		values = append(values, n)
	}
	return values
}

// ints reads an attribute made by Ints, which has n entries unless n is negative.
func (c *checker) ints(name string, n int) []int64 {
	values := c.parse(name, strings.TrimPrefix(c.text(name), "array<i64"))
	c.want(n < 0 || len(values) == n, "%s is %v; want %d entries", name, values, n)
	return values
}

// axis reads an attribute made by Int.
func (c *checker) axis(name string, rank int) int64 {
	values := c.parse(name, strings.TrimSuffix(c.text(name), "i64"))
	c.want(len(values) == 1 && values[0] >= 0 && values[0] < int64(rank), "%s is %v; want an axis below %d", name, values, rank)
	return values[0]
}

// field reads a member of an attribute made by Struct.
func (c *checker) field(name, member string) []int64 {
	_, rest, found := strings.Cut(strings.ReplaceAll(c.text(name), " ", ""), member+"=")
	if !found {
		return nil
	}
	ends := ",>"
	if strings.HasPrefix(rest, "[") {
		ends = "]"
	}
	return c.parse(name, rest[:max(strings.IndexAny(rest, ends), 0)])
}

// Check refuses a type that XLA would abort on: it counts bytes in 64 bits.
func (t Type) Check() error {
	if !t.DType.Valid() {
		return fault.Refuse(ErrType, "%s is not an element type", t.DType)
	}
	room := int64(math.MaxInt64) / 16
	for _, n := range t.Shape {
		if n < 0 || n > room {
			return fault.Refuse(ErrInvalid, "the shape %v has a negative size, or too many elements", t.Shape)
		}
		room /= max(n, 1)
	}
	return nil
}

// brief is the type as the runtime's messages write it, as in float32[2,3].
func (t Type) brief() string { return element.Describe(t.DType, t.Shape) }

func briefs(types []Type) string { return "(" + lists.Join(types, ", ", Type.brief) + ")" }

func sameTypes(a, b []Type) bool {
	return slices.EqualFunc(a, b, func(s, t Type) bool {
		return s.DType == t.DType && (s.DType == dtype.Token || slices.Equal(s.Shape, t.Shape))
	})
}

func typesOf(values []Value) []Type { return lists.Map(values, func(v Value) Type { return v.Type }) }
