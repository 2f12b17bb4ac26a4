// Turns a nest of loops over tiles back into the ops on whole tensors that it
// tiles. These keep the size of a block's tile, and join the pipeline in front
// of fusion, so they get layouts, tensor cores and pipelined loads.
//
// The phases: interpret the nest on terms (Interpreter.h), closing each loop as
// it ends (Loops.h); simplify; emit (Emitter.h). A nest that any of them
// refuses stays as it was written.

#include "Emitter.h"

#include "raddle/Core/Dialect/Remarks.h"
#include "raddle/Core/Dialect/UserSchedule.h"
#include "raddle/Stages/Raised/Passes.h"

namespace mlir::raddle {
#define GEN_PASS_DEF_RAISETILES
#include "raddle/Stages/Raised/Passes.h.inc"
} // namespace mlir::raddle

using namespace mlir;
using namespace mlir::raddle;

/// These keep the time for a program linear in its size.
constexpr int64_t kMaxOps = 4096;
constexpr unsigned kMaxDepth = 16;
/// A smaller vector fits a block, and has a route of its own.
constexpr int64_t kLargeVector = 8192;

static int64_t countLanes(Operation *op) {
  int64_t most = 0;
  for (Type type : op->getOperandTypes())
    if (auto vector = dyn_cast<VectorType>(type))
      most = std::max(most, vector.getNumElements());
  return most;
}

static bool isTileWork(Operation *op) {
  return isa<linalg::GenericOp, tensor::PadOp, tensor::InsertSliceOp,
             tensor::ParallelInsertSliceOp, vector::ContractionOp,
             vector::MultiDimReductionOp>(op) ||
         countLanes(op) > kLargeVector;
}

/// Its threads stay as they were written.
static bool isDistributed(Operation *op) {
  auto loop = dyn_cast<scf::ForallOp>(op);
  return loop && loop.getMapping() &&
         llvm::any_of(*loop.getMapping(), [](Attribute mapping) {
           return !isa<gpu::GPUBlockMappingAttr, gpu::GPUWarpgroupMappingAttr,
                       gpu::GPUWarpMappingAttr>(mapping);
         });
}

static bool isTooDeep(Operation *op, Operation *root) {
  unsigned depth = 0;
  for (; op != root; op = op->getParentOp())
    if (isa<LoopLikeOpInterface>(op) && ++depth == kMaxDepth)
      return true;
  return false;
}

static bool isCandidate(Operation *root) {
  if (isa<vector::TransferWriteOp, vector::StoreOp>(root)) {
    Operation *producer = root->getOperand(0).getDefiningOp();
    return countLanes(root) > kLargeVector ||
           (producer && isa<scf::ForOp, vector::ContractionOp>(producer) &&
            countLanes(root) > kLargeVector / 8);
  }
  if (!isa<scf::ForOp, scf::ForallOp>(root))
    return false;
  auto loop = dyn_cast<scf::ForallOp>(root);
  bool isMapped = loop && loop.getMapping();
  int64_t ops = 0;
  bool hasTiles = false;
  WalkResult walk = root->walk<WalkOrder::PreOrder>([&](Operation *op) {
    hasTiles |= isTileWork(op) || (isMapped && countLanes(op) != 0);
    return WalkResult(
        failure(++ops > kMaxOps || isDistributed(op) ||
                (isa<LoopLikeOpInterface>(op) && isTooDeep(op, root))));
  });
  return hasTiles && !walk.wasInterrupted();
}

static LogicalResult raise(Operation *root, const BufferAliases &aliases) {
  Terms terms(root->getLoc());
  Refusal refusal;
  std::optional<Effects> effects =
      Interpreter(root, aliases, terms, refusal).run();
  if (effects && succeeded(replaceNest(root, terms, *effects, refusal)))
    return success();
  if (!isa<scf::ForOp>(root))
    root->setAttr(
        kNoteAttr,
        StringAttr::get(
            root->getContext(),
            "its tiles run as they were written, since " +
                (refusal.loc ? refusal.why : "it is too large to follow")));
  return failure();
}

static void search(Region &region, const BufferAliases &aliases,
                   unsigned depth) {
  for (Block &block : region)
    for (Operation &op : llvm::make_early_inc_range(block)) {
      bool isTried = isCandidate(&op);
      if ((isTried && succeeded(raise(&op, aliases))) ||
          !isa<scf::ForOp, scf::IfOp, scf::WhileOp>(op) || depth == kMaxDepth)
        continue;
      for (Region &inner : op.getRegions())
        search(inner, aliases, depth + isa<scf::ForOp>(op));
    }
}

namespace {
struct RaiseTiles : raddle::impl::RaiseTilesBase<RaiseTiles> {
  void runOnOperation() override {
    BufferAliases aliases(getOperation());
    for (auto function : getOperation().getOps<func::FuncOp>())
      if (!function->hasAttr(kAnyBuffersAttr))
        search(function.getBody(), aliases, /*depth=*/0);
  }
};
} // namespace
