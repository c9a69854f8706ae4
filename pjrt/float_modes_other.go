//go:build !amd64 && !arm64

package pjrt

const flushModes = 0

func floatModes() uint32   { return 0 }
func setFloatModes(uint32) {}
