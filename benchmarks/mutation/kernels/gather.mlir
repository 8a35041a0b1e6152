#all = affine_map<(i, j) -> (i, j)>
#row = affine_map<(i, j) -> (i)>
func.func @gather(%table: tensor<300x4xf32>, %tokens: tensor<10xi32>) -> tensor<10x4xf32> {
  %empty = tensor.empty() : tensor<10x4xf32>
  %out = linalg.generic {indexing_maps = [#row, #all], iterator_types = ["parallel", "parallel"]}
      ins(%tokens : tensor<10xi32>) outs(%empty : tensor<10x4xf32>) {
  ^bb0(%token: i32, %unused: f32):
    %i = arith.index_cast %token : i32 to index
    %j = linalg.index 1 : index
    %v = tensor.extract %table[%i, %j] : tensor<300x4xf32>
    linalg.yield %v : f32
  } -> tensor<10x4xf32>
  return %out : tensor<10x4xf32>
}
