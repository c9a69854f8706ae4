package exported

import (
	"context"
	"slices"

	"goarray/goarray"
	"goarray/goarray/internal/fault"
	"goarray/goarray/internal/lists"
)

// Bind returns the function of the remaining arguments, when the first positional ones are these,
// nested as for [Function.Call]. It computes now all that depends on them alone, and keeps only what
// its calls read. The arguments and f stay as they are, and may be deleted. The caller deletes the result.
func (f *Function) Bind(ctx context.Context, args ...any) (*Function, error) {
	e := f.export
	if f.executable != nil && f.executable.IsDeleted() {
		return nil, fault.Refuse(goarray.ErrDeleted, "%s: bind: the function has been deleted", e.Name)
	}
	if len(args) > len(e.Arguments.Children) {
		return nil, fault.Mistyped("%s: bind: got %d positional arguments; it takes %d", e.Name, len(args), len(e.Arguments.Children))
	}
	leading := Tree{Kind: Tuple, Children: e.Arguments.Children[:len(args)]}
	inputs, wrong := leading.flatten(args, nil)
	if wrong != nil {
		return nil, fault.Mistyped("%s: bind: args%s is %s; want %s", e.Name, wrong.path, wrong.got, wrong.want)
	}
	var used []goarray.Value
	for i, value := range inputs {
		if err := e.checkInput(i, value); err != nil {
			return nil, err
		} else if !e.Inputs[i].Unused {
			used = append(used, value)
		}
	}
	rest := *e
	rest.Inputs, rest.Arguments, rest.Module = e.Inputs[len(inputs):], &Tree{Kind: Tuple, Children: e.Arguments.Children[len(args):]}, nil
	bound := &Function{export: &rest, source: f.source}
	if err := bound.takeOver(ctx, f, used); err != nil {
		bound.Delete()
		return nil, err
	}
	return bound, nil
}

// takeOver compiles what is left of a function when its first inputs are bound.
func (f *Function) takeOver(ctx context.Context, from *Function, values []goarray.Value) error {
	first := from.export.hidden() + len(from.weights)
	if err := from.refuseDonated(first, len(values)); err != nil {
		return err
	}
	stages, err := f.client.Stage(ctx, f.code, first, first+len(values), f.options)
	if err != nil {
		return from.export.explainSkew(f.client, f.code, err)
	}
	if stages != nil {
		computed, err := f.runOnce(ctx, stages.Once, values)
		if err != nil {
			return err
		}
		defer deleteAll(computed)
		f.code, values = stages.Rest, append(lists.Pick(values, stages.Kept), asValues(computed)...)
	}
	if stages == nil && from.executable != nil {
		err = f.copyExecutable(ctx, from.executable)
	} else {
		err = f.compile(ctx)
	}
	if err != nil {
		return err
	}
	ports := f.executable.Parameters()[from.export.hidden():]
	for i, value := range append(asValues(from.weights), values...) {
		weight, err := goarray.Put(ctx, value, goarray.Uncommitted(ports[i].Sharding))
		if err != nil {
			return f.locate(err)
		}
		f.weights = append(f.weights, weight)
	}
	return f.connect(ctx)
}

// refuseDonated looks at so many of the program's parameters, which are the first inputs that it uses.
func (f *Function) refuseDonated(first, count int) error {
	summary, err := Summarize(f.code)
	if err != nil {
		return err
	}
	used := slices.DeleteFunc(slices.Clone(f.export.Inputs), func(in Leaf) bool { return in.Unused })
	if len(summary.Donated) != first+len(used) {
		return damaged("parameter", first+len(used), len(summary.Donated))
	}
	if i := slices.Index(summary.Donated[first:first+count], true); i >= 0 {
		return fault.Invalid("%s: bind: %s is donated, so a call would use it up; bind only the arguments before it", f.export.Name, used[i].Path)
	}
	return nil
}

// runOnce waits for the results, so that a failure is the caller's and not that of every later call.
func (f *Function) runOnce(ctx context.Context, code []byte, values []goarray.Value) ([]*goarray.Array, error) {
	once, err := f.client.Compile(ctx, code, f.options)
	if err != nil {
		return nil, err
	}
	defer once.Delete()
	var placed []*goarray.Array
	defer func() { deleteAll(placed) }()
	for i, port := range once.Parameters() {
		a, err := goarray.Put(ctx, values[i], port.Sharding)
		if err != nil {
			return nil, f.locate(err)
		}
		placed = append(placed, a)
	}
	results, ran, err := once.Start(ctx, asValues(placed)...)
	if err == nil {
		err = ran.Wait(ctx)
	}
	if err != nil {
		deleteAll(results)
		return nil, err
	}
	return results, nil
}

// copyExecutable gives f the code of another, with a lifetime of its own.
func (f *Function) copyExecutable(ctx context.Context, from *goarray.Executable) error {
	data, err := from.Serialize()
	if err == nil {
		f.executable, err = f.client.Deserialize(ctx, data, f.options.Devices...)
	}
	return err
}

func asValues(arrays []*goarray.Array) []goarray.Value {
	return lists.Map(arrays, func(a *goarray.Array) goarray.Value { return a })
}
