// Turns nests of scalar loops into the maps, reductions, contractions and scans
// that they spell, so that they get tiles, fusion and tensor cores.
//
// The phases work on a copy of the nest: normalise it (NormalizeNest.h);
// analyse it (ScalarNest.h); distribute its loops (LoopDistributor.h). If one
// refuses, the copy is erased.

#include "LoopDistributor.h"
#include "NormalizeNest.h"
#include "raddle/Stages/Input/Passes.h"

#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/IRMapping.h"
#include "raddle/Core/Dialect/UserSchedule.h"
#include "raddle/Core/Sparse/Code.h"

namespace mlir::raddle {
#define GEN_PASS_DEF_RAISELOOPS
#include "raddle/Stages/Input/Passes.h.inc"
} // namespace mlir::raddle

using namespace mlir;
using namespace mlir::raddle;

/// Fewer points are not worth a kernel of their own, or one in each trip of a
/// loop around them.
constexpr int64_t kMinPoints = 256;
constexpr int64_t kMinRepeatedPoints = 4096;
/// Each may become a launch.
constexpr int64_t kMaxStatements = 16;
/// These keep the time for a program linear in its size.
constexpr int64_t kMaxOps = 512;
constexpr unsigned kMaxDepth = 8;

static bool isLoop(Operation *op) {
  return isa<scf::ForOp, scf::ParallelOp, scf::ForallOp, affine::AffineForOp,
             affine::AffineParallelOp>(op);
}

static bool isCandidate(Operation *root) {
  int64_t ops = 0;
  return isLoop(root) &&
         !root->walk<WalkOrder::PreOrder>([&](Operation *op) {
                return WalkResult(success(
                    ++ops <= kMaxOps &&
                    llvm::is_contained(
                        {"affine", "arith", "math", "memref", "scf", "tensor"},
                        op->getName().getDialectNamespace()) &&
                    llvm::none_of(op->getResultTypes(),
                                  llvm::IsaPred<VectorType>)));
              })
              .wasInterrupted();
}

/// Threads already run a map of buffers well, and in place. As an op it is only
/// better where it replaces one whole buffer.
static bool isWorthRaising(ScalarNest &nest, int64_t minPoints) {
  int64_t statements = 0;
  bool isLarge = false;
  bool isMap = nest.recurrences.empty();
  for (auto &[block, axes] : nest.blockAxes) {
    double points = 1;
    for (unsigned axis : axes)
      points *= static_cast<double>(
          nest.axes[axis].span.asConstant().value_or(minPoints));
    isLarge |= points >= static_cast<double>(minPoints);
    Operation *loop = block->getParentOp();
    if (isLoop(loop) && loop->getNumResults() != 0) {
      isMap = false;
      ++statements;
    }
  }
  bool isWhole = true;
  for (const ScalarNest::Access &access : nest.accesses) {
    if (!access.stored)
      continue;
    ++statements;
    isMap &= access.box->axes.size() == access.axes.size();
    isWhole &= nest.isWhole(access) &&
               llvm::count_if(nest.accesses, [&](const auto &other) {
                 return other.array == access.array;
               }) == 1;
  }
  return isLarge && !nest.accesses.empty() && statements <= kMaxStatements &&
         (!isMap || (statements == 1 && isWhole));
}

static LogicalResult raise(Operation *root, const BufferAliases &aliases,
                           int64_t minPoints, bool peels) {
  ImplicitLocOpBuilder b(root->getLoc(), root);
  auto draft = scf::ExecuteRegionOp::create(b, TypeRange());
  Block *built = b.createBlock(&draft.getRegion());
  // A scalar that nothing uses would cost a reduction.
  Values wanted = llvm::filter_to_vector(
      Values(root->getResults()), [](Value own) { return !own.use_empty(); });
  auto source = scf::ExecuteRegionOp::create(b, ValueRange(wanted).getTypes());
  b.createBlock(&source.getRegion());
  IRMapping copies;
  b.clone(*root, copies);
  scf::YieldOp::create(b, llvm::map_to_vector(wanted, [&](Value own) {
                         return copies.lookup(own);
                       }));

  FailureOr<Values> results = failure();
  if (succeeded(lowerAffineOps(source)) &&
      (!peels || succeeded(peelFirstTrip(source)))) {
    flattenConditions(source);
    hoistInvariants(source);
    ScalarNest nest(source);
    if (succeeded(nest.analyze(aliases)) && isWorthRaising(nest, minPoints))
      results = LoopDistributor(nest).run();
  }
  if (succeeded(results)) {
    source.erase();
    root->getBlock()->getOperations().splice(root->getIterator(),
                                             built->getOperations());
    for (auto [old, result] : llvm::zip_equal(wanted, *results))
      old.replaceAllUsesWith(result);
    root->erase();
  }
  draft.erase();
  return results;
}

/// Whether the host runs the loop in any case. Any other may be one kernel, and
/// must not become a launch for each trip.
static bool onlySteers(Operation *loop) {
  if (!isa<scf::ForOp, scf::WhileOp, affine::AffineForOp>(loop))
    return false;
  bool launches = false;
  bool countsSteps =
      isa<scf::WhileOp>(loop) || loop->getRegion(0).getArgument(0).use_empty();
  for (Region &region : loop->getRegions())
    for (Operation &op : region.getOps()) {
      launches |= isa<linalg::LinalgOp, func::CallOp, gpu::LaunchOp>(op);
      countsSteps &= isLoop(&op) || op.hasTrait<OpTrait::IsTerminator>() ||
                     isa<arith::ArithDialect>(op.getDialect());
    }
  return launches || countsSteps;
}

static void search(Region &region, const BufferAliases &aliases,
                   unsigned depth) {
  int64_t minPoints = depth == 0 ? kMinPoints : kMinRepeatedPoints;
  for (Block &block : region)
    for (Operation &own : llvm::make_early_inc_range(block)) {
      Operation *op = &own;
      if (isCandidate(op) &&
          (succeeded(raise(op, aliases, minPoints, /*peels=*/false)) ||
           succeeded(raise(op, aliases, minPoints, /*peels=*/true))))
        continue;
      bool isBranch = isa<scf::IfOp>(op);
      if (!isBranch && (depth == kMaxDepth || !onlySteers(op)))
        continue;
      // Tensors in an affine loop do not bufferize.
      if (Operation *next = op->getNextNode(); isa<affine::AffineForOp>(op)) {
        if (!isCandidate(op) || failed(lowerAffineOps(op)))
          continue;
        op = next->getPrevNode();
      }
      for (Region &inner : op->getRegions())
        search(inner, aliases, depth + !isBranch);
    }
}

namespace {
struct RaiseLoops : raddle::impl::RaiseLoopsBase<RaiseLoops> {
  void runOnOperation() override {
    BufferAliases aliases(getOperation());
    for (auto function : getOperation().getOps<func::FuncOp>())
      if (!function->hasAttr(kAnyBuffersAttr))
        search(function.getBody(), aliases, /*depth=*/0);
  }
};
} // namespace
