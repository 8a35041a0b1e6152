func.func @vector_absmax(%x: memref<4x13xf32>, %out: memref<4xf32>) {
  %first = arith.constant 0 : index
  %padding = arith.constant 0.0 : f32
  affine.for %i = 0 to 4 {
    %row = vector.transfer_read %x[%i, %first], %padding : memref<4x13xf32>, vector<16xf32>
    %sizes = math.absf %row : vector<16xf32>
    %largest = vector.reduction <maximumf>, %sizes : vector<16xf32> into f32
    affine.store %largest, %out[%i] : memref<4xf32>
  }
  return
}
