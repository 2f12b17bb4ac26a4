// An index changes by a constant when a loop moves on by one period. So its
// extremes lie in the first or the last period of each loop, and the host tries
// those, unless an interval decides.

#include "IndexingMaps.h"

#include "mlir/Dialect/Affine/Utils.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "raddle/Core/Formula/Sizes.h"

#include <numeric>

using namespace mlir;
using namespace mlir::raddle;

constexpr uint64_t kLongestPeriod = uint64_t{1} << 31;

bool raddle::isMonotonic(AffineExpr index) {
  llvm::SmallDenseSet<AffineExpr> loops;
  return !index
              .walk([&](AffineExpr part) {
                return WalkResult(failure(
                    part.getKind() == AffineExprKind::Mod ||
                    (isa<AffineDimExpr>(part) && !loops.insert(part).second)));
              })
              .wasInterrupted();
}

static uint64_t getPeriod(AffineExpr index, unsigned loop) {
  auto binary = dyn_cast<AffineBinaryOpExpr>(index);
  if (!binary || !index.isFunctionOfDim(loop))
    return 1;
  uint64_t period = std::lcm(getPeriod(binary.getLHS(), loop),
                             getPeriod(binary.getRHS(), loop));
  auto divisor = dyn_cast<AffineConstantExpr>(binary.getRHS());
  if (divisor && index.getKind() != AffineExprKind::Add &&
      index.getKind() != AffineExprKind::Mul)
    period = llvm::SaturatingMultiply<uint64_t>(period, divisor.getValue());
  return std::min(period, kLongestPeriod);
}

static Interval getRange(AffineExpr index, ArrayRef<OpFoldResult> extents) {
  IndexSpace space;
  Index loops;
  for (OpFoldResult extent : extents) {
    std::optional<int64_t> count = getConstantIntValue(extent);
    loops.push_back(space.addLeaf(
        {0, count ? std::max<int64_t>(*count - 1, 0) : Interval::kUnbounded}));
  }
  // Each remainder becomes one more loop, which runs up to its divisor.
  DenseMap<AffineExpr, AffineExpr> remainders;
  index.walk([&](AffineExpr part) {
    if (part.getKind() != AffineExprKind::Mod)
      return;
    auto divisor =
        dyn_cast<AffineConstantExpr>(cast<AffineBinaryOpExpr>(part).getRHS());
    if (!divisor || divisor.getValue() <= 0)
      return;
    remainders[part] = getAffineDimExpr(loops.size(), index.getContext());
    loops.push_back(space.addLeaf({0, divisor.getValue() - 1}));
  });
  AffineMap map = AffineMap::get(loops.size(), 0, index.replace(remainders));
  return space.getRange(applyMap(map, loops, space).front());
}

void raddle::assertAlwaysInside(ImplicitLocOpBuilder &b, AffineExpr index,
                                ArrayRef<OpFoldResult> extents,
                                OpFoldResult size, StringRef message) {
  using enum arith::CmpIPredicate;
  auto asValue = [&](OpFoldResult number) {
    return getValueOrCreateConstantIndexOp(b, b.getLoc(), number);
  };
  auto constant = [&](int64_t number) {
    return asValue(b.getIndexAttr(number));
  };
  Interval range = getRange(index, extents);
  Value mayLeave = b.createOrFold<arith::CmpIOp>(
      sge, constant(range.low < 0 ? INT64_MAX : range.high), asValue(size));
  if (isZeroInteger(mayLeave))
    return;

  OpBuilder::InsertionGuard guard(b);
  b.setInsertionPointToStart(scf::IfOp::create(b, mayLeave).thenBlock());
  SmallVector<Value> point;
  for (auto [loop, extent] : llvm::enumerate(extents)) {
    auto period = static_cast<int64_t>(getPeriod(index, loop));
    int64_t most = index.isFunctionOfDim(loop) ? 2 * period : 1;
    Value trips =
        b.createOrFold<arith::MinSIOp>(asValue(extent), constant(most));
    Value skipped = b.createOrFold<arith::SubIOp>(asValue(extent), trips);
    Value zero = constant(0);
    auto walk = scf::ForOp::create(b, zero, trips, constant(1));
    b.setInsertionPointToStart(walk.getBody());
    Value trip = walk.getInductionVar();
    Value isEarly = arith::CmpIOp::create(b, slt, trip, constant(period));
    point.push_back(arith::AddIOp::create(
        b, trip, arith::SelectOp::create(b, isEarly, zero, skipped)));
  }
  if (Value position =
          affine::expandAffineExpr(b, b.getLoc(), index, point, {}))
    cf::AssertOp::create(
        b, arith::CmpIOp::create(b, ult, position, asValue(size)), message);
}
