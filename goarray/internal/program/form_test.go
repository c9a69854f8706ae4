package program

import (
	"fmt"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"goarray/goarray/internal/ir"
	"goarray/goarray/internal/passes"
)

// describe has a line for each operation, with all that a pass could ask of it. It leaves out an
// attribute that is at its default, which only VHLO writes.
func describe(m *ir.Module) (lines []string) {
	numbers := map[*ir.Value]int{}
	for op := range m.File.Walk() {
		line := []any{op.Name, ir.TypesOf(op.Results)}
		for _, v := range op.Operands {
			if _, ok := numbers[v]; !ok {
				numbers[v] = len(numbers)
			}
			line = append(line, numbers[v], v.Index, v.Op == nil, v.Type)
		}
		for _, a := range slices.SortedFunc(slices.Values(op.Attributes), func(a, b ir.Attribute) int { return strings.Compare(a.Name, b.Name) }) {
			values := op.Ints(a.Name)
			neutral := map[bool]int64{true: 1}[strings.Contains(a.Name, "dilation") || strings.Contains(a.Name, "strides")]
			if d, ok := a.Value.(ir.Dense); ok && d.Type.IsFloat() {
				floats, _ := d.Floats()
				line = append(line, fmt.Sprintf("%.5g", slices.Compact(floats)))
			} else if slices.ContainsFunc(values, func(n int64) bool { return n != neutral }) {
				line = append(line, a.Name, values)
			} else if n := op.Int(a.Name); n != 0 && a.Name != "version" && !strings.HasSuffix(a.Name, "_count") || a.Name == "feature_group_count" {
				line = append(line, a.Name, n)
			} else if text := a.Text(); text != "" && text != "DEFAULT" && text != "public" || op.Bool(a.Name) {
				line = append(line, a.Name, text)
			}
		}
		lines = append(lines, fmt.Sprint(line...))
	}
	return lines
}

func TestEveryFormatGivesOneForm(t *testing.T) {
	for _, jax := range []string{olderJAX, newestJAX} {
		want := describe(formOf(t, fixture(t, jax+"varied.generic.mlir")))
		require.Greater(t, len(want), 100)
		for _, suffix := range []string{".mlir", ".mlirbc", ".vhlo"} {
			assert.Equal(t, want, describe(formOf(t, fixture(t, jax+"varied"+suffix))), jax+suffix)
		}
	}
}

func TestWhatIsWrittenReadsBackTheSame(t *testing.T) {
	for _, name := range fixtures(t, ".mlir", ".mlirbc", ".vhlo") {
		p, err := Peek(fixture(t, name))
		require.NoError(t, err)
		want := describe(p.module)
		for _, edited := range []bool{false, true} {
			code, err := p.rewrite(ir.Newest, func(m *ir.Module) error {
				for op := range m.File.Walk() {
					op.Edited, m.Changed = edited && !op.Opaque, true
				}
				return nil
			})
			require.NoError(t, err, name)
			again, err := Peek(code)
			require.NoError(t, err, name)
			assert.Equal(t, want, describe(again.module), "%s, edited: %t", name, edited)
		}
	}
}

func TestRepairsDoTheSameInEveryFormat(t *testing.T) {
	for _, partitions := range []int{1, 4} {
		repaired := func(suffix string) []string {
			done, err := read(t, fixture(t, newestJAX+"varied"+suffix)).Prepare(passes.Profile{StableHLO: cpuPlugin, Platform: "cpu", Partitions: partitions})
			require.NoError(t, err)
			return describe(formOf(t, done.Code))
		}
		want := repaired(".generic.mlir")
		require.Greater(t, len(want), len(describe(formOf(t, fixture(t, newestJAX+"varied.mlir")))))
		for _, suffix := range []string{".mlir", ".mlirbc", ".vhlo"} {
			assert.Equal(t, want, repaired(suffix), suffix)
		}
	}
}

func TestALargeConstantIsCopiedOnlyIntoTheResult(t *testing.T) {
	const size = 16 << 20
	code := []byte(prologue + `%c = stablehlo.constant dense<"0x` + strings.Repeat("0000803F", size/8) +
		fmt.Sprintf(`"> : tensor<%dxf32> %%r = stablehlo.exp2 %%c : tensor<%[1]dxf32>`, size/8) + epilogue)
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	done, err := read(t, code).Prepare(passes.Profile{StableHLO: cpuPlugin, Platform: "cpu"})
	runtime.ReadMemStats(&after)
	require.NoError(t, err)
	assert.Contains(t, string(done.Code[size:]), "stablehlo.power")
	assert.Less(t, after.TotalAlloc-before.TotalAlloc, uint64(size+size/4))
}
