// Tiles that TMA moves, products that finish later, and warp specialisation.

#ifndef RADDLE_CORE_DIALECT_ASYNCOPS
#define RADDLE_CORE_DIALECT_ASYNCOPS

include "raddle/Core/Dialect/Base.td"

//===----------------------------------------------------------------------===//
// Boxes
//
// A box is a tile of a matrix that lies in a flat buffer, `offset` elements in.
// The matrix is one of a tensor of two to five dimensions, which `sizes` and
// `strides` list from the innermost out. The first runs along the matrix's
// lines, number `across` counts them, and the others are batches. The box
// starts at `origin`. The tile's dimension `inner` runs along the lines.
//
// A box that is read may be a convolution's windows instead. The tensor is then
// channels, one to three dimensions of pixels, and images. `windows` has three
// numbers for each of the pixels' dimensions: where the first window starts,
// how many there are, and their step. Each line is one window's pixel at
// `taps`, and the lines go on from `origin` into further rows and images.
//===----------------------------------------------------------------------===//

class Raddle_BoxOp<string mnemonic, list<Trait> traits = []>
    : Raddle_Op<mnemonic, traits> {
  dag box = (ins
    Variadic<Index>:$origin, Index:$offset, Variadic<Index>:$sizes,
    Variadic<Index>:$strides, I64Attr:$across, I64Attr:$inner);
  string boxFormat = [{
    `[` $origin `]` `at` $offset `sizes` `[` $sizes `]` `strides`
    `[` $strides `]` `across` $across `along` $inner
  }];
  dag readBox = !con(box, (ins
    Variadic<Index>:$taps, OptionalAttr<DenseI64ArrayAttr>:$windows,
    UnitAttr:$multicast));
  string readFormat = boxFormat # "(`windows` $windows^ `taps` `[` $taps `]`)?";
  let hasVerifier = 1;
}

def Raddle_ReadBoxOp : Raddle_BoxOp<"read_box", [
    AttrSizedOperandSegments, Raddle_Bufferizable]> {
  let summary = "Reads a box, with zeros outside the matrix";
  let description = [{
    `multicast` promises that each block of the cluster reads the same box.

    ```mlir
    %tile = raddle.read_box %a[%k, %m] at %c0 sizes [%columns, %rows]
        strides [%c1, %columns] across 1 along 1
        : tensor<?xf16>, vector<128x64xf16>
    ```
  }];
  let arguments = !con((ins Arg<AnyShaped, "", [MemRead]>:$source), readBox);
  let results = (outs Raddle_Matrix:$tile);
  let assemblyFormat =
    "$source" # readFormat # "attr-dict `:` type($source) `,` type($tile)";
}

def Raddle_WriteBoxOp : Raddle_BoxOp<"write_box", [
    SameVariadicOperandSize, Raddle_Bufferizable]> {
  let summary = "Writes the part of a box that is inside the matrix";
  let description = [{
    ```mlir
    %new = raddle.write_box %tile, %c[%n, %m] at %c0 sizes [%c512, %rows]
        strides [%c1, %c512] across 1 along 1
        : vector<128x256xf16>, tensor<?xf16> -> tensor<?xf16>
    ```
  }];
  let arguments = !con((ins
    Raddle_Matrix:$tile, Arg<AnyShaped, "", [MemWrite]>:$dest), box);
  let results = (outs Optional<AnyRankedTensor>:$result);
  let assemblyFormat = "$tile `,` $dest" # boxFormat # [{
    attr-dict `:` type($tile) `,` type($dest) (`->` type($result)^)?
  }];
}

def Raddle_WaitOp : Raddle_Op<"wait", [MemoryEffects<[MemWrite]>]> {
  let summary = "Waits for all but the last `pending` asynchronous products";
  let description = [{
    Gives its operands, so that their uses stay behind it.

    ```mlir
    %acc = raddle.wait pending 0 (%started) : (vector<128x256xf32>) -> vector<128x256xf32>
    ```
  }];
  let arguments = (ins
    Variadic<Raddle_Tile>:$tiles, ConfinedAttr<I64Attr, [IntNonNegative]>:$pending);
  let results = (outs Variadic<Raddle_Tile>:$finished);
  let assemblyFormat = [{
    `pending` $pending ` ` `(` $tiles `)` attr-dict `:` functional-type($tiles, $finished)
  }];
  let hasVerifier = 1;
}

//===----------------------------------------------------------------------===//
// Producers and consumers
//===----------------------------------------------------------------------===//

def Raddle_SpecializeOp : Raddle_Op<"specialize", [
    NoTerminator, SingleBlock, NoRegionArguments, RecursiveMemoryEffects]> {
  let summary = "Warp specialisation: runs each region on warps of its own";
  let description = [{
    Each role has whole warpgroups, and each of its threads so many
    `registers`. Queues join the roles. The verifier follows each role through a
    few trips of its loops, and refuses one that releases a slot before every
    reader has finished, or that uses a product which has not.

    ```mlir
    raddle.specialize warps [8, 4] registers [232, 40] { ... }, { ... }
    ```
  }];
  let arguments = (ins DenseI64ArrayAttr:$warps, DenseI64ArrayAttr:$registers);
  let regions = (region VariadicRegion<SizedRegion<1>>:$roles);
  let assemblyFormat = "`warps` $warps `registers` $registers $roles attr-dict";
  let extraClassDeclaration = [{
    int64_t getAllWarps() { return llvm::sum_of(getWarps()); }
    /// The number of the role that holds `region`.
    unsigned findRole(Region *region);
  }];
  let hasVerifier = 1;
  let hasRegionVerifier = 1;
}

def Raddle_QueueOp : Raddle_Op<"queue"> {
  let summary = "Two mbarriers for each slot of some multi-buffers: full and empty";
  let description = [{
    One role fills the slots in turn, and any number read each. `copy_box`
    brings `box_bytes` to a slot. With `by_threads`, all of the producer's
    threads write to it too.

    ```mlir
    %queue = raddle.queue {box_bytes = 49152} : memref<3x2xi64, 3>
    ```
  }];
  let arguments = (ins
    ConfinedAttr<I64Attr, [IntNonNegative]>:$box_bytes, UnitAttr:$by_threads);
  let results = (outs Res<Raddle_Queue, "", [MemAlloc]>:$queue);
  let assemblyFormat = "attr-dict `:` type($queue)";
  let hasVerifier = 1;
}

class Raddle_TakeSlot<string mnemonic> : Raddle_Op<mnemonic> {
  let arguments = (ins Arg<Raddle_Queue, "", [MemRead, MemWrite]>:$queue);
  let results = (outs Index:$slot);
  let assemblyFormat = "$queue attr-dict `:` type($queue)";
  let hasVerifier = 1;
}

class Raddle_GiveSlot<string mnemonic> : Raddle_Op<mnemonic> {
  let arguments = (ins Arg<Raddle_Queue, "", [MemRead, MemWrite]>:$queue, Index:$slot);
  let assemblyFormat = "$queue `[` $slot `]` attr-dict `:` type($queue)";
  let hasVerifier = 1;
}

def Raddle_AcquireOp : Raddle_TakeSlot<"acquire"> {
  let summary = "The producer waits until the next slot is empty";
  let description = [{
    ```mlir
    %slot = raddle.acquire %queue : memref<3x2xi64, 3>
    ```
  }];
}

def Raddle_CommitOp : Raddle_GiveSlot<"commit"> {
  let summary = "The acquired slot is full once its copies have landed";
  let description = [{
    ```mlir
    raddle.commit %queue[%slot] : memref<3x2xi64, 3>
    ```
  }];
}

def Raddle_AwaitOp : Raddle_TakeSlot<"await"> {
  let summary = "A consumer waits until the next slot is full, and holds it";
  let description = [{
    ```mlir
    %slot = raddle.await %queue : memref<3x2xi64, 3>
    ```
  }];
}

def Raddle_ReleaseOp : Raddle_GiveSlot<"release"> {
  let summary = "A consumer gives up a slot. A negative one stands for none.";
  let description = [{
    ```mlir
    raddle.release %queue[%slot] : memref<3x2xi64, 3>
    ```
  }];
}

def Raddle_SkipOp : Raddle_Op<"skip"> {
  let summary = "A consumer leaves the next slot to another";
  let description = [{
    Each slot of such a queue has one reader. It does not wait, so the consumers
    must take turns.

    ```mlir
    raddle.skip %queue : memref<3x2xi64, 3>
    ```
  }];
  let arguments = (ins Arg<Raddle_Queue, "", [MemRead, MemWrite]>:$queue);
  let assemblyFormat = "$queue attr-dict `:` type($queue)";
  let hasVerifier = 1;
}

def Raddle_TakeTurnOp : Raddle_Op<"take_turn", [MemoryEffects<[MemWrite]>]> {
  let summary = "Waits until another role passes the turn to this one";
  let description = [{
    Where no role is named, the turn goes round this role's own warpgroups. The
    first has it at the start, and each passes it as often as it takes it.

    ```mlir
    raddle.take_turn from 1 if %not_first
    raddle.take_turn
    ```
  }];
  let arguments = (ins OptionalAttr<I64Attr>:$role, Optional<I1>:$condition);
  let assemblyFormat = "(`from` $role^ `if` $condition)? attr-dict";
  let hasVerifier = 1;
}

def Raddle_PassTurnOp : Raddle_Op<"pass_turn", [MemoryEffects<[MemWrite]>]> {
  let summary = "Lets another role, or the next warpgroup, take its turn";
  let description = [{
    It does not wait, and has no condition: products are pending, and around a
    branch ptxas would serialise them.

    ```mlir
    raddle.pass_turn to 1
    ```
  }];
  let arguments = (ins OptionalAttr<I64Attr>:$role);
  let assemblyFormat = "(`to` $role^)? attr-dict";
  let hasVerifier = 1;
}

def Raddle_CopyBoxOp : Raddle_BoxOp<"copy_box", [AttrSizedOperandSegments]> {
  let summary = "Starts a `read_box` into an acquired slot";
  let description = [{
    ```mlir
    raddle.copy_box %a[%k, %m] at %c0 sizes [%columns, %rows]
        strides [%c1, %columns] across 1 along 1 into %tile of %queue[%slot]
        : memref<?xf16, 1>, memref<128x64xf16, 3>, memref<3x2xi64, 3>
    ```
  }];
  let arguments = !con((ins Arg<AnyMemRef, "", [MemRead]>:$source), readBox, (ins
    Arg<MemRefRankOf<[AnyType], [2]>, "", [MemWrite]>:$dest,
    Arg<Raddle_Queue, "", [MemWrite]>:$queue, Index:$slot));
  let assemblyFormat = "$source" # readFormat # [{
    `into` $dest `of` $queue `[` $slot `]` attr-dict
    `:` type($source) `,` type($dest) `,` type($queue)
  }];
}

//===----------------------------------------------------------------------===//
// Between the host and a kernel
//===----------------------------------------------------------------------===//

def Raddle_TensorMap : Type<
    CPred<"$_self == ::mlir::raddle::getTensorMapType($_self.getContext())">,
    "a tensor map">,
  BuildableType<"::mlir::raddle::getTensorMapType($_builder.getContext())">;

def Raddle_TensorMapOp : Raddle_Op<"tensor_map", [
    Pure, SameVariadicOperandSize]> {
  let summary = "Describes a tensor and its boxes to TMA, on the host";
  let description = [{
    One instruction moves `box`: a part of a line that is as long as the
    swizzle, a number of lines, and one of each batch. `tf32` rounds what is
    read. Each stride is a multiple of the one before, and covers its dimension.
    `windows` are those of a box, whose lines the second dimension counts.

    ```mlir
    %map = raddle.tensor_map %a at %c0 sizes [%columns, %rows]
        strides [%c1, %columns] {box = array<i64: 64, 128>, element_bytes = 2}
    ```
  }];
  let arguments = (ins
    LLVM_PointerInAddressSpace<1>:$pointer, Index:$offset,
    Variadic<Index>:$sizes, Variadic<Index>:$strides, DenseI64ArrayAttr:$box,
    I64Attr:$element_bytes, UnitAttr:$tf32,
    OptionalAttr<DenseI64ArrayAttr>:$windows);
  let results = (outs Raddle_TensorMap:$map);
  let assemblyFormat = [{
    $pointer `at` $offset `sizes` `[` $sizes `]` `strides` `[` $strides `]`
    attr-dict
  }];
  let hasVerifier = 1;
}

def Raddle_MapAddressOp : Raddle_Op<"map_address", [Pure]> {
  let summary = "Where a kernel finds a tensor map among its parameters";
  let description = [{
    ```mlir
    %pointer = raddle.map_address %map
    ```
  }];
  let arguments = (ins Raddle_TensorMap:$map);
  let results = (outs LLVM_PointerInAddressSpace<0>:$result);
  let assemblyFormat = "$map attr-dict";
  let hasVerifier = 1;
}

def Raddle_MultiprocessorsOp : Raddle_Op<"multiprocessors", [Pure]> {
  let summary = "How many the device has, on the host";
  let description = [{
    ```mlir
    %count = raddle.multiprocessors
    ```
  }];
  let results = (outs Index:$result);
  let assemblyFormat = "attr-dict";
  let hasVerifier = 1;
}

#endif // RADDLE_CORE_DIALECT_ASYNCOPS
