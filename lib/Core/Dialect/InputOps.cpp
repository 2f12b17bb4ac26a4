#include "raddle/Core/Dialect/Ops.h"

#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace mlir::raddle;

LogicalResult SortOp::verify() {
  auto source = cast<RankedTensorType>(getSource().getType());
  RankedTensorType sorted = getSorted().getType();
  if (source.getRank() != sorted.getRank() ||
      failed(verifyCompatibleShape(source.getShape().drop_back(),
                                   sorted.getShape().drop_back())))
    return emitOpError("must give a row for each row of its source");
  if (source.getEncoding() || sorted.getEncoding() ||
      getPlaces().getType().getEncoding())
    return emitOpError("takes and gives only tensors with no encoding");
  return success();
}
