// Sparse arguments whose caller may have got the pattern wrong.

#ifndef RADDLE_STAGES_SPARSE_PATTERNARGUMENTS_H
#define RADDLE_STAGES_SPARSE_PATTERNARGUMENTS_H

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace mlir::raddle {

/// Gives `function` one more argument, an `i1`. Where that is false, the sparse
/// stage's code checks the patterns of the others. Calls within the program
/// pass true.
void distrustPatterns(func::FuncOp function);

} // namespace mlir::raddle

#endif // RADDLE_STAGES_SPARSE_PATTERNARGUMENTS_H
