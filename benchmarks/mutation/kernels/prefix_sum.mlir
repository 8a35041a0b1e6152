func.func @prefix_sum(%x: memref<37xf32>, %out: memref<37xf32>) {
  %first = arith.constant 0 : index
  %end = arith.constant 37 : index
  %step = arith.constant 1 : index
  %start = arith.constant 0.0 : f32
  %total = scf.for %i = %first to %end step %step iter_args(%sum = %start) -> f32 {
    %v = memref.load %x[%i] : memref<37xf32>
    %next = arith.addf %sum, %v : f32
    memref.store %next, %out[%i] : memref<37xf32>
    scf.yield %next : f32
  }
  return
}
