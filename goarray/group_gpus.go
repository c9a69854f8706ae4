package goarray

// Dividing the GPUs of a machine among the members of a group that run on it.

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"slices"
	"strconv"

	"goarray/goarray/internal/cenv"
	"goarray/goarray/internal/cuda"
	"goarray/goarray/internal/fault"
	"goarray/goarray/internal/quirks"
	"goarray/pjrt"
)

// gpuClaim is what a member tells the others before it starts its plugin.
type gpuClaim struct {
	// Process is the same for members that lie in one process, and so have its GPUs in common.
	Process string
	// GPUs has the UUIDs of those that it sees, by ordinal.
	GPUs []string
	// Named has the ordinals that the user chose for it, if any.
	Named []int64
	// Preferred is the ordinal that a launcher's LOCAL_RANK suggests.
	Preferred int
}

var thisProcess = rand.Text()

// ownClaim lists no GPUs unless the client is going to try a CUDA plugin that can run on them.
func (s startup) ownClaim() gpuClaim {
	claim := gpuClaim{Process: thisProcess, Named: s.visibleDevices()}
	rank, err := strconv.ParseUint(cenv.Get("LOCAL_RANK"), 10, 31)
	claim.Preferred = int(rank)
	// The GPUs of another maker cannot be listed, so there the launcher's word decides.
	shared := err == nil && cmp.Or(cenv.Get("LOCAL_WORLD_SIZE"), "1") != "1"
	if first := s.locations[0]; shared && claim.Named == nil && quirks.IsGPU(first.Name) && !isCUDA(first) {
		claim.Named = []int64{int64(rank)}
	}
	if slices.ContainsFunc(s.locations, func(at pjrt.Location) bool { return isCUDA(at) && checkCUDA(at, nil) == nil }) {
		gpus, _ := cuda.Devices() // starting the plugin reports a failure
		for _, gpu := range gpus {
			claim.GPUs = append(claim.GPUs, gpu.UUID)
		}
	}
	return claim
}

// agreeOnGPUs waits for the claims of all, and returns the GPUs that this member takes, or
// nil for all that it sees.
func (t *team) agreeOnGPUs(ctx context.Context, own gpuClaim) ([]int64, error) {
	if own.GPUs == nil {
		return own.Named, nil
	}
	claims := make([]gpuClaim, t.member.ProcessCount())
	for process := range claims {
		text, err := t.member.Store(clientStore).Get(ctx, t.key(process, "claimed"))
		if err != nil {
			return nil, fault.Explain(err, "waiting for process %d to make its client", process)
		}
		_ = json.Unmarshal(text, &claims[process]) // an earlier release leaves it empty
	}
	shares, err := divideGPUs(claims)
	if err != nil {
		return nil, err
	}
	return shares[t.member.ProcessIndex()], nil
}

// divideGPUs gives one GPU to each member that sees some of another process's, and has
// named none. Every member computes the same, so if there are too few, all fail at once.
func divideGPUs(claims []gpuClaim) ([][]int64, error) {
	shares, taken := make([][]int64, len(claims)), map[string]bool{}
	seers := map[string][]int{} // by GPU
	for member, c := range claims {
		shares[member] = c.Named
		for ordinal, gpu := range c.GPUs {
			seers[gpu] = append(seers[gpu], member)
			taken[gpu] = taken[gpu] || slices.Contains(c.Named, int64(ordinal))
		}
	}
	for member, c := range claims {
		var neighbours []int
		for _, gpu := range c.GPUs {
			neighbours = append(neighbours, seers[gpu]...)
		}
		if c.Named != nil || !slices.ContainsFunc(neighbours, func(other int) bool { return claims[other].Process != c.Process }) {
			continue
		}
		ordinal := c.Preferred
		if ordinal < 0 || ordinal >= len(c.GPUs) || taken[c.GPUs[ordinal]] {
			ordinal = slices.IndexFunc(c.GPUs, func(gpu string) bool { return !taken[gpu] })
		}
		if ordinal < 0 {
			return nil, fault.Status(pjrt.FailedPrecondition, "no GPU is left for process %d: it sees %d, which the processes %v share; "+
				"start one process for each GPU, or use the CPU with GOARRAY_PLATFORM=cpu",
				member, len(c.GPUs), slices.Compact(slices.Sorted(slices.Values(neighbours))))
		}
		shares[member], taken[c.GPUs[ordinal]] = []int64{int64(ordinal)}, true
	}
	return shares, nil
}
