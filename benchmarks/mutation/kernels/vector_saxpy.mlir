func.func @vector_saxpy(%x: memref<29xf32>, %y: memref<29xf32>) {
  %first = arith.constant 0 : index
  %whole = arith.constant 24 : index
  %end = arith.constant 29 : index
  %lanes = arith.constant 8 : index
  %step = arith.constant 1 : index
  %a = arith.constant 1.7 : f32
  %as = vector.broadcast %a : f32 to vector<8xf32>
  scf.for %i = %first to %whole step %lanes {
    %xs = vector.load %x[%i] : memref<29xf32>, vector<8xf32>
    %ys = vector.load %y[%i] : memref<29xf32>, vector<8xf32>
    %sums = vector.fma %as, %xs, %ys : vector<8xf32>
    vector.store %sums, %y[%i] : memref<29xf32>, vector<8xf32>
  }
  scf.for %i = %whole to %end step %step {
    %u = memref.load %x[%i] : memref<29xf32>
    %v = memref.load %y[%i] : memref<29xf32>
    %product = arith.mulf %a, %u : f32
    %sum = arith.addf %product, %v : f32
    memref.store %sum, %y[%i] : memref<29xf32>
  }
  return
}
