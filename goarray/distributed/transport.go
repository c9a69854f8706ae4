package distributed

import (
	"context"
	"errors"
	"io"
	"runtime"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/mem"
	"google.golang.org/grpc/status"

	"goarray/goarray/group"
	"goarray/goarray/internal/fault"
	"goarray/goarray/internal/mailbox"
	"goarray/pjrt"
)

func (j *Job) serve() {
	j.server = newServer(j.gate(j.charter.Run), func(stream grpc.ServerStream) error {
		err := j.take(stream)
		if e, ok := errors.AsType[*pjrt.Error](err); ok {
			return status.Error(codes.Code(e.Code), e.Message) // the two lists of codes are one
		}
		return err
	})
	go j.server.Serve(j.listener)
}

// drain lets the senders of what has been received learn so.
func (j *Job) drain() {
	force := time.AfterFunc(linger, j.server.Stop)
	defer force.Stop()
	j.server.GracefulStop()
}

// take reads one message into the room that was made for it.
func (j *Job) take(stream grpc.ServerStream) error {
	e, err := readEnvelope(stream, len(j.peers))
	if err != nil {
		return err
	}
	ctx, cancel := context.WithCancelCause(stream.Context())
	defer cancel(nil)
	defer context.AfterFunc(j.open, func() { cancel(context.Cause(j.open)) })()
	slot, err := j.box.Claim(ctx, e)
	if err != nil {
		return err
	}
	if e.Size > eagerSize {
		err = stream.SendMsg(mem.SliceBuffer(nil))
	}
	var refusal error
	left := e.Size
	fill := func(data mem.BufferSlice) {
		refusal = slot.Fill(data.Len(), func(to []byte) { left -= int64(data.CopyTo(to)) })
	}
	for left > 0 && err == nil && refusal == nil {
		err = stream.RecvMsg(fill)
	}
	if err != nil {
		refusal = fault.Status(pjrt.Unavailable, "process %d broke off after %d of %d bytes (%s)",
			e.From, e.Size-left, e.Size, status.Convert(err).Message())
	}
	return slot.End(refusal)
}

// Expect implements [group.Member].
func (j *Job) Expect(m group.Message) func(context.Context) error {
	if m.Peer < group.AnyProcess || m.Peer >= len(j.peers) {
		return func(context.Context) error {
			return group.Invalid("receive: there is no process %d; want 0 to %d", m.Peer, len(j.peers)-1)
		}
	}
	slot := j.box.Expect(mailbox.Envelope{From: m.Peer, Tag: m.Tag, Kind: m.Kind}, m.Data)
	return func(ctx context.Context) error {
		from, present := "any process", j.health
		if m.Peer != group.AnyProcess {
			from, present = processes([]int{m.Peer}), j.peers[m.Peer].present
		}
		ctx, cancel := j.bound(ctx, present)
		defer cancel()
		return fault.Explain(slot.Wait(ctx), "receiving from %s", from)
	}
}

// Send implements [group.Member].
func (j *Job) Send(ctx context.Context, m group.Message, done func()) error {
	if done == nil {
		done = func() {}
	}
	if m.Peer < 0 || m.Peer >= len(j.peers) {
		done()
		return group.Invalid("send: there is no process %d; want 0 to %d", m.Peer, len(j.peers)-1)
	}
	// A peer that leaves refuses what it will not take. Its leaving alone must not
	// end a send, since that may be heard of before its last answer is.
	ctx, cancel := j.Bound(ctx)
	defer cancel()
	p, lent := j.peers[m.Peer], &loan{}
	envelope := mailbox.Envelope{From: j.ProcessIndex(), Tag: m.Tag, Kind: m.Kind, Size: int64(len(m.Data)), Expected: m.Expected}
	conn, err := j.connection(p)
	if err == nil {
		err = write(ctx, conn, envelope, m.Data, lent)
	}
	if err == nil || len(lent.data) == 0 {
		done()
	} else {
		whenUnreachable(lent, done)
	}
	switch s, isStatus := status.FromError(err); {
	case err == nil:
	case ctx.Err() != nil:
		err = context.Cause(ctx)
	case p.present.Err() != nil:
		err = context.Cause(p.present)
	case isStatus:
		err = fault.Status(pjrt.Code(s.Code()), "%s", s.Message())
	}
	return fault.Explain(err, "sending to process %d", m.Peer)
}

// Hold implements [group.Member].
func (j *Job) Hold() (release func()) {
	j.update(func() { j.sends++ })
	return func() { j.update(func() { j.sends-- }) }
}

// write sends one message. It puts data in the loan before gRPC sees any of it.
func write(ctx context.Context, conn *grpc.ClientConn, e mailbox.Envelope, data []byte, lent *loan) error {
	stream, err := openStream(ctx, conn)
	if err != nil {
		return err
	}
	ignore := func(mem.BufferSlice) {}
	if err = stream.SendMsg(e); err == nil && e.Size > eagerSize {
		if err := stream.RecvMsg(ignore); err != nil {
			return err
		}
	}
	lent.data = data
	for start := 0; start < len(data) && err == nil; start += chunkSize {
		err = stream.SendMsg(lent.chunk(start))
	}
	if err != nil && err != io.EOF { // which says only that there is a status to read
		return err
	}
	for err = nil; err == nil; {
		err = stream.RecvMsg(ignore)
	}
	if err == io.EOF {
		return nil
	}
	return err
}

// whenUnreachable calls done once gRPC has let go of the buffers of a failed send.
// The collector would find that out in its own time; asking it makes that short.
func whenUnreachable(lent *loan, done func()) {
	collected := make(chan struct{})
	runtime.AddCleanup(lent, func(struct{}) { close(collected) }, struct{}{})
	go func() {
		for delay := retryInterval; ; delay *= 2 {
			select {
			case <-collected:
				done()
				return
			case <-time.After(delay):
				runtime.GC()
			}
		}
	}()
}

func (j *Job) connection(p *peer) (conn *grpc.ClientConn, err error) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if err = context.Cause(p.present); err == nil && p.conn == nil {
		p.conn, err = newConn(j.gate(j.charter.Run), p.index, p.Address)
	}
	return p.conn, err
}

func (j *Job) hangUp(p *peer) {
	j.mu.Lock()
	conn := p.conn
	j.mu.Unlock()
	if conn != nil {
		conn.Close()
	}
}
