func.func @conv_padded(%image: tensor<1x6x6x2xf32>, %filter: tensor<3x3x2x4xf32>) -> tensor<1x6x6x4xf32> {
  %border = arith.constant 0.0 : f32
  %start = arith.constant 0.0 : f32
  %padded = tensor.pad %image low[0, 1, 1, 0] high[0, 1, 1, 0] {
  ^bb0(%n: index, %h: index, %w: index, %c: index):
    tensor.yield %border : f32
  } : tensor<1x6x6x2xf32> to tensor<1x8x8x2xf32>
  %empty = tensor.empty() : tensor<1x6x6x4xf32>
  %zeros = linalg.fill ins(%start : f32) outs(%empty : tensor<1x6x6x4xf32>) -> tensor<1x6x6x4xf32>
  %out = linalg.conv_2d_nhwc_hwcf ins(%padded, %filter : tensor<1x8x8x2xf32>, tensor<3x3x2x4xf32>)
      outs(%zeros : tensor<1x6x6x4xf32>) -> tensor<1x6x6x4xf32>
  return %out : tensor<1x6x6x4xf32>
}
