func.func @stencil(%grid: memref<10x10xf32>, %out: memref<10x10xf32>) {
  %quarter = arith.constant 0.25 : f32
  affine.for %i = 1 to 9 {
    affine.for %j = 1 to 9 {
      %north = affine.load %grid[%i - 1, %j] : memref<10x10xf32>
      %south = affine.load %grid[%i + 1, %j] : memref<10x10xf32>
      %west = affine.load %grid[%i, %j - 1] : memref<10x10xf32>
      %east = affine.load %grid[%i, %j + 1] : memref<10x10xf32>
      %column = arith.addf %north, %south : f32
      %row = arith.addf %west, %east : f32
      %sum = arith.addf %column, %row : f32
      %mean = arith.mulf %sum, %quarter : f32
      affine.store %mean, %out[%i, %j] : memref<10x10xf32>
    }
  }
  return
}
