package handshake

import (
	"crypto/tls"
	"io"
	"net"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// echo serves on loopback, and returns each admitted connection's bytes to it.
func echo(t *testing.T, g Gate) string {
	listener, err := g.Listen(t.Context(), "127.0.0.1:0")
	require.NoError(t, err)
	t.Cleanup(func() { listener.Close() })
	go func() {
		for {
			raw, err := listener.Accept()
			if err != nil {
				return
			}
			if conn, err := g.Admit(raw); err == nil {
				io.Copy(conn, conn)
				conn.Close()
			}
		}
	}()
	return listener.Addr().String()
}

func TestOnlyTheSameSecretAndServiceGetIn(t *testing.T) {
	for _, encrypt := range []bool{false, true} {
		server := Gate{Secret: "ours", Service: "run", Encrypt: encrypt}
		address := echo(t, server)
		for client, want := range map[Gate]error{
			{"theirs", "run", encrypt}: ErrWrongSecret, {"", "run", encrypt}: ErrWrongSecret, {"ours", "other", encrypt}: ErrStranger,
		} {
			_, err := client.Dial(t.Context(), address)
			require.ErrorIs(t, err, want)
		}
		conn, err := server.Dial(t.Context(), address)
		require.NoError(t, err)
		_, secure := conn.(*tls.Conn)
		require.Equal(t, encrypt, secure)
		_, err = conn.Write([]byte("hello"))
		require.NoError(t, err)
		answer, err := read(conn, 5)
		require.NoError(t, err)
		require.Equal(t, "hello", string(answer))
		conn.Close()
	}
}

func TestAClientCannotDeclineEncryption(t *testing.T) {
	_, err := Gate{Secret: "ours"}.Dial(t.Context(), echo(t, Gate{Secret: "ours", Encrypt: true}))
	require.ErrorIs(t, err, ErrStranger)
}

func TestTLSTakesOnlyTheKeyOfTheSecret(t *testing.T) {
	near, far := net.Pipe()
	defer near.Close()
	go func() {
		tls.Server(far, Gate{Secret: "theirs"}.tlsConfig()).Handshake()
		far.Close()
	}()
	require.ErrorIs(t, tls.Client(near, Gate{Secret: "ours"}.tlsConfig()).Handshake(), ErrWrongSecret)
}

func TestJunkGetsOneByteAndNoMore(t *testing.T) {
	conn, err := net.Dial("tcp", echo(t, Gate{}))
	require.NoError(t, err)
	defer conn.Close()
	_, err = conn.Write([]byte(strings.Repeat("x", len(magic)+2+serviceSize+nonceSize)))
	require.NoError(t, err)
	answer, err := io.ReadAll(conn)
	require.NoError(t, err)
	require.Equal(t, []byte{otherVersion}, answer)
}

// Permit only reads the text, so no socket is opened here.
func TestOffLoopbackTakesALongSecret(t *testing.T) {
	for address, want := range map[string]error{
		"127.0.0.1:1": nil, "[::1]:1": nil, "[::ffff:127.0.0.2]:1": nil,
		"0.0.0.0:1": ErrNoSecret, "[::]:1": ErrNoSecret, "192.0.2.1:1": ErrNoSecret, ":1": ErrNoSecret,
	} {
		require.ErrorIs(t, Gate{}.Permit(address), want, address)
		require.ErrorIs(t, Gate{Secret: strings.Repeat("s", MinSecret-1)}.control("tcp", address, nil), want, address)
		require.NoError(t, Gate{Secret: strings.Repeat("s", MinSecret)}.Permit(address))
	}
}
