package passes

import (
	"slices"

	"goarray/goarray/dtype"
	"goarray/goarray/internal/ir"
)

func isPacked(v *ir.Value) bool { return v.DType.Packed() }

// The plugin garbles elements that are narrower than a byte, or dies, when it joins or sorts them, or
// copies them into another layout. Those of two bits do not survive a collective either.
var packedMoves = &pass{name: "packed-moves", cpu: true,
	on: []string{
		"transpose", "gather", "concatenate", "sort", "chlo.top_k", "composite",
		"all_gather", "all_to_all", "collective_permute", "collective_broadcast",
	},
	rule: func(p *program, op *ir.Op) {
		switch {
		case !slices.ContainsFunc(op.Results, isPacked):
		case op.Is("sort"):
			p.sortBits(op)
		case functionOf(op) == "chlo.top_k":
			best, wide := op.Results[0], dtype.Float32
			found := p.Add("chlo.top_k", []ir.Type{best.Of(wide), op.Results[1].Type}, []*ir.Value{p.Convert(op.Operands[0], wide)},
				ir.Attr("k", best.Shape[best.Rank()-1])).Results
			p.Replace(p.Convert(found[0], best.DType), found[1])
		case len(op.Results) == 1 && !op.Is("composite"):
			p.moveBits(op)
		}
	}}

func hasTwoBits(v *ir.Value) bool { return v.DType.Bits() == 2 }

// The partitioner may move any operand between devices. So every device has all of a 2-bit value, and
// of what meets one, and they travel as bytes. A parameter stays where it is for as long as it is only
// cast, as a quantized weight is, and so does what is narrowed only to be returned.
var packedShards = &pass{name: "packed-shards", partitioned: true, cpu: true,
	rule: func(p *program, op *ir.Op) {
		if !slices.ContainsFunc(op.Operands, hasTwoBits) && !slices.ContainsFunc(op.Results, hasTwoBits) {
			return
		}
		placed := p.packedPlaces()
		if isCast(op) {
			sharding, stays := placed[op.Operands[0]]
			if wanted, leaves := placed[op.Results[0]]; leaves && !stays {
				sharding, stays, op.Operands[0] = wanted, true, p.constrain(op.Operands[0], wanted)
			}
			if stays {
				result := p.constrain(p.Keep()[0], sharding)
				if p.Replace(result); hasTwoBits(result) {
					placed[result] = sharding
				}
				return
			}
		}
		passesOn := op.Is("return", "while", "func.call")
		for i, v := range op.Operands {
			wanted, declared := p.declaredSharding("res_attrs", i)
			switch {
			case op.Is("return") && op.Enclosing() == p.main && declared && hasTwoBits(v):
				op.Operands[i] = p.movePacked(v, placed, func(bytes *ir.Value) *ir.Value { return p.constrain(bytes, wanted) })
			case hasTwoBits(v):
				op.Operands[i] = p.replicate(p.movePacked(v, placed, nil))
			case !passesOn:
				op.Operands[i] = p.replicate(v)
			}
		}
		if isConstraint(op) {
			p.Replace(op.Operands[0])
			return
		}
		results := slices.Clone(p.Keep())
		for i, v := range results {
			if !passesOn || hasTwoBits(v) {
				results[i] = p.replicate(v)
			}
		}
		p.Replace(results...)
	}}

func isCast(op *ir.Op) bool {
	return op.Is("convert", "bitcast_convert") && op.Operands[0].Rank() == op.Results[0].Rank()
}

// places has the sharding of each 2-bit value that is not on every device.
type places map[*ir.Value]ir.Attribute

func (p *program) packedPlaces() places {
	placed := remember[places](p)
	if *placed != nil {
		return *placed
	}
	*placed = places{}
	main := p.main.Regions[0]
	for i, v := range main.Parameters {
		if sharding, ok := p.declaredSharding("arg_attrs", i); ok && hasTwoBits(v) {
			(*placed)[v] = sharding
		}
	}
	for i, v := range main.Returned() {
		for hasTwoBits(v) && isCast(v.Op) && hasTwoBits(v.Op.Operands[0]) {
			v = v.Op.Operands[0]
		}
		if sharding, ok := p.declaredSharding("res_attrs", i); ok && hasTwoBits(v) && isCast(v.Op) {
			(*placed)[v] = sharding
		}
	}
	return *placed
}

// movePacked takes v from its place to where a function puts its bytes, or else to every device.
func (p *program) movePacked(v *ir.Value, placed places, to func(*ir.Value) *ir.Value) *ir.Value {
	from, isPlaced := placed[v]
	if !isPlaced && to == nil {
		return v
	} else if to == nil {
		to = p.replicate
	}
	return p.onBits([]*ir.Value{v}, func(bytes []*ir.Value) *ir.Value {
		if isPlaced {
			return p.Hide(to(p.constrain(bytes[0], from)))
		}
		return p.Hide(to(p.replicate(bytes[0])))
	})
}
