// Package lanes keeps private clients of the CPU plugin, for programs that must not be in
// a device's queue.
//
// The plugin runs a device's programs in order, on a few threads. A program that waits in a
// callback would hold up every program that the callback runs, for ever. So it runs in a lane,
// which has one run at a time. The user's client never has a run that waits. A call that
// would be queued behind a long one runs in a lane too.
package lanes

import (
	"context"
	"slices"
	"sync"
	"time"

	"goarray/goarray/internal/async"
	"goarray/pjrt"
)

// Lane is one private client.
type Lane struct {
	Client   pjrt.Client
	LaunchID int32
	Memories [][]pjrt.Memory // by device, in the plugin's order
}

// Open starts a client with that many devices.
func Open(plugin *pjrt.Plugin, devices int, launchID int32) (l *Lane, err error) {
	l = &Lane{LaunchID: launchID, Memories: make([][]pjrt.Memory, devices)}
	if l.Client, err = plugin.NewClient(pjrt.NamedValues{"cpu_device_count": int64(devices)}); err != nil {
		return nil, err
	}
	handles, err := l.Client.AddressableDevices()
	for i := 0; err == nil && i < len(handles); i++ {
		l.Memories[i], err = handles[i].Memories()
	}
	if err != nil {
		l.Client.Destroy()
		return nil, err
	}
	return l, nil
}

// Pool has as many lanes as runs have needed at once. The zero value is empty.
type Pool struct {
	mu    sync.Mutex // guards the two below
	count int        // with those that are being opened
	free  []*Lane
	freed async.Signal
}

// patience is how long all of n lanes must have been busy before another opens.
// Quick runs take turns, and a lane's threads are spent only on runs that may be
// waiting for each other. It grows so that a crowd cannot use up the system's threads.
func patience(n int) time.Duration { return time.Duration(n*n) * time.Millisecond }

// Take returns a free lane, a preferred one if it can, or one from open if all stay busy.
// The caller gives it to Put.
func (p *Pool) Take(ctx context.Context, preferred func(*Lane) bool, open func() (*Lane, error)) (*Lane, error) {
	for stuckAt := 0; ; {
		p.mu.Lock()
		if n := len(p.free); n > 0 {
			defer p.mu.Unlock()
			i := n - 1
			for i > 0 && !preferred(p.free[i]) {
				i--
			}
			l := p.free[i]
			p.free = slices.Delete(p.free, i, i+1)
			return l, nil
		}
		n := p.count
		if n == 0 || n == stuckAt {
			p.count++
			p.mu.Unlock()
			return p.add(open)
		}
		freed := p.freed.Next()
		p.mu.Unlock()
		limited, cancel := context.WithTimeout(ctx, patience(n))
		err := async.Receive(limited, freed)
		cancel()
		if stuckAt = 0; err == context.DeadlineExceeded && ctx.Err() == nil {
			stuckAt = n
		} else if err != nil {
			return nil, err
		}
	}
}

func (p *Pool) add(open func() (*Lane, error)) (*Lane, error) {
	l, err := open()
	if err != nil {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.count--
	}
	return l, err
}

// Put frees a lane.
func (p *Pool) Put(l *Lane) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.free = append(p.free, l)
	p.freed.Notify()
}

// Close destroys the lanes, all of which must be free.
func (p *Pool) Close() {
	for _, l := range p.free {
		l.Client.Destroy()
	}
}

// EachIdle takes the lanes that are free, and frees each again once visit has seen it.
func (p *Pool) EachIdle(visit func(*Lane)) {
	p.mu.Lock()
	idle := p.free
	p.free = nil
	p.mu.Unlock()
	for _, l := range idle {
		visit(l)
		p.Put(l)
	}
}
