package handshake

import (
	"bytes"
	"context"
	"crypto/ed25519"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"slices"
	"syscall"
	"time"
)

const (
	magic   = "goarray"
	version = 1

	// MinSecret is the least length of a secret that is used off loopback.
	MinSecret = 16

	serviceSize, nonceSize = 16, 32
	patience               = 10 * time.Second
)

const (
	accepted byte = iota + 1
	otherVersion
	otherService
	wrongSecret
	mustEncrypt
)

var (
	// ErrNoSecret is an address off loopback without a secret that is long enough.
	ErrNoSecret = fmt.Errorf("an address off loopback needs the job's shared secret, of at least %d characters; "+
		"set GOARRAY_JOB_SECRET to the same random text in every process", MinSecret)
	// ErrWrongSecret is a peer with another secret.
	ErrWrongSecret = errors.New("it has another secret than this process; set the same GOARRAY_JOB_SECRET in every process")
	// ErrStranger is a peer that is not the service that was asked for.
	ErrStranger = errors.New("what listens there is not part of this job, or is another release of goarray")
)

// Gate admits the connections to one service.
type Gate struct {
	Secret  string
	Service string
	// Encrypt asks for TLS on loopback too.
	Encrypt bool
}

func isLoopback(address string) bool {
	at, err := netip.ParseAddrPort(address)
	return err == nil && at.Addr().Unmap().IsLoopback()
}

// Permit refuses an IP address and port that the secret is not good for.
func (g Gate) Permit(address string) error {
	if !isLoopback(address) && len(g.Secret) < MinSecret {
		return ErrNoSecret
	}
	return nil
}

// control sees a socket's resolved address before it is bound or connected.
func (g Gate) control(_, address string, _ syscall.RawConn) error { return g.Permit(address) }

// Listen binds an address. Each connection must pass Admit before it is used.
func (g Gate) Listen(ctx context.Context, address string) (net.Listener, error) {
	config := net.ListenConfig{Control: g.control}
	config.SetMultipathTCP(false)
	return config.Listen(ctx, "tcp", address)
}

// Dial connects to a service.
func (g Gate) Dial(ctx context.Context, address string) (net.Conn, error) {
	conn, err := (&net.Dialer{Control: g.control}).DialContext(ctx, "tcp", address)
	if err != nil {
		return nil, err
	}
	stop := context.AfterFunc(ctx, func() { conn.Close() })
	defer stop()
	return shake(conn, g.greet)
}

// Admit does the server's part of the handshake. It closes a connection that fails.
func (g Gate) Admit(conn net.Conn) (net.Conn, error) { return shake(conn, g.answer) }

func shake(raw net.Conn, part func(net.Conn) (net.Conn, error)) (net.Conn, error) {
	raw.SetDeadline(time.Now().Add(patience))
	conn, err := part(raw)
	if secure, ok := conn.(*tls.Conn); ok {
		err = secure.Handshake()
	}
	if err != nil {
		raw.Close()
		return nil, err
	}
	raw.SetDeadline(time.Time{})
	return conn, nil
}

func (g Gate) greet(conn net.Conn) (net.Conn, error) {
	encrypt := byte(0)
	if g.Encrypt || !isLoopback(conn.RemoteAddr().String()) {
		encrypt = 1
	}
	hello := slices.Concat([]byte(magic), []byte{version, encrypt}, g.service(), nonce())
	challenge, err := ask(conn, hello, nonceSize)
	if err != nil {
		return nil, err
	}
	proof, err := ask(conn, g.sign("client", hello, challenge), sha256.Size)
	switch {
	case err != nil:
		return nil, err
	case !hmac.Equal(proof, g.sign("server", hello, challenge)):
		return nil, ErrWrongSecret
	case encrypt == 1:
		return tls.Client(conn, g.tlsConfig()), nil
	}
	return conn, nil
}

// ask sends a request, and returns the reply behind a verdict that accepts it.
func ask(conn net.Conn, request []byte, size int) ([]byte, error) {
	if _, err := conn.Write(request); err != nil {
		return nil, err
	}
	verdict, err := read(conn, 1)
	switch {
	case err != nil:
		return nil, err
	case verdict[0] == accepted:
		return read(conn, size)
	case verdict[0] == wrongSecret:
		return nil, ErrWrongSecret
	case verdict[0] == mustEncrypt:
		return nil, fmt.Errorf("it sees this loopback connection as a remote one; use its own address: %w", ErrStranger)
	}
	return nil, ErrStranger
}

func (g Gate) answer(conn net.Conn) (net.Conn, error) {
	refuse := func(verdict byte, err error) (net.Conn, error) {
		conn.Write([]byte{verdict})
		return nil, err
	}
	hello, err := read(conn, len(magic)+2+serviceSize+nonceSize)
	if err != nil {
		return nil, err
	}
	rest, ours := bytes.CutPrefix(hello, []byte(magic))
	switch {
	case !ours || rest[0] != version || rest[1] > 1:
		return refuse(otherVersion, ErrStranger)
	case !bytes.Equal(rest[2:][:serviceSize], g.service()):
		return refuse(otherService, ErrStranger)
	case rest[1] == 0 && (g.Encrypt || !isLoopback(conn.RemoteAddr().String())):
		return refuse(mustEncrypt, ErrStranger)
	}
	challenge := nonce()
	if _, err := conn.Write(append([]byte{accepted}, challenge...)); err != nil {
		return nil, err
	}
	proof, err := read(conn, sha256.Size)
	if err != nil {
		return nil, err
	}
	if !hmac.Equal(proof, g.sign("client", hello, challenge)) {
		return refuse(wrongSecret, ErrWrongSecret)
	}
	if _, err := conn.Write(append([]byte{accepted}, g.sign("server", hello, challenge)...)); err != nil {
		return nil, err
	}
	if rest[1] == 1 {
		return tls.Server(conn, g.tlsConfig()), nil
	}
	return conn, nil
}

func read(conn net.Conn, size int) ([]byte, error) {
	data := make([]byte, size)
	_, err := io.ReadFull(conn, data)
	return data, err
}

func nonce() []byte {
	data := make([]byte, nonceSize)
	rand.Read(data)
	return data
}

func (g Gate) service() []byte {
	sum := sha256.Sum256([]byte(g.Service))
	return sum[:serviceSize]
}

func (g Gate) sign(role string, parts ...[]byte) []byte {
	mac := hmac.New(sha256.New, []byte(g.Secret))
	mac.Write([]byte(role))
	mac.Write(slices.Concat(parts...))
	return mac.Sum(nil)
}

// tlsConfig has both ends present one key, derived from the secret, and accept no
// other. That check takes the place of a certificate authority's.
func (g Gate) tlsConfig() *tls.Config {
	key := ed25519.NewKeyFromSeed(g.sign("tls key", g.service()))
	public := key.Public().(ed25519.PublicKey)
	template := &x509.Certificate{}
	certificate, _ := x509.CreateCertificate(rand.Reader, template, template, public, key) // without one, TLS refuses
	return &tls.Config{
		MinVersion:             tls.VersionTLS13,
		Certificates:           []tls.Certificate{{Certificate: [][]byte{certificate}, PrivateKey: key}},
		ClientAuth:             tls.RequireAnyClientCert,
		InsecureSkipVerify:     true,
		SessionTicketsDisabled: true,
		VerifyConnection: func(state tls.ConnectionState) error {
			if len(state.PeerCertificates) != 1 || !public.Equal(state.PeerCertificates[0].PublicKey) {
				return ErrWrongSecret
			}
			return nil
		},
	}
}
