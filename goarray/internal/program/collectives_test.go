package program

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"goarray/goarray/internal/hlo/field"
)

func TestCollectivesInEveryFormat(t *testing.T) {
	for suffix := range suffixes {
		assert.Equal(t, Collectives{Present: true, Devices: 8}, read(t, fixture(t, olderJAX+"summed"+suffix)).Collectives(), suffix)
		newer := read(t, fixture(t, newerJAX+"summed"+suffix)).Collectives()
		assert.True(t, newer.Present && newer.Replicas == 0 && !newer.AllReplicas, suffix)
		assert.Zero(t, read(t, fixture(t, newerJAX+"ranked"+suffix)).Collectives(), suffix)
	}
	three := Collectives{Present: true, Devices: 3, Replicas: 3}
	for _, name := range []string{"ring.mlirbc", "ring.vhlo"} {
		assert.Equal(t, three, read(t, fixture(t, newerJAX+name)).Collectives(), name)
	}
	reduce := message{}.AddBytes(field.InstructionOpcode, []byte("all-reduce"))
	assert.Equal(t, Collectives{Present: true, AllReplicas: true}, read(t, moduleOf(reduce)).Collectives())
	assert.Equal(t, three, read(t, moduleOf(reduce.AddBytes(field.InstructionGroups, message{}.AddInts(field.ListItems, 2, 0, 1)))).Collectives())
}

func TestCollectivesInText(t *testing.T) {
	const gather, channel = `"stablehlo.all_gather"(%a) `, "channel_handle = #stablehlo.channel_handle<handle = 2, type = 1>"
	const pairs, types = " : tensor<2x2xi64>", " : (!t) -> !t"
	all, two := Collectives{Present: true, AllReplicas: true}, Collectives{Present: true, Devices: 2, Replicas: 2}
	for line, want := range map[string]Collectives{
		`// stablehlo.replica_id`:                                                      {},
		`"x.y"() {name = "stablehlo.replica_id"} : () -> ()`:                           {},
		`%r = stablehlo.replica_id : tensor<ui32>`:                                     all,
		gather + `{replica_groups = dense<> : tensor<0x0xi64>}` + types:                all,
		gather + `<{replica_groups = dense<[[1, 0], [-1, -1]]>` + pairs + `}>` + types: two,
		gather + `({ "x.y"() : () -> () }) {replica_groups = #pair}` + types:           two,
		gather + `{replica_groups = dense<"0x0100000000000000">` + pairs + `}` + types: two,
		gather + `{replica_groups = #pair, ` + channel + `}` + types:                   {Present: true, Devices: 2},
	} {
		assert.Equal(t, want, read(t, "#pair = dense<[[0, 1]]> : tensor<1x2xi64>\n"+prologue+line+epilogue).Collectives(), line)
	}
}
