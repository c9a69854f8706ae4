package distributed

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"time"

	"goarray/goarray/group"
	"goarray/goarray/internal/cenv"
	"goarray/goarray/internal/fault"
	"goarray/goarray/internal/handshake"
	"goarray/pjrt"
)

// embedded is the etcd that process 0 starts. The child serves only a socket in
// its private folder; this process listens, checks the secret and relays.
type embedded struct {
	listener net.Listener
	child    *exec.Cmd
	input    io.Closer     // the child ends when this closes, as it does if we die
	ended    chan struct{} // closed once the child and its folder are gone
	folder   *os.File
}

// startEmbedded calls died when the child has ended, for whatever reason. It takes over the listener.
func startEmbedded(ctx context.Context, executable string, listener net.Listener, g handshake.Gate, died func(error)) (*embedded, error) {
	temporary := cenv.Get("TMPDIR")
	if strings.Contains(temporary, "\n") { // the child names its folder in one line, and we remove what it names
		listener.Close()
		return nil, group.Invalid("TMPDIR is %q; want a path without a line break", temporary)
	}
	e := &embedded{listener: listener, child: exec.Command(executable), ended: make(chan struct{})}
	var complaints bytes.Buffer
	e.child.Stderr = &complaints
	e.child.Env = []string{"TMPDIR=" + temporary}
	e.child.SysProcAttr = &syscall.SysProcAttr{Setsid: true} // a signal for the whole job must leave it to clean up
	input, inputErr := e.child.StdinPipe()
	output, outputErr := e.child.StdoutPipe()
	err := errors.Join(inputErr, outputErr)
	if err == nil {
		err = e.child.Start()
	}
	if err != nil {
		listener.Close()
		return nil, fault.Status(pjrt.FailedPrecondition, "cannot start etcd: %v; build it from goarray/distributed/etcd "+
			"and set GOARRAY_ETCD to its path, or give an etcd:// address", err)
	}
	e.input = input
	ready := make(chan string, 1)
	go func() {
		line, _ := bufio.NewReader(output).ReadString('\n')
		folder, ours := strings.CutPrefix(strings.TrimSuffix(line, "\n"), "ready 1 ")
		if ours {
			ready <- folder
		}
		outcome := e.child.Wait()
		if listener.Close(); ours {
			os.RemoveAll(folder) // a child that was killed could not
		}
		died(fault.Status(pjrt.Unavailable, "the etcd of process 0 has ended (%v) %s", outcome, bytes.TrimSpace(complaints.Bytes())))
		close(e.ended)
	}()
	select {
	case folder := <-ready:
		e.folder, err = os.Open(folder)
	case <-ctx.Done():
		err = fault.Explain(context.Cause(ctx), "starting %s", executable)
	}
	if err != nil {
		e.stop()
		return nil, err
	}
	go e.serve(g)
	return e, nil
}

func (e *embedded) serve(g handshake.Gate) {
	// A socket's path has at most 107 bytes, whatever the length of TMPDIR.
	socket := fmt.Sprintf("/proc/self/fd/%d/client:0", e.folder.Fd())
	for {
		conn, err := e.listener.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		} else if err != nil { // out of descriptors, perhaps not for long
			time.Sleep(retryInterval)
			continue
		}
		go func() {
			if admitted, err := g.Admit(conn); err == nil {
				relay(admitted, socket)
			}
		}()
	}
}

func relay(peer net.Conn, socket string) {
	defer peer.Close()
	etcd, err := net.Dial("unix", socket)
	if err != nil {
		return
	}
	defer etcd.Close()
	go func() {
		io.Copy(etcd, peer)
		etcd.Close()
	}()
	io.Copy(peer, etcd)
}

// stop returns once the child and its folder are gone.
func (e *embedded) stop() {
	e.listener.Close()
	e.input.Close()
	e.child.Process.Signal(syscall.SIGTERM)
	force := time.AfterFunc(linger, func() { e.child.Process.Kill() })
	defer force.Stop()
	<-e.ended
	e.folder.Close()
}
