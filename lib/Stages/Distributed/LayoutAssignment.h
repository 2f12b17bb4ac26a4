// Decides the layouts of a launch's tiles, before anything is rewritten.
//
// 1. Forward, a few ops give their results an anchor layout: an anchor, a
//    product, a reduction. Elementwise ops, loops and branches pass it on.
// 2. Backward, each op demands its operands in the layouts that it needs.
//
// A tile with an anchor layout is computed there, and converted for other
// demands. One without is cheap, like a position or a bias, and is
// rematerialised for each. A load that a loop carries to its next trip is made
// in the layout that is demanded of it there.

#ifndef RADDLE_LIB_STAGES_DISTRIBUTED_LAYOUTASSIGNMENT_H
#define RADDLE_LIB_STAGES_DISTRIBUTED_LAYOUTASSIGNMENT_H

#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "raddle/Core/Dialect/Ops.h"

namespace mlir::raddle {

using Layouts = SmallVector<LayoutAttr, 2>;

class LayoutAssignment {
public:
  explicit LayoutAssignment(gpu::LaunchOp launch);

  LayoutAttr getAnchor(Value tile) const { return anchors.lookup(tile); }
  Layouts getDemands(Value tile) const { return demands.lookup(tile); }
  /// The layouts that `op` runs in: its results', or else its operands'.
  Layouts getWorkLayouts(Operation *op);
  /// The layout in which `use` reads its tile, when its op runs in `work`.
  LayoutAttr getSource(OpOperand &use, LayoutAttr work);

private:
  LayoutAttr intern(const Layout &layout) {
    return LayoutAttr::get(launch.getContext(), layout);
  }
  Layout getAccumulator(Operation *product);
  LayoutAttr getAnchorOrDefault(Value tile);
  LayoutAttr getFoldedFrom(ReduceOp op);
  LayoutAttr getSinkLayout(Operation *op);
  LayoutAttr findAnchor(Operation *op);
  LayoutAttr findSliceAnchor(vector::ExtractStridedSliceOp op);
  LayoutAttr findCarriedAnchor(Value carried, Value yielded);
  void assignAnchors(Block &block);
  void assignDemands(Block &block);
  void demand(Value tile, LayoutAttr layout);

  gpu::LaunchOp launch;
  /// Whether a reduction wants each row of an accumulator in one warp.
  bool foldsRows = false;
  DenseSet<LayoutAttr> storeLayouts;
  DenseMap<Value, LayoutAttr> anchors;
  DenseMap<Value, Layouts> demands;
  /// Null until their demands are known.
  DenseMap<Value, LayoutAttr> carriedLoads;
};

inline bool isTile(Value value) { return isa<VectorType>(value.getType()); }

/// For a broadcast, a transpose, or a shape_cast of unit dimensions: the
/// dimension of the result that each of the source's runs along.
std::optional<Coordinates> getResultDims(Operation *op);

/// Whether each element of the slice can stay in its thread.
bool keepsThreads(vector::ExtractStridedSliceOp slice, const Layout &whole);

/// The warps that run `region`: its role's, or else the block's. None unless
/// the block's size is a constant.
int64_t countWarps(Region *region);

/// Whether it only hands tiles on, or holds the ops that work on them.
inline bool isControl(Operation *op) {
  return isa<scf::ForOp, scf::IfOp, scf::YieldOp, SpecializeOp, WaitOp>(op);
}

/// For a loop, a branch, or the end of one's block, the result that takes over
/// from `use`. For a wait likewise. Else null.
Value getForwarded(OpOperand &use);

} // namespace mlir::raddle

#endif // RADDLE_LIB_STAGES_DISTRIBUTED_LAYOUTASSIGNMENT_H
