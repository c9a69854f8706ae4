//go:build !amd64

package kernels

// Width is that of the tiles which this processor has vector code for, or 0.
var Width = 0

func (t *tiles) compute(int) { t.computePortably() }

func widenVectors([]float32, []byte, int) int                          { return 0 }
func dotVectors(_, _ []float32, _ []byte, _ int) (int, int)            { return 0, 0 }
func accumulateVectors(_, _ []float32, _ []byte, _, _ int) int         { return 0 }
func softmaxVectors(_, _ []float32) bool                               { return false }
func softmaxColumnVectors(_, _, _ []float32, _, _, _ int) int          { return 0 }
func bestRowVectors([]uint32, *keying) (int, int)                      { return 0, 0 }
func bestColumnVectors(_, _ []int32, _ []uint32, _ *keying, _ int) int { return 0 }
func sortVectors(*call, int, []uint32, []uint32) bool                  { return false }
func combineVectors(_, _ []float32, _ []int, _ PoolOp, _ float32) bool { return false }
func worseVectors(_ []uint32, _, _, _ uint32) int                      { return 0 }
func boundVectors(*bounds, []uint32) bool                              { return false }
func doubleDotVectors(_ *[4]float64, _, _ []float64) int               { return 0 }
func narrowVectors(_, _, _ []float32, _, _, _, _ int) bool             { return false }
