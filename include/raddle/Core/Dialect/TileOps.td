// The ops of a block on its tiles, beside those of `vector` and `arith`.

#ifndef RADDLE_CORE_DIALECT_TILEOPS
#define RADDLE_CORE_DIALECT_TILEOPS

include "mlir/Interfaces/ControlFlowInterfaces.td"
include "mlir/Interfaces/ParallelCombiningOpInterface.td"
include "raddle/Core/Dialect/Layout.td"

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
  let hasVerifier = 1;
}

//===----------------------------------------------------------------------===//
// Layouts
//===----------------------------------------------------------------------===//

def Raddle_AnchorOp : Raddle_Op<"anchor", [Pure, AllTypesMatch<["tile", "result"]>]> {
  let summary = "Gives a tile that streams through memory a coalesced layout";
  let description = [{
    Gives its operand. Each thread holds vectors of `width` elements along
    `dim`, and neighbouring threads hold neighbouring vectors.

    ```mlir
    %anchored = raddle.anchor %tile along 1 by 4 : vector<32x32xf32>
    ```
  }];
  let arguments = (ins Raddle_Tile:$tile, I64Attr:$dim, I64Attr:$width);
  let results = (outs Raddle_Tile:$result);
  let assemblyFormat = "$tile `along` $dim `by` $width attr-dict `:` type($tile)";
  let hasVerifier = 1;
}

def Raddle_ConvertLayoutOp : Raddle_Op<"convert_layout", [
    Pure, AllTypesMatch<["tile", "result"]>]> {
  let summary = "Moves a tile's elements to other registers and threads";
  let description = [{
    It costs nothing where each thread keeps its elements, and else a trip
    through shared memory. One that is written by hand anchors both layouts.

    ```mlir
    %columns = raddle.convert_layout %rows : vector<32x32xf32>
        from #layout to #layout1
    ```
  }];
  let arguments = (ins Raddle_Tile:$tile, Raddle_LayoutAttr:$from, Raddle_LayoutAttr:$to);
  let results = (outs Raddle_Tile:$result);
  let assemblyFormat = [{
    $tile attr-dict `:` type($tile) `from` qualified($from) `to` qualified($to)
  }];
  let hasVerifier = 1;
}

def Raddle_RepeatOp : Raddle_Op<"repeat", [Pure, SameOperandsAndResultElementType]> {
  let summary = "Gives each element a power of two of neighbouring places";
  let description = [{
    So a word of packed weights meets each of the places that it holds.

    ```mlir
    %words = raddle.repeat %packed : vector<64x16xi32> to vector<64x128xi32>
    ```
  }];
  let arguments = (ins Raddle_Tile:$tile);
  let results = (outs Raddle_Tile:$result);
  let assemblyFormat = "$tile attr-dict `:` type($tile) `to` type($result)";
  let hasVerifier = 1;
}

//===----------------------------------------------------------------------===//
// Arithmetic between threads
//===----------------------------------------------------------------------===//

def Raddle_MmaOp : Raddle_Op<"mma", [
    AllTypesMatch<["acc", "result"]>, Raddle_Bufferizable,
    DeclareOpInterfaceMethods<MemoryEffectsOpInterface>]> {
  let summary = "`acc + lhs * rhs` on tensor cores";
  let description = [{
    `instruction` is a name from the table of chips. An asynchronous one reads
    `rhs`, and `lhs` if that is no vector, from shared memory. It only starts,
    as one group, and until a `raddle.wait` its result may feed nothing but
    another's `acc`. With `rhs_transposed`, its shared tile is N x K.

    In the code of one thread the vectors have rank 1. They are the thread's
    registers of its warp's tiles, which are one step deep.

    ```mlir
    %new = raddle.mma "mma.m16n8k16.f16" %a, %b, %acc
        : vector<64x16xf16>, vector<16x64xf16>, vector<64x64xf32>
    ```
  }];
  let arguments = (ins
    StrAttr:$instruction_name,
    AnyTypeOf<[Raddle_Tile, Raddle_SharedTile]>:$lhs,
    AnyTypeOf<[Raddle_Tile, Raddle_SharedTile]>:$rhs, Raddle_Tile:$acc,
    UnitAttr:$lhs_unsigned, UnitAttr:$rhs_unsigned, UnitAttr:$rhs_transposed);
  let results = (outs Raddle_Tile:$result);
  let assemblyFormat = [{
    $instruction_name $lhs `,` $rhs `,` $acc attr-dict
    `:` type($lhs) `,` type($rhs) `,` type($acc)
  }];
  let extraClassDeclaration = [{
    const MmaInstruction &getInstruction();
    /// M, N and K.
    std::array<int64_t, 3> getSizes();
  }];
  let hasVerifier = 1;
}

def Raddle_SumPartsOp : Raddle_Op<"sum_parts", [MemoryEffects<[MemWrite]>]> {
  let summary = "Adds up the accumulators of a cluster's blocks, in their order";
  let description = [{
    Each block gets the sums of slice number `share` of the columns. All of them
    must come here, and only once.

    ```mlir
    %sums = raddle.sum_parts %acc share %rank
        : vector<128x128xf32> -> vector<128x32xf32>
    ```
  }];
  let arguments = (ins Variadic<Raddle_Matrix>:$tiles, Index:$share);
  let results = (outs Variadic<Raddle_Matrix>:$sums);
  let assemblyFormat = [{
    $tiles `share` $share attr-dict `:` type($tiles) `->` type($sums)
  }];
  let hasVerifier = 1;
}

def Raddle_ReduceOp : Raddle_Op<"reduce", [
    Pure, IsolatedFromAbove, SameOperandsShape]> {
  let summary = "Folds a tuple of tiles along some dimensions, in any order";
  let description = [{
    The region combines two tuples of elements, and must be associative and
    commutative. The results keep the folded dimensions, with size 1.

    ```mlir
    %max, %at = raddle.reduce %values, %places along [1]
        : vector<4x128xf32>, vector<4x128xi32>
        -> vector<4x1xf32>, vector<4x1xi32> {
    ^bb0(%x: f32, %i: i32, %y: f32, %j: i32):
      ...
      raddle.yield %greater, %its_place : f32, i32
    }
    ```
  }];
  let arguments = (ins Variadic<Raddle_Tile>:$tiles, DenseI64ArrayAttr:$dims);
  let results = (outs Variadic<Raddle_Tile>:$folded);
  let regions = (region SizedRegion<1>:$combiner);
  let assemblyFormat = [{
    $tiles `along` $dims attr-dict `:` type($tiles) `->` type($folded) $combiner
  }];
  let builders = [OpBuilder<(ins "Value":$tile, "ArrayRef<int64_t>":$dims,
                                 "vector::CombiningKind":$kind)>];
  let hasRegionVerifier = 1;
}

def Raddle_YieldOp : Raddle_Op<"yield", [
    Pure, Terminator, HasParent<"ReduceOp">]> {
  let summary = "Gives the tuple that a reduction's region has combined";
  let description = [{
    ```mlir
    raddle.yield %sum : f32
    ```
  }];
  let arguments = (ins Variadic<AnyType>:$values);
  let assemblyFormat = "$values attr-dict `:` type($values)";
  let hasVerifier = 1;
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
  let hasVerifier = 1;
}

def Raddle_PrefetchOp : Raddle_Op<"prefetch", [
    AllShapesMatch<["positions", "mask"]>, Raddle_Bufferizable,
    DeclareOpInterfaceMethods<MemoryEffectsOpInterface>]> {
  let summary = "Asks L2 for the lines that hold `source[positions]`";
  let description = [{
    ```mlir
    raddle.prefetch %residual[%positions], %mask
        : tensor<?xf16>, vector<128x4xindex>, vector<128x4xi1>
    ```
  }];
  let arguments = (ins
    AnyTypeOf<[1DTensorOf<[AnyType]>, MemRefRankOf<[AnyType], [1]>]>:$source,
    VectorOfNonZeroRankOf<[Index]>:$positions,
    VectorOfNonZeroRankOf<[I1]>:$mask);
  let assemblyFormat = [{
    $source `[` $positions `]` `,` $mask attr-dict
    `:` type($source) `,` type($positions) `,` type($mask)
  }];
}

//===----------------------------------------------------------------------===//
// Shared memory. `vector.transfer_read` reads it.
//===----------------------------------------------------------------------===//

def Raddle_WriteSharedOp : Raddle_Op<"write_shared", [Raddle_Bufferizable]> {
  let summary = "Stages a tile in workgroup memory";
  let description = [{
    Unlike a `vector.transfer_write`, it is never folded into its readers. In a
    loop the tile may take turns in several `buffers`, so that it is fetched
    ahead. Asynchronous products find the dimension `inner` contiguous.

    ```mlir
    %staged = raddle.write_shared %tile, %empty {buffers = 3}
        : vector<64x32xf16>, tensor<64x32xf16, #gpu.address_space<workgroup>>
        -> tensor<64x32xf16, #gpu.address_space<workgroup>>
    ```
  }];
  let arguments = (ins
    Raddle_Matrix:$tile, Arg<Raddle_SharedTile, "", [MemWrite]>:$dest,
    DefaultValuedAttr<ConfinedAttr<I64Attr, [IntPositive]>, "1">:$buffers,
    DefaultValuedAttr<ConfinedAttr<I64Attr, [IntNonNegative, IntMaxValue<1>]>, "1">:$inner);
  let results = (outs Optional<AnyRankedTensor>:$result);
  let assemblyFormat = [{
    $tile `,` $dest attr-dict `:` type($tile) `,` type($dest) (`->` type($result)^)?
  }];
  let hasVerifier = 1;
}

def Raddle_SlotOp : Raddle_Op<"slot", [Pure]> {
  let summary = "One tile of a multi-buffer";
  let description = [{
    ```mlir
    %tile = raddle.slot %buffers[%number]
        : memref<3x64x32xf16, #gpu.address_space<workgroup>>
        -> memref<64x32xf16, #gpu.address_space<workgroup>>
    ```
  }];
  let arguments = (ins MemRefRankOf<[AnyType], [3]>:$buffers, Index:$number);
  let results = (outs MemRefRankOf<[AnyType], [2]>:$tile);
  let assemblyFormat = [{
    $buffers `[` $number `]` attr-dict `:` type($buffers) `->` type($tile)
  }];
  let builders = [OpBuilder<(ins "Value":$buffers, "Value":$number)>];
  let hasVerifier = 1;
}

def Raddle_CopyTileOp : Raddle_Op<"copy_tile"> {
  let summary = "Starts a gather from global into workgroup memory";
  let description = [{
    Copies `source[positions]`, with zeros where `mask` is false. It is
    coalesced as an anchor is. The data has arrived after
    `nvvm.cp.async.commit.group` and a matching `nvvm.cp.async.wait.group`.

    ```mlir
    raddle.copy_tile %a[%positions], %mask along 1 by 8 into %tile
        : memref<?xf16, #gpu.address_space<global>>, vector<64x32xindex>,
          vector<64x32xi1>, memref<64x32xf16, #gpu.address_space<workgroup>>
    ```
  }];
  let arguments = (ins
    Arg<MemRefRankOf<[AnyType], [1]>, "", [MemRead]>:$source,
    VectorOfNonZeroRankOf<[Index]>:$positions,
    VectorOfNonZeroRankOf<[I1]>:$mask, I64Attr:$dim, I64Attr:$width,
    Arg<AnyMemRef, "", [MemWrite]>:$dest);
  let assemblyFormat = [{
    $source `[` $positions `]` `,` $mask `along` $dim `by` $width `into` $dest
    attr-dict `:` type($source) `,` type($positions) `,` type($mask) `,` type($dest)
  }];
  let hasVerifier = 1;
}

#endif // RADDLE_CORE_DIALECT_TILEOPS
