func.func @quantise(%input: tensor<45xf32>) -> tensor<45xi8> {
  %scale = arith.constant 0.0625 : f32
  %zero_point = arith.constant 3.0 : f32
  %low = arith.constant -128.0 : f32
  %high = arith.constant 127.0 : f32
  %empty = tensor.empty() : tensor<45xi8>
  %out = linalg.map ins(%input : tensor<45xf32>) outs(%empty : tensor<45xi8>) (%x: f32, %unused: i8) {
    %steps = arith.divf %x, %scale : f32
    %whole = math.roundeven %steps : f32
    %shifted = arith.addf %whole, %zero_point : f32
    %above = arith.maxnumf %shifted, %low : f32
    %within = arith.minnumf %above, %high : f32
    %code = arith.fptosi %within : f32 to i8
    linalg.yield %code : i8
  }
  return %out : tensor<45xi8>
}
