package facade

import (
	"encoding/hex"

	"goarray/pybind/internal/bridge"
)

// Fingerprint returns an executable's fingerprint in hexadecimal.
func Fingerprint(executable int64) string {
	return reply(func() (any, error) {
		sum, err := executableOf(executable).Fingerprint()
		return hex.EncodeToString(sum[:]), err
	})
}

// CodeSize returns the size of an executable's machine code.
func CodeSize(executable int64) int64 {
	return bridge.Protect(func() (int64, error) { return executableOf(executable).CodeSize() })
}

// MemoryAnalysis returns the memory that a run needs.
func MemoryAnalysis(executable int64) string {
	return reply(func() (any, error) { return executableOf(executable).MemoryAnalysis() })
}

// CostAnalysis returns the compiler's estimates.
func CostAnalysis(executable int64) string {
	return reply(func() (any, error) {
		costs, err := executableOf(executable).CostAnalysis()
		return typedValues(costs), err
	})
}

// OutputMemoryKinds returns the kind of memory of each result.
func OutputMemoryKinds(executable int64) string {
	return reply(func() (any, error) { return executableOf(executable).OutputMemoryKinds() })
}

// OptimizedProgram returns a blob with the compiled HLO module.
func OptimizedProgram(executable int64) int64 {
	return handle(func() (any, error) { return executableOf(executable).OptimizedProgram() })
}

// OptimizedText lists the compiled HLO module.
func OptimizedText(executable int64) string {
	return reply(func() (any, error) { return executableOf(executable).OptimizedText() })
}

// WaitForDevices waits until an executable's devices have no call.
func WaitForDevices(executable int64) bool {
	return act(func() error { return executableOf(executable).WaitForDevices(bridge.Context) })
}

// ExecutableIsDeleted reports whether an executable was deleted or its client closed.
func ExecutableIsDeleted(executable int64) bool {
	return bridge.Protect(func() (bool, error) { return executableOf(executable).IsDeleted(), nil })
}
