// Which of its buffers a kernel writes. To `BufferAliases`, a call writes all.

#ifndef RADDLE_LIB_STAGES_PLANNED_KERNELWRITES_H
#define RADDLE_LIB_STAGES_PLANNED_KERNELWRITES_H

#include "raddle/Core/Analysis/Buffers.h"

namespace mlir::raddle {

class KernelWrites {
public:
  KernelWrites(const BufferAliases &aliases, const SymbolTable &symbols)
      : aliases(aliases), symbols(symbols) {}

  /// `use` is an operand of a call.
  bool mayWrite(OpOperand &use);

private:
  const BufferAliases &aliases;
  const SymbolTable &symbols;
  DenseMap<Value, bool> isWritten;
};

} // namespace mlir::raddle

#endif // RADDLE_LIB_STAGES_PLANNED_KERNELWRITES_H
