// Vector code that takes the tile route, aligned or not, against the CPU.
// DEFINE: %{check} = raddle run %s --check --entry
// RUN: %{check} square --input random:37x53
// RUN: %{check} square --input random:0x9
// RUN: %{check} square --input random:62x60
// RUN: %{check} axpy --input random:1013 --input random:1013
// RUN: %{check} turn --input random:21x14
// RUN: %{check} turn --input random:32x24
// RUN: %{check} center --input random:19x8x64
// RUN: %{check} shift --input random
// RUN: %{check} total --input random:1013

// Under a rectangular mask every access moves 16 bytes, and no warp parts.
// DEFINE: %{wide} = %python %S/Inputs/wide_accesses.py %t.json
// RUN: %{check} square --input random:62x60 --device sim --stats %t.json && %{wide} 0
// RUN: %{check} total --input random:1024 --device sim --stats %t.json && %{wide} 0
// A mask that ends inside one thread's 16 bytes costs one branch at each access.
// RUN: %{check} axpy --input random:1013 --input random:1013 --device sim --stats %t.json
// RUN: %{wide} 3

func.func @square(%x: tensor<?x?xf32>) -> tensor<?x?xf32> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %zero = arith.constant 0.0 : f32
  %m = tensor.dim %x, %c0 : tensor<?x?xf32>
  %n = tensor.dim %x, %c1 : tensor<?x?xf32>
  %e = tensor.empty(%m, %n) : tensor<?x?xf32>
  %y = scf.forall (%i, %j) = (0, 0) to (%m, %n) step (4, 8) shared_outs(%all = %e) -> tensor<?x?xf32> {
    %rows = affine.min affine_map<(i)[m] -> (4, m - i)>(%i)[%m]
    %cols = affine.min affine_map<(j)[n] -> (8, n - j)>(%j)[%n]
    %dst = tensor.extract_slice %all[%i, %j] [%rows, %cols] [1, 1] : tensor<?x?xf32> to tensor<?x?xf32>
    %mask = vector.create_mask %rows, %cols : vector<4x8xi1>
    %v = vector.mask %mask {
      vector.transfer_read %x[%i, %j], %zero {in_bounds = [true, true]} : tensor<?x?xf32>, vector<4x8xf32>
    } : vector<4x8xi1> -> vector<4x8xf32>
    %r = arith.mulf %v, %v : vector<4x8xf32>
    %tile = vector.mask %mask {
      vector.transfer_write %r, %dst[%c0, %c0] {in_bounds = [true, true]} : vector<4x8xf32>, tensor<?x?xf32>
    } : vector<4x8xi1> -> tensor<?x?xf32>
    scf.forall.in_parallel {
      tensor.parallel_insert_slice %tile into %all[%i, %j] [%rows, %cols] [1, 1]
          : tensor<?x?xf32> into tensor<?x?xf32>
    }
  }
  return %y : tensor<?x?xf32>
}

// In place, by a loop that is proved parallel, with a size that is no power of 2.
func.func @axpy(%x: tensor<?xi16>, %y: tensor<?xi32>) -> tensor<?xi32> {
  %c0 = arith.constant 0 : index
  %c24 = arith.constant 24 : index
  %half = arith.constant 0 : i16
  %word = arith.constant 0 : i32
  %n = tensor.dim %x, %c0 : tensor<?xi16>
  %z = scf.for %i = %c0 to %n step %c24 iter_args(%t = %y) -> tensor<?xi32> {
    %a = vector.transfer_read %x[%i], %half : tensor<?xi16>, vector<24xi16>
    %b = vector.transfer_read %t[%i], %word : tensor<?xi32>, vector<24xi32>
    %wide = arith.extsi %a : vector<24xi16> to vector<24xi32>
    %sum = arith.addi %wide, %b : vector<24xi32>
    %next = vector.transfer_write %sum, %t[%i] : vector<24xi32>, tensor<?xi32>
    scf.yield %next : tensor<?xi32>
  }
  return %z : tensor<?xi32>
}

func.func @turn(%x: tensor<?x?xf16>) -> tensor<?x?xf16> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c8 = arith.constant 8 : index
  %c16 = arith.constant 16 : index
  %zero = arith.constant 0.0 : f16
  %m = tensor.dim %x, %c0 : tensor<?x?xf16>
  %n = tensor.dim %x, %c1 : tensor<?x?xf16>
  %e = tensor.empty(%n, %m) : tensor<?x?xf16>
  %y = scf.for %i = %c0 to %m step %c16 iter_args(%outer = %e) -> tensor<?x?xf16> {
    %done = scf.for %j = %c0 to %n step %c8 iter_args(%t = %outer) -> tensor<?x?xf16> {
      %rows = arith.subi %m, %i : index
      %cols = arith.subi %n, %j : index
      %mask = vector.create_mask %rows, %cols : vector<16x8xi1>
      %v = vector.transfer_read %x[%i, %j], %zero, %mask
          {in_bounds = [true, true], permutation_map = affine_map<(i, j) -> (j, i)>}
          : tensor<?x?xf16>, vector<8x16xf16>
      %next = vector.transfer_write %v, %t[%j, %i] : vector<8x16xf16>, tensor<?x?xf16>
      scf.yield %next : tensor<?x?xf16>
    }
    scf.yield %done : tensor<?x?xf16>
  }
  return %y : tensor<?x?xf16>
}

// Reductions along each axis and along both, and their broadcasts.
func.func @center(%x: tensor<?x8x64xi32>) -> (tensor<?x8x64xi32>, tensor<?xi32>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %zero = arith.constant 0 : i32
  %low = arith.constant dense<-1000> : vector<8xi32>
  %ones = arith.constant dense<1> : vector<64xi32>
  %n = tensor.dim %x, %c0 : tensor<?x8x64xi32>
  %e = tensor.empty(%n) : tensor<?xi32>
  %y:2 = scf.for %i = %c0 to %n step %c1 iter_args(%t = %x, %sums = %e)
      -> (tensor<?x8x64xi32>, tensor<?xi32>) {
    %v = vector.transfer_read %t[%i, %c0, %c0], %zero : tensor<?x8x64xi32>, vector<8x64xi32>
    %tops = vector.multi_reduction <maxsi>, %v, %low [1] : vector<8x64xi32> to vector<8xi32>
    %down = vector.multi_reduction <add>, %v, %ones [0] : vector<8x64xi32> to vector<64xi32>
    %first = tensor.extract %t[%i, %c1, %c1] : tensor<?x8x64xi32>
    %sum = vector.multi_reduction <add>, %v, %first [0, 1] : vector<8x64xi32> to i32
    %column = vector.shape_cast %tops : vector<8xi32> to vector<8x1xi32>
    %a = vector.broadcast %column : vector<8x1xi32> to vector<8x64xi32>
    %b = vector.broadcast %down : vector<64xi32> to vector<8x64xi32>
    %less = arith.subi %v, %a : vector<8x64xi32>
    %more = arith.addi %less, %b : vector<8x64xi32>
    %next = vector.transfer_write %more, %t[%i, %c0, %c0] : vector<8x64xi32>, tensor<?x8x64xi32>
    %noted = tensor.insert %sum into %sums[%i] : tensor<?xi32>
    scf.yield %next, %noted : tensor<?x8x64xi32>, tensor<?xi32>
  }
  return %y#0, %y#1 : tensor<?x8x64xi32>, tensor<?xi32>
}

// Threads read what threads of other warps write, before and after.
func.func @shift(%x: tensor<2048xi32>) -> tensor<2048xi32> {
  %c0 = arith.constant 0 : index
  %c301 = arith.constant 301 : index
  %c700 = arith.constant 700 : index
  %zero = arith.constant 0 : i32
  %a = vector.transfer_read %x[%c0], %zero : tensor<2048xi32>, vector<1024xi32>
  %once = vector.transfer_write %a, %x[%c301] : vector<1024xi32>, tensor<2048xi32>
  %b = vector.transfer_read %once[%c700], %zero : tensor<2048xi32>, vector<1024xi32>
  %twice = vector.transfer_write %b, %once[%c0] : vector<1024xi32>, tensor<2048xi32>
  return %twice : tensor<2048xi32>
}

// The loop carries a sum, so its trips run in order, each on all threads.
func.func @total(%x: tensor<?xi32>) -> (tensor<?xi32>, i32) {
  %c0 = arith.constant 0 : index
  %c128 = arith.constant 128 : index
  %zero = arith.constant 0 : i32
  %one = arith.constant 1 : i32
  %n = tensor.dim %x, %c0 : tensor<?xi32>
  %y, %total = scf.for %i = %c0 to %n step %c128 iter_args(%t = %x, %sum = %zero) -> (tensor<?xi32>, i32) {
    %left = arith.subi %n, %i : index
    %mask = vector.create_mask %left : vector<128xi1>
    %v = vector.mask %mask {
      vector.transfer_read %t[%i], %one {in_bounds = [true]} : tensor<?xi32>, vector<128xi32>
    } : vector<128xi1> -> vector<128xi32>
    %sofar = vector.broadcast %sum : i32 to vector<128xi32>
    %w = arith.addi %v, %sofar : vector<128xi32>
    %next = vector.mask %mask {
      vector.transfer_write %w, %t[%i] {in_bounds = [true]} : vector<128xi32>, tensor<?xi32>
    } : vector<128xi1> -> tensor<?xi32>
    %more = vector.mask %mask { vector.reduction <add>, %v, %sum : vector<128xi32> into i32 } : vector<128xi1> -> i32
    scf.yield %next, %more : tensor<?xi32>, i32
  }
  return %y, %total : tensor<?xi32>, i32
}
