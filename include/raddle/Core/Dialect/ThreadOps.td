// The ops of one thread. An access is one predicated instruction on 1, 2, 4, 8
// or 16 bytes, aligned to its size. `offset` is in bytes and becomes the
// instruction's immediate.

#ifndef RADDLE_CORE_DIALECT_THREADOPS
#define RADDLE_CORE_DIALECT_THREADOPS

include "raddle/Core/Dialect/Base.td"

def Raddle_Words : AnyTypeOf<[I8, I16, I32, FixedVectorOfRankAndType<[1], [I32]>]>;

def Raddle_LoadOp : Raddle_Op<"load", [AllTypesMatch<["fill", "result"]>]> {
  let summary = "A predicated load from global memory";
  let description = [{
    Gives `fill` where `condition` is false. `read_only` promises that the
    kernel never writes the memory.

    ```mlir
    %words = raddle.load %pointer + 512 if %inside else %zeros {read_only}
        : vector<4xi32>
    ```
  }];
  let arguments = (ins
    Arg<LLVM_PointerInAddressSpace<1>, "", [MemRead]>:$pointer, I64Attr:$offset,
    I1:$condition, Raddle_Words:$fill, UnitAttr:$read_only);
  let results = (outs Raddle_Words:$result);
  let assemblyFormat = [{
    $pointer `+` $offset `if` $condition `else` $fill attr-dict `:` type($result)
  }];
  let hasVerifier = 1;
}

def Raddle_StoreOp : Raddle_Op<"store"> {
  let summary = "A predicated store to global memory";
  let description = [{
    ```mlir
    raddle.store %words, %pointer + 512 if %inside : vector<4xi32>
    ```
  }];
  let arguments = (ins
    Raddle_Words:$value, Arg<LLVM_PointerInAddressSpace<1>, "", [MemWrite]>:$pointer,
    I64Attr:$offset, I1:$condition);
  let assemblyFormat = [{
    $value `,` $pointer `+` $offset `if` $condition attr-dict `:` type($value)
  }];
  let hasVerifier = 1;
}

def Raddle_CopyAsyncOp : Raddle_Op<"copy_async"> {
  let summary = "A cp.async that writes zeros where its condition is false";
  let description = [{
    ```mlir
    raddle.copy_async 16 bytes from %global + 0 to %shared + 2048 if %inside
    ```
  }];
  let arguments = (ins
    I64Attr:$bytes,
    Arg<LLVM_PointerInAddressSpace<1>, "", [MemRead]>:$source, I64Attr:$source_offset,
    Arg<LLVM_PointerInAddressSpace<3>, "", [MemWrite]>:$dest, I64Attr:$dest_offset,
    I1:$condition);
  let assemblyFormat = [{
    $bytes `bytes` `from` $source `+` $source_offset `to` $dest `+` $dest_offset
    `if` $condition attr-dict
  }];
  let hasVerifier = 1;
}

def Raddle_SharedVariableOp : Raddle_Op<"shared_variable"> {
  let summary = "A static variable of its own in shared memory";
  let description = [{
    ```mlir
    %tile = raddle.shared_variable 256 alignment 16
    ```
  }];
  let arguments = (ins ConfinedAttr<I64Attr, [IntPositive]>:$bytes,
                       ConfinedAttr<I64Attr, [IntPowerOf2]>:$alignment);
  let results = (outs Res<LLVM_PointerInAddressSpace<3>, "", [MemAlloc]>:$result);
  let assemblyFormat = "$bytes `alignment` $alignment attr-dict";
}

def Raddle_SharedBaseOp : Raddle_Op<"shared_base", [Pure]> {
  let summary = "The start of the launch's dynamic shared memory";
  let description = [{
    It is aligned to 1024 bytes. Upstream's `gpu.dynamic_shared_memory` declares
    one static byte instead of the dynamic window.

    ```mlir
    %shared = raddle.shared_base
    ```
  }];
  let results = (outs LLVM_PointerInAddressSpace<3>:$result);
  let assemblyFormat = "attr-dict";
  let hasVerifier = 1;
}

def Raddle_FailureRecordOp : Raddle_Op<"failure_record", [Pure]> {
  let summary = "Where a kernel records the first of its checks that fails";
  let description = [{
    A host op. `record` points to two words that start as zero: the number of
    the check that failed, and a lock for the kernels' own use. `first` is the
    number of the first of these checks, and the others follow it.

    ```mlir
    %record, %first = raddle.failure_record
        ["integer division by zero"] at [loc("model.mlir":7:8)]
    ```
  }];
  let arguments = (ins StrArrayAttr:$messages, LocationArrayAttr:$places);
  let results = (outs LLVM_PointerInAddressSpace<1>:$record, I32:$first);
  let assemblyFormat = "$messages `at` $places attr-dict";
  let hasVerifier = 1;
}

#endif // RADDLE_CORE_DIALECT_THREADOPS
