#include "LayoutAssignment.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::raddle;

static ArrayRef<int64_t> getShape(Value tile) {
  return cast<VectorType>(tile.getType()).getShape();
}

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

Value raddle::getForwarded(OpOperand &use) {
  Operation *op = use.getOwner();
  if (auto loop = dyn_cast<scf::ForOp>(op))
    return loop.getTiedLoopResult(&use);
  if (isa<scf::YieldOp>(op))
    return op->getParentOp()->getResult(use.getOperandNumber());
  return isa<WaitOp>(op) ? op->getResult(use.getOperandNumber()) : Value();
}

/// The tile that an op with no tile result works on.
static Value getSunkTile(Operation *op) {
  return TypeSwitch<Operation *, Value>(op)
      .Case([](vector::ScatterOp scatter) { return scatter.getValueToStore(); })
      .Case<WriteSharedOp, WriteBoxOp>(
          [](auto write) { return write.getTile(); })
      .Case<CopyTileOp, PrefetchOp>(
          [](auto copy) { return copy.getPositions(); })
      .Case([](vector::ExtractOp element) { return element.getSource(); })
      .Case([](AssertOp assertion) { return assertion.getCondition(); })
      .Default(Value());
}

bool raddle::keepsThreads(vector::ExtractStridedSliceOp slice,
                          const Layout &whole) {
  SmallVector<int64_t> origin;
  slice.getOffsets(origin);
  return llvm::all_of(llvm::seq<unsigned>(origin.size()), [&](unsigned dim) {
    int64_t span = whole.getThreadSpan(dim);
    return origin[dim] % span == 0 && getShape(slice)[dim] % span == 0;
  });
}

int64_t raddle::countWarps(Region *region) {
  if (auto roles = region->getParentOfType<SpecializeOp>())
    return roles.getWarps()[roles.findRole(region)];
  Value threads = region->getParentOfType<gpu::LaunchOp>().getBlockSizeX();
  return getConstantIntValue(threads).value_or(0) / kWarpSize;
}

Layout LayoutAssignment::getAccumulator(Operation *product) {
  ArrayRef<int64_t> shape = getShape(product->getResult(0));
  int64_t warps = countWarps(product->getParentRegion());
  auto mma = dyn_cast<MmaOp>(product);
  if (!mma)
    return foldsRows ? Layout::fmaRows(shape, warps)
                     : Layout::fmaAccumulator(shape, warps);
  return foldsRows || mma.getInstruction().isAsync
             ? Layout::mmaRows(shape, warps)
             : Layout::mmaAccumulator(shape, warps);
}

LayoutAssignment::LayoutAssignment(gpu::LaunchOp launch) : launch(launch) {
  DenseSet<Operation *> fromProducts;
  auto isFromProduct = [&](Value value) {
    return fromProducts.contains(value.getDefiningOp());
  };
  launch.walk([&](Operation *op) {
    // A product's left operand has whole rows in a warp, as a reduction's has.
    foldsRows |= isa<ReduceOp>(op) ||
                 (isa<MmaOp>(op) && isFromProduct(op->getOperand(0)));
    if (isa<MmaOp>(op) || llvm::any_of(op->getOperands(), isFromProduct))
      fromProducts.insert(isa<scf::YieldOp>(op) ? op->getParentOp() : op);
    if (isa<CopyTileOp>(op))
      storeLayouts.insert(getSinkLayout(op));
    else if (Value tile = getSunkTile(op);
             tile && tile.getDefiningOp<AnchorOp>())
      storeLayouts.insert(findAnchor(tile.getDefiningOp()));
  });
  assignAnchors(launch.getBody().front());
  assignDemands(launch.getBody().front());
  if (carriedLoads.empty())
    return;
  for (auto &[carried, layout] : carriedLoads)
    layout = demands.contains(carried) ? demands[carried].front()
                                       : getAnchorOrDefault(carried);
  anchors.clear();
  demands.clear();
  assignAnchors(launch.getBody().front());
  assignDemands(launch.getBody().front());
}

LayoutAttr LayoutAssignment::getAnchorOrDefault(Value tile) {
  if (LayoutAttr anchored = getAnchor(tile))
    return anchored;
  int64_t last = getShape(tile).size() - 1;
  auto coalesced = launch->getAttrOfType<DenseI64ArrayAttr>(kCoalescedAttr);
  return intern(Layout::blocked(
      getShape(tile), coalesced ? std::min(coalesced[0], last) : last,
      coalesced ? coalesced[1] : 1, countWarps(tile.getParentRegion())));
}

LayoutAttr LayoutAssignment::getFoldedFrom(ReduceOp op) {
  auto tiles = op.getTiles();
  auto anchored =
      llvm::find_if(tiles, [&](Value tile) { return getAnchor(tile); });
  LayoutAttr layout =
      getAnchorOrDefault(anchored == tiles.end() ? tiles.front() : *anchored);
  // Groups of warps exchange nothing.
  if (std::optional<unsigned> dim = layout.getValue().groupDim;
      dim && llvm::is_contained(op.getDims(), *dim))
    return intern(layout.getValue().ungrouped());
  return layout;
}

LayoutAttr LayoutAssignment::getSinkLayout(Operation *op) {
  Value tile = getSunkTile(op);
  if (auto copy = dyn_cast<CopyTileOp>(op))
    return intern(Layout::blocked(getShape(tile), copy.getDim(),
                                  copy.getWidth(),
                                  countWarps(op->getParentRegion())));
  return tile ? getAnchorOrDefault(tile) : nullptr;
}

/// A product's operand is better converted once, as a whole.
LayoutAttr LayoutAssignment::findSliceAnchor(vector::ExtractStridedSliceOp op) {
  LayoutAttr whole = getAnchor(op.getSource());
  if (!whole || !keepsThreads(op, whole.getValue()) ||
      llvm::any_of(op->getUsers(), llvm::IsaPred<MmaOp, vector::ContractionOp>))
    return nullptr;
  return intern(whole.getValue().extend(getShape(op)));
}

LayoutAttr LayoutAssignment::findCarriedAnchor(Value carried, Value yielded) {
  return yielded.getDefiningOp<vector::GatherOp>()
             ? carriedLoads[carried]
             : getAnchorOrDefault(yielded);
}

LayoutAttr LayoutAssignment::findAnchor(Operation *op) {
  ArrayRef<int64_t> shape = getShape(op->getResult(0));
  if (auto anchor = dyn_cast<AnchorOp>(op))
    return intern(Layout::blocked(shape, anchor.getDim(), anchor.getWidth(),
                                  countWarps(op->getParentRegion())));
  if (auto conversion = dyn_cast<ConvertLayoutOp>(op))
    return conversion.getTo();
  if (isa<MmaOp, vector::ContractionOp>(op))
    return intern(getAccumulator(op));
  if (auto reduction = dyn_cast<ReduceOp>(op))
    return intern(getFoldedFrom(reduction).getValue().project(
        shape, llvm::to_vector(llvm::seq<int64_t>(shape.size()))));
  if (isa<SumPartsOp>(op))
    return intern(Layout::mmaRows(shape, countWarps(op->getParentRegion())));
  if (auto slice = dyn_cast<vector::ExtractStridedSliceOp>(op))
    return findSliceAnchor(slice);
  if (auto cast = dyn_cast<vector::BitCastOp>(op)) {
    // Neighbours that a thread holds become its words.
    LayoutAttr source = getAnchor(cast.getSource());
    return source && shape.back() < getShape(cast.getSource()).back()
               ? intern(source.getValue().reinterpret(shape.size() - 1,
                                                      shape.back()))
               : nullptr;
  }
  if (isa<vector::ShapeCastOp>(op)) {
    LayoutAttr source = getAnchor(op->getOperand(0));
    std::optional<Coordinates> dims =
        matchDims(shape, getShape(op->getOperand(0)));
    return source && dims ? intern(source.getValue().project(shape, *dims))
                          : nullptr;
  }
  if (!op->hasTrait<OpTrait::Elementwise>())
    return nullptr;
  // Where anchor layouts differ, one that is stored from saves a second
  // conversion.
  LayoutAttr anchored;
  for (Value operand : op->getOperands())
    if (LayoutAttr own = getAnchor(operand);
        own && (!anchored || storeLayouts.contains(own)))
      anchored = own;
  return anchored;
}

void LayoutAssignment::assignAnchors(Block &block) {
  auto assignInside = [&](Operation &op) {
    for (Region &region : op.getRegions())
      for (Block &inner : region)
        assignAnchors(inner);
  };
  for (Operation &op : block) {
    if (auto loop = dyn_cast<scf::ForOp>(op)) {
      // What a loop carries lives where its body leaves it.
      assignInside(op);
      for (auto [carried, yielded, result] :
           llvm::zip_equal(loop.getRegionIterArgs(), loop.getYieldedValues(),
                           loop.getResults())) {
        if (!isTile(result))
          continue;
        LayoutAttr anchored = findCarriedAnchor(carried, yielded);
        anchors[carried] = anchored;
        anchors[result] = anchored;
      }
      assignInside(op);
    } else if (auto branch = dyn_cast<scf::IfOp>(op)) {
      assignInside(op);
      for (OpResult result : llvm::make_filter_range(op.getResults(), isTile)) {
        unsigned number = result.getResultNumber();
        LayoutAttr anchored = getAnchor(branch.thenYield().getOperand(number));
        if (!anchored)
          anchored = getAnchorOrDefault(branch.elseYield().getOperand(number));
        anchors[result] = anchored;
      }
    } else if (isa<SpecializeOp>(op)) {
      assignInside(op);
    } else {
      for (OpResult result : llvm::make_filter_range(op.getResults(), isTile)) {
        LayoutAttr anchored =
            isa<WaitOp>(op)
                ? getAnchorOrDefault(op.getOperand(result.getResultNumber()))
                : findAnchor(&op);
        anchors[result] = anchored;
      }
    }
  }
}

Layouts LayoutAssignment::getWorkLayouts(Operation *op) {
  if (LayoutAttr sunk = getSinkLayout(op))
    return {sunk};
  if (op->getNumResults() == 0 || !isTile(op->getResult(0)))
    return {};
  LayoutAttr anchored = getAnchor(op->getResult(0));
  if (!anchored)
    return getDemands(op->getResult(0));
  if (isMemoryEffectFree(op) &&
      llvm::none_of(op->getResults(),
                    [&](Value result) { return demands.contains(result); }))
    return {};
  return {anchored};
}

LayoutAttr LayoutAssignment::getSource(OpOperand &use, LayoutAttr work) {
  Operation *op = use.getOwner();
  ArrayRef<int64_t> shape = getShape(use.get());
  unsigned number = use.getOperandNumber();
  const Layout &layout = work.getValue();
  if (std::optional<Coordinates> dims = getResultDims(op))
    return intern(layout.project(shape, *dims));
  if (isa<vector::ExtractStridedSliceOp>(op))
    return getAnchor(op->getResult(0)) ? getAnchor(use.get())
                                       : intern(layout.extend(shape));
  if (isa<SumPartsOp>(op))
    return intern(Layout::mmaRows(shape, layout.getNumWarps()));
  if (isa<vector::BitCastOp, RepeatOp>(op)) {
    Layout source = layout;
    for (auto [dim, size] : llvm::enumerate(shape))
      source = source.reinterpret(dim, size);
    return intern(source);
  }
  if (auto conversion = dyn_cast<ConvertLayoutOp>(op))
    return conversion.getFrom();
  if (auto reduction = dyn_cast<ReduceOp>(op))
    return getFoldedFrom(reduction);
  if (isa<vector::ContractionOp>(op) && number < 2)
    return intern(layout.inRegisters(1 - number, shape[1 - number]));
  if (isa<MmaOp>(op) && number < 2)
    return intern(layout.mmaOperand(
        number, shape[1 - number],
        countPerRegister(getStorageBytes(getElementTypeOrSelf(use.get())))));
  return work;
}

void LayoutAssignment::demand(Value tile, LayoutAttr layout) {
  if (layout && !llvm::is_contained(demands[tile], layout))
    demands[tile].push_back(layout);
}

void LayoutAssignment::assignDemands(Block &block) {
  for (Operation &op : llvm::reverse(block)) {
    if (isControl(&op)) {
      for (OpOperand &use : op.getOpOperands())
        if (isTile(use.get()))
          demand(use.get(), getAnchor(getForwarded(use)));
      for (Region &region : op.getRegions())
        for (Block &inner : region)
          assignDemands(inner);
      continue;
    }
    for (LayoutAttr work : getWorkLayouts(&op))
      for (OpOperand &use : op.getOpOperands())
        if (isTile(use.get()))
          demand(use.get(), getSource(use, work));
  }
}
