package pjrt

// flushModes is FPCR's flush-to-zero.
const flushModes = 1 << 24

func floatModes() uint32
func setFloatModes(modes uint32)
