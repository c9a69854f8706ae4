func.func @main(%x: tensor<1x6x8xf32>, %w: tensor<8x8xf32>) -> (tensor<1x6x8xf32>, tensor<1x3x8xf32>, tensor<1x6x8xf32>, tensor<1x8xf32>, tensor<1x8xi32>, tensor<1x1x3x8xf32>, tensor<1x6x8xf32>, tensor<8x3xf32>, tensor<8x3xi32>) {
  %panels = stablehlo.custom_call @goarray_v1_pack(%w) {api_version = 4 : i32, backend_config = {plan = "{\"From\":{\"Form\":\"out-in\",\"Batch\":1,\"Inputs\":8,\"Outputs\":8,\"Width\":64}}"}}
    : (tensor<8x8xf32>) -> (tensor<1x1x8x64xf32>)
  %product = stablehlo.custom_call @goarray_v1_product(%x, %panels, %w, %x, %x) {api_version = 4 : i32, backend_config = {plan = "{\"Weights\":{\"Form\":\"panels\",\"Batch\":1,\"Inputs\":8,\"Outputs\":8,\"Width\":64},\"Steps\":[{\"Op\":0},{\"Op\":1},{\"Op\":2},{\"Op\":3},{\"Op\":4},{\"Op\":5,\"Bound\":-4},{\"Op\":6,\"Bound\":9}]}"}}
    : (tensor<1x6x8xf32>, tensor<1x1x8x64xf32>, tensor<8x8xf32>, tensor<1x6x8xf32>, tensor<1x6x8xf32>) -> (tensor<1x6x8xf32>)
  %convolved = stablehlo.custom_call @goarray_v1_product(%x, %w) {api_version = 4 : i32, backend_config = {plan = "{\"Weights\":{\"Form\":\"in-out\",\"Batch\":1,\"Inputs\":8,\"Outputs\":8,\"Width\":64},\"Window\":{\"Size\":[1],\"Strides\":[2],\"Dilations\":[1],\"Low\":[1],\"Spacing\":[1]}}"}}
    : (tensor<1x6x8xf32>, tensor<8x8xf32>) -> (tensor<1x3x8xf32>)
  %shares = stablehlo.custom_call @goarray_v1_softmax(%x) {api_version = 4 : i32, backend_config = {plan = "{}"}}
    : (tensor<1x6x8xf32>) -> (tensor<1x6x8xf32>)
  %least:2 = stablehlo.custom_call @goarray_v1_extreme(%x) {api_version = 4 : i32, backend_config = {plan = "{\"Least\":true}"}}
    : (tensor<1x6x8xf32>) -> (tensor<1x8xf32>, tensor<1x8xi32>)
  %image = stablehlo.reshape %x : (tensor<1x6x8xf32>) -> tensor<1x1x6x8xf32>
  %pooled = stablehlo.custom_call @goarray_v1_pool(%image) {api_version = 4 : i32, backend_config = {plan = "{\"Op\":1,\"Size\":[1,2],\"Strides\":[1,2],\"Dilations\":[1,1],\"Low\":[0,0]}"}}
    : (tensor<1x1x6x8xf32>) -> (tensor<1x1x3x8xf32>)
  %sums = stablehlo.custom_call @goarray_v1_cumulate(%x) {api_version = 4 : i32, backend_config = {plan = "{\"Reverse\":true}"}}
    : (tensor<1x6x8xf32>) -> (tensor<1x6x8xf32>)
  %best:2 = stablehlo.custom_call @goarray_v1_sort(%w) {api_version = 4 : i32, backend_config = {plan = "{\"Descending\":true,\"Numeric\":true,\"Positions\":true}"}}
    : (tensor<8x8xf32>) -> (tensor<8x3xf32>, tensor<8x3xi32>)
  return %product, %convolved, %shares, %least#0, %least#1, %pooled, %sums, %best#0, %best#1
    : tensor<1x6x8xf32>, tensor<1x3x8xf32>, tensor<1x6x8xf32>, tensor<1x8xf32>, tensor<1x8xi32>, tensor<1x1x3x8xf32>, tensor<1x6x8xf32>, tensor<8x3xf32>, tensor<8x3xi32>
}
