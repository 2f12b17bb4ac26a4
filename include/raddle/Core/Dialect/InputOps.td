// The ops that a program may hold, for what upstream's dialects cannot say.

#ifndef RADDLE_CORE_DIALECT_INPUTOPS
#define RADDLE_CORE_DIALECT_INPUTOPS

include "raddle/Core/Dialect/Base.td"

def Raddle_SortOp : Raddle_Op<"sort", [NoMemoryEffect,
    AllElementTypesMatch<["source", "sorted"]>, AllShapesMatch<["sorted", "places"]>]> {
  let summary = "A stable sort along the last dimension, or its first elements";
  let description = [{
    Gives the first `count` elements of each row in order, and the place that
    each had in its row. Ties keep their order. A NaN is greater than any
    number, and the two zeros are equal.

    ```mlir
    %best, %tokens = raddle.sort descending %logits first %k
        : tensor<4x5000xf32> -> tensor<4x50xf32>, tensor<4x50xi64>
    ```
  }];
  let arguments = (ins
    Non0RankedTensorOf<[AnyFloat, AnySignlessIntegerOrIndex]>:$source, Index:$count,
    UnitAttr:$descending, UnitAttr:$is_unsigned);
  let results = (outs AnyRankedTensor:$sorted, RankedTensorOf<[I32, I64, Index]>:$places);
  let assemblyFormat = [{
    oilist(`descending` $descending | `unsigned` $is_unsigned) $source `first` $count
    attr-dict `:` type($source) `->` type($sorted) `,` type($places)
  }];
  let hasVerifier = 1;
}

#endif // RADDLE_CORE_DIALECT_INPUTOPS
