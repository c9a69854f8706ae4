package exported_test

import (
	"context"
	"fmt"
	"log"

	"goarray/goarray"
	"goarray/goarray/exported"
)

// The file holds step(state, layers, unused, *, key), whose state is a named tuple.
func ExampleFunction_Call() {
	ctx := context.Background()
	client, err := goarray.NewClient(ctx, goarray.ClientOptions{Platform: "cpu"})
	if err != nil {
		log.Fatal(err)
	}
	defer client.Close()

	step, err := exported.Load(ctx, client, "testdata/jax-0.12.1/nested.jaxexport", exported.Options{})
	if err != nil {
		log.Fatal(err)
	}
	w := goarray.HostOf([]float32{1, 2, 3, 4}, 4)
	layers := map[string]any{"w": []any{w, w}}
	key := exported.Keywords{"key": goarray.HostOf([]uint32{0, 42}, 2)}

	var state any = map[string]any{"count": goarray.Scalar[int32](0), "total": w}
	for range 2 {
		result, err := step.Call(ctx, state, layers, nil, key)
		if err != nil {
			log.Fatal(err)
		}
		state = result.([]any)[0]
	}
	fmt.Println(goarray.Values[float32](ctx, state.(map[string]any)["total"].(*goarray.Array)))
	// Output: [33 20 11 6] <nil>
}
