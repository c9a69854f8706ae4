package computation_test

import (
	"context"
	"fmt"

	"goarray/goarray"
	"goarray/goarray/computation"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func Example() {
	ctx := context.Background()
	client := must(computation.Open(ctx, goarray.ClientOptions{Platform: "cpu", DeviceCount: 2}, computation.Options{}))
	defer client.Close() // which frees all that follows

	programs := must(client.Compile(ctx, computation.Instance{Program: []byte(`
		func.func @main(%x: tensor<3xf32>) -> tensor<3xf32> {
			%y = stablehlo.multiply %x, %x : tensor<3xf32>
			return %y : tensor<3xf32>
		}`)}))
	args := must(client.TransferToDevice(ctx, computation.Source{Host: goarray.HostOf([]float32{1, 2, 3}), Device: "CPU:1"}))
	results := must(client.Execute(ctx, programs[0], args, "CPU:1"))
	fmt.Println(results[0], must(goarray.Values[float32](ctx, must(results[0].Array()))))
	// Output: float32[3] on CPU:1 [1 4 9]
}
