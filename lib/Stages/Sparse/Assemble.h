// Sparse tensors that are made of arrays from outside.

#ifndef RADDLE_LIB_STAGES_SPARSE_ASSEMBLE_H
#define RADDLE_LIB_STAGES_SPARSE_ASSEMBLE_H

#include "Storage.h"
#include "mlir/Dialect/SparseTensor/IR/SparseTensor.h"

namespace mlir::raddle {

/// Fails after reporting an error.
FailureOr<Storage> assemble(Code &b, sparse_tensor::AssembleOp op);

/// `arrays` end with the values. Gives those of the pattern, after the checks
/// that `distrustPatterns` has asked for if they are a function's arguments.
Values admitArrays(Code &b, const Format &format, ValueRange arrays,
                   ValueRange levelSizes);

} // namespace mlir::raddle

#endif // RADDLE_LIB_STAGES_SPARSE_ASSEMBLE_H
