package computation

// The runtime launches all of a process's replicas at once, since a plugin aborts if
// a collective misses one. A replica of such a program that is started alone gets results
// whose values come later, and the last to be started launches them all.

import (
	"context"
	"slices"
	"time"

	"goarray/goarray"
	"goarray/goarray/dtype"
	"goarray/goarray/internal/fault"
	"goarray/goarray/internal/lists"
	"goarray/pjrt"
)

// round is one run of a replicated program, some of whose replicas have been started.
// Whoever takes it from the computation's list ends it.
type round struct {
	seats map[*goarray.Device]*seat
	timer *time.Timer
}

// seat is one replica's part in a round.
type seat struct {
	args []*goarray.Array // its own, each with an axis for the replicas
	// results has the program's results, and then an empty array that stands for the
	// launch, since a program may have none.
	results *goarray.TransferManager
}

// join starts the replica on the operation's device.
func (p *Computation) join(ctx context.Context, op *operation, arrays []*goarray.Array) ([]*goarray.Array, error) {
	d := op.devices[0]
	s, results, err := p.newSeat(d, arrays)
	if err != nil {
		return nil, err
	}
	op.program, op.work = p.executable.Name(), completionsOf(results)
	results[len(p.results)].Delete()
	results = results[:len(p.results)]
	complete, err := p.sit(d, s)
	if err != nil {
		s.end(err)
		deleteAll(results)
		return nil, err
	}
	p.client.track(op)
	p.eachDonor(func(i int) { arrays[i].Delete() })
	if complete != nil { // the other replicas' callers have gone, so the results carry any failure
		complete.end(p.launch(context.WithoutCancel(ctx), complete))
	}
	return results, nil
}

func (p *Computation) newSeat(d *goarray.Device, arrays []*goarray.Array) (s *seat, results []*goarray.Array, err error) {
	if err := p.checkDonors(arrays); err != nil {
		return nil, nil, err
	}
	s = &seat{}
	s.args, err = batch("argument", len(arrays), func(i int) (*goarray.Array, error) {
		port := p.parameters[i]
		if err := checkReplica(arrays[i].DType(), arrays[i].Shape(), port); err != nil {
			return nil, err
		}
		if port.DType == dtype.Token {
			return arrays[i].Clone()
		}
		return arrays[i].Rewrap(slices.Concat([]int64{1}, replicaShape(port)), d)
	})
	if err != nil {
		return nil, nil, err
	}
	types := lists.Map(p.results, func(port goarray.Port) goarray.ArrayType {
		return goarray.ArrayType{DType: port.DType, Shape: replicaShape(port)}
	})
	s.results, results, err = goarray.NewTransferManager(d, append(types, goarray.ArrayType{DType: dtype.Bool, Shape: []int64{0}})...)
	if err != nil {
		deleteAll(s.args)
	}
	return s, results, err
}

// sit puts a seat in the oldest round that lacks its device, and returns that round if
// it is then complete.
func (p *Computation) sit(d *goarray.Device, s *seat) (*round, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.deleted {
		return nil, errDeletedComputation
	}
	at := slices.IndexFunc(p.rounds, func(r *round) bool { return r.seats[d] == nil })
	if at < 0 {
		r := &round{seats: map[*goarray.Device]*seat{}}
		r.timer = time.AfterFunc(p.client.options.ReplicaTimeout, func() { p.expire(r) })
		at, p.rounds = len(p.rounds), append(p.rounds, r)
	}
	r := p.rounds[at]
	if r.seats[d] = s; len(p.missing(r)) > 0 {
		return nil, nil
	}
	p.rounds = slices.Delete(p.rounds, at, at+1)
	return r, nil
}

func (p *Computation) missing(r *round) []*goarray.Device {
	return slices.DeleteFunc(slices.Clone(p.devices), func(d *goarray.Device) bool { return !d.IsAddressable() || r.seats[d] != nil })
}

func (p *Computation) expire(r *round) {
	p.mu.Lock()
	at := slices.Index(p.rounds, r)
	if at >= 0 {
		p.rounds = slices.Delete(p.rounds, at, at+1)
	}
	p.mu.Unlock()
	if at >= 0 {
		r.end(fault.Status(pjrt.DeadlineExceeded,
			"execute: the replicas on %v were not started within %v; start each, or compile the program for one device",
			p.client.namesOf(p.missing(r)), p.client.options.ReplicaTimeout))
	}
}

// launch runs a complete round, and hands each replica its results.
func (p *Computation) launch(ctx context.Context, r *round) error {
	stacked, err := batch("argument", len(p.parameters), func(i int) (*goarray.Array, error) {
		var parts []*goarray.Array
		for _, s := range r.seats {
			parts = append(parts, s.args[i])
		}
		defer deleteAll(parts) // so that a donated one is reused
		return goarray.Assemble(parts[0].DType(), p.parameters[i].Shape, p.parameters[i].Sharding, parts...)
	})
	if err != nil {
		return err
	}
	defer deleteAll(stacked)
	results, err := p.client.start(ctx, &operation{begin: time.Now(), devices: p.devices}, p.executable, stacked)
	if err != nil {
		return err
	}
	defer deleteAll(results)
	for d, s := range r.seats {
		for i, a := range results {
			if err := s.deliver(ctx, i, a, slices.Index(p.devices, d), replicaShape(p.results[i])); err != nil {
				return err
			}
		}
		if err := s.results.Transfer(ctx, len(results), goarray.HostOf([]bool{})); err != nil {
			return err
		}
	}
	return nil
}

// deliver makes one replica's part of a stacked array the seat's result i.
func (s *seat) deliver(ctx context.Context, i int, stacked *goarray.Array, replica int, shape []int64) error {
	shard, err := stacked.Shard(replica)
	if err != nil {
		return err
	}
	defer shard.Data.Delete()
	value, err := shard.Data.Rewrap(shape, shard.Data.Sharding())
	if err != nil {
		return err
	}
	defer value.Delete()
	return s.results.Transfer(ctx, i, value)
}

// end frees what the round holds, and gives any failure to the results that have no value.
func (r *round) end(failure error) {
	r.timer.Stop()
	for _, s := range r.seats {
		s.end(failure)
	}
}

func (s *seat) end(failure error) {
	deleteAll(s.args)
	for i := 0; failure != nil && i < s.results.Len(); i++ {
		_ = s.results.Fail(i, failure) // refused for one that has its value
	}
	s.results.Close()
}
