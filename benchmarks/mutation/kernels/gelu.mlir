func.func @gelu(%input: tensor<50xf32>) -> tensor<50xf32> {
  %half = arith.constant 0.5 : f32
  %one = arith.constant 1.0 : f32
  %root_half = arith.constant 0.707106769 : f32
  %empty = tensor.empty() : tensor<50xf32>
  %out = linalg.map ins(%input : tensor<50xf32>) outs(%empty : tensor<50xf32>) (%x: f32, %unused: f32) {
    %scaled = arith.mulf %x, %root_half : f32
    %erf = math.erf %scaled : f32
    %shifted = arith.addf %erf, %one : f32
    %gate = arith.mulf %shifted, %half : f32
    %y = arith.mulf %x, %gate : f32
    linalg.yield %y : f32
  }
  return %out : tensor<50xf32>
}
