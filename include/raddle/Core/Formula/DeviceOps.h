// The ops that a fused kernel is made of.

#ifndef RADDLE_CORE_FORMULA_DEVICEOPS_H
#define RADDLE_CORE_FORMULA_DEVICEOPS_H

#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/Operation.h"
#include "llvm/ADT/SetVector.h"

namespace mlir::raddle {

/// A unit attribute on a tensor.insert_slice that is no part of any kernel. It
/// becomes a copy, which writes only the slice.
constexpr StringLiteral kInPlaceAttr = "raddle.in_place";

/// Whether the op is tensor work that fusion moves to the device.
bool isDeviceOp(Operation *op);

/// Roughly the instructions of a scalar op.
unsigned getScalarCost(OperationName name);

/// Whether it takes dozens of instructions, and branches.
bool isLongFormula(OperationName name, Type type);

/// Whether the op folds a small window for each element.
bool hasTaps(Operation *op);

/// Whether it takes one element of each input in turn.
bool interleaves(tensor::ConcatOp op);

/// The insertion into a kernel's own destination that gives `result`, if any.
tensor::InsertSliceOp findUpdate(Value result);

/// Roughly the instructions that an element takes. Moving it costs none.
unsigned getElementCost(Operation *op);

/// The op's operands, and what its body takes from outside.
SetVector<Value> getUsedValues(Operation *op);

} // namespace mlir::raddle

#endif // RADDLE_CORE_FORMULA_DEVICEOPS_H
