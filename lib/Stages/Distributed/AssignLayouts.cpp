// Writes a LayoutAssignment into the IR. Afterwards each tile has one layout,
// and each change of layout is a raddle.convert_layout.

#include "LayoutAssignment.h"

#include "mlir/Dialect/UB/IR/UBOps.h"
#include "mlir/Dialect/Utils/StructuredOpsUtils.h"
#include "mlir/Transforms/RegionUtils.h"
#include "raddle/Stages/Distributed/Passes.h"

namespace mlir::raddle {
#define GEN_PASS_DEF_ASSIGNLAYOUTS
#include "raddle/Stages/Distributed/Passes.h.inc"
} // namespace mlir::raddle

using namespace mlir;
using namespace mlir::raddle;

/// Whether it multiplies M x K by K x N, in the accumulator's type.
static bool isPlainProduct(vector::ContractionOp op) {
  Type type = getElementTypeOrSelf(op.getAcc());
  return op.getKind() == vector::CombiningKind::ADD &&
         isRowMajorMatmul(op.getIndexingMaps()) &&
         op.getLhsType().getElementType() == type &&
         op.getRhsType().getElementType() == type;
}

static bool hasLayoutRule(Operation *op) {
  if (llvm::none_of(op->getOperands(), isTile) &&
      llvm::none_of(op->getResults(), isTile))
    return true;
  auto isOfRank0 = [](Type type) {
    return isa<VectorType>(type) && cast<VectorType>(type).getRank() == 0;
  };
  if (llvm::any_of(op->getResultTypes(), isOfRank0))
    return false;
  if (auto product = dyn_cast<vector::ContractionOp>(op))
    return isPlainProduct(product);
  if (auto product = dyn_cast<MmaOp>(op))
    return product.getType().getRank() == 2;
  if (auto element = dyn_cast<vector::ExtractOp>(op))
    return element.getSourceVectorType().getNumElements() == 1 &&
           !isTile(element);
  if (auto cast = dyn_cast<vector::BitCastOp>(op))
    return llvm::isPowerOf2_64(cast.getType().getElementTypeBitWidth()) &&
           llvm::isPowerOf2_64(
               cast.getSourceVectorType().getElementTypeBitWidth());
  return isa<RaddleDialect>(op->getDialect()) || getResultDims(op) ||
         op->hasTrait<OpTrait::Elementwise>() ||
         op->hasTrait<OpTrait::ConstantLike>() ||
         isa<scf::ForOp, scf::IfOp, scf::YieldOp, vector::BroadcastOp,
             vector::ExtractStridedSliceOp, vector::GatherOp, vector::ScatterOp,
             vector::StepOp, vector::TransferReadOp>(op);
}

/// Canonicalization hoists constants, out of roles and launches alike.
static void sinkConstantTiles(Region &region) {
  auto builder = OpBuilder::atBlockBegin(&region.front());
  SetVector<Value> captured;
  getUsedValuesDefinedAbove(region, captured);
  for (Value tile : llvm::make_filter_range(captured, isTile)) {
    Operation *op = tile.getDefiningOp();
    if (!op || !op->hasTrait<OpTrait::ConstantLike>())
      continue;
    replaceAllUsesInRegionWith(tile, builder.clone(*op)->getResult(0), region);
    if (op->use_empty())
      op->erase();
  }
}

/// Canonicalization makes these of gathers and scatters of neighbours.
static void respellAccess(Operation *op) {
  if (!isa<vector::LoadOp, vector::MaskedLoadOp, vector::StoreOp,
           vector::MaskedStoreOp>(op))
    return;
  auto operands = llvm::to_vector_of<Value>(op->getOperands());
  if (isa<vector::StoreOp>(op))
    std::ranges::rotate(operands, operands.begin() + 1);
  Value tile = op->getNumResults() ? op->getResult(0) : operands.back();
  auto type = cast<VectorType>(tile.getType());
  Value buffer = operands[0];
  if (type.getRank() != 1 || cast<MemRefType>(buffer.getType()).getRank() != 1)
    return;

  ImplicitLocOpBuilder b(op->getLoc(), op);
  Value steps = vector::StepOp::create(b, type.clone(b.getIndexType()));
  bool isMasked = operands.size() == 4;
  Value mask = isMasked ? operands[2]
                        : arith::ConstantOp::create(
                              b, b.getOneAttr(type.clone(b.getI1Type())));
  if (op->getNumResults() == 0) {
    vector::ScatterOp::create(b, Type(), buffer, operands[1], steps, mask,
                              tile);
  } else {
    Value fill = isMasked ? operands[3] : ub::PoisonOp::create(b, type);
    op->replaceAllUsesWith(vector::GatherOp::create(
        b, type, buffer, operands[1], steps, mask, fill));
  }
  op->erase();
}

static LogicalResult prepare(gpu::LaunchOp launch) {
  if (countWarps(&launch.getBody()) < 1)
    return launch.emitOpError("needs a constant number of warps for its tiles");
  launch.walk(respellAccess);
  sinkConstantTiles(launch.getBody());
  for (auto roles : launch.getBody().getOps<SpecializeOp>())
    llvm::for_each(roles.getRoles(), sinkConstantTiles);
  auto check = [&](Operation *op) -> WalkResult {
    if (!hasLayoutRule(op))
      return op->emitOpError("cannot be distributed to threads");
    auto roles = op->getParentOfType<SpecializeOp>();
    Operation *scope = roles ? roles : launch;
    for (Value tile : llvm::make_filter_range(op->getOperands(), isTile))
      if (!scope->isAncestor(tile.getParentRegion()->getParentOp()))
        return op->emitOpError("uses a tile that other threads hold");
    return success();
  };
  return failure(launch.getBody().walk(check).wasInterrupted());
}

namespace {
class LayoutWriter {
public:
  explicit LayoutWriter(gpu::LaunchOp launch)
      : launch(launch), layouts(launch), b(launch.getLoc(), launch) {}
  void run();

private:
  Value get(Value tile, LayoutAttr layout);
  void rewrite(Block &block);
  void rewriteControl(Operation *op);
  void rewriteWork(Operation *op);

  gpu::LaunchOp launch;
  LayoutAssignment layouts;
  ImplicitLocOpBuilder b;
  /// What stands for each of the original tiles, in each layout.
  DenseMap<std::pair<Value, LayoutAttr>, Value> versions;
  SmallVector<Operation *> unused;
};
} // namespace

/// A tile is converted at its first use in another layout.
Value LayoutWriter::get(Value tile, LayoutAttr layout) {
  if (Value known = versions.lookup({tile, layout}))
    return known;
  LayoutAttr from = layouts.getAnchor(tile);
  Value converted = ConvertLayoutOp::create(
      b, tile.getType(), versions.at({tile, from}), from, layout);
  return versions[{tile, layout}] = converted;
}

void LayoutWriter::rewriteControl(Operation *op) {
  // What comes from outside is converted once, and for every way through.
  visitUsedValuesDefinedAbove(op->getRegions(), [&](OpOperand *use) {
    for (LayoutAttr layout : layouts.getDemands(use->get()))
      get(use->get(), layout);
  });
  for (OpOperand &use : op->getOpOperands())
    if (isTile(use.get()))
      use.set(get(use.get(), layouts.getAnchor(getForwarded(use))));
  auto keep = [&](ValueRange values) {
    for (Value tile : llvm::make_filter_range(values, isTile))
      versions[{tile, layouts.getAnchor(tile)}] = tile;
  };
  keep(op->getResults());
  for (Region &region : op->getRegions()) {
    for (Block &block : region) {
      keep(block.getArguments());
      rewrite(block);
    }
  }
}

void LayoutWriter::rewriteWork(Operation *op) {
  Layouts works = layouts.getWorkLayouts(op);
  if (works.empty() && llvm::any_of(op->getResults(), isTile))
    unused.push_back(op);
  for (auto [number, work] : llvm::enumerate(works)) {
    SmallVector<Value> operands;
    for (OpOperand &use : op->getOpOperands())
      operands.push_back(isTile(use.get())
                             ? get(use.get(), layouts.getSource(use, work))
                             : use.get());
    if (isa<AnchorOp>(op)) {
      versions[{op->getResult(0), work}] = operands.front();
      unused.push_back(op);
      continue;
    }
    Operation *copy = number + 1 == works.size() ? op : b.clone(*op);
    copy->setOperands(operands);
    if (llvm::any_of(op->getResults(), isTile) && !isa<ConvertLayoutOp>(op))
      copy->setDiscardableAttr(kLayoutAttr, work);
    for (auto [result, own] :
         llvm::zip_equal(op->getResults(), copy->getResults()))
      versions[{result, work}] = own;
  }
}

void LayoutWriter::rewrite(Block &block) {
  for (Operation &op : block) {
    b.setInsertionPoint(&op);
    b.setLoc(op.getLoc());
    if (isControl(&op))
      rewriteControl(&op);
    else
      rewriteWork(&op);
  }
}

void LayoutWriter::run() {
  rewrite(launch.getBody().front());
  for (Operation *op : llvm::reverse(unused))
    op->erase();
  launch->removeAttr(kCoalescedAttr);
}

namespace {
struct AssignLayouts : raddle::impl::AssignLayoutsBase<AssignLayouts> {
  void runOnOperation() override {
    SmallVector<gpu::LaunchOp> launches;
    getOperation()->walk<WalkOrder::PreOrder>([&](gpu::LaunchOp launch) {
      if (getSchedule(launch) && !isOnPlainRoute(launch))
        launches.push_back(launch);
      return WalkResult::skip();
    });
    for (gpu::LaunchOp launch : launches) {
      if (failed(prepare(launch)))
        return signalPassFailure();
      LayoutWriter(launch).run();
    }
  }
};
} // namespace
