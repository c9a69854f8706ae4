package hlo

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
)

func testInstruction(id int64, opcode string) message {
	return message{}.bytes(1, []byte("i")).bytes(2, []byte(opcode)).bytes(3, arrayShape(minorToMajor(1, 0), 10, 10)).varint(35, id)
}

// fusedBody is a parameter, forty additions and a root.
func fusedBody(id int64, root message) message {
	body := message{}.bytes(2, testInstruction(id<<32, "parameter"))
	for i := range int64(40) {
		body = body.bytes(2, testInstruction(id<<32+i+1, "add"))
	}
	return body.bytes(2, root.varint(35, id<<32+41)).varint(5, id).varint(6, id<<32+41)
}

func executableWith(kinds []string, roots ...message) message {
	var module, entry message
	for i, root := range roots {
		module = module.bytes(3, fusedBody(int64(i+1), root))
		entry = entry.bytes(2, testInstruction(int64(i), "fusion").bytes(11, []byte(kinds[i])).varint(38, int64(i+1)))
	}
	module = module.bytes(3, entry.varint(5, 99))
	return message{}.bytes(1, message{}.bytes(1, message{}.bytes(1, module)).bytes(8, []byte("code"))).bytes(2, []byte("options"))
}

func TestHollowDropsOnlyWhatNothingReads(t *testing.T) {
	plain := testInstruction(0, "negate")
	hollow := message(Hollow(executableWith(
		[]string{"kLoop", "kLoop", "kCustom", "kLoop", "kLoop", "kLoop"},
		plain, plain, plain, testInstruction(0, "dynamic-update-slice"), testInstruction(0, "reduce").varint(38, 7), testInstruction(0, "tuple"),
	)))
	var sizes []int
	computations := slices.Collect(hollow.child(1).child(1).child(1).children(3))
	for _, computation := range computations {
		sizes = append(sizes, len(slices.Collect(computation.children(2))))
	}
	require.Equal(t, []int{42, 2, 42, 42, 42, 42, 6}, sizes, "the first stays for its operations")
	root := slices.Collect(computations[1].children(2))[1]
	require.Equal(t, testInstruction(2<<32+41, "constant"), root)
	require.Equal(t, "code options", string(hollow.child(1).child(8))+" "+string(hollow.child(2)))
}

func TestHollowDeclinesWhereItSavesLittle(t *testing.T) {
	plain := testInstruction(0, "negate")
	two := executableWith([]string{"kLoop", "kLoop"}, plain, plain)
	require.NotNil(t, Hollow(two))
	require.Nil(t, Hollow(executableWith([]string{"kLoop"}, plain)))
	require.Nil(t, Hollow(slices.Clone(two).bytes(3, make([]byte, 1<<20))))
	for size := 0; size < len(two)/2; size += 17 {
		require.Nil(t, Hollow(two[:size]))
	}
}
