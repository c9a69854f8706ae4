package goarray

// Resharding across processes. Every process that has a device of either sharding
// makes the call, and all work out one plan. They check that they have, and then
// each sends the parts that another needs and lacks, straight to it.

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"goarray/goarray/group"
	"goarray/goarray/internal/async"
	"goarray/goarray/internal/fault"
	"goarray/goarray/internal/lists"
	"goarray/goarray/internal/strided"
	"goarray/goarray/sharding"
	"goarray/pjrt"
)

// maxPiecesInFlight bounds the sends to one process, and so their scratch memory.
const maxPiecesInFlight = 4

// piece is a move that this process has a part in.
type piece struct {
	sharding.Move
	number int // in the plan
	peer   int
}

// reshuffle is one process's part of a plan.
type reshuffle struct {
	*team
	have, want     spec
	kept, received []piece
	sent           map[int][]piece // by peer
	peers          []int           // nil if no process sends anything
	source         map[int]lentTile
}

// lentTile is a tile of the source in host memory.
type lentTile struct {
	window
	*loan
}

// processesOf lists the processes of the devices at some positions.
func (s *Sharding) processesOf(positions []int) []int {
	list := lists.Map(positions, func(i int) int { return s.memories[i].device.info.ProcessIndex })
	return slices.Compact(slices.Sorted(slices.Values(list)))
}

func planReshuffle(have, want spec) (*reshuffle, error) {
	moves, err := sharding.Plan(have.geometry, want.geometry)
	if err != nil {
		return nil, err
	}
	x := &reshuffle{team: have.client().team, have: have, want: want, sent: map[int][]piece{}, source: map[int]lentTile{}}
	var owners [2][][]int // the processes that hold each tile, before and after
	for side, s := range []spec{have, want} {
		for _, holders := range s.geometry.Holders {
			owners[side] = append(owners[side], s.sharding.processesOf(holders))
		}
	}
	own, crosses := x.member.ProcessIndex(), false
	for number, m := range moves {
		sources := owners[0][m.From]
		for _, to := range owners[1][m.To] {
			from := to
			if _, has := slices.BinarySearch(sources, to); !has {
				from, crosses = sources[(to+number)%len(sources)], true // replicas take turns
			}
			switch {
			case from == own && to == own:
				x.kept = append(x.kept, piece{m, number, own})
			case from == own:
				x.sent[to] = append(x.sent[to], piece{m, number, to})
			case to == own:
				x.received = append(x.received, piece{m, number, from})
			}
		}
	}
	all := slices.Compact(slices.Sorted(slices.Values(slices.Concat(slices.Concat(owners[:]...)...))))
	if at, involved := slices.BinarySearch(all, own); involved && crosses {
		x.peers = slices.Delete(all, at, at+1)
	}
	return x, nil
}

// reshardAcross fills this process's shards of want. It returns when they have their values.
func (a *Array) reshardAcross(ctx context.Context, op string, want spec, shards shardList, mode Mode) error {
	x, err := planReshuffle(a.spec, want)
	if err != nil {
		return err
	}
	source, err := a.acquire(op, localShards, nil)
	defer source.release()
	if err == nil && mode != ForceCopy && a.sameGrid(want) {
		reuse(a.spec, source, want, shards, mode)
	}
	if err == nil && !slices.Contains(shards, nil) && x.peers == nil {
		return nil
	}
	if err == nil && mode == Share {
		err = fault.Refuse(ErrCannotShare, "moving an array from %s to %s takes a copy", a.sharding, want.sharding)
	}
	if x.peers != nil {
		if err := x.resharding.Acquire(ctx); err != nil {
			return err
		}
		defer x.resharding.Release()
	}
	defer func() {
		for _, tile := range x.source {
			tile.release()
		}
	}()
	return async.Interruptible(ctx, func(ctx context.Context) error {
		if err == nil {
			err = x.read(ctx, source, shards)
		}
		agreed := false
		if err == nil {
			err = stageLocal(ctx, want, shards, func(tiles [][]byte) error {
				agreed = true
				if err := x.agree(ctx, x.String()); err != nil {
					return fault.Explain(err, "%s across processes, which all must call with one array and one sharding", op)
				}
				return fault.Explain(x.move(ctx, tiles), "%s", op)
			})
		}
		if !agreed && ctx.Err() == nil { // which spares the others the wait
			x.agree(ctx, fmt.Sprintf("failed (%.300v)", err))
		}
		return err
	})
}

// read brings the source's tiles that this process copies or sends to the host.
func (x *reshuffle) read(ctx context.Context, source, shards shardList) error {
	missing := map[int]bool{}
	for i, shard := range shards {
		if shard == nil {
			missing[x.want.geometry.TileOf[x.want.sharding.position(i)]] = true
		}
	}
	x.kept = slices.DeleteFunc(x.kept, func(p piece) bool { return !missing[p.To] })
	pieces := slices.Clone(x.kept)
	for _, sent := range x.sent {
		pieces = append(pieces, sent...)
	}
	for _, p := range pieces {
		if _, done := x.source[p.From]; done {
			continue
		}
		shard, region := source[x.have.sharding.index(x.have.localHolder(p.From))], x.have.geometry.Tiles[p.From]
		alone, err := newSpec("read", x.have.dtype, region.Extent, shard.memory.whole)
		if err != nil {
			return err
		}
		data, release, err := hostBytes(ctx, alone, shardList{shard})
		if err != nil {
			return err
		}
		x.source[p.From] = lentTile{denseWindow(data, region, x.have.dtype), newLoan(release)}
	}
	return nil
}

// String describes the plan, in the same words wherever it is the same.
func (x *reshuffle) String() string {
	digest := sha256.New()
	for _, s := range []spec{x.have, x.want} {
		fmt.Fprintln(digest, s.sharding.Devices(), s.geometry.Grid, s.geometry.TileOf)
	}
	side := func(s spec) string {
		return fmt.Sprintf("%v tiles on %.120s", s.geometry.Grid, fmt.Sprint(s.sharding.Devices()))
	}
	return fmt.Sprintf("%s from %s to %s (%.6x)", x.have.typeString(), side(x.have), side(x.want), digest.Sum(nil))
}

// agree fails unless every peer has the same plan. Calls come one at a time and in
// one order, so the tags need no count. It hears every peer out, so that all fail.
func (x *reshuffle) agree(ctx context.Context, plan string) error {
	failures := make([]error, 2*len(x.peers))
	var all sync.WaitGroup
	for i, peer := range x.peers {
		m := group.Message{Peer: peer, Tag: x.prefix + "plan", Kind: plan}
		wait := x.member.Expect(m)
		all.Go(func() { failures[2*i] = wait(ctx) })
		all.Go(func() { failures[2*i+1] = x.member.Send(ctx, m, nil) })
	}
	all.Wait()
	failures = slices.DeleteFunc(failures, func(err error) bool { return err == nil })
	if len(failures) == 0 {
		return nil
	}
	// A peer that has noticed a difference may have gone by now. The difference is the cause.
	return failures[max(0, slices.IndexFunc(failures, func(err error) bool { return errors.Is(err, pjrt.InvalidArgument) }))]
}

// move fills the wanted tiles. Every receive is posted at once, so no send waits for another.
func (x *reshuffle) move(ctx context.Context, tiles [][]byte) error {
	all, ctx := errgroup.WithContext(ctx)
	run := func(work func() error) { all.Go(func() error { return async.Protect(work) }) }
	target := func(p piece) window { return denseWindow(tiles[p.To], x.want.geometry.Tiles[p.To], x.want.dtype) }
	for _, p := range x.received {
		run(func() error { return x.receive(ctx, p, target(p)) })
	}
	for _, pieces := range x.sent {
		for lane := range min(maxPiecesInFlight, len(pieces)) {
			run(func() (err error) {
				for i := lane; i < len(pieces) && err == nil; i += maxPiecesInFlight {
					err = x.send(ctx, pieces[i])
				}
				return err
			})
		}
	}
	run(func() error {
		copies := lists.Map(x.kept, func(p piece) strided.Copy { return copyOf(p.Region, target(p), x.source[p.From].window) })
		return runCopies(ctx, copies...)
	})
	for _, data := range tiles {
		x.want.client().countBytes(deviceToDevice, int64(len(data)))
	}
	return all.Wait()
}

func (x *reshuffle) message(p piece, data []byte) group.Message {
	return group.Message{Peer: p.peer, Tag: fmt.Sprint(x.prefix, "piece/", p.number), Kind: typeString(x.want.dtype, p.Region.Extent), Data: data}
}

func (x *reshuffle) receive(ctx context.Context, p piece, to window) error {
	if data, dense := to.contiguous(p.Region); dense {
		return x.member.Expect(x.message(p, data))(ctx)
	}
	scratch, err := allocate(x.want.hostBytes(p.Region.Extent))
	if err != nil {
		return err
	}
	defer scratch.Release()
	if err := x.member.Expect(x.message(p, scratch.Bytes()))(ctx); err != nil {
		return err
	}
	return runCopies(ctx, copyOf(p.Region, to, denseWindow(scratch.Bytes(), p.Region, x.want.dtype)))
}

func (x *reshuffle) send(ctx context.Context, p piece) error {
	from := x.source[p.From]
	if data, dense := from.contiguous(p.Region); dense {
		from.refs.Add(1)
		return x.member.Send(ctx, x.message(p, data), from.release)
	}
	scratch, err := allocate(x.have.hostBytes(p.Region.Extent))
	if err != nil {
		return err
	}
	if err := runCopies(ctx, copyOf(p.Region, denseWindow(scratch.Bytes(), p.Region, x.have.dtype), from.window)); err != nil {
		scratch.Release()
		return err
	}
	return x.member.Send(ctx, x.message(p, scratch.Bytes()), scratch.Release)
}

// elsewhere takes the place of another process's shard, so that stage skips it.
var elsewhere = new(storage)

// stageLocal is stage for the shards of this process.
func stageLocal(ctx context.Context, want spec, shards shardList, fill func(tiles [][]byte) error) error {
	return byPosition(want, shards, func(all shardList) error { return stage(ctx, want, all, fill) })
}

// byPosition lets work fill this process's shards in a list of one for each device.
func byPosition(want spec, shards shardList, work func(all shardList) error) error {
	all := slices.Repeat(shardList{elsewhere}, len(want.sharding.memories))
	for i, shard := range shards {
		all[want.sharding.position(i)] = shard
	}
	defer func() {
		for i := range shards {
			shards[i] = all[want.sharding.position(i)]
		}
	}()
	return work(all)
}

// scatterLocal fills this process's shards with their parts of h, the whole value.
func scatterLocal(ctx context.Context, h *Host, want spec, shards shardList, lent *loan) error {
	if lent != nil && lent.required {
		return fault.Refuse(ErrCannotShare, "a value for the devices of several processes can only be copied")
	}
	return stageLocal(ctx, want, shards, func(tiles [][]byte) error { return want.fillTiles(ctx, tiles, h.window()) })
}

// moveAcross is reshardInto where either end has devices of other processes. It takes
// an uncommitted array as a value that every process has.
func (a *Array) moveAcross(ctx context.Context, op string, want spec, shards shardList, mode Mode) error {
	if a.committed || a.sharding.local != nil {
		return a.reshardAcross(ctx, op, want, shards, mode)
	}
	source, err := a.acquire(op, wholeShards, nil)
	if err != nil {
		return err
	}
	defer source.release()
	data, release, err := hostBytes(ctx, a.spec, source)
	if err != nil {
		return err
	}
	defer release()
	return scatterLocal(ctx, &Host{DType: a.dtype, Shape: a.geometry.Shape, Data: data}, want, shards, &loan{required: mode == Share})
}
