package facade

import (
	"errors"
	"fmt"
	"sync"

	"goarray/goarray"
	"goarray/goarray/stablehlo"
	"goarray/pybind/internal/bridge"
)

// builder is a function being written. Python names its regions and values by
// their places in these lists; region 0 is the function's body.
type builder struct {
	sync.Mutex
	regions []*stablehlo.Region
	values  []stablehlo.Value
}

// attribute says which of the package's constructors to call. One member besides
// Name is set, and Kind goes with Enum or Fields.
type attribute struct {
	Name, Kind string
	Text, Enum *string
	Bytes      *[]byte
	Int        *int64
	Bool       *bool
	Ints       *[]int64
	Fields     *[]stablehlo.Field
}

func (a attribute) make() stablehlo.Attribute {
	switch {
	case a.Enum != nil:
		return stablehlo.Enum(a.Name, a.Kind, *a.Enum)
	case a.Bytes != nil:
		return stablehlo.String(a.Name, string(*a.Bytes))
	case a.Int != nil:
		return stablehlo.Int(a.Name, *a.Int)
	case a.Bool != nil:
		return stablehlo.Bool(a.Name, *a.Bool)
	case a.Ints != nil:
		return stablehlo.Ints(a.Name, *a.Ints...)
	case a.Fields != nil:
		return stablehlo.Struct(a.Name, a.Kind, *a.Fields...)
	}
	return stablehlo.Attribute{Name: a.Name, Text: *a.Text}
}

// building runs body with the builder locked, and gives its refusals the runtime's kinds.
func building(handle int64, body func(*builder) (any, error)) string {
	return reply(func() (any, error) {
		b := bridge.Get[*builder](handle)
		b.Lock()
		defer b.Unlock()
		answer, err := body(b)
		switch {
		case err == nil:
			return answer, nil
		case errors.Is(err, stablehlo.ErrType):
			return nil, fmt.Errorf("%w%.0w", err, goarray.ErrType)
		}
		return nil, fmt.Errorf("%w%.0w", err, goarray.ErrInvalid)
	})
}

func (b *builder) keep(v stablehlo.Value) any {
	b.values = append(b.values, v)
	return []any{len(b.values) - 1, v.Type.DType, append([]int64{}, v.Type.Shape...)}
}

// NewBuilder starts a function.
func NewBuilder() int64 {
	return handle(func() (any, error) { return &builder{regions: []*stablehlo.Region{stablehlo.NewFunction()}}, nil })
}

// BuilderRegion returns the number of a new region inside another.
func BuilderRegion(handle int64, parent int64) string {
	return building(handle, func(b *builder) (any, error) {
		b.regions = append(b.regions, b.regions[parent].Nested())
		return len(b.regions) - 1, nil
	})
}

// BuilderParameter adds a parameter to a region, and returns its number, dtype and shape.
func BuilderParameter(handle int64, region int64, request string) string {
	return building(handle, func(b *builder) (any, error) {
		t := decode[stablehlo.Type](request)
		if err := t.Check(); err != nil {
			return nil, fmt.Errorf("parameter: %w", err)
		}
		return b.keep(b.regions[region].Parameter(t)), nil
	})
}

// BuilderOp builds an operation, and describes each result as BuilderParameter does.
func BuilderOp(handle int64, region int64, request string) string {
	return building(handle, func(b *builder) (any, error) {
		r := decode[struct {
			Name              string
			Operands, Regions []int
			Attributes        []attribute
			Results           []stablehlo.Type
			Location          stablehlo.Location
			Data              int64 // the blob of a constant
		}](request)
		op := stablehlo.Op{
			Name: r.Name, Results: r.Results, Location: r.Location, Attributes: listOf(r.Attributes, attribute.make),
			Operands: listOf(r.Operands, func(i int) stablehlo.Value { return b.values[i] }),
			Regions:  listOf(r.Regions, func(i int) *stablehlo.Region { return b.regions[i] }),
		}
		if r.Data != 0 {
			value, err := stablehlo.Dense(r.Results[0], blobOf(r.Data))
			if err != nil {
				return nil, err
			}
			op.Attributes = append(op.Attributes, value)
		}
		results, err := b.regions[region].Build(op)
		return listOf(results, b.keep), err
	})
}

// BuilderCall builds a call of an export, on the values that the request lists, and describes its results.
func BuilderCall(handle int64, region int64, of int64, request string) string {
	return building(handle, func(b *builder) (any, error) {
		operands := listOf(decode[[]int](request), func(i int) stablehlo.Value { return b.values[i] })
		results, err := b.regions[region].Call(bridge.Get[callee](of).Code, operands...)
		return listOf(results, b.keep), err
	})
}

// BuilderModule returns the program's text. It takes the attributes of each parameter,
// and each result with its attributes.
func BuilderModule(handle int64, request string) string {
	return building(handle, func(b *builder) (any, error) {
		r := decode[struct {
			Name       string
			Parameters [][]attribute
			Results    []struct {
				Value      int
				Attributes []attribute
			}
			Partitions int
		}](request)
		main := stablehlo.Main{Name: r.Name, Partitions: r.Partitions}
		for _, attributes := range r.Parameters {
			main.Parameters = append(main.Parameters, listOf(attributes, attribute.make))
		}
		for _, result := range r.Results {
			main.Results = append(main.Results, stablehlo.Result{Value: b.values[result.Value], Attributes: listOf(result.Attributes, attribute.make)})
		}
		return b.regions[0].Program(main)
	})
}
