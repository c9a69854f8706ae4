package facade

import (
	"encoding/hex"
	"time"

	"goarray/goarray/computation"
	"goarray/pybind/internal/bridge"
)

// In this file and computation_data.go, all text is JSON, so that it may hold any character.

func computationClientOf(client int64) *computation.Client {
	return bridge.Get[*computation.Client](client)
}

// ownedComputation is deleted with its handle.
type ownedComputation struct{ *computation.Computation }

func (p ownedComputation) Release() { p.Delete() }

func computationOf(p int64) *computation.Computation {
	return bridge.Get[ownedComputation](p).Computation
}

// ComputationPlatform returns the platform that PJRT_DEVICE names.
func ComputationPlatform() string {
	return reply(func() (any, error) { return computation.PlatformFromEnvironment(), nil })
}

// NewComputationClient makes a computation client on a runtime client.
func NewComputationClient(client int64, replicaTimeout float64) int64 {
	return handle(func() (any, error) {
		o := computation.Options{ReplicaTimeout: time.Duration(replicaTimeout * float64(time.Second))}
		return computation.New(clientOf(client), o)
	})
}

// ComputationDevices returns the names of a client's devices, by their roles.
func ComputationDevices(client int64) string {
	return reply(func() (any, error) {
		c := computationClientOf(client)
		return map[string]any{
			"default": c.DefaultDevice(), "local": c.LocalDevices(), "all": c.AllDevices(),
			"replication": append([]string{}, c.ReplicationDevices()...),
		}, nil
	})
}

// ComputationDeviceID returns the runtime's id for a named device.
func ComputationDeviceID(client int64, device string) int64 {
	return bridge.Protect(func() (int64, error) {
		d, err := computationClientOf(client).Device(decode[string](device))
		if err != nil {
			return 0, err
		}
		return int64(d.ID()), nil
	})
}

// ComputationDeviceKind returns a device's model.
func ComputationDeviceKind(client int64, device string) string {
	return reply(func() (any, error) { return computationClientOf(client).DeviceKind(decode[string](device)) })
}

// ComputationDeviceAttributes returns what the plugin says of a device.
func ComputationDeviceAttributes(client int64, device string) string {
	return reply(func() (any, error) {
		attributes, err := computationClientOf(client).DeviceAttributes(decode[string](device))
		return typedValues(attributes), err
	})
}

// ComputationMemoryInfo returns a device's use of memory.
func ComputationMemoryInfo(client int64, device string) string {
	return reply(func() (any, error) { return computationClientOf(client).MemoryInfo(decode[string](device)) })
}

// SetReplicationDevices sets the default devices of a replicated program.
func SetReplicationDevices(client int64, devices string) bool {
	return act(func() error { return computationClientOf(client).SetReplicationDevices(decode[[]string](devices)) })
}

// WaitDeviceOps waits for the operations of some devices.
func WaitDeviceOps(client int64, devices string) bool {
	return act(func() error {
		return computationClientOf(client).WaitDeviceOps(bridge.Context, decode[[]string](devices)...)
	})
}

// SetComputationOptions replaces a client's custom compile options.
func SetComputationOptions(client int64, typed string) bool {
	return do(func() { computationClientOf(client).SetCompileOptions(options(decode[map[string]option](typed))) })
}

// ComputationEnvironmentHash returns that hash in hexadecimal.
func ComputationEnvironmentHash(client int64) string {
	return reply(func() (any, error) {
		sum := computationClientOf(client).EnvironmentHash()
		return hex.EncodeToString(sum[:]), nil
	})
}

// CompileComputations compiles a batch, and returns a handle for each.
func CompileComputations(client int64, instances string) string {
	type instance struct {
		computation.Instance
		Blob  int64
		Typed map[string]option
	}
	return reply(func() (any, error) {
		made, err := computationClientOf(client).Compile(bridge.Context, listOf(decode[[]instance](instances), func(i instance) computation.Instance {
			i.Program, i.Options = blobOf(i.Blob), options(i.Typed)
			return i.Instance
		})...)
		return listOf(made, func(p *computation.Computation) int64 { return bridge.NewHandle(ownedComputation{p}) }), err
	})
}

// DeserializeComputation loads the computation in a blob.
func DeserializeComputation(client, blob int64, devices string) int64 {
	return handle(func() (any, error) {
		p, err := computationClientOf(client).Deserialize(bridge.Context, blobOf(blob), decode[[]string](devices)...)
		return ownedComputation{p}, err
	})
}

// ComputationPlaces returns the names of a computation's devices.
func ComputationPlaces(p int64) string {
	return reply(func() (any, error) { return computationOf(p).Devices(), nil })
}

// ComputationExecutable returns a computation's executable. Releasing the handle deletes
// that, so it is asked for once, and kept as long as the computation.
func ComputationExecutable(p int64) int64 {
	return handle(func() (any, error) { return computationOf(p).Executable(), nil })
}

// DeleteComputation deletes a computation.
func DeleteComputation(p int64) bool {
	return do(func() { computationOf(p).Delete() })
}

// ComputationMetrics returns a client's counters, metrics and report.
func ComputationMetrics(client int64) string {
	return reply(func() (any, error) {
		m := computationClientOf(client).Metrics()
		return map[string]any{"counters": m.Counters(), "metrics": m.Snapshot(), "report": m.Report()}, nil
	})
}

// AddComputationCounter adds to a counter.
func AddComputationCounter(client int64, name string, n int64) bool {
	return do(func() { computationClientOf(client).Metrics().Add(decode[string](name), n) })
}

// AddComputationSample adds a value to a metric.
func AddComputationSample(client int64, name, unit string, value float64) bool {
	return act(func() error {
		return computationClientOf(client).Metrics().AddSample(decode[string](name), decode[computation.Unit](unit), value)
	})
}

// ResetComputationMetrics forgets all counters and metrics.
func ResetComputationMetrics(client int64) bool {
	return do(func() { computationClientOf(client).Metrics().Reset() })
}

// StartComputationTrace starts recording spans.
func StartComputationTrace(client int64) bool {
	return act(func() error { return computationClientOf(client).StartTrace() })
}

// StopComputationTrace writes the spans to the path in a blob.
func StopComputationTrace(client, path int64) bool {
	return act(func() error { return computationClientOf(client).StopTrace(pathOf(path)) })
}

// BeginComputationSpan starts a span, which a metric may time too.
func BeginComputationSpan(client int64, name string, timed bool) int64 {
	return handle(func() (any, error) {
		c := computationClientOf(client)
		if timed {
			return c.Timed(decode[string](name)), nil
		}
		end := c.Span(decode[string](name))
		return func() error {
			end()
			return nil
		}, nil
	})
}

// EndComputationSpan ends a span.
func EndComputationSpan(span int64) bool {
	return act(func() error { return bridge.Get[func() error](span)() })
}
