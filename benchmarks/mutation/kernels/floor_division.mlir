func.func @floor_division(%x: tensor<30xi32>, %y: tensor<30xi32>) -> (tensor<30xi32>, tensor<30xi32>) {
  %one = arith.constant dense<1> : tensor<30xi32>
  %seven = arith.constant dense<7> : tensor<30xi32>
  %divisor = arith.maxsi %y, %one : tensor<30xi32>
  %quotient = arith.floordivsi %x, %divisor : tensor<30xi32>
  %remainder = arith.remsi %x, %seven : tensor<30xi32>
  return %quotient, %remainder : tensor<30xi32>, tensor<30xi32>
}
