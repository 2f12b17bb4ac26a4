// Which ops of a block run together, decided before any kernel is formed.
//
// 1. The steps of each attention are set aside for the contractions that apply
//    its weights.
// 2. Forward, each contraction, reduction or returned map opens a group. A
//    consumer joins it if it can run where the group's values are computed. The
//    first consumer that cannot closes the group, so groups never wait for each
//    other.
//    A reduction takes over the group of the maps that it reads.
// 3. Backward, the cost model has each elementwise op either recomputed inside
//    the other kernels that read it, or stored: by its group, or by a kernel of
//    its own.
// 4. Small maps that do not wait for each other share a kernel.

#ifndef RADDLE_STAGES_FUSED_PLAN_H
#define RADDLE_STAGES_FUSED_PLAN_H

#include "raddle/Core/Chips/Chip.h"
#include "raddle/Core/Formula/DeviceOps.h"
#include "raddle/Core/Formula/Sizes.h"

namespace mlir::raddle {

/// A unit attribute on an op whose result is to lie in memory, as it is.
constexpr StringLiteral kStoredAttr = "raddle.stored";
/// A unit attribute on an op that picks among a few of the host's scalars. Its
/// readers always do that themselves.
constexpr StringLiteral kTableAttr = "raddle.table";

struct KernelPlan {
  /// The root first. Only these ops' results are ever stored.
  SmallVector<Operation *> members;
  bool isPlain = false;
  /// Where fusion stopped, and why.
  SmallVector<std::pair<Location, StringRef>> stops = {};
  bool isAttention = false;
  /// See `kExcessAttr`.
  int64_t excess = 0;
  /// The steps of attention that no other kernel computes.
  DenseSet<Operation *> ownSteps = DenseSet<Operation *>();
};

struct FusionPlan {
  /// In the order of their last members.
  SmallVector<KernelPlan> kernels;
  /// Producers that are copied into each kernel that reads them.
  DenseSet<Operation *> inlined;
  /// Members that only other kernels compute.
  DenseSet<Operation *> dropped;
  /// Insertions that their kernels make into the destination's own buffer.
  DenseSet<Operation *> updates;

  /// With `plainRoute`, nothing is fused.
  static FusionPlan decide(Block &block, Sizes &sizes, IndexSpace &space,
                           const Chip &chip, bool plainRoute,
                           bool findsAttention);
};

/// Whether the op's regions are device code, in which nothing is fused.
bool staysAsWritten(Operation *op);

/// Whether every kernel that uses the op gets its own copy, wherever it stands.
bool isCopiedIntoKernels(Operation *op);

} // namespace mlir::raddle

#endif // RADDLE_STAGES_FUSED_PLAN_H
