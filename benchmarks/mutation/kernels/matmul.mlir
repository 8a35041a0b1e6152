func.func @matmul(%a: tensor<7x12xf32>, %b: tensor<12x9xf32>) -> tensor<7x9xf32> {
  %start = arith.constant 0.0 : f32
  %empty = tensor.empty() : tensor<7x9xf32>
  %zeros = linalg.fill ins(%start : f32) outs(%empty : tensor<7x9xf32>) -> tensor<7x9xf32>
  %c = linalg.matmul ins(%a, %b : tensor<7x12xf32>, tensor<12x9xf32>) outs(%zeros : tensor<7x9xf32>) -> tensor<7x9xf32>
  return %c : tensor<7x9xf32>
}
