package goarray

import (
	"bytes"
	"sync"

	"goarray/goarray/ffi"
	"goarray/goarray/internal/program"
)

// clientCalls is what a client keeps for its programs' custom calls.
type clientCalls struct {
	searchPath []string
}

// close runs when the client's last user has gone.
func (c *clientCalls) close() {}

// customCalls is what an executable keeps for its own.
type customCalls struct{}

// close runs when the executable's last run has ended.
func (c *customCalls) close() {}

// customCallsOf returns the targets that p calls once it has been lowered to code.
func customCallsOf(p *program.Program, code []byte) []string {
	if len(p.CustomCalls) > 0 && !bytes.Equal(code, p.Code) {
		if lowered, err := program.Read(code); err == nil {
			return lowered.CustomCalls
		}
	}
	return p.CustomCalls
}

// installTargets gives the plugin the handlers that a program needs, before it is
// compiled or loaded.
func (c *Client) installTargets(names []string) error {
	_, err := ffi.Install(c.plugin, c.platform, sync.OnceValue(pythonFolders), names)
	return err
}
