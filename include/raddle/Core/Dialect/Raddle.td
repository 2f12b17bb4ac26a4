#ifndef RADDLE_DIALECT
#define RADDLE_DIALECT

include "mlir/Dialect/Bufferization/IR/BufferizableOpInterface.td"
include "mlir/Dialect/LLVMIR/LLVMOpBase.td"
include "mlir/IR/EnumAttr.td"
include "mlir/Interfaces/ParallelCombiningOpInterface.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

def Raddle_Dialect : Dialect {
  let name = "raddle";
  let cppNamespace = "::mlir::raddle";
  let summary = "What Raddle's stages need to say and upstream cannot";
  let useDefaultAttributePrinterParser = 1;
  let hasOperationAttrVerify = 1;
  let dependentDialects = ["::mlir::LLVM::LLVMDialect"];
}

//===----------------------------------------------------------------------===//
// Schedules
//===----------------------------------------------------------------------===//

def Raddle_Route : I32EnumAttr<"Route", "how a kernel is built", [
    I32EnumAttrCase<"Plain", 0, "plain">,
    I32EnumAttrCase<"Map", 1, "map">,
    I32EnumAttrCase<"Reduce", 2, "reduce">,
    I32EnumAttrCase<"FMA", 3, "fma">,
    I32EnumAttrCase<"MMA", 4, "mma">,
    I32EnumAttrCase<"WGMMA", 5, "wgmma">]> {
  let cppNamespace = "::mlir::raddle";
  let genSpecializedAttr = 0;
}

def Raddle_ScheduleAttr : AttrDef<Raddle_Dialect, "Schedule"> {
  let mnemonic = "schedule";
  let summary = "Every choice that turns a kernel into blocks of tiles";
  let description = [{
    `tile` is rows and columns for `map` and `reduce`, and M, N and K for a
    contraction. For attention it is queries, the values' head, keys, and the
    keys' head. `warps` counts those that compute; `wgmma` adds four that fetch.
    `stages` is how many buffers each of a contraction's shared tiles has. `split`
    spreads a reduction over about that many blocks. `resident` promises that a
    reduced row fits in one tile. `repack` first copies a contraction's operands
    into rows that suit the route. `index_bits` is the width of position
    arithmetic. The blocks of a `cluster` share the columns' operand.

    ```mlir
    #raddle.schedule<mma, tile = [128, 128, 32], warps = 4, stages = 4>
    ```
  }];
  let parameters = (ins
    EnumParameter<Raddle_Route>:$route,
    ArrayRefParameter<"int64_t">:$tile,
    "int64_t":$warps,
    DefaultValuedParameter<"int64_t", "1">:$stages,
    DefaultValuedParameter<"int64_t", "1">:$split,
    DefaultValuedParameter<"bool", "false">:$resident,
    DefaultValuedParameter<"bool", "false">:$repack,
    DefaultValuedParameter<"int64_t", "32">:$index_bits,
    DefaultValuedParameter<"int64_t", "1">:$cluster);
  let assemblyFormat = [{
    `<` $route `,` `tile` `=` `[` $tile `]` `,`
    struct($warps, $stages, $split, $resident, $repack, $index_bits, $cluster)
    `>`
  }];
  let genVerifyDecl = 1;
  let extraClassDeclaration = [{
    static ScheduleAttr getPlain(MLIRContext *context) {
      return get(context, Route::Plain, {128}, 4, 1, 1, false, false, 64);
    }
    bool isAttention() const { return getTile().size() == 4; }
    /// With the warps that only fetch.
    int64_t getAllWarps() const {
      return getWarps() + (getRoute() == Route::WGMMA ? 4 : 0);
    }
  }];
  let builders = [AttrBuilder<(ins
      "Route":$route, "ArrayRef<int64_t>":$tile, "int64_t":$warps,
      "int64_t":$stages, "int64_t":$split, "bool":$resident, "bool":$repack,
      "int64_t":$index_bits), [{
    return $_get($_ctxt, route, tile, warps, stages, split, resident, repack,
                 index_bits, 1);
  }]>];
}

class Raddle_Op<string mnemonic, list<Trait> traits = []>
    : Op<Raddle_Dialect, mnemonic, traits>;

//===----------------------------------------------------------------------===//
// Ops on tiles
//===----------------------------------------------------------------------===//

def Raddle_MergeWritesOp : Raddle_Op<"merge_writes", [
    AllTypesMatch<["source", "dest"]>,
    DeclareOpInterfaceMethods<ParallelCombiningOpInterface>,
    DeclareOpInterfaceMethods<BufferizableOpInterface,
      ["bufferize", "bufferizesToMemoryRead", "bufferizesToMemoryWrite",
       "getAliasingValues", "mustBufferizeInPlace"]>]> {
  let summary = "Contributes the elements that one scf.forall iteration wrote";
  let description = [{
    Like `tensor.parallel_insert_slice`, for writes that are not a rectangle.
    `source` is the shared output `dest` after this iteration's writes. No two
    iterations may write one element.

    ```mlir
    %written = vector.scatter %out[%c0] [%positions], %mask, %tile : ...
    scf.forall.in_parallel {
      raddle.merge_writes %written into %out : tensor<?xf32>
    }
    ```
  }];
  let arguments = (ins AnyRankedTensor:$source, AnyRankedTensor:$dest);
  let assemblyFormat = "$source `into` $dest attr-dict `:` type($dest)";
}

def Raddle_AnchorOp : Raddle_Op<"anchor", [Pure, AllTypesMatch<["tile", "result"]>]> {
  let summary = "Says how a tile that streams through memory is best laid out";
  let description = [{
    Gives its operand. Threads should hold it in vectors of `width` elements along
    `dim`, and neighbouring threads neighbouring vectors.

    ```mlir
    %anchored = raddle.anchor %tile along 1 by 4 : vector<32x32xf32>
    ```
  }];
  let arguments = (ins AnyVectorOfNonZeroRank:$tile, I64Attr:$dim, I64Attr:$width);
  let results = (outs AnyVectorOfNonZeroRank:$result);
  let assemblyFormat = "$tile `along` $dim `by` $width attr-dict `:` type($tile)";
}

def Raddle_AssertOp : Raddle_Op<"assert", [MemoryEffects<[MemWrite]>]> {
  let summary = "Reports a failure unless every element of a tile is true";
  let description = [{
    Unlike after `cf.assert`, the thread goes on. So what the condition guards
    must be masked with it.

    ```mlir
    raddle.assert %in_range, "token is out of range" : vector<1x512xi1>
    ```
  }];
  let arguments = (ins VectorOfNonZeroRankOf<[I1]>:$condition, StrAttr:$message);
  let assemblyFormat = "$condition `,` $message attr-dict `:` type($condition)";
}

def Raddle_CopyTileOp : Raddle_Op<"copy_tile"> {
  let summary = "Starts a gather from global into workgroup memory";
  let description = [{
    Copies `source[positions]` to the tile `dest[slot]`, with zeros where
    `mask` is false. `positions` has an anchor. The data has arrived after `nvvm.cp.async.commit.group`
    and a matching `nvvm.cp.async.wait.group`.

    ```mlir
    raddle.copy_tile %a[%positions], %mask into %buffer[%slot]
        : memref<?xf16, #gpu.address_space<global>>, vector<64x32xindex>,
          vector<64x32xi1>, memref<4x64x32xf16, #gpu.address_space<workgroup>>
    ```
  }];
  let arguments = (ins
    Arg<AnyMemRef, "", [MemRead]>:$source,
    VectorOfNonZeroRankOf<[Index]>:$positions,
    VectorOfNonZeroRankOf<[I1]>:$mask,
    Arg<AnyMemRef, "", [MemWrite]>:$dest,
    Index:$slot);
  let assemblyFormat = [{
    $source `[` $positions `]` `,` $mask `into` $dest `[` $slot `]` attr-dict
    `:` type($source) `,` type($positions) `,` type($mask) `,` type($dest)
  }];
}

//===----------------------------------------------------------------------===//
// Ops of one thread
//
// Each is one predicated instruction on 1, 2, 4, 8 or 16 bytes, aligned to its
// size. `offset` is in bytes and becomes the instruction's immediate.
//===----------------------------------------------------------------------===//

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
}

include "raddle/Core/Dialect/HopperOps.td"

#endif // RADDLE_DIALECT
