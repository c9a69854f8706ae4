package handshake

import (
	"bytes"
	"net"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// script is a loopback peer that says its lines, whatever it hears. It has no socket.
type script struct {
	net.Conn
	lines  *bytes.Reader
	heard  int
	closed bool
}

func (s *script) Read(p []byte) (int, error)  { return s.lines.Read(p) }
func (s *script) Write(p []byte) (int, error) { s.heard += len(p); return len(p), nil }
func (s *script) Close() error                { s.closed = true; return nil }
func (*script) SetDeadline(time.Time) error   { return nil }
func (*script) RemoteAddr() net.Addr          { return &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1), Port: 1} }

// Each end's proof covers the other's fresh nonce, so no fixed text can pass, even
// one that was made with the secret.
func FuzzHandshake(f *testing.F) {
	g := Gate{Secret: "ours", Service: "run"}
	challenge := make([]byte, nonceSize)
	hello := slices.Concat([]byte(magic), []byte{version, 0}, g.service(), challenge)
	fromClient := slices.Concat(hello, g.sign("client", hello, challenge))
	fromServer := slices.Concat([]byte{accepted}, challenge, []byte{accepted}, g.sign("server", hello, challenge))
	for _, seed := range [][]byte{nil, hello, fromClient, fromServer, {mustEncrypt}, {wrongSecret}, []byte("GET / HTTP/1.1\r\n\r\n")} {
		f.Add(seed, false)
		f.Add(seed, true)
	}
	f.Fuzz(func(t *testing.T, lines []byte, encrypt bool) {
		g.Encrypt = encrypt
		for _, end := range []struct {
			part         func(net.Conn) (net.Conn, error)
			reads, tells int // at most: a server keeps its proof to itself
		}{{g.answer, len(fromClient), 2 + nonceSize}, {g.greet, len(fromServer), len(fromClient)}} {
			peer := &script{lines: bytes.NewReader(lines)}
			_, err := shake(peer, end.part)
			require.Error(t, err)
			require.True(t, peer.closed)
			require.LessOrEqual(t, len(lines)-peer.lines.Len(), end.reads)
			require.LessOrEqual(t, peer.heard, end.tells)
		}
	})
}
