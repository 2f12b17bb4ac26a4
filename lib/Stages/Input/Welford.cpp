// The recurrence has many spellings, all of them one rational function. So the
// body is tried on a few numbers, at which no other function would agree.

#include "Welford.h"
#include "Generics.h"

#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/IR/Matchers.h"
#include "raddle/Core/Formula/LoopNest.h"
#include "llvm/ADT/TypeSwitch.h"
#include "llvm/Support/SaveAndRestore.h"

#include <numbers>

using namespace mlir;
using namespace mlir::raddle;

namespace {
/// One step of the body, in exact arithmetic but for the rounding of doubles.
class Trial {
public:
  Trial(const DenseSet<Value> &carried, std::optional<unsigned> loop,
        double step, double x)
      : carried(carried), loop(loop), step(step), x(x) {}

  /// NaN for what is no such function.
  double evaluate(Value value);

  DenseMap<Value, double> known;
  /// The one value that the step takes from its inputs.
  Value sample;

private:
  double compute(Value value);

  const DenseSet<Value> &carried;
  std::optional<unsigned> loop;
  double step, x;
  unsigned depth = 0;
};

/// The numbers of the accumulators. The position may stand in for the count.
struct Roles {
  unsigned mean, squares;
  std::optional<unsigned> count;
  Value sample;
};
} // namespace

double Trial::compute(Value value) {
  constexpr unsigned kMaxDepth = 16;
  Operation *op = value.getDefiningOp();
  if (!op || depth == kMaxDepth ||
      (!value.getType().isIndex() && value.getType().isIntOrFloat() &&
       value.getType().getIntOrFloatBitWidth() < 32))
    return NAN;
  llvm::SaveAndRestore deeper(depth, depth + 1);
  // Only the recurrence itself may have the sample for an operand.
  auto at = [&](unsigned number) {
    Value operand = op->getOperand(number);
    return carried.contains(value) ? evaluate(operand) : compute(operand);
  };
  return TypeSwitch<Operation *, double>(op)
      .Case([&](arith::ConstantOp constant) -> double {
        if (auto real = dyn_cast<FloatAttr>(constant.getValue()))
          return real.getValueAsDouble();
        std::optional<int64_t> whole = getConstantIntValue(value);
        return whole ? static_cast<double>(*whole) : NAN;
      })
      .Case([&](linalg::IndexOp index) {
        return index.getDim() == loop ? step : NAN;
      })
      .Case<arith::IndexCastOp, arith::SIToFPOp, arith::UIToFPOp>(
          [&](auto) { return at(0); })
      .Case<arith::AddFOp, arith::AddIOp>([&](auto) { return at(0) + at(1); })
      .Case([&](arith::SubFOp) { return at(0) - at(1); })
      .Case([&](arith::MulFOp) { return at(0) * at(1); })
      .Case([&](arith::DivFOp) { return at(0) / at(1); })
      .Case([&](math::FmaOp) { return at(0) * at(1) + at(2); })
      .Default([](Operation *) { return NAN; });
}

double Trial::evaluate(Value value) {
  if (auto found = known.find(value); found != known.end())
    return found->second;
  double result = compute(value);
  if (std::isnan(result) && !carried.contains(value) && !sample) {
    sample = value;
    result = x;
  }
  return known[value] = result;
}

static bool holdsZeros(Value tensor) {
  if (auto fill = tensor.getDefiningOp<linalg::GenericOp>()) {
    tensor = fill.getBody()->getTerminator()->getOperand(
        cast<OpResult>(tensor).getResultNumber());
    if (auto input = dyn_cast<BlockArgument>(tensor);
        input && input.getOwner() == fill.getBody())
      tensor = fill->getOperand(input.getArgNumber());
  }
  return matchPattern(tensor, m_PosZeroFloat()) ||
         matchPattern(tensor, m_Zero());
}

static bool playsRoles(linalg::GenericOp op, const DenseSet<Value> &carried,
                       ArrayRef<unsigned> reduced, Roles &roles) {
  ValueRange accumulators = op.getRegionOutputArgs();
  Type type = accumulators[roles.mean].getType();
  if (!isa<Float32Type, Float64Type>(type) ||
      accumulators[roles.squares].getType() != type ||
      !holdsZeros(op.getOutputs()[roles.mean]) ||
      (roles.count ? !holdsZeros(op.getOutputs()[*roles.count])
                   : reduced.size() != 1))
    return false;
  for (double count : {1009.0, 7.0, 0.0}) {
    double x = std::numbers::pi + count / 5;
    double mean = std::numbers::egamma * (1 - count / 3);
    double squares = std::numbers::sqrt2 * (count + 1);
    Trial trial(carried, roles.count ? std::nullopt : std::optional(reduced[0]),
                count, x);
    trial.known = {{accumulators[roles.mean], mean},
                   {accumulators[roles.squares], squares}};
    if (roles.count)
      trial.known[accumulators[*roles.count]] = count;
    auto gives = [&](unsigned number, double expected) {
      double got =
          trial.evaluate(op.getBody()->getTerminator()->getOperand(number));
      return std::abs(got - expected) <= 1e-13 * std::abs(expected);
    };
    double next = mean + (x - mean) / (count + 1);
    if (!gives(roles.mean, next) ||
        !gives(roles.squares, squares + (x - mean) * (x - next)) ||
        (roles.count && !gives(*roles.count, count + 1)))
      return false;
    roles.sample = trial.sample;
  }
  return roles.sample.getType() == type;
}

/// As written, the mean never leaves the range of the samples, so equal samples
/// have no variance. A sum's rounding could lose that.
static Value clampMean(ImplicitLocOpBuilder &b, Value mean, Value least,
                       Value most) {
  Value empty = buildEmptyLike(b, mean, getElementTypeOrSelf(mean));
  return buildMap(b, {mean, least, most}, empty, [&](ValueRange elements) {
    Value own = elements[0], low = elements[1], high = elements[2];
    auto below = [&](Value lhs, Value rhs) -> Value {
      return arith::CmpFOp::create(b, arith::CmpFPredicate::OLT, lhs, rhs);
    };
    auto select = [&](Value condition, Value yes, Value no) -> Value {
      return arith::SelectOp::create(b, condition, yes, no);
    };
    Value capped = select(below(high, own), high, own);
    Value clamped = select(below(own, low), low, capped);
    // With no samples, the range is empty.
    return select(below(high, low), own, clamped);
  });
}

static SmallVector<Value> buildSums(linalg::GenericOp op,
                                    const DenseSet<Value> &carried,
                                    ArrayRef<unsigned> reduced,
                                    const Roles &roles) {
  ImplicitLocOpBuilder b(op.getLoc(), op);
  Type type = roles.sample.getType();
  auto real = [&](double value) -> Value {
    return arith::ConstantOp::create(b, b.getFloatAttr(type, value));
  };
  Value one = arith::ConstantIndexOp::create(b, 1);
  Value steps = one;
  SmallVector<Value> lasts;
  for (unsigned loop : reduced) {
    Value extent = emitTripCount(b, op, loop);
    steps = b.createOrFold<arith::MulIOp>(steps, extent);
    lasts.push_back(b.createOrFold<arith::SubIOp>(extent, one));
  }
  auto count = [&](Type to) {
    return convertScalarToDtype(
        b, b.getLoc(),
        b.createOrFold<arith::IndexCastOp>(b.getI64Type(), steps), to,
        /*isUnsignedCast=*/false);
  };
  Value share = b.createOrFold<arith::DivFOp>(real(1), count(type));

  SmallVector<Value> inputs = op.getDpsInputs();
  SmallVector<AffineMap> maps = op.getIndexingMapsArray();
  maps.truncate(inputs.size() + 1);
  using TermFn = function_ref<Value(Value x, ValueRange elements)>;
  auto fold = [&](arith::AtomicRMWKind kind, Value init, TermFn term) {
    return buildGeneric(b, inputs, init, maps, [&](ValueRange elements) {
      IRMapping values;
      values.map(op.getRegionInputArgs(), elements);
      for (Operation &inner : op.getBody()->without_terminator())
        if (inner.getNumResults() && !carried.contains(inner.getResult(0)))
          b.clone(inner, values);
      return arith::getReductionOp(
          kind, b, b.getLoc(), elements.back(),
          term(values.lookupOrDefault(roles.sample), elements));
    });
  };

  auto sum = [&](unsigned number, TermFn term) {
    return fold(arith::AtomicRMWKind::addf, op.getOutputs()[number], term);
  };
  auto extreme = [&](arith::AtomicRMWKind kind, double start) {
    Value empty = buildEmptyLike(b, op.getOutputs()[roles.mean], type);
    return fold(kind, buildFill(b, real(start), empty),
                [](Value x, ValueRange) { return x; });
  };

  Value mean = sum(roles.mean, [&](Value x, ValueRange) -> Value {
    // As written, any step after an infinity makes the mean NaN.
    Value spoilt = real(0);
    for (auto [loop, last] : llvm::zip_equal(reduced, lasts)) {
      Value isEarly = arith::CmpIOp::create(
          b, arith::CmpIPredicate::slt, linalg::IndexOp::create(b, loop), last);
      spoilt = arith::SelectOp::create(b, isEarly,
                                       arith::SubFOp::create(b, x, x), spoilt);
    }
    return math::FmaOp::create(b, x, share, spoilt);
  });
  SmallVector<Value> results(op.getNumResults());
  results[roles.mean] =
      clampMean(b, mean, extreme(arith::AtomicRMWKind::minnumf, INFINITY),
                extreme(arith::AtomicRMWKind::maxnumf, -INFINITY));
  inputs.push_back(results[roles.mean]);
  maps.push_back(maps.back());
  results[roles.squares] =
      sum(roles.squares, [&](Value x, ValueRange elements) -> Value {
        Value gap = arith::SubFOp::create(b, x, elements[inputs.size() - 1]);
        return arith::MulFOp::create(b, gap, gap);
      });
  if (roles.count) {
    Value init = op.getOutputs()[*roles.count];
    results[*roles.count] =
        buildFill(b, count(getElementTypeOrSelf(init)), init);
  }
  return results;
}

FailureOr<SmallVector<Value>>
raddle::splitWelford(linalg::GenericOp op, const DenseSet<Value> &carried) {
  unsigned size = op.getNumResults();
  if (size != 2 && size != 3)
    return failure();
  SmallVector<unsigned> reduced;
  for (unsigned loop : llvm::seq(op.getNumLoops()))
    if (!op.getIndexingMapsArray().back().isFunctionOfDim(loop))
      reduced.push_back(loop);
  auto order = llvm::to_vector(llvm::seq(size));
  do {
    Roles roles{order[0],
                order[1],
                size == 3 ? std::optional(order[2]) : std::nullopt,
                {}};
    if (playsRoles(op, carried, reduced, roles))
      return buildSums(op, carried, reduced, roles);
  } while (std::ranges::next_permutation(order).found);
  return failure();
}
