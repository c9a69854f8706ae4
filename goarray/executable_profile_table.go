package goarray

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"goarray/goarray/internal/hlo"
	"goarray/goarray/internal/stopwatch"
)

// Profile is the time of one call of a program, by operation. Each time is the median of several runs.
type Profile struct {
	// Name is the program's.
	Name string
	// Call is the time of an ordinary call, which also launches the program and allocates
	// its memory, and may run several operations at once.
	Call time.Duration
	// Operations has those that ran, from the slowest.
	Operations []ProfiledOperation
}

// ProfiledOperation is an instruction of the optimized program. A fusion is one.
type ProfiledOperation struct {
	// Name is the instruction's in [Executable.OptimizedText].
	Name string
	// Kind is its opcode or a custom call's target. A fusion is named for its costliest
	// part, if it has one: "reduce fusion".
	Kind string
	// Time covers all its runs in one call. On several devices it is their mean. That of a
	// loop, a conditional or a call leaves out the operations inside.
	Time time.Duration
	Runs int64
	// Shape is its result's on one device, and Operands has those of its operands.
	Shape    string
	Operands []string
	// Inside is the Name of the loop, conditional or call that runs it, or "".
	Inside string
	// Source is the name that the program gave it, and Stack the lines that made it,
	// innermost first. Either may be empty.
	Source string
	Stack  []Frame
}

func newProfile(name string, steps []hlo.Step, calls []time.Duration, rounds [][]stopwatch.Reading) *Profile {
	p, times := &Profile{Name: name, Call: median(calls)}, make([]time.Duration, len(rounds))
	for i := hlo.FirstStep; i < len(steps); i++ {
		s := steps[i]
		op := ProfiledOperation{Name: s.Name, Kind: s.Kind, Shape: s.Shape, Operands: s.Operands, Inside: s.Inside, Source: s.Source}
		for round, readings := range rounds {
			times[round], op.Runs = readings[i].Time, max(op.Runs, readings[i].Runs)
		}
		for _, f := range s.Stack {
			op.Stack = append(op.Stack, Frame{Function: f.Function, File: f.File, Line: f.Line})
		}
		if op.Time = median(times); op.Runs > 0 {
			p.Operations = append(p.Operations, op)
		}
	}
	slices.SortStableFunc(p.Operations, func(a, b ProfiledOperation) int { return cmp.Compare(b.Time, a.Time) })
	return p
}

func median(times []time.Duration) time.Duration {
	slices.Sort(times)
	return times[(len(times)-1)/2]
}

// Total adds up the times of the operations.
func (p *Profile) Total() (total time.Duration) {
	for _, op := range p.Operations {
		total += op.Time
	}
	return total
}

// String returns a table of all the operations.
func (p *Profile) String() string {
	var out strings.Builder
	total := p.Total()
	fmt.Fprintf(&out, "%s: a call takes %v, and its operations add up to %v\n", cmp.Or(p.Name, "main"), p.Call, total)
	table := tabwriter.NewWriter(&out, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "time\tshare\truns\tkind\tname\tshape\tline\tsource")
	for _, op := range p.Operations {
		line := ""
		if len(op.Stack) > 0 {
			line = fmt.Sprint(op.Stack[0].File, ":", op.Stack[0].Line)
		}
		fmt.Fprintf(table, "%v\t%.1f%%\t%d\t%s\t%s\t%s\t%s\t%s\n",
			op.Time, 100*float64(op.Time)/float64(max(total, 1)), op.Runs, op.Kind, op.Name, op.Shape, line, op.Source)
	}
	table.Flush()
	return out.String()
}
