package goarray

import (
	"crypto/sha256"
	"fmt"
)

// EnvironmentDigest covers what decides the code of a compilation, other than the
// program and its own options: the plugin's version, the processor, the devices,
// and the given [CompileOptions.Overrides] with those that the runtime adds.
func (c *Client) EnvironmentDigest(overrides map[string]any) [sha256.Size]byte {
	hash := sha256.New()
	hash.Write(c.sourceDigest(nil, c.settle(CompileOptions{Overrides: overrides})))
	for _, d := range c.Devices() {
		fmt.Fprintf(hash, "%d %d %q ", d.ID(), d.ProcessIndex(), d.Kind())
	}
	return [sha256.Size]byte(hash.Sum(nil))
}
