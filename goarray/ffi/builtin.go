package ffi

import (
	"slices"
	"strings"
)

// The custom calls that XLA's compiler rewrites or emits itself. A name that is missing
// here has a valid program refused; one that a plugin does not know only gets the
// plugin's own error.
var (
	compilerTargets = strings.Fields(`
		Sharding SPMDFullToShardShape SPMDShardToFullShape ShardBarrierFrom ShardBarrierTo LayoutConstraint
		annotate_device_placement MoveToHost MoveToDevice PinToDevice PinToDeviceSram AllocateBuffer
		TopK ApproxTopK PartialReduce Qr Eigh ProductOfElementaryHouseholderReflectors
		PadToStatic SliceToDynamic DynamicConvolutionForward DynamicConvolutionInputGrad DynamicConvolutionKernelGrad
		DynamicReduceWindowSamePadding DynamicSelectAndScatterSamePadding
		CreateBuffer Pin Unpin ragged_all_to_all SetBound shape_assertion CustomSPMDPartitioning`)
	compilerPrefixes = []string{"xla.sdy.", "sdy.", "mhlo.", "stablehlo.", "chlo.", "__onednn$", "__op$", "_SPMDInternalOp_"}
)

func compilerHandles(name string) bool {
	return slices.Contains(compilerTargets, name) ||
		slices.ContainsFunc(compilerPrefixes, func(prefix string) bool { return strings.HasPrefix(name, prefix) })
}
