package facade

import (
	"slices"

	"goarray/goarray"
	"goarray/pybind/internal/bridge"
)

func executableOf(executable int64) *goarray.Executable {
	return bridge.Get[*goarray.Executable](executable)
}

// Compile compiles the program in a blob.
func Compile(client, blob int64, request string) int64 {
	return handle(func() (any, error) {
		c := clientOf(client)
		return c.Compile(bridge.Context, blobOf(blob), compileOptions(c, request))
	})
}

// compileOptions reads a request, in which any devices are those of c.
func compileOptions(c *goarray.Client, request string) goarray.CompileOptions {
	r := decode[struct {
		goarray.CompileOptions
		Places []int
		Typed  map[string]option
	}](request)
	r.Devices, r.Overrides = devicesAt(c, r.Places), options(r.Typed)
	return r.CompileOptions
}

// Serialize returns a blob that Deserialize reads.
func Serialize(executable int64) int64 {
	return handle(func() (any, error) { return executableOf(executable).Serialize() })
}

// SerializedPlatform returns the platform that the executable in a blob is for.
func SerializedPlatform(blob int64) string {
	return reply(func() (any, error) { return goarray.SerializedPlatform(blobOf(blob)) })
}

// Deserialize loads the executable in a blob.
func Deserialize(client, blob int64, devices string) int64 {
	return handle(func() (any, error) {
		c := clientOf(client)
		return c.Deserialize(bridge.Context, blobOf(blob), devicesAt(c, decode[[]int](devices))...)
	})
}

// DescribeExecutable returns an executable's name, devices and signature.
func DescribeExecutable(executable int64) string {
	return reply(func() (any, error) {
		e := executableOf(executable)
		devices := e.Devices()
		port := func(p goarray.Port) any {
			facts := map[string]any{
				"dtype": p.DType, "shape": append([]int64{}, p.Shape...), "donated": p.Donated,
				"tiling": p.Sharding.Tiling().String(), "memory_kind": p.Sharding.MemoryKind(), "layout": p.Layout,
			}
			if p.Sharding.NumDevices() < len(devices) {
				facts["only"] = p.Sharding.Devices()[0].ID()
			}
			return facts
		}
		replicas, partitions := e.Counts()
		return map[string]any{
			"name": e.Name(), "devices": listOf(devices, (*goarray.Device).ID), "counts": []int{replicas, partitions},
			"parameters": listOf(e.Parameters(), port), "results": listOf(e.Results(), port),
		}, nil
	})
}

// DeleteExecutable deletes an executable.
func DeleteExecutable(executable int64) bool {
	return do(func() { executableOf(executable).Delete() })
}

// NewProgram makes what the extension's Caller runs. outputs is null, or gives
// the shape and placement of each result.
func NewProgram(executable int64, outputs string) int64 {
	type output struct {
		Shape     []int64
		Placement int64
		Committed bool
	}
	return handle(func() (any, error) {
		e := executableOf(executable)
		return &bridge.Program{
			Starter: e,
			Dynamic: slices.ContainsFunc(e.Results(), func(p goarray.Port) bool { return p.Dynamic }),
			Outputs: listOf(decode[[]output](outputs), func(o output) bridge.Output {
				return bridge.Output{Shape: o.Shape, To: placementOf(o.Placement, o.Committed)}
			}),
		}, nil
	})
}

// WaitCompletion waits for the end of a run.
func WaitCompletion(completion int64) bool {
	return act(func() error { return bridge.Get[goarray.Completion](completion).Wait(bridge.Context) })
}
