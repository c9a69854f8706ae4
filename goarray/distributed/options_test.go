package distributed

import (
	"net"
	"strconv"
	"strings"
	"testing"
	"unicode"

	"github.com/stretchr/testify/require"

	"goarray/goarray/group"
	"goarray/goarray/internal/cenv"
)

// These only read text, so no socket is opened.

func TestAMistypedAddressIsRefusedWithoutItsPassword(t *testing.T) {
	for _, address := range []string{
		"me:hunter2@a.invalid:1", "etcd:/me:hunter2@a.invalid:1", "me:hunter2@etcd://a.invalid:1",
		"me@a.invalid:1", "etcd://a.invalid:1, b.invalid:2", " a.invalid:1", "\ufeffa.invalid:1", "a.invalid/x:1",
	} {
		err := failure(parseCoordinator(address))
		require.ErrorIs(t, err, group.ErrInvalid, address)
		require.NotContains(t, err.Error(), "hunter2")
	}
}

func FuzzAddress(f *testing.F) {
	for _, seed := range []string{"", "a.invalid:1", "[::1%lo]:65535", "etcd://me:p@ss/word@a.invalid:1,[::1]:2/run/7", "etcds://a.invalid:1", "ftp://a:1"} {
		f.Add(seed)
	}
	for _, name := range []string{"ETCDCTL_CACERT", "ETCDCTL_CERT", "ETCDCTL_KEY"} {
		f.Cleanup(cenv.Override(name, ""))
	}
	f.Fuzz(func(t *testing.T, address string) {
		c, err := parseCoordinator(address)
		if err != nil {
			require.ErrorIs(t, err, group.ErrInvalid)
			return
		}
		require.NotEmpty(t, c.name)
		require.NotEmpty(t, c.endpoints)
		require.NotContains(t, c.String(), "@")
		require.Equal(t, strings.HasPrefix(address, "etcds://"), c.tls != nil)
		for _, endpoint := range c.endpoints {
			host, port, err := net.SplitHostPort(endpoint)
			require.NoError(t, err)
			require.NotEmpty(t, host)
			require.False(t, strings.ContainsFunc(host, unicode.IsSpace))
			number, err := strconv.Atoi(port)
			require.NoError(t, err)
			require.True(t, 1 <= number && number <= 65535)
		}
	})
}
