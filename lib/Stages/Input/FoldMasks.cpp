// Folds vector.mask, and rewrites the ops that upstream folds or lowers
// to a wrong value. docs/upstream-faults.md lists those.
//
// This uses no pattern driver, since every driver runs the faulty folds.

#include "LaneMasks.h"
#include "raddle/Core/Builder/DroppedDims.h"
#include "raddle/Core/Formula/LoopNest.h"
#include "raddle/Stages/Input/Passes.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/Matchers.h"
#include "llvm/ADT/TypeSwitch.h"

namespace mlir::raddle {
#define GEN_PASS_DEF_FOLDMASKS
#include "raddle/Stages/Input/Passes.h.inc"
} // namespace mlir::raddle

using namespace mlir;

using raddle::getLaneMask;
using vector::CombiningKind;

static void replace(Operation *op, ValueRange values) {
  op->replaceAllUsesWith(values);
  op->erase();
}

/// The value of every lane of `mask`, if they are known to agree.
static std::optional<bool> getUniformValue(Value mask) {
  if (matchPattern(mask, m_One()))
    return true;
  if (matchPattern(mask, m_Zero()))
    return false;
  SmallVector<std::optional<int64_t>> bounds;
  if (auto constant = mask.getDefiningOp<vector::ConstantMaskOp>())
    llvm::append_range(bounds, constant.getMaskDimSizes());
  else if (auto prefix = mask.getDefiningOp<vector::CreateMaskOp>())
    for (Value bound : prefix.getOperands())
      bounds.push_back(getConstantIntValue(bound));
  else
    return std::nullopt;

  auto type = cast<VectorType>(mask.getType());
  bool isFull = !type.isScalable();
  for (auto [dim, bound] : llvm::enumerate(bounds)) {
    if (bound && *bound <= 0)
      return false;
    isFull &= bound && (type.getRank() == 0 || *bound >= type.getDimSize(dim));
  }
  return isFull ? std::optional(true) : std::nullopt;
}

static Value select(ImplicitLocOpBuilder &b, Value mask, Value on, Value off) {
  if (std::optional<bool> uniform = getUniformValue(mask))
    return *uniform ? on : off;
  return arith::SelectOp::create(b, mask, on, off);
}

/// Gives `value` the shape of `like`, which differs only in unit dimensions.
static Value dropUnitDims(ImplicitLocOpBuilder &b, Value value, Type like) {
  auto type = cast<VectorType>(value.getType());
  auto shaped = dyn_cast<VectorType>(like);
  if (!shaped)
    return vector::ExtractOp::create(b, value,
                                     SmallVector<int64_t>(type.getRank(), 0));
  VectorType reshaped = shaped.clone(type.getElementType());
  if (reshaped == type)
    return value;
  return vector::ShapeCastOp::create(b, reshaped, value);
}

//===----------------------------------------------------------------------===//
// Reductions
//===----------------------------------------------------------------------===//

static Value getIdentity(ImplicitLocOpBuilder &b, CombiningKind kind,
                         Type type) {
  TypedAttr identity = raddle::getIdentity(kind, getElementTypeOrSelf(type));
  if (auto shaped = dyn_cast<VectorType>(type))
    identity = DenseElementsAttr::get(shaped, identity);
  return arith::ConstantOp::create(b, identity);
}

/// Folds `op`, which reduces its first operand into `accumulator` under `mask`.
/// The mask may be null.
static void foldReduction(ImplicitLocOpBuilder &b, Operation *op,
                          CombiningKind kind, Value accumulator, Value mask) {
  Value source = op->getOperand(0);
  auto type = cast<VectorType>(source.getType());
  Type result = op->getResult(0).getType();
  if (mask && getUniformValue(mask) == false)
    return replace(op, accumulator);

  auto shaped = dyn_cast<VectorType>(result);
  if (!type.isScalable() &&
      type.getNumElements() == (shaped ? shaped.getNumElements() : 1)) {
    Value combined = vector::makeArithReduction(
        b, b.getLoc(), kind, dropUnitDims(b, source, result), accumulator);
    if (mask)
      combined =
          select(b, dropUnitDims(b, mask, result), combined, accumulator);
    return replace(op, combined);
  }
  if (mask)
    op->setOperand(0, select(b, mask, source, getIdentity(b, kind, type)));
}

static void foldReduction(ImplicitLocOpBuilder &b, vector::ReductionOp op,
                          Value mask) {
  // With no lane on and no accumulator, a sum is +0 and not its identity, -0.
  if (!op.getAcc())
    op.getAccMutable().assign(
        op.getKind() == CombiningKind::ADD
            ? arith::ConstantOp::create(b, b.getZeroAttr(op.getType()))
            : getIdentity(b, op.getKind(), op.getType()));
  foldReduction(b, op, op.getKind(), op.getAcc(), mask);
}

//===----------------------------------------------------------------------===//
// Accesses
//===----------------------------------------------------------------------===//

static void addMask(ImplicitLocOpBuilder &b, MutableOperandRange own,
                    Value mask) {
  if (!own.empty() && getUniformValue(own[0].get()) != true)
    mask = arith::AndIOp::create(b, mask, own[0].get());
  own.assign(mask);
}

Value raddle::getLaneMask(ImplicitLocOpBuilder &b, VectorTransferOpInterface op,
                          Value mask) {
  AffineMap map = compressUnusedDims(op.getPermutationMap());
  VectorType lanes = op.getVectorType().clone(b.getI1Type());
  if (map.isIdentity() && mask.getType() == lanes)
    return mask;
  if (map.getNumDims() == 0)
    return vector::BroadcastOp::create(b, lanes,
                                       dropUnitDims(b, mask, b.getI1Type()));

  int64_t repeated = map.getNumResults() - map.getNumDims();
  SmallVector<int64_t> shape, order;
  for (auto [index, size] : llvm::zip(map.getResults(), lanes.getShape())) {
    if (auto dim = dyn_cast<AffineDimExpr>(index)) {
      order.push_back(repeated + dim.getPosition());
    } else {
      order.push_back(static_cast<int64_t>(shape.size()));
      shape.push_back(size);
    }
  }
  llvm::append_range(shape, cast<VectorType>(mask.getType()).getShape());
  mask = b.createOrFold<vector::BroadcastOp>(
      VectorType::get(shape, b.getI1Type()), mask);
  return vector::TransposeOp::create(b, mask, order);
}

static Value getPaddingVector(ImplicitLocOpBuilder &b,
                              vector::TransferReadOp op) {
  return vector::BroadcastOp::create(b, op.getVectorType(), op.getPadding());
}

/// Makes the users of `result` see `passthru` where `mask` is false.
static void applyPassthru(ImplicitLocOpBuilder &b, Value result, Value mask,
                          Value passthru) {
  b.setInsertionPointAfterValue(result);
  auto chosen = arith::SelectOp::create(b, mask, result, passthru);
  result.replaceAllUsesExcept(chosen, chosen);
}

static void foldRead(ImplicitLocOpBuilder &b, vector::TransferReadOp op,
                     Value mask, Value passthru) {
  if (getUniformValue(mask) == false)
    return replace(op, passthru ? passthru : getPaddingVector(b, op));
  addMask(b, op.getMaskMutable(), mask);
  if (passthru)
    applyPassthru(b, op.getResult(), getLaneMask(b, op, mask), passthru);
}

static void foldWrite(ImplicitLocOpBuilder &b, vector::TransferWriteOp op,
                      Value mask) {
  if (getUniformValue(mask) == false)
    return replace(op, op->getNumResults() ? op.getBase() : ValueRange());
  addMask(b, op.getMaskMutable(), mask);
}

static void foldGather(ImplicitLocOpBuilder &b, vector::GatherOp op, Value mask,
                       Value passthru) {
  if (getUniformValue(mask) == false)
    return replace(op, passthru ? passthru : op.getPassThru());
  addMask(b, op.getMaskMutable(), mask);
  if (passthru)
    applyPassthru(b, op.getResult(), mask, passthru);
}

/// Upstream folds a whole tensor that is read and written back to the tensor
/// itself, even under a mask. A select that changes nothing parts the pair.
static void partReadFromWrite(vector::TransferWriteOp write) {
  auto read = write.getVector().getDefiningOp<vector::TransferReadOp>();
  if (!read || (!read.getMask() && !write.getMask()) ||
      !isa<TensorType>(write.getShapedType()) ||
      read.getShapedType() != write.getShapedType() ||
      !write.getShapedType().hasStaticShape() ||
      write.getShapedType().getNumElements() !=
          write.getVectorType().getNumElements())
    return;
  ImplicitLocOpBuilder b(write.getLoc(), write);
  Value mask = read.getMask() ? getLaneMask(b, read, read.getMask())
                              : getLaneMask(b, write, write.getMask());
  write.getValueToStoreMutable().assign(
      arith::SelectOp::create(b, mask, read, getPaddingVector(b, read)));
}

//===----------------------------------------------------------------------===//
// The mask op
//===----------------------------------------------------------------------===//

static void foldMask(vector::MaskOp op) {
  ImplicitLocOpBuilder b(op.getLoc(), op);
  Value mask = op.getMask();
  Value passthru = op.getPassthru();
  std::optional<bool> uniform = getUniformValue(mask);
  Operation *inner = op.getMaskableOp();
  SmallVector<Value> yielded = op.getMaskBlock()->back().getOperands();
  if (!inner) {
    if (passthru)
      yielded[0] = select(b, mask, yielded[0], passthru);
    return replace(op, yielded);
  }

  auto contraction = dyn_cast<vector::ContractionOp>(inner);
  if (contraction && uniform == false)
    return replace(op, contraction.getAcc());
  if (uniform != true &&
      !isa<vector::TransferReadOp, vector::TransferWriteOp, vector::GatherOp,
           vector::ReductionOp, vector::MultiDimReductionOp>(inner))
    return;
  inner->moveBefore(op);
  replace(op, yielded);
  if (uniform == true)
    return;

  b.setInsertionPoint(inner);
  TypeSwitch<Operation *>(inner)
      .Case([&](vector::TransferReadOp read) {
        foldRead(b, read, mask, passthru);
      })
      .Case([&](vector::TransferWriteOp write) { foldWrite(b, write, mask); })
      .Case([&](vector::GatherOp gather) {
        foldGather(b, gather, mask, passthru);
      })
      .Case([&](vector::ReductionOp fold) { foldReduction(b, fold, mask); })
      .Case([&](vector::MultiDimReductionOp fold) {
        foldReduction(b, fold, fold.getKind(), fold.getAcc(), mask);
      });
}

/// Upstream moves an scf.if down into the loop's body, and gives the wrong
/// branch's value to all but the first copy of a result that is forwarded
/// twice.
static void readFirstCopies(scf::WhileOp loop) {
  DenseMap<Value, Value> firstCopies;
  for (auto [forwarded, argument] : llvm::zip_equal(
           loop.getConditionOp().getArgs(), loop.getAfterArguments()))
    if (auto [first, isNew] = firstCopies.try_emplace(forwarded, argument);
        !isNew && forwarded.getDefiningOp<scf::IfOp>())
      argument.replaceAllUsesWith(first->second);
}

namespace {
struct FoldMasks : raddle::impl::FoldMasksBase<FoldMasks> {
  void runOnOperation() override {
    raddle::clarifyDroppedDims(getOperation());
    getOperation()->walk(foldMask);
    getOperation()->walk([](Operation *op) {
      ImplicitLocOpBuilder b(op->getLoc(), op->getContext());
      if (auto write = dyn_cast<vector::TransferWriteOp>(op)) {
        partReadFromWrite(write);
      } else if (auto fold = dyn_cast<vector::MultiDimReductionOp>(op)) {
        b.setInsertionPoint(op);
        foldReduction(b, fold, fold.getKind(), fold.getAcc(), nullptr);
      } else if (auto loop = dyn_cast<scf::WhileOp>(op)) {
        readFirstCopies(loop);
      }
    });
  }
};
} // namespace
