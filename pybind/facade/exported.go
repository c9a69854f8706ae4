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
		Devices   []int
		Overrides map[string]option
	}](request)
	return exported.Options{Devices: devicesAt(c, r.Devices), Overrides: options(r.Overrides)}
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
	return handle(func() (any, error) { return &bridge.Program{Starter: functionOf(function)}, nil })
}

// DeleteFunction deletes a function.
func DeleteFunction(function int64) bool {
	return act(func() error {
		functionOf(function).Delete()
		return nil
	})
}
