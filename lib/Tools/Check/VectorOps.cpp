// Vector ops for which upstream's CPU lowering gives wrong values: it drops a
// mask inside a mask, lets dead lanes into some reductions, ignores strides in
// a gather, and packs the bits of narrow elements.

#include "Rewrites.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/TypeUtilities.h"
#include "raddle/Core/Dialect/Raddle.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using vector::CombiningKind;

static APFloat getFloatIdentity(CombiningKind kind,
                                const llvm::fltSemantics &semantics) {
  switch (kind) {
  case CombiningKind::ADD:
    return APFloat::getZero(semantics, /*Negative=*/true);
  case CombiningKind::MUL:
    return APFloat::getOne(semantics);
  case CombiningKind::MINIMUMF:
  case CombiningKind::MAXIMUMF:
    return APFloat::getInf(semantics, kind == CombiningKind::MAXIMUMF);
  default:
    return APFloat::getQNaN(semantics);
  }
}

static APInt getIntegerIdentity(CombiningKind kind, unsigned bits) {
  switch (kind) {
  case CombiningKind::MUL:
    return APInt(bits, 1);
  case CombiningKind::AND:
  case CombiningKind::MINUI:
    return APInt::getAllOnes(bits);
  case CombiningKind::MINSI:
    return APInt::getSignedMaxValue(bits);
  case CombiningKind::MAXSI:
    return APInt::getSignedMinValue(bits);
  default:
    return APInt::getZero(bits);
  }
}

TypedAttr raddle::getNeutral(CombiningKind kind, Type element) {
  if (auto floatType = dyn_cast<FloatType>(element))
    return FloatAttr::get(
        element, getFloatIdentity(kind, floatType.getFloatSemantics()));
  return IntegerAttr::get(
      element, getIntegerIdentity(kind, element.isIndex()
                                            ? 64
                                            : element.getIntOrFloatBitWidth()));
}

static void neutralizeDeadLanes(ImplicitLocOpBuilder &builder,
                                OpOperand &source, CombiningKind kind,
                                Value mask) {
  auto type = cast<VectorType>(source.get().getType());
  auto identity = DenseElementsAttr::get(
      type, Attribute(raddle::getNeutral(kind, type.getElementType())));
  source.set(
      arith::SelectOp::create(builder, mask, source.get(),
                              arith::ConstantOp::create(builder, identity)));
}

/// Makes the op inside obey the mask by itself, if it can.
static bool pushMaskInside(ImplicitLocOpBuilder &builder, Operation *inner,
                           Value mask) {
  auto combine = [&](Value own) -> Value {
    return own ? arith::AndIOp::create(builder, mask, own) : mask;
  };
  if (auto read = dyn_cast<vector::TransferReadOp>(inner))
    read.getMaskMutable().assign(combine(read.getMask()));
  else if (auto write = dyn_cast<vector::TransferWriteOp>(inner))
    write.getMaskMutable().assign(combine(write.getMask()));
  else if (auto gather = dyn_cast<vector::GatherOp>(inner))
    gather.getMaskMutable().assign(combine(gather.getMask()));
  else if (auto reduction = dyn_cast<vector::ReductionOp>(inner))
    neutralizeDeadLanes(builder, inner->getOpOperand(0), reduction.getKind(),
                        mask);
  else if (auto multiple = dyn_cast<vector::MultiDimReductionOp>(inner))
    neutralizeDeadLanes(builder, inner->getOpOperand(0), multiple.getKind(),
                        mask);
  else
    return false;
  return true;
}

void raddle::removeMaskRegions(ModuleOp module) {
  module.walk([](vector::MaskOp op) {
    ImplicitLocOpBuilder builder(op.getLoc(), op);
    if (Operation *inner = op.getMaskableOp()) {
      if (!pushMaskInside(builder, inner, op.getMask()))
        return;
      inner->moveBefore(op);
    }
    SmallVector<Value> results =
        op.getMaskBlock()->getTerminator()->getOperands();
    if (op.hasPassthru())
      results[0] = arith::SelectOp::create(builder, op.getMask(), results[0],
                                           op.getPassthru());
    op.replaceAllUsesWith(results);
    op.erase();
  });
  // Upstream folds this to its source, without the accumulator.
  module.walk([](vector::MultiDimReductionOp op) {
    if (!op.getReductionDims().empty())
      return;
    OpBuilder builder(op);
    op.replaceAllUsesWith(vector::makeArithReduction(
        builder, op.getLoc(), op.getKind(), op.getSource(), op.getAcc()));
    op.erase();
  });
}

namespace {
/// One loop over the lanes of a vector, in row-major order. Lanes pass through
/// the stack, since LLVM is slow to compile a variable index into a vector.
class LaneLoop {
public:
  /// `carried` is the vector that a read fills in, or null.
  LaneLoop(Operation *op, VectorType type, Value carried)
      : builder(op->getLoc(), op), op(op), type(type) {
    if (carried)
      filled = spill(carried);
    loop = scf::ForOp::create(builder, constant(0),
                              constant(type.getNumElements()), constant(1));
    builder.setInsertionPointToStart(loop.getBody());
    live = arith::ConstantIntOp::create(builder, 1, 1);
  }

  Value getLane() { return loop.getInductionVar(); }

  Value getCoordinate(size_t dim) {
    int64_t inner =
        ShapedType::getNumElements(type.getShape().drop_front(dim + 1));
    return arith::RemUIOp::create(
        builder, arith::DivUIOp::create(builder, getLane(), constant(inner)),
        constant(type.getDimSize(dim)));
  }

  Value extract(Value vector, Value lane) {
    return resize(builder, memref::LoadOp::create(builder, spill(vector), lane),
                  getElementTypeOrSelf(vector));
  }

  Value constant(int64_t value) {
    return arith::ConstantIndexOp::create(builder, value);
  }

  void requireThat(Value condition) {
    live = arith::AndIOp::create(builder, live, condition);
  }

  /// Ends the loop with a load, and replaces the op.
  void load(Value buffer, ValueRange indices) {
    builder.setInsertionPointToStart(
        scf::IfOp::create(builder, live, false).thenBlock());
    Type stored = getElementTypeOrSelf(filled);
    Value element = memref::LoadOp::create(builder, buffer, indices);
    memref::StoreOp::create(builder, resize(builder, element, stored), filled,
                            getLane());
    builder.setInsertionPoint(op);
    Value flat = vector::LoadOp::create(
        builder, VectorType::get(type.getNumElements(), stored), filled,
        constant(0));
    op->getResult(0).replaceAllUsesWith(vector::ShapeCastOp::create(
        builder, type, resize(builder, flat, type.getElementType())));
    op->erase();
  }

  /// Ends the loop with a store, and erases the op.
  void store(Value vector, Value buffer, ValueRange indices) {
    Value element = extract(vector, getLane());
    builder.setInsertionPointToStart(
        scf::IfOp::create(builder, live, false).thenBlock());
    memref::StoreOp::create(builder, element, buffer, indices);
    op->erase();
  }

  ImplicitLocOpBuilder builder;

private:
  static Value resize(ImplicitLocOpBuilder &builder, Value value,
                      Type element) {
    Type own = getElementTypeOrSelf(value);
    if (own == element)
      return value;
    auto shaped = dyn_cast<VectorType>(value.getType());
    Type wanted = shaped ? shaped.clone(element) : element;
    if (own.getIntOrFloatBitWidth() < element.getIntOrFloatBitWidth())
      return arith::ExtUIOp::create(builder, wanted, value);
    return arith::TruncIOp::create(builder, wanted, value);
  }

  Value spill(Value vector) {
    ImplicitLocOpBuilder outside(op->getLoc(), loop ? loop : op);
    auto shaped = cast<VectorType>(vector.getType());
    int64_t count = shaped.getNumElements();
    Type stored = shaped.getElementType();
    Value flat = vector::ShapeCastOp::create(
        outside, VectorType::get(count, stored), vector);
    if (stored.isSignlessInteger())
      stored = outside.getIntegerType(8 * raddle::getStorageBytes(stored));
    auto entry = ImplicitLocOpBuilder::atBlockBegin(
        op->getLoc(), &op->getParentOfType<func::FuncOp>().front());
    Value buffer =
        memref::AllocaOp::create(entry, MemRefType::get(count, stored));
    Value zero = arith::ConstantIndexOp::create(outside, 0);
    vector::StoreOp::create(outside, resize(outside, flat, stored), buffer,
                            zero);
    return buffer;
  }

  Operation *op;
  VectorType type;
  scf::ForOp loop;
  Value live, filled;
};
} // namespace

static SmallVector<Value> locateTransferLane(VectorTransferOpInterface op,
                                             LaneLoop &lanes) {
  ImplicitLocOpBuilder &builder = lanes.builder;
  SmallVector<Value> indices = op.getIndices();
  // The mask has the dimensions of the memref that move, in the memref's order.
  Value maskLane = lanes.constant(0);
  for (unsigned dim = 0; dim < indices.size(); ++dim) {
    std::optional<unsigned> vectorDim =
        op.getPermutationMap().getResultPosition(builder.getAffineDimExpr(dim));
    if (!vectorDim)
      continue;
    Value step = lanes.getCoordinate(*vectorDim);
    Value extent = lanes.constant(op.getVectorType().getDimSize(*vectorDim));
    maskLane = arith::AddIOp::create(
        builder, arith::MulIOp::create(builder, maskLane, extent), step);
    indices[dim] = arith::AddIOp::create(builder, indices[dim], step);
    lanes.requireThat(arith::CmpIOp::create(
        builder, arith::CmpIPredicate::ult, indices[dim],
        memref::DimOp::create(builder, op.getBase(), dim)));
  }
  if (op.getMask())
    lanes.requireThat(lanes.extract(op.getMask(), maskLane));
  return indices;
}

SmallVector<Value> raddle::addOffset(ImplicitLocOpBuilder &b, Value base,
                                     ValueRange start, Value offset) {
  Value carry =
      getValueOrCreateCastToIndexLike(b, b.getLoc(), b.getIndexType(), offset);
  SmallVector<Value> indices = start;
  for (size_t dim = indices.size(); dim-- > 0;) {
    indices[dim] = arith::AddIOp::create(b, indices[dim], carry);
    if (dim == 0)
      break;
    Value size = linalg::createOrFoldDimOp(b, b.getLoc(), base, dim);
    size =
        arith::MaxSIOp::create(b, size, arith::ConstantIndexOp::create(b, 1));
    carry = arith::FloorDivSIOp::create(b, indices[dim], size);
    indices[dim] = arith::SubIOp::create(b, indices[dim],
                                         arith::MulIOp::create(b, carry, size));
  }
  return indices;
}

template <typename Op>
static SmallVector<Value> locateIndexedLane(Op op, LaneLoop &lanes) {
  lanes.requireThat(lanes.extract(op.getMask(), lanes.getLane()));
  return raddle::addOffset(lanes.builder, op.getBase(), op.getOffsets(),
                           lanes.extract(op.getIndices(), lanes.getLane()));
}

/// Upstream moves parts of a vector only at constant positions. This tries
/// each value of the first position that is not one.
template <typename Op>
static Value choosePosition(Op op, SmallVector<OpFoldResult> position,
                            VectorType whole) {
  ImplicitLocOpBuilder builder(op.getLoc(), op);
  auto *unknown = llvm::find_if(position, llvm::IsaPred<Value>);
  if (unknown == position.end() || whole.getRank() == 1) {
    if constexpr (std::is_same_v<Op, vector::ExtractOp>)
      return Op::create(builder, op.getSource(), position);
    else
      return Op::create(builder, op.getValueToStore(), op.getDest(), position);
  }
  auto index = cast<Value>(*unknown);
  Value chosen;
  for (int64_t guess :
       llvm::seq(whole.getDimSize(unknown - position.begin()))) {
    *unknown = builder.getIndexAttr(guess);
    Value own = choosePosition(op, position, whole);
    Value isRight =
        arith::CmpIOp::create(builder, arith::CmpIPredicate::eq, index,
                              arith::ConstantIndexOp::create(builder, guess));
    chosen =
        chosen ? arith::SelectOp::create(builder, isRight, own, chosen) : own;
  }
  return chosen;
}

void raddle::scalarizeVectorAccesses(ModuleOp module) {
  module.walk([](Operation *op) {
    auto fix = [&](auto move, VectorType whole) {
      move.replaceAllUsesWith(
          choosePosition(move, move.getMixedPosition(), whole));
      op->erase();
    };
    if (auto extract = dyn_cast<vector::ExtractOp>(op))
      fix(extract, extract.getSourceVectorType());
    else if (auto insert = dyn_cast<vector::InsertOp>(op))
      fix(insert, insert.getDestVectorType());
  });
  module.walk([](Operation *op) {
    auto transfer = dyn_cast<VectorTransferOpInterface>(op);
    if (transfer && isa<VectorType>(transfer.getShapedType().getElementType()))
      return;
    llvm::TypeSwitch<Operation *>(op)
        .Case([](vector::TransferReadOp read) {
          OpBuilder builder(read);
          LaneLoop lanes(read, read.getType(),
                         vector::BroadcastOp::create(builder, read.getLoc(),
                                                     read.getType(),
                                                     read.getPadding()));
          lanes.load(read.getBase(), locateTransferLane(read, lanes));
        })
        .Case([](vector::TransferWriteOp write) {
          LaneLoop lanes(write, write.getVectorType(), {});
          lanes.store(write.getVector(), write.getBase(),
                      locateTransferLane(write, lanes));
        })
        .Case([](vector::GatherOp gather) {
          LaneLoop lanes(gather, gather.getType(), gather.getPassThru());
          lanes.load(gather.getBase(), locateIndexedLane(gather, lanes));
        })
        .Case([](vector::ScatterOp scatter) {
          LaneLoop lanes(scatter, scatter.getVectorType(), {});
          lanes.store(scatter.getValueToStore(), scatter.getBase(),
                      locateIndexedLane(scatter, lanes));
        });
  });
}

void raddle::widenContractions(ModuleOp module) {
  module.walk([](vector::ContractionOp op) {
    ImplicitLocOpBuilder builder(op.getLoc(), op);
    if (isa<vector::MaskOp>(op->getParentOp()))
      builder.setInsertionPoint(op->getParentOp());
    Type wide = getElementTypeOrSelf(op.getAccType());
    for (OpOperand *operand : {&op.getLhsMutable(), &op.getRhsMutable()}) {
      Value narrow = operand->get();
      auto type = cast<VectorType>(narrow.getType());
      if (type.getElementType() == wide)
        continue;
      if (isa<FloatType>(wide))
        operand->set(arith::ExtFOp::create(builder, type.clone(wide), narrow));
      else
        operand->set(arith::ExtSIOp::create(builder, type.clone(wide), narrow));
    }
  });
}
