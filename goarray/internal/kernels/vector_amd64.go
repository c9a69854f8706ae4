package kernels

import (
	"math"

	"golang.org/x/sys/cpu"
)

// Width is that of the tiles which this processor has vector code for, or 0. Tests change it, to reach all the code.
var Width = func() int {
	switch x86 := &cpu.X86; {
	case !x86.HasAVX2 || !x86.HasFMA:
		return 0
	case x86.HasAVX512F && x86.HasBMI2:
		return 64
	}
	return 16
}()

// masks has, from its i-th entry on, 16 - i lanes that are set, 16 that are not, and then more that are.
var masks = func() (m [48]int32) {
	for i := range 16 {
		m[i], m[32+i] = -1, -1
	}
	return m
}()

func (t *tiles) compute(width int) {
	switch {
	case width == 64 && Width == 64:
		tiles512(t, math.MaxUint64>>(64-t.width))
	case width == 16 && Width != 0:
		tiles256(t, &masks[16-t.width])
	default:
		t.computePortably()
	}
}

// Each of the functions below does a leading part of what its caller has to, and says how much.

func widenVectors(to []float32, from []byte, kind int) int {
	n := whole(len(to))
	if n > 0 {
		widen(&to[0], &from[0], n, kind)
	}
	return n
}

func dotVectors(results, x []float32, w []byte, kind int) (rows, columns int) {
	if rows, columns = len(results)&^3, whole(len(x)); rows == 0 || columns == 0 {
		return 0, 0
	}
	dot(&results[0], &x[0], &w[0], rows, columns, len(x)*WeightTypes[kind].Size(), kind)
	return rows, columns
}

func accumulateVectors(sums, x []float32, w []byte, pitch, kind int) int {
	n := whole(len(sums))
	if n == 0 || len(x) < 4 {
		return 0
	}
	accumulate4(&sums[0], &x[0], &w[0], n, pitch*WeightTypes[kind].Size(), kind)
	return n
}

func doubleDotVectors(sums *[4]float64, x, w []float64) int {
	n := whole(len(x))
	if n > 0 {
		_ = w[4*len(x)-1]
		doubleDots(sums, &x[0], &w[0], n, 8*len(x))
	}
	return n
}

func narrowVectors(y, x, w []float32, batch, rows, inputs, outputs int) bool {
	if Width != 0 {
		_, _, _ = y[batch*rows*outputs-1], x[batch*rows*inputs-1], w[batch*inputs*outputs-1]
		narrowProducts(&y[0], &x[0], &w[0], batch, rows, inputs, outputs, &masks[16-outputs])
	}
	return Width != 0
}

func softmaxVectors(y, x []float32) bool {
	suits := whole(len(x)) >= 16
	if Width == 64 && len(x) >= 32 {
		softmaxRow512(&y[0], &x[0], len(x), 0xffff<<(15-(len(x)-1)%16))
	} else if suits {
		softmaxRow(&y[0], &x[0], len(x), &masks[25+(len(x)-1)%8])
	}
	return suits
}

func softmaxColumnVectors(y, x, room []float32, rows, columns, pitch int) int {
	if columns = whole(columns); columns > 0 {
		copy(room, x[:columns])
		clear(room[columns : 2*columns])
		softmaxColumns(&y[0], &x[0], &room[0], &room[columns], rows, columns, 4*pitch)
	}
	return columns
}

func bestRowVectors(row []uint32, k *keying) (best, seen int) {
	if seen = whole(len(row)); seen == 0 {
		return 0, 0
	}
	var keys, positions [8]int32
	bestOfRow(&keys, &positions, &row[0], seen, k)
	most := int32(math.MinInt32)
	for lane, key := range keys {
		if at := int(positions[lane]) + lane; key > most || key == most && at < best {
			best, most = at, key
		}
	}
	return best, seen
}

func bestColumnVectors(keys, positions []int32, row []uint32, k *keying, position int) int {
	n := whole(len(row))
	if n > 0 {
		bestOfColumns(&keys[0], &positions[0], &row[0], n, k, int32(position))
	}
	return n
}

func combineVectors(y, x []float32, offsets []int, op PoolOp, identity float32) bool {
	suits := whole(len(y)) > 0 && len(offsets) > 0
	if suits {
		_ = x[offsets[len(offsets)-1]+len(y)-1]
		combineAll(&y[0], &x[0], len(y), offsets, op, identity)
	}
	return suits
}

func boundVectors(b *bounds, row []uint32) bool {
	suits := whole(len(row)) >= 16
	if suits {
		boundsOfRow(b, &row[0], len(row))
	}
	return suits
}

// worseVectors goes over elements whose keys are not below a bound.
func worseVectors(row []uint32, negative, flip, bound uint32) int {
	const sign = 1 << 31 // inverted, since vectors compare as signed
	if n := whole(len(row)); n > 0 {
		return skipWorse(&row[0], n, negative, flip^sign, bound^sign)
	}
	return 0
}

// whole returns how many of n elements the vector code takes.
func whole(n int) int { return n &^ 7 * min(Width, 1) }

//go:noescape
func tiles512(t *tiles, mask uint64)

//go:noescape
func tiles256(t *tiles, mask *int32)

//go:noescape
func widen(to *float32, from *byte, n, kind int)

//go:noescape
func dot(results, x *float32, w *byte, rows, columns, pitch, kind int)

//go:noescape
func accumulate4(sums, x *float32, w *byte, n, pitch, kind int)

//go:noescape
func softmaxRow(y, x *float32, n int, mask *int32)

//go:noescape
func softmaxRow512(y, x *float32, n int, mask uint64)

//go:noescape
func doubleDots(sums *[4]float64, x, w *float64, n, pitch int)

//go:noescape
func narrowProducts(y, x, w *float32, batch, rows, inputs, outputs int, mask *int32)

//go:noescape
func softmaxColumns(y, x, most, sums *float32, rows, columns, pitch int)

//go:noescape
func bestOfRow(keys, positions *[8]int32, x *uint32, n int, k *keying)

//go:noescape
func bestOfColumns(keys, positions *int32, x *uint32, n int, k *keying, position int32)

//go:noescape
func combineAll(y, x *float32, n int, offsets []int, op PoolOp, identity float32)

//go:noescape
func skipWorse(x *uint32, n int, negative, flip, bound uint32) (skipped int)

//go:noescape
func boundsOfRow(b *bounds, x *uint32, n int)
