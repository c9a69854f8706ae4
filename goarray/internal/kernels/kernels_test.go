package kernels

import (
	"cmp"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"goarray/goarray/dtype"
	"goarray/goarray/ffi"
	"goarray/goarray/internal/lists"
	"goarray/pjrt"
)

// goroutines is a pool of that many.
type goroutines int

func (g goroutines) Workers() int { return int(g) }

func (goroutines) Parallel(workers, tasks int, work func(worker, task int)) {
	var all sync.WaitGroup
	for worker := range workers {
		all.Go(func() {
			for task := worker; task < tasks; task += workers {
				work(worker, task)
			}
		})
	}
	all.Wait()
}

func buffer[T any](d dtype.DType, values []T, shape ...int) ffi.Buffer {
	return ffi.Buffer{DType: d, Shape: lists.Map(shape, func(n int) int64 { return int64(n) }), Data: as[byte](values)}
}

func floats(values []float32, shape ...int) ffi.Buffer {
	return buffer(dtype.Float32, values, shape...)
}

// results starts with values that no kernel gives.
func results(shape ...int) ffi.Buffer {
	return floats(slices.Repeat([]float32{1e30}, product(shape)), shape...)
}

func whole3(r *rand.Rand, n int) []float32 {
	values := make([]float32, n)
	for i := range values {
		values[i] = float32(r.IntN(7) - 3)
	}
	return values
}

// odd has zeros of both signs, and a few NaNs and infinities.
func odd(r *rand.Rand, n int) []float32 {
	values := whole3(r, n)
	for i := range values {
		values[i] *= float32(1 - 2*r.IntN(2))
	}
	for _, special := range []float64{math.NaN(), math.Inf(1), math.Inf(-1)} {
		values[r.IntN(n)] = float32(special)
	}
	return values
}

func requireSame(t *testing.T, want []float32, got ffi.Buffer) {
	t.Helper()
	for i, x := range as[float32](got.Data) {
		if math.Float32bits(x) != math.Float32bits(want[i]) && (x == x || want[i] == want[i]) {
			require.Failf(t, "wrong value", "element %d of %v is %v; want %v", i, got, x, want[i])
		}
	}
}

// inEachForm runs a test with all the vector code that this processor has, and with none, on one thread and on several.
func inEachForm(t *testing.T, test func(t *testing.T, r *rand.Rand, run func(p Plan, results []ffi.Buffer, args ...ffi.Buffer))) {
	widest := Width
	defer func() { Width = widest }()
	for _, width := range []int{0, 16, 64} {
		for _, threads := range []goroutines{1, 3} {
			if Width = width; width > widest {
				continue
			}
			t.Run(fmt.Sprint("width ", width, " threads ", threads), func(t *testing.T) {
				test(t, rand.New(rand.NewPCG(uint64(width), uint64(threads))), func(p Plan, results []ffi.Buffer, args ...ffi.Buffer) {
					require.NoError(t, execute(p, &call{args: args, results: results, threads: threads}))
				})
			})
		}
	}
}

// stored returns whole numbers as a type has them.
func stored(d dtype.DType, values []float32) ffi.Buffer {
	switch d {
	case dtype.BFloat16:
		return buffer(d, lists.Map(values, func(x float32) uint16 { return uint16(math.Float32bits(x) >> 16) }), len(values))
	case dtype.Float16:
		return buffer(d, lists.Map(values, func(x float32) uint16 {
			return []uint16{0xc200, 0xc000, 0xbc00, 0, 0x3c00, 0x4000, 0x4200}[int(x)+3]
		}), len(values))
	case dtype.Int8, dtype.Uint8:
		return buffer(d, lists.Map(values, func(x float32) int8 { return int8(x) }), len(values))
	}
	return floats(values, len(values))
}

func TestProductsOfEveryFormAndType(t *testing.T) {
	inEachForm(t, func(t *testing.T, r *rand.Rand, run func(Plan, []ffi.Buffer, ...ffi.Buffer)) {
		for trial := range 45 {
			d, rows := WeightTypes[trial%5], 1+r.IntN([]int{4, 30}[trial%2])
			m := Matrices{[]Form{InOut, OutIn}[trial/5%2], 1 + r.IntN(2), 1 + r.IntN([]int{40, 40, 1700}[trial%3]), 1 + r.IntN(140), max(Width, 16)}
			x, w := odd(r, m.Batch*rows*m.Inputs), whole3(r, m.Batch*m.Inputs*m.Outputs)
			if d == dtype.Uint8 {
				w = lists.Map(w, func(x float32) float32 { return x * x * 25 })
			}
			want := make([]float32, m.Batch*rows*m.Outputs)
			for i := range want {
				row, output := i/m.Outputs, i%m.Outputs
				for input := range m.Inputs {
					at := map[bool]int{true: input*m.Outputs + output, false: output*m.Inputs + input}[m.Form == InOut]
					want[i] += x[row*m.Inputs+input] * w[row/rows*m.Inputs*m.Outputs+at]
				}
			}
			args := []ffi.Buffer{floats(x, m.Batch, rows, m.Inputs), stored(d, w)}
			if d == dtype.Uint8 {
				args[1] = buffer(d, lists.Map(w, func(x float32) uint8 { return uint8(x) }), len(w))
			}
			if trial/10%2 == 1 {
				shape := []int64{int64(m.Batch * roundUp(m.Outputs, m.Width) * m.Inputs)}
				data, err := Pack{m}.Packed(args[1], shape)
				require.NoError(t, err)
				args[1], m.Form = ffi.Buffer{DType: d, Shape: shape, Data: data}, Panels
			}
			plan := Product{Weights: m}
			if trial%4 == 3 {
				vectors, a, b := odd(r, 3*m.Outputs), odd(r, len(want)), whole3(r, len(want))
				plan.Steps = []Step{{Op: AddVector}, {Op: SubtractVector}, {Op: AddArray}, {Op: MultiplyVector}, {Op: MultiplyArray}, {AtLeast, 0}, {AtMost, 6}}
				args = append(args, floats(vectors, len(vectors)), floats(a, len(a)), floats(b, len(b)))
				for i, y := range want {
					v := vectors[i%m.Outputs:]
					want[i] = min(max((y+v[0]-v[m.Outputs]+a[i])*v[2*m.Outputs]*b[i], 0), 6)
				}
			}
			got := results(m.Batch, rows, m.Outputs)
			run(plan, []ffi.Buffer{got}, args...)
			requireSame(t, want, got)
		}
	})
}

func TestProductsOfFloat64(t *testing.T) {
	inEachForm(t, func(t *testing.T, r *rand.Rand, run func(Plan, []ffi.Buffer, ...ffi.Buffer)) {
		for trial := range 12 {
			rows, m := 1+r.IntN(20), Matrices{InOut, 1 + trial%2, 1 + r.IntN([]int{40, 1700}[trial/6]), 8*(trial+1) - trial%3, max(Width, 16)}
			draw := func(n int) []float64 {
				return lists.Map(whole3(r, n), func(x float32) float64 { return float64(x) * (1<<15 + 1) })
			}
			x, w := draw(m.Batch*rows*m.Inputs), draw(m.Batch*m.Inputs*m.Outputs)
			want, got := make([]float64, m.Batch*rows*m.Outputs), draw(m.Batch*rows*m.Outputs)
			for i := range want {
				for input := range m.Inputs {
					want[i] += x[i/m.Outputs*m.Inputs+input] * w[(i/m.Outputs/rows*m.Inputs+input)*m.Outputs+i%m.Outputs]
				}
			}
			run(Product{Weights: m}, []ffi.Buffer{buffer(dtype.Float64, got, m.Batch, rows, m.Outputs)},
				buffer(dtype.Float64, x, m.Batch, rows, m.Inputs), buffer(dtype.Float64, w, len(w)))
			require.Equal(t, want, got)
		}
	})
}

func TestConvolutionsOfEveryGeometry(t *testing.T) {
	inEachForm(t, func(t *testing.T, r *rand.Rand, run func(Plan, []ffi.Buffer, ...ffi.Buffer)) {
		for trial := range 36 {
			pair := func(least, most int) []int { return []int{least + r.IntN(most-least+1), least + r.IntN(most-least+1)} }
			w := &Window{pair(1, 3), pair(1, 2), pair(1, 2), pair(-1, 2), pair(1, 1+trial%4/3), trial%3 == 0}
			have, out, groups, each, outputs := pair(3, 12), pair(1, 9), 1+trial%2, 1+r.IntN(12), 1+r.IntN(80)
			if trial%6 == 0 {
				outputs = roundUp(outputs, lanes)
			}
			m := Matrices{InOut, groups, w.Size[0] * w.Size[1] * each, outputs, max(Width, 16)}
			if w.Separate {
				groups, each, m.Batch, m.Inputs = 1, outputs, 1, w.Size[0]*w.Size[1]
			}
			x, k := odd(r, 2*have[0]*have[1]*groups*each), whole3(r, m.Batch*m.Inputs*outputs)
			want := make([]float32, 2*out[0]*out[1]*groups*outputs)
			for i := range want {
				output, group, pixel := i%outputs, i/outputs%groups, i/outputs/groups
				for input := range m.Inputs {
					position, channel := input/each, group*each+input%each
					if w.Separate {
						position, channel = input, output
					}
					at, inside := pixel/out[0]/out[1], true
					for axis, place := range [][2]int{{pixel / out[1] % out[0], position / w.Size[1]}, {pixel % out[1], position % w.Size[1]}} {
						n := place[0]*w.Strides[axis] + place[1]*w.Dilations[axis] - w.Low[axis]
						at, inside = at*have[axis]+n/w.Spacing[axis], inside && n >= 0 && n%w.Spacing[axis] == 0 && n/w.Spacing[axis] < have[axis]
					}
					if inside {
						want[i] += x[at*groups*each+channel] * k[(group*m.Inputs+input)*outputs+output]
					}
				}
			}
			got := results(2, out[0], out[1], groups*outputs)
			run(Product{Weights: m, Window: w}, []ffi.Buffer{got}, floats(x, 2, have[0], have[1], groups*each), floats(k, len(k)))
			requireSame(t, want, got)
		}
	})
}

func TestPoolingOfEveryGeometry(t *testing.T) {
	inEachForm(t, func(t *testing.T, r *rand.Rand, run func(Plan, []ffi.Buffer, ...ffi.Buffer)) {
		for trial := range 48 {
			pair := func(least, most int) [2]int {
				return [2]int{least + r.IntN(most-least+1), least + r.IntN(most-least+1)}
			}
			p, inner := Pool{PoolOp(trial % 3), pair(1, 3), pair(1, 3), pair(1, 2), pair(0, 3)}, []int{1, 3, 8, 21}[trial%4]
			have, out := pair(1, 40), pair(1, 20)
			x, want := odd(r, 2*have[0]*have[1]*inner), make([]float32, 2*out[0]*out[1]*inner)
			for i := range want {
				pixel, y := i/inner, float32([]float64{0, math.Inf(-1), math.Inf(1)}[p.Op])
				for k := range p.Size[0] * p.Size[1] {
					down := pixel/out[1]%out[0]*p.Strides[0] + k/p.Size[1]*p.Dilations[0] - p.Low[0]
					across := pixel%out[1]*p.Strides[1] + k%p.Size[1]*p.Dilations[1] - p.Low[1]
					if down >= 0 && down < have[0] && across >= 0 && across < have[1] {
						element := x[((pixel/out[1]/out[0]*have[0]+down)*have[1]+across)*inner+i%inner]
						y = []float32{y + element, max(y, element), min(y, element)}[p.Op]
					}
				}
				want[i] = y
			}
			got := results(2, out[0], out[1], inner)
			run(p, []ffi.Buffer{got}, floats(x, 2, have[0], have[1], inner))
			requireSame(t, want, got)
		}
	})
}

// eachShape gives some shapes of three axes, with the positions of each line along the middle one.
func eachShape(test func(shape []int, lines [][]int)) {
	for _, shape := range [][]int{{3, 16, 1}, {2, 23, 1}, {1, 70_001, 1}, {700, 131, 1}, {2, 9, 8}, {1, 40, 2077}, {3, 5, 3}} {
		lines := make([][]int, shape[0]*shape[2])
		for i := range product(shape) {
			line := i/shape[1]/shape[2]*shape[2] + i%shape[2]
			lines[line] = append(lines[line], i)
		}
		test(shape, lines)
	}
}

func TestNarrowProducts(t *testing.T) {
	inEachForm(t, func(t *testing.T, r *rand.Rand, run func(Plan, []ffi.Buffer, ...ffi.Buffer)) {
		for outputs := 1; outputs <= MaxNarrow; outputs++ {
			m, rows := Matrices{InOut, 16 + r.IntN(900), 1 + r.IntN(MaxNarrow), outputs, 16}, 1+r.IntN(9)
			x, w := odd(r, m.Batch*rows*m.Inputs), odd(r, m.Batch*m.Inputs*outputs)
			want, got := make([]float32, m.Batch*rows*outputs), results(m.Batch, rows, outputs)
			for i := range want {
				for input, row := 0, i/outputs; input < m.Inputs; input++ {
					want[i] += x[row*m.Inputs+input] * w[(row/rows*m.Inputs+input)*outputs+i%outputs]
				}
			}
			run(Product{Weights: m}, []ffi.Buffer{got}, floats(x, m.Batch, rows, m.Inputs), floats(w, len(w)))
			requireSame(t, want, got)
		}
	})
}

func TestMatricesTimesVectorsInFloat64(t *testing.T) {
	inEachForm(t, func(t *testing.T, r *rand.Rand, run func(Plan, []ffi.Buffer, ...ffi.Buffer)) {
		doubles := func(n int) []float64 {
			return lists.Map(whole3(r, n), func(x float32) float64 { return float64(x) * (1<<20 + 1) })
		}
		for range 20 {
			m, rows := Matrices{InOut, 1 + r.IntN(3), 1 + r.IntN(300), 1, 16}, 1+r.IntN(200)
			x, w := doubles(m.Batch*rows*m.Inputs), doubles(m.Batch*m.Inputs)
			want, got := make([]float64, m.Batch*rows), doubles(m.Batch*rows)
			for i, factor := range x {
				want[i/m.Inputs] += factor * w[i/m.Inputs/rows*m.Inputs+i%m.Inputs]
			}
			run(Product{Weights: m}, []ffi.Buffer{buffer(dtype.Float64, got, m.Batch, rows, 1)},
				buffer(dtype.Float64, x, m.Batch, rows, m.Inputs), buffer(dtype.Float64, w, len(w)))
			require.Equal(t, want, got)
		}
	})
}

func TestSoftmaxIsWithinAFewUnitsOfTheLastPlace(t *testing.T) {
	inEachForm(t, func(t *testing.T, r *rand.Rand, run func(Plan, []ffi.Buffer, ...ffi.Buffer)) {
		eachShape(func(shape []int, lines [][]int) {
			x, got := odd(r, product(shape)), results(shape...)
			if len(lines) == 1 {
				x = whole3(r, len(x))
			}
			x = lists.Map(x, func(x float32) float32 { return x * 20 * r.Float32() })
			run(Softmax{}, []ffi.Buffer{got}, floats(x, shape...))
			for _, line := range lines {
				most, sum := slices.Max(lists.Pick(x, line)), 0.0
				for _, i := range line {
					sum += math.Exp(float64(x[i] - most))
				}
				for _, i := range line {
					want, y := math.Exp(float64(x[i]-most))/sum, float64(as[float32](got.Data)[i])
					if math.IsNaN(want) != math.IsNaN(y) || math.Abs(y-want) > 1e-6*want+1e-37 {
						require.Failf(t, "wrong value", "element %d of %v is %v; want %v", i, shape, y, want)
					}
				}
			}
		})
	})
}

func TestExtremesAreTheFirst(t *testing.T) {
	inEachForm(t, func(t *testing.T, r *rand.Rand, run func(Plan, []ffi.Buffer, ...ffi.Buffer)) {
		eachShape(func(shape []int, lines [][]int) {
			plan := Extreme{r.IntN(2) == 0}
			sign := map[bool]float32{false: 1, true: -1}[plan.Least]
			x := lists.Map(odd(r, product(shape)), func(x float32) float32 { return sign * min(x, float32(math.Copysign(0, float64(x)))) })
			values, positions := results(len(lines)), make([]int32, len(lines))
			run(plan, []ffi.Buffer{values, buffer(dtype.Int32, positions, len(lines))}, floats(x, shape...))
			var want []float32
			for n, line := range lines {
				best := 0
				for i, at := range line {
					a, b := sign*x[at], sign*x[line[best]]
					if b == b && (a > b || a != a) {
						best = i
					}
				}
				want = append(want, x[line[best]])
				require.EqualValues(t, best, positions[n], "line %d of %v", n, shape)
			}
			requireSame(t, want, values)
			run(plan, []ffi.Buffer{values}, floats(x, shape...))
			requireSame(t, lists.Map(lines, func(line []int) float32 { return plan.of(lists.Pick(x, line)) }), values)
		})
	})
}

func TestSortsAreStableAndKeepEveryBit(t *testing.T) {
	inEachForm(t, func(t *testing.T, r *rand.Rand, run func(Plan, []ffi.Buffer, ...ffi.Buffer)) {
		for trial, n := range []int{1, 17, 100, 255, 1000, 1000, 5000, 5000, 40_000, 40_001, 40_002, 70_000} {
			plan, kept := Sort{trial%2 == 0, trial%3 != 1, trial%4 == 1}, []int{n, n, n, n, ceilDiv(n, 20)}[trial%5]
			x := odd(r, n)
			for i := range x {
				if trial%6 < 4 && r.IntN(8) > 0 {
					x[i] = float32(r.NormFloat64())
				}
			}
			order := make([]int32, n)
			for i := range order {
				order[i] = int32(i)
			}
			slices.SortStableFunc(order, func(i, j int32) int {
				if plan.Descending {
					i, j = j, i
				}
				if sign := cmp.Compare(-x[j], -x[i]); sign != 0 || plan.Numeric { // which has NaN as the greatest
					return sign
				}
				return cmp.Compare(int32(math.Float32bits(x[i])), int32(math.Float32bits(x[j])))
			})
			got, positions := []ffi.Buffer{results(1, kept)}, make([]int32, kept)
			if plan.Positions {
				got = append(got, buffer(dtype.Int32, positions, 1, kept))
			}
			run(plan, got, floats(x, 1, n))
			requireSame(t, lists.Map(order, func(i int32) float32 { return x[i] }), got[0])
			assert.True(t, !plan.Positions || slices.Equal(order[:kept], positions))
		}
	})
}

func TestBuffersThatDoNotSuitThePlanAreRefused(t *testing.T) {
	x, w, m := results(1, 8, 8), results(64), Matrices{InOut, 1, 8, 8, 16}
	window := &Window{[]int{1}, []int{1}, []int{1}, []int{0}, []int{0}, false}
	for name, c := range map[string]struct {
		plan Plan
		args []ffi.Buffer
	}{
		"too few weights":   {Product{Weights: m}, []ffi.Buffer{x, results(63)}},
		"no form":           {Product{Weights: Matrices{"", 1, 8, 8, 16}}, []ffi.Buffer{x, w}},
		"a missing vector":  {Product{Weights: m, Steps: []Step{{Op: AddVector}}}, []ffi.Buffer{x, w}},
		"a short array":     {Product{Weights: m, Steps: []Step{{Op: AddArray}}}, []ffi.Buffer{x, w, results(8)}},
		"an unknown step":   {Product{Weights: m, Steps: []Step{{Op: 99}}}, []ffi.Buffer{x, w}},
		"a spacing of zero": {Product{Weights: m, Window: window}, []ffi.Buffer{x, w}},
		"too little room":   {Pack{m}, []ffi.Buffer{w}},
		"another shape":     {Softmax{}, []ffi.Buffer{results(1, 8, 9)}},
		"too many maxima":   {Extreme{}, []ffi.Buffer{x}},
		"another type":      {Cumulate{}, []ffi.Buffer{buffer(dtype.Int8, make([]int8, 64), 1, 8, 8)}},
		"no operand":        {Sort{}, nil},
	} {
		assert.ErrorIs(t, execute(c.plan, &call{args: c.args, results: []ffi.Buffer{results(1, 8, 8)}, threads: alone{}}), pjrt.InvalidArgument, name)
	}
}
