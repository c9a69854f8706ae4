package jaxcalls

import (
	"cmp"
	"slices"
	"unsafe"

	"goarray/goarray/dtype"
	"goarray/goarray/ffi"
)

type number interface {
	int32 | int64 | inexact
}

// sparseProduct is (values, row starts, columns, dense) -> (product), for a matrix in compressed rows
// and a row-major matrix or a vector. Entries after the last row's end are padding.
func sparseProduct(c *ffi.Call) error {
	if err := expect(c, 4, 1); err != nil {
		return err
	}
	values, starts, columns, dense, product := c.Args[0], c.Args[1], c.Args[2], c.Args[3], c.Results[0]
	switch rank := len(dense.Shape); {
	case rank != 1 && rank != 2:
		return refuse("operand 3 is %s; want a vector or a matrix", dense)
	case len(product.Shape) != rank:
		return refuse("the result is %s; want as many axes as operand 3, which is %s", product, dense)
	case starts.DType != dtype.Int32 && starts.DType != dtype.Int64:
		return refuse("operand 1 is %s; want int32 or int64", starts)
	case slices.ContainsFunc(c.Args, func(b ffi.Buffer) bool { return sharesMemory(b, product) }):
		return refuse("the result is aliased to an operand; want memory of its own")
	}
	rows, entries := product.Shape[0], []int64{int64(values.Len())}
	if err := cmp.Or(
		check("operand 0", values, dense.DType, entries),
		check("operand 1", starts, starts.DType, []int64{rows + 1}),
		check("operand 2", columns, starts.DType, entries),
		check("the result", product, dense.DType, append([]int64{rows}, dense.Shape[1:]...)),
	); err != nil {
		return err
	}
	switch dense.DType {
	case dtype.Int32:
		return sparseProductOf[int32](c)
	case dtype.Int64:
		return sparseProductOf[int64](c)
	case dtype.Float32:
		return sparseProductOf[float32](c)
	case dtype.Float64:
		return sparseProductOf[float64](c)
	case dtype.Complex64:
		return sparseProductOf[complex64](c)
	case dtype.Complex128:
		return sparseProductOf[complex128](c)
	}
	return refuse("operand 3 is %s; want int32, int64, float32, float64, complex64 or complex128", dense)
}

func sharesMemory(a, b ffi.Buffer) bool {
	return len(a.Data) > 0 && len(b.Data) > 0 && unsafe.SliceData(a.Data) == unsafe.SliceData(b.Data)
}

func sparseProductOf[T number](c *ffi.Call) error {
	if c.Args[1].DType == dtype.Int32 {
		return multiplyRows[T, int32](c)
	}
	return multiplyRows[T, int64](c)
}

func multiplyRows[T number, I int32 | int64](c *ffi.Call) error {
	values, starts, columns := as[T](c.Args[0].Data), as[I](c.Args[1].Data), as[I](c.Args[2].Data)
	dense, product := as[T](c.Args[3].Data), as[T](c.Results[0].Data)
	if err := checkIndices(starts, columns, c.Args[3].Shape[0]); err != nil {
		return err
	}
	rows, width := len(starts)-1, ffi.Buffer{Shape: c.Args[3].Shape[1:]}.Len()
	spread(c, workers(c, rows, (rows+len(values))*(width+2)), rows, func(_, first, end int) {
		for row := first; row < end; row++ {
			factors, places := values[starts[row]:starts[row+1]], columns[starts[row]:starts[row+1]]
			if width == 1 {
				product[row] = gatheredSum(factors, places, dense)
			} else {
				sumOfRows(product[row*width:][:width], factors, places, dense)
			}
		}
	})
	return nil
}

func checkIndices[I int32 | int64](starts, columns []I, limit int64) error {
	var last I
	for i, start := range starts {
		if start < last || int64(start) > int64(len(columns)) {
			return refuse("the row start at %d is %d; want %d to %d, in order and within the entries", i, start, last, len(columns))
		}
		last = start
	}
	for i := starts[0]; i < last; i++ {
		if column := int64(columns[i]); column < 0 || column >= limit {
			return refuse("entry %d is in column %d; the matrix has %d", i, column, limit)
		}
	}
	return nil
}

func gatheredSum[T number, I int32 | int64](factors []T, places []I, dense []T) (sum T) {
	for i, factor := range factors {
		sum += factor * dense[places[i]]
	}
	return sum
}

// sumOfRows takes four rows at a time, which spares most of the loads and stores of sum.
func sumOfRows[T number, I int32 | int64](sum, factors []T, places []I, dense []T) {
	clear(sum)
	row := func(i int) []T { return dense[int(places[i])*len(sum):] }
	i, n := 0, len(sum)
	for ; i+4 <= len(factors); i += 4 {
		f0, f1, f2, f3 := factors[i], factors[i+1], factors[i+2], factors[i+3]
		r0, r1, r2, r3 := row(i)[:n], row(i + 1)[:n], row(i + 2)[:n], row(i + 3)[:n]
		for j := range sum {
			sum[j] += f0*r0[j] + f1*r1[j] + f2*r2[j] + f3*r3[j]
		}
	}
	for ; i < len(factors); i++ {
		factor := factors[i]
		for j, v := range row(i)[:n] {
			sum[j] += factor * v
		}
	}
}
