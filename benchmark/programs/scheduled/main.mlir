// Prints a weighted sum of the result of one call, and then the seconds of further calls.
func.func private @rtclock() -> f64

func.func @main() {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %size = arith.constant $size : index
  %calls = arith.constant $calls : index
  %zero = arith.constant 0.0 : f32
  %a = gpu.alloc host_shared () : !a
  %b = gpu.alloc host_shared () : !b
  %c = gpu.alloc host_shared () : !c
  scf.for %i = %c0 to %size step %c1 {
    scf.for %j = %c0 to %size step %c1 {
      %u = affine.apply affine_map<(i, j) -> ((i + j * 2) mod 5)>(%i, %j)
      %v = affine.apply affine_map<(i, j) -> ((i * 3 + j) mod 7)>(%i, %j)
      %u32 = arith.index_cast %u : index to i32
      %v32 = arith.index_cast %v : index to i32
      %x = arith.sitofp %u32 : i32 to $type
      %y = arith.sitofp %v32 : i32 to $type
      memref.store %x, %a[%i, %j] : !a
      memref.store %y, %b[%i, %j] : !b
      memref.store %zero, %c[%i, %j] : !c
    }
  }
  call @kernel(%a, %b, %c) : (!a, !b, !c) -> ()
  %none = arith.constant 0 : i64
  %total = scf.for %i = %c0 to %size step %c1 iter_args(%above = %none) -> i64 {
    %row = scf.for %j = %c0 to %size step %c1 iter_args(%sum = %above) -> i64 {
      %element = memref.load %c[%i, %j] : !c
      %whole = arith.fptosi %element : f32 to i64
      %w = affine.apply affine_map<(i, j) -> ((i * 5 + j) mod 11 + 1)>(%i, %j)
      %weight = arith.index_cast %w : index to i64
      %term = arith.muli %whole, %weight : i64
      %next = arith.addi %sum, %term : i64
      scf.yield %next : i64
    }
    scf.yield %row : i64
  }
  vector.print %total : i64
  scf.for %call = %c0 to %calls step %c1 {
    %start = func.call @rtclock() : () -> f64
    func.call @kernel(%a, %b, %c) : (!a, !b, !c) -> ()
    %end = func.call @rtclock() : () -> f64
    %seconds = arith.subf %end, %start : f64
    vector.print %seconds : f64
  }
  return
}
