// The attribute that heuristics, the tuner and the user all set.

#ifndef RADDLE_CORE_DIALECT_SCHEDULE
#define RADDLE_CORE_DIALECT_SCHEDULE

include "mlir/IR/EnumAttr.td"
include "raddle/Core/Dialect/Base.td"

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
    head of each product of scores. `warps` counts those that compute; `wgmma` adds four that fetch.
    `stages` is how many buffers each shared tile has. `split` spreads a
    reduction over about that many blocks: for a contraction, split-K.
    `resident` promises that a reduced row fits in one tile. `repack` first
    copies a contraction's operands into rows that suit the route. `index_bits`
    is the width of position arithmetic.

    With `swap`, the columns' operand is the tensor cores' left one. The blocks
    of a `cluster` share the right one. Or else a cluster has `parts` blocks,
    which share a tile's K. `turns` teams of `warps` take a tile each, and the
    tensor cores in turn. `prefetch` asks early for what is not staged, and an
    `early` launch starts before the last one ends.

    On `wgmma`, a `persistent` block takes tile after tile. In attention,
    `overlap` runs a warpgroup's products under its own softmax, and with
    `ping_pong` the warpgroups start theirs in turn.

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
    DefaultValuedParameter<"int64_t", "1">:$cluster,
    DefaultValuedParameter<"bool", "false">:$swap,
    DefaultValuedParameter<"int64_t", "1">:$parts,
    DefaultValuedParameter<"int64_t", "1">:$turns,
    DefaultValuedParameter<"bool", "true">:$prefetch,
    DefaultValuedParameter<"bool", "true">:$early,
    DefaultValuedParameter<"bool", "true">:$persistent,
    DefaultValuedParameter<"bool", "true">:$overlap,
    DefaultValuedParameter<"bool", "true">:$ping_pong);
  let assemblyFormat = [{
    `<` $route `,` `tile` `=` `[` $tile `]` `,`
    struct($warps, $stages, $split, $resident, $repack, $index_bits, $cluster,
           $swap, $parts, $turns, $prefetch, $early, $persistent, $overlap,
           $ping_pong)
    `>`
  }];
  let genVerifyDecl = 1;
  let extraClassDeclaration = [{
    static ScheduleAttr getPlain(MLIRContext *context) {
      return get(context, Route::Plain, {128}, 4, 1, 1, false, false, 64);
    }
    int64_t countClusterBlocks() const { return getCluster() * getParts(); }
  }];
  let builders = [AttrBuilder<(ins
      "Route":$route, "ArrayRef<int64_t>":$tile, "int64_t":$warps,
      "int64_t":$stages, "int64_t":$split, "bool":$resident, "bool":$repack,
      "int64_t":$index_bits), [{
    return $_get($_ctxt, route, tile, warps, stages, split, resident, repack,
                 index_bits, 1, false, 1, 1, true, true, true, true, true);
  }]>];
}

#endif // RADDLE_CORE_DIALECT_SCHEDULE
