func.func @scale_to_fp8(%x: tensor<64xf32>) -> tensor<64xf8E4M3FN> {
  %scale = arith.constant dense<3.0> : tensor<64xf32>
  %low = arith.constant dense<-448.0> : tensor<64xf32>
  %high = arith.constant dense<448.0> : tensor<64xf32>
  %scaled = arith.mulf %x, %scale : tensor<64xf32>
  %above = arith.maximumf %scaled, %low : tensor<64xf32>
  %within = arith.minimumf %above, %high : tensor<64xf32>
  %y = arith.truncf %within : tensor<64xf32> to tensor<64xf8E4M3FN>
  return %y : tensor<64xf8E4M3FN>
}
