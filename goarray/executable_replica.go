package goarray

import (
	"slices"

	"goarray/goarray/internal/fault"
	"goarray/pjrt"
)

// replicaOf says whose code an executable from [Executable.Replica] runs.
type replicaOf struct {
	whole *Executable // with a reference; nil in any other executable
	index int         // among its devices in this process
}

// HasIndependentReplicas reports whether the program has several replicas of one partition, none
// of which waits for another.
func (e *Executable) HasIndependentReplicas() bool {
	s := e.code.Summary
	return e.signature.Replicas > 1 && e.signature.Partitions == 1 && (s.Independent || !s.Collective && !e.spans())
}

// Replica returns the replica on d as a program for that device alone, whose ports have no axis for
// the replicas. That needs [Executable.HasIndependentReplicas]. It shares e's code and host callbacks,
// keeps its replica_id, and cannot be serialized or profiled. The caller deletes it.
func (e *Executable) Replica(d *Device) (*Executable, error) {
	const op = "replica"
	index := slices.Index(e.devices, d)
	switch {
	case !e.HasIndependentReplicas():
		return nil, fault.Invalid("%s: want a program with several replicas, one partition and no collective", op)
	case index < 0:
		return nil, fault.Invalid("%s: the program has none on %v; want one of %v", op, d, e.devices)
	}
	if err := e.enter(op); err != nil {
		return nil, err
	}
	e.client.retain()
	r := &Executable{
		client: e.client, signature: e.signature, devices: []*Device{d}, everywhere: []*Device{d}, placed: true,
		code:    code{provenance: e.code.provenance, handle: e.code.handle, hollow: e.code.hollow},
		replica: replicaOf{e, index},
	}
	r.signature.Replicas = 1
	r.refs.Store(1)
	if err := r.describe(); err != nil {
		r.release()
		return nil, err
	}
	return e.client.register(op, r)
}

// owner returns the executable whose code and host callbacks e uses.
func (e *Executable) owner() *Executable {
	if e.replica.whole != nil {
		return e.replica.whole
	}
	return e
}

// devicesIn returns those devices of a loaded copy of its code that e runs on.
func (e *Executable) devicesIn(handle pjrt.LoadedExecutable) ([]pjrt.Device, error) {
	all, err := handle.AddressableDevices()
	if err != nil || e.replica.whole == nil {
		return all, err
	}
	return all[e.replica.index:][:1], nil
}

// launchIn makes room for an execution of e on those devices of a loaded copy of its code.
func (e *Executable) launchIn(handle pjrt.LoadedExecutable, devices []pjrt.Device) *pjrt.Launch {
	launch := handle.NewLaunch(len(devices), len(e.parameters), len(e.results))
	if e.replica.whole != nil {
		launch.SetDevice(devices[0])
	}
	return launch
}
