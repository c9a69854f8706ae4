package quirks

import (
	"slices"

	"golang.org/x/sys/cpu"

	"goarray/goarray/internal/fault"
)

// processorFeatures lists the instruction sets that this processor has, of those
// that compiled code may use.
func processorFeatures() (have []string) {
	x86, arm := &cpu.X86, &cpu.ARM64
	for name, has := range map[string]bool{
		"sse4.2": x86.HasSSE42, "popcnt": x86.HasPOPCNT, "bmi2": x86.HasBMI2, "fma": x86.HasFMA,
		"avx": x86.HasAVX, "avx2": x86.HasAVX2, "avxvnni": x86.HasAVXVNNI,
		"avx512f": x86.HasAVX512F, "avx512bw": x86.HasAVX512BW, "avx512dq": x86.HasAVX512DQ, "avx512vl": x86.HasAVX512VL,
		"avx512vbmi": x86.HasAVX512VBMI, "avx512vbmi2": x86.HasAVX512VBMI2, "avx512vnni": x86.HasAVX512VNNI,
		"avx512bf16": x86.HasAVX512BF16, "amx": x86.HasAMXTile,
		"fp16": arm.HasASIMDHP, "dotprod": arm.HasASIMDDP, "i8mm": arm.HasI8MM, "sve": arm.HasSVE, "sve2": arm.HasSVE2,
	} {
		if has {
			have = append(have, name)
		}
	}
	slices.Sort(have)
	return have
}

// CheckFeatures refuses machine code that this processor may not run. The CPU
// plugin loads it all the same, and the process dies at its first use.
func (p *Profile) CheckFeatures(needed []string) error {
	for _, feature := range needed {
		if !slices.Contains(p.Features, feature) {
			return fault.Invalid("it was compiled for a processor with %s, which this one lacks; compile the program again", feature)
		}
	}
	return nil
}
