func.func @average_pool(%x: memref<4x21xf32>, %out: memref<4x10xf32>) {
  %start = arith.constant 0.0 : f32
  %count = arith.constant 3.0 : f32
  affine.for %c = 0 to 4 {
    affine.for %i = 0 to 10 {
      %total = affine.for %k = 0 to 3 iter_args(%sum = %start) -> f32 {
        %v = affine.load %x[%c, %i * 2 + %k] : memref<4x21xf32>
        %next = arith.addf %sum, %v : f32
        affine.yield %next : f32
      }
      %mean = arith.divf %total, %count : f32
      affine.store %mean, %out[%c, %i] : memref<4x10xf32>
    }
  }
  return
}
