package goarray

// Saving arrays that span processes, to one ordinary file in a folder that all share. Process 0
// makes a draft and sends a plan. Each process checks the plan against its own call, writes its
// tiles where they belong, and sends a report. Process 0 then adds the headers and renames the draft.

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"hash/crc32"
	"io"
	"path/filepath"
	"slices"

	"golang.org/x/sync/errgroup"

	"goarray/goarray/group"
	"goarray/goarray/internal/async"
	"goarray/goarray/internal/fault"
	"goarray/goarray/internal/lists"
	"goarray/goarray/internal/tensorfile"
	"goarray/goarray/sharding"
)

// saveTopic starts the tags of a save's messages, and has their version.
const saveTopic = "save 1/"

type savePlan struct {
	File    string // quoted, and without the folder, which machines may have mounted at different places
	Draft   string
	Offsets []int64
	Entries []plannedEntry
}

type plannedEntry struct {
	Name, Kind string
	Keeper     int // the process that writes an array which lies within one, or else spread
}

const spread = -1

type saveReport struct {
	tensorfile.Receipt
	Own map[int]uint32 // by entry, the checksums of the arrays that lie within the process
}

// jointSave is one process's side of a save.
type jointSave struct {
	talk
	path    string
	format  tensorfile.Format
	options SaveOptions
	arrays  []Named
	shards  []shardList       // this process's, of each array
	joint   *tensorfile.Joint // in process 0
}

// isWholeIn reports whether a process has a replica of every tile.
func (s spec) isWholeIn(process int) bool {
	return !slices.ContainsFunc(s.geometry.Holders, func(holders []int) bool {
		return !slices.ContainsFunc(holders, func(i int) bool { return s.sharding.memories[i].device.info.ProcessIndex == process })
	})
}

// savingTeam returns the team that must save the arrays together, or nil if this process can alone.
func savingTeam(arrays []Named) (*team, error) {
	var t *team
	for _, named := range arrays {
		if a := named.Array; t == nil && a.sharding.local != nil && !a.isWholeIn(a.client().ProcessIndex()) {
			t = a.client().team
		}
	}
	if t == nil {
		return nil, nil
	}
	for _, named := range arrays {
		if a := named.Array; a.sharding.local != nil && a.client().team != t {
			return nil, fault.Invalid("save: the arrays that span processes belong to several clients; want one")
		}
	}
	for p := range t.member.ProcessCount() {
		// Such a process does not wait for the others. It has an uncommitted array too.
		if !slices.ContainsFunc(arrays, func(n Named) bool {
			return (n.Array.committed || n.Array.sharding.local != nil) && !n.Array.isWholeIn(p)
		}) {
			return nil, fault.Invalid("save: part of the arrays lies only in other processes, and process %d has them all; save them there alone", p)
		}
	}
	return t, nil
}

func (t *team) save(ctx context.Context, path string, format tensorfile.Format, arrays []Named, o SaveOptions) error {
	x := &jointSave{
		talk: talk{t.member, fmt.Sprint(t.prefix, saveTopic, t.saves.Add(1), "/")},
		path: path, format: format, options: o, arrays: arrays, shards: make([]shardList, len(arrays)),
	}
	err := x.hold(ctx, func(ctx context.Context) (err error) {
		for i, named := range arrays {
			if x.shards[i], err = named.Array.acquire("save", localShards, nil); err != nil {
				return err
			}
			defer x.shards[i].release()
		}
		if x.leads() {
			return fileError(x.lead(ctx))
		}
		return fileError(x.follow(ctx))
	})
	if x.joint != nil { // only now, or the others would fail for the want of it and not hear the cause
		x.joint.Discard()
	}
	return fault.Explain(err, "save to %s, which every process must call", path)
}

func (x *jointSave) lead(ctx context.Context) error {
	plan := savePlan{File: x.file(), Entries: lists.Map(x.arrays, planEntry)}
	sources := make([]tensorfile.Source, len(x.arrays))
	for i := range sources {
		sources[i] = x.source(ctx, i, x.arrays[i].Array.spec, x.shards[i])
	}
	joint, err := tensorfile.BeginJoint(x.path, x.format, sources, tensorfile.Options(x.options))
	if err != nil {
		return err
	}
	x.joint = joint
	plan.Draft, plan.Offsets = joint.Draft(), joint.Offsets
	text, err := json.Marshal(plan)
	if err != nil {
		return err
	}
	// Until all know of the draft it stays empty, since they could not remove it for this process.
	if err := x.withEach(func(p int) error { return x.say(ctx, p, "plan", text) }); err != nil {
		return err
	}
	reports := make([]saveReport, x.member.ProcessCount())
	all, working := errgroup.WithContext(ctx)
	for _, p := range x.partners() {
		all.Go(func() error { return x.hear(working, p, "report", &reports[p]) })
	}
	all.Go(func() error {
		return async.Protect(func() (err error) {
			_, reports[0], err = x.write(working, plan)
			return err
		})
	})
	if err := all.Wait(); err != nil {
		return err
	}
	if err := checkOwnValues(plan, reports); err != nil {
		return err
	}
	if err := context.Cause(ctx); err != nil {
		return err
	}
	if err := joint.Commit(lists.Map(reports, func(r saveReport) tensorfile.Receipt { return r.Receipt })); err != nil {
		return err
	}
	// The file is in place, whoever has not stayed to hear so.
	_ = x.withEach(func(p int) error {
		return x.member.Send(context.WithoutCancel(ctx), group.Message{Peer: p, Tag: x.prefix + "done", Expected: true}, nil)
	})
	return nil
}

func (x *jointSave) follow(ctx context.Context) error {
	var plan savePlan
	if err := x.hear(ctx, 0, "plan", &plan); err != nil {
		return err
	}
	share, report, err := x.write(ctx, plan)
	if share != nil && (err == nil || ctx.Err() != nil) {
		defer share.Discard() // for which process 0 may no longer be there
	}
	if err != nil {
		return err
	}
	text, err := json.Marshal(report)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	done := x.member.Expect(group.Message{Peer: 0, Tag: x.prefix + "done"})
	if err := x.say(ctx, 0, "report", text); err != nil {
		cancel(err)
	}
	return done(ctx)
}

func (x *jointSave) file() string { return fmt.Sprintf("%q", filepath.Base(x.path)) }

// planEntry describes an array in the same words in every process.
func planEntry(named Named) plannedEntry {
	a := named.Array
	processes := a.sharding.processesOf(slices.Concat(a.geometry.Holders...))
	if len(processes) == 1 {
		return plannedEntry{named.Name, a.typeString() + " within one process", processes[0]}
	}
	digest := sha256.Sum256(fmt.Appendln(nil, a.sharding.Devices(), a.geometry.TileOf))
	kind := fmt.Sprintf("%s in %v tiles on %.120s (%.6x)", a.typeString(), a.geometry.Grid, fmt.Sprint(a.sharding.Devices()), digest[:])
	return plannedEntry{named.Name, kind, spread}
}

// match returns the index among this call's arrays of each entry of the plan.
func (x *jointSave) match(plan savePlan) ([]int, error) {
	differ := func(what string, theirs, ours any) error {
		return fault.Invalid("%s is %v in process 0, and %v in process %d; want the same in all", what, theirs, ours, x.member.ProcessIndex())
	}
	if plan.File != x.file() {
		return nil, differ("the file's name", plan.File, x.file())
	}
	if len(plan.Entries) != len(x.arrays) || len(plan.Offsets) != len(x.arrays) {
		return nil, differ("the number of arrays", len(plan.Entries), len(x.arrays))
	}
	byName := map[string]int{}
	for i, named := range x.arrays {
		byName[named.Name] = i
	}
	indexes := make([]int, len(x.arrays))
	for entry, planned := range plan.Entries {
		i, found := byName[planned.Name]
		if !found {
			return nil, differ(planned.title(), planned.Kind, "missing")
		}
		own := planEntry(x.arrays[i])
		if own.Kind != planned.Kind {
			return nil, differ(planned.title(), planned.Kind, own.Kind)
		}
		if x.arrays[i].Array.sharding.local != nil && own.Keeper != planned.Keeper {
			return nil, differ("the process that has "+planned.title(), planned.Keeper, own.Keeper)
		}
		indexes[entry] = i
	}
	return indexes, nil
}

func (e plannedEntry) title() string {
	if e.Name == "" {
		return "the array"
	}
	return fmt.Sprintf("the array %.200q", e.Name)
}

// write stores this process's share of the plan.
func (x *jointSave) write(ctx context.Context, plan savePlan) (*tensorfile.Share, saveReport, error) {
	report := saveReport{Own: map[int]uint32{}}
	indexes, err := x.match(plan)
	if err != nil {
		return nil, report, err
	}
	share, err := tensorfile.OpenShare(x.path, plan.Draft, x.format, plan.Offsets)
	if err != nil {
		return nil, report, err
	}
	for entry := 0; entry < len(indexes) && err == nil; entry++ {
		i := indexes[entry]
		if a := x.arrays[i].Array; a.sharding.local != nil {
			err = x.writeTiles(ctx, share, entry, i)
		} else {
			report.Own[entry], err = x.writeOwn(ctx, share, entry, i, plan.Entries[entry].Keeper)
		}
	}
	if err != nil {
		share.Close()
		return share, report, err
	}
	report.Receipt, err = share.Finish()
	return share, report, err
}

// source describes an array, and supplies the values of shards: all of its own, or one.
func (x *jointSave) source(ctx context.Context, i int, s spec, shards shardList) tensorfile.Source {
	a := x.arrays[i].Array
	return tensorfile.Source{
		Name: x.arrays[i].Name, DType: a.dtype, Shape: a.geometry.Shape,
		WriteTo: func(w io.Writer) error { return stream(ctx, s, shards, w) },
	}
}

// writeTiles writes the tiles that fall to this process. Those that have replicas take turns.
func (x *jointSave) writeTiles(ctx context.Context, share *tensorfile.Share, entry, i int) error {
	a := x.arrays[i].Array
	for t, region := range a.geometry.Tiles {
		holders := a.sharding.processesOf(a.geometry.Holders[t])
		if holders[(entry+t)%len(holders)] != x.member.ProcessIndex() {
			continue
		}
		shard := x.shards[i][a.sharding.index(a.localHolder(t))]
		alone, err := newSpec("save", a.dtype, region.Extent, shard.memory.whole)
		if err == nil {
			err = share.Write(entry, x.source(ctx, i, alone, shardList{shard}), region)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// writeOwn returns the checksum of an array that lies within this process, and writes it if that is its keeper.
func (x *jointSave) writeOwn(ctx context.Context, share *tensorfile.Share, entry, i, keeper int) (uint32, error) {
	sum, source := crc32.NewIEEE(), x.source(ctx, i, x.arrays[i].Array.spec, x.shards[i])
	supply := source.WriteTo
	if keeper != x.member.ProcessIndex() {
		err := supply(sum)
		return sum.Sum32(), err
	}
	source.WriteTo = func(w io.Writer) error { return supply(io.MultiWriter(w, sum)) }
	err := share.Write(entry, source, sharding.Region{Origin: make([]int64, len(source.Shape)), Extent: source.Shape})
	return sum.Sum32(), err
}

// checkOwnValues refuses a value that each process has for itself, unless all have the same: the file holds one.
func checkOwnValues(plan savePlan, reports []saveReport) error {
	for entry, planned := range plan.Entries {
		for p, report := range reports {
			if sum, has := report.Own[entry]; has && planned.Keeper != spread && sum != reports[planned.Keeper].Own[entry] {
				return fault.Invalid("%s has other values in process %d than in process %d, and the file holds only one; "+
					"make one array of each process's part, with make_array_from_process_local_data", planned.title(), p, planned.Keeper)
			}
		}
	}
	return nil
}
