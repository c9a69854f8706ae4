package pjrt_test

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"goarray/goarray/dtype"
	"goarray/pjrt"
)

// TestFFIMatchesItsHeader takes the header from the jaxlib that lies beside the plugin.
func TestFFIMatchesItsHeader(t *testing.T) {
	path := filepath.Join(cpuPath(t), "../../../jaxlib/include/xla/ffi/api/c_api.h")
	text, err := os.ReadFile(path)
	require.NoError(t, err, "the tests need jaxlib")
	// FFI 0.5 renamed these.
	text = []byte(strings.NewReplacer("InvokeContext_Get", "ExecutionContext_Get", "GetDetails", "GetMessage",
		"InternalExtension", "Extension_Base", "internal_extension", "extension_base").Replace(string(text)))
	t.Setenv("CC", cmp.Or(os.Getenv("CC"), "cc")+" -include "+writeFile(t, text, t.TempDir(), "c_api.h"))

	claims := map[string]int64{"PJRT_Extension_Type_FFI": pjrt.FFIExtensionType}
	claimFields(claims, "PJRT_Chunk", pjrt.Chunk, 0)
	for name, mirror := range pjrt.MirroredFFI {
		claimFields(claims, "XLA_FFI_"+name, mirror, 0)
	}
	for name, value := range pjrt.ConstantsFFI {
		claims["XLA_FFI_"+name] = int64(value)
	}
	spelling := strings.NewReplacer("bool", "PRED", "bfloat", "BF", "float", "F", "uint", "U", "int", "S", "complex", "C", "_", "")
	for d := range dtype.All() {
		claims["XLA_FFI_DataType_"+strings.ToUpper(spelling.Replace(d.String()))] = int64(slices.Index(pjrt.FrameTypes[:], pjrt.ElementType(d)))
	}
	requireHeaderAgrees(t, claims)
}
