func.func @scatter_add(%places: memref<25xi32>, %updates: memref<25xf32>, %table: memref<200xf32>) {
  %first = arith.constant 0 : index
  %end = arith.constant 25 : index
  %step = arith.constant 1 : index
  %size = arith.constant 200 : i32
  scf.for %i = %first to %end step %step {
    %place = memref.load %places[%i] : memref<25xi32>
    %inside = arith.cmpi ult, %place, %size : i32
    scf.if %inside {
      %at = arith.index_cast %place : i32 to index
      %update = memref.load %updates[%i] : memref<25xf32>
      %old = memref.load %table[%at] : memref<200xf32>
      %new = arith.addf %old, %update : f32
      memref.store %new, %table[%at] : memref<200xf32>
    }
  }
  return
}
