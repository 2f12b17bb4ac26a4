#ifndef RADDLE_LIB_STAGES_FUSED_UNUSUALPADS_H
#define RADDLE_LIB_STAGES_FUSED_UNUSUALPADS_H

#include "mlir/Dialect/Tensor/IR/Tensor.h"

namespace mlir::raddle {

/// The result of `pad`, computed into `empty` on the plain route.
Value generalizePad(tensor::PadOp pad, ArrayRef<OpFoldResult> sourceShape,
                    Value empty);

} // namespace mlir::raddle

#endif // RADDLE_LIB_STAGES_FUSED_UNUSUALPADS_H
