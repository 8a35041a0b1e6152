#all = affine_map<(i, j) -> (i, j)>
#row = affine_map<(i, j) -> (i)>
#column = affine_map<(i, j) -> (j)>
func.func @rms_norm(%x: tensor<5x24xf32>, %gain: tensor<24xf32>) -> tensor<5x24xf32> {
  %start = arith.constant 0.0 : f32
  %count = arith.constant 24.0 : f32
  %epsilon = arith.constant 1.0e-6 : f32
  %column = tensor.empty() : tensor<5xf32>
  %zeros = linalg.fill ins(%start : f32) outs(%column : tensor<5xf32>) -> tensor<5xf32>
  %squares = linalg.generic {indexing_maps = [#all, #row], iterator_types = ["parallel", "reduction"]}
      ins(%x : tensor<5x24xf32>) outs(%zeros : tensor<5xf32>) {
  ^bb0(%v: f32, %sum: f32):
    %square = arith.mulf %v, %v : f32
    %next = arith.addf %sum, %square : f32
    linalg.yield %next : f32
  } -> tensor<5xf32>
  %empty = tensor.empty() : tensor<5x24xf32>
  %out = linalg.generic {indexing_maps = [#all, #row, #column, #all], iterator_types = ["parallel", "parallel"]}
      ins(%x, %squares, %gain : tensor<5x24xf32>, tensor<5xf32>, tensor<24xf32>) outs(%empty : tensor<5x24xf32>) {
  ^bb0(%v: f32, %sum: f32, %g: f32, %unused: f32):
    %mean = arith.divf %sum, %count : f32
    %safe = arith.addf %mean, %epsilon : f32
    %scale = math.rsqrt %safe : f32
    %unit = arith.mulf %v, %scale : f32
    %y = arith.mulf %unit, %g : f32
    linalg.yield %y : f32
  } -> tensor<5x24xf32>
  return %out : tensor<5x24xf32>
}
