// Command embeddings serves the file that export_model.py wrote, with no Python. Each
// request has a goroutine, and all of them call one model. It takes token ids,
// since the tokenizer is not a Go library:
//
//	go run ./examples/embeddings FOLDER/model.goarray
//	curl 127.0.0.1:8000/embed -d '{"ids": [[101, 1037, 4937, 102], [101, 4937, 102]]}'
package main

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"log"
	"math"
	"net"
	"net/http"
	"runtime"
	"slices"
	"time"

	"goarray/goarray"
	"goarray/goarray/exported"
)

const (
	maxBatch  = 16
	maxTokens = 256
	maxBody   = 1 << 20 // bytes
)

// Each request is padded up to one of these sizes, so at most 12 programs are ever compiled.
var buckets = map[string][]int64{"b": {1, 4, maxBatch}, "n": {16, 64, 128, maxTokens}}

var errRequest = errors.New("bad request")

func main() {
	log.SetFlags(0)
	port := flag.Int("port", 8000, "0 takes any that is free")
	flag.Parse()
	if flag.NArg() != 1 {
		log.Fatal("usage: embeddings [-port N] BUNDLE")
	}
	log.Fatal(serve(context.Background(), flag.Arg(0), *port))
}

func serve(ctx context.Context, bundle string, port int) error {
	client, err := goarray.NewClient(ctx, goarray.ClientOptions{})
	if err != nil {
		return err
	}
	defer client.Close()
	runtime.GOMAXPROCS(runtime.GOMAXPROCS(0) + 4) // kernels are Go code on the plugin's threads

	model, err := exported.Load(ctx, client, bundle, exported.Options{Buckets: buckets})
	if err != nil {
		return err
	}
	listener, err := net.Listen("tcp", fmt.Sprintf("127.0.0.1:%d", port))
	if err != nil {
		return err
	}
	fmt.Printf("http://%s/embed\n", listener.Addr())

	routes := http.NewServeMux()
	routes.HandleFunc("POST /embed", func(w http.ResponseWriter, r *http.Request) {
		r.Body = http.MaxBytesReader(w, r.Body, maxBody)
		embeddings, err := answer(r, model)
		switch {
		case errors.Is(err, errRequest):
			reply(w, http.StatusBadRequest, "error", err.Error())
		case err != nil:
			reply(w, http.StatusInternalServerError, "error", err.Error())
		default:
			reply(w, http.StatusOK, "embeddings", embeddings)
		}
	})
	return (&http.Server{Handler: routes, ReadTimeout: time.Minute}).Serve(listener)
}

func reply(w http.ResponseWriter, status int, field string, value any) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	if err := json.NewEncoder(w).Encode(map[string]any{field: value}); err != nil {
		log.Print(err)
	}
}

func answer(r *http.Request, model *exported.Function) ([][]float32, error) {
	var request struct{ IDs [][]int64 }
	if err := json.NewDecoder(r.Body).Decode(&request); err != nil || request.IDs == nil {
		return nil, fmt.Errorf(`%w: want {"ids": [[...], ...]}, in at most %d bytes`, errRequest, maxBody)
	}
	all := [][]float32{}
	for texts := range slices.Chunk(request.IDs, maxBatch) {
		embeddings, err := embed(r.Context(), model, texts)
		if err != nil {
			return nil, err
		}
		all = append(all, embeddings...)
	}
	return all, nil
}

func embed(ctx context.Context, model *exported.Function, texts [][]int64) ([][]float32, error) {
	length := 0
	for _, text := range texts {
		if len(text) == 0 || len(text) > maxTokens {
			return nil, fmt.Errorf("%w: a text has %d tokens; want 1 to %d", errRequest, len(text), maxTokens)
		}
		length = max(length, len(text))
	}
	ids, mask := make([]int64, len(texts)*length), make([]int64, len(texts)*length)
	for i, text := range texts {
		for j, id := range text {
			ids[i*length+j], mask[i*length+j] = id, 1
		}
	}
	shape := []int64{int64(len(texts)), int64(length)}
	results, err := model.Run(ctx, goarray.HostOf(ids, shape...), goarray.HostOf(mask, shape...))
	if err != nil {
		return nil, err
	}
	defer results[0].Delete()
	values, err := goarray.Values[float32](ctx, results[0])
	if err != nil {
		return nil, err
	}
	if slices.ContainsFunc(values, func(x float32) bool { return math.IsNaN(float64(x)) }) {
		return nil, fmt.Errorf("%w: an id is not in the vocabulary", errRequest)
	}
	return slices.Collect(slices.Chunk(values, len(values)/len(texts))), nil
}
