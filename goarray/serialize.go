package goarray

import (
	"bytes"
	"context"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"hash/crc32"
	"runtime"
	"slices"
	"strings"

	"goarray/goarray/internal/hlo"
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
	Signature signature
	Plugin    string
	Features  []string // of the processor that compiled it
	DeviceIDs []int
	Placed    bool
	origin    // since version 2
}

// origin is what an executable keeps of its compilation.
type origin struct {
	Source  []byte       // a digest of the program, its options and the compiler
	Flags   []byte       // the compile options that loading needs too
	Summary *hlo.Summary // or nil, to ask the plugin
}

// pluginBuild names what the machine code of an executable depends on.
func (c *Client) pluginBuild() string {
	major, minor := c.plugin.APIVersion()
	return fmt.Sprintf("%s on %s (PJRT %d.%d, StableHLO %d.%d.%d)",
		c.platform, runtime.GOARCH, major, minor, c.stableHLO[0], c.stableHLO[1], c.stableHLO[2])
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
	return executableHeader{
		Signature: e.signature, Plugin: e.client.pluginBuild(), Features: e.features,
		DeviceIDs: deviceIDs(e.everywhere), Placed: e.placed, origin: e.origin,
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
	platform, _, _ := strings.Cut(h.Plugin, " on ") // see pluginBuild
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
	h, code, err := readExecutable(data)
	if err != nil {
		return nil, err
	}
	if build := c.pluginBuild(); h.Plugin != build {
		return nil, refuse(ErrInvalid, "it was compiled for %s, and this client is %s; compile the program again", h.Plugin, build)
	}
	if err := c.checkFeatures(h.Features); err != nil {
		return nil, err
	}
	placed := h.Placed || len(devices) > 0
	if len(devices) == 0 {
		if devices, err = c.devicesByID(h.DeviceIDs); err != nil {
			return nil, err
		}
	}
	s := h.Signature
	if devices, err = c.assign(s, devices); err != nil {
		return nil, err
	}
	options, err := loadOptions(s, h.origin, deviceIDs(devices))
	if err != nil {
		return nil, err
	}
	if err := c.installTargets(s.CustomCalls); err != nil {
		return nil, err
	}
	loaded, hollow, err := c.loadQuickly(code, options, h.Summary != nil)
	if err != nil {
		return nil, err
	}
	e, err := c.load(loaded, s, h.origin, devices, placed)
	if err == nil {
		e.stored, e.features, e.hollow = code, h.Features, hollow
	}
	return e, err
}

// loadQuickly loads the plugin's bytes, hollowed if they allow it. That needs the
// summary at hand, since the plugin can no longer give one.
func (c *Client) loadQuickly(code, options []byte, summarized bool) (loaded pjrt.LoadedExecutable, hollow bool, err error) {
	if summarized && c.loadsHollowCode() {
		if shell := hlo.Hollow(code); shell != nil {
			if loaded, err = c.handle.Deserialize(shell, options); err == nil {
				return loaded, true, nil
			}
		}
	}
	loaded, err = c.handle.Deserialize(code, options)
	return loaded, false, err
}

// loadWhole loads a second copy of a hollow executable, with all of its module. The
// caller destroys it.
func (e *Executable) loadWhole() (pjrt.LoadedExecutable, error) {
	options, err := loadOptions(e.signature, e.origin, deviceIDs(e.devices))
	if err != nil {
		return pjrt.LoadedExecutable{}, err
	}
	return e.client.handle.Deserialize(e.stored, options)
}

// loadOptions returns the options under which a plugin loads its own bytes.
func loadOptions(s signature, from origin, ids []int) ([]byte, error) {
	options, err := hlo.Options{Replicas: s.Replicas, Partitions: s.Partitions, DeviceIDs: ids}.Encode()
	return append(options, from.Flags...), err
}

func readExecutable(data []byte) (h executableHeader, code []byte, err error) {
	if len(data) < executablePrefix || !bytes.HasPrefix(data, []byte(executableMagic)) {
		return h, nil, refuse(ErrInvalid, "the data is not a serialized goarray executable")
	}
	field := func(i int) uint32 { return binary.LittleEndian.Uint32(data[len(executableMagic)+4*i:]) }
	if version := field(0); version < 1 || version > executableVersion {
		return h, nil, refuse(ErrInvalid, "the executable has format version %d, and this release reads 1 to %d; upgrade goarray",
			version, executableVersion)
	}
	rest, size := data[executablePrefix:], int(field(2))
	if crc32.ChecksumIEEE(data[executablePrefix-4:]) != field(1) || size > len(rest) ||
		json.Unmarshal(rest[:size], &h) != nil || len(h.Signature.Donated) != len(h.Signature.Parameters) {
		return h, nil, refuse(ErrInvalid, "the executable is truncated or damaged; compile the program again")
	}
	return h, rest[size:], nil
}

func (c *Client) devicesByID(ids []int) ([]*Device, error) {
	devices, known := make([]*Device, len(ids)), c.pluginDevices()
	for i, id := range ids {
		at := slices.IndexFunc(known, func(d *Device) bool { return d.info.ID == id })
		if at < 0 {
			return nil, refuse(ErrInvalid, "it was compiled for the devices %v, and the client has no device %d; name other devices", ids, id)
		}
		devices[i] = known[at]
	}
	return devices, nil
}
