func.func @residual_bf16(%x: tensor<48xbf16>, %update: tensor<48xf32>) -> tensor<48xbf16> {
  %rate = arith.constant dense<0.3> : tensor<48xf32>
  %wide = arith.extf %x : tensor<48xbf16> to tensor<48xf32>
  %step = arith.mulf %update, %rate : tensor<48xf32>
  %sum = arith.addf %wide, %step : tensor<48xf32>
  %y = arith.truncf %sum : tensor<48xf32> to tensor<48xbf16>
  return %y : tensor<48xbf16>
}
