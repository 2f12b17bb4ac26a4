// Decides the layouts of a launch's tiles, before anything is rewritten.
//
// 1. Forward, a few ops give their results an anchor layout: an anchor, a
// contraction,
//    a reduction. Elementwise ops and loops pass it on.
// 2. Backward, each op demands its operands in the layouts that it needs.
//
// A tile with an anchor layout is computed there, and converted for other
// demands. One without is cheap, like a position or a bias, and is computed
// once for each.

#ifndef RADDLE_LIB_STAGES_DISTRIBUTED_LAYOUTASSIGNMENT_H
#define RADDLE_LIB_STAGES_DISTRIBUTED_LAYOUTASSIGNMENT_H

#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "raddle/Core/Dialect/Raddle.h"
#include "raddle/Core/Layout/Layout.h"

#include <deque>

namespace mlir::raddle {

/// Layouts are interned: equal ones have one address.
class LayoutAssignment {
public:
  explicit LayoutAssignment(gpu::LaunchOp launch);

  const Layout *getAnchor(Value tile) const { return anchors.lookup(tile); }
  SmallVector<const Layout *, 2> getDemands(Value tile) const {
    return demands.lookup(tile);
  }
  /// The layouts that `op` runs in: its result's, or else its operands'.
  SmallVector<const Layout *, 2> getWorkLayouts(Operation *op);

  /// What `use` reads, and in which layout, when its op runs in `work`. A
  /// operand that `wgmma` reads from shared memory has none.
  std::pair<Value, const Layout *> getSource(OpOperand &use,
                                             const Layout *work);

private:
  const Layout *intern(const Layout &layout);
  int64_t countWarps(Value tile);
  Layout getAccumulator(ArrayRef<int64_t> shape);
  const Layout *getAnchorOrDefault(Value tile);
  const Layout *findAnchor(Operation *op);
  void assignAnchors(Block &block);
  void assignDemands(Block &block);
  void demand(Value tile, const Layout *layout);

  gpu::LaunchOp launch;
  ScheduleAttr schedule;
  std::deque<Layout> layouts;
  DenseSet<const Layout *> storeLayouts;
  DenseMap<Value, const Layout *> anchors;
  DenseMap<Value, SmallVector<const Layout *, 2>> demands;
};

/// For a broadcast, a transpose, or a shape_cast of unit dimensions: the
/// dimension of the result that each of the source's runs along.
std::optional<Coordinates> getResultDims(Operation *op);

/// A contraction's operand before it is widened, as tensor cores take it.
Value getNarrowOperand(Value operand);

} // namespace mlir::raddle

#endif // RADDLE_LIB_STAGES_DISTRIBUTED_LAYOUTASSIGNMENT_H
