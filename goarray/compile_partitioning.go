package goarray

import (
	"cmp"
	"slices"

	"goarray/goarray/internal/fault"
	"goarray/goarray/internal/hlo"
	"goarray/goarray/internal/program"
	"goarray/pjrt"
)

func counts(p *program.Program, o CompileOptions) (replicas, partitions int, err error) {
	for _, count := range []struct {
		name            string
		declared, given int
	}{{"replicas", p.Replicas, o.Replicas}, {"partitions", p.Partitions, o.Partitions}} {
		if count.given < 0 || count.given > 1<<20 {
			return 0, 0, fault.Invalid("asked for %d %s; want a number of devices", count.given, count.name)
		}
		if count.given != 0 && count.declared != 0 && count.given != count.declared {
			return 0, 0, fault.Invalid("asked for %d %s, but the program declares %d", count.given, count.name, count.declared)
		}
	}
	if p.Format == program.HLO && (p.Shardy || p.Tiled) && o.Devices == nil && o.Partitions == 0 {
		return 0, 0, fault.Invalid("the HLO module is sharded, and does not say over how many devices; pass the devices")
	}
	replicas = cmp.Or(p.Replicas, o.Replicas, 1)
	partitions = cmp.Or(p.Partitions, o.Partitions, max(len(o.Devices)/replicas, 1))
	return replicas, partitions, checkCollectives(p, o, replicas, partitions)
}

// checkCollectives refuses counts under which a collective would miss some of its
// devices. XLA compiles that, and where a count is 1 the collective returns its input.
func checkCollectives(p *program.Program, o CompileOptions, replicas, partitions int) error {
	uses := p.Collectives()
	guessed := cmp.Or(p.Replicas, p.Partitions, o.Replicas, o.Partitions) == 0 && !p.HasShardings()
	switch {
	case uses.Replicas > int64(replicas):
		return fault.Invalid("the program has a collective among %d replicas, and would be compiled for %d; "+
			"set num_replicas, or mhlo.num_replicas in its module", uses.Replicas, replicas)
	case uses.Devices > int64(replicas*partitions):
		return fault.Invalid("the program has a collective among %d devices, and would be compiled for %d; "+
			"pass the devices, or set num_replicas or num_partitions", uses.Devices, replicas*partitions)
	case uses.AllReplicas && guessed && partitions > 1:
		return fault.Invalid("the program reads replica_id or has a collective among all replicas, and does not say whether "+
			"its %d devices are replicas or partitions; set num_replicas=%[1]d, or num_partitions=%[1]d for one replica", partitions)
	}
	return nil
}

// tupled reports whether the compiled code takes its parameters as one tuple. The
// plugin makes that tuple for StableHLO, and aborts if an HLO module has none.
func tupled(p *program.Program, o CompileOptions) (bool, error) {
	if p.Format != program.HLO {
		return o.TupledArguments && len(p.Parameters) > 0, nil
	}
	if o.TupledArguments && !p.Tupled {
		return false, fault.Invalid("asked for tupled arguments, but the HLO module has %d plain parameters; want one tuple",
			len(p.Parameters))
	}
	return p.Tupled, nil
}

// choosePartitioning sets which shardings are the compiler's to choose.
func (c *Client) choosePartitioning(p *program.Program, o CompileOptions, to *hlo.Options) (err error) {
	if to.OpenParameters, err = oneForEach("parameter", o.PropagateToParameters, len(p.Parameters)); err != nil {
		return err
	}
	if to.OpenResults, err = oneForEach("result", o.PropagateToResults, len(p.Results)); err != nil {
		return err
	}
	if to.Partitions == 1 {
		to.OpenParameters, to.OpenResults = nil, nil
	} else if to.OpenResults == nil {
		to.OpenResults = openResults(p)
	} else if !p.Shardy && p.Format != program.HLO && len(p.ShardedResults) == 0 &&
		slices.Contains(to.OpenResults, true) && slices.Contains(to.OpenResults, false) {
		// GSPMD would propagate to them all.
		return fault.Invalid("sharding propagation is set to %v, and no result has a sharding to keep; annotate those set to false",
			to.OpenResults)
	}
	if o.AutoSPMD == nil {
		return nil
	}
	if err := o.AutoSPMD.check(to.Partitions); err != nil {
		return err
	}
	if c.quirks.IgnoresAutoSPMD {
		return fault.Status(pjrt.Unimplemented, "the %s plugin has no automatic SPMD partitioning; "+
			"annotate some values, and let their shardings propagate to the parameters and results", c.platform)
	}
	to.AutoSPMD, to.AutoMeshShape, to.AutoMeshIDs = true, o.AutoSPMD.MeshShape, o.AutoSPMD.MeshIDs
	return nil
}

// oneForEach spreads a single choice over n values. The compiler aborts on any
// other number of them.
func oneForEach(role string, choices []bool, n int) ([]bool, error) {
	switch len(choices) {
	case 0:
		return nil, nil
	case 1:
		return slices.Repeat(choices, n), nil
	case n:
		return choices, nil
	}
	return nil, fault.Invalid("sharding propagation is set for %d %ss, and the program has %d; want one entry for each, or one for all",
		len(choices), role, n)
}

// openResults lets the compiler pick the sharding of each result that has none,
// as JAX does. Otherwise it would gather them all onto every device.
func openResults(p *program.Program) []bool {
	if p.Format == program.HLO {
		return nil
	}
	open := slices.Repeat([]bool{true}, len(p.Results))
	for _, i := range p.ShardedResults {
		if i < len(open) {
			open[i] = false
		}
	}
	return open
}

func (a *AutoSPMD) check(partitions int) error {
	outside := func(n int64) bool { return n < 1 || n > int64(partitions) }
	if len(a.MeshShape) > 0 && (slices.ContainsFunc(a.MeshShape, outside) || elements(a.MeshShape) != int64(partitions)) {
		return fault.Invalid("the mesh for automatic SPMD has the shape %v; want one of %d partitions", a.MeshShape, partitions)
	}
	for i, id := range slices.Sorted(slices.Values(a.MeshIDs)) {
		if id != int64(i) || len(a.MeshIDs) != partitions {
			return fault.Invalid("the mesh for automatic SPMD has the ids %v; want each of 0 to %d once", a.MeshIDs, partitions-1)
		}
	}
	return nil
}
