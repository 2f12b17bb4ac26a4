#include "LayoutAssignment.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "raddle/Core/Chips/Chip.h"

using namespace mlir;
using namespace mlir::raddle;

static ArrayRef<int64_t> getShape(Value tile) {
  return cast<VectorType>(tile.getType()).getShape();
}

static bool isTile(Value value) { return isa<VectorType>(value.getType()); }

/// Pairs the dimensions of `from` with those of `to`, where both have the same
/// sizes other than 1.
static std::optional<Coordinates> matchDims(ArrayRef<int64_t> from,
                                            ArrayRef<int64_t> to) {
  Coordinates dims(from.size());
  const auto *next = to.begin();
  for (auto [dim, size] : llvm::zip_equal(dims, from)) {
    if (size == 1)
      continue;
    next =
        std::find_if(next, to.end(), [](int64_t other) { return other != 1; });
    if (next == to.end() || *next != size)
      return std::nullopt;
    dim = next++ - to.begin();
  }
  return dims;
}

std::optional<Coordinates> raddle::getResultDims(Operation *op) {
  if (auto transpose = dyn_cast<vector::TransposeOp>(op))
    return Coordinates(
        ArrayRef(invertPermutationVector(transpose.getPermutation())));
  if (isa<vector::ShapeCastOp>(op))
    return matchDims(getShape(op->getOperand(0)), getShape(op->getResult(0)));
  if (!isa<vector::BroadcastOp>(op) || !isTile(op->getOperand(0)))
    return std::nullopt;
  int64_t rank = getShape(op->getResult(0)).size();
  return llvm::to_vector<4>(
      llvm::seq<int64_t>(rank - getShape(op->getOperand(0)).size(), rank));
}

/// The tile that an op with no tile result works on.
static Value getSunkTile(Operation *op) {
  if (auto scatter = dyn_cast<vector::ScatterOp>(op))
    return scatter.getValueToStore();
  if (auto write = dyn_cast<vector::TransferWriteOp>(op))
    return write.getVector();
  if (auto copy = dyn_cast<CopyTileOp>(op))
    return copy.getPositions();
  if (auto write = dyn_cast<WriteBoxOp>(op))
    return write.getTile();
  if (auto assertion = dyn_cast<AssertOp>(op))
    return assertion.getCondition();
  return {};
}

Value raddle::getNarrowOperand(Value operand) {
  if (isa_and_present<arith::ExtFOp, arith::ExtSIOp, arith::ExtUIOp>(
          operand.getDefiningOp()))
    return operand.getDefiningOp()->getOperand(0);
  return operand;
}

int64_t LayoutAssignment::countWarps(Value tile) {
  auto roles = tile.getParentRegion()->getParentOfType<SpecializeOp>();
  return roles && roles.getProducer().isAncestor(tile.getParentRegion())
             ? kWarpgroupWarps
             : schedule.getWarps();
}

Layout LayoutAssignment::getAccumulator(ArrayRef<int64_t> shape) {
  int64_t warps = schedule.getWarps();
  if (schedule.getRoute() == Route::FMA)
    return schedule.isAttention() ? Layout::fmaRows(shape, warps)
                                  : Layout::fmaAccumulator(shape, warps);
  return schedule.isAttention() || schedule.getRoute() == Route::WGMMA
             ? Layout::mmaRows(shape, warps)
             : Layout::mmaAccumulator(shape, warps);
}

LayoutAssignment::LayoutAssignment(gpu::LaunchOp launch)
    : launch(launch), schedule(getSchedule(launch)) {
  launch.walk([&](Operation *op) {
    if (Value tile = getSunkTile(op); tile && tile.getDefiningOp<AnchorOp>())
      storeLayouts.insert(findAnchor(tile.getDefiningOp()));
  });
  assignAnchors(launch.getBody().front());
  assignDemands(launch.getBody().front());
}

const Layout *LayoutAssignment::intern(const Layout &layout) {
  auto found = llvm::find(layouts, layout);
  return found == layouts.end() ? &layouts.emplace_back(layout) : &*found;
}

const Layout *LayoutAssignment::getAnchorOrDefault(Value tile) {
  if (const Layout *anchored = getAnchor(tile))
    return anchored;
  int64_t last = getShape(tile).size() - 1;
  auto run = launch->getAttrOfType<DenseI64ArrayAttr>(kCoalescedAttr);
  return intern(Layout::blocked(getShape(tile),
                                run ? std::min(run[0], last) : last,
                                run ? run[1] : 1, countWarps(tile)));
}

const Layout *LayoutAssignment::findAnchor(Operation *op) {
  ArrayRef<int64_t> shape = getShape(op->getResult(0));
  if (auto anchor = dyn_cast<AnchorOp>(op))
    return intern(Layout::blocked(shape, anchor.getDim(), anchor.getWidth(),
                                  countWarps(anchor)));
  if (isa<vector::ContractionOp>(op))
    return intern(getAccumulator(shape));
  if (auto wait = dyn_cast<WaitOp>(op))
    return getAnchor(wait.getTile());
  if (auto reduction = dyn_cast<vector::MultiDimReductionOp>(op)) {
    Coordinates kept;
    for (auto [dim, isReduced] : llvm::enumerate(reduction.getReductionMask()))
      if (!isReduced)
        kept.push_back(dim);
    return intern(
        getAnchorOrDefault(reduction.getSource())->project(shape, kept));
  }
  if (isa<vector::ShapeCastOp>(op)) {
    const Layout *source = getAnchor(op->getOperand(0));
    std::optional<Coordinates> dims =
        matchDims(shape, getShape(op->getOperand(0)));
    return source && dims ? intern(source->project(shape, *dims)) : nullptr;
  }
  if (!op->hasTrait<OpTrait::Elementwise>())
    return nullptr;
  // Where anchor layouts differ, one that is stored from saves a second
  // conversion.
  const Layout *anchored = nullptr;
  for (Value operand : op->getOperands())
    if (const Layout *own = getAnchor(operand);
        own && (!anchored || storeLayouts.contains(own)))
      anchored = own;
  return anchored;
}

void LayoutAssignment::assignAnchors(Block &block) {
  for (Operation &op : block) {
    if (auto loop = dyn_cast<scf::ForOp>(op)) {
      // What a loop carries lives where its body leaves it.
      assignAnchors(*loop.getBody());
      for (auto [carried, yielded, result] :
           llvm::zip_equal(loop.getRegionIterArgs(), loop.getYieldedValues(),
                           loop.getResults())) {
        if (!isTile(result))
          continue;
        const Layout *anchored = getAnchorOrDefault(yielded);
        anchors[carried] = anchored;
        anchors[result] = anchored;
      }
      assignAnchors(*loop.getBody());
    } else if (isa<SpecializeOp>(op)) {
      for (Region &role : op.getRegions())
        assignAnchors(role.front());
    } else if (op.getNumResults() == 1 && isTile(op.getResult(0))) {
      const Layout *anchored = findAnchor(&op);
      anchors[op.getResult(0)] = anchored;
    }
  }
}

SmallVector<const Layout *, 2> LayoutAssignment::getWorkLayouts(Operation *op) {
  if (Value tile = getSunkTile(op))
    return {getAnchorOrDefault(tile)};
  if (op->getNumResults() != 1)
    return {};
  SmallVector<const Layout *, 2> wanted = getDemands(op->getResult(0));
  if (const Layout *anchored = getAnchor(op->getResult(0));
      anchored && !wanted.empty())
    return {anchored};
  return wanted;
}

std::pair<Value, const Layout *>
LayoutAssignment::getSource(OpOperand &use, const Layout *work) {
  Operation *op = use.getOwner();
  Value tile = use.get();
  unsigned number = use.getOperandNumber();
  if (std::optional<Coordinates> dims = getResultDims(op))
    return {tile, intern(work->project(getShape(tile), *dims))};
  if (isa<vector::ExtractStridedSliceOp>(op))
    return {tile, intern(work->extend(getShape(tile)))};
  if (isa<vector::MultiDimReductionOp>(op) && number == 0)
    return {tile, getAnchorOrDefault(tile)};
  if (!isa<vector::ContractionOp>(op) || number == 2)
    return {tile, work};

  int64_t kSize = getShape(tile)[1 - number];
  if (schedule.getRoute() == Route::FMA)
    return {tile, intern(work->inRegisters(1 - number, kSize))};
  tile = getNarrowOperand(tile);
  if (schedule.getRoute() == Route::WGMMA &&
      tile.getDefiningOp<vector::TransferReadOp>())
    return {tile, nullptr};
  int64_t perWord = 4 / getStorageBytes(getElementTypeOrSelf(tile));
  return {tile, intern(work->mmaOperand(number, kSize, perWord))};
}

void LayoutAssignment::demand(Value tile, const Layout *layout) {
  if (layout && !llvm::is_contained(demands[tile], layout))
    demands[tile].push_back(layout);
}

void LayoutAssignment::assignDemands(Block &block) {
  for (Operation &op : llvm::reverse(block)) {
    if (auto loop = dyn_cast<scf::ForOp>(op)) {
      for (auto [init, yielded, result] :
           llvm::zip_equal(loop.getInitArgs(), loop.getYieldedValues(),
                           loop.getResults())) {
        demand(init, getAnchor(result));
        demand(yielded, getAnchor(result));
      }
      assignDemands(*loop.getBody());
      continue;
    }
    for (Region &role : op.getRegions())
      assignDemands(role.front());
    for (const Layout *work : getWorkLayouts(&op))
      for (OpOperand &use : op.getOpOperands())
        if (isTile(use.get())) {
          auto [tile, layout] = getSource(use, work);
          demand(tile, layout);
        }
  }
}
