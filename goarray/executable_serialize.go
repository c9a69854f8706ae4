package goarray

import (
	"bytes"
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"slices"
	"strings"

	"goarray/goarray/internal/fault"
	"goarray/goarray/internal/hlo"
	"goarray/goarray/internal/reclaim"
	"goarray/pjrt"
)

// A serialized executable is, with little-endian numbers:
//
//	"GOARRAYX" | format version: 4 | CRC-32 of the rest: 4 | header size: 4 | JSON header | the plugin's bytes
const (
	executableMagic   = "GOARRAYX"
	executableVersion = 2
	executablePrefix  = len(executableMagic) + 12
)

// executableHeader is the JSON header. Its names, and those of the types in it,
// are part of the format.
type executableHeader struct {
	Signature  signature
	Plugin     string
	Features   []string // of the processor that compiled it
	DeviceIDs  []int
	InJob      bool `json:",omitempty"` // those are a job's ids, and not the plugin's
	Placed     bool
	provenance // since version 2
}

// provenance is what an executable keeps of its compilation.
type provenance struct {
	Source  []byte       // a digest of the program, its options and the compiler
	Flags   []byte       // the compile options that loading needs too
	Summary *hlo.Summary // or nil, to ask the plugin
}

// Serialize returns the compiled program with its signature. It holds machine
// code for this plugin and this kind of processor.
func (e *Executable) Serialize() ([]byte, error) {
	if err := e.enter("serialize"); err != nil {
		return nil, err
	}
	defer e.release()
	return e.serialize()
}

func (e *Executable) serialize() ([]byte, error) {
	code, err := e.pluginBytes()
	if err != nil {
		return nil, fmt.Errorf("serialize: %w", err)
	}
	defer reclaim.Note(3 * int64(len(code)))
	return executableHeader{
		Signature: e.signature, Plugin: e.client.quirks.Build, Features: e.code.features,
		DeviceIDs: storedIDs(e.everywhere), InJob: e.across != nil, Placed: e.placed, provenance: e.code.provenance,
	}.seal(code)
}

// seal returns the serialized executable with that header and the plugin's bytes.
func (h executableHeader) seal(code []byte) ([]byte, error) {
	header, err := json.Marshal(h)
	if err != nil {
		return nil, err
	}
	rest := slices.Concat(binary.LittleEndian.AppendUint32(nil, uint32(len(header))), header, code)
	data := binary.LittleEndian.AppendUint32([]byte(executableMagic), executableVersion)
	return append(binary.LittleEndian.AppendUint32(data, crc32.ChecksumIEEE(rest)), rest...), nil
}

// SerializedPlatform returns the platform, such as "cpu", that a serialized executable is for.
func SerializedPlatform(data []byte) (string, error) {
	h, _, err := readExecutable(data)
	if err != nil {
		return "", fmt.Errorf("deserialize: %w", err)
	}
	platform, _, _ := strings.Cut(h.Plugin, " on ") // see quirks.For
	return platform, nil
}

// Deserialize loads what [Executable.Serialize] returned, onto the given devices
// or those with the ids that it had. It runs the machine code in data, so data
// must be trusted.
func (c *Client) Deserialize(ctx context.Context, data []byte, devices ...*Device) (*Executable, error) {
	const op = "deserialize"
	data, devices = bytes.Clone(data), slices.Clone(devices)
	e, err := c.makeExecutable(ctx, op, func() (*Executable, error) { return c.deserialize(data, devices) })
	if err != nil {
		return nil, err
	}
	return c.register(op, e)
}

func (c *Client) deserialize(data []byte, devices []*Device) (*Executable, error) {
	defer reclaim.Note(2 * int64(len(data)))
	h, code, err := readExecutable(data)
	if err != nil {
		return nil, err
	}
	if build := c.quirks.Build; h.Plugin != build {
		return nil, fault.Invalid("it was compiled for %s, and this client is %s; compile the program again", h.Plugin, build)
	}
	if err := c.quirks.CheckFeatures(h.Features); err != nil {
		return nil, err
	}
	placed := h.Placed || len(devices) > 0
	if len(devices) == 0 {
		if devices, err = c.devicesByID(h.DeviceIDs, h.InJob); err != nil {
			return nil, err
		}
	}
	if devices, err = c.assign(h.Signature, devices); err != nil {
		return nil, err
	}
	if err := c.installTargets(h.Signature.CustomCalls); err != nil {
		return nil, err
	}
	e, err := c.load(code, h.Signature, h.provenance, devices, placed)
	if err == nil {
		e.code.features = h.Features
	}
	return e, err
}

// load makes an executable of the plugin's bytes, which it keeps.
func (c *Client) load(code []byte, s signature, from provenance, devices []*Device, placed bool) (*Executable, error) {
	across, err := c.planAcross(code, s, from, devices)
	if err != nil {
		return nil, err
	}
	var handle pjrt.LoadedExecutable
	var hollow bool
	options, err := loadOptions(s, from, devices, across)
	if err == nil {
		handle, hollow, err = c.deserializeQuickly(across.Detach(code), options, from.Summary != nil)
	}
	if err != nil {
		across.Close()
		return nil, err
	}
	e, err := c.newExecutable(handle, across, s, from, devices, placed)
	if err == nil {
		e.code.stored, e.code.hollow, e.code.weight = code, hollow, int64(len(code))
	}
	return e, err
}

// deserializeQuickly loads the plugin's bytes, hollowed if they allow it. That needs the
// summary at hand, since the plugin can no longer give one.
func (c *Client) deserializeQuickly(code, options []byte, summarized bool) (handle pjrt.LoadedExecutable, hollow bool, err error) {
	if summarized && c.quirks.LoadsHollowCode {
		if shell := hlo.Hollow(code); shell != nil {
			if handle, err = c.loadIn(c.handle, shell, options); err == nil || errors.Is(err, pjrt.ResourceExhausted) {
				return handle, true, err
			}
		}
	}
	handle, err = c.loadIn(c.handle, code, options)
	return handle, false, err
}

// reload loads a second copy of e's code in a client of its plugin. The copy is never hollow.
// The caller destroys it.
func (e *Executable) reload(in pjrt.Client) (handle pjrt.LoadedExecutable, err error) {
	e = e.owner()
	code, err := e.pluginBytes()
	if err != nil {
		return handle, err
	}
	options, err := loadOptions(e.signature, e.code.provenance, e.everywhere, e.across)
	if err != nil {
		return handle, err
	}
	return e.client.loadIn(in, e.across.Detach(code), options)
}

// deserializeOptions returns the options under which a plugin loads its own bytes.
func deserializeOptions(s signature, from provenance, ids []int) ([]byte, error) {
	options, err := hlo.Options{Replicas: s.Replicas, Partitions: s.Partitions, DeviceIDs: ids}.Encode()
	return append(options, from.Flags...), err
}

func readExecutable(data []byte) (h executableHeader, code []byte, err error) {
	if len(data) < executablePrefix || !bytes.HasPrefix(data, []byte(executableMagic)) {
		return h, nil, fault.Invalid("the data is not a serialized goarray executable")
	}
	field := func(i int) uint32 { return binary.LittleEndian.Uint32(data[len(executableMagic)+4*i:]) }
	if version := field(0); version < 1 || version > executableVersion {
		return h, nil, fault.Invalid("the executable has format version %d, and this release reads 1 to %d; upgrade goarray",
			version, executableVersion)
	}
	rest, size := data[executablePrefix:], int(field(2))
	if crc32.ChecksumIEEE(data[executablePrefix-4:]) != field(1) || size > len(rest) ||
		json.Unmarshal(rest[:size], &h) != nil || len(h.Signature.Donated) != len(h.Signature.Parameters) {
		return h, nil, fault.Invalid("the executable is truncated or damaged; compile the program again")
	}
	return h, rest[size:], nil
}

func (c *Client) devicesByID(ids []int, inJob bool) ([]*Device, error) {
	devices, known := make([]*Device, len(ids)), c.pluginDevices()
	if inJob {
		known = c.Devices()
	}
	for i, id := range ids {
		at := slices.IndexFunc(known, func(d *Device) bool { return inJob && d.ID() == id || !inJob && d.info.ID == id })
		if at < 0 {
			return nil, fault.Invalid("it was compiled for the devices %v, and the client has no device %d; name other devices", ids, id)
		}
		devices[i] = known[at]
	}
	return devices, nil
}

// pluginBytes serializes the compiled code. The CPU plugin leaves the machine code
// out of an executable that it has loaded, so that one keeps the bytes it came from.
func (e *Executable) pluginBytes() ([]byte, error) {
	if e.replica.whole != nil {
		return nil, fault.Invalid("the executable is one replica of another; want that one")
	}
	if e.code.stored != nil {
		return e.code.stored, nil
	}
	return e.code.handle.Serialize()
}
