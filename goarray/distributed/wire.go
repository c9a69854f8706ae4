package distributed

import (
	"bytes"
	"context"
	"encoding/json"
	"net"
	"runtime"
	"sync"
	"sync/atomic"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/experimental"
	"google.golang.org/grpc/mem"

	"goarray/goarray/internal/fault"
	"goarray/goarray/internal/handshake"
	"goarray/goarray/internal/mailbox"
	"goarray/pjrt"
)

// A message is one gRPC stream of the method below, whose name has the version.
// The sender writes the envelope in JSON, and then the data in chunks. The receiver
// writes an empty message when it has room, and its status when it has all.
const (
	serviceName = "goarray.transfer.v1.Mailbox"
	methodName  = "Deliver"

	maxEnvelope = mailbox.MaxEnvelope
	chunkSize   = 256 << 10 // stays in the cache between the socket and its place
	eagerSize   = 64 << 10  // up to here the data follows without waiting for room
	windowSize  = 16 << 20  // the most that a stream buffers
	socketChunk = 128 << 10 // gRPC copies through this, so it too must stay in the cache
	frameSize   = 16 << 10  // HTTP/2's
)

// codec moves bytes between gRPC's buffers and their place, with no copy between.
type codec struct{}

func (codec) Name() string { return "goarray" }

func (codec) Marshal(v any) (mem.BufferSlice, error) {
	if buffer, ok := v.(mem.Buffer); ok {
		return mem.BufferSlice{buffer}, nil
	}
	text, err := json.Marshal(v)
	return mem.BufferSlice{mem.SliceBuffer(text)}, err
}

// Unmarshal takes a function, which must not keep the data. Its caller keeps the
// error, since gRPC would answer with one of its own.
func (codec) Unmarshal(data mem.BufferSlice, v any) error {
	v.(func(mem.BufferSlice))(data)
	return nil
}

// loan is the pool of the buffers that wrap a sender's memory. gRPC can read that
// memory for as long as it can reach the loan, and does not always say when it stops.
type loan struct{ data []byte }

func (*loan) Get(int) *[]byte { panic("unreachable: gRPC only returns buffers to a loan") }
func (*loan) Put(*[]byte)     {}

func (l *loan) chunk(start int) mem.Buffer {
	end := min(start+chunkSize, len(l.data))
	part := l.data[start:end:end]
	if mem.IsBelowBufferPoolingThreshold(len(part)) { // such a buffer forgets its pool
		return mem.SliceBuffer(bytes.Clone(part))
	}
	return mem.NewBuffer(&part, l)
}

// frames is gRPC's pool for what it reads. Its own clears each buffer first.
type frames struct {
	sync.Pool
	taken atomic.Uint32
}

var framePool frames

func (p *frames) Get(size int) *[]byte {
	// The reader makes way for the handler, which then finds the frames in the cache.
	// Otherwise it runs ahead by as much as the window.
	if p.taken.Add(1)%(chunkSize/frameSize) == 0 {
		runtime.Gosched()
	}
	data, _ := p.Pool.Get().(*[]byte)
	if data == nil || size > frameSize {
		data = new(make([]byte, max(size, frameSize)))
	}
	*data = (*data)[:size]
	return data
}

func (p *frames) Put(data *[]byte) {
	if cap(*data) == frameSize {
		p.Pool.Put(data)
	}
}

// admission puts a gate where gRPC does its handshakes.
type admission struct {
	credentials.TransportCredentials
	gate handshake.Gate
}

func (a admission) ServerHandshake(conn net.Conn) (net.Conn, credentials.AuthInfo, error) {
	conn, err := a.gate.Admit(conn)
	if err != nil {
		return nil, nil, err
	}
	return a.TransportCredentials.ServerHandshake(conn)
}

func newServer(g handshake.Gate, handle func(grpc.ServerStream) error) *grpc.Server {
	server := grpc.NewServer(
		grpc.Creds(admission{insecure.NewCredentials(), g}), grpc.ForceServerCodecV2(codec{}),
		grpc.MaxRecvMsgSize(chunkSize), grpc.MaxHeaderListSize(maxEnvelope),
		grpc.StaticStreamWindowSize(windowSize), grpc.StaticConnWindowSize(windowSize),
		grpc.ReadBufferSize(socketChunk), experimental.BufferPool(&framePool),
	)
	server.RegisterService(&grpc.ServiceDesc{ServiceName: serviceName, Streams: []grpc.StreamDesc{{
		StreamName: methodName, ClientStreams: true, ServerStreams: true,
		Handler: func(_ any, stream grpc.ServerStream) error { return handle(stream) },
	}}}, nil)
	return server
}

// newConn connects at its first use.
func newConn(g handshake.Gate, process int, address string) (*grpc.ClientConn, error) {
	return grpc.NewClient("passthrough:///peer",
		grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) {
			conn, err := g.Dial(ctx, address)
			if err != nil {
				return nil, unreachable(process, address, err)
			}
			return conn, nil
		}),
		grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithDisableRetry(), grpc.WithWriteBufferSize(socketChunk),
		grpc.WithDefaultCallOptions(grpc.ForceCodecV2(codec{}), grpc.MaxCallRecvMsgSize(maxEnvelope), grpc.MaxRetryRPCBufferSize(0)),
	)
}

func openStream(ctx context.Context, conn *grpc.ClientConn) (grpc.ClientStream, error) {
	return conn.NewStream(ctx, &grpc.StreamDesc{ClientStreams: true, ServerStreams: true}, "/"+serviceName+"/"+methodName)
}

func readEnvelope(stream grpc.ServerStream, processes int) (e mailbox.Envelope, err error) {
	valid := false
	err = stream.RecvMsg(func(data mem.BufferSlice) {
		e, valid = mailbox.ParseEnvelope(data.Materialize(), processes)
	})
	if err == nil && !valid {
		err = fault.Status(pjrt.InvalidArgument, "the message's envelope is malformed, or has over %d bytes", maxEnvelope)
	}
	return e, err
}
