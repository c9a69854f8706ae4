package collective

import (
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"unsafe"

	"goarray/goarray/internal/fault"
	"goarray/goarray/internal/hlo"
	"goarray/goarray/internal/hostmem"
	"goarray/goarray/internal/lists"
	"goarray/goarray/internal/mpi"
	"goarray/pjrt"
)

// target is the custom call. It is in no stored program, and its handler bypasses package ffi, so no user can replace it.
const target = "goarray_collective"

var (
	handler   = sync.OnceValues(func() (pjrt.Handler, error) { return pjrt.NewHandler(onCall) })
	installed sync.Map // from a plugin to a function that gives it the handler, once
	programs  sync.Map // by id
	lastID    atomic.Int32
)

// Code is a program as the CPU plugin compiled it, for all its devices.
type Code struct {
	Name                 string
	Executable           []byte
	Source               []byte // a digest of what it was compiled from
	Replicas, Partitions int
	Devices              []Device // replica-major
}

// Program is this process's part in a program.
type Program struct {
	link                 *Link
	id                   int32
	replicas, partitions int
	positions            map[int]int // of this process's devices, by ordinal
	peers                []int       // the other processes
	steps                []step
	card                 card
	communicates         bool
	connected            bool   // guarded by the link's calling
	release              func() // the job, which a run holds; guarded by the link's running
}

// step is a joint, with what is decided once.
type step struct {
	hlo.Joint
	reductions []mpi.Reduction // by buffer
	parties    []*party        // by position, for the devices of this process; nil if nothing is moved
}

// party is one group of a step that has devices of this process. A member is an index in the group.
type party struct {
	*circle
	positions, ids []int   // by member
	processes      []int   // in ascending order, which is that of their ranks
	rank           []int   // of each member's process
	byRank         [][]int // the members of each process
	own            []int   // those of this one
	inOrder        bool    // the members are in the order of their ranks
}

// NewProgram gives the plugin the handler that the code needs. The caller closes the program.
func (l *Link) NewProgram(plugin *pjrt.Plugin, c Code) (*Program, error) {
	p := &Program{link: l, id: lastID.Add(1), replicas: c.Replicas, partitions: c.Partitions, positions: map[int]int{}}
	for position, d := range c.Devices {
		if d.Process == l.job.ProcessIndex() {
			p.positions[d.Ordinal] = position
		} else if !slices.Contains(p.peers, d.Process) {
			p.peers = append(p.peers, d.Process)
		}
	}
	_, joints, err := p.detach(c.Executable)
	p.steps = make([]step, len(joints))
	for i := 0; i < len(joints) && err == nil; i++ {
		p.steps[i], err = l.newStep(joints[i], c.Devices)
		p.communicates = p.communicates || p.steps[i].parties != nil
	}
	if err != nil {
		return nil, fault.Status(pjrt.Unimplemented, "the program cannot run across processes: %v", err)
	}
	p.card = newCard(c.Name, sha256.Sum256(fmt.Append(nil, c.Replicas, c.Devices, joints)), sha256.Sum256(c.Source), hlo.Essence(c.Executable))
	install, _ := installed.LoadOrStore(plugin, sync.OnceValue(func() error {
		h, err := handler()
		if err != nil {
			return err
		}
		return plugin.RegisterHandler(target, "Host", h)
	}))
	if err := install.(func() error)(); err != nil {
		return nil, err
	}
	programs.Store(p.id, p)
	return p, nil
}

// Close is for a program, or nil, whose runs have all ended.
func (p *Program) Close() {
	if p != nil {
		programs.Delete(p.id)
	}
}

// Communicates reports whether p is a program with collectives.
func (p *Program) Communicates() bool { return p != nil && p.communicates }

// Detach returns the code in the form that this process loads onto its own devices. Nil leaves it as it is.
func (p *Program) Detach(executable []byte) []byte {
	if p != nil {
		executable, _, _ = p.detach(executable) // which has worked before
	}
	return executable
}

func (p *Program) detach(executable []byte) ([]byte, []hlo.Joint, error) {
	return hlo.Detach(executable, p.replicas, p.partitions, target, func(joint int) string {
		return fmt.Sprintf("{at = %d : i64}", int64(p.id)<<32|int64(joint))
	})
}

func (l *Link) newStep(j hlo.Joint, devices []Device) (s step, err error) {
	if s.Joint = j; !slices.ContainsFunc(j.Targets, func(b hlo.Buffer) bool { return b.Size > 0 }) {
		return s, nil
	}
	if j.Kind == hlo.AllReduce || j.Kind == hlo.ReduceScatter {
		s.reductions = make([]mpi.Reduction, len(j.Targets))
		for i, b := range j.Targets {
			if s.reductions[i], err = mpi.ReductionOf(b.DType, j.Reduction); err != nil {
				return s, err
			}
		}
	}
	s.parties = make([]*party, len(devices))
	for _, positions := range j.Groups {
		if err := checkSizes(j, len(positions)); err != nil {
			return s, err
		}
		g := newParty(positions, lists.Pick(devices, positions), l.job.ProcessIndex())
		for _, member := range g.own {
			s.parties[positions[member]] = g
		}
	}
	return s, nil
}

// checkSizes refuses a step whose buffers are not those of a group of n.
func checkSizes(j hlo.Joint, n int) error {
	fits := len(j.Sources) == len(j.Targets) && (j.Kind != hlo.AllToAll || len(j.Sources) == n) &&
		!slices.ContainsFunc(j.Pairs, func(p [2]int) bool { return min(p[0], p[1]) < 0 || max(p[0], p[1]) >= n })
	for i := 0; fits && i < len(j.Sources); i++ {
		from, to := j.Sources[i].Size, j.Targets[i].Size
		switch j.Kind {
		case hlo.AllGather:
			from *= int64(n)
		case hlo.ReduceScatter:
			to *= int64(n)
		case hlo.AllToAll:
			fits = from == j.Sources[0].Size
		}
		fits = fits && from == to
	}
	if !fits {
		return fmt.Errorf("a collective among %d devices has the operands %v, the results %v and the pairs %v", n, j.Sources, j.Targets, j.Pairs)
	}
	return nil
}

func newParty(positions []int, members []Device, process int) *party {
	g := &party{positions: positions, ids: lists.Map(members, func(d Device) int { return d.ID })}
	g.processes = slices.Compact(slices.Sorted(slices.Values(lists.Map(members, func(d Device) int { return d.Process }))))
	g.byRank = make([][]int, len(g.processes))
	for member, d := range members {
		rank, _ := slices.BinarySearch(g.processes, d.Process)
		if g.rank, g.byRank[rank] = append(g.rank, rank), append(g.byRank[rank], member); d.Process == process {
			g.own = g.byRank[rank]
		}
	}
	g.inOrder = slices.IsSorted(g.rank)
	return g
}

// onCall is what the plugin calls, on each device.
func onCall(frame *pjrt.CallFrame) error {
	value, _ := frame.Attributes().Get("at")
	at, _ := value.(int64)
	found, open := programs.Load(int32(at >> 32))
	ordinal, err := frame.DeviceOrdinal()
	if !open || err != nil {
		return cmp.Or(err, fault.Status(pjrt.Internal, "a collective belongs to no program"))
	}
	p := found.(*Program)
	s, position := &p.steps[uint32(at)], p.positions[ordinal]
	own := buffers{bytesOf(frame.Args()), bytesOf(frame.Results())}
	switch {
	case s.Kind == hlo.PartitionID:
		binary.NativeEndian.PutUint32(own.targets[0], uint32(position%p.partitions))
	case s.Kind == hlo.ReplicaID:
		binary.NativeEndian.PutUint32(own.targets[0], uint32(position/p.partitions))
	case s.Kind == hlo.Prepare:
		for _, target := range own.targets {
			hostmem.AdviseHuge(target) // the plugin's scratch and results are fresh memory, which costs more to touch than to fill
		}
	case s.parties != nil:
		g := s.parties[position]
		return p.Fail(g.meet(p.link.job, s, slices.Index(g.positions, position), own))
	}
	return nil
}

func bytesOf(all []*pjrt.FrameBuffer) [][]byte {
	return lists.Map(all, func(b *pjrt.FrameBuffer) []byte { return unsafe.Slice((*byte)(b.Data()), b.Dims()[0]) })
}
