package goarray

import (
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"goarray/goarray/group"
	"goarray/goarray/internal/async"
	"goarray/goarray/internal/fault"
	"goarray/pjrt"
)

const (
	noticeBytes = 1 << 10 // of the reason for which a process gives up
	noticeWait  = time.Second
	maxRemark   = 1 << 30
)

// talk is the exchange of one collective call between process 0 and each of the others. Its tags
// have the call's number, so a process that is late never meets the next call of the others.
type talk struct {
	member group.Member
	prefix string
}

func (t talk) leads() bool { return t.member.ProcessIndex() == 0 }

// partners lists the processes that this one talks to.
func (t talk) partners() (processes []int) {
	for p := range t.member.ProcessCount() {
		if (p == 0) != t.leads() {
			processes = append(processes, p)
		}
	}
	return processes
}

// hold runs this process's side. If that fails the other sides' contexts end, with the reason.
func (t talk) hold(ctx context.Context, side func(context.Context) error) error {
	return async.Interruptible(ctx, func(outer context.Context) error {
		ctx, cancel := context.WithCancelCause(outer)
		var heard error
		var listener sync.WaitGroup
		listener.Go(func() {
			if heard = t.listen(ctx); heard != nil {
				cancel(heard)
			}
		})
		err := async.Protect(func() error { return side(ctx) })
		cancel(nil)
		listener.Wait()
		if err == nil {
			return nil
		}
		if heard == nil || context.Cause(ctx) != heard {
			reason := err.Error()
			if errors.Is(err, context.Canceled) {
				reason = "it was interrupted"
			}
			t.notify(outer, fmt.Sprintf("process %d gave up: %s", t.member.ProcessIndex(), reason))
			return err
		}
		if notice, ok := heard.(*pjrt.Error); ok && t.leads() {
			t.notify(outer, notice.Message)
		}
		return heard
	})
}

// listen returns the notice of a partner that has given up, or the group's failure, or nil once ctx has ended.
func (t talk) listen(ctx context.Context) error {
	for {
		notice := make([]byte, noticeBytes)
		err := t.member.Expect(group.Message{Peer: group.AnyProcess, Tag: t.prefix + "notice", Data: notice})(ctx)
		if err == nil {
			return fault.Status(pjrt.Aborted, "%s", strings.ToValidUTF8(strings.TrimRight(string(notice), "\x00"), ""))
		}
		if ctx.Err() != nil {
			return nil
		}
		health, cancel := t.member.Bound(context.Background())
		failure := context.Cause(health)
		if cancel(); failure != nil || !errors.Is(err, pjrt.DeadlineExceeded) {
			return failure
		}
	}
}

// notify waits a moment for the partners to hear. Those that are late hear when they come.
func (t talk) notify(ctx context.Context, reason string) {
	notice := make([]byte, noticeBytes)
	copy(notice, reason)
	told := make(chan struct{})
	go func() { // not a future: a partner that has given up too never listens, and the process is idle all the same
		defer close(told)
		_ = t.withEach(func(p int) error {
			return t.member.Send(context.Background(), group.Message{Peer: p, Tag: t.prefix + "notice", Data: notice}, nil)
		})
	}()
	ctx, cancel := context.WithTimeout(ctx, noticeWait)
	defer cancel()
	_ = async.Receive(ctx, told)
}

// withEach deals with all partners at once, to the end, and returns the first failure.
func (t talk) withEach(deal func(process int) error) error {
	var all sync.WaitGroup
	var once sync.Once
	var first error
	for _, p := range t.partners() {
		all.Go(func() {
			if err := async.Protect(func() error { return deal(p) }); err != nil {
				once.Do(func() { first = err })
			}
		})
	}
	all.Wait()
	return first
}

// say sends JSON of any length.
func (t talk) say(ctx context.Context, process int, topic string, text []byte) error {
	length := binary.LittleEndian.AppendUint64(nil, uint64(len(text)))
	if err := t.member.Send(ctx, group.Message{Peer: process, Tag: t.prefix + topic + "/length", Data: length}, nil); err != nil {
		return err
	}
	return t.member.Send(ctx, group.Message{Peer: process, Tag: t.prefix + topic, Data: text}, nil)
}

// hear decodes what a process says.
func (t talk) hear(ctx context.Context, process int, topic string, into any) error {
	length := make([]byte, 8)
	if err := t.member.Expect(group.Message{Peer: process, Tag: t.prefix + topic + "/length", Data: length})(ctx); err != nil {
		return err
	}
	text := make([]byte, min(binary.LittleEndian.Uint64(length), maxRemark))
	if err := t.member.Expect(group.Message{Peer: process, Tag: t.prefix + topic, Data: text})(ctx); err != nil {
		return err
	}
	if err := json.Unmarshal(text, into); err != nil {
		return fault.Status(pjrt.DataLoss, "process %d sent a malformed %s: %v", process, topic, err)
	}
	return nil
}
