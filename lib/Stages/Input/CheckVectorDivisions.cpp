// Checks integer divisions of vectors. A lane counts only if its quotient may
// be used: masked code divides padding by padding, and then discards that.
//
// The masks that say so come after the division. So it is made harmless first,
// and checked behind the last mask that matters.

#include "Checker.h"
#include "LaneMasks.h"

#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "mlir/IR/Dominance.h"
#include "mlir/IR/Iterators.h"
#include "mlir/IR/Matchers.h"
#include "raddle/Core/Builder/Checks.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::raddle;

/// These keep the time for a program linear in its size.
constexpr size_t kMaxNeeds = 64;
constexpr size_t kMaxCarriedOps = 32;

namespace {
/// A mask that is not built yet. Null stands for all lanes.
struct Recipe {
  /// The values that it is built from, with one more for each step.
  SmallVector<Value> needs;
  std::function<Value(ImplicitLocOpBuilder &)> build;
};
using Lanes = const Recipe *;

class UsedLanes {
public:
  UsedLanes(Operation *root, Ranges::SizeFn getSize);
  /// The lanes of `vector` that may be used, as far as its block can tell.
  Lanes get(Value vector);

  const Recipe none;
  DominanceInfo dominance;

private:
  Lanes add(Recipe recipe) {
    return recipe.needs.size() > kMaxNeeds
               ? nullptr
               : &recipes.emplace_back(std::move(recipe));
  }
  Lanes ofMask(Value mask);
  Lanes change(Lanes lanes,
               std::function<Value(ImplicitLocOpBuilder &, Value)> how);
  Lanes both(Lanes lhs, Lanes rhs);
  Lanes either(Lanes lhs, Lanes rhs);
  Lanes project(vector::MaskOp mask, AffineMap map);
  Lanes ofSelect(arith::SelectOp op, OpOperand &use);
  Lanes ofWrite(vector::TransferWriteOp op);
  Lanes ofReduction(vector::MultiDimReductionOp op);
  Lanes ofYield(OpOperand &use);
  Lanes ofUse(OpOperand &use);

  Ranges::SizeFn getSize;
  std::deque<Recipe> recipes;
  DenseMap<Value, Lanes> known, masks;
};
} // namespace

static Value getFlags(ImplicitLocOpBuilder &b, Value like, bool value) {
  return arith::ConstantOp::create(
      b, DenseElementsAttr::get(cast<VectorType>(like.getType()), value));
}

static VectorType getMaskType(Value vector) {
  return cast<VectorType>(vector.getType())
      .clone(IntegerType::get(vector.getContext(), 1));
}

static bool keepsLanes(Operation *op) {
  return op->hasTrait<OpTrait::Elementwise>() && isMemoryEffectFree(op);
}

/// Users come first, so that no long chain is followed by recursion.
UsedLanes::UsedLanes(Operation *root, Ranges::SizeFn getSize)
    : getSize(std::move(getSize)) {
  root->walk<WalkOrder::PostOrder, ReverseIterator>([&](Operation *op) {
    for (Value result : op->getResults())
      if (isa<VectorType>(result.getType()))
        get(result);
  });
}

Lanes UsedLanes::ofMask(Value mask) {
  if (!masks.contains(mask))
    masks[mask] = add({{mask}, [mask](auto &) { return mask; }});
  return masks[mask];
}

Lanes UsedLanes::change(
    Lanes lanes, std::function<Value(ImplicitLocOpBuilder &, Value)> how) {
  if (!lanes || lanes == &none)
    return lanes;
  SmallVector<Value> needs = lanes->needs;
  needs.push_back(lanes->needs.front());
  return add({needs, [lanes, how = std::move(how)](auto &b) {
                return how(b, lanes->build(b));
              }});
}

/// `rhs` may be poison where `lhs` is false.
Lanes UsedLanes::both(Lanes lhs, Lanes rhs) {
  if (!lhs || !rhs || lhs == rhs)
    return lhs ? lhs : rhs;
  if (lhs == &none || rhs == &none)
    return &none;
  SmallVector<Value> needs = lhs->needs;
  needs.append(rhs->needs);
  Lanes joined = add({needs, [=](auto &b) -> Value {
                        Value first = lhs->build(b);
                        Value second = rhs->build(b);
                        return arith::SelectOp::create(
                            b, first, second, getFlags(b, first, false));
                      }});
  return joined ? joined : rhs;
}

Lanes UsedLanes::either(Lanes lhs, Lanes rhs) {
  if (!lhs || !rhs)
    return nullptr;
  if (lhs == &none || rhs == &none || lhs == rhs)
    return lhs == &none ? rhs : lhs;
  SmallVector<Value> needs = lhs->needs;
  needs.append(rhs->needs);
  return add({needs, [=](auto &b) -> Value {
                Value first = lhs->build(b);
                return arith::OrIOp::create(b, first, rhs->build(b));
              }});
}

/// The lanes of a product's operand that meet a true lane of its mask.
Lanes UsedLanes::project(vector::MaskOp mask, AffineMap map) {
  if (!mask)
    return nullptr;
  return change(ofMask(mask.getMask()), [map](auto &b, Value on) -> Value {
    auto type = cast<VectorType>(on.getType());
    SmallVector<bool> isReduced;
    SmallVector<int64_t> shape, order(map.getNumResults());
    for (auto [dim, size] : llvm::enumerate(type.getShape())) {
      std::optional<unsigned> own =
          map.getResultPosition(b.getAffineDimExpr(dim));
      isReduced.push_back(!own);
      if (own) {
        order[*own] = static_cast<int64_t>(shape.size());
        shape.push_back(size);
      }
    }
    if (llvm::is_contained(isReduced, true)) {
      // Tiles reduce whole bytes only.
      Value zeros = arith::ConstantOp::create(
          b, b.getZeroAttr(VectorType::get(shape, b.getI8Type())));
      on = vector::MultiDimReductionOp::create(
          b, arith::ExtUIOp::create(b, type.clone(b.getI8Type()), on), zeros,
          isReduced, vector::CombiningKind::OR);
      on = arith::CmpIOp::create(b, arith::CmpIPredicate::ne, on, zeros);
    }
    return vector::TransposeOp::create(b, on, order);
  });
}

Lanes UsedLanes::ofSelect(arith::SelectOp op, OpOperand &use) {
  if (use.getOperandNumber() == 0)
    return get(op);
  Lanes taken = ofMask(op.getCondition());
  if (!isa<VectorType>(op.getCondition().getType()))
    taken = change(taken, [type = getMaskType(op)](auto &b, Value on) -> Value {
      return vector::BroadcastOp::create(b, type, on);
    });
  if (use.getOperandNumber() == 2)
    taken = change(taken, [](auto &b, Value on) -> Value {
      return arith::XOrIOp::create(b, on, getFlags(b, on, true));
    });
  return both(get(op), taken);
}

Lanes UsedLanes::ofWrite(vector::TransferWriteOp op) {
  Lanes written = op.getMask() ? ofMask(op.getMask()) : nullptr;
  VectorType type = getMaskType(op.getValueToStore());
  if (written && (op.getMask().getType() != type ||
                  !compressUnusedDims(op.getPermutationMap()).isIdentity()))
    written = change(
        written, [op](auto &b, Value on) { return getLaneMask(b, op, on); });
  for (unsigned own : llvm::seq(op.getTransferRank())) {
    if (op.isDimInBounds(own))
      continue;
    unsigned dim = op.getPermutationMap().getDimPosition(own);
    Value index = op.getIndices()[dim];
    OpFoldResult size = getSize(op.getBase(), dim);
    SmallVector<Value> needs = {index};
    if (auto dynamic = dyn_cast<Value>(size))
      needs.push_back(dynamic);
    auto build = [=](ImplicitLocOpBuilder &b) -> Value {
      auto isBelow = [&](OpFoldResult limit) -> Value {
        SmallVector<OpFoldResult> ends =
            getAsIndexOpFoldResult(b.getContext(), type.getShape());
        ends[own] = b.createOrFold<arith::SubIOp>(
            getValueOrCreateConstantIndexOp(b, b.getLoc(), limit), index);
        return vector::CreateMaskOp::create(b, type, ends);
      };
      Value beforeEnd = isBelow(size);
      return arith::CmpIOp::create(b, arith::CmpIPredicate::ugt, beforeEnd,
                                   isBelow(b.getIndexAttr(0)));
    };
    written = both(written, add({needs, build}));
  }
  return written;
}

Lanes UsedLanes::ofReduction(vector::MultiDimReductionOp op) {
  if (!isa<VectorType>(op.getType()))
    return nullptr;
  VectorType type = getMaskType(op.getSource());
  SmallVector<int64_t> kept(type.getShape());
  for (int64_t dim : op.getReductionDims())
    kept[dim] = 1;
  auto column = VectorType::get(kept, type.getElementType());
  return change(get(op), [=](auto &b, Value rows) -> Value {
    return vector::BroadcastOp::create(
        b, type, vector::ShapeCastOp::create(b, column, rows));
  });
}

/// Whether a carried vector reaches nothing but the same lanes of its next
/// value.
static bool staysInItsLanes(Value carried, OpOperand &yielded) {
  SetVector<Value> reached;
  reached.insert(carried);
  for (size_t next = 0; next < reached.size(); ++next)
    for (OpOperand &use : Value(reached[next]).getUses()) {
      if (&use == &yielded)
        continue;
      if (!keepsLanes(use.getOwner()) || reached.size() > kMaxCarriedOps)
        return false;
      reached.insert_range(use.getOwner()->getResults());
    }
  return true;
}

Lanes UsedLanes::ofYield(OpOperand &use) {
  Operation *parent = use.getOwner()->getParentOp();
  unsigned number = use.getOperandNumber();
  auto loop = dyn_cast<scf::ForOp>(parent);
  if (isa<scf::IfOp, vector::MaskOp>(parent) ||
      (loop && staysInItsLanes(loop.getRegionIterArg(number), use)))
    return get(parent->getResult(number));
  return nullptr;
}

Lanes UsedLanes::ofUse(OpOperand &use) {
  Operation *op = use.getOwner();
  unsigned number = use.getOperandNumber();
  auto masking = dyn_cast<vector::MaskOp>(op->getParentOp());
  return TypeSwitch<Operation *, Lanes>(op)
      .Case([&](arith::SelectOp select) { return ofSelect(select, use); })
      .Case([&](vector::TransferWriteOp write) {
        return number == 0 ? ofWrite(write) : nullptr;
      })
      .Case<vector::MaskedStoreOp, vector::CompressStoreOp, vector::ScatterOp,
            vector::GatherOp>([&](auto access) {
        if (&use == &access.getMaskMutable())
          return Lanes();
        if (isa<vector::GatherOp>(op) && &use == &op->getOpOperands().back())
          return get(op->getResult(0));
        return ofMask(access.getMask());
      })
      .Case([&](vector::TransposeOp transpose) {
        SmallVector<int64_t> back =
            invertPermutationVector(transpose.getPermutation());
        return change(get(transpose), [back](auto &b, Value on) -> Value {
          return vector::TransposeOp::create(b, on, back);
        });
      })
      .Case([&](vector::ShapeCastOp cast) {
        VectorType type = getMaskType(use.get());
        return change(get(cast), [type](auto &b, Value on) -> Value {
          return vector::ShapeCastOp::create(b, type, on);
        });
      })
      .Case([&](vector::MultiDimReductionOp reduction) {
        return number == 0 ? ofReduction(reduction) : get(reduction);
      })
      .Case([&](vector::ContractionOp product) {
        return number == 2
                   ? get(product)
                   : project(masking, product.getIndexingMapsArray()[number]);
      })
      .Case([&](vector::OuterProductOp product) {
        if (number == 2 || product.getResultVectorType().getRank() == 1)
          return get(product);
        return project(
            masking,
            AffineMap::get(2, 0, getAffineDimExpr(number, op->getContext())));
      })
      .Case<scf::YieldOp, vector::YieldOp>([&](auto) { return ofYield(use); })
      .Default([&](Operation *) {
        if (!keepsLanes(op))
          return Lanes();
        Lanes any = &none;
        for (Value result : op->getResults())
          any = either(any, get(result));
        return any;
      });
}

Lanes UsedLanes::get(Value vector) {
  if (auto found = known.find(vector); found != known.end())
    return found->second;
  Operation *end = &vector.getParentBlock()->back();
  // The result of a mask's op is judged outside the mask.
  if (isa<vector::MaskOp>(end->getParentOp()))
    end = &end->getParentOp()->getBlock()->back();
  Lanes any = &none;
  for (OpOperand &use : vector.getUses())
    any = any ? either(any, ofUse(use)) : nullptr;
  if (any && !llvm::all_of(any->needs, [&](Value need) {
        return dominance.properlyDominates(need, end);
      }))
    any = nullptr;
  return known[vector] = any;
}

void Checker::deferVectorDivision(Operation *op, int64_t check) {
  DenseIntElementsAttr table;
  if (matchPattern(op->getOperand(1), m_Constant(&table)) &&
      llvm::none_of(table, [&](const APInt &divisor) {
        return check == kZeroDivisor ? divisor.isZero() : divisor.isAllOnes();
      }))
    return;
  ImplicitLocOpBuilder b(op->getLoc(), op);
  Value passes = emitDivisionCheck(b, op, check);
  op->setOperand(1, arith::SelectOp::create(
                        b, passes, op->getOperand(1),
                        arith::ConstantOp::create(
                            b, b.getOneAttr(op->getOperand(1).getType()))));
  divisions.push_back({op, check, passes});
}

void Checker::checkVectorDivisions(Operation *root) {
  if (divisions.empty())
    return;
  UsedLanes used(root, getSize);
  // Each check goes in front of the earlier ones of the same place.
  for (auto [op, check, passes] : llvm::reverse(divisions)) {
    Lanes lanes = used.get(op->getResult(0));
    if (lanes == &used.none)
      continue;
    Operation *last = op;
    for (Value need : lanes ? lanes->needs : SmallVector<Value>())
      if (!used.dominance.dominates(need, last))
        last = need.getDefiningOp();
    ImplicitLocOpBuilder b(op->getLoc(), last->getNextNode());
    assertLanes(b, lanes ? lanes->build(b) : nullptr, passes,
                describeDivisionCheck(check));
  }
}
