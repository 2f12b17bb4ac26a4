// RUN: raddle-opt %s --raddle-pipeline-loads | FileCheck %s

#shared = #gpu.address_space<workgroup>
#global = #gpu.address_space<global>
!flat = memref<?xf16, #global>
!tile = vector<64x64xf16>
!staged = memref<64x64xf16, #shared>
!acc = vector<64x64xf32>

// CHECK-LABEL: @copies(
// CHECK: memref.alloc() : memref<3x64x64xf16
// CHECK: scf.for %{{.*}} = %c0 to %c2
// CHECK: raddle.copy_tile {{.*}} along 1 by 8
// CHECK-NEXT: nvvm.cp.async.commit.group
// CHECK: scf.for
// CHECK: nvvm.cp.async.wait.group 1
// CHECK-NEXT: gpu.barrier
// CHECK: raddle.mma
// CHECK: raddle.copy_tile
// CHECK: scf.yield
// CHECK: nvvm.cp.async.wait.group 0
func.func @copies(%a: !flat, %n: index) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %zeros = arith.constant dense<0.0> : !acc
  scf.forall (%block) in (%n) {
    %r = scf.for %k = %c0 to %n step %c1 iter_args(%acc = %zeros) -> !acc {
      %steps = vector.step : vector<64xindex>
      %start = vector.broadcast %k : index to vector<64xindex>
      %row = arith.addi %steps, %start : vector<64xindex>
      %places = vector.broadcast %row : vector<64xindex> to vector<64x64xindex>
      %all = arith.constant dense<true> : vector<64x64xi1>
      %fill = ub.poison : !tile
      %loaded = vector.gather %a[%c0] [%places], %all, %fill : !flat, vector<64x64xindex>, vector<64x64xi1>, !tile into !tile
      %tile = raddle.anchor %loaded along 1 by 8 : !tile
      %x = memref.alloc() : !staged
      raddle.write_shared %tile, %x {buffers = 3} : !tile, !staged
      %unused = ub.poison : f16
      %held = vector.transfer_read %x[%c0, %c0], %unused {in_bounds = [true, true]} : !staged, !tile
      %new = raddle.mma "mma.m16n8k16.f16" %held, %held, %acc : !tile, !tile, !acc
      scf.yield %new : !acc
    }
  } {mapping = [#gpu.block<x>], raddle.schedule = #raddle.schedule<mma, tile = [64, 64, 64], warps = 4>}
  return
}

// A tile that is computed is loaded before the product, and stored after it.
// CHECK-LABEL: @computes(
// CHECK: iter_args
// CHECK: vector.gather
// CHECK: gpu.barrier
// CHECK: raddle.mma
// CHECK: arith.negf
// CHECK: raddle.write_shared
func.func @computes(%a: !flat, %n: index) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %zeros = arith.constant dense<0.0> : !acc
  scf.forall (%block) in (%n) {
    %r = scf.for %k = %c0 to %n step %c1 iter_args(%acc = %zeros) -> !acc {
      %steps = vector.step : vector<64xindex>
      %start = vector.broadcast %k : index to vector<64xindex>
      %row = arith.addi %steps, %start : vector<64xindex>
      %places = vector.broadcast %row : vector<64xindex> to vector<64x64xindex>
      %all = arith.constant dense<true> : vector<64x64xi1>
      %fill = ub.poison : !tile
      %loaded = vector.gather %a[%c0] [%places], %all, %fill : !flat, vector<64x64xindex>, vector<64x64xi1>, !tile into !tile
      %tile = raddle.anchor %loaded along 1 by 8 : !tile
      %negated = arith.negf %tile : !tile
      %x = memref.alloc() : !staged
      raddle.write_shared %negated, %x {buffers = 3} : !tile, !staged
      %unused = ub.poison : f16
      %held = vector.transfer_read %x[%c0, %c0], %unused {in_bounds = [true, true]} : !staged, !tile
      %new = raddle.mma "mma.m16n8k16.f16" %held, %held, %acc : !tile, !tile, !acc
      scf.yield %new : !acc
    }
  } {mapping = [#gpu.block<x>], raddle.schedule = #raddle.schedule<mma, tile = [64, 64, 64], warps = 4>}
  return
}

// What depends on the trip before cannot be fetched ahead.
// CHECK-LABEL: @depends(
// CHECK: memref.alloc() : memref<1x64x64xf16
// CHECK: gpu.barrier
// CHECK: raddle.write_shared
// CHECK-NEXT: gpu.barrier
func.func @depends(%a: !flat, %n: index) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %zeros = arith.constant dense<0.0> : !acc
  scf.forall (%block) in (%n) {
    %r = scf.for %k = %c0 to %n step %c1 iter_args(%acc = %zeros) -> !acc {
      %narrow = arith.truncf %acc : !acc to !tile
      %x = memref.alloc() : !staged
      raddle.write_shared %narrow, %x {buffers = 3} : !tile, !staged
      %unused = ub.poison : f16
      %held = vector.transfer_read %x[%c0, %c0], %unused {in_bounds = [true, true]} : !staged, !tile
      %new = raddle.mma "mma.m16n8k16.f16" %held, %held, %acc : !tile, !tile, !acc
      scf.yield %new : !acc
    }
  } {mapping = [#gpu.block<x>], raddle.schedule = #raddle.schedule<mma, tile = [64, 64, 64], warps = 4>}
  return
}
