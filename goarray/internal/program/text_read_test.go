package program

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"goarray/goarray/dtype"
)

const awkwardText = `// func.func @main(%decoy: tensor<i8>) {
#here = loc("a } b":1:2)
#four = 4 : i32
#count = #four
!real = f32
!row = tensor<3 x 0 x !real>
module @"my\20\"model\"" attributes {
    note = {mhlo.num_replicas = 9, text = "} \" {\\"}, flag,
    "mhlo.num_partitions" = #count, set = affine_set<(d) : (d >= 0)>} {
  module @inner { func.func @main(%decoy: tensor<i8>) { return } }
  func.func private @main_helper(%a: tensor<?xi8>) attributes {main = "@main("} { // }
    %c = stablehlo.constant dense<[1, // >
      2]> : tensor<2xi8>
    return loc("sdy.mesh")
  }
  func.func public @"main"(
      %a: !row {other = {tf.aliasing_output = 0}, map = (i8) -> i8} loc(#here),
      %b: tensor<complex<f64>> {a = #x.y<1, 2>, tf.aliasing_output = 0 : i32},
      %t: !stablehlo.token {jax.buffer_donor = false},
      %d: tensor<0x2xui4> {jax.buffer_donor = true}
  ) -> (tuple<!row, !stablehlo.token> {jax.result_info = ")"}) attributes {x = {}} {
    return
  } loc(#here)
}
{-# dialect_resources: { builtin: { blob: "0x04000000" } } #-}
`

const genericText = `#donor = {jax.buffer_donor = true}
"builtin.module"() ({
  "func.func"() ({
  ^bb0(%a: tensor<2xi1>, %b: tensor<i64>):
    "func.return"(%a) : (tensor<2xi1>) -> ()
  }) {arg_attrs = [{}, #donor], function_type = (tensor<2xi1>, tensor<i64>) -> tensor<2xi1>, sym_name = "main"} : () -> ()
}) {mhlo.num_replicas = 0x10 : i32, sym_name = "old"} : () -> ()
`

func TestTextSeesThroughItsSyntax(t *testing.T) {
	row := array(dtype.Float32, 3, 0)
	for _, text := range []string{awkwardText, strings.ReplaceAll(awkwardText, "\n", "\r\n")} {
		assert.Equal(t, &Program{
			Code: []byte(text), Name: `my "model"`, Partitions: 4,
			Parameters: []Type{row, array(dtype.Complex128), array(dtype.Token), array(dtype.Uint4, 0, 2)},
			Results:    []Type{row, array(dtype.Token)},
			Donated:    []bool{false, true, false, true},
		}, read(t, "\xef\xbb\xbf"+text))
		assert.Equal(t, text, lower(t, text, cpuPlugin))
	}
}

func TestGenericTextWithoutProperties(t *testing.T) {
	assert.Equal(t, &Program{
		Code: []byte(genericText), Name: "old", Replicas: 16,
		Parameters: []Type{array(dtype.Bool, 2), array(dtype.Int64)},
		Results:    []Type{array(dtype.Bool, 2)},
		Donated:    []bool{false, true},
	}, read(t, genericText))
}

func TestBareFunctionOfEveryElementType(t *testing.T) {
	for d := range dtype.All() {
		if d != dtype.Token {
			p := read(t, "func.func @main() -> tensor<7x"+d.MLIR()+"> { return }")
			assert.Equal(t, []Type{array(d, 7)}, p.Results)
		}
	}
}

func TestShardyInText(t *testing.T) {
	for body, want := range map[string]bool{
		`%0 = sdy.sharding_constraint %a <@m, [{}]> : !t`:            true,
		`%0 = stablehlo.custom_call @xla.sdy.Something() : () -> !t`: true,
		`return {mhlo.frontend_attributes = {"xla.sdy.x" = ""}}`:     true,
		`return {mhlo.sharding = "{replicated}"} // sdy.mesh`:        false,
	} {
		assert.Equal(t, want, read(t, "!t = tensor<2xf32> func.func @main(%a: !t) {\n"+body+"\n}").Shardy, body)
	}
}

func TestUnsupportedSignatures(t *testing.T) {
	for spelling, reason := range map[string]string{
		"tensor<?x2xf32>":                       "dynamic",
		"tensor<*xf32>":                         "dynamic",
		"tensor<?xf32, #stablehlo.bounds<3>>":   "bounded",
		"tensor<2xf32, #some.encoding>":         "dense",
		"tuple<tensor<f32>>":                    "tuple",
		"tensor<2x!quant.uniform<i8:f32, 0.5>>": "quantized",
		"tensor<2xi7>":                          "element type",
		"tensor<2xcomplex<f16>>":                "element type",
		"tensor<2x!stablehlo.token>":            "element type",
		"memref<2xf32>":                         "tensors",
		"f32":                                   "tensors",
		"tensor<2305843009213693952xf32>":       "overflows",
	} {
		_, err := Read([]byte("func.func @main(%a: tensor<f32>, %b: " + spelling + ") { return }"))
		assertRefused(t, err, ErrUnsupported, "parameter 1", spelling, reason)
		p, err := Read([]byte("func.func @main() -> (tensor<f32>, " + spelling + ") { return }"))
		if reason == "dynamic" || reason == "bounded" { // which the compiler judges
			require.NoError(t, err)
			require.Negative(t, slices.Min(p.Results[1].Shape))
			continue
		}
		assertRefused(t, err, ErrUnsupported, "result 1", spelling, reason)
	}
}

func TestMalformedTextGivesItsPosition(t *testing.T) {
	for text, message := range map[string]string{
		"model.mlir":                                      "the program has no function",
		"\n  hello":                                       `line 2, column 3: want a module or a func.func, found "hello"`,
		"module {\n func.func @f() {}\n}":                 "no function named main, only f",
		"module {\n func.func @main() {\n":                `line 2, column 20: "{" is never closed`,
		"func.func @main() {\n x.y (]\n}":                 `line 2, column 7: "]" closes nothing`,
		"func.func @main() {}\n}":                         `line 2, column 1: "}" closes nothing`,
		"func.func @main() {\n \"op\n\"}":                 "line 2, column 2: the string is not closed",
		"func.func @main(%a tensor<f32>) {}":              `line 1, column 20: want ":"`,
		"func.func @main(%a: tensor<4>) {}":               `line 1, column 29: want "x"`,
		"func.func @main(%a: !row) {}":                    "line 1, column 21: the type alias !row is not defined",
		"func.func private @main(tensor<f32>)":            "line 1, column 1: main has no body",
		"func.func @main() {}\nfunc.func @main() {}":      "line 2, column 1: main is defined twice",
		"func.func @main() {\n return %x : tensor<f32> }": "line 2, column 9: %x is not defined",

		"func.func @main(%a: tensor<f32>) { return %a : tensor<i8> }":                "operand 0 of func.return is a tensor<f32>, not a tensor<i8>",
		"func.func @main(%a: tensor<f32>, %a: tensor<f32>) { return }":               "line 1, column 34: %a is defined twice",
		"module attributes {mhlo.num_replicas = 0} { func.func @main() { return } }": "line 1, column 1: mhlo.num_replicas is 0",
		"func.func @main(%a: tensor<99999999999999999999xf32>) {}":                   "overflows",
		"func.func @main(%a: " + strings.Repeat("tuple<", 1e6):                       "nest",
		strings.Repeat("module {", 1e6):                                              "nest",
	} {
		_, err := Read([]byte(text))
		assertRefused(t, err, ErrInvalid, message)
	}
}

func BenchmarkTextOf100MB(b *testing.B) {
	for name, literal := range map[string]string{
		"hex":     `"0x` + strings.Repeat("0000803F", 12_500_000) + `"`,
		"decimal": "[" + strings.Repeat("1.5e+0, ", 12_499_999) + "1.0]",
	} {
		code := []byte("func.func @main() { %c = stablehlo.constant dense<" + literal + "> : tensor<12500000xf32> return }")
		b.Run(name, func(b *testing.B) {
			b.SetBytes(int64(len(code)))
			for b.Loop() {
				lower(b, code, cpuPlugin)
			}
		})
	}
}
