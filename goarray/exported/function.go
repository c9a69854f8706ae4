package exported

import (
	"context"
	"errors"
	"regexp"
	"slices"
	"strconv"
	"sync"

	"goarray/goarray"
)

// Function is a compiled export. It is safe for concurrent use.
type Function struct {
	export     *Export
	executable *goarray.Executable
	prefix     []goarray.Value // the platform index and fresh tokens
	parameters []goarray.Port
	paths      []string // of each parameter

	mu     sync.Mutex
	tokens []*goarray.Array // from the last call, which the next one's effects wait for
}

// Keywords, as the last argument of Call, holds the keyword arguments.
type Keywords map[string]any

// Export describes the function.
func (f *Function) Export() *Export { return f.export }

// Executable returns the program. It takes the platform's index if the export has
// several, a token for each ordered effect, and the inputs that are used. It
// returns the tokens, and then the outputs.
func (f *Function) Executable() *goarray.Executable { return f.executable }

// Parameters tells, for each of the export's Inputs, where the program takes it
// and whether it is donated. An unused one has no Sharding.
func (f *Function) Parameters() []goarray.Port {
	used := f.executable.Parameters()[len(f.prefix):]
	ports := make([]goarray.Port, len(f.export.Inputs))
	for i, in := range f.export.Inputs {
		if ports[i] = (goarray.Port{DType: in.DType, Shape: slices.Clone(in.Shape)}); !in.Unused {
			ports[i], used = used[0], used[1:]
		}
	}
	return ports
}

// Delete frees the program once its running calls have ended. Deleting twice is harmless.
func (f *Function) Delete() {
	f.executable.Delete()
	f.keepTokens(nil)
}

// Call is Run with the nesting of the function that was exported.
//
// A dict, an OrderedDict or a named tuple is a map with string keys; any other
// container is a slice, and None is nil. Results are map[string]any, []any, nil
// and *goarray.Array, so they can be passed to the next call as they are.
func (f *Function) Call(ctx context.Context, args ...any) (any, error) {
	e := f.export
	var keywords Keywords
	if last := len(args) - 1; last >= 0 {
		if named, ok := args[last].(Keywords); ok {
			args, keywords = args[:last], named
		}
	}
	if len(args) != len(e.Arguments.Children) {
		return nil, mistyped("%s: got %d positional arguments; it was exported with %d", e.Name, len(args), len(e.Arguments.Children))
	}
	root := "args"
	leaves, wrong := e.Arguments.flatten(args, make([]goarray.Value, 0, len(e.Inputs)))
	if wrong == nil {
		root = "kwargs"
		leaves, wrong = e.Keywords.flatten(keywords, leaves)
	}
	if wrong != nil {
		return nil, mistyped("%s: %s%s is %s; want %s", e.Name, root, wrong.path, wrong.got, wrong.want)
	}
	results, err := f.Run(ctx, leaves...)
	if err != nil {
		return nil, err
	}
	nested, _ := e.Result.build(results)
	return nested, nil
}

// Run takes a value for each of the export's Inputs, and returns an array for each
// of its Outputs, which may not be ready yet. An unused input may be nil.
//
// Arguments are treated as by [goarray.Executable.Run], donation included. But an
// array that lies on the function's devices with another sharding is resharded,
// as in JAX, so that results can always be passed back in.
func (f *Function) Run(ctx context.Context, inputs ...goarray.Value) ([]*goarray.Array, error) {
	args, err := f.arguments(inputs)
	if err != nil {
		return nil, err
	}
	effects := len(f.export.OrderedEffects)
	var waited []*goarray.Array
	if effects > 0 {
		waited = f.takeTokens()
		for i, token := range waited {
			args[len(f.prefix)-effects+i] = token
		}
	}
	results, err := f.executable.Run(ctx, args...)
	if errors.Is(err, goarray.ErrInvalid) && f.export.Devices > 1 {
		results, err = f.runResharded(ctx, args, err)
	}
	if err != nil {
		if waited != nil {
			f.keepTokens(waited)
		}
		return nil, f.locate(err)
	}
	if effects > 0 {
		deleteAll(waited)
		f.keepTokens(results[:effects])
	}
	return results[effects:], nil
}

func (f *Function) arguments(inputs []goarray.Value) ([]goarray.Value, error) {
	e := f.export
	if len(inputs) != len(e.Inputs) {
		return nil, mistyped("%s: got %d arrays; it was exported with %d", e.Name, len(inputs), len(e.Inputs))
	}
	if len(f.prefix) == 0 && len(inputs) == len(f.parameters) {
		return inputs, nil
	}
	args := append(make([]goarray.Value, 0, len(f.parameters)), f.prefix...)
	for i, value := range inputs {
		in := &e.Inputs[i]
		if !in.Unused {
			args = append(args, value)
			continue
		}
		got := *in
		if a, _ := value.(*goarray.Array); a != nil {
			got.DType, got.Shape = a.DType(), a.Shape()
		} else if h, _ := value.(*goarray.Host); h != nil {
			got.DType, got.Shape = h.DType, h.Shape
		}
		if got.DType != in.DType || !slices.Equal(got.Shape, in.Shape) {
			return nil, mistyped("%s: %s: got %s; the program takes %s", e.Name, in.Path, got, in)
		}
	}
	return args, nil
}

// runResharded tries a refused call again, with each array that is on the right
// devices free to move between them. Donated ones go only if it succeeds.
func (f *Function) runResharded(ctx context.Context, args []goarray.Value, refusal error) ([]*goarray.Array, error) {
	args = slices.Clone(args)
	devices := f.executable.Devices()
	freed := map[*goarray.Array]*goarray.Array{} // one for each, so that the checks on donors still hold
	var donated []*goarray.Array
	for i, arg := range args {
		a, _ := arg.(*goarray.Array)
		if a == nil || !a.Committed() || a.Sharding().NumDevices() != len(devices) ||
			slices.ContainsFunc(a.Sharding().Devices(), func(d *goarray.Device) bool { return !slices.Contains(devices, d) }) {
			continue
		}
		if freed[a] == nil {
			free, err := a.Rewrap(a.Shape(), goarray.Uncommitted(a.Sharding()))
			if err != nil {
				return nil, refusal
			}
			defer free.Delete()
			freed[a] = free
		}
		if args[i] = freed[a]; f.parameters[i].Donated {
			donated = append(donated, a)
		}
	}
	results, err := f.executable.Run(ctx, args...)
	if err == nil {
		deleteAll(donated)
	}
	return results, err
}

// takeTokens returns those of a call that is still running. Once it has ended
// there is nothing to wait for, and its failure must not spread to later calls.
func (f *Function) takeTokens() []*goarray.Array {
	f.mu.Lock()
	tokens := f.tokens
	f.tokens = nil
	f.mu.Unlock()
	if len(tokens) > 0 {
		if ready, err := tokens[0].IsReady(); !ready && err == nil {
			return tokens
		}
	}
	deleteAll(tokens)
	return nil
}

func (f *Function) keepTokens(tokens []*goarray.Array) {
	f.mu.Lock()
	if !f.executable.IsDeleted() || tokens == nil {
		tokens, f.tokens = f.tokens, tokens
	}
	f.mu.Unlock()
	deleteAll(tokens)
}

func deleteAll(arrays []*goarray.Array) {
	for _, a := range arrays {
		a.Delete()
	}
}

var argumentNumber = regexp.MustCompile(`^run\b|\bargument \d+`)

// locate puts the names that the caller knows in place of the program's positions.
func (f *Function) locate(err error) error {
	return &retold{argumentNumber.ReplaceAllStringFunc(err.Error(), func(match string) string {
		if match == "run" {
			return f.export.Name
		}
		if i, err := strconv.Atoi(match[len("argument "):]); err == nil && i < len(f.paths) {
			return f.paths[i]
		}
		return match
	}), err}
}
