package passes

import (
	"slices"

	"goarray/goarray/internal/ir"
)

// maxRounds and maxRound bound the steps of a loop that is written out, and the operations of one.
const maxRounds, maxRound = 8, 100

// JAX's random numbers for the CPU come from a loop of five rounds of integer arithmetic, whose state goes
// through memory at each. Written out, they are one fusion. A fence keeps that from growing into its
// neighbours, which would compute it again for each use.
//
//	while(x) { f }  =>  fence(f(f(f(f(f(x))))))
var rounds = &pass{on: []string{"while", "xor"}, rule: func(p *program, op *ir.Op) {
	last := remember[[]*ir.Op](p) // the operations that end in a fence in place of their loops
	if slices.Contains(*last, op) {
		p.Replace(p.fence(p.Keep()...)...)
	}
	if !op.Is("while") || p.Partitions > 1 || !isIntegerArithmetic(op.Regions[1]) {
		return
	}
	count, isLarge := p.tripCount(op), func(v *ir.Value) bool { return v.Count() >= minTuned }
	if count < 1 || count > maxRounds || enclosingLoop(op) == nil && !slices.ContainsFunc(op.Operands, isLarge) {
		return
	}
	values := slices.Clone(op.Operands)
	for range count {
		values = p.Inline(op.Regions[1], values...)
	}
	var used []*ir.Value
	var users []*ir.Op
	for i, v := range op.Results {
		if p.users[v] != nil {
			used, users = append(used, values[i]), append(users, p.users[v]...)
		}
	}
	if users = slices.Compact(users); len(users) == 1 && users[0].Is("xor") && users[0].Parent == op.Parent {
		*last = append(*last, users[0])
	} else if used != nil {
		used = p.fence(used...)
		for i, v := range op.Results {
			if p.users[v] != nil {
				values[i], used = used[0], used[1:]
			}
		}
	}
	p.offer(op, values...)
}}

func isIntegerArithmetic(body *ir.Region) bool {
	return all(body.Ops, len(body.Ops) <= maxRound)(func(op *ir.Op) bool {
		return op.Is("return") || isRepairable(op) && len(op.Results) == 1 && op.Results[0].IsInteger() &&
			op.Is("constant", "convert", "slice", "reshape", "broadcast_in_dim", "add", "subtract", "or", "xor", "and", "shift_left", "shift_right_logical") &&
			!slices.ContainsFunc(op.Operands, func(v *ir.Value) bool { return !v.IsInteger() }) &&
			(!op.Is("slice") || op.Results[0].Count() == 1 && op.Operands[0].Count() <= 16)
	})
}

// tripCount returns how often a loop runs that counts from one constant up to another, or -1.
func (p *program) tripCount(loop *ir.Op) int {
	condition, body := loop.Regions[0], loop.Regions[1]
	test := madeBy(condition.Returned()[0], "compare")
	if test == nil || test.Text("comparison_direction") != "LT" || test.Operands[0].Region != condition || !test.Operands[0].IsInteger() ||
		slices.ContainsFunc(condition.Ops, func(op *ir.Op) bool { return !op.Is("return") && !isPure(op) }) {
		return -1
	}
	i := test.Operands[0].Index
	start, startKnown := p.number(loop.Operands[i])
	limit, limitKnown := p.number(test.Operands[1])
	if !startKnown || !limitKnown || start < 0 || limit < 0 || max(start, limit) > 1<<30 || !p.addsOne(body.Parameters[i], body.Returned()[i]) {
		return -1
	}
	return int(max(limit-start, 0))
}
