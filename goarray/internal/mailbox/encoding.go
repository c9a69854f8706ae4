package mailbox

import (
	"bytes"
	"crypto/rand"
	"encoding/json"
	"strings"
)

const (
	// MaxEnvelope is the most bytes that an envelope has in JSON.
	MaxEnvelope = 16 << 10

	descriptorMagic = "GOARRAYD1" // its last character is the version
	descriptorTag   = "descriptor/"
	maxDescriptor   = 4 << 10
)

// ParseEnvelope reads the JSON that one of so many processes has sent.
func ParseEnvelope(text []byte, processes int) (e Envelope, ok bool) {
	e.From, e.Size = -1, -1 // neither may be left out
	ok = len(text) <= MaxEnvelope && json.Unmarshal(text, &e) == nil
	return e, ok && e.From >= 0 && e.From < processes && e.Size >= 0
}

// Descriptor names the room for one message from any sender.
type Descriptor struct {
	Process   int
	Tag, Kind string
}

// NewDescriptor has a tag that no other message has.
func NewDescriptor(process int, kind string) Descriptor {
	return Descriptor{process, descriptorTag + rand.Text(), kind}
}

// Bytes returns what ParseDescriptor reads.
func (d Descriptor) Bytes() []byte {
	text, _ := json.Marshal(d)
	return append([]byte(descriptorMagic), text...)
}

// ParseDescriptor reads a descriptor of one of so many processes. It refuses the
// tag of any other kind of transfer, whose room the message would take.
func ParseDescriptor(serialized []byte, processes int) (d Descriptor, ok bool) {
	d.Process = -1
	text, ok := bytes.CutPrefix(serialized, []byte(descriptorMagic))
	ok = ok && len(text) <= maxDescriptor && json.Unmarshal(text, &d) == nil
	return d, ok && d.Process >= 0 && d.Process < processes && strings.HasPrefix(d.Tag, descriptorTag) && d.Kind != ""
}
