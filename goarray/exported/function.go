package exported

import (
	"context"
	"errors"
	"slices"
	"strings"

	"goarray/goarray"
	"goarray/goarray/internal/fault"
	"goarray/goarray/internal/reclaim"
)

// Function is a compiled export. It is safe for concurrent use.
type Function struct {
	source
	export     *Export
	executable *goarray.Executable
	index      *goarray.Array   // the platform's, if the program takes one
	weights    []*goarray.Array // what is left of the arguments that are bound
	kept       []int            // for the first of those, which are arguments as they were given, their places among the used ones
	prefix     []goarray.Value  // the index, fresh tokens and the weights
	leaves     []Leaf           // what each parameter stands for
	effects    *effects
	family     *family // in the place of all from executable on, if there are symbolic sizes
}

// Keywords, as the last argument of Call, holds the keyword arguments.
type Keywords map[string]any

// Export describes the function. That of a bound one has only the remaining arguments, and no Module.
func (f *Function) Export() *Export { return f.export }

// Executable returns the program. It takes the platform's index if the export has
// several, a token for each ordered effect, what [Function.Bind] has kept, and the inputs that
// are used. It returns the tokens, and then the outputs. With symbolic sizes it is nil: see [Function.Specialize].
func (f *Function) Executable() *goarray.Executable { return f.executable }

// Parameters tells, for each of the export's Inputs, where the program takes it
// and whether it is donated. An unused one has no Sharding, and with symbolic sizes none has.
func (f *Function) Parameters() []goarray.Port {
	var used []goarray.Port
	if f.family == nil {
		used = f.executable.Parameters()[len(f.prefix):]
	}
	ports := make([]goarray.Port, len(f.export.Inputs))
	for i, in := range f.export.Inputs {
		if ports[i] = (goarray.Port{DType: in.DType, Shape: slices.Clone(in.Shape)}); f.family != nil {
			ports[i].Donated = f.family.donated[len(f.family.donated)-len(ports)+i]
		} else if !in.Unused {
			ports[i], used = used[0], used[1:]
		}
	}
	return ports
}

// Delete frees the program once its running calls have ended. Deleting twice is harmless.
func (f *Function) Delete() {
	defer reclaim.Note(int64(len(f.code)))
	if f.family != nil {
		f.family.delete()
	}
	if f.executable == nil {
		return
	}
	f.executable.Delete()
	if f.effects != nil {
		f.effects.close()
	}
	deleteAll(f.weights)
	if f.index != nil {
		f.index.Delete()
	}
}

func (f *Function) isDeleted() bool {
	if y := f.family; y != nil {
		y.mu.Lock()
		defer y.mu.Unlock()
		return y.members == nil
	}
	return f.executable != nil && f.executable.IsDeleted()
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
		return nil, fault.Mistyped("%s: got %d positional arguments; it was exported with %d", e.Name, len(args), len(e.Arguments.Children))
	}
	root := "args"
	leaves, wrong := e.Arguments.flatten(args, make([]goarray.Value, 0, len(e.Inputs)))
	if wrong == nil {
		root = "kwargs"
		leaves, wrong = e.Keywords.flatten(keywords, leaves)
	}
	if wrong != nil {
		return nil, fault.Mistyped("%s: %s%s is %s; want %s", e.Name, root, wrong.path, wrong.got, wrong.want)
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
	results, _, err := f.Start(ctx, inputs...)
	return results, err
}

// Start is Run, and also returns the run's completion, which reports a failure
// even when there is no result to carry it.
func (f *Function) Start(ctx context.Context, inputs ...goarray.Value) ([]*goarray.Array, goarray.Completion, error) {
	if f.family != nil {
		return f.family.start(ctx, inputs)
	}
	args, err := f.arguments(inputs)
	if err != nil {
		return nil, goarray.Completion{}, err
	}
	effects := len(f.export.OrderedEffects)
	var waited []*goarray.Array
	if effects > 0 {
		waited = f.effects.take()
		for i, token := range waited {
			args[f.export.hidden()-effects+i] = token
		}
	}
	if f.export.Devices > 1 {
		ctx = goarray.WithResharding(ctx)
	}
	results, ran, err := f.executable.Start(ctx, args...)
	if err != nil {
		if waited != nil {
			f.effects.keep(waited)
		}
		return nil, ran, f.locate(err)
	}
	if effects > 0 {
		deleteAll(waited)
		f.effects.keep(results[:effects])
	}
	return results[effects:], ran, nil
}

func (f *Function) arguments(inputs []goarray.Value) ([]goarray.Value, error) {
	e := f.export
	if err := e.checkCount(inputs); err != nil {
		return nil, err
	}
	if len(f.prefix) == 0 && len(inputs) == len(f.leaves) {
		return inputs, nil
	}
	args := append(make([]goarray.Value, 0, len(f.leaves)), f.prefix...)
	for i, value := range inputs {
		if !e.Inputs[i].Unused {
			args = append(args, value)
		} else if _, err := e.checkInput(i, value); err != nil {
			return nil, err
		}
	}
	return args, nil
}

func (e *Export) checkCount(inputs []goarray.Value) error {
	if len(inputs) != len(e.Inputs) {
		return fault.Mistyped("%s: got %d arrays; it was exported with %d", e.Name, len(inputs), len(e.Inputs))
	}
	return nil
}

// checkInput refuses a value of another type than the i-th input, and returns its shape. It may be nil if that is
// unused. Any size passes for a symbolic one.
func (e *Export) checkInput(i int, value goarray.Value) ([]int64, error) {
	in := &e.Inputs[i]
	d, shape := in.DType, in.Shape
	if a, _ := value.(*goarray.Array); a != nil {
		d, shape = a.DType(), a.Shape()
	} else if h, _ := value.(*goarray.Host); h != nil {
		d, shape = h.DType, h.Shape
	} else if !in.Unused {
		return nil, fault.Mistyped("%s: %s: got nil; the program takes %s", e.Name, in.Path, in)
	}
	if d != in.DType || !in.fits(shape) {
		return nil, fault.Mistyped("%s: %s: got %s; the program takes %s%s", e.Name, in.Path, Leaf{DType: d, Shape: shape}, in, in.hint())
	}
	return shape, nil
}

// shapesOf is checkInput for all.
func (e *Export) shapesOf(inputs []goarray.Value) ([][]int64, error) {
	shapes, err := make([][]int64, len(inputs)), e.checkCount(inputs)
	for i := 0; i < len(inputs) && err == nil; i++ {
		shapes[i], err = e.checkInput(i, inputs[i])
	}
	return shapes, err
}

func deleteAll(arrays []*goarray.Array) {
	for _, a := range arrays {
		a.Delete()
	}
}

// locate tells a run's error with the names that the caller knows.
func (f *Function) locate(err error) error {
	text := err.Error()
	if wrong, ok := errors.AsType[*goarray.ArgumentError](err); ok && strings.HasPrefix(text, wrong.Error()) { // and not a handler's own
		named := wrong.Describe(f.export.Name, func(i int) string { return f.leaves[i].Path })
		if errors.Is(wrong, goarray.ErrType) {
			named += f.leaves[wrong.Index].hint()
		}
		text = named + text[len(wrong.Error()):]
	} else if rest, ok := strings.CutPrefix(text, "run:"); ok {
		text = f.export.Name + ":" + rest
	}
	return &fault.Refusal{Kind: err, Cause: errors.New(text)}
}

// hint ends a message about the type that an input must have.
func (l Leaf) hint() string {
	if strings.HasPrefix(l.Extended, "key") {
		return ", the data of a " + l.Extended + " as jax.random.key_data gives it"
	}
	return ""
}
