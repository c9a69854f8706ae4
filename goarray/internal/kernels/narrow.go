package kernels

// Products whose results are too narrow for tiles.

// MaxNarrow is the most outputs of a matrix whose rows fit two vectors.
const MaxNarrow = 16

// narrow is a batch of small products in float32, with the weights in the form [InOut].
func (j *job) narrow(c *call) {
	rows, w := j.counts[0], as[float32](j.data)
	c.spread(c.workers(j.batch*rows*(j.inputs+2)), j.batch, func(_, first, end int) {
		y, x, w := j.out[first*rows*j.outputs:], j.x[first*rows*j.inputs:], w[first*j.inputs*j.outputs:]
		if narrowVectors(y, x, w, end-first, rows, j.inputs, j.outputs) {
			return
		}
		for row := range (end - first) * rows {
			sums := y[row*j.outputs:][:j.outputs]
			clear(sums)
			accumulate(sums, x[row*j.inputs:][:j.inputs], as[byte](w[row/rows*j.inputs*j.outputs:]), j.outputs, 0)
		}
	})
}

// column is a batch of matrices times vectors in float64.
func (j *job) column(c *call) {
	const group = 4 // rows that are read together
	y, x, w, rows := as[float64](j.out), as[float64](j.x), as[float64](j.data), j.counts[0]
	groups := ceilDiv(rows, group)
	c.spread(c.workers(len(x)), j.batch*groups, func(_, first, end int) {
		for i := first; i < end; i++ {
			batch, row := i/groups, i%groups*group
			vector, matrix := w[batch*j.inputs:][:j.inputs], x[(batch*rows+row)*j.inputs:]
			results, sums, seen := y[batch*rows:][row:min(row+group, rows)], [group]float64{}, 0
			if len(results) == group {
				seen = doubleDotVectors(&sums, vector, matrix)
			}
			for r := range results {
				for input := seen; input < j.inputs; input++ {
					sums[r] += vector[input] * matrix[r*j.inputs+input]
				}
				results[r] = sums[r]
			}
		}
	})
}
