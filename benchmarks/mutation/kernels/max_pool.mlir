func.func @max_pool(%image: tensor<1x7x7x3xf32>) -> tensor<1x3x3x3xf32> {
  %start = arith.constant 0xFF800000 : f32
  %window = tensor.empty() : tensor<3x3xf32>
  %empty = tensor.empty() : tensor<1x3x3x3xf32>
  %lowest = linalg.fill ins(%start : f32) outs(%empty : tensor<1x3x3x3xf32>) -> tensor<1x3x3x3xf32>
  %out = linalg.pooling_nhwc_max {strides = dense<2> : tensor<2xi64>, dilations = dense<1> : tensor<2xi64>}
      ins(%image, %window : tensor<1x7x7x3xf32>, tensor<3x3xf32>) outs(%lowest : tensor<1x3x3x3xf32>) -> tensor<1x3x3x3xf32>
  return %out : tensor<1x3x3x3xf32>
}
