package program

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestCustomCallsInText(t *testing.T) {
	p := read(t, `#target = "aliased"
	func.func @main(%a: tensor<f32>) -> tensor<f32> {
	  // stablehlo.custom_call @commented(%a)
	  %0 = stablehlo.custom_call @plain(%a) {backend_config = "stablehlo.custom_call @quoted"} : (tensor<f32>) -> tensor<f32>
	  %1 = stablehlo.custom_call @"odd name\21"(%0) : (tensor<f32>) -> tensor<f32>
	  %2 = "stablehlo.custom_call"(%1) <{call_target_name = "generic"}> : (tensor<f32>) -> tensor<f32>
	  %3 = "stablehlo.custom_call"(%2) {call_target_name = #target} : (tensor<f32>) -> tensor<f32>
	  %4 = mhlo.custom_call @plain(%3) : (tensor<f32>) -> tensor<f32>
	  return %4 : tensor<f32>
	}`)
	assert.Equal(t, []string{"aliased", "generic", "odd name!", "plain"}, p.CustomCalls)
}

func TestCustomCallsInBytecode(t *testing.T) {
	for _, suffix := range []string{".mlirbc", ".vhlo"} {
		code := fixture(t, newerJAX+"call"+suffix)
		assert.Equal(t, []string{"custom_call_v2"}, read(t, code).CustomCalls)
		assert.Equal(t, []string{"custom_call_v2"}, read(t, lower(t, code, cpuPlugin)).CustomCalls, "after lowering")
	}
}
