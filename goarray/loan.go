package goarray

import "sync/atomic"

// loan counts the users of memory that the caller has lent.
type loan struct {
	refs     atomic.Int32
	required bool // a copy will not do
	briefly  bool // only until it has been copied
	done     func()
}

func newLoan(done func()) *loan {
	l := &loan{done: done}
	l.refs.Store(1)
	return l
}

func (l *loan) release() {
	if l.refs.Add(-1) == 0 && l.done != nil {
		l.done()
	}
}

// loans has a reference to each.
type loans []*loan

// holdLoans keeps lent device memory from its owner, for work that has been queued. The CUDA
// plugin reports a view as unused once its buffer is destroyed, whatever is still to read it.
func (l shardList) holdLoans() (held loans) {
	for _, s := range l {
		if s.lender != nil {
			s.lender.refs.Add(1)
			held = append(held, s.lender)
		}
	}
	return held
}

func (held loans) release() {
	for _, l := range held {
		l.release()
	}
}
