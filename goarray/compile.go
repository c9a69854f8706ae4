package goarray

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"goarray/goarray/internal/async"
	"goarray/goarray/internal/fault"
	"goarray/goarray/internal/hlo"
	_ "goarray/goarray/internal/jaxcalls" // provides handlers
	"goarray/goarray/internal/passes"
	"goarray/goarray/internal/program"
	"goarray/goarray/internal/quirks"
	"goarray/goarray/internal/reclaim"
	"goarray/pjrt"
)

// CompileOptions says where and how a program runs. The zero value takes the
// counts that the program declares, and as many of the client's first devices.
type CompileOptions struct {
	// Devices has one device for each partition of each replica, replica-major.
	Devices []*Device
	// Replicas and Partitions are for a program that does not declare them. By
	// default it has one replica, partitioned over all of Devices.
	Replicas, Partitions int
	// Overrides sets XLA's flags by name, to a string, bool, int or float64, on top of
	// [ClientOptions.Overrides].
	Overrides map[string]any
	// TupledArguments compiles the parameters as the elements of one tuple. A call
	// still passes them one by one. An HLO module says so itself, by having that tuple.
	TupledArguments bool
	// PropagateToParameters and PropagateToResults tell, for each or with one entry
	// for all, whether the compiler may choose its sharding in a partitioned
	// program. By default it chooses for the results of a StableHLO program that
	// have no annotation.
	PropagateToParameters, PropagateToResults []bool
	// ParameterLayouts and ResultLayouts are nil, or have an entry for each. Setting
	// either replaces all the layouts that the program declares.
	ParameterLayouts, ResultLayouts []Layout
	// AutoSPMD, if not nil, has the compiler search for shardings. XLA's CPU and GPU
	// plugins cannot.
	AutoSPMD *AutoSPMD
}

// AutoSPMD is the mesh on which a compiler searches for shardings. The zero value
// leaves that to the compiler too.
type AutoSPMD struct {
	// MeshShape multiplies to the number of partitions.
	MeshShape []int64
	// MeshIDs is empty, or lists the partitions in the mesh's row-major order.
	MeshIDs []int64
}

// Compile compiles StableHLO, as text or bytecode, or a serialized
// HloModuleProto. The caller deletes the result, or closes the client.
func (c *Client) Compile(ctx context.Context, code []byte, o CompileOptions) (*Executable, error) {
	e, err := c.compile(ctx, code, o)
	if err != nil {
		return nil, err
	}
	return c.register("compile", e)
}

// signature is what an executable knows of its program that the compiled code
// no longer says.
type signature struct {
	Name                 string
	Parameters, Results  []program.Type
	Donated              []bool
	Replicas, Partitions int
	Tupled               bool
	CustomCalls          []string
	// MemoryKinds is for a plugin whose compiler does not keep them.
	MemoryKinds program.MemoryKinds `json:",omitzero"`
}

func (c *Client) compile(ctx context.Context, code []byte, o CompileOptions) (*Executable, error) {
	code, o = bytes.Clone(code), c.settle(o) // an abandoned compilation outlives the call
	return c.makeExecutable(ctx, "compile", func() (*Executable, error) {
		defer reclaim.Note(copiesToCompile * int64(len(code)))
		return c.compileThroughCache(code, o)
	})
}

// settle returns options that share nothing with the caller's, and have the
// client's overrides and those that the plugin needs.
func (c *Client) settle(o CompileOptions) CompileOptions {
	o.Devices, o.Overrides = slices.Clone(o.Devices), c.quirks.Overrides(c.withDefaults(o.Overrides))
	o.PropagateToParameters, o.PropagateToResults = slices.Clone(o.PropagateToParameters), slices.Clone(o.PropagateToResults)
	o.ParameterLayouts, o.ResultLayouts = cloneLayouts(o.ParameterLayouts), cloneLayouts(o.ResultLayouts)
	if o.AutoSPMD != nil {
		o.AutoSPMD = &AutoSPMD{slices.Clone(o.AutoSPMD.MeshShape), slices.Clone(o.AutoSPMD.MeshIDs)}
	}
	return o
}

// request is a checked program, as the plugin takes it.
type request struct {
	signature signature
	code      []byte
	format    pjrt.ProgramFormat
	options   hlo.Options // all but the devices
	flags     []byte
}

func (c *Client) newRequest(code []byte, o CompileOptions) (*request, error) {
	p, err := program.Read(code)
	if err != nil {
		return nil, programError(err)
	}
	s := signature{Name: p.Name, Parameters: p.Parameters, Results: p.Results, Donated: p.Donated}
	if s.Replicas, s.Partitions, err = counts(p, o); err != nil {
		return nil, err
	}
	if s.Tupled, err = tupled(p, o); err != nil {
		return nil, err
	}
	if c.quirks.StaysInOneMemory {
		s.MemoryKinds = p.MemoryKinds()
	}
	r := &request{signature: s, format: pjrt.MLIR, options: hlo.Options{
		Replicas: s.Replicas, Partitions: s.Partitions, Shardy: p.Shardy, Tupled: s.Tupled,
	}}
	if err := c.choosePartitioning(p, o, &r.options); err != nil {
		return nil, err
	}
	if r.options.Layouts, err = c.wantedLayouts(p, o); err != nil {
		return nil, err
	}
	if p.Format == program.HLO {
		r.format = pjrt.HLO
	}
	if err := c.prepare(r, p, o.Overrides); err != nil {
		return nil, err
	}
	if r.flags, err = r.options.EncodeFlags(); err != nil {
		return nil, fault.Mistyped("%w", err)
	}
	return r, c.installTargets(r.signature.CustomCalls)
}

// compileNow compiles code, whose digest with the options is source.
func (c *Client) compileNow(code []byte, o CompileOptions, source []byte) (*Executable, error) {
	r, err := c.newRequest(code, o)
	if err != nil {
		return nil, err
	}
	devices, err := c.assign(r.signature, o.Devices)
	if err != nil {
		return nil, err
	}
	if c.needsLink(devices) {
		return c.compileAcross(r, o, source, devices)
	}
	r.options.DeviceIDs = deviceIDs(devices)
	options, err := r.options.Encode()
	if err != nil {
		return nil, err
	}
	handle, err := c.compileInPlugin(r, options)
	if err != nil {
		return nil, c.explainCompileError(err)
	}
	e, err := c.newExecutable(handle, nil, r.signature, provenance{Source: source, Flags: r.flags}, devices, o.Devices != nil)
	if err != nil {
		return nil, err
	}
	e.code.weight = int64(len(r.code))
	if err := e.checkLayouts(o); err != nil {
		e.release()
		return nil, err
	}
	if c.quirks.LosesSorts && e.code.Summary.Sorts {
		e.code.stored, _ = handle.Serialize() // if it fails even now, Serialize will say why
	}
	return e, nil
}

// makeExecutable runs create off the caller's goroutine, and keeps the client
// alive for it.
func (c *Client) makeExecutable(ctx context.Context, op string, create func() (*Executable, error)) (*Executable, error) {
	if err := c.enter(op); err != nil {
		return nil, err
	}
	return async.Abandonable(ctx, func() (*Executable, error) {
		defer c.release()
		e, err := create()
		if err != nil {
			return nil, fmt.Errorf("%s: %w", op, err)
		}
		return e, nil
	}, (*Executable).release)
}

// programError gives the reader's refusals the codes of a plugin's own, so that
// a bad program fails in one way whichever of the two notices.
func programError(err error) error {
	if errors.Is(err, program.ErrUnsupported) {
		return fault.Status(pjrt.Unimplemented, "%v", err)
	}
	return fault.Status(pjrt.InvalidArgument, "%v", err)
}

// assign checks the devices given for a program, or picks them.
func (c *Client) assign(s signature, given []*Device) ([]*Device, error) {
	need := s.Replicas * s.Partitions
	if given == nil && c.link() != nil && need > len(c.devices) && need <= len(c.team.devices) {
		given = c.team.devices[:need]
	}
	if given == nil {
		if need < 1 || need > len(c.devices) {
			return nil, fault.Invalid("the program needs %d devices (%d replicas of %d partitions), but the client has %d; "+
				"on the CPU, set the client's device count or GOARRAY_CPU_DEVICES", need, s.Replicas, s.Partitions, len(c.devices))
		}
		return c.devices[:need], nil
	}
	if err := checkDevices("devices", given); err != nil {
		return nil, err
	}
	if given[0].client != c {
		return nil, fault.Invalid("device %s belongs to another client", given[0])
	}
	if len(given) != need {
		return nil, fault.Invalid("the program needs %d devices (%d replicas of %d partitions), but %d were given",
			need, s.Replicas, s.Partitions, len(given))
	}
	return given, c.checkProcesses(given)
}

func deviceIDs(devices []*Device) []int {
	ids := make([]int, len(devices))
	for i, d := range devices {
		ids[i] = d.info.ID // the plugin's own
	}
	return ids
}

// The overrides that are goarray's own.
const disableRepairs, tune = "goarray_disable_repairs", "goarray_tune"

// passesFor returns what decides which passes a program takes. Its overrides are those for the plugin.
func (c *Client) passesFor(partitions int, overrides map[string]any) (passes.Profile, error) {
	profile := c.quirks.Passes()
	profile.Partitions, profile.Overrides = partitions, maps.Clone(overrides)
	delete(profile.Overrides, disableRepairs)
	delete(profile.Overrides, tune)
	if value, given := overrides[tune]; given {
		wanted, isBool := value.(bool)
		if profile.Tune = profile.Tune && wanted; !isBool {
			return profile, fault.Mistyped("%s is %#v; want true or false", tune, value)
		}
	}
	if value, given := overrides[disableRepairs]; given {
		profile.Disabled = strings.FieldsFunc(fmt.Sprint(value), func(r rune) bool { return r == ',' || r == ' ' })
	}
	for _, name := range profile.Disabled {
		if !slices.Contains(passes.Repairs(), name) {
			return profile, fault.Invalid("%s has %q; want some of %s", disableRepairs, name, strings.Join(passes.Repairs(), ","))
		}
	}
	return profile, nil
}

// prepare takes a program through the passes, and gives the request its code and its overrides.
func (c *Client) prepare(r *request, p *program.Program, overrides map[string]any) error {
	profile, err := c.passesFor(r.signature.Partitions, overrides)
	if err != nil {
		return err
	}
	profile.Replicas, profile.Aliases = r.signature.Replicas, c.aliases(p.CustomCalls)
	done, err := p.Prepare(profile)
	if err != nil {
		return programError(err)
	}
	r.code, r.signature.CustomCalls = done.Code, done.CustomCalls
	r.options.Overrides = quirks.WithoutPasses(profile.Overrides, done.SkippedPasses...)
	return nil
}
