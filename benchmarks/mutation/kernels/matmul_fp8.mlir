#a = affine_map<(i, j, k) -> (i, k)>
#b = affine_map<(i, j, k) -> (j, k)>
#c = affine_map<(i, j, k) -> (i, j)>
func.func @matmul_fp8(%a: tensor<8x16xf8E4M3FN>, %b: tensor<8x16xf8E4M3FN>) -> tensor<8x8xf32> {
  %start = arith.constant 0.0 : f32
  %empty = tensor.empty() : tensor<8x8xf32>
  %zeros = linalg.fill ins(%start : f32) outs(%empty : tensor<8x8xf32>) -> tensor<8x8xf32>
  %c = linalg.generic {indexing_maps = [#a, #b, #c], iterator_types = ["parallel", "parallel", "reduction"]}
      ins(%a, %b : tensor<8x16xf8E4M3FN>, tensor<8x16xf8E4M3FN>) outs(%zeros : tensor<8x8xf32>) {
  ^bb0(%x: f8E4M3FN, %y: f8E4M3FN, %sum: f32):
    %left = arith.extf %x : f8E4M3FN to f32
    %right = arith.extf %y : f8E4M3FN to f32
    %product = arith.mulf %left, %right : f32
    %next = arith.addf %sum, %product : f32
    linalg.yield %next : f32
  } -> tensor<8x8xf32>
  return %c : tensor<8x8xf32>
}
