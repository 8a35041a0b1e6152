func.func @transpose_relu(%x: memref<12x12xf32>, %out: memref<12x12xf32>) {
  %zero = arith.constant 0.0 : f32
  %turned = memref.alloca() : memref<12x12xf32>
  affine.for %i = 0 to 12 {
    affine.for %j = 0 to 12 {
      %v = affine.load %x[%j, %i] : memref<12x12xf32>
      affine.store %v, %turned[%i, %j] : memref<12x12xf32>
    }
  }
  affine.for %i = 0 to 12 {
    affine.for %j = 0 to 12 {
      %v = affine.load %turned[%i, %j] : memref<12x12xf32>
      %y = arith.maximumf %v, %zero : f32
      affine.store %y, %out[%i, %j] : memref<12x12xf32>
    }
  }
  return
}
