package pjrt

// flushModes is MXCSR's flush-to-zero and denormals-are-zero.
const flushModes = 1<<15 | 1<<6

func floatModes() uint32
func setFloatModes(modes uint32)
