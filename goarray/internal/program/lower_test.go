package program

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"goarray/goarray/internal/ir"
	"goarray/goarray/internal/passes"
)

const everyRewrite = `!t = tensor<2xf32>
func.func @main(%a: !t) {
  %0 = stablehlo.fma %a, // the factors
      %a, %a {my.note = 1} : !t loc("stablehlo.fma")
  %1 = "stablehlo.log2"(%0) : (!t) -> !t
  %2 = stablehlo.constant dense<"0x010001000100010001"> :
      tensor<9xi1>
  %3:2 = chlo.top_k(%a, k = 1, is_stable = false) : !t -> (tensor<1xf32>, tensor<1xi32>)
  %4 = stablehlo.custom_call @cpu_lgamma_ffi(%3#0) {b = ""} : (tensor<1xf32>) -> tensor<1xf32>
  "x.y"() {replica_groups = #stablehlo.replica_group_mesh_axes<mesh = @m,
      axes = [#stablehlo.axis_ref<name = "x", sub_axis_info = (1)2>]>} : () -> ()
  odd.syntax [%1] by {"x":(1)2} <a, b> in_place=[1] : !t to !t
  return
}
sdy.mesh @m = <["x"=4], device_ids=[3, 2, 1, 0]>
`

// A body between these is on the third line.
const (
	prologue = "sdy.mesh @m = <[\"x\"=2, \"y\"=2]> !t = tensor<2xf32>\n" +
		"func.func @main(%a: !t, %d: tensor<f64>, %i: tensor<i8>) {\n"
	epilogue = "\nreturn }"
)

func formOf[T string | []byte](t testing.TB, code T) *ir.Module {
	t.Helper()
	m, err := read(t, code).form()
	require.NoError(t, err)
	return m
}

// find returns the first operation of a name.
func find(t testing.TB, m *ir.Module, name string) *ir.Op {
	t.Helper()
	ops := slices.Collect(m.File.Walk())
	i := slices.IndexFunc(ops, func(op *ir.Op) bool { return op.Is(name) })
	require.GreaterOrEqual(t, i, 0, name)
	return ops[i]
}

func namesIn(m *ir.Module) string {
	var names []string
	for op := range m.Main().Regions[0].Walk() {
		names = append(names, op.Name)
	}
	return strings.TrimSuffix(strings.Join(names, " "), " return")
}

func TestOperationsAreReplacedOnlyBeforeTheirVersion(t *testing.T) {
	for _, c := range []struct {
		since      Version
		body, want string
	}{
		{Version{1, 24, 0}, `%r = stablehlo.fma %d, %d, %d : tensor<f64>`, "multiply add"},
		{Version{1, 23, 0}, `%r:1 = "stablehlo.exp2"(%a) : (!t) -> !t`, "constant power"},
		{Version{1, 17, 0}, `%r = chlo.mulhi %i, %i : tensor<i8>, tensor<i8> -> tensor<i8>`, "convert convert multiply constant shift_right_logical convert"},
		{Version{1, 25, 0}, `%r = stablehlo.custom_call @cpu_lgamma_ffi(%a) {x = {}} : (!t) -> !t`, "chlo.lgamma"},
		{Version{1, 25, 0}, `"stablehlo.custom_call"(%a) <{call_target_name = "cpu_digamma_ffi"}> : (!t) -> !t`, "chlo.digamma"},
	} {
		text := prologue + c.body + epilogue
		assert.Equal(t, c.want, namesIn(formOf(t, lower(t, text, cpuPlugin))))
		assert.Equal(t, c.want, namesIn(formOf(t, lower(t, text, Version{1, c.since[1] - 1, 9}))))
		assert.Equal(t, text, lower(t, text, c.since))
	}
	for _, name := range []string{"exp2.vhlo", "exp2.mlirbc"} {
		assert.Equal(t, "constant power", namesIn(formOf(t, lower(t, fixture(t, newerJAX+name), cpuPlugin))))
	}
}

func TestLoweredTextKeepsItsLinesAndWhatIsNotKnown(t *testing.T) {
	lines := strings.Split(lower(t, everyRewrite, cpuPlugin), "\n")
	assert.Len(t, lines, strings.Count(everyRewrite, "\n")+1)
	for number, want := range map[int]string{
		3:  `{my.note = 1} : (tensor<2xf64>) -> (tensor<2xf32>) loc("stablehlo.fma")`,
		5:  `"stablehlo.log"`,
		6:  `dense<"0x5501"> :`,
		8:  `"chlo.top_k"(%v1) {k = 1 : i64} :`,
		9:  `"chlo.lgamma"`,
		10: `"x.y"() {replica_groups = dense<`,
		12: `odd.syntax [%v12] by {"x":(1)2} <a, b> in_place=[1] : !t to !t`,
		15: `sdy.mesh @m = <["x"=4], device_ids=[3, 2, 1, 0]>`,
	} {
		assert.Contains(t, lines[number-1], want)
	}
}

func TestJAXTextLosesItsNewForms(t *testing.T) {
	const forms = `hlo\.(fma|exp2|log2|mulhi|replica_group_mesh_axes)`
	for _, name := range []string{"recent.mlir", "recent.generic.mlir", "summed.mlir", "summed.generic.mlir"} {
		text := string(fixture(t, newerJAX+name))
		assert.Regexp(t, forms, text)
		assert.NotRegexp(t, forms, lower(t, text, cpuPlugin))
	}
}

func TestLookalikesAreLeftAlone(t *testing.T) {
	for _, body := range []string{
		`// %r = stablehlo.fma %a, %a, %a : tensor<f32>`,
		`x.y loc("stablehlo.fma"(#l))`,
		`%r = stablehlo.composite "stablehlo.fma" %a {stablehlo.fma = 1} : (!t) -> !t`,
		`%r = call @stablehlo.fma(%a) : (!t) -> !t`,
		`%r = stablehlo.custom_call @other(%a) {note = "cpu_lgamma_ffi"} : (!t) -> !t`,
		`%r = stablehlo.constant dense<"0x010001000100010001"> : tensor<9xi8>`,
		`%r = stablehlo.constant dense<["0x01", "a"]> : tensor<2x!x.string>`,
	} {
		assert.Equal(t, prologue+body+epilogue, lower(t, prologue+body+epilogue, cpuPlugin))
	}
}

func TestBooleanConstantsSuitTheReader(t *testing.T) {
	const asBytes, asBits = `"0x01000001000001000100"`, `"0x4901"`
	const asList = `[[true,false,false,true,false],[false,true,false,true,false]]`
	for _, c := range []struct{ literal, shape, old, between, new string }{
		{asBytes, "2x5x", asBits, asList, asBytes},
		{asBits, "2x5x", asBits, asList, asBytes},
		{`"0x0100"`, "2x", `[true,false]`, `[true,false]`, `"0x0100"`},
		{`"0x05"`, "3x", `"0x05"`, `[true,false,true]`, `"0x010001"`},
		{`"0x01"`, "9x", `true`, `true`, `"0x01"`},
		{`"0x01"`, "", `"0x01"`, `"0x01"`, `"0x01"`},
		{`"0xFF"`, "9x", `"0xFF"`, `"0xFF"`, `"0xFF"`},
		{`"0x00"`, "3x", `"0x00"`, `"0x00"`, `"0x00"`},
	} {
		constant := func(literal string) string { return "dense<" + literal + "> : tensor<" + c.shape + "i1>" }
		text := "#c = " + constant(c.literal) + prologue + "%c = stablehlo.constant " + constant(c.literal) + epilogue
		for target, want := range map[Version]string{cpuPlugin: c.old, {1, 14, 0}: c.between, {}: c.between, newestPlugin: c.new} {
			assert.Equal(t, 2, strings.Count(lower(t, text, target), constant(want)), "%s for %v", c.literal, target)
		}
	}
}

func TestTextThatCannotBeLowered(t *testing.T) {
	groups := func(fields string) string {
		return `"x.y"() {replica_groups = #stablehlo.replica_group_mesh_axes<` + fields + `>} : () -> ()`
	}
	for _, c := range []struct {
		body, phrase string
		kind         error
	}{
		{`%c = x.y : tensor<complex<f32>> %r = stablehlo.log2 %c : tensor<complex<f32>>`,
			"stablehlo.log2 on tensor<complex<f32>> needs StableHLO 1.23.0, and the plugin has 1.13.3", ErrUnsupported},
		{`%c = x.y : tensor<?xf32> %r = stablehlo.fma %c, %c, %c : tensor<?xf32>`, "on tensor<?xf32>", ErrUnsupported},
		{`%r = stablehlo.exp2 %a {result_accuracy = #x.y} : !t`, "with a result_accuracy", ErrUnsupported},
		{`%c = x.y : tensor<i64> %r = chlo.mulhi %c, %c : tensor<i64>`, "chlo.mulhi on tensor<i64>", ErrUnsupported},
		{`%r = "stablehlo.async_done"(%a) : (!t) -> !t`, "stablehlo.async_done needs StableHLO 1.15.0", ErrUnsupported},
		{`stablehlo.custom_call @f() {result_tilings = [[]]} : () -> ()`, "result_tilings needs StableHLO 1.18.0", ErrUnsupported},
		{`%c = stablehlo.constant dense<"0x01"> : tensor<4xi1>`, "write dense<true>", ErrUnsupported},
		{`"x.y"() [^next] : () -> ()`, "several blocks", ErrUnsupported},
		{`%r = stablehlo.fma %a, %a : !t`, "3 operands", ErrInvalid},
		{`%r = stablehlo.exp2 %a : (!t) -> tensor<2xf64>`, "of the type of its result", ErrInvalid},
		{`%c = stablehlo.constant dense<"0x0101"> : tensor<1000000000000xi1>`, "has 2 bytes", ErrInvalid},
		{`%c = stablehlo.constant dense<"0x01z1"> : tensor<2xi1>`, "hexadecimal", ErrInvalid},
		{groups(`mesh = @other, axes = []`), `no sdy.mesh is named "other"`, ErrInvalid},
		{groups(`mesh = @m, axes = [<name = "z">]`), "axis that its mesh lacks", ErrInvalid},
		{groups(`mesh = #sdy.mesh<["x"=1000000000000]>, axes = []`), "more than", ErrInvalid},
	} {
		p, err := Read([]byte(prologue + c.body + epilogue))
		if err == nil {
			_, err = lowerOnly(p, cpuPlugin)
		}
		assertRefused(t, err, c.kind, "line 3, column", c.phrase)
	}
}

func TestComparisonsOfSignedIntegersGetTheirType(t *testing.T) {
	const less, typed = "comparison_direction = #stablehlo<comparison_direction LT>", "compare_type = #stablehlo<comparison_type "
	for _, operation := range []string{
		"stablehlo.compare LT, %a, %a", "stablehlo.compare LT, %a, %a {x = 1}", "stablehlo.compare LT, %a, %a, NOTYPE",
		`"stablehlo.compare"(%a, %a) <{` + less + `}> {x = 1}`, `"stablehlo.compare"(%a, %a) {` + less + ", " + typed + "NOTYPE>}",
	} {
		for _, element := range []string{"i32", "ui32", "f32", "i1"} {
			text := "!t = tensor<" + element + "> func.func @main(%a: !t) { %r = " + operation + " : (!t, !t) -> tensor<i1> return }"
			done, err := read(t, text).Prepare(passes.Profile{StableHLO: cpuPlugin})
			require.NoError(t, err)
			op := find(t, formOf(t, done.Code), "compare")
			assert.Equal(t, element == "i32", op.Text("compare_type") == "SIGNED", text)
			assert.Equal(t, "LT", op.Text("comparison_direction"))
		}
	}
}

func TestOperationsAreDowngraded(t *testing.T) {
	for _, c := range []struct {
		fixture, name, dropped string
		older                  int
		since                  Version
	}{
		{olderJAX + "ranked.vhlo", "composite", "", 1, Version{1, 14, 0}},
		{newerJAX + "call.vhlo", "custom_call", "result_tilings", 1, Version{1, 18, 0}},
		{newerJAX + "inline_mesh.vhlo", "collective_broadcast", "has_dynamic_root", 1, Version{1, 20, 0}},
		{newestJAX + "varied.vhlo", "dot_general", "sparsity_config", 2, Version{1, 26, 0}},
	} {
		code := fixture(t, c.fixture)
		for _, target := range []Version{cpuPlugin, {1, c.since[1] - 1, 9}} {
			op := find(t, formOf(t, lower(t, code, target)), c.name)
			assert.Equal(t, c.older, op.Version, c.name)
			assert.False(t, op.Attributes.Has(c.dropped), c.name)
		}
		assert.Equal(t, c.older+1, find(t, formOf(t, lower(t, code, c.since)), c.name).Version, c.name)
	}
}

func TestGroupsAreListed(t *testing.T) {
	for name, groups := range map[string][]int64{
		"summed":      {2, 4, 0, 1, 2, 3, 4, 5, 6, 7},
		"inline_mesh": {4, 2, 0, 4, 1, 5, 2, 6, 3, 7},
		"sub_axis":    {4, 2, 7, 5, 6, 4, 3, 1, 2, 0},
	} {
		collective := map[bool]string{true: "all_reduce", false: "collective_broadcast"}[name == "summed"]
		for _, suffix := range []string{".mlirbc", ".vhlo"} {
			code := fixture(t, newerJAX+name+suffix)
			op := find(t, formOf(t, lower(t, code, cpuPlugin)), collective)
			assert.Equal(t, groups, slices.Concat(op.Attributes.Get("replica_groups").(ir.Dense).Type.Shape, op.Ints("replica_groups")))
			assert.IsType(t, ir.MeshGroups{}, find(t, formOf(t, lower(t, code, Version{1, 16, 0})), collective).Attributes.Get("replica_groups"))
		}
	}
}

func TestBytecodeThatCannotBeLowered(t *testing.T) {
	for name, message := range map[string]string{
		"regions.vhlo":      "vhlo.composite_v2 with regions needs StableHLO 1.14.0",
		"tiled_call.vhlo":   "stablehlo.custom_call with result_tilings needs StableHLO 1.18.0",
		"tiled_call.mlirbc": "stablehlo.custom_call with result_tilings needs StableHLO 1.18.0",
	} {
		_, err := lowerOnly(read(t, fixture(t, newerJAX+name)), cpuPlugin)
		assertRefused(t, err, ErrUnsupported, message, "the plugin has 1.13.3")
	}
}
