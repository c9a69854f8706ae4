package passes

import (
	"regexp"
	"slices"

	"goarray/goarray/dtype"
	"goarray/goarray/internal/ir"
)

// maxSolved is the most rows of a matrix whose elimination is written out.
const maxSolved = 8

var smallRoutine = regexp.MustCompile(`^lapack_[sd](getrf|trsm|potrf)_ffi$`)

// For a small matrix, calling LAPACK takes longer than the arithmetic, and keeps a loop from
// becoming one piece of code (see smallLoops). So LU, Cholesky and triangular solves are written
// out, with LAPACK's pivots and status, in a loop or for a large batch.
var smallSolves = &pass{on: []string{"custom_call"}, rule: func(p *program, op *ir.Op) {
	routine := smallRoutine.FindStringSubmatch(op.Text(target))
	// Only JAX's own calls are known to have the layouts under which LAPACK sees each matrix as it is.
	if origin, _ := op.Attributes.Get("mhlo.frontend_attributes").(ir.Dictionary); routine == nil || !origin.Has("num_batch_dims") {
		return
	}
	a := op.Operands[0]
	if a.Rank() < 2 || a.Count() == 0 || a.DType != dtype.Float32 && a.DType != dtype.Float64 {
		return
	}
	m := matrices{p, a.Rank() - 2, a.Rank() - 1}
	if n := a.Shape[m.row]; n > maxSolved || n != a.Shape[m.column] || enclosingLoop(op) == nil && a.Count() < 64*n*n {
		return
	}
	config, _ := op.Attributes.Get("mhlo.backend_config").(ir.Dictionary)
	option := func(name, letters string) int {
		code, _ := config.Get(name).(int64)
		return slices.Index([]rune(letters), rune(code))
	}
	upper, right, transposed, unit := option("uplo", "LU"), option("side", "LR"), option("trans_x", "NTC"), option("diag", "NU")
	var made []*ir.Value
	switch {
	case routine[1] == "getrf":
		made = m.lu(a)
	case routine[1] == "potrf" && upper >= 0:
		factor, status := m.cholesky(m.flipped(a, upper == 1))
		made = []*ir.Value{m.flipped(factor, upper == 1), status}
	case routine[1] == "trsm" && min(upper, right, transposed, unit) >= 0 && len(op.Operands) == 2 && op.Operands[1].Count() > 0:
		flips := (transposed > 0) != (right == 1) // X A = B is the transpose of A' X' = B'
		x := m.substituted(m.flipped(a, flips), m.flipped(op.Operands[1], right == 1), (upper == 1) != flips, unit == 1)
		made = []*ir.Value{m.flipped(x, right == 1)}
	}
	if ir.HaveTypes(made, ir.TypesOf(op.Results)) {
		op.Attributes = nil // or the last operation would take over those that are only a custom call's
		p.Replace(made...)
	}
}}

// matrices builds operations on a batch of them.
type matrices struct {
	*program
	row, column int // axes
}

func (m matrices) flipped(a *ir.Value, flip bool) *ir.Value {
	if !flip {
		return a
	}
	return m.Transpose(a, append(ir.Axes(m.row), int64(m.column), int64(m.row)))
}

func (m matrices) at(a *ir.Value, axis int, i int64) *ir.Value { return m.part(a, axis, i, i+1) }

// where compares the index on an axis, for each element of a.
func (m matrices) where(a *ir.Value, axis int, direction string, i int64) *ir.Value {
	t := a.Of(dtype.Int32)
	return m.Compare(m.Iota(t, int64(axis)), direction, m.Int(t, i))
}

// eliminated returns a less the outer product of a column and a row, where the mask holds.
func (m matrices) eliminated(mask, a, column, row *ir.Value) *ir.Value {
	// Without its rounding, equal rows would not cancel, and a singular matrix would get an inverse.
	outer := m.rounded(m.Apply("multiply", m.stretched(column, a.Shape), m.stretched(row, a.Shape)))
	return m.Select(mask, m.Apply("subtract", a, outer), a)
}

// noted returns the status, which is the number of the first step that failed.
func (m matrices) noted(status, failed *ir.Value, step int64) *ir.Value {
	failed = m.Reshape(failed, failed.Shape[:m.row]...)
	zero, number := m.Int(failed.Of(dtype.Int32), 0), m.Int(failed.Of(dtype.Int32), step+1)
	if status == nil {
		return m.Select(failed, number, zero)
	}
	return m.Select(m.Apply("and", failed, m.Compare(status, "EQ", zero)), number, status)
}

func (m matrices) lu(a *ir.Value) []*ir.Value {
	var pivots []*ir.Value
	var status *ir.Value
	n := a.Shape[m.row]
	for k := range n {
		old := m.at(a, m.row, k)
		best, pivot := old, m.at(old, m.column, k)
		index := m.Int(pivot.Of(dtype.Int32), k)
		for i := k + 1; i < n; i++ {
			row := m.at(a, m.row, i)
			candidate := m.at(row, m.column, k)
			better := m.Compare(m.Apply("abs", candidate), "GT", m.Apply("abs", pivot))
			best, pivot, index = m.Select(m.stretched(better, row.Shape), row, best), m.Select(better, candidate, pivot), m.Select(better, m.Int(index.Type, i), index)
		}
		singular := m.Compare(pivot, "EQ", m.Number(pivot.Type, 0))
		status = m.noted(status, singular, k)
		pivots = append(pivots, m.Reshape(m.Apply("add", index, m.Int(index.Type, 1)), index.Shape[:m.column]...))
		if k == n-1 {
			break
		}
		chosen := m.Compare(m.Iota(a.Of(dtype.Int32), int64(m.row)), "EQ", m.stretched(index, a.Shape))
		a = m.Select(m.where(a, m.row, "EQ", k), m.stretched(best, a.Shape), m.Select(chosen, m.stretched(old, a.Shape), a))
		column, below := m.at(a, m.column, k), m.where(a, m.row, "GT", k)
		column = m.Apply("divide", column, m.stretched(m.Select(singular, m.Number(pivot.Type, 1), pivot), column.Shape))
		a = m.eliminated(m.Apply("and", below, m.where(a, m.column, "GT", k)), a, column, best)
		a = m.Select(m.Apply("and", below, m.where(a, m.column, "EQ", k)), m.stretched(column, a.Shape), a)
	}
	return []*ir.Value{a, m.Concatenate(int64(m.row), pivots...), status}
}

// cholesky reads and writes the lower triangle.
func (m matrices) cholesky(a *ir.Value) (_, status *ir.Value) {
	t := a.Of(dtype.Int32)
	lower := m.Compare(m.Iota(t, int64(m.row)), "GE", m.Iota(t, int64(m.column)))
	for k := range a.Shape[m.row] {
		column := m.at(a, m.column, k)
		square := m.at(column, m.row, k)
		status = m.noted(status, m.Apply("not", m.Compare(square, "GT", m.Number(square.Type, 0))), k)
		root := m.stretched(m.Apply("sqrt", square), column.Shape)
		column = m.Select(m.where(column, m.row, "EQ", k), root, m.Apply("divide", column, root))
		a = m.eliminated(m.Apply("and", lower, m.where(a, m.column, "GT", k)), a, column, m.flipped(column, true))
		a = m.Select(m.Apply("and", lower, m.where(a, m.column, "EQ", k)), m.stretched(column, a.Shape), a)
	}
	return a, status
}

// substituted solves a x = b, and reads only one triangle of a.
func (m matrices) substituted(a, b *ir.Value, upper, unit bool) *ir.Value {
	order, later := ir.Axes(int(a.Shape[m.row])), "GT"
	if upper {
		slices.Reverse(order)
		later = "LT"
	}
	for _, k := range order {
		column, x := m.at(a, m.column, k), m.at(b, m.row, k)
		if !unit {
			x = m.Apply("divide", x, m.stretched(m.at(column, m.row, k), x.Shape))
		}
		b = m.Select(m.where(b, m.row, "EQ", k), m.stretched(x, b.Shape), m.eliminated(m.where(b, m.row, later, k), b, column, x))
	}
	return b
}
