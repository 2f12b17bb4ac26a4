// What sm_90a adds: tiles that TMA moves, products that finish later, and warps
// that fetch for the others. Part of Raddle.td.

//===----------------------------------------------------------------------===//
// Boxes
//
// A box is a tile of a matrix that lies in a flat buffer, `offset` elements in.
// The matrix is one of a tensor of two to five dimensions, which `sizes` and
// `strides` list from the innermost out. The first runs along the matrix's
// lines, number `across` counts them, and the others are batches. The box
// starts at `origin`. The tile's dimension `inner` runs along the lines.
//===----------------------------------------------------------------------===//

class Raddle_BoxOp<string mnemonic, list<Trait> traits = []>
    : Raddle_Op<mnemonic, !listconcat([SameVariadicOperandSize], traits)> {
  dag box = (ins
    Variadic<Index>:$origin, Index:$offset, Variadic<Index>:$sizes,
    Variadic<Index>:$strides, I64Attr:$across, I64Attr:$inner);
  string boxFormat = [{
    `[` $origin `]` `at` $offset `sizes` `[` $sizes `]` `strides`
    `[` $strides `]` `across` $across `along` $inner
  }];
}

def Raddle_ReadBoxOp : Raddle_BoxOp<"read_box", [
    DeclareOpInterfaceMethods<BufferizableOpInterface,
      ["bufferize", "bufferizesToMemoryRead", "bufferizesToMemoryWrite",
       "getAliasingValues"]>]> {
  let summary = "Reads a box, with zeros outside the matrix";
  let description = [{
    `multicast` promises that each block of the cluster reads the same box.

    ```mlir
    %tile = raddle.read_box %a[%k, %m] at %c0 sizes [%k_size, %rows]
        strides [%c1, %k_size] across 1 along 1
        : tensor<?xf16>, vector<128x64xf16>
    ```
  }];
  let arguments = !con((ins Arg<AnyShaped, "", [MemRead]>:$source), box,
                       (ins UnitAttr:$multicast));
  let results = (outs FixedVectorOfRank<[2]>:$tile);
  let assemblyFormat =
    "$source" # boxFormat # "attr-dict `:` type($source) `,` type($tile)";
}

def Raddle_WriteBoxOp : Raddle_BoxOp<"write_box", [
    DeclareOpInterfaceMethods<BufferizableOpInterface,
      ["bufferize", "bufferizesToMemoryRead", "bufferizesToMemoryWrite",
       "getAliasingValues"]>]> {
  let summary = "Writes the part of a box that is inside the matrix";
  let description = [{
    ```mlir
    %new = raddle.write_box %tile, %c[%n, %m] at %c0 sizes [%c512, %rows]
        strides [%c1, %c512] across 1 along 1
        : vector<128x256xf16>, tensor<?xf16> -> tensor<?xf16>
    ```
  }];
  let arguments = !con((ins
    FixedVectorOfRank<[2]>:$tile, Arg<AnyShaped, "", [MemWrite]>:$dest), box);
  let results = (outs Optional<AnyRankedTensor>:$result);
  let assemblyFormat = "$tile `,` $dest" # boxFormat # [{
    attr-dict `:` type($tile) `,` type($dest) (`->` type($result)^)?
  }];
}

def Raddle_WaitOp : Raddle_Op<"wait", [
    AllTypesMatch<["tile", "result"]>, MemoryEffects<[MemWrite]>]> {
  let summary = "Waits for all but the last `pending` contractions";
  let description = [{
    Gives its operand. On the route `wgmma` a `vector.contract` only starts.
    Until it is over, its sum may feed nothing but another contraction.

    ```mlir
    %sum = raddle.wait %started pending 0 : vector<128x256xf32>
    ```
  }];
  let arguments = (ins AnyVectorOfNonZeroRank:$tile, I64Attr:$pending);
  let results = (outs AnyVectorOfNonZeroRank:$result);
  let assemblyFormat = "$tile `pending` $pending attr-dict `:` type($tile)";
}

//===----------------------------------------------------------------------===//
// Producers and consumers
//===----------------------------------------------------------------------===//

def Raddle_SpecializeOp : Raddle_Op<"specialize", [
    NoTerminator, SingleBlock, NoRegionArguments, RecursiveMemoryEffects]> {
  let summary = "Runs two programs side by side, each on its own warps";
  let description = [{
    The schedule's warps run `consumer`, and four more `producer`.

    ```mlir
    raddle.specialize producer { ... } consumer { ... }
    ```
  }];
  let regions = (region SizedRegion<1>:$producer, SizedRegion<1>:$consumer);
  let assemblyFormat = "`producer` $producer `consumer` $consumer attr-dict";
}

def Raddle_QueueOp : Raddle_Op<"queue"> {
  let summary = "Two mbarriers for each slot of some buffers: full and empty";
  let description = [{
    `copy_box` brings `box_bytes` to each slot. With `by_threads`, all of the
    producer's threads write to it too.

    ```mlir
    %queue = raddle.queue {box_bytes = 49152} : memref<3x2xi64, 3>
    ```
  }];
  let arguments = (ins I64Attr:$box_bytes, UnitAttr:$by_threads);
  let results = (outs Res<MemRefRankOf<[I64], [2]>, "", [MemAlloc]>:$queue);
  let assemblyFormat = "attr-dict `:` type($queue)";
}

class Raddle_QueueStep<string mnemonic> : Raddle_Op<mnemonic> {
  dag queue = (ins Arg<AnyMemRef, "", [MemRead, MemWrite]>:$queue);
  let arguments = queue;
  let assemblyFormat = "$queue attr-dict `:` type($queue)";
}

def Raddle_AcquireOp : Raddle_QueueStep<"acquire"> {
  let summary = "The producer waits until the next slot is empty";
  let description = "`%slot = raddle.acquire %queue : memref<3x2xi64, 3>`";
  let results = (outs Index:$slot);
}

def Raddle_CommitOp : Raddle_QueueStep<"commit"> {
  let summary = "The acquired slot is full once its copies have landed";
  let description = "`raddle.commit %queue : memref<3x2xi64, 3>`";
}

def Raddle_AwaitOp : Raddle_QueueStep<"await"> {
  let summary = "The consumer waits until the next slot is full, and holds it";
  let description = "`%slot = raddle.await %queue : memref<3x2xi64, 3>`";
  let results = (outs Index:$slot);
}

def Raddle_ReleaseOp : Raddle_QueueStep<"release"> {
  let summary = "The consumer gives up the slot that it holds, if any";
  let description = [{
    It may hold two. With `older`, the one that it awaited last stays.

    ```mlir
    raddle.release %queue {older} : memref<3x2xi64, 3>
    ```
  }];
  let arguments = !con(queue, (ins UnitAttr:$older));
}

def Raddle_CopyBoxOp : Raddle_BoxOp<"copy_box"> {
  let summary = "Starts a `read_box` into a multi-buffer's acquired slot";
  let description = [{
    ```mlir
    raddle.copy_box %a[%k, %m] at %c0 sizes [%k_size, %rows]
        strides [%c1, %k_size] across 1 along 1 into %buffer[%slot] of %queue
        : memref<?xf16, 1>, memref<3x128x64xf16, 3>, memref<3x2xi64, 3>
    ```
  }];
  let arguments = !con((ins Arg<AnyMemRef, "", [MemRead]>:$source), box, (ins
    UnitAttr:$multicast, Arg<AnyMemRef, "", [MemWrite]>:$dest, Index:$slot,
    Arg<AnyMemRef, "", [MemWrite]>:$queue));
  let assemblyFormat = "$source" # boxFormat # [{
    `into` $dest `[` $slot `]` `of` $queue attr-dict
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

    ```mlir
    %map = raddle.tensor_map %a at %c0 sizes [%k_size, %rows]
        strides [%c1, %k_size] {box = array<i64: 64, 128>, element_bytes = 2}
    ```
  }];
  let arguments = (ins
    LLVM_PointerInAddressSpace<1>:$pointer, Index:$offset,
    Variadic<Index>:$sizes, Variadic<Index>:$strides, DenseI64ArrayAttr:$box,
    I64Attr:$element_bytes, UnitAttr:$tf32);
  let results = (outs Raddle_TensorMap:$map);
  let assemblyFormat = [{
    $pointer `at` $offset `sizes` `[` $sizes `]` `strides` `[` $strides `]`
    attr-dict
  }];
}

def Raddle_MapAddressOp : Raddle_Op<"map_address", [Pure]> {
  let summary = "Where a kernel finds a tensor map among its parameters";
  let description = "`%pointer = raddle.map_address %map`";
  let arguments = (ins Raddle_TensorMap:$map);
  let results = (outs LLVM_PointerInAddressSpace<0>:$result);
  let assemblyFormat = "$map attr-dict";
}

def Raddle_MultiprocessorsOp : Raddle_Op<"multiprocessors", [Pure]> {
  let summary = "How many the device has, on the host";
  let description = "`%count = raddle.multiprocessors`";
  let results = (outs Index:$result);
  let assemblyFormat = "attr-dict";
}
