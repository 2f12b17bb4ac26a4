// A kernel function whose launches are written as the code of one thread.

#ifndef RADDLE_LIB_STAGES_SPARSE_KERNEL_H
#define RADDLE_LIB_STAGES_SPARSE_KERNEL_H

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "raddle/Core/Sparse/Code.h"

namespace mlir::raddle {

constexpr int64_t kBlockThreads = 128;

/// Its code may use any value that stands before the call.
class Kernel {
public:
  /// Moves `b` into the function, until `call`.
  Kernel(Code &b, Value dest);
  /// Gives `dest` after the launches.
  Value call(StringRef name, StringRef note);

  Value getDest() const { return destBuffer; }
  Value allocate(Num count, Type element);
  Value allocateShared(int64_t count, Type element);
  void synchronize();

  void launchBlocks(Num count, function_ref<void(Num, Num)> thread);
  void launchThreads(Num count, function_ref<void(Num)> thread);

  /// Neighbours along the last dimension of a buffer or a tensor. They must be
  /// aligned to their number, which is a power of two.
  Values load(Value source, ValueRange place, int64_t count);
  void store(ValueRange elements, Value buffer, ValueRange place);
  Value pack(ValueRange elements);

  /// An element of a dense tensor. A cheap producer is computed here instead.
  Value read(Value tensor, ValueRange place);
  /// Calls `lane` for each of `count` neighbouring positions from `first`, a
  /// multiple of `count`, on. Reads along such a run share one wide load.
  Values mapRun(Num first, int64_t count,
                function_ref<Value(Num, int64_t)> lane);

  /// `read` computes the results of these ops, whatever they cost.
  DenseSet<Operation *> inlined;
  /// The elements that `read` gives for these tensors, wherever it is asked.
  DenseMap<Value, Value> known;

private:
  Value getBuffer(Value tensor, bool isReadOnly);
  bool isWorthInlining(Value tensor, Operation *producer) const;

  Code &b;
  OpBuilder::InsertPoint caller;
  func::FuncOp function;
  Value dest, destBuffer;
  Values run;
  /// The instructions that producers have added to the element being read.
  int64_t spent = 0;
};

/// How many elements of this type one access can move.
int64_t getWidestRun(Type element);

} // namespace mlir::raddle

#endif // RADDLE_LIB_STAGES_SPARSE_KERNEL_H
