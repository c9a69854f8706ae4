package facade

import (
	"context"

	"goarray/goarray"
	"goarray/goarray/exported"
	"goarray/pybind/internal/bridge"
)

// binder stands in for a program, so that the extension's Caller converts the arguments as it does
// for a call. It has no results, and keeps the bound function instead.
type binder struct {
	trees []*exported.Tree // of the arguments
	bind  func(ctx context.Context, args ...any) (*exported.Function, error)
	made  *exported.Function
}

func (b *binder) Start(ctx context.Context, leaves ...goarray.Value) (_ []*goarray.Array, _ goarray.Completion, err error) {
	b.made, err = b.bind(ctx, nest(&exported.Tree{Kind: exported.Tuple, Children: b.trees}, &leaves).([]any)...)
	return nil, goarray.Completion{}, err
}

// nest takes the leaves of a tree from the start of a list.
func nest(t *exported.Tree, leaves *[]goarray.Value) any {
	switch t.Kind {
	case exported.None:
		return nil
	case exported.Array:
		leaf := (*leaves)[0]
		*leaves = (*leaves)[1:]
		return leaf
	}
	listed, named := []any{}, map[string]any{}
	for _, child := range t.Children {
		listed = append(listed, nest(child, leaves))
	}
	if t.Kind != exported.Dict && t.Keys == nil {
		return listed
	}
	for i, key := range t.Keys {
		named[key] = listed[i]
	}
	return named
}

// NewBinder makes a program for one Caller, whose call binds so many of a function's positional arguments.
func NewBinder(function int64, count int64) int64 {
	return handle(func() (any, error) {
		f := functionOf(function)
		return &bridge.Program{Starter: &binder{trees: f.Export().Arguments.Children[:count], bind: f.Bind}}, nil
	})
}

// NewLoadingBinder is NewBinder for an export, with the request of CompileExport.
func NewLoadingBinder(client, export int64, request string, count int64) int64 {
	return handle(func() (any, error) {
		e, c := exportOf(export), clientOf(client)
		o := exportOptions(c, request)
		return &bridge.Program{Starter: &binder{trees: e.Arguments.Children[:count], bind: func(ctx context.Context, args ...any) (*exported.Function, error) {
			o.Bind = args
			return e.Compile(ctx, c, o)
		}}}, nil
	})
}

// BoundFunction returns what the call of a binder made.
func BoundFunction(program int64) int64 {
	return handle(func() (any, error) { return bridge.Get[*bridge.Program](program).Starter.(*binder).made, nil })
}
