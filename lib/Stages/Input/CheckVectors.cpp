// Checks the vector ops that read or write memory. Only the lanes that are on
// count. Where they form a box, its corners are checked as scalars; under any
// other mask, each lane is.

#include "Checker.h"
#include "LaneMasks.h"

#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/IR/Matchers.h"
#include "raddle/Core/Builder/Checks.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::raddle;
using Predicate = arith::CmpIPredicate;

constexpr StringLiteral kOffsetMessage = "an offset is outside its tensor";

namespace {
/// Any access, in the terms of a transfer.
struct Access {
  Value buffer;
  SmallVector<Value> indices;
  /// The lanes, in the order of the mask.
  SmallVector<int64_t> shape;
  OpOperand *mask = nullptr;
  /// The dimension of the buffer that each one of `shape` walks along.
  SmallVector<unsigned> walked = {};
  /// The dimensions of the buffer whose ends turn lanes off.
  SmallVector<unsigned> clipped = {};
  /// Those of a gather or scatter.
  Value offsets = nullptr;
  /// Whether the lanes that are on take neighbouring elements.
  bool isPacked = false;
};

class AccessChecker {
public:
  AccessChecker(Checker &checker, Operation *op, Access described)
      : checker(checker), ranges(checker.ranges), op(op), b(op->getLoc(), op),
        access(std::move(described)),
        mask(access.mask ? access.mask->get() : nullptr),
        box(findBox(b, mask, access.shape, ranges)) {}
  void run();

private:
  Value constant(int64_t value) {
    return arith::ConstantIndexOp::create(b, value);
  }
  template <typename Op, typename... Operands>
  Value make(Operands... operands) {
    return b.createOrFold<Op>(operands...);
  }
  Value getSize(unsigned dim) {
    return getValueOrCreateConstantIndexOp(b, b.getLoc(),
                                           checker.getSize(access.buffer, dim));
  }
  std::optional<size_t> findLanes(unsigned dim) const;
  Value getCount(unsigned dim);
  Index getPremises();
  bool provesWhereOn(const Demand &demand);
  Value findLanesInside(unsigned dim);
  void assertWhereOn(Value inside, const Twine &message);
  void countPackedLanes();
  void checkDim(unsigned dim);
  void checkOffsets();

  Checker &checker;
  Ranges &ranges;
  Operation *op;
  ImplicitLocOpBuilder b;
  Access access;
  /// As it was before any check narrowed it.
  Value mask;
  MaskBox box;
  /// No lane is on unless all of these are positive.
  SmallVector<Value> gates;
};
} // namespace

static Access describeTransfer(VectorTransferOpInterface op,
                               const MutableOperandRange &mask) {
  Access access{op.getBase(), op.getIndices(), {}};
  for (unsigned dim : llvm::seq(op.getPermutationMap().getNumDims())) {
    std::optional<unsigned> own = op.getPermutationMap().getResultPosition(
        getAffineDimExpr(dim, op.getContext()));
    if (!own)
      continue;
    access.shape.push_back(op.getVectorType().getDimSize(*own));
    access.walked.push_back(dim);
    if (!op.isDimInBounds(*own))
      access.clipped.push_back(dim);
  }
  if (!mask.empty()) {
    access.mask = &mask[0];
    access.shape.assign(cast<VectorType>(op.getMask().getType()).getShape());
  }
  return access;
}

static std::optional<Access> describe(Checker &checker, Operation *op) {
  auto trailing = [](Value buffer, ValueRange indices, VectorType type,
                     OpOperand *mask = nullptr) {
    Access access{buffer, indices, llvm::to_vector(type.getShape()), mask};
    if (access.shape.size() <= indices.size())
      llvm::append_range(
          access.walked,
          llvm::seq(indices.size() - access.shape.size(), indices.size()));
    return access;
  };
  return TypeSwitch<Operation *, std::optional<Access>>(op)
      .Case<vector::TransferReadOp, vector::TransferWriteOp>(
          [](auto own) { return describeTransfer(own, own.getMaskMutable()); })
      .Case<vector::LoadOp, vector::StoreOp>([&](auto own) {
        return trailing(own.getBase(), own.getIndices(), own.getVectorType());
      })
      .Case<affine::AffineVectorLoadOp, affine::AffineVectorStoreOp>(
          [&](auto own) {
            return trailing(
                own.getMemRef(),
                checker.applyMap(op, own.getAffineMap(), own.getMapOperands()),
                own.getVectorType());
          })
      .Case<vector::MaskedLoadOp, vector::MaskedStoreOp>([&](auto own) {
        return trailing(own.getBase(), own.getIndices(), own.getVectorType(),
                        &own.getMaskMutable());
      })
      .Case<vector::ExpandLoadOp, vector::CompressStoreOp>([](auto own) {
        return Access{.buffer = own.getBase(),
                      .indices = own.getIndices(),
                      .shape = llvm::to_vector(own.getVectorType().getShape()),
                      .mask = &own.getMaskMutable(),
                      .isPacked = true};
      })
      .Case<vector::GatherOp, vector::ScatterOp>([](auto own) {
        return Access{.buffer = own.getBase(),
                      .indices = own.getOffsets(),
                      .shape = llvm::to_vector(own.getVectorType().getShape()),
                      .mask = &own.getMaskMutable(),
                      .offsets = own.getIndices()};
      })
      .Default(std::nullopt);
}

std::optional<size_t> AccessChecker::findLanes(unsigned dim) const {
  const auto *found = llvm::find(access.walked, dim);
  if (found == access.walked.end())
    return std::nullopt;
  return found - access.walked.begin();
}

Value AccessChecker::getCount(unsigned dim) {
  std::optional<size_t> lanes = findLanes(dim);
  return lanes ? box.counts[*lanes] : constant(1);
}

Index AccessChecker::getPremises() {
  return llvm::map_to_vector<4>(
      gates, [&](Value gate) { return ranges.get(gate) - 1; });
}

/// Learns from the comparisons that the mask is made of.
bool AccessChecker::provesWhereOn(const Demand &demand) {
  ranges.enterScope();
  if (mask)
    ranges.assume(mask);
  bool holds = checker.proves(demand);
  ranges.leaveScope();
  return holds;
}

/// If a difference wraps, the index is so low that no lane is inside.
Value AccessChecker::findLanesInside(unsigned dim) {
  Value index = access.indices[dim];
  std::optional<size_t> lanes = findLanes(dim);
  if (!lanes)
    return vector::BroadcastOp::create(
        b, mask.getType(),
        make<arith::CmpIOp>(Predicate::ult, index, getSize(dim)));
  auto isBelow = [&](Value limit) -> Value {
    SmallVector<Value> ends =
        llvm::map_to_vector(access.shape, [&](auto n) { return constant(n); });
    ends[*lanes] = make<arith::SubIOp>(limit, index);
    return vector::CreateMaskOp::create(b, mask.getType(), ends);
  };
  Value inside = isBelow(getSize(dim));
  if (ranges.provesNonNegative(ranges.get(index)))
    return inside;
  return arith::CmpIOp::create(b, Predicate::ugt, inside, isBelow(constant(0)));
}

void AccessChecker::assertWhereOn(Value inside, const Twine &message) {
  Value on = mask;
  for (unsigned dim : access.clipped)
    on = arith::AndIOp::create(b, on, findLanesInside(dim));
  Value passes = assertLanes(b, on, inside, message.str());
  access.mask->set(arith::AndIOp::create(b, access.mask->get(), passes));
}

/// Makes the access one of that many neighbours, with no mask.
void AccessChecker::countPackedLanes() {
  Value count = constant(1);
  for (Value own : box.counts)
    count = make<arith::MulIOp>(own, count);
  box.gates.append(box.counts);
  box.counts = {count};
  access.walked = {static_cast<unsigned>(access.indices.size() - 1)};
  if (box.isExact)
    return;
  auto type = cast<VectorType>(mask.getType());
  Value ones = arith::ExtUIOp::create(b, type.clone(b.getI32Type()), mask);
  Value sum = vector::MultiDimReductionOp::create(
      b, ones, arith::ConstantIntOp::create(b, 0, 32),
      SmallVector<bool>(type.getRank(), true), vector::CombiningKind::ADD);
  Value exact = arith::IndexCastOp::create(b, b.getIndexType(), sum);
  // The minimum shows the prover that the box bounds it.
  box = {{make<arith::MinSIOp>(exact, count)}};
}

void AccessChecker::checkDim(unsigned dim) {
  Value index = access.indices[dim];
  Value size = getSize(dim);
  Value count = getCount(dim);
  Poly room = ranges.get(size) - ranges.getModular(index);
  Demand demand{{ranges.getModular(index), room - ranges.get(count)},
                getPremises()};
  std::string message = describeIndexCheck(dim);
  if (box.isExact ? checker.discharge(op, op->getLoc(), demand, message)
                  : checker.proves(demand))
    return;
  if (!box.isExact) {
    if (findLanes(dim) && access.shape.size() == 1) {
      Poly lane = ranges.getLane(access.shape.front());
      demand.goals = {ranges.getModular(index) + lane, room - 1 - lane};
    }
    if (!provesWhereOn(demand))
      assertWhereOn(findLanesInside(dim), message);
    return;
  }

  Value holds = make<arith::CmpIOp>(Predicate::ult, index, size);
  if (!isOneInteger(count))
    holds = make<arith::AndIOp>(
        holds, make<arith::CmpIOp>(Predicate::sle, index,
                                   make<arith::SubIOp>(size, count)));
  for (Value gate : gates)
    holds = make<arith::OrIOp>(
        holds, make<arith::CmpIOp>(Predicate::sle, gate, constant(0)));
  checker.assertAt(b, holds, message, demand);
}

/// An offset counts elements from the base position, in row-major order.
void AccessChecker::checkOffsets() {
  Value start = constant(0);
  Value total = constant(1);
  for (auto [dim, index] : llvm::enumerate(access.indices)) {
    Value size = getSize(dim);
    start = make<arith::AddIOp>(index, make<arith::MulIOp>(size, start));
    total = make<arith::MulIOp>(size, total);
  }
  Poly low = ranges.get(access.offsets);
  Poly high = low;
  if (matchPattern(access.offsets, m_Constant()) &&
      (!mask || matchPattern(mask, m_One())))
    if (Interval range = ranges.space.getRange(low);
        llvm::isInt<48>(range.low) && llvm::isInt<48>(range.high)) {
      low = range.low;
      high = range.high;
    }
  Demand demand{{ranges.get(start) + low,
                 ranges.get(total) - 1 - ranges.get(start) - high},
                getPremises()};
  if (provesWhereOn(demand))
    return;
  if (box.isExact && access.shape.size() == 1)
    if (std::optional<AtomId> lane =
            ranges.getLane(access.shape.front()).asAtom();
        (!lane || checker.takeCorners(
                      demand, {*lane, 0, ranges.get(box.counts[0]) - 1, 0})) &&
        checker.dischargeOnHost(op, demand, kOffsetMessage))
      return;

  auto type = VectorType::get(access.shape, b.getIndexType());
  Value position = access.offsets;
  if (position.getType() != type)
    position = arith::IndexCastOp::create(b, type, position);
  if (!isZeroInteger(start))
    position = arith::AddIOp::create(
        b, position, vector::BroadcastOp::create(b, type, start));
  assertWhereOn(
      arith::CmpIOp::create(b, Predicate::ult, position,
                            vector::BroadcastOp::create(b, type, total)),
      kOffsetMessage);
}

void AccessChecker::run() {
  auto rank = static_cast<unsigned>(access.indices.size());
  if (access.isPacked && rank != 0)
    countPackedLanes();
  gates = box.gates;
  gates.append(box.counts);
  for (unsigned dim : access.clipped) {
    gates.push_back(getSize(dim));
    gates.push_back(make<arith::SubIOp>(getSize(dim), access.indices[dim]));
    gates.push_back(make<arith::AddIOp>(access.indices[dim], getCount(dim)));
  }
  llvm::erase_if(gates, [&](Value gate) {
    return ranges.provesNonNegative(ranges.get(gate) - 1);
  });

  for (unsigned dim : llvm::seq(rank))
    if (!llvm::is_contained(access.clipped, dim) &&
        !(access.offsets && dim + 1 == rank))
      checkDim(dim);
  if (access.offsets) {
    checkOffsets();
    checker.checkWindow(op, access.buffer);
  } else if (checker.isWindow(access.buffer)) {
    SmallVector<Value> firsts = access.indices;
    SmallVector<Value> counts;
    for (auto [dim, first] : llvm::enumerate(firsts)) {
      Value end = make<arith::MinSIOp>(
          make<arith::AddIOp>(first, getCount(dim)), getSize(dim));
      first = make<arith::MaxSIOp>(first, constant(0));
      counts.push_back(make<arith::SubIOp>(end, first));
    }
    checker.checkWindow(op, access.buffer, firsts, counts, gates);
  }
}

bool Checker::checkVectorAccess(Operation *op) {
  std::optional<Access> access = describe(*this, op);
  if (access)
    AccessChecker(*this, op, std::move(*access)).run();
  return access.has_value();
}
