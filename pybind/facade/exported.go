package facade

import (
	"fmt"

	"goarray/goarray"
	"goarray/goarray/exported"
	"goarray/pybind/internal/bridge"
)

func exportOf(export int64) *exported.Export { return bridge.Get[*exported.Export](export) }

// IsExport tells an export in a blob from a bare program.
func IsExport(blob int64) bool {
	return bridge.Protect(func() (bool, error) { return exported.Is(blobOf(blob)), nil })
}

// CheckExportStart refuses the first bytes of a file that cannot be an export.
func CheckExportStart(origin string, blob int64) bool {
	return checkStart(origin, blob, exported.CheckStart)
}

// ReadExport reads the export in a blob, or in the file whose path that is.
func ReadExport(op string, blob int64, isPath bool) int64 {
	return handle(func() (e any, err error) {
		if isPath {
			e, err = exported.ReadFile(pathOf(blob))
		} else {
			e, err = exported.Read(blobOf(blob))
		}
		if err != nil {
			return nil, fmt.Errorf("%s: %w", op, err)
		}
		return e, nil
	})
}

// DescribeExport returns all of an export but its module.
func DescribeExport(export int64) string {
	return reply(func() (any, error) {
		e := *exportOf(export)
		e.Module = nil
		return struct {
			exported.Export
			Variables []string
		}{e, e.Variables()}, nil
	})
}

// SummarizeProgram describes an export's module, or the program in a blob.
func SummarizeProgram(source int64) string {
	return reply(func() (any, error) {
		if e, ok := bridge.Get[any](source).(*exported.Export); ok {
			return exported.Summarize(e.Module)
		}
		return exported.Summarize(blobOf(source))
	})
}

func exportOptions(c *goarray.Client, request string) exported.Options {
	r := decode[struct {
		Devices     []int
		Overrides   map[string]option
		Buckets     map[string][]int64
		MaxPrograms int
	}](request)
	return exported.Options{Devices: devicesAt(c, r.Devices), Overrides: options(r.Overrides), Buckets: r.Buckets, MaxPrograms: r.MaxPrograms}
}

// CompileExport compiles an export, and returns its function.
func CompileExport(client, export int64, request string) int64 {
	return handle(func() (any, error) {
		c := clientOf(client)
		f, err := exportOf(export).Compile(bridge.Context, c, exportOptions(c, request))
		if err != nil {
			return nil, fmt.Errorf("load_exported: %w", err)
		}
		return f, nil
	})
}

func functionOf(function int64) *exported.Function { return bridge.Get[*exported.Function](function) }

// FunctionExecutable returns a function's program. Releasing either handle deletes it.
func FunctionExecutable(function int64) int64 {
	return handle(func() (any, error) { return functionOf(function).Executable(), nil })
}

// FunctionProgram makes what the extension's Caller runs.
func FunctionProgram(function int64) int64 {
	return handle(func() (any, error) {
		f := functionOf(function)
		return &bridge.Program{Starter: f, Dynamic: f.Executable() == nil}, nil
	})
}

// DescribeFunction returns what binding and specializing change of an export, and which inputs are donated.
func DescribeFunction(function int64) string {
	return reply(func() (any, error) {
		f := functionOf(function)
		e, donated := f.Export(), listOf(f.Parameters(), func(p goarray.Port) bool { return p.Donated })
		return map[string]any{"Inputs": e.Inputs, "Outputs": e.Outputs, "Variables": e.Variables(), "Donated": donated}, nil
	})
}

// SpecializeFunction returns a function for the sizes in the request.
func SpecializeFunction(function int64, request string) int64 {
	return handle(func() (any, error) {
		return functionOf(function).Specialize(bridge.Context, decode[exported.Sizes](request))
	})
}

// DescribeSharding returns an array's tiling and memory kind, and the id of its device if it has only one.
func DescribeSharding(array int64) string {
	return reply(func() (any, error) {
		s := bridge.Get[*goarray.Array](array).Sharding()
		var only any
		if s.NumDevices() == 1 {
			only = s.Devices()[0].ID()
		}
		return []any{s.Tiling().String(), s.MemoryKind(), only}, nil
	})
}

// FixExportSizes returns a blob with the export in another, for the sizes in the request.
func FixExportSizes(blob int64, request string) int64 {
	return handle(func() (any, error) { return exported.FixSizes(blobOf(blob), decode[exported.Sizes](request)) })
}

// FunctionCallee returns a function for inputs of the types in the request, as BuilderCall takes it.
func FunctionCallee(function int64, request string) int64 {
	return handle(func() (any, error) {
		made, err := functionOf(function).Callee(bridge.Context, decode[[]goarray.ArrayType](request)...)
		return callee{made}, err
	})
}

type callee struct{ *exported.Callee }

func (c callee) Delete() {
	for _, w := range c.Weights {
		w.Delete()
	}
}

// DescribeCallee returns the dtype and the value of each scalar that it takes first, and the number of its weights.
func DescribeCallee(of int64) string {
	return reply(func() (any, error) {
		c := bridge.Get[callee](of)
		return []any{listOf(c.Before, func(h *goarray.Host) any { return []any{h.DType, h.Data[0]} }), len(c.Weights)}, nil
	})
}

// CalleeWeight returns a clone of one.
func CalleeWeight(of int64, i int64) int64 {
	return handle(func() (any, error) { return bridge.Get[callee](of).Weights[i].Clone() })
}

// DeleteFunction deletes a function.
func DeleteFunction(function int64) bool {
	return act(func() error {
		functionOf(function).Delete()
		return nil
	})
}
