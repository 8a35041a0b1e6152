#all = affine_map<(i, j) -> (i, j)>
#row = affine_map<(i, j) -> (i)>
func.func @argmax(%x: tensor<5x17xf32>) -> tensor<5xi32> {
  %start_value = arith.constant 0xFF800000 : f32
  %start_place = arith.constant 0 : i32
  %values = tensor.empty() : tensor<5xf32>
  %places = tensor.empty() : tensor<5xi32>
  %lowest = linalg.fill ins(%start_value : f32) outs(%values : tensor<5xf32>) -> tensor<5xf32>
  %first = linalg.fill ins(%start_place : i32) outs(%places : tensor<5xi32>) -> tensor<5xi32>
  %out:2 = linalg.generic {indexing_maps = [#all, #row, #row], iterator_types = ["parallel", "reduction"]}
      ins(%x : tensor<5x17xf32>) outs(%lowest, %first : tensor<5xf32>, tensor<5xi32>) {
  ^bb0(%v: f32, %best: f32, %at: i32):
    %j = linalg.index 1 : index
    %here = arith.index_cast %j : index to i32
    %better = arith.cmpf ogt, %v, %best : f32
    %value = arith.select %better, %v, %best : f32
    %place = arith.select %better, %here, %at : i32
    linalg.yield %value, %place : f32, i32
  } -> (tensor<5xf32>, tensor<5xi32>)
  return %out#1 : tensor<5xi32>
}
