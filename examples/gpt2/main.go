// Command gpt2 decodes greedily from the file that export.py wrote, with no
// Python. It takes the ids of the prompt's tokens, and prints those that follow:
//
//	go run ./examples/gpt2 step.jaxexport model.safetensors 464 3139 286 4881 318
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"slices"
	"strconv"

	"goarray/goarray"
	"goarray/goarray/exported"
)

func main() {
	log.SetFlags(0)
	count := flag.Int("tokens", 8, "how many to generate")
	flag.Parse()
	if flag.NArg() < 3 {
		log.Fatal("usage: gpt2 [-tokens N] EXPORT WEIGHTS TOKEN...")
	}
	var prompt []int32
	for _, text := range flag.Args()[2:] {
		id, err := strconv.ParseUint(text, 10, 31)
		if err != nil {
			log.Fatal(err)
		}
		prompt = append(prompt, int32(id))
	}
	tokens, err := generate(context.Background(), flag.Arg(0), flag.Arg(1), prompt, *count)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(tokens)
}

func generate(ctx context.Context, export, checkpoint string, prompt []int32, count int) ([]int32, error) {
	client, err := goarray.NewClient(ctx, goarray.ClientOptions{})
	if err != nil {
		return nil, err
	}
	defer client.Close() // deletes the function and all arrays

	step, err := exported.Load(ctx, client, export, exported.Options{})
	if err != nil {
		return nil, err
	}
	weights, err := loadWeights(ctx, checkpoint, client.Devices()[0])
	if err != nil {
		return nil, err
	}
	state, room := emptyState(step.Export())
	if int64(len(prompt)+count) > room {
		return nil, fmt.Errorf("got %d + %d tokens; want at most %d in all", len(prompt), count, room)
	}
	key, temperature := goarray.HostOf([]uint32{0, 0}, 2), goarray.Scalar[float32](0)

	tokens := slices.Clone(prompt)
	for i := 0; len(tokens) < len(prompt)+count; i++ {
		result, err := step.Call(ctx, weights, state, goarray.Scalar(tokens[i]), key, temperature)
		if err != nil {
			return nil, err
		}
		state = result.([]any)[0] // the old one was donated, which deleted it
		next := result.([]any)[1].(*goarray.Array)
		if i == len(tokens)-1 {
			id, err := goarray.Values[int32](ctx, next)
			if err != nil {
				return nil, err
			}
			tokens = append(tokens, id...)
		}
		next.Delete()
	}
	return tokens[len(prompt):], nil
}

func loadWeights(ctx context.Context, path string, device *goarray.Device) (map[string]*goarray.Array, error) {
	file, err := goarray.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	weights := map[string]*goarray.Array{}
	for _, entry := range file.Entries() {
		if weights[entry.Name], err = file.Load(ctx, entry.Name, device); err != nil {
			return nil, err
		}
	}
	return weights, nil
}

// emptyState returns a cache of zeros in the export's shapes, and how many tokens it holds.
func emptyState(e *exported.Export) (state any, room int64) {
	var cache []any
	for _, in := range e.Inputs {
		if in.Path == fmt.Sprintf("args[1]['cache'][%d][0]", len(cache)) {
			zeros := goarray.HostOf(make([]float32, in.Shape[0]*in.Shape[1]*in.Shape[2]), in.Shape...)
			cache, room = append(cache, []any{zeros, zeros}), in.Shape[1]
		}
	}
	return map[string]any{"cache": cache, "position": goarray.Scalar[int32](0)}, room
}
