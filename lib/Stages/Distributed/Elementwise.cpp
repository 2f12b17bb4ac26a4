#include "Elementwise.h"

#include "Widening.h"
#include "mlir/IR/Matchers.h"
#include "raddle/Core/Dialect/Ops.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::raddle;

Element raddle::createConstant(Thread &thread, TypedAttr value) {
  if (value.getType().isIndex())
    return Poly(cast<IntegerAttr>(value).getInt());
  if (!value.getType().isInteger(1))
    return Value(arith::ConstantOp::create(thread.b, value));
  Predicate flag;
  flag.bounds.requireNonNegative(
      cast<IntegerAttr>(value).getValue().isZero() ? -1 : 0, thread.space);
  return flag;
}

static std::optional<Element> applySymbolically(Thread &thread, Operation *op,
                                                ArrayRef<Element> operands) {
  Type type = getElementTypeOrSelf(op->getResult(0));
  if (isa<arith::IndexCastOp>(op)) {
    if (type.isIndex())
      return operands[0];
    return thread.castInteger(thread.toValue(operands[0]), type);
  }
  if (isa<arith::AndIOp>(op) && type.isInteger(1) &&
      llvm::any_of(operands, [](const Element &x) {
        return std::holds_alternative<Predicate>(x);
      })) {
    Predicate both = Thread::toPredicate(operands[0]);
    both.intersect(Thread::toPredicate(operands[1]));
    return both;
  }
  if (isa<arith::SelectOp>(op)) {
    Predicate condition = Thread::toPredicate(operands[0]);
    if (condition.isAlways() || condition.bounds.isNever())
      return operands[condition.isAlways() ? 1 : 2];
  }
  if (operands.size() != 2 ||
      !getElementTypeOrSelf(op->getOperand(0)).isIndex())
    return std::nullopt;

  Poly lhs = thread.toPosition(operands[0]);
  Poly rhs = thread.toPosition(operands[1]);
  auto holds = [&](const Poly &nonNegative) {
    Predicate predicate;
    predicate.bounds.requireNonNegative(nonNegative, thread.space);
    return predicate;
  };
  return TypeSwitch<Operation *, std::optional<Element>>(op)
      .Case([&](arith::AddIOp) { return lhs + rhs; })
      .Case([&](arith::SubIOp) { return lhs - rhs; })
      .Case([&](arith::MulIOp) { return lhs * rhs; })
      .Case<arith::DivUIOp, arith::FloorDivSIOp>(
          [&](auto) { return thread.space.floorDiv(lhs, rhs); })
      .Case([&](arith::CmpIOp compare) -> std::optional<Element> {
        switch (compare.getPredicate()) {
        case arith::CmpIPredicate::slt:
          return holds(rhs - 1 - lhs);
        case arith::CmpIPredicate::sle:
          return holds(rhs - lhs);
        case arith::CmpIPredicate::sgt:
          return holds(lhs - 1 - rhs);
        case arith::CmpIPredicate::sge:
          return holds(lhs - rhs);
        default:
          return std::nullopt;
        }
      })
      .Default(std::nullopt);
}

Value raddle::cloneScalar(Thread &thread, Operation *op, ValueRange operands) {
  Type type = getElementTypeOrSelf(op->getResult(0));
  Operation *copy = thread.b.clone(*op);
  copy->setOperands(operands);
  copy->getResult(0).setType(type.isIndex() ? thread.indexType : type);
  // What a register's own position decides is then plain to see.
  if (SmallVector<Value> folded;
      (type.isInteger() || isa<arith::SelectOp>(op)) &&
      matchPattern(operands.front(), m_Constant()) &&
      succeeded(thread.b.tryFold(copy, folded)) && !folded.empty()) {
    copy->erase();
    return folded.front();
  }
  return copy->getResult(0);
}

static Registers applyToEach(Thread &thread, Operation *op, Sources sources,
                             int64_t count) {
  Type type = getElementTypeOrSelf(op->getResult(0));
  Registers result;
  // Broadcast operands make many registers ask the same question.
  std::map<SmallVector<const void *>, Element> answers;
  for (int64_t reg = 0; reg < count; ++reg) {
    SmallVector<Element, 3> operands;
    for (const Registers *source : sources)
      operands.push_back((*source)[source->size() == 1 ? 0 : reg]);
    if (std::optional<Element> symbolic =
            applySymbolically(thread, op, operands)) {
      result.push_back(std::move(*symbolic));
      continue;
    }
    SmallVector<Value> values = thread.toValues(operands);
    // Data that is cast to an index has kept its own width so far.
    for (auto [value, own] : llvm::zip_equal(values, op->getOperandTypes()))
      if (getElementTypeOrSelf(own).isIndex())
        value = thread.castInteger(value, thread.indexType);
    auto [answer, isNew] = answers.try_emplace(
        llvm::map_to_vector(values, [](Value value) -> const void * {
          return value.getAsOpaquePointer();
        }));
    if (isNew) {
      Value value = cloneScalar(thread, op, values);
      answer->second = value;
      if (type.isIndex())
        answer->second =
            thread.addLeaf(value, isa<arith::RemUIOp, arith::MinUIOp>(op) ||
                                          isNonNegative(op->getResult(0))
                                      ? Interval::nonNegative()
                                      : Interval());
    }
    result.push_back(answer->second);
  }
  return result;
}

/// Gives `kept` in the threads where `skips` holds.
static Registers applyUnless(Thread &thread, Value skips, Operation *op,
                             Sources sources, const Registers &kept) {
  SmallVector<Value> values = thread.toValues(kept);
  auto branch =
      scf::IfOp::create(thread.b, ValueRange(values).getTypes(), skips,
                        /*withElseRegion=*/true);
  thread.inRegion(branch.thenBlock(), /*isLoop=*/false,
                  [&] { scf::YieldOp::create(thread.b, values); });
  thread.inRegion(branch.elseBlock(), /*isLoop=*/false, [&] {
    scf::YieldOp::create(thread.b, thread.toValues(applyToEach(
                                       thread, op, sources, std::ssize(kept))));
  });
  return {branch.result_begin(), branch.result_end()};
}

/// Most tiles of a loop lie inside a mask's bounds, and skip its selects. That
/// pays where each is also reduced, and so bound by its instructions.
static Registers selectAtEdges(Thread &thread, arith::SelectOp op,
                               Sources sources, int64_t count) {
  constexpr int64_t kWorthABranch = 16;
  Predicate all;
  for (const Element &condition : *sources[0])
    all.intersect(Thread::toPredicate(condition));
  if (!thread.isInLoop() || count < kWorthABranch || !all.flags.empty() ||
      all.isAlways() || all.bounds.isNever() ||
      !isa<FloatType>(getElementTypeOrSelf(op.getType())) ||
      op->getBlock()->getOps<ReduceOp>().empty())
    return applyToEach(thread, op, sources, count);

  return applyUnless(thread, thread.toValue(all), op, sources, *sources[1]);
}

/// Only a thread that has something to subtract does that.
static Registers subtractRarely(Thread &thread, Operation *op,
                                Sources sources) {
  ImplicitLocOpBuilder &b = thread.b;
  Type type = b.getIntegerType(
      getElementTypeOrSelf(op->getResult(0)).getIntOrFloatBitWidth());
  Value zero = thread.getConstant(0, type);
  Value bits = zero;
  for (Value value :
       SetVector<Value>(llvm::from_range, thread.toValues(*sources[1])))
    bits = b.createOrFold<arith::OrIOp>(
        arith::BitcastOp::create(b, type, value), bits);
  return applyUnless(
      thread, arith::CmpIOp::create(b, arith::CmpIPredicate::eq, bits, zero),
      op, sources, *sources[0]);
}

/// Where single sums of `wgmma` are rounded, ptxas serialises it. What is
/// rounded for a later product is paired there.
static Registers narrow(Thread &thread, arith::TruncFOp op, Sources sources,
                        int64_t count) {
  Type type = getElementTypeOrSelf(op.getType());
  if (!thread.isInRole() || count % 2 != 0 || op.getRoundingmode() ||
      !getElementTypeOrSelf(op.getIn()).isF32() || !isHalf(type) ||
      (!op.getIn().getDefiningOp<WaitOp>() &&
       std::any_of(op->getIterator(), op->getBlock()->end(),
                   llvm::IsaPred<MmaOp>)))
    return applyToEach(thread, op, sources, count);
  SmallVector<Value> halves =
      roundInPairs(thread, thread.toValues(*sources[0]), type);
  return {halves.begin(), halves.end()};
}

Registers raddle::applyElementwise(Thread &thread, Operation *op,
                                   Sources sources, int64_t count) {
  if (auto select = dyn_cast<arith::SelectOp>(op))
    return selectAtEdges(thread, select, sources, count);
  if (isa<arith::SubFOp>(op) && op->hasAttr(kRarelyAttr))
    return subtractRarely(thread, op, sources);
  if (auto rounding = dyn_cast<arith::TruncFOp>(op))
    return narrow(thread, rounding, sources, count);
  return applyToEach(thread, op, sources, count);
}
