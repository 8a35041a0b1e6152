#a = affine_map<(i, j, k) -> (i, k)>
#b = affine_map<(i, j, k) -> (k, j)>
#c = affine_map<(i, j, k) -> (i, j)>
func.func @matmul_i8(%a: tensor<6x20xi8>, %b: tensor<20x6xi8>) -> tensor<6x6xi32> {
  %start = arith.constant 0 : i32
  %zero_point = arith.constant 128 : i32
  %empty = tensor.empty() : tensor<6x6xi32>
  %zeros = linalg.fill ins(%start : i32) outs(%empty : tensor<6x6xi32>) -> tensor<6x6xi32>
  %c = linalg.generic {indexing_maps = [#a, #b, #c], iterator_types = ["parallel", "parallel", "reduction"]}
      ins(%a, %b : tensor<6x20xi8>, tensor<20x6xi8>) outs(%zeros : tensor<6x6xi32>) {
  ^bb0(%x: i8, %y: i8, %sum: i32):
    %left = arith.extui %x : i8 to i32
    %right = arith.extsi %y : i8 to i32
    %centred = arith.subi %left, %zero_point : i32
    %product = arith.muli %centred, %right : i32
    %next = arith.addi %sum, %product : i32
    linalg.yield %next : i32
  } -> tensor<6x6xi32>
  return %c : tensor<6x6xi32>
}
