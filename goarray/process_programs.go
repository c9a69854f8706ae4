package goarray

// A program on the devices of several processes is compiled and called in each of
// them. Its ports describe whole arrays, and each process launches on its own devices.

import (
	"context"
	"slices"
	"time"

	"goarray/pjrt"
)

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
		return refuse(ErrInvalid, "none of the devices %v belongs to this process; compile the program in those that have one", devices)
	case !c.team.inPlugin:
		return status(pjrt.Unimplemented, "the %s plugin has no collectives across processes, so a program cannot use %s of process %d; "+
			"compile for this process's devices, and move data with device_put or distributed.send",
			c.platform, devices[at], devices[at].info.ProcessIndex)
	}
	return nil
}

// spans reports whether the program also runs on devices of other processes.
func (e *Executable) spans() bool {
	return len(e.devices) != e.signature.Replicas*e.signature.Partitions
}

// narrow leaves a described executable with the devices that it launches on.
func (e *Executable) narrow() error {
	if !slices.ContainsFunc(e.devices, isRemote) {
		return nil
	}
	e.devices, e.queueOrder = addressableOf(e.devices), addressableOf(e.queueOrder)
	for _, p := range slices.Concat(e.parameters, e.results) {
		if !p.even || p.only != nil || p.order != nil || p.dynamic {
			return status(pjrt.Unimplemented, "a program across processes has %s on %s; want row-major shards of one static shape, on all its devices",
				p.typeString(), p.sharding)
		}
	}
	return nil
}

// admitInOrder waits until the call can launch. One that was left to the background
// could be overtaken in one process and not in another, and their collectives would hang.
func (c *call) admitInOrder(ctx context.Context) error {
	if err := c.inputs.waitLaunched(ctx); err != nil {
		return err
	}
	for !c.tryAdmission() {
		if err := interrupted(ctx); err != nil {
			return err
		}
		time.Sleep(50 * time.Microsecond)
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
