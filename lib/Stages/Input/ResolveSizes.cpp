// Computes the sizes of every tensor from those of the values that really are
// in memory, and checks what each op demands of them.
//
// One walk in program order does both. Two sizes that were asserted equal count
// as one from there on, so a long chain of ops costs a few checks in all, and
// static shapes cost none.

#include "Checker.h"
#include "Generics.h"
#include "IndexingMaps.h"
#include "raddle/Core/Builder/Checks.h"
#include "raddle/Core/Builder/DroppedDims.h"
#include "raddle/Stages/Input/Passes.h"

#include "mlir/Analysis/TopologicalSortUtils.h"
#include "mlir/Dialect/Affine/Utils.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/Matchers.h"
#include "raddle/Core/Dialect/Ops.h"
#include "raddle/Core/Dialect/UserSchedule.h"
#include "raddle/Core/Sparse/Format.h"
#include "llvm/ADT/ScopedHashTable.h"
#include "llvm/ADT/TypeSwitch.h"
#include "llvm/Support/FormatVariadic.h"

namespace mlir::raddle {
#define GEN_PASS_DEF_RESOLVESIZES
#include "raddle/Stages/Input/Passes.h.inc"
} // namespace mlir::raddle

using namespace mlir;
using namespace mlir::raddle;

using Predicate = arith::CmpIPredicate;
using Size = OpFoldResult;
using Sizes = SmallVector<Size>;

namespace {
class SizeResolver {
public:
  explicit SizeResolver(MLIRContext *context)
      : b(UnknownLoc::get(context), context),
        checker([this](Value shaped, int64_t dim) {
          return getSizes(shaped)[dim];
        }) {}

  void run(ModuleOp module) {
    visit(module.getBodyRegion());
    checker.checkVectorDivisions(module);
  }

private:
  void visit(Region &region);
  void visit(Operation *op);
  void replaceDim(tensor::DimOp op);
  void keepCarriedSizes(scf::ForOp loop);
  void keepCommonSizes(scf::IfOp branch);
  void noteElements(linalg::YieldOp yield);

  // Each gives the sizes of an op's result, and checks those of its operands.
  Sizes resolve(tensor::EmptyOp op);
  Sizes resolve(tensor::PadOp op);
  Sizes resolve(tensor::ExtractSliceOp op);
  Sizes resolve(tensor::InsertSliceOp op);
  Sizes resolve(tensor::ConcatOp op);
  Sizes resolve(SortOp op);
  template <typename ExpandOp>
  Sizes expand(ExpandOp op);
  template <typename CollapseOp>
  Sizes collapse(CollapseOp op);
  Sizes resolve(bufferization::AllocTensorOp op);

  void checkLoops(linalg::LinalgOp op);
  void checkIndex(AffineExpr index, ArrayRef<Size> extents, Size size,
                  const Twine &what);
  void checkSlice(OffsetSizeAndStrideOpInterface op, Value whole);
  template <typename InsertOp>
  void checkInsertion(InsertOp op);
  void checkShares(scf::InParallelOp end);
  void checkSameSizes(Value source, Value dest);

  /// Checks `lhs predicate rhs`, unless one of `counts` is zero. The predicate
  /// is `eq`, `sge` or `ult`.
  void require(Size lhs, Predicate predicate, Size rhs, const Twine &message,
               ArrayRef<Size> counts = {});
  void requireEqual(Size lhs, Size rhs, const Twine &message);
  void requireNotNegative(Size size, const Twine &what);
  void requireCountFits(ArrayRef<Size> all);

  Sizes getSizes(Value shaped);
  void setSizes(Value tensor, Sizes resolved);
  /// The one size that stands for all that are known to equal `size`.
  Size getLeader(Size size);

  Size getConstant(int64_t value) { return b.getIndexAttr(value); }
  Value getValue(Size size) {
    return getValueOrCreateConstantIndexOp(b, b.getLoc(), size);
  }
  template <typename ArithOp>
  Size compute(Size lhs, Size rhs) {
    return getLeader(b.createOrFold<ArithOp>(getValue(lhs), getValue(rhs)));
  }
  Size getProduct(ArrayRef<Size> all, ArrayRef<int64_t> dims);

  ImplicitLocOpBuilder b;
  DenseMap<Value, Sizes> sizes;
  llvm::ScopedHashTable<Value, Size> leaders;
  Checker checker;
  /// The op whose demands are being checked.
  Operation *current = nullptr;
};
} // namespace

//===----------------------------------------------------------------------===//
// What is known
//===----------------------------------------------------------------------===//

Size SizeResolver::getLeader(Size size) {
  while (auto value = dyn_cast<Value>(size)) {
    Size leader = leaders.lookup(value);
    if (!leader)
      break;
    size = leader;
  }
  std::optional<int64_t> constant = getConstantIntValue(size);
  return constant ? getConstant(*constant) : size;
}

Sizes SizeResolver::getSizes(Value shaped) {
  auto [known, isNew] = sizes.try_emplace(shaped);
  if (isNew) {
    // Nothing describes this value, so its buffer is asked.
    OpBuilder after(b.getContext());
    after.setInsertionPointAfterValue(shaped);
    Location loc = shaped.getLoc();
    for (auto [dim, size] :
         llvm::enumerate(cast<ShapedType>(shaped.getType()).getShape())) {
      if (ShapedType::isStatic(size))
        known->second.push_back(getConstant(size));
      else if (isa<TensorType>(shaped.getType()))
        known->second.push_back(
            tensor::DimOp::create(after, loc, shaped, dim).getResult());
      else
        known->second.push_back(
            after.createOrFold<memref::DimOp>(loc, shaped, dim));
    }
  }
  return llvm::map_to_vector(known->second,
                             [&](Size size) { return getLeader(size); });
}

void SizeResolver::setSizes(Value tensor, Sizes resolved) {
  for (auto [dim, size] :
       llvm::enumerate(cast<ShapedType>(tensor.getType()).getShape())) {
    if (ShapedType::isDynamic(size))
      continue;
    requireEqual(resolved[dim], getConstant(size),
                 llvm::formatv("sizes disagree: dimension {0} of the result "
                               "must be {1}, as its type says",
                               dim, size));
    resolved[dim] = getConstant(size);
  }
  sizes[tensor] = std::move(resolved);
}

Size SizeResolver::getProduct(ArrayRef<Size> all, ArrayRef<int64_t> dims) {
  Size product = all[dims.front()];
  for (int64_t dim : dims.drop_front())
    product = compute<arith::MulIOp>(product, all[dim]);
  return product;
}

//===----------------------------------------------------------------------===//
// Assertions
//===----------------------------------------------------------------------===//

void SizeResolver::require(Size lhs, Predicate predicate, Size rhs,
                           const Twine &message, ArrayRef<Size> counts) {
  checker.require(current, b.getLoc(), lhs, predicate, rhs, message, counts);
}

void SizeResolver::requireEqual(Size lhs, Size rhs, const Twine &message) {
  lhs = getLeader(lhs);
  rhs = getLeader(rhs);
  if (lhs == rhs)
    return;
  require(lhs, Predicate::eq, rhs, message);
  if (auto value = dyn_cast<Value>(rhs))
    leaders.insert(value, lhs);
  else if (auto value = dyn_cast<Value>(lhs))
    leaders.insert(value, rhs);
}

void SizeResolver::requireNotNegative(Size size, const Twine &what) {
  size = getLeader(size);
  if (auto value = dyn_cast<Value>(size)) {
    if (isa_and_present<tensor::DimOp, memref::DimOp>(value.getDefiningOp()))
      return;
  } else if (*getConstantIntValue(size) >= 0) {
    return;
  }
  require(size, Predicate::sge, getConstant(0), what + " is negative");
}

/// Sizes that are given as numbers could multiply to a product that wraps.
void SizeResolver::requireCountFits(ArrayRef<Size> all) {
  if (llvm::none_of(all, [&](Size size) {
        return checker.ranges.isArbitrary(checker.ranges.get(size));
      }))
    return;
  auto real = [&](double value) -> Value {
    return arith::ConstantOp::create(b, b.getF64FloatAttr(value));
  };
  Value count = real(1);
  for (Size size : all)
    count = b.createOrFold<arith::MulFOp>(
        b.createOrFold<arith::SIToFPOp>(
            b.getF64Type(),
            b.createOrFold<arith::IndexCastOp>(b.getI64Type(), getValue(size))),
        count);
  assertGuard(
      b,
      arith::CmpFOp::create(b, arith::CmpFPredicate::ULE, count, real(0x1p56)),
      "the tensor is past the limit of 2^56 elements");
}

/// Marks the loops whose growth makes `index` smaller.
static void findFallingLoops(AffineExpr index, bool falls,
                             llvm::SmallBitVector &loops) {
  if (auto loop = dyn_cast<AffineDimExpr>(index))
    loops[loop.getPosition()] = falls;
  auto binary = dyn_cast<AffineBinaryOpExpr>(index);
  if (!binary)
    return;
  auto factor = dyn_cast<AffineConstantExpr>(binary.getRHS());
  bool flips =
      index.getKind() == AffineExprKind::Mul && factor && factor.getValue() < 0;
  findFallingLoops(binary.getLHS(), falls != flips, loops);
  findFallingLoops(binary.getRHS(), falls, loops);
}

/// Checks `index` at the two corners of the loops where it is least and
/// greatest. Both are points that the loops visit, so no valid op fails.
void SizeResolver::checkIndex(AffineExpr index, ArrayRef<Size> extents,
                              Size size, const Twine &what) {
  std::string message = "sizes disagree: the loops reach outside " + what.str();
  if (!isMonotonic(index))
    return assertAlwaysInside(b, index, extents, size, message);
  llvm::SmallBitVector falls(extents.size());
  findFallingLoops(index, /*falls=*/false, falls);
  Value zero = getValue(getConstant(0));
  SmallVector<Value> least(extents.size(), zero);
  SmallVector<Value> greatest = least;
  for (auto [loop, extent] : llvm::enumerate(extents)) {
    if (!index.isFunctionOfDim(loop))
      continue;
    (falls[loop] ? least : greatest)[loop] =
        getValue(compute<arith::SubIOp>(extent, getConstant(1)));
  }
  for (ArrayRef<Value> corner : {least, greatest}) {
    Value position = affine::expandAffineExpr(b, b.getLoc(), index, corner, {});
    // An unsigned comparison also catches a negative position.
    if (position)
      require(position, Predicate::ult, size, message, extents);
  }
}

void SizeResolver::checkLoops(linalg::LinalgOp op) {
  struct Use {
    AffineExpr index;
    Size size;
    unsigned operand;
    size_t dim;

    std::string describe() const {
      return llvm::formatv("dimension {0} of operand {1}", dim, operand);
    }
  };
  SmallVector<Use> uses;
  for (OpOperand &operand : op->getOpOperands()) {
    if (!isa<RankedTensorType, MemRefType>(operand.get().getType()))
      continue;
    AffineMap map = op.getMatchingIndexingMap(&operand);
    for (auto [dim, size] : llvm::enumerate(getSizes(operand.get())))
      uses.push_back(
          {map.getResult(dim), size, operand.getOperandNumber(), dim});
  }

  SmallVector<const Use *> firstUses(op.getNumLoops());
  for (const Use &use : uses) {
    auto loop = dyn_cast<AffineDimExpr>(use.index);
    if (!loop)
      continue;
    const Use *&first = firstUses[loop.getPosition()];
    if (!first)
      first = &use;
    else if (first->size != use.size)
      requireEqual(first->size, use.size,
                   "sizes disagree: " + first->describe() + " must equal " +
                       use.describe());
  }
  if (llvm::is_contained(firstUses, nullptr))
    return;
  Sizes extents = llvm::map_to_vector(
      firstUses, [&](const Use *use) { return getLeader(use->size); });
  checker.ranges.setTripCounts(op, extents);
  for (const Use &use : uses)
    if (!isa<AffineDimExpr>(use.index))
      checkIndex(use.index, extents, use.size, use.describe());
}

void SizeResolver::checkSlice(OffsetSizeAndStrideOpInterface op, Value whole) {
  Sizes counts = op.getMixedSizes();
  for (auto [dim, offset, count, stride, size] :
       llvm::enumerate(op.getMixedOffsets(), counts, op.getMixedStrides(),
                       getSizes(whole))) {
    requireNotNegative(count, "size " + Twine(dim) + " of the slice");
    if (isZeroInteger(offset) && isOneInteger(stride) &&
        getLeader(count) == size)
      continue;
    Size steps = compute<arith::SubIOp>(count, getConstant(1));
    Size last =
        compute<arith::AddIOp>(offset, compute<arith::MulIOp>(steps, stride));
    std::string message = llvm::formatv(
        "the slice reaches outside dimension {0} of its tensor", dim);
    checker.requireSmallProduct(current, b.getLoc(), {steps, stride}, message,
                                counts);
    for (Size position : {offset, last})
      require(position, Predicate::ult, size, message, counts);
  }
}

void SizeResolver::checkSameSizes(Value source, Value dest) {
  for (auto [dim, from, to] : llvm::enumerate(getSizes(source), getSizes(dest)))
    requireEqual(from, to,
                 "sizes disagree: source and destination differ in dimension " +
                     Twine(dim));
}

//===----------------------------------------------------------------------===//
// The sizes of each op's result
//===----------------------------------------------------------------------===//

Sizes SizeResolver::resolve(tensor::EmptyOp op) {
  for (Value size : op.getDynamicSizes())
    requireNotNegative(size, "a size of the tensor");
  if (!isSparse(op.getType()))
    requireCountFits(op.getMixedSizes());
  return op.getMixedSizes();
}

Sizes SizeResolver::resolve(bufferization::AllocTensorOp op) {
  if (op.getCopy())
    return getSizes(op.getCopy());
  for (Value size : op.getDynamicSizes())
    requireNotNegative(size, "a size of the tensor");
  return getMixedValues(op.getType().getShape(), op.getDynamicSizes(), b);
}

Sizes SizeResolver::resolve(tensor::PadOp op) {
  Sizes result = getSizes(op.getSource());
  for (auto [size, low, high] :
       llvm::zip(result, op.getMixedLowPad(), op.getMixedHighPad())) {
    requireNotNegative(low, "the low padding");
    requireNotNegative(high, "the high padding");
    requireCountFits({low});
    requireCountFits({high});
    size = compute<arith::AddIOp>(size, compute<arith::AddIOp>(low, high));
  }
  if (result.size() > 1 && !isSparse(op.getType()))
    requireCountFits(result);
  return result;
}

template <typename SliceOp>
static Sizes getKeptSizes(SliceOp op) {
  llvm::SmallBitVector dropped = op.getDroppedDims();
  Sizes kept;
  for (auto [dim, size] : llvm::enumerate(op.getMixedSizes()))
    if (!dropped[dim])
      kept.push_back(size);
  return kept;
}

Sizes SizeResolver::resolve(tensor::ExtractSliceOp op) {
  checkSlice(op, op.getSource());
  return getKeptSizes(op);
}

template <typename InsertOp>
void SizeResolver::checkInsertion(InsertOp op) {
  checkSlice(op, op.getDest());
  for (auto [count, stride] :
       llvm::zip_equal(op.getMixedSizes(), op.getMixedStrides()))
    if (getConstantIntValue(stride).value_or(0) == 0)
      require(count, Predicate::ult,
              b.createOrFold<arith::SelectOp>(
                  b.createOrFold<arith::CmpIOp>(Predicate::eq, getValue(stride),
                                                getValue(getConstant(0))),
                  getValue(getConstant(2)), getValue(getConstant(INT64_MAX))),
              "the slice that is written has a stride of 0");
  for (auto [dim, size, room] :
       llvm::enumerate(getSizes(op.getSource()), getKeptSizes(op)))
    requireEqual(size, room,
                 "sizes disagree: dimension " + Twine(dim) +
                     " of the source must equal that of the slice");
}

void SizeResolver::checkShares(scf::InParallelOp end) {
  for (auto share : end.getRegion().getOps<tensor::ParallelInsertSliceOp>()) {
    b.setLoc(share.getLoc());
    checkInsertion(share);
  }
}

Sizes SizeResolver::resolve(tensor::InsertSliceOp op) {
  checkInsertion(op);
  return getSizes(op.getDest());
}

Sizes SizeResolver::resolve(tensor::ConcatOp op) {
  Sizes result = getSizes(op.getInputs().front());
  for (Value input : op.getInputs().drop_front()) {
    for (auto [dim, size] : llvm::enumerate(getSizes(input))) {
      if (dim == op.getDim())
        result[dim] = compute<arith::AddIOp>(result[dim], size);
      else
        requireEqual(result[dim], size,
                     "sizes disagree: the joined tensors differ in dimension " +
                         Twine(dim));
    }
  }
  return result;
}

Sizes SizeResolver::resolve(SortOp op) {
  Sizes result = getSizes(op.getSource());
  require(result.back(), Predicate::ult, getConstant(INT32_MAX),
          "a row to sort is past the limit of 2^31 - 2 elements");
  requireNotNegative(op.getCount(), "the count");
  require(result.back(), Predicate::sge, op.getCount(),
          "the count is more than the elements of a row");
  result.back() = op.getCount();
  return result;
}

template <typename ExpandOp>
Sizes SizeResolver::expand(ExpandOp op) {
  Sizes result = op.getMixedOutputShape();
  checker.requireNewShape(op, result);
  for (auto [dim, size, group] :
       llvm::enumerate(getSizes(op.getSrc()), op.getReassociationIndices()))
    requireEqual(size, getProduct(result, group),
                 "sizes disagree: the new shape does not hold as many "
                 "elements as dimension " +
                     Twine(dim) + " of the source");
  return result;
}

template <typename CollapseOp>
Sizes SizeResolver::collapse(CollapseOp op) {
  Sizes source = getSizes(op.getSrc());
  return llvm::map_to_vector(
      op.getReassociationIndices(),
      [&](ArrayRef<int64_t> group) { return getProduct(source, group); });
}

//===----------------------------------------------------------------------===//
// The walk
//===----------------------------------------------------------------------===//

void SizeResolver::replaceDim(tensor::DimOp op) {
  Sizes all = getSizes(op.getSource());
  if (all.empty())
    return;
  Value size = getValue(all[0]);
  for (auto [dim, other] : llvm::drop_begin(llvm::enumerate(all))) {
    Value isThis = b.createOrFold<arith::CmpIOp>(Predicate::eq, op.getIndex(),
                                                 getValue(getConstant(dim)));
    size = b.createOrFold<arith::SelectOp>(isThis, getValue(other), size);
  }
  op.replaceAllUsesWith(size);
}

/// Whether `tensor` is `start` after updates that keep its shape.
static bool isUpdateOf(Value tensor, Value start) {
  while (auto result = dyn_cast<OpResult>(tensor)) {
    Operation *op = result.getOwner();
    unsigned number = result.getResultNumber();
    if (auto mask = dyn_cast<vector::MaskOp>(op)) {
      tensor = mask.getMaskBlock()->getTerminator()->getOperand(number);
    } else if (auto update = dyn_cast<DestinationStyleOpInterface>(op)) {
      tensor = update.getTiedOpOperand(result)->get();
    } else if (auto loop = dyn_cast<scf::ForOp>(op);
               loop && isUpdateOf(loop.getYieldedValues()[number],
                                  loop.getRegionIterArg(number))) {
      tensor = loop.getInitArgs()[number];
    } else if (auto branch = dyn_cast<scf::IfOp>(op)) {
      // Only an update in one branch, so that no chain is walked twice.
      Value ifTrue = branch.thenYield().getOperand(number);
      tensor = branch.elseYield().getOperand(number);
      if (branch->isAncestor(tensor.getParentRegion()->getParentOp()))
        std::swap(ifTrue, tensor);
      if (!isUpdateOf(ifTrue, tensor))
        return false;
    } else {
      break;
    }
    if (tensor == start)
      break;
  }
  return tensor == start;
}

void SizeResolver::keepCarriedSizes(scf::ForOp loop) {
  for (auto [init, carried, yielded, result] :
       llvm::zip_equal(loop.getInitArgs(), loop.getRegionIterArgs(),
                       loop.getYieldedValues(), loop.getResults()))
    if (auto type = dyn_cast<RankedTensorType>(init.getType());
        type && !type.hasStaticShape() && isUpdateOf(yielded, carried))
      for (Value same : {Value(carried), Value(result)})
        setSizes(same, getSizes(init));
}

/// A tiled pad is a branch whose two sides spell one size in two ways.
void SizeResolver::keepCommonSizes(scf::IfOp branch) {
  Ranges &ranges = checker.ranges;
  auto isKnownOutside = [&](Size size) {
    auto value = dyn_cast<Value>(size);
    return !value ||
           !branch->isAncestor(value.getParentRegion()->getParentOp());
  };
  for (OpResult result : branch.getResults()) {
    auto type = dyn_cast<RankedTensorType>(result.getType());
    if (!type || type.hasStaticShape())
      continue;
    unsigned number = result.getResultNumber();
    Sizes common = getSizes(result);
    ranges.enterScope();
    for (auto [size, ifTrue, ifFalse] : llvm::zip_equal(
             common, getSizes(branch.thenYield().getOperand(number)),
             getSizes(branch.elseYield().getOperand(number))))
      for (Size own : {ifTrue, ifFalse})
        if (isKnownOutside(own) && ranges.get(ifTrue) == ranges.get(ifFalse))
          size = own;
    ranges.leaveScope();
    sizes[result] = common;
  }
}

void SizeResolver::noteElements(linalg::YieldOp yield) {
  auto op = cast<linalg::LinalgOp>(yield->getParentOp());
  // A thread that fails a check may leave its element unwritten.
  if (op->walk([](Operation *inner) {
          return WalkResult(
              failure(isa<cf::AssertOp>(inner) || !getChecks(inner).empty()));
        }).wasInterrupted())
    return;
  // A thread that fails a check may end, and leave its elements unwritten.
  auto mayFail = [](Operation *inner) {
    return WalkResult(
        failure(isa<cf::AssertOp>(inner) || !getChecks(inner).empty() ||
                (isIntegerDivision(inner) &&
                 isa<VectorType>(inner->getResult(0).getType()))));
  };
  if (isInParallelRegion(op) || op->walk(mayFail).wasInterrupted())
    return;
  for (auto [result, init, value] :
       llvm::zip(op->getResults(), op.getDpsInitsMutable(), yield.getValues()))
    if (overwrites(op, init))
      checker.ranges.noteElements(result, value);
}

void SizeResolver::visit(Operation *op) {
  b.setInsertionPoint(op);
  b.setLoc(op->getLoc());
  current = op;
  auto isUnranked = llvm::IsaPred<UnrankedTensorType, UnrankedMemRefType>;
  if (llvm::any_of(op->getOperandTypes(), isUnranked) ||
      llvm::any_of(op->getResultTypes(), isUnranked))
    return;

  TypeSwitch<Operation *>(op)
      .Case([&](tensor::DimOp dim) { replaceDim(dim); })
      .Case<tensor::EmptyOp, tensor::PadOp, tensor::ExtractSliceOp,
            tensor::InsertSliceOp, tensor::ConcatOp,
            bufferization::AllocTensorOp>(
          [&](auto typed) { setSizes(op->getResult(0), resolve(typed)); })
      .Case([&](SortOp sort) {
        Sizes both = resolve(sort);
        for (Value result : sort.getResults())
          setSizes(result, both);
      })
      .Case<tensor::CastOp, memref::CastOp, memref::MemorySpaceCastOp,
            memref::AssumeAlignmentOp, bufferization::ToBufferOp>([&](auto) {
        setSizes(op->getResult(0), getSizes(op->getOperand(0)));
      })
      .Case<tensor::ExpandShapeOp, memref::ExpandShapeOp>(
          [&](auto typed) { setSizes(typed, expand(typed)); })
      .Case<tensor::CollapseShapeOp, memref::CollapseShapeOp>(
          [&](auto typed) { setSizes(typed, collapse(typed)); })
      .Case([&](memref::TransposeOp view) {
        setSizes(view, applyPermutationMap<Size>(view.getPermutation(),
                                                 getSizes(view.getIn())));
      })
      .Case<memref::AllocOp, memref::AllocaOp>([&](auto allocation) {
        // The host's allocator refuses it itself.
        if (isInLoop(op) || isa<memref::AllocaOp>(op))
          for (Value size : allocation.getDynamicSizes())
            requireNotNegative(size, "a size of the buffer");
      })
      .Case([&](bufferization::ToTensorOp view) {
        setSizes(view.getResult(), getSizes(view.getBuffer()));
      })
      .Case([&](linalg::LinalgOp structured) { checkLoops(structured); })
      .Case([&](memref::SubViewOp view) { checkSlice(view, view.getSource()); })
      .Case([&](bufferization::MaterializeInDestinationOp write) {
        checkSameSizes(write.getSource(), write.getDest());
      })
      .Case([&](memref::CopyOp copy) {
        checkSameSizes(copy.getSource(), copy.getTarget());
      })
      .Case([&](cf::AssertOp own) {
        checker.ranges.assumeAsserted(own.getArg());
      })
      .Case([&](scf::ForOp loop) { keepCarriedSizes(loop); })
      .Case([&](scf::ForallOp loop) {
        for (auto [init, shared, result] : llvm::zip_equal(
                 loop.getOutputs(), loop.getRegionOutArgs(), loop.getResults()))
          for (Value same : {Value(shared), Value(result)})
            setSizes(same, getSizes(init));
      })
      .Case([&](scf::InParallelOp end) { checkShares(end); })
      .Case([&](linalg::YieldOp yield) { noteElements(yield); });
  checker.check(op);

  if (auto update = dyn_cast<DestinationStyleOpInterface>(op))
    for (OpResult result : op->getResults())
      if (isa<RankedTensorType>(result.getType()))
        setSizes(result, getSizes(update.getTiedOpOperand(result)->get()));

  // These regions have room for no op but their own.
  if (!isa<scf::InParallelOp, vector::MaskOp>(op) &&
      !op->hasAttr(kUncheckedAttr))
    for (Region &region : op->getRegions())
      visit(region);
  if (auto branch = dyn_cast<scf::IfOp>(op))
    keepCommonSizes(branch);
}

void SizeResolver::visit(Region &region) {
  for (Block *block : getBlocksSortedByDominance(region)) {
    llvm::ScopedHashTableScope<Value, Size> scope(leaders);
    checker.ranges.enterScope();
    if (block->isEntryBlock())
      checker.ranges.enter(region);
    for (Operation *op : llvm::to_vector(llvm::make_pointer_range(*block)))
      visit(op);
    checker.ranges.leaveScope();
  }
}

namespace {
struct ResolveSizes : raddle::impl::ResolveSizesBase<ResolveSizes> {
  void runOnOperation() override {
    clarifyDroppedDims(getOperation());
    SizeResolver(&getContext()).run(getOperation());
  }
};
} // namespace
