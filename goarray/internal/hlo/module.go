package hlo

import (
	"errors"
	"iter"
	"math"
	"regexp"
	"slices"

	"google.golang.org/protobuf/encoding/protowire"

	"goarray/goarray/internal/hlo/field"
	"goarray/goarray/sharding"
)

// Module is what the compiler made of a program's signature.
type Module struct {
	Parameters, Results []Value
	Summary
}

// Summary is all that loading needs of an optimized program, which takes long to
// ask a plugin for. Serialized executables hold it as JSON, so its names are part
// of that format.
type Summary struct {
	// Outline is an HloModuleProto with only the signature, aliases and shardings.
	Outline []byte
	// Work estimates from above the elements that one run computes. It is the
	// largest float if the trip count of a loop is not known.
	Work float64
	// Products is the like for the multiplications of its dots and convolutions.
	Products float64 `json:",omitempty"`
	// Pure is true if it is known that no custom call has a side effect.
	Pure bool `json:",omitempty"`
	// Independent is true if no device can wait for another, or for the host.
	Independent bool
	// Collective is true if a device may wait for more than a custom call.
	Collective bool
	// Sorts is true if the program has a sort.
	Sorts bool
	// Loops is true if it has a while loop.
	Loops bool `json:",omitempty"`
	// SolePartitions has, by channel, the partition of each transfer with the host that only one makes.
	SolePartitions map[int64]int `json:",omitempty"`
}

// Value is one parameter or result, as one device sees it.
type Value struct {
	Shape    []int64
	Sharding *sharding.HLO
	// Plain is false for a tuple or a tiled layout.
	Plain bool
	// Order lists the axes from major to minor, or is nil for row-major.
	Order []int64
	// Dynamic is true if Shape has only bounds.
	Dynamic bool
	// OnHost is true for a value that lies in pinned host memory.
	OnHost bool
	// Kind, if the caller sets it, names the memory instead.
	Kind string
	// Aliased is true for a parameter whose memory a result may take.
	Aliased bool
}

// MemoryKind names the memory that holds the value; "" is the default one.
func (v Value) MemoryKind() string {
	if v.OnHost && v.Kind == "" {
		return "pinned_host"
	}
	return v.Kind
}

// Unwrap returns the HloModuleProto in code.
func Unwrap(code []byte, withConfig bool) []byte {
	if withConfig {
		return message(code).Child(field.WrappedModule)
	}
	return code
}

// Summarize reads a serialized HloModuleProto, or an HloModuleProtoWithConfig. It keeps
// no part of code.
func Summarize(code []byte, withConfig bool) Summary {
	module := message(Unwrap(code, withConfig))
	var outline message
	for _, part := range []protowire.Number{field.ModuleShape, field.ModuleAliases, field.ModuleResultSharding, field.ModuleParameterShardings} {
		for child := range module.Children(part) {
			outline = outline.AddBytes(part, child)
		}
	}
	elements, products := work(module)
	s, customCall := Summary{Outline: outline, Work: min(elements, math.MaxFloat64), Products: min(products, math.MaxFloat64), Pure: true}, false
	for computation := range module.Children(field.ModuleComputations) {
		for instruction := range computation.Children(field.ComputationInstructions) {
			opcode := instruction.Child(field.InstructionOpcode)
			s.Collective, s.Sorts = s.Collective || communicates.Match(opcode), s.Sorts || string(opcode) == "sort"
			s.Loops = s.Loops || string(opcode) == "while"
			if string(opcode) == "send" || string(opcode) == "recv" {
				s.noteTransfer(instruction)
			}
			s.Pure = s.Pure && instruction.Int(field.InstructionSideEffect) == 0
			customCall = customCall || string(opcode) == "custom-call" && !isKernel(instruction)
		}
	}
	s.Independent = !s.Collective && !customCall
	return s
}

func (s *Summary) noteTransfer(instruction message) {
	if instruction.Int(field.InstructionWithHost) == 0 || instruction.Child(field.InstructionSharding) == nil {
		return
	}
	leaves, err := sharding.FromTupleProto(instruction.Child(field.InstructionSharding))
	if err != nil || len(leaves) == 0 || leaves[0].Kind() != sharding.KindMaximal {
		return
	}
	if s.SolePartitions == nil {
		s.SolePartitions = map[int64]int{}
	}
	s.SolePartitions[instruction.Int(field.InstructionChannel)] = leaves[0].TileDevices()[0]
}

// Module reads the outline. With tupled, the parameters are the elements of the
// only one.
func (s Summary) Module(tupled bool) (*Module, error) {
	module := message(s.Outline)
	signature := module.Child(field.ModuleShape)
	if signature == nil {
		return nil, errors.New("the optimized program has no signature")
	}
	m := &Module{Summary: s}
	parameters, aliased := signature.Children(field.SignatureParameters), protowire.Number(field.AliasParameter)
	if tupled {
		parameters, aliased = signature.Child(field.SignatureParameters).Children(field.ShapeElements), field.AliasElement
	}
	for shape := range parameters {
		m.Parameters = append(m.Parameters, readValue(shape))
	}
	if result := signature.Child(field.SignatureResult); result.Int(field.ShapeElementType) == field.TupleType {
		for shape := range result.Children(field.ShapeElements) {
			m.Results = append(m.Results, readValue(shape))
		}
	} else {
		m.Results = []Value{readValue(result)}
	}
	for entry := range module.Child(field.ModuleAliases).Children(field.ListItems) {
		if i := entry.Int(aliased); i >= 0 && i < int64(len(m.Parameters)) {
			m.Parameters[i].Aliased = true
		}
	}
	return m, m.readShardings(module)
}

func readValue(shape message) Value {
	layout := shape.Child(field.ShapeLayout)
	order := layout.Ints(field.LayoutMinorToMajor)
	if slices.Reverse(order); slices.IsSorted(order) {
		order = nil
	}
	return Value{
		Shape:    shape.Ints(field.ShapeDimensions),
		Sharding: sharding.Replicated(),
		Plain:    shape.Int(field.ShapeElementType) != field.TupleType && layout.Child(field.LayoutTiles) == nil,
		Order:    order,
		Dynamic:  slices.Contains(shape.Ints(field.ShapeIsDynamic), 1),
		OnHost:   layout.Int(field.LayoutMemorySpace) == field.HostMemorySpace,
	}
}

func (m *Module) readShardings(module message) error {
	if err := readShardings(module.Children(field.ModuleParameterShardings), m.Parameters); err != nil {
		return err
	}
	return readShardings(module.Children(field.ModuleResultSharding), m.Results)
}

// readShardings gives each value its leaf of the shardings, which may be tuples.
func readShardings(protos iter.Seq[message], values []Value) error {
	var tilings []*sharding.HLO
	for proto := range protos {
		leaves, err := sharding.FromTupleProto(proto)
		if err != nil {
			return err
		}
		tilings = append(tilings, leaves...)
	}
	for i := range values {
		if len(tilings) == 1 { // one stands for all
			values[i].Sharding = tilings[0]
		} else if i < len(tilings) {
			values[i].Sharding = tilings[i]
		}
	}
	return nil
}

var communicates = regexp.MustCompile(`^(all-|collective-|reduce-scatter|ragged-|async-|send|recv|infeed|outfeed)`)
