func.func @softplus(%x: tensor<40xf32>) -> tensor<40xf32> {
  %threshold = arith.constant dense<5.0> : tensor<40xf32>
  %exp = math.exp %x : tensor<40xf32>
  %soft = math.log1p %exp : tensor<40xf32>
  %large = arith.cmpf ogt, %x, %threshold : tensor<40xf32>
  %y = arith.select %large, %x, %soft : tensor<40xi1>, tensor<40xf32>
  return %y : tensor<40xf32>
}
