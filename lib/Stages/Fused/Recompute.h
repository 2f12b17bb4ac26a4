// Whether a value is cheaper to store, or for its readers to compute again.

#ifndef RADDLE_LIB_STAGES_FUSED_RECOMPUTE_H
#define RADDLE_LIB_STAGES_FUSED_RECOMPUTE_H

#include "raddle/Core/Schedule/Cost.h"

namespace mlir::raddle {

/// How a value's readers take it.
struct Reuse {
  /// How many elements they ask for in all, repeats included.
  double evaluations = 0;
  /// How many of those come from memory, if the value lies there.
  double fetched = 0;
  /// What they already spend on each evaluation, on ops that they repeat.
  double repeatedCost = 0;
};

/// With kUsualSize for each dynamic size.
double countElements(ArrayRef<int64_t> shape);
double countElements(Value tensor);
double countBytes(Value tensor);

class RecomputeModel {
public:
  explicit RecomputeModel(const Chip &chip) : chip(chip) {}

  /// Takes a block's device ops in their order. One that `canRecompute` is
  /// elementwise.
  void add(Operation *op, bool canRecompute, bool isStoredAnyway);
  /// An op that `hasKernel` is computed there in any case.
  bool isCheaperToStore(Operation *op, const Reuse &reuse,
                        bool hasKernel) const;

private:
  /// What it takes to have each element of a value once.
  struct Supply {
    double readBytes = 0;
    /// Of the values that would be stored for this alone.
    double writtenBytes = 0;
    double instructions = 0;
  };

  /// What the instructions take beyond the time that memory does.
  double getExposedTime(double evaluations, double instructions) const;

  const Chip &chip;
  /// By computing it from its operands, and in the cheapest way.
  DenseMap<Operation *, Supply> computed;
  DenseMap<Value, Supply> cheapest;
};

} // namespace mlir::raddle

#endif // RADDLE_LIB_STAGES_FUSED_RECOMPUTE_H
