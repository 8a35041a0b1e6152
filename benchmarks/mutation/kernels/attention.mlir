#query = affine_map<(i, j, k) -> (i, k)>
#key = affine_map<(i, j, k) -> (j, k)>
#score = affine_map<(i, j, k) -> (i, j)>
#all = affine_map<(i, j) -> (i, j)>
func.func @attention(%q: tensor<6x8xf32>, %k: tensor<6x8xf32>, %v: tensor<6x8xf32>) -> tensor<6x8xf32> {
  %start = arith.constant 0.0 : f32
  %scale = arith.constant 0.353553385 : f32
  %masked = arith.constant 0xFF800000 : f32
  %square = tensor.empty() : tensor<6x6xf32>
  %zeros = linalg.fill ins(%start : f32) outs(%square : tensor<6x6xf32>) -> tensor<6x6xf32>
  %scores = linalg.contract indexing_maps = [#query, #key, #score]
      ins(%q, %k : tensor<6x8xf32>, tensor<6x8xf32>) outs(%zeros : tensor<6x6xf32>) -> tensor<6x6xf32>
  %causal = linalg.generic {indexing_maps = [#all, #all], iterator_types = ["parallel", "parallel"]}
      ins(%scores : tensor<6x6xf32>) outs(%square : tensor<6x6xf32>) {
  ^bb0(%s: f32, %unused: f32):
    %i = linalg.index 0 : index
    %j = linalg.index 1 : index
    %seen = arith.cmpi ule, %j, %i : index
    %scaled = arith.mulf %s, %scale : f32
    %logit = arith.select %seen, %scaled, %masked : f32
    linalg.yield %logit : f32
  } -> tensor<6x6xf32>
  %weights = linalg.softmax dimension(1) ins(%causal : tensor<6x6xf32>) outs(%square : tensor<6x6xf32>) -> tensor<6x6xf32>
  %empty = tensor.empty() : tensor<6x8xf32>
  %blank = linalg.fill ins(%start : f32) outs(%empty : tensor<6x8xf32>) -> tensor<6x8xf32>
  %out = linalg.matmul ins(%weights, %v : tensor<6x6xf32>, tensor<6x8xf32>) outs(%blank : tensor<6x8xf32>) -> tensor<6x8xf32>
  return %out : tensor<6x8xf32>
}
