package sharding

import (
	"fmt"
	"slices"

	"goarray/goarray/internal/element"
)

// A tiling is a tiled sharding as a caller, a text or a proto spelled it:
// neither checked nor normalised.
type tiling struct {
	dims []int64

	explicit bool // the order is devices, not reshape and perm
	devices  []int
	reshape  []int64
	perm     []int

	replicateLast bool
	subgroups     []Kind // what the trailing dims stand for: replicated or manual
}

// build checks and normalises t. The result shares no memory with it.
func (t tiling) build() (*HLO, error) {
	subgroups := t.subgroups
	if t.replicateLast {
		if len(subgroups) > 0 {
			return nil, fmt.Errorf("both last_tile_dim_replicate and last_tile_dims are set, want at most one")
		}
		subgroups = []Kind{KindReplicated}
	}
	if len(t.dims) == 0 {
		return nil, fmt.Errorf("tile grid has no dimensions, want at least 1")
	}
	if len(subgroups) > min(len(t.dims), MaxRank) {
		return nil, fmt.Errorf("last_tile_dims has %d entries, want at most %d", len(subgroups), min(len(t.dims), MaxRank))
	}
	n, err := countDevices("tile grid", t.dims, MaxRank+len(subgroups))
	if err != nil {
		return nil, err
	}
	var order assignment
	if t.explicit {
		order, err = listed(t.devices, n)
	} else {
		order, err = transposed(t.reshape, t.perm, n)
	}
	if err != nil {
		return nil, err
	}
	if len(subgroups) == 0 {
		return newTiled(slices.Clone(t.dims), order, false), nil
	}

	rank := len(t.dims) - len(subgroups)
	copies, manual := int64(1), int64(1)
	for i, kind := range subgroups {
		if kind == KindManual {
			manual *= t.dims[rank+i]
		} else {
			copies *= t.dims[rank+i]
		}
	}
	switch {
	case manual == int64(n) && (n > 1 || !slices.Contains(subgroups, KindReplicated)):
		return &HLO{kind: KindManual}, nil
	case manual > 1:
		return nil, fmt.Errorf("tile grid %v has a manual subgroup of %d devices, want only replicated subgroups", t.dims, manual)
	}
	return newTiled(slices.Concat(t.dims[:rank], []int64{copies}), order, true), nil
}

// newTiled normalises a checked tiling. It keeps dims.
func newTiled(dims []int64, order assignment, replicateLast bool) *HLO {
	n := int(element.Count(dims))
	if replicateLast {
		switch copies := int(dims[len(dims)-1]); copies {
		case n:
			return Replicated()
		case 1:
			dims, replicateLast = dims[:len(dims)-1], false
		default:
			order = order.sortedInGroups(copies)
		}
	}
	return &HLO{
		kind: KindTiled, dims: dims, order: order, replicateLast: replicateLast, numDevices: n,
		key: formatTiled(dims, order.canonical(), replicateLast),
	}
}

func newMaximal(device int64) (*HLO, error) {
	if device < 0 || device >= MaxDevices {
		return nil, fmt.Errorf("device is %d, want 0 to %d", device, MaxDevices-1)
	}
	return &HLO{kind: KindMaximal, device: int(device)}, nil
}
