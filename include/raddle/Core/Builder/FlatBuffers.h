// Arrays as buffers of one dimension, for kernels that compute their own
// places.

#ifndef RADDLE_CORE_BUILDER_FLATBUFFERS_H
#define RADDLE_CORE_BUILDER_FLATBUFFERS_H

#include "mlir/IR/Builders.h"

namespace mlir::raddle {

/// `buffer` has no layout.
Value flattenBuffer(ImplicitLocOpBuilder &b, Value buffer);

/// The result may only be read.
Value flattenTensor(ImplicitLocOpBuilder &b, Value tensor);

} // namespace mlir::raddle

#endif // RADDLE_CORE_BUILDER_FLATBUFFERS_H
