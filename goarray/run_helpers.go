package goarray

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"

	"goarray/goarray/internal/async"
	"goarray/goarray/internal/fault"
	"goarray/pjrt"
)

// maxHelpers bounds the programs that a client keeps for its own use.
const maxHelpers = 512

// programCache keeps the helper programs that were used most recently.
type programCache struct {
	subscribed sync.Once // the client, to shortages of mappings

	mu      sync.Mutex                // guards the fields below
	entries map[string]*cachedProgram // nil once the client has closed
	clock   uint64
}

type cachedProgram struct {
	executable *Executable
	used       uint64
}

// get returns a reference to the program with that key, or nil.
func (p *programCache) get(key string) *Executable {
	p.mu.Lock()
	defer p.mu.Unlock()
	entry := p.entries[key]
	if entry == nil {
		return nil
	}
	p.clock++
	entry.used = p.clock
	entry.executable.refs.Add(1)
	return entry.executable
}

// add keeps a reference of the cache's own to e, unless it has one for key.
func (p *programCache) add(key string, e *Executable) {
	p.mu.Lock()
	var evicted *Executable
	if p.entries != nil && p.entries[key] == nil {
		p.clock++
		e.refs.Add(1)
		p.entries[key] = &cachedProgram{e, p.clock}
		if len(p.entries) > maxHelpers {
			oldest := key
			for other, entry := range p.entries {
				if entry.used < p.entries[oldest].used {
					oldest = other
				}
			}
			evicted = p.entries[oldest].executable
			delete(p.entries, oldest)
		}
	}
	p.mu.Unlock()
	if evicted != nil {
		evicted.release()
	}
}

// shed drops the half that was used least recently, and reports whether there was any.
func (p *programCache) shed() bool {
	p.mu.Lock()
	keys := slices.SortedFunc(maps.Keys(p.entries), func(a, b string) int { return cmp.Compare(p.entries[a].used, p.entries[b].used) })
	var evicted []*Executable
	for _, key := range keys[:(len(keys)+1)/2] {
		evicted = append(evicted, p.entries[key].executable)
		delete(p.entries, key)
	}
	p.mu.Unlock()
	for _, e := range evicted {
		e.release()
	}
	return len(evicted) > 0
}

func (p *programCache) clear() {
	p.mu.Lock()
	entries := p.entries
	p.entries = nil
	p.mu.Unlock()
	for _, entry := range entries {
		entry.executable.release()
	}
}

// compileHelper returns a reference to a compiled helper. Callers that miss the cache take
// turns, so that many who want one program compile it once.
func (c *Client) compileHelper(ctx context.Context, text string, devices []*Device) (*Executable, error) {
	key := fmt.Sprint(devices, text)
	if e := c.helpers.get(key); e != nil {
		return e, nil
	}
	if !async.Polls(ctx) { // a poll may run a signal handler that needs the turn too
		if err := c.helperTurn.Acquire(ctx); err != nil {
			return nil, err
		}
		defer c.helperTurn.Release()
		if e := c.helpers.get(key); e != nil {
			return e, nil
		}
	}
	e, err := c.compile(ctx, []byte(text), CompileOptions{Devices: devices})
	if err == nil {
		c.helpers.add(key, e)
	}
	return e, err
}

// runHelper runs a program of the runtime's own, with one parameter and one
// result, on shards in default memory. The caller keeps its references to input
// and owns those returned.
func runHelper(ctx context.Context, text string, from spec, input shardList, to spec) (shardList, error) {
	const op = "reshard"
	c, devices := from.client(), from.sharding.Devices()
	e, err := c.compileHelper(ctx, text, devices)
	if err != nil {
		return nil, err
	}
	defer e.release()
	if !e.parameters[0].identical(from) || !e.results[0].identical(to) {
		return nil, fault.Status(pjrt.Internal, "%s: the compiler did not keep the shardings %s and %s", op, from.sharding, to.sharding)
	}
	argument, err := build(op, from, nil, true, func(shards shardList) error {
		copy(shards, input.retained())
		return nil
	})
	if err != nil {
		return nil, err
	}
	defer argument.Delete()
	results, _, err := e.start(ctx, []Value{argument})
	if err != nil {
		return nil, err
	}
	defer results[0].Delete()
	return results[0].acquire(op, wholeShards, nil)
}

// runOnShard is runHelper for one shard, which the program takes in one shape and returns in another.
func runOnShard(ctx context.Context, op, text string, d DType, shard *storage, fromShape, toShape []int64) (*storage, error) {
	from, err := newSpec(op, d, fromShape, shard.memory.whole)
	if err != nil {
		return nil, err
	}
	to, err := newSpec(op, d, toShape, shard.memory.whole)
	if err != nil {
		return nil, err
	}
	output, err := runHelper(ctx, text, from, shardList{shard}, to)
	if err != nil {
		return nil, err
	}
	return output[0], nil
}
