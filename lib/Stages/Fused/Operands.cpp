#include "Operands.h"

#include "Recompute.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "raddle/Core/Dialect/Raddle.h"
#include "raddle/Core/Formula/DeviceOps.h"
#include "raddle/Core/Formula/LoopNest.h"
#include "raddle/Core/Formula/Sizes.h"
#include "raddle/Stages/Fused/Plan.h"

using namespace mlir;
using namespace mlir::raddle;
using linalg::GenericOp;

/// How many values a search looks at.
constexpr size_t kMaxValues = 48;
/// For each weight. Products hide that many, while their tiles are large.
constexpr double kMaxInstructions = 24;
/// Of the operand's bytes.
constexpr double kMaxShare = 0.75;
/// In one element.
constexpr double kMaxWeights = 32;

std::optional<unsigned> raddle::findDim(GenericOp op, OpOperand &operand,
                                        unsigned loop) {
  return op.getMatchingIndexingMap(&operand).getResultPosition(
      getAffineDimExpr(loop, op.getContext()));
}

bool raddle::onlyWidens(Operation *op) {
  return isa<GenericOp>(op) &&
         llvm::all_of(
             op->getRegion(0).front().without_terminator(),
             llvm::IsaPred<arith::ExtFOp, arith::ExtSIOp, arith::ExtUIOp>);
}

static bool isElementwise(Operation *op) {
  if (!op || !isDeviceOp(op))
    return false;
  auto generic = dyn_cast<GenericOp>(op);
  if (!generic)
    return isReshape(op);
  LoopNest nest = LoopNest::classify(generic);
  return nest.kind == LoopNest::Elementwise && nest.taps.empty() &&
         generic.getBody()->getOps<cf::AssertOp>().empty();
}

Value raddle::lookThroughWidening(Value value) {
  for (Operation *op = value.getDefiningOp();
       isElementwise(op) &&
       (isReshape(op) || (onlyWidens(op) && op->getNumOperands() == 2 &&
                          isa<TensorType>(op->getOperand(0).getType())));
       op = value.getDefiningOp())
    value = op->getOperand(0);
  return value;
}

/// Whether the op only gathers, and copies the last `dims` dimensions whole.
static bool gathersWhole(Operation *op, unsigned dims) {
  auto generic = dyn_cast<GenericOp>(op);
  if (!generic || generic.getNumLoops() <= dims || op->getNumResults() != 1)
    return false;
  Value yielded = generic.getBody()->getTerminator()->getOperand(0);
  auto extract = yielded.getDefiningOp<tensor::ExtractOp>();
  if (!extract || extract->getParentOp() != op ||
      extract.getIndices().size() <= dims)
    return false;
  return llvm::all_of(
      extract.getIndices().take_back(dims), [&](Value position) {
        auto index = position.getDefiningOp<linalg::IndexOp>();
        return index && index->hasOneUse() &&
               llvm::none_of(generic.getDpsInputOperands(),
                             [&](OpOperand *input) {
                               return generic.getMatchingIndexingMap(input)
                                   .isFunctionOfDim(index.getDim());
                             });
      });
}

bool raddle::gathersMatrices(Operation *op) { return gathersWhole(op, 2); }
bool raddle::gathersLines(Operation *op) { return gathersWhole(op, 1); }

static SmallVector<Operation *> findDequantisationOf(Value input) {
  Value operand = lookThroughWidening(input);
  if (getStorageBytes(getElementTypeOrSelf(operand)) > 2)
    return {};
  double elements = countElements(operand);
  SetVector<Value> values;
  values.insert(operand);
  SmallVector<Operation *> ops;
  double bytes = 0;
  double instructions = 0;
  bool isQuantised = false;
  for (size_t next = 0; next < values.size(); ++next) {
    if (next == kMaxValues)
      return {};
    Value value = values[next];
    Operation *op = value.getDefiningOp();
    if (!isa<RankedTensorType>(value.getType()) ||
        (op && isCopiedIntoKernels(op)))
      continue;
    auto concat = dyn_cast_if_present<tensor::ConcatOp>(op);
    if (concat ? interleaves(concat)
               : isElementwise(op) && !gathersMatrices(op)) {
      ops.push_back(op);
      instructions += getElementCost(op) * countElements(value);
      values.insert_range(getUsedValues(op));
      continue;
    }
    bytes += countBytes(value);
    Type type = getElementTypeOrSelf(value);
    isQuantised |= countElements(value) * kMaxWeights >= elements &&
                   (type.isInteger() || getStorageBytes(type) == 1);
  }
  if (!isQuantised || bytes > kMaxShare * countBytes(operand) ||
      instructions > kMaxInstructions * elements)
    return {};
  return ops;
}

SmallVector<Operation *> raddle::findDequantisation(GenericOp contraction) {
  unsigned column = LoopNest::classify(contraction).loops[Column].back();
  for (bool spansColumns : {true, false})
    for (OpOperand *input : contraction.getDpsInputOperands())
      if (AffineMap map = contraction.getMatchingIndexingMap(input);
          !contraction.isScalar(input) && map.isProjectedPermutation() &&
          map.isFunctionOfDim(column) == spansColumns)
        if (SmallVector<Operation *> ops = findDequantisationOf(input->get());
            !ops.empty())
          return ops;
  return {};
}

/// The op, and the elementwise ones that follow from it.
static SetVector<Operation *> collectEpilogue(Operation *op) {
  SetVector<Operation *> ops;
  ops.insert(op);
  for (size_t next = 0; next < std::min(ops.size(), kMaxValues); ++next)
    for (Operation *user : ops[next]->getUsers())
      if (user->getBlock() == op->getBlock() && isElementwise(user))
        ops.insert(user);
  return ops;
}

bool raddle::haveCommonEpilogue(Operation *first, Operation *second) {
  SetVector<Operation *> epilogue = collectEpilogue(first);
  return llvm::any_of(collectEpilogue(second),
                      [&](Operation *op) { return epilogue.contains(op); });
}

bool raddle::areGatedPair(GenericOp first, GenericOp second) {
  if (first.getIndexingMaps() != second.getIndexingMaps() ||
      !llvm::equal(first->getOperandTypes(), second->getOperandTypes()))
    return false;
  bool sharesInput = false;
  for (auto [own, other] : llvm::zip(first.getInputs(), second.getInputs())) {
    own = lookThroughWidening(own);
    other = lookThroughWidening(other);
    if (getElementTypeOrSelf(own) != getElementTypeOrSelf(other))
      return false;
    sharesInput |= own == other;
  }
  return sharesInput && haveCommonEpilogue(first, second);
}
