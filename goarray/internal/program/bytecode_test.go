package program

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"goarray/goarray/dtype"
)

func TestBytecodeOfEveryElementType(t *testing.T) {
	var want []Type
	for d := range dtype.All() {
		if want = append(want, array(d, 2)); d == dtype.Token {
			want[len(want)-1].Shape = nil
		}
	}
	for _, name := range []string{"types.mlirbc", "types.vhlo"} {
		code := fixture(t, newerJAX+name)
		assert.Equal(t, want, read(t, code).Parameters)
		assert.Equal(t, want, read(t, lower(t, code, cpuPlugin)).Parameters)
	}
	assert.Contains(t, string(lower(t, fixture(t, newerJAX+"types.mlirbc"), cpuPlugin)), "f8E4M3FN\x00")
}

func TestOldContainers(t *testing.T) {
	for _, v := range []Version{{0, 9, 0}, {0, 10, 0}, {0, 12, 0}, {0, 14, 0}} {
		code, vector := fixture(t, newerJAX+"old-"+v.String()+".vhlo"), array(dtype.Float32, 4)
		assert.Equal(t, &Program{
			Format: Bytecode, Code: code, Name: "old", Version: v, Replicas: 2,
			Parameters: []Type{vector, vector}, Results: []Type{vector}, Donated: []bool{false, true},
		}, read(t, code))
	}
}

func TestUnsupportedBytecodeSignatures(t *testing.T) {
	for name, spelling := range map[string]string{"bounded": "tensor<?xf32", "tuple": "tuple<tensor<4xf32>>", "float6": "tensor<2xf6E2M3FN>"} {
		for _, suffix := range []string{".mlirbc", ".vhlo"} {
			_, err := Read(fixture(t, newerJAX+name+suffix))
			assertRefused(t, err, ErrUnsupported, "parameter 1", spelling)
		}
	}
}
