package program

import (
	"regexp"
	"slices"
	"strings"

	"goarray/goarray/internal/hlo/field"
	"goarray/goarray/internal/ir"
)

// Collectives is what a program's collectives, and its reads of replica_id, ask of the
// devices. XLA does not check them when it compiles for one: each then returns its input.
type Collectives struct {
	// Present tells whether there is any.
	Present bool
	// Devices is one more than the highest id that any of them lists, and Replicas the
	// same for those among replicas, which are those without a channel.
	Devices, Replicas int64
	// AllReplicas tells whether one depends on the number of replicas, and lists none.
	AllReplicas bool
}

func (c *Collectives) add(channel int64, ids []int64) {
	c.Present = true
	if len(ids) == 0 {
		c.AllReplicas = c.AllReplicas || channel <= 0
		return
	}
	count := min(slices.Max(ids), 1<<31) + 1
	if c.Devices = max(c.Devices, count); channel <= 0 {
		c.Replicas = max(c.Replicas, count)
	}
}

var collectiveOperations = []string{
	"all_gather", "all_reduce", "all_to_all", "collective_broadcast", "collective_permute", "cross-replica-sum",
	"reduce_scatter", "replica_id",
}

var collectiveOpcode = regexp.MustCompile(`^((ragged-)?all-(reduce|gather|to-all)|reduce-scatter|collective-(permute|broadcast)|replica-id)(-start)?$`)

// Collectives leaves what is malformed for the plugin to refuse.
func (p *Program) Collectives() (c Collectives) {
	if p.Format == HLO {
		c.readHLO(p.Code)
	} else if m, err := p.form(); err == nil {
		c.read(m)
	}
	return c
}

func (c *Collectives) read(m *ir.Module) {
	for op := range m.File.Walk() {
		if slices.Contains(collectiveOperations, strings.TrimPrefix(op.Name, "mhlo.")) {
			c.add(op.Channel(), append(op.Ints("replica_groups"), op.Ints("source_target_pairs")...))
		}
	}
}

func (c *Collectives) readHLO(module message) {
	const pairSource, pairTarget = 1, 2
	const listGroups, listIota = 1, 2
	const iotaGroups, iotaGroupSize = 1, 2
	for computation := range module.Children(field.ModuleComputations) {
		for in := range computation.Children(field.ComputationInstructions) {
			if !collectiveOpcode.Match(in.Child(field.InstructionOpcode)) {
				continue
			}
			var ids []int64
			list := in.Child(field.InstructionDeviceList)
			for _, group := range slices.AppendSeq(slices.Collect(in.Children(field.InstructionGroups)), list.Children(listGroups)) {
				ids = append(ids, group.Ints(field.ListItems)...)
			}
			for _, counted := range []message{in.Child(field.InstructionIotaGroups), list.Child(listIota)} {
				if counted != nil {
					ids = append(ids, counted.Int(iotaGroups)*counted.Int(iotaGroupSize)-1)
				}
			}
			for pair := range in.Children(field.InstructionPairs) {
				ids = append(ids, pair.Int(pairSource), pair.Int(pairTarget))
			}
			c.add(in.Int(field.InstructionChannel), ids)
		}
	}
}
