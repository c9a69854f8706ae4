package exported

import (
	"goarray/goarray"
	"goarray/goarray/internal/fault"
	"goarray/goarray/internal/program"
)

// Summary is what a program says of itself, without being compiled.
type Summary struct {
	// Format is "MLIR text", "MLIR bytecode" or "HLO".
	Format string
	Name   string
	// StableHLOVersion is that of portable bytecode, and zero otherwise.
	StableHLOVersion [3]int
	// Replicas and Partitions are 0 where it does not declare them.
	Replicas, Partitions int
	// Parameters and Results are its flat signature, with no shardings and -1 for
	// a dynamic size. They are nil if it cannot be called, and Obstacle then says why.
	Parameters, Results []goarray.Port
	Obstacle            string
	// Donated tells, for each parameter, whether a call consumes it.
	Donated []bool
	// CustomCalls lists their targets, sorted.
	CustomCalls []string
}

// Summarize reads an export's Module, or anything else that [goarray.Client.Compile] takes.
func Summarize(code []byte) (*Summary, error) {
	p, err := program.Peek(code)
	if err != nil {
		return nil, fault.Invalid("%v", err)
	}
	s := &Summary{
		Format: p.Format.String(), Name: p.Name, StableHLOVersion: p.Version,
		Replicas: p.Replicas, Partitions: p.Partitions, Donated: p.Donated, CustomCalls: p.CustomCalls,
	}
	if p.Unfit != nil {
		s.Obstacle = p.Unfit.Error()
		return s, nil
	}
	for i, t := range p.Parameters {
		s.Parameters = append(s.Parameters, goarray.Port{DType: t.DType, Shape: t.Shape, Donated: p.Donated[i]})
	}
	for _, t := range p.Results {
		var shape []int64
		for _, n := range t.Shape {
			shape = append(shape, max(n, -1))
		}
		s.Results = append(s.Results, goarray.Port{DType: t.DType, Shape: shape})
	}
	return s, nil
}

// Is reports whether data is an export rather than a bare program, though it may
// be a damaged one.
func Is(data []byte) bool { return isExport(newBuffer(data).tableVia(0)) }

// isExport looks for fields that every export has. The root table comes first in
// a file, so it outlasts a cut.
func isExport(root table) bool {
	return root.number(exportVersion, 2) != 0 && root.field(exportInTree, 4) != 0 && root.field(exportModule, 4) != 0
}
