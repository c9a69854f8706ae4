package collective

// What a meeting does. MPI sees one rank for each process, so the devices of a process first
// put their parts together, and afterwards share out what has come. A process with one device in
// the group gives MPI the program's own buffers.

import (
	"slices"

	"goarray/goarray/internal/hlo"
	"goarray/goarray/internal/hostmem"
	"goarray/goarray/internal/lists"
)

// large is the size from which processes wait for each other before they move data. A wait for a late
// process can then sleep, and one for data need not.
const large = 1 << 20

func (m *meeting) work() error {
	if m.comm != nil && slices.ContainsFunc(m.step.Sources, func(b hlo.Buffer) bool { return b.Size >= large }) {
		if err := m.comm.Barrier().Finish(m.job, 0); err != nil {
			return err
		}
	}
	each := m.allReduce
	switch m.step.Kind {
	case hlo.AllToAll, hlo.Permute:
		return m.exchange()
	case hlo.ReduceScatter:
		each = m.reduceScatter
	case hlo.AllGather:
		each = m.allGather
	}
	for i, b := range m.step.Targets {
		if b.Size > 0 {
			if err := each(i); err != nil {
				return err
			}
		}
	}
	return nil
}

// part returns the nth of data's parts of a size.
func part(data []byte, n, size int) []byte { return data[n*size:][:size] }

// parts returns the bytes of each process, if each member has that many.
func (m *meeting) parts(size int) []int {
	return lists.Map(m.byRank, func(members []int) int { return len(members) * size })
}

// combine reduces a range of the ith source of this process's members.
func (m *meeting) combine(i, offset int, to []byte) (err error) {
	copy(to, m.of[m.own[0]].sources[i][offset:])
	for k := 1; k < len(m.own) && err == nil; k++ {
		err = m.step.reductions[i].Add(m.of[m.own[k]].sources[i][offset:][:len(to)], to)
	}
	return err
}

// shareOut copies a range of the first member's ith result to the others.
func (m *meeting) shareOut(i, at, end int) {
	for _, member := range m.own[1:] {
		copy(m.of[member].targets[i][at:], m.of[m.own[0]].targets[i][at:end])
	}
}

// allReduce takes a large buffer a stretch at a time. For the whole, MPI would map scratch memory
// of that size at every call, which takes as long as the sum.
func (m *meeting) allReduce(i int) error {
	first, stretch := m.of[m.own[0]], max(4<<20, len(m.processes)<<18)
	for at, size := 0, len(first.targets[i]); at < size; at += stretch {
		end := min(at+stretch, size)
		source, target := first.sources[i][at:end], first.targets[i][at:end]
		if len(m.own) > 1 || m.comm == nil {
			if err := m.combine(i, at, target); err != nil {
				return err
			}
			source = target
		}
		if m.comm != nil {
			if err := m.comm.AllReduce(source, target, m.step.reductions[i]).Finish(m.job, len(target)); err != nil {
				return err
			}
		}
		m.shareOut(i, at, end)
	}
	return nil
}

func (m *meeting) reduceScatter(i int) (err error) {
	source, target := m.of[m.own[0]].sources[i], m.of[m.own[0]].targets[i]
	size := len(target)
	if m.comm == nil {
		for k := 0; k < len(m.own) && err == nil; k++ {
			err = m.combine(i, m.own[k]*size, m.of[m.own[k]].targets[i])
		}
		return err
	}
	if len(m.own) > 1 || !m.inOrder {
		scratch, err := hostmem.Alloc(int64(len(source) + len(m.own)*size))
		if err != nil {
			return err
		}
		defer scratch.Release()
		source, target = scratch.Bytes()[:len(source)], scratch.Bytes()[len(source):]
		for n, member := range slices.Concat(m.byRank...) {
			if err := m.combine(i, member*size, part(source, n, size)); err != nil {
				return err
			}
		}
	}
	if err := m.comm.ReduceScatter(source, target, m.parts(size), m.step.reductions[i]).Finish(m.job, len(source)); err != nil {
		return err
	}
	if len(m.own) > 1 || !m.inOrder {
		for n, member := range m.own {
			copy(m.of[member].targets[i], part(target, n, size))
		}
	}
	return nil
}

func (m *meeting) allGather(i int) error {
	target, size := m.of[m.own[0]].targets[i], int(m.step.Sources[i].Size)
	gathered, order := target, slices.Concat(m.byRank...)
	if !m.inOrder {
		scratch, err := hostmem.Alloc(int64(len(target)))
		if err != nil {
			return err
		}
		defer scratch.Release()
		gathered = scratch.Bytes()
	}
	for _, member := range m.own {
		copy(part(gathered, slices.Index(order, member), size), m.of[member].sources[i])
	}
	if m.comm != nil {
		if err := m.comm.AllGather(gathered, m.parts(size)).Finish(m.job, len(target)); err != nil {
			return err
		}
	}
	if !m.inOrder {
		for n, member := range order {
			copy(part(target, member, size), part(gathered, n, size))
		}
	}
	m.shareOut(i, 0, len(target))
	return nil
}

// exchange makes the moves of an all-to-all or a permutation. Both ends list them in one order.
func (m *meeting) exchange() error {
	own, total := m.rank[m.own[0]], 0
	sent, received := make([][][]byte, len(m.processes)), make([][][]byte, len(m.processes))
	move := func(from, source, to, target int) {
		size := int(m.step.Sources[source].Size)
		switch sender, receiver := m.rank[from], m.rank[to]; {
		case size == 0:
		case sender == own && receiver == own:
			copy(m.of[to].targets[target], m.of[from].sources[source])
		case sender == own:
			sent[receiver], total = append(sent[receiver], m.of[from].sources[source]), total+size
		case receiver == own:
			received[sender], total = append(received[sender], m.of[to].targets[target]), total+size
		}
	}
	if m.step.Kind == hlo.AllToAll {
		for from := range m.rank {
			for to := range m.rank {
				move(from, to, to, from)
			}
		}
	} else {
		for i := range m.step.Targets {
			for _, member := range m.own {
				if !slices.ContainsFunc(m.step.Pairs, func(pair [2]int) bool { return pair[1] == member }) {
					clear(m.of[member].targets[i])
				}
			}
			for _, pair := range m.step.Pairs {
				move(pair[0], i, pair[1], i)
			}
		}
	}
	if m.comm == nil {
		return nil
	}
	return m.comm.AllToAll(sent, received).Finish(m.job, total)
}
