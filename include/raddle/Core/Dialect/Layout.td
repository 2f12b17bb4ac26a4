// The attribute that says where a tile lies.

#ifndef RADDLE_CORE_DIALECT_LAYOUT
#define RADDLE_CORE_DIALECT_LAYOUT

include "mlir/IR/AttrTypeBase.td"
include "raddle/Core/Dialect/Base.td"

def Raddle_LayoutAttr : AttrDef<Raddle_Dialect, "Layout"> {
  let mnemonic = "layout";
  let summary = "Which thread and register holds each element of a tile";
  let description = [{
    After the tile's sizes come the coordinates that each bit of a register's, a
    lane's and a warp's number adds; see Layout.h. An odd number of `groups` of
    such warps may share a dimension, or else hold copies.

    ```mlir
    #raddle.layout<[16, 8], registers = [[0, 1], [8, 0]],
        lanes = [[0, 2], [0, 4], [1, 0], [2, 0], [4, 0]], warps = []>
    ```
  }];
  let parameters = (ins
    AttrParameter<"::mlir::raddle::Layout", "", "const ::mlir::raddle::Layout &">:$value);
  let hasCustomAssemblyFormat = 1;
  let genMnemonicAlias = 1;
}

#endif // RADDLE_CORE_DIALECT_LAYOUT
