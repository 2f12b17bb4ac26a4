// Front ends keep a loop's counter and condition in tensors of one element.
// Each op on those would be a launch, and each test would wait for the device.
// Where they follow from what the host knows, they become its scalars. So do
// all those of a loop that moves only single elements, which is then one
// kernel.

#include "Generics.h"
#include "raddle/Stages/Input/Passes.h"

#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/IR/Iterators.h"
#include "mlir/IR/Matchers.h"
#include "raddle/Core/Analysis/ValueFlow.h"
#include "raddle/Core/Formula/LoopNest.h"

namespace mlir::raddle {
#define GEN_PASS_DEF_SCALARIZECOUNTERS
#include "raddle/Stages/Input/Passes.h.inc"
} // namespace mlir::raddle

using namespace mlir;
using namespace mlir::raddle;
using Values = SmallVector<Value>;

static bool isCell(Value value) {
  auto type = dyn_cast<RankedTensorType>(value.getType());
  return type && type.hasStaticShape() && type.getNumElements() == 1 &&
         !type.getEncoding() && isTileElement(type.getElementType());
}

static Operation *getOwner(Value value) {
  Operation *op = value.getDefiningOp();
  return op ? op : value.getParentBlock()->getParentOp();
}

static bool isJoin(Value value) {
  return isa<scf::ForOp, scf::WhileOp, scf::IfOp>(getOwner(value));
}

static bool isSlice(Value cell) {
  auto slice = cell.getDefiningOp<tensor::ExtractSliceOp>();
  return slice && !slice.getSourceType().getEncoding();
}

static bool isRepeated(Value value) {
  return value.getParentRegion()->getParentOfType<LoopLikeOpInterface>();
}

/// The other name of what a loop carries, which must have the same type.
static Value getTwin(Value join) {
  auto argument = dyn_cast<BlockArgument>(join);
  auto result = dyn_cast<OpResult>(join);
  if (auto loop = dyn_cast<scf::ForOp>(getOwner(join)))
    return argument ? Value(loop.getTiedLoopResult(argument))
                    : loop.getTiedLoopRegionIterArg(result);
  auto loop = dyn_cast<scf::WhileOp>(getOwner(join));
  if (!loop || (argument && argument.getOwner() == loop.getBeforeBody()))
    return join;
  return argument ? Value(loop.getResult(argument.getArgNumber()))
                  : loop.getAfterArguments()[result.getResultNumber()];
}

/// The cells from which the host can compute `cell`, if it can.
static std::optional<Values> getInputs(Value cell) {
  Operation *op = cell.getDefiningOp();
  Values inputs;
  if (DenseElementsAttr constant; matchPattern(cell, m_Constant(&constant)) ||
                                  isa_and_present<tensor::FromElementsOp>(op))
    return inputs;
  if (isJoin(cell)) {
    for (OpOperand *use : getIncoming(cell))
      inputs.push_back(use->get());
    inputs.push_back(getTwin(cell));
  } else if (auto map = dyn_cast_if_present<linalg::GenericOp>(op)) {
    if (!llvm::all_of(map.getBody()->without_terminator(), [](Operation &own) {
          return isa<arith::ArithDialect>(own.getDialect());
        }))
      return std::nullopt;
    for (OpOperand &use : op->getOpOperands())
      if (!isCell(use.get()) && !map.isScalar(&use))
        return std::nullopt;
      else if (isCell(use.get()) && map.payloadUsesValueFromOperand(&use))
        inputs.push_back(use.get());
  } else if (isa_and_present<tensor::CollapseShapeOp, tensor::ExpandShapeOp>(
                 op) &&
             isCell(op->getOperand(0))) {
    inputs.push_back(op->getOperand(0));
  } else {
    return std::nullopt;
  }
  return inputs;
}

static void addInputs(SetVector<Value> &cells) {
  for (size_t next = 0; next < cells.size(); ++next)
    cells.insert_range(getInputs(cells[next]).value_or(Values()));
}

/// If the loop's tensor work is all on single elements, adds those that it has.
static bool addElements(Operation *loop, SetVector<Value> &elements) {
  constexpr int64_t kMaxOps = 256;
  int64_t ops = 0;
  bool movesElements = false;
  SetVector<Value> found;
  auto visit = [&](Operation *op) {
    if (++ops > kMaxOps || isa<func::CallOp>(op))
      return WalkResult::interrupt();
    movesElements |= isa<tensor::InsertSliceOp, tensor::ExtractSliceOp>(op);
    if (isa<tensor::EmptyOp, arith::ConstantOp>(op))
      return WalkResult::advance();
    if (auto insert = dyn_cast<tensor::InsertSliceOp>(op)) {
      found.insert(insert.getSource());
      return WalkResult(success(isCell(insert.getSource()) && !isCell(insert) &&
                                !insert.getType().getEncoding()));
    }
    for (Value result : op->getResults())
      if (isCell(result) && (getInputs(result) || isSlice(result)))
        found.insert(result);
      else if (isa<ShapedType>(result.getType()) && !isJoin(result))
        return WalkResult::interrupt();
    return WalkResult::advance();
  };
  if (loop->walk<WalkOrder::PreOrder>(visit).wasInterrupted() || !movesElements)
    return false;

  elements.insert_range(found);
  return true;
}

static DenseSet<Value> findHostCells(Operation *root) {
  SetVector<Value> elements, tested, cells;
  root->walk<WalkOrder::PreOrder>([&](Operation *op) {
    return isa<scf::ForOp, scf::WhileOp>(op) && !isInParallelRegion(op) &&
                   addElements(op, elements)
               ? WalkResult::skip()
               : WalkResult::advance();
  });
  addInputs(elements);
  cells.insert_range(elements);
  // The host must not wait for what only a kernel reads, as a scatter's place.
  DenseSet<Operation *> inKernels;
  root->walk<WalkOrder::PreOrder>([&](scf::ForOp loop) {
    if (!loop->getParentOfType<LoopLikeOpInterface>() && isScalarCode(loop))
      loop.walk([&](tensor::ExtractOp read) { inKernels.insert(read); });
    return WalkResult::skip();
  });
  root->walk([&](Operation *op) {
    auto read = dyn_cast<tensor::ExtractOp>(op);
    if ((!read && !isa<scf::ForOp, scf::WhileOp>(op)) ||
        isInParallelRegion(op) || inKernels.contains(op))
      return;
    if (!read)
      cells.insert_range(llvm::make_filter_range(op->getResults(), isCell));
    else if (isCell(read.getTensor()) && isRepeated(read))
      tested.insert(read.getTensor());
  });
  addInputs(tested);
  cells.insert_range(tested);
  addInputs(cells);

  // A bound that each trip would wait for is fetched once instead.
  Values onDevice;
  DenseMap<Value, Values> readers;
  for (Value cell : cells) {
    std::optional<Values> inputs = getInputs(cell);
    if (!inputs && !elements.contains(cell) &&
        (isRepeated(cell) || !tested.contains(cell) ||
         !getElementTypeOrSelf(cell).isIntOrIndex()))
      onDevice.push_back(cell);
    for (Value input : inputs.value_or(Values()))
      readers[input].push_back(cell);
  }
  DenseSet<Value> onHost(cells.begin(), cells.end());
  while (!onDevice.empty())
    if (Value cell = onDevice.pop_back_val(); onHost.erase(cell))
      onDevice.append(readers[cell]);
  // What a loop reads only as it is needs no fetch ahead of time.
  for (Value cell : cells)
    if (!getInputs(cell) && !elements.contains(cell) &&
        llvm::none_of(readers[cell],
                      [&](Value reader) { return onHost.contains(reader); }))
      onHost.erase(cell);
  return onHost;
}

static Value compute(ImplicitLocOpBuilder &b, Value cell,
                     const DenseMap<Value, Value> &scalars, bool isFetched) {
  if (isSlice(cell)) {
    auto slice = cell.getDefiningOp<tensor::ExtractSliceOp>();
    return tensor::ExtractOp::create(
        b, slice.getSource(),
        getValueOrCreateConstantIndexOp(b, b.getLoc(),
                                        slice.getMixedOffsets()));
  }
  if (isFetched)
    return tensor::ExtractOp::create(
        b, cell,
        Values(cast<ShapedType>(cell.getType()).getRank(),
               arith::ConstantIndexOp::create(b, 0)));
  if (DenseElementsAttr constant; matchPattern(cell, m_Constant(&constant)))
    return arith::ConstantOp::create(b, constant.getSplatValue<TypedAttr>());
  Operation *op = cell.getDefiningOp();
  auto map = dyn_cast<linalg::GenericOp>(op);
  if (!map)
    return scalars.lookup_or(op->getOperand(0), op->getOperand(0));
  IRMapping elements;
  for (auto [element, operand] :
       llvm::zip_equal(map.getBody()->getArguments(), op->getOperands()))
    elements.map(element, scalars.lookup_or(operand, operand));
  for (Operation &own : map.getBody()->without_terminator())
    b.clone(own, elements);
  return elements.lookupOrDefault(map.getBody()->getTerminator()->getOperand(
      cast<OpResult>(cell).getResultNumber()));
}

static void scalarize(Operation *root, const DenseSet<Value> &onHost) {
  SmallVector<std::pair<Value, bool>> cells;
  SetVector<OpOperand *> incoming;
  auto add = [&](ValueRange values) {
    for (Value cell : values)
      if (onHost.contains(cell)) {
        cells.emplace_back(cell, !getInputs(cell));
        incoming.insert_range(getIncoming(cell));
      }
  };
  root->walk<WalkOrder::PreOrder>([&](Operation *op) {
    add(op->getResults());
    for (Region &region : op->getRegions())
      for (Block &block : region)
        add(block.getArguments());
  });

  // The device's readers get a fill, which fuses into them.
  DenseMap<Value, Value> scalars;
  Values tensors;
  for (auto [cell, isFetched] : cells) {
    ImplicitLocOpBuilder b(cell.getLoc(), cell.getContext());
    b.setInsertionPointAfterValue(cell);
    auto type = cast<RankedTensorType>(cell.getType());
    auto uses = llvm::to_vector(llvm::make_pointer_range(cell.getUses()));
    Value scalar = cell;
    if (isJoin(cell)) {
      cell.setType(type.getElementType());
    } else {
      scalar = compute(b, cell, scalars, isFetched);
      tensors.push_back(cell);
    }
    Value tensor = cell;
    if (!isFetched && !matchPattern(cell, m_Constant())) {
      tensors.push_back(tensor::EmptyOp::create(b, type, ValueRange()));
      tensor = tensors.emplace_back(buildFill(b, scalar, tensors.back()));
    }
    scalars[tensor] = scalar;
    for (OpOperand *use : uses)
      use->set(tensor);
  }
  for (OpOperand *use : incoming)
    use->set(scalars.at(use->get()));
  root->walk([&](tensor::InsertSliceOp slice) {
    Value scalar = scalars.lookup(slice.getSource());
    if (!scalar || !isRepeated(slice) || scalars.contains(slice) ||
        slice.getType().getEncoding())
      return;
    IRRewriter b(slice);
    b.replaceOpWithNewOp<tensor::InsertOp>(
        slice, scalar, slice.getDest(),
        getValueOrCreateConstantIndexOp(b, slice.getLoc(),
                                        slice.getMixedOffsets()));
  });
  root->walk([&](tensor::ExtractOp read) {
    Value scalar = scalars.lookup(read.getTensor());
    if (scalar && scalar != read.getResult() &&
        llvm::all_of(read.getIndices(),
                     [](Value i) { return isZeroInteger(i); }))
      read.replaceAllUsesWith(scalar);
  });
  SetVector<Operation *> old;
  for (Value tensor : tensors)
    if (Operation *op = tensor.getDefiningOp())
      old.insert(op);
  root->walk<WalkOrder::PostOrder, ReverseIterator>([&](Operation *op) {
    if ((old.contains(op) || isa<tensor::ExtractOp, tensor::EmptyOp>(op)) &&
        isOpTriviallyDead(op))
      op->erase();
  });
}

namespace {
struct ScalarizeCounters
    : raddle::impl::ScalarizeCountersBase<ScalarizeCounters> {
  void runOnOperation() override {
    DenseSet<Value> onHost = findHostCells(getOperation());
    if (onHost.empty())
      return markAllAnalysesPreserved();
    scalarize(getOperation(), onHost);
  }
};
} // namespace
