package tests_go_test

import (
	"fmt"
	"math"
	"math/cmplx"
	"math/rand/v2"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"goarray/goarray"
	"goarray/pjrt"
)

// lapackCall is a program of one custom call. Types are such as "2x2xf32", and are
// separated by spaces. The layouts are the default, so LAPACK sees each matrix's memory
// as if it were column-major. Each alias is an operand and a result.
func lapackCall(routine, operands, results, attributes string, aliases ...[2]int) string {
	tensors := func(list string) (types []string) {
		for name := range strings.FieldsSeq(list) {
			types = append(types, "tensor<"+strings.NewReplacer("c64", "complex<f32>", "c128", "complex<f64>").Replace(name)+">")
		}
		return types
	}
	in, out := tensors(operands), tensors(results)
	var parameters, names, returned, pairs []string
	for i, t := range in {
		parameters, names = append(parameters, fmt.Sprintf("%%a%d: %s", i, t)), append(names, fmt.Sprintf("%%a%d", i))
	}
	for i := range out {
		returned = append(returned, fmt.Sprintf("%%r#%d", i))
	}
	for _, alias := range aliases {
		index := fmt.Sprint(alias[1])
		if len(out) == 1 {
			index = ""
		}
		pairs = append(pairs, fmt.Sprintf(
			"#stablehlo.output_operand_alias<output_tuple_indices = [%s], operand_index = %d, operand_tuple_indices = []>", index, alias[0]))
	}
	list := func(items []string) string { return strings.Join(items, ", ") }
	return fmt.Sprintf(`func.func @main(%s) -> (%s) {
	  %%r:%d = stablehlo.custom_call @lapack_%s_ffi(%s)
	    {api_version = 4 : i32, backend_config = {%s}, output_operand_aliases = [%s]} : (%s) -> (%[2]s)
	  return %[9]s : %[2]s
	}`, list(parameters), list(out), len(out), routine, list(names), attributes, list(pairs), list(in), list(returned))
}

// letters turns "uplo=L mode=V" into attributes.
func letters(settings string) string {
	var all []string
	for setting := range strings.FieldsSeq(settings) {
		name, value, _ := strings.Cut(setting, "=")
		all = append(all, fmt.Sprintf("%s = %d : ui8", name, value[0]))
	}
	return strings.Join(all, ", ")
}

func (r *rig) results(e *goarray.Executable, args ...goarray.Value) []*goarray.Array {
	return r.ownAll(e.Run(r.ctx, args...))
}

func zeroArguments(e *goarray.Executable) (args []goarray.Value) {
	for _, p := range e.Parameters() {
		size := int64(p.DType.Bits() / 8)
		for _, n := range p.Shape {
			size *= n
		}
		args = append(args, &goarray.Host{DType: p.DType, Shape: p.Shape, Data: make([]byte, size)})
	}
	return args
}

func TestLAPACKResultsAreTheSameHoweverTheyAlias(t *testing.T) {
	onBothPaths(t, 1, func(r *rig) {
		a := r.put(goarray.HostOf([]float64{2, 1, 0, 4}, 2, 2), r.client.Devices()[0])
		b := r.put(goarray.HostOf([]float64{2, 9, 4, 6}, 2, 2), r.client.Devices()[0])
		for _, aliases := range [][][2]int{nil, {{1, 0}}, {{0, 0}}} {
			e := r.compile(lapackCall("dtrsm", "2x2xf64 2x2xf64", "2x2xf64", letters("side=L uplo=L trans_x=N diag=N"), aliases...))
			requireValues(r, []float64{1, 2, 2, 1}, r.call(e, a, b))
			requireValues(r, []float64{1, 0, 0, 1}, r.call(e, a, a))
		}
		requireValues(r, []float64{2, 1, 0, 4}, a)
		requireValues(r, []float64{2, 9, 4, 6}, b)

		scaled := r.compile(lapackCall("dtrsm", "2x2xf64 2x2xf64 f64", "2x2xf64", letters("side=L uplo=L trans_x=N diag=N")))
		requireValues(r, []float64{3, 6, 6, 3}, r.call(scaled, a, b, goarray.Scalar(3.0)))
	})
}

func TestLAPACKReportsEachMemberOfABatch(t *testing.T) {
	onBothPaths(t, 1, func(r *rig) {
		nan := float32(math.NaN())
		a := goarray.HostOf([]float32{4, 2, 7, 10, 1, 2, 2, 1, 4, 0, nan, 9, nan, 0, 0, 1}, 4, 2, 2)
		out := r.results(r.compile(lapackCall("ssyevd", "4x2x2xf32", "4x2x2xf32 4x2xf32 4xi32", letters("mode=N uplo=L"))), a)
		requireValues(r, []int32{0, 0, 0, -4}, out[2])

		a = goarray.HostOf([]float32{4, 2, 7, 10, 1, 2, 2, 1}, 2, 2, 2)
		out = r.results(r.compile(lapackCall("spotrf", "2x2x2xf32", "2x2x2xf32 2xi32", letters("uplo=L"))), a)
		requireValues(r, []int32{0, 2}, out[1])
		assert.Equal(r, goarray.HostOf([]float32{2, 1, 7, 3}).Data, r.bytes(out[0])[:16])
	})
}

func TestLAPACKTakesEmptyMatrices(t *testing.T) {
	r := open(t, goarray.ClientOptions{DeviceCount: 1})
	run := func(routine, operands, results, attributes string) []*goarray.Array {
		e := r.compile(lapackCall(routine, operands, results, attributes))
		return r.results(e, zeroArguments(e)...)
	}
	for _, c := range [][4]string{
		{"sgetrf", "2x0x3xf32", "2x0x3xf32 2x0xi32 2xi32"},
		{"zpotrf", "2x0x0xc128", "2x0x0xc128 2xi32", letters("uplo=U")},
		{"cheevd", "2x0x0xc64", "2x0x0xc64 2x0xf32 2xi32", letters("mode=V uplo=L")},
		{"dgeev", "2x0x0xf64", "2x0xf64 2x0xf64 2x0x0xc128 2x0x0xc128 2xi32", letters("compute_left=V compute_right=V")},
		{"cgees", "2x0x0xc64", "2x0x0xc64 2x0x0xc64 2x0xc64 2xi32 2xi32", letters("mode=V sort=N")},
		{"dgehrd", "2x0x0xf64", "2x0x0xf64 2x0xf64 2xi32", "low = 1 : i32, high = 0 : i32"},
		{"ssytrd", "2x0x0xf32", "2x0x0xf32 2x0xf32 2x0xf32 2x0xf32 2xi32", letters("uplo=L")},
		{"sgesvd", "2x3x0xf32", "2x3x0xf32 2x0xf32 2x3x0xf32 2x0x0xf32 2xi32", letters("mode=S")},
	} {
		out := run(c[0], c[1], c[2], c[3])
		requireValues(r, []int32{0, 0}, out[len(out)-1])
	}
	assert.Empty(t, r.bytes(run("sgeqrf", "1000000000000x0x3xf32", "1000000000000x0x3xf32 1000000000000x0xf32", "")[0]))
	requireValues(r, []int32{1, 2, 3}, run("sgeqp3", "0x3xf32 3xi32", "0x3xf32 3xi32 0xf32", "")[1])
	requireValues(r, []float32{1, 0, 0, 1}, run("sorgqr", "2x2xf32 0xf32", "2x2xf32", "")[0])
	requireValues(r, []complex64{1, 0, 0, 1}, run("cgesdd", "0x2xc64", "0x2xc64 0xf32 0x0xc64 2x2xc64 i32", letters("mode=A"))[3])

	diagonal := goarray.HostOf([]float32{1, 1, 1})
	e := r.compile(lapackCall("sgtsv", "3xf32 3xf32 3xf32 3x0xf32", "3xf32 3xf32 3xf32 3x0xf32 i32", ""))
	args := zeroArguments(e)
	requireValues(r, []int32{0}, r.results(e, args[0], diagonal, args[2], args[3])[4])
}

func TestMalformedLAPACKCalls(t *testing.T) {
	r := open(t, goarray.ClientOptions{DeviceCount: 1})
	const left = "left = true, transpose = false"
	for message, c := range map[string][4]string{
		"has 1 operands and 1 results; want 1 and 3":    {"sgetrf", "2x2xf32", "2x2xf32"},
		"has 0 operands and 1 results; want 2 and 1":    {"sorgqr", "", "2x2xf32"},
		"operand 0 is float32[2]; want a matrix":        {"sgeqrf", "2xf32", "2xf32 2xf32"},
		"operand 0 is float32[2 2]; want float64[2 2]":  {"dgeqrf", "2x2xf32", "2x2xf32 2xf32"},
		"result 1 is int32[3 1]; want int32[3 2]":       {"sgetrf", "3x2x2xf32", "3x2x2xf32 3x1xi32 3xi32"},
		"result 2 is int32[]; want int32[3]":            {"sgetrf", "3x2x2xf32", "3x2x2xf32 3x2xi32 i32"},
		"operand 0 is float32[2 3]; want square":        {"spotrf", "2x3xf32", "2x3xf32 i32", letters("uplo=L")},
		`no attribute "uplo"`:                           {"spotrf", "2x2xf32", "2x2xf32 i32"},
		`"uplo" is 76, of type int32; want uint8`:       {"spotrf", "2x2xf32", "2x2xf32 i32", "uplo = 76 : i32"},
		`"uplo" is 88; want 76 ('L') or 85 ('U')`:       {"spotrf", "2x2xf32", "2x2xf32 i32", letters("uplo=X")},
		"operand 0 is float32[2 2]; want float32[3 3]":  {"strsm", "2x2xf32 2x3xf32", "2x3xf32", letters("side=R uplo=L trans_x=N diag=N")},
		"want no more columns than rows":                {"sorgqr", "2x3xf32 2xf32", "2x3xf32"},
		"float32[3]; want vectors of at most 2":         {"sormqr", "3x2xf32 3xf32 3x3xf32", "3x3xf32", left},
		"are 1 and 3; want 1 <= low <= high <= 2":       {"sgehrd", "2x2xf32", "2x2xf32 1xf32 i32", "low = 1 : i32, high = 3 : i32"},
		`"sort" is 83; want 78 ('N')`:                   {"cgees", "1x1xc64", "1x1xc64 1x1xc64 1xc64 i32 i32", letters("mode=V sort=S")},
		"result 2 is float32[3 2]; want float32[3 3]":   {"sgesdd", "3x2xf32", "3x2xf32 2xf32 3x2xf32 2x2xf32 i32", letters("mode=A")},
		"result 3 is float32[1 1]; want complex64[1 1]": {"sgeev", "1x1xf32", "1xf32 1xf32 1x1xf32 1x1xf32 i32", letters("compute_left=N compute_right=V")},
	} {
		e := r.compile(lapackCall(c[0], c[1], c[2], c[3]))
		err := r.outcome(e, zeroArguments(e)...)
		requireRefusal(t, err, pjrt.InvalidArgument, message)
		assert.ErrorContains(t, err, "lapack_"+c[0]+"_ffi")
	}
}

func TestLAPACKOnSeveralDevicesAtOnce(t *testing.T) {
	const members, n = 200, 8
	random := rand.New(rand.NewPCG(1, 2))
	a := make([]float64, members*n*n)
	for i := range a {
		a[i] = random.NormFloat64()
	}
	program := lapackCall("dgeev", "200x8x8xf64", "200x8xf64 200x8xf64 200x8x8xc128 200x8x8xc128 200xi32", letters("compute_left=N compute_right=V"))
	r := open(t, goarray.ClientOptions{DeviceCount: 4})
	var executables []*goarray.Executable
	for _, device := range r.client.Devices() {
		executables = append(executables, r.compile(program, device))
	}
	outs, errs := make([][]*goarray.Array, 4), make([]error, 4)
	var all sync.WaitGroup
	for i, e := range executables {
		all.Go(func() { outs[i], errs[i] = e.Run(r.ctx, goarray.HostOf(a, members, n, n)) })
	}
	all.Wait()
	for i := range outs {
		out := r.ownAll(outs[i], errs[i])
		re, imaginary, vectors := elements[float64](r, out[0]), elements[float64](r, out[1]), elements[complex128](r, out[3])
		worst := 0.0
		for j := range members * n { // each pair of a value and a vector
			matrix, v, norm := a[j/n*n*n:], vectors[j*n:][:n], 0.0
			for row := range n {
				residual := -complex(re[j], imaginary[j]) * v[row]
				for column, x := range v {
					residual += complex(matrix[column*n+row], 0) * x
				}
				worst, norm = max(worst, cmplx.Abs(residual)), math.Hypot(norm, cmplx.Abs(v[row]))
			}
			worst = max(worst, math.Abs(norm-1))
		}
		assert.Less(t, worst, 1e-12)
	}
}

func elements[T goarray.Element](r *rig, a *goarray.Array) []T {
	values, err := goarray.Values[T](r.ctx, a)
	require.NoError(r, err)
	return values
}
