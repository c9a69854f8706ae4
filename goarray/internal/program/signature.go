package program

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"goarray/goarray/dtype"
)

// maxNesting bounds the recursion of every reader.
const maxNesting = 256

// maxRank is far above any real rank. It bounds the work that each use of a
// shared type can cause.
const maxRank = 256

// Why a type cannot cross into or out of main.
const (
	flawDynamic = "its shape is dynamic or bounded; lower the program for fixed shapes, or pass a padded array and its size"
	flawElement = "arrays cannot have that element type"
	flawQuant   = "it is quantized; pass the integers that store it, and convert inside the program"
	flawKind    = "only dense tensors and tokens can be passed"
	flawTuple   = "it is a tuple; pass its elements one by one"
)

// dynamic stands for a dimension of unknown size.
const dynamic = -1

// declared is a type as a program spells it, which a Type may not express.
type declared struct {
	Type
	flaw     string     // why it is not a Type, or ""
	elements []declared // of a tuple
	spelling string     // for messages
}

var elementTypes = func() map[string]dtype.DType {
	types := map[string]dtype.DType{}
	for d := range dtype.All() {
		if d != dtype.Token {
			types[d.MLIR()] = d
		}
	}
	return types
}()

var tokenType = declared{Type: Type{DType: dtype.Token}, spelling: dtype.Token.MLIR()}

// tensorOf declares a tensor whose element type has the given MLIR spelling.
func tensorOf(shape []int64, element string) declared {
	d := declared{Type: Type{DType: elementTypes[element], Shape: shape}}
	var dims strings.Builder
	for _, n := range shape {
		if n < 0 {
			d.flaw = flawDynamic
			dims.WriteString("?x")
		} else {
			fmt.Fprintf(&dims, "%dx", n)
		}
	}
	d.spelling = "tensor<" + dims.String() + element + ">"
	if strings.HasPrefix(element, "!quant.") {
		d.flaw = flawQuant
	} else if !d.DType.Valid() {
		d.flaw = flawElement
	}
	return d
}

func tupleOf(elements []declared) declared {
	const shown = 4
	var names []string
	for _, e := range elements[:min(len(elements), shown)] {
		names = append(names, abridge(e.spelling))
	}
	if len(elements) > shown {
		names = append(names, "...")
	}
	return declared{flaw: flawTuple, elements: elements, spelling: "tuple<" + strings.Join(names, ", ") + ">"}
}

// count returns the number of elements, or false if the array is too large for
// its bytes to be counted. As in NumPy, an empty axis does not excuse the others.
func (t Type) count() (int64, bool) {
	room, n := math.MaxInt64/int64(max(t.DType.Size(), 1)), int64(1)
	for _, size := range t.Shape {
		room /= max(size, 1)
		n *= size
	}
	return n, room > 0
}

// setSignature checks main's types and stores them.
func (p *Program) setSignature(parameters, results []declared) {
	if len(results) == 1 && results[0].flaw == flawTuple {
		results = results[0].elements
	}
	results = slices.Clone(results)
	for i, r := range results {
		if r.flaw == flawDynamic && r.DType.Valid() { // the compiler knows the bounds, if there are any
			results[i].flaw = ""
		}
	}
	if p.Parameters, p.Unfit = checkTypes("parameter", parameters); p.Unfit == nil {
		p.Results, p.Unfit = checkTypes("result", results)
	}
}

func checkTypes(role string, all []declared) ([]Type, error) {
	types := make([]Type, len(all))
	for i, d := range all {
		if d.flaw != "" {
			return nil, unsupported("%s %d of main has type %s: %s", role, i, abridge(d.spelling), d.flaw)
		}
		if _, ok := d.count(); !ok {
			return nil, unsupported("%s %d of main has type %s: its size in bytes overflows 64 bits", role, i, abridge(d.spelling))
		}
		types[i] = d.Type
	}
	return types, nil
}

// deviceCount returns the field that a module attribute sets, or nil.
func (p *Program) deviceCount(attribute string) *int {
	switch attribute {
	case "mhlo.num_replicas":
		return &p.Replicas
	case "mhlo.num_partitions":
		return &p.Partitions
	}
	return nil
}

func validDeviceCount(n int64) bool { return n >= 1 && n <= math.MaxInt32 }

// The parameter attributes that donate: the first by its presence, the second
// unless it is false.
const (
	aliasAttribute = "tf.aliasing_output"
	donorAttribute = "jax.buffer_donor"
)

func isShardingAttribute(name string) bool { return name == "mhlo.sharding" || name == "sdy.sharding" }

// targetAttribute names what a custom call calls.
const targetAttribute = "call_target_name"

func isCustomCall(operation string) bool {
	switch operation {
	case "stablehlo.custom_call", "mhlo.custom_call", "vhlo.custom_call_v1", "vhlo.custom_call_v2":
		return true
	}
	return false
}

// noMain describes a module that lacks its entry point.
func noMain(functions []string) string {
	if len(functions) == 0 {
		return "the program has no function; want one named main"
	}
	return "the program has no function named main, only " + abridge(strings.Join(functions, ", "))
}

// abridge makes a piece of the input fit for a message.
func abridge(s string) string {
	const limit = 120
	if len(s) > limit {
		s = s[:limit] + "..."
	}
	return strings.ToValidUTF8(s, "?")
}
