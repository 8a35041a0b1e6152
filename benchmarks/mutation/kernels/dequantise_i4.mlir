#all = affine_map<(i, j) -> (i, j)>
#row = affine_map<(i, j) -> (i)>
func.func @dequantise_i4(%codes: tensor<4x16xi8>, %scales: tensor<4xf16>) -> tensor<4x16xf16> {
  %four = arith.constant 4 : i8
  %empty = tensor.empty() : tensor<4x16xf16>
  %out = linalg.generic {indexing_maps = [#all, #row, #all], iterator_types = ["parallel", "parallel"]}
      ins(%codes, %scales : tensor<4x16xi8>, tensor<4xf16>) outs(%empty : tensor<4x16xf16>) {
  ^bb0(%pair: i8, %scale: f16, %unused: f16):
    %high = arith.shrsi %pair, %four : i8
    %steps = arith.sitofp %high : i8 to f16
    %y = arith.mulf %steps, %scale : f16
    linalg.yield %y : f16
  } -> tensor<4x16xf16>
  return %out : tensor<4x16xf16>
}
