package passes

import (
	"slices"

	"goarray/goarray/internal/ir"
)

// The partitioner pads indices that it splits unevenly, or splits to match the updates, and often forgets
// to make the padding miss. An axis that the number of devices divides is split evenly by any part of
// the mesh.
var unevenScatters = &pass{name: "uneven-scatters", on: []string{"scatter"}, partitioned: true,
	rule: func(p *program, op *ir.Op) {
		isUneven := func(n int64) bool { return n%int64(p.Partitions) != 0 }
		indices, windows := indexOperands(op), op.Ints("update_window_dims")
		indices[0] = p.keepWhole(indices[0], axesWhere(indices[0], func(axis, n int64) bool {
			return isUneven(n) && axis != op.Int("index_vector_dim")
		})...)
		updates := op.Operands[len(op.Results)+1:]
		for i, v := range updates {
			updates[i] = p.keepWhole(v, axesWhere(v, func(axis, n int64) bool { return isUneven(n) && !slices.Contains(windows, axis) })...)
		}
	}}

// The partitioner cannot split the parts of one index, and tries.
var indexVectors = &pass{name: "index-vectors", on: []string{"gather", "scatter"}, partitioned: true,
	rule: func(p *program, op *ir.Op) {
		indices := indexOperands(op)
		indices[0] = p.keepWhole(indices[0], axesWhere(indices[0], func(axis, _ int64) bool { return axis == op.Int("index_vector_dim") })...)
	}}
