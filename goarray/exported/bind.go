package exported

import (
	"context"

	"goarray/goarray"
	"goarray/goarray/internal/fault"
	"goarray/goarray/internal/lists"
)

// Bind returns the function of the remaining arguments, when the first positional ones are these,
// nested as for [Function.Call]. It computes now all that depends on them alone, and keeps only what
// its calls read. The arguments and f stay as they are, and may be deleted. The caller deletes the result.
func (f *Function) Bind(ctx context.Context, args ...any) (*Function, error) {
	e := f.export
	if f.isDeleted() {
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
	for i, value := range inputs {
		if _, err := e.checkInput(i, value); err != nil {
			return nil, err
		}
	}
	if f.family != nil {
		return f.family.bind(ctx, len(args), inputs)
	}
	return f.bindLeaves(ctx, len(args), inputs)
}

// without describes what is left when so many positional arguments, with so many leaves, are bound.
func (e *Export) without(arguments, leaves int) *Export {
	rest := *e
	rest.Inputs, rest.Arguments, rest.Module = e.Inputs[leaves:], &Tree{Kind: Tuple, Children: e.Arguments.Children[arguments:]}, nil
	return &rest
}

func (e *Export) errDonated(in Leaf) error {
	return fault.Invalid("%s: bind: %s is donated, so a call would use it up; bind only the arguments before it", e.Name, in.Path)
}

// bindLeaves binds so many positional arguments of a function with fixed sizes.
func (f *Function) bindLeaves(ctx context.Context, arguments int, inputs []goarray.Value) (*Function, error) {
	e := f.export
	donated, err := e.donated(f.code, len(f.weights))
	if err != nil {
		return nil, err
	}
	var used []goarray.Value
	for i, value := range inputs {
		if donated[i] {
			return nil, e.errDonated(e.Inputs[i])
		} else if !e.Inputs[i].Unused {
			used = append(used, value)
		}
	}
	bound := &Function{export: e.without(arguments, len(inputs)), source: f.source}
	if err := bound.takeOver(ctx, f, used); err != nil {
		bound.Delete()
		return nil, err
	}
	return bound, nil
}

// takeOver compiles what is left of a function when its first inputs are bound.
func (f *Function) takeOver(ctx context.Context, from *Function, values []goarray.Value) error {
	first := from.export.hidden() + len(from.weights)
	stages, err := f.client.Stage(ctx, f.code, first, first+len(values), f.options)
	if err != nil {
		return from.export.explainSkew(f.client, f.code, err)
	}
	if stages == nil {
		for i := range values {
			f.kept = append(f.kept, i)
		}
	} else {
		f.kept = stages.Kept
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

// clone returns the same function, with a lifetime of its own.
func (f *Function) clone(ctx context.Context) (*Function, error) {
	made := &Function{export: f.export, source: f.source}
	err := made.copyExecutable(ctx, f.executable)
	if err == nil {
		made.weights, err = cloneAll(f.weights)
	}
	if err == nil {
		err = made.connect(ctx)
	}
	if err != nil {
		made.Delete()
		return nil, err
	}
	return made, nil
}

func asValues(arrays []*goarray.Array) []goarray.Value {
	return lists.Map(arrays, func(a *goarray.Array) goarray.Value { return a })
}
