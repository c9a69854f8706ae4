package hlo

import (
	"bytes"
	"errors"
	"iter"
	"math"
	"regexp"
	"slices"
	"strconv"

	"google.golang.org/protobuf/encoding/protowire"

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
	// Independent is true if no device can wait for another, or for the host.
	Independent bool
	// Collective is true if a device may wait for more than a custom call.
	Collective bool
	// Sorts is true if the program has a sort.
	Sorts bool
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
	// Aliased is true for a parameter whose memory a result may take.
	Aliased bool
}

// MemoryKind names the memory that holds the value; "" is the default one.
func (v Value) MemoryKind() string {
	if v.OnHost {
		return "pinned_host"
	}
	return ""
}

const (
	tupleType       = 13
	hostMemorySpace = 5
)

// ReadModule reads a serialized HloModuleProto, or an HloModuleProtoWithConfig.
func ReadModule(code []byte, withConfig bool) (*Module, error) {
	return Summarize(code, withConfig).Module(false)
}

// Unwrap returns the HloModuleProto in code.
func Unwrap(code []byte, withConfig bool) []byte {
	if withConfig {
		return message(code).child(1)
	}
	return code
}

// Summarize reads what ReadModule does, and keeps no part of code.
func Summarize(code []byte, withConfig bool) Summary {
	module := message(Unwrap(code, withConfig))
	var outline message
	for _, field := range []protowire.Number{4, 8, 12, 14} {
		for child := range module.children(field) {
			outline = outline.bytes(field, child)
		}
	}
	s, customCall := Summary{Outline: outline, Work: min(work(module), math.MaxFloat64)}, false
	for computation := range module.children(3) {
		for instruction := range computation.children(2) {
			opcode := instruction.child(2)
			s.Collective, s.Sorts = s.Collective || communicates.Match(opcode), s.Sorts || string(opcode) == "sort"
			customCall = customCall || string(opcode) == "custom-call"
		}
	}
	s.Independent = !s.Collective && !customCall
	return s
}

// Module reads the outline. With tupled, the parameters are the elements of the
// only one.
func (s Summary) Module(tupled bool) (*Module, error) {
	module := message(s.Outline)
	signature := module.child(4) // host_program_shape
	if signature == nil {
		return nil, errors.New("the optimized program has no signature")
	}
	m := &Module{Summary: s}
	parameters, aliased := signature.children(1), protowire.Number(2) // parameter_number
	if tupled {
		parameters, aliased = signature.child(1).children(4), 3 // parameter_shape_index
	}
	for shape := range parameters {
		m.Parameters = append(m.Parameters, readValue(shape))
	}
	if result := signature.child(2); result.number(2) == tupleType {
		for shape := range result.children(4) {
			m.Results = append(m.Results, readValue(shape))
		}
	} else {
		m.Results = []Value{readValue(result)}
	}
	for entry := range module.child(8).children(1) { // input_output_alias
		if i := entry.number(aliased); i >= 0 && i < int64(len(m.Parameters)) {
			m.Parameters[i].Aliased = true
		}
	}
	return m, m.readShardings(module)
}

func readValue(shape message) Value {
	layout := shape.child(5)
	order := layout.numbers(1) // minor_to_major
	if slices.Reverse(order); slices.IsSorted(order) {
		order = nil
	}
	return Value{
		Shape:    shape.numbers(3),
		Sharding: sharding.Replicated(),
		Plain:    shape.number(2) != tupleType && layout.child(6) == nil,
		Order:    order,
		Dynamic:  slices.Contains(shape.numbers(6), 1),
		OnHost:   layout.number(8) == hostMemorySpace,
	}
}

func (m *Module) readShardings(module message) error {
	if err := readShardings(module.children(14), m.Parameters); err != nil { // spmd_parameters_shardings
		return err
	}
	return readShardings(module.children(12), m.Results) // spmd_output_sharding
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

var tripCount = regexp.MustCompile(`"known_trip_count":\s*\{"n":\s*"?(\d+)`)

var communicates = regexp.MustCompile(`^(all-|collective-|reduce-scatter|ragged-|async-|send|recv|infeed|outfeed)`)

// work counts every instruction as if it lay inside all the module's loops.
func work(module message) float64 {
	elements, trips := 1.0, 1.0
	for computation := range module.children(3) {
		for instruction := range computation.children(2) {
			size := 1.0
			for _, n := range instruction.child(3).numbers(3) {
				size *= float64(n)
			}
			elements += size
			if bytes.HasPrefix(instruction.child(28), []byte("lapack_")) { // custom_call_target
				elements += factoringWork(instruction.child(3))
			}
			if string(instruction.child(2)) != "while" {
				continue
			}
			known := tripCount.FindSubmatch(instruction.child(43)) // backend_config
			if known == nil {
				return math.Inf(1)
			}
			n, _ := strconv.ParseFloat(string(known[1]), 64)
			trips *= max(n, 1)
		}
	}
	return elements * trips
}

// factoringWork counts each element of a LAPACK call's results once for each row or column.
func factoringWork(shape message) (total float64) {
	size, side, dims := 1.0, 1.0, shape.numbers(3)
	for i, n := range dims {
		if size *= float64(n); i >= len(dims)-2 {
			side = max(side, float64(n))
		}
	}
	for part := range shape.children(4) { // of a tuple
		total = max(total, factoringWork(part))
	}
	return max(total, size*side)
}

// fields yields the wire type and the encoded value of each occurrence of a
// field. It stops where the message is malformed.
func (m message) fields(field protowire.Number) iter.Seq2[protowire.Type, []byte] {
	return func(yield func(protowire.Type, []byte) bool) {
		for rest := []byte(m); len(rest) > 0; {
			number, kind, length := protowire.ConsumeField(rest)
			if length < 0 {
				return
			}
			if number == field && !yield(kind, rest[protowire.SizeTag(number):length]) {
				return
			}
			rest = rest[length:]
		}
	}
}

func (m message) children(field protowire.Number) iter.Seq[message] {
	return func(yield func(message) bool) {
		for kind, value := range m.fields(field) {
			if child, _ := protowire.ConsumeBytes(value); kind == protowire.BytesType && !yield(child) {
				return
			}
		}
	}
}

// child returns a nested message or a string, or nil if it is absent.
func (m message) child(field protowire.Number) message {
	for child := range m.children(field) {
		return child
	}
	return nil
}

// numbers returns a repeated integer field, packed or not.
func (m message) numbers(field protowire.Number) (all []int64) {
	for kind, value := range m.fields(field) {
		if kind == protowire.BytesType {
			value, _ = protowire.ConsumeBytes(value)
		}
		for n, length := protowire.ConsumeVarint(value); length > 0; n, length = protowire.ConsumeVarint(value) {
			all, value = append(all, int64(n)), value[length:]
		}
	}
	return all
}

func (m message) number(field protowire.Number) int64 {
	if all := m.numbers(field); len(all) > 0 {
		return all[len(all)-1]
	}
	return 0
}
