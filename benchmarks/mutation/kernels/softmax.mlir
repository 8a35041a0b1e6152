#all = affine_map<(i, j) -> (i, j)>
#row = affine_map<(i, j) -> (i)>
func.func @softmax(%x: tensor<6x20xf32>) -> tensor<6x20xf32> {
  %start_max = arith.constant 0xFF800000 : f32
  %start_sum = arith.constant 0.0 : f32
  %column = tensor.empty() : tensor<6xf32>
  %empty = tensor.empty() : tensor<6x20xf32>
  %lowest = linalg.fill ins(%start_max : f32) outs(%column : tensor<6xf32>) -> tensor<6xf32>
  %max = linalg.reduce ins(%x : tensor<6x20xf32>) outs(%lowest : tensor<6xf32>) dimensions = [1] (%v: f32, %m: f32) {
    %next = arith.maximumf %v, %m : f32
    linalg.yield %next : f32
  }
  %exps = linalg.generic {indexing_maps = [#all, #row, #all], iterator_types = ["parallel", "parallel"]}
      ins(%x, %max : tensor<6x20xf32>, tensor<6xf32>) outs(%empty : tensor<6x20xf32>) {
  ^bb0(%v: f32, %m: f32, %unused: f32):
    %shifted = arith.subf %v, %m : f32
    %e = math.exp %shifted : f32
    linalg.yield %e : f32
  } -> tensor<6x20xf32>
  %zeros = linalg.fill ins(%start_sum : f32) outs(%column : tensor<6xf32>) -> tensor<6xf32>
  %sum = linalg.reduce ins(%exps : tensor<6x20xf32>) outs(%zeros : tensor<6xf32>) dimensions = [1] (%v: f32, %s: f32) {
    %next = arith.addf %v, %s : f32
    linalg.yield %next : f32
  }
  %out = linalg.generic {indexing_maps = [#all, #row, #all], iterator_types = ["parallel", "parallel"]}
      ins(%exps, %sum : tensor<6x20xf32>, tensor<6xf32>) outs(%empty : tensor<6x20xf32>) {
  ^bb0(%v: f32, %s: f32, %unused: f32):
    %share = arith.divf %v, %s : f32
    linalg.yield %share : f32
  } -> tensor<6x20xf32>
  return %out : tensor<6x20xf32>
}
