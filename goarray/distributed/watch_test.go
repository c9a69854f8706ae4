package distributed

import (
	"bufio"
	"context"
	"io"
	"net"
	"os/exec"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/metadata"
	"google.golang.org/protobuf/types/known/emptypb"

	"goarray/pjrt"
)

// startCluster starts an etcd on loopback, and returns its address.
func startCluster(t *testing.T) string {
	address := reservedPort(t)
	_, port, _ := net.SplitHostPort(address)
	etcd := exec.Command(etcdExecutable(t), "-port", port)
	input, err := etcd.StdinPipe()
	require.NoError(t, err)
	output, err := etcd.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, etcd.Start())
	t.Cleanup(func() {
		input.Close()
		etcd.Wait()
	})
	_, err = bufio.NewReader(output).ReadString('\n')
	require.NoError(t, err)
	return address
}

// member stands before an etcd as one member of its cluster. While it is cut off it treats watches as
// etcd does: those that require a leader are refused or ended, and the others hear nothing more.
type member struct {
	address string
	cut     atomic.Bool
	watches atomic.Int64 // streams that are open
}

func newMember(t *testing.T, cluster string) *member {
	conn, err := grpc.NewClient(cluster, grpc.WithTransportCredentials(insecure.NewCredentials()))
	require.NoError(t, err)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	m := &member{address: listener.Addr().String()}
	server := grpc.NewServer(grpc.UnknownServiceHandler(func(_ any, stream grpc.ServerStream) error { return m.relay(conn, stream) }))
	go server.Serve(listener)
	t.Cleanup(func() {
		server.Stop()
		conn.Close()
	})
	return m
}

func (m *member) relay(conn *grpc.ClientConn, client grpc.ServerStream) error {
	method, _ := grpc.MethodFromServerStream(client)
	isWatch := strings.HasSuffix(method, "/Watch")
	needsLeader := len(metadata.ValueFromIncomingContext(client.Context(), rpctypes.MetadataRequireLeaderKey)) > 0
	if isWatch {
		m.watches.Add(1)
		defer m.watches.Add(-1)
	}
	etcd, err := conn.NewStream(client.Context(), &grpc.StreamDesc{ClientStreams: true, ServerStreams: true}, method)
	if err != nil {
		return err
	}
	go func() {
		defer etcd.CloseSend()
		for request := new(emptypb.Empty); client.RecvMsg(request) == nil && etcd.SendMsg(request) == nil; { // it keeps unknown fields
			request = new(emptypb.Empty)
		}
	}()
	for {
		reply := new(emptypb.Empty)
		switch err := etcd.RecvMsg(reply); {
		case err == io.EOF:
			return nil
		case err != nil:
			return err
		case !isWatch || !m.cut.Load():
			client.SendMsg(reply)
		case needsLeader:
			return rpctypes.ErrGRPCNoLeader
		}
	}
}

func TestWatchesLeaveAMemberThatHasNoLeader(t *testing.T) {
	cluster := startCluster(t)
	members, o := []*member{newMember(t, cluster), newMember(t, cluster)}, optionsFor(t, 2)
	o[0].Coordinator = "etcd://" + cluster
	o[1].Coordinator = "etcd://" + members[0].address + "," + members[1].address
	jobs := make([]*Job, 2)
	require.Equal(t, make([]error, 2), each(o, func(i int, o Options) (err error) {
		jobs[i], err = Join(t.Context(), o)
		return err
	}))
	defer each(jobs, func(_ int, j *Job) error { return j.Close(context.Background()) })
	cutTheWatchedMember := func() {
		require.Eventually(t, func() bool { return members[0].watches.Load()+members[1].watches.Load() == 1 }, 10*time.Second, time.Millisecond)
		for _, m := range members {
			m.cut.Store(m.watches.Load() > 0)
		}
	}
	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Second)
	defer cancel()

	got := make(chan error)
	go func() { got <- failure(jobs[1].Store("s").Get(ctx, "k")) }()
	time.Sleep(50 * time.Millisecond) // it works too if the call has not begun to wait
	cutTheWatchedMember()
	require.NoError(t, jobs[0].Store("s").Set(ctx, "k", nil, false))
	require.NoError(t, <-got)

	cutTheWatchedMember()
	require.Equal(t, make([]error, 2), each(jobs, func(_ int, j *Job) error { return j.Barrier(ctx, "b") }))

	cutTheWatchedMember()
	jobs[0].Abort("enough")
	requireFailure(t, failure(jobs[1].Store("s").Get(ctx, "never")), pjrt.Aborted, "process 0 failed: enough")
}
