package goarray

// The rules for arrays and programs that have devices of other processes:
//   - Such an array holds only the shards of this process, row-major and in the sharding's order.
//     Asking for its whole shards works only if local replicas make it whole.
//   - What is not written for such arrays, or for such devices, calls checkAddressable.
//   - Such a program is compiled and called in each process. Its ports describe whole arrays, and
//     each process launches on its own devices, in the order of the calls. On the CPU its
//     collectives are MPI's (group_programs.go).

import (
	"slices"

	"goarray/goarray/internal/fault"
	"goarray/pjrt"
)

// localPart lists the devices of a sharding that this process can address.
type localPart struct {
	positions []int
	memories  []*Memory
}

// localPartOf returns nil if all are addressable.
func localPartOf(memories []*Memory) *localPart {
	if !slices.ContainsFunc(memories, func(m *Memory) bool { return m.device.remote }) {
		return nil
	}
	part := &localPart{}
	for position, m := range memories {
		if !m.device.remote {
			part.positions, part.memories = append(part.positions, position), append(part.memories, m)
		}
	}
	return part
}

// IsFullyAddressable reports whether all the devices belong to this process.
func (s *Sharding) IsFullyAddressable() bool { return s.local == nil }

// addressable returns the memories in which this process has shards.
func (s *Sharding) addressable() []*Memory {
	if s.local == nil {
		return s.memories
	}
	return s.local.memories
}

// position returns the index in the sharding's devices of an array's i-th shard.
func (s *Sharding) position(i int) int {
	if s.local == nil {
		return i
	}
	return s.local.positions[i]
}

// index is the inverse of position.
func (s *Sharding) index(position int) int {
	if s.local != nil {
		position, _ = slices.BinarySearch(s.local.positions, position)
	}
	return position
}

// localHolder returns the position of a device of this process that has a tile, or -1.
func (s spec) localHolder(tile int) int {
	for _, position := range s.geometry.Holders[tile] {
		if !s.sharding.memories[position].device.remote {
			return position
		}
	}
	return -1
}

// acquireReplicasLocked lets a local replica stand in for each shard of another
// process, so that an array can be read wherever all of its values are at hand.
func (a *Array) acquireReplicasLocked(op string, to shardList) (shardList, error) {
	for t, holders := range a.geometry.Holders {
		if a.localHolder(t) < 0 {
			return to, fault.Invalid("%s: part of the array %s lies only in other processes, such as process %d; use its addressable shards, "+
				"or gather it in every process with distributed.process_allgather or a device_put to a replicated sharding",
				op, a.typeString(), a.sharding.memories[holders[0]].device.info.ProcessIndex)
		}
	}
	for position, m := range a.sharding.memories {
		if m.device.remote {
			position = a.localHolder(a.geometry.TileOf[position])
		}
		to = append(to, a.shards[a.sharding.index(position)].retain())
	}
	return to, nil
}

func (s *Sharding) checkAddressable(op string) (err error) {
	for i := 0; s.local != nil && err == nil; i++ {
		err = s.memories[i].device.checkAddressable(op)
	}
	return err
}

func (d *Device) checkAddressable(op string) error {
	if d.remote {
		return fault.Invalid("%s: device %s belongs to process %d; want one of this process's", op, d, d.info.ProcessIndex)
	}
	return nil
}

func isRemote(d *Device) bool { return d.remote }

func addressableOf(devices []*Device) []*Device {
	return slices.DeleteFunc(slices.Clone(devices), isRemote)
}

// checkProcesses refuses a program that the plugin cannot run on those devices.
func (c *Client) checkProcesses(devices []*Device) error {
	at := slices.IndexFunc(devices, isRemote)
	switch {
	case at < 0:
		return nil
	case len(addressableOf(devices)) == 0:
		return fault.Invalid("none of the devices %v belongs to this process; compile the program in those that have one", devices)
	case !c.team.inPlugin && c.team.link == nil:
		return fault.Status(pjrt.Unimplemented, "the %s plugin has no collectives across processes, so a program cannot use %s of process %d "+
			"without MPI: %v. Or else compile for this process's devices, and move data with device_put or distributed.send",
			c.platform, devices[at], devices[at].info.ProcessIndex, c.team.unlinked)
	}
	return nil
}

// spans reports whether the program also runs on devices of other processes.
func (e *Executable) spans() bool { return len(e.devices) != len(e.everywhere) }

// checkPortsAcross refuses the ports that only a program of one process can have.
func (e *Executable) checkPortsAcross() error {
	for _, p := range slices.Concat(e.parameters, e.results) {
		if e.spans() && p.order != nil {
			return fault.Status(pjrt.Unimplemented, "a program across processes has a custom layout for %s; want row-major shards", p.typeString())
		}
		if e.spans() && e.across == nil && (!p.even || p.only != nil) {
			return fault.Status(pjrt.Unimplemented, "a program across processes has %s on %s; want row-major shards of one static shape, on all its devices",
				p.typeString(), p.sharding)
		}
	}
	return nil
}

// pluginDevices returns the devices that the plugin has ids for.
func (c *Client) pluginDevices() []*Device {
	if c.team != nil && c.team.inPlugin {
		return c.team.devices
	}
	return c.devices
}
