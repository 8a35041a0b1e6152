#all = affine_map<(i, j) -> (i, j)>
#column = affine_map<(i, j) -> (j)>
func.func private @layer(%x: tensor<4x16xf32>, %w: tensor<16x16xf32>, %bias: tensor<16xf32>) -> tensor<4x16xf32> {
  %start = arith.constant 0.0 : f32
  %gain = arith.constant 0.25 : f32
  %empty = tensor.empty() : tensor<4x16xf32>
  %zeros = linalg.fill ins(%start : f32) outs(%empty : tensor<4x16xf32>) -> tensor<4x16xf32>
  %sums = linalg.matmul ins(%x, %w : tensor<4x16xf32>, tensor<16x16xf32>) outs(%zeros : tensor<4x16xf32>) -> tensor<4x16xf32>
  %out = linalg.generic {indexing_maps = [#all, #column, #all], iterator_types = ["parallel", "parallel"]}
      ins(%sums, %bias : tensor<4x16xf32>, tensor<16xf32>) outs(%empty : tensor<4x16xf32>) {
  ^bb0(%sum: f32, %b: f32, %unused: f32):
    %scaled = arith.mulf %sum, %gain : f32
    %shifted = arith.addf %scaled, %b : f32
    %y = math.tanh %shifted : f32
    linalg.yield %y : f32
  } -> tensor<4x16xf32>
  return %out : tensor<4x16xf32>
}
func.func @deep_network(%x0: tensor<4x16xf32>, %u: tensor<16x16xf32>, %v: tensor<16x16xf32>, %bias: tensor<16xf32>) -> tensor<4x16xf32> {
  %x1 = call @layer(%x0, %u, %bias) : (tensor<4x16xf32>, tensor<16x16xf32>, tensor<16xf32>) -> tensor<4x16xf32>
  %x2 = call @layer(%x1, %v, %bias) : (tensor<4x16xf32>, tensor<16x16xf32>, tensor<16xf32>) -> tensor<4x16xf32>
  %x3 = call @layer(%x2, %u, %bias) : (tensor<4x16xf32>, tensor<16x16xf32>, tensor<16xf32>) -> tensor<4x16xf32>
  %x4 = call @layer(%x3, %v, %bias) : (tensor<4x16xf32>, tensor<16x16xf32>, tensor<16xf32>) -> tensor<4x16xf32>
  %x5 = call @layer(%x4, %u, %bias) : (tensor<4x16xf32>, tensor<16x16xf32>, tensor<16xf32>) -> tensor<4x16xf32>
  %x6 = call @layer(%x5, %v, %bias) : (tensor<4x16xf32>, tensor<16x16xf32>, tensor<16xf32>) -> tensor<4x16xf32>
  return %x6 : tensor<4x16xf32>
}
