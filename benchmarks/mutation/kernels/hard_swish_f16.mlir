func.func @hard_swish_f16(%x: tensor<33xf16>) -> tensor<33xf16> {
  %zero = arith.constant dense<0.0> : tensor<33xf16>
  %three = arith.constant dense<3.0> : tensor<33xf16>
  %six = arith.constant dense<6.0> : tensor<33xf16>
  %shifted = arith.addf %x, %three : tensor<33xf16>
  %above = arith.maximumf %shifted, %zero : tensor<33xf16>
  %within = arith.minimumf %above, %six : tensor<33xf16>
  %gate = arith.divf %within, %six : tensor<33xf16>
  %y = arith.mulf %x, %gate : tensor<33xf16>
  return %y : tensor<33xf16>
}
