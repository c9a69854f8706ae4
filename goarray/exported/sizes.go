package exported

// The expressions that a file has for symbolic sizes, such as 2*b + floordiv(n, 3).

import (
	"maps"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"goarray/goarray/internal/fault"
)

// Sizes has a value for each of some of an export's variables.
type Sizes = map[string]int64

// maxSize is the most that JAX's programs can compute with.
const maxSize = math.MaxInt32

var sizeWord = regexp.MustCompile(`[\pL\pN_]+|\S`)

// evaluator reads an expression. It computes in floats, which are exact for any size that can work, and do not wrap.
// NaN stands for what is not known, or not well formed.
type evaluator struct {
	words []string
	sizes Sizes
}

// evaluate returns false if a variable has no value, or the expression none that is an integer.
func evaluate(expression string, sizes Sizes) (int64, bool) {
	if n, known := sizes[expression]; known {
		return n, true
	}
	const longest = 4096 // which bounds the recursion
	e := evaluator{sizeWord.FindAllString(expression, longest), sizes}
	n := e.sum()
	return int64(n), len(e.words) == 0 && math.Abs(n) < 1<<53 && n == math.Floor(n)
}

func (e *evaluator) accept(word string) bool {
	found := len(e.words) > 0 && e.words[0] == word
	if found {
		e.words = e.words[1:]
	}
	return found
}

func (e *evaluator) sum() float64 {
	for n := e.product(); ; {
		if e.accept("+") {
			n += e.product()
		} else if e.accept("-") {
			n -= e.product()
		} else {
			return n
		}
	}
}

func (e *evaluator) product() float64 {
	if e.accept("-") {
		return -e.product()
	}
	n := e.factor()
	if e.accept("^") {
		n = math.Pow(n, e.factor())
	}
	if e.accept("*") {
		n *= e.product()
	}
	return n
}

var sizeFunctions = map[string]func(a, b float64) float64{
	"max": math.Max, "min": math.Min,
	"floordiv": func(a, b float64) float64 { return math.Floor(a / b) },
	"mod":      func(a, b float64) float64 { return a - b*math.Floor(a/b) },
}

func (e *evaluator) factor() float64 {
	if len(e.words) == 0 {
		return math.NaN()
	}
	word := e.words[0]
	e.words = e.words[1:]
	if function := sizeFunctions[word]; function != nil && e.accept("(") {
		if a := e.sum(); e.accept(",") {
			if b := e.sum(); e.accept(")") {
				return function(a, b)
			}
		}
	} else if n, known := e.sizes[word]; known {
		return float64(n)
	} else if n, err := strconv.ParseInt(word, 10, 64); err == nil {
		return float64(n)
	}
	return math.NaN()
}

var symbolName = regexp.MustCompile(`([\pL_][\pL\pN_]*)(\(?)`)

func variablesOf(expression string) (names []string) {
	for _, match := range symbolName.FindAllStringSubmatch(expression, -1) {
		if match[2] == "" { // not a function
			names = append(names, match[1])
		}
	}
	return names
}

// shapeFor returns the leaf's shape for those sizes, or false if they give it none.
func (l *Leaf) shapeFor(sizes Sizes) ([]int64, bool) {
	shape, all := slices.Clone(l.Shape), true
	for axis, expression := range l.Symbols {
		if expression != "" {
			n, ok := evaluate(expression, sizes)
			shape[axis], all = n, all && ok && n >= 0
		}
	}
	return shape, all
}

// solve returns some variables, and those that the shapes of the first leaves then determine. As in JAX,
// each has to be linear in an axis whose other variables are known. It does not check the other axes.
func solve(leaves []Leaf, shapes [][]int64, given Sizes) Sizes {
	sizes := Sizes{}
	maps.Copy(sizes, given)
	for known := -1; known < len(sizes); {
		known = len(sizes)
		for i, shape := range shapes {
			for axis, expression := range leaves[i].Symbols[:min(len(shape), len(leaves[i].Symbols))] {
				unknown := slices.DeleteFunc(variablesOf(expression), func(name string) bool { return sizes[name] > 0 })
				if len(unknown) == 1 {
					solveFor(unknown[0], expression, shape[axis], sizes)
				}
			}
		}
	}
	return sizes
}

func solveFor(name, expression string, n int64, sizes Sizes) {
	at := func(value int64) int64 {
		sizes[name] = value
		size, _ := evaluate(expression, sizes)
		return size
	}
	const far = 1 << 20 // where the likes of min(n, 512) show that they are not linear
	start := at(0)
	step := at(1) - start
	if step == 0 || at(far) != start+far*step || (n-start)/step < 1 || at((n-start)/step) != n {
		delete(sizes, name)
	}
}

// checkSizes refuses shapes of the first inputs that disagree with one another.
func (e *Export) checkSizes(shapes [][]int64) error {
	sizes := solve(e.Inputs, shapes, nil)
	for i, shape := range shapes {
		for axis, expression := range e.Inputs[i].Symbols {
			if n, known := evaluate(expression, sizes); known && shape != nil && n != shape[axis] {
				in := e.Inputs[i]
				return fault.Invalid("%s: %s: got %s; the program takes %s, and the other arguments make %s %d",
					e.Name, in.Path, Leaf{DType: in.DType, Shape: shape}, in, expression, n)
			}
		}
	}
	return nil
}

// checkNames refuses one that is not a variable of the inputs.
func (e *Export) checkNames(op string, names []string) error {
	have := e.Variables()
	for _, name := range names {
		if !slices.Contains(have, name) {
			if have == nil {
				have = []string{"none"}
			}
			return fault.Invalid("%s: %s has no symbolic size named %q; it has %s", op, e.Name, name, strings.Join(have, ", "))
		}
	}
	return nil
}

// shapesFor returns those of the inputs, for the sizes that the caller gives and those that are fixed already.
func (e *Export) shapesFor(op string, given, fixed Sizes) ([][]int64, error) {
	if err := e.checkNames(op, slices.Sorted(maps.Keys(given))); err != nil {
		return nil, err
	}
	sizes := Sizes{}
	maps.Copy(sizes, fixed)
	for _, name := range e.Variables() {
		switch n, has := given[name]; {
		case !has && fixed[name] == 0:
			return nil, fault.Invalid("%s: %s has the symbolic sizes %s; give %s too", op, e.Name, strings.Join(e.Variables(), ", "), name)
		case !has:
		case n < 1 || n > maxSize:
			return nil, fault.Invalid("%s: %s is %d; want a size from 1 to %d", op, name, n, maxSize)
		case fixed[name] != 0 && fixed[name] != n:
			return nil, fault.Invalid("%s: %s is %d, and the bound arguments make it %d", op, name, n, fixed[name])
		default:
			sizes[name] = n
		}
	}
	shapes := make([][]int64, len(e.Inputs))
	for i, in := range e.Inputs {
		var ok bool
		if shapes[i], ok = in.shapeFor(sizes); !ok {
			return nil, fault.Invalid("%s: %s is %s, which these sizes give no shape", op, in.Path, in)
		}
	}
	return shapes, nil
}
