// Where the elements of a slice lie.

#ifndef RADDLE_LIB_STAGES_INPUT_SLICES_H
#define RADDLE_LIB_STAGES_INPUT_SLICES_H

#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "raddle/Core/Sparse/Code.h"

namespace mlir::raddle {

template <typename SliceOp>
Values locateInWhole(Code &b, SliceOp op, ValueRange place) {
  Values whole;
  llvm::SmallBitVector dropped = op.getDroppedDims();
  for (auto [dim, offset, stride] :
       llvm::enumerate(op.getMixedOffsets(), op.getMixedStrides())) {
    Values both =
        getValueOrCreateConstantIndexOp(b, b.getLoc(), {offset, stride});
    whole.push_back(dropped[dim] ? both[0]
                                 : b.of(place.front()) * both[1] + both[0]);
    place = place.drop_front(!dropped[dim]);
  }
  return whole;
}

} // namespace mlir::raddle

#endif // RADDLE_LIB_STAGES_INPUT_SLICES_H
