#ifndef RADDLE_CORE_BUILDER_DROPPEDDIMS_H
#define RADDLE_CORE_BUILDER_DROPPEDDIMS_H

#include "mlir/IR/Operation.h"

namespace mlir::raddle {

/// Where a memref.subview drops some dimensions of size 1 and keeps others,
/// upstream tells them apart by the source's strides. It errs if those are
/// dynamic, and crashes if the view scales them. This makes the kept sizes of
/// such a view dynamic, which leaves no choice.
void clarifyDroppedDims(Operation *root);

} // namespace mlir::raddle

#endif // RADDLE_CORE_BUILDER_DROPPEDDIMS_H
