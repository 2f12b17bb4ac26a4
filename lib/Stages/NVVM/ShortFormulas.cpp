// Each formula is a difference from 1, or an instruction whose error is
// absolute. Near the function's zero its series takes over.

#include "ShortFormulas.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include <numbers>

using namespace mlir;
using namespace mlir::raddle;

/// Where the series and the formula err by about as much.
constexpr double kSeriesRadius = 0x1p-7;

static Value real(ImplicitLocOpBuilder &b, double value) {
  return arith::ConstantOp::create(b, b.getFloatAttr(b.getF32Type(), value));
}

static Value call(ImplicitLocOpBuilder &b, StringRef intrinsic, Value x) {
  return LLVM::CallIntrinsicOp::create(b, x.getType(),
                                       b.getStringAttr(intrinsic), x)
      .getResult(0);
}

static Value scale(ImplicitLocOpBuilder &b, Value x, double factor) {
  return arith::MulFOp::create(b, x, real(b, factor));
}

static Value nearZero(ImplicitLocOpBuilder &b, Value x, Value series,
                      Value formula) {
  Value size = math::AbsFOp::create(b, x);
  Value isNear = arith::CmpFOp::create(b, arith::CmpFPredicate::OLT, size,
                                       real(b, kSeriesRadius));
  return arith::SelectOp::create(b, isNear, series, formula);
}

/// 1 - 2 / (1 + exp(2 |x|)).
static Value expandTanh(ImplicitLocOpBuilder &b, Value x) {
  Value one = real(b, 1);
  Value power = scale(b, math::AbsFOp::create(b, x), 2 * std::numbers::log2e);
  power = call(b, "llvm.nvvm.ex2.approx.ftz", power);
  Value inverse = call(b, "llvm.nvvm.rcp.approx.ftz.f",
                       arith::AddFOp::create(b, power, one));
  Value size = math::FmaOp::create(b, inverse, real(b, -2), one);
  return nearZero(b, x, x, math::CopySignOp::create(b, size, x));
}

/// 1 - 2^p(|x|). The polynomial is a minimax fit of log2(erfc) up to 4, where
/// erf rounds to 1, weighted so that erf and erfc both keep their digits.
static Value expandErf(ImplicitLocOpBuilder &b, Value x) {
  Value size =
      arith::MinimumFOp::create(b, math::AbsFOp::create(b, x), real(b, 4));
  Value sum = real(b, 0.000243986915);
  for (double coefficient :
       {-0.00415644707, 0.0316838362, -0.15015496, -0.918113297, -1.62791741})
    sum = math::FmaOp::create(b, sum, size, real(b, coefficient));
  Value rest =
      call(b, "llvm.nvvm.ex2.approx.ftz", arith::MulFOp::create(b, sum, size));
  size = arith::SubFOp::create(b, real(b, 1), rest);
  return nearZero(b, x, scale(b, x, 2 * std::numbers::inv_sqrtpi),
                  math::CopySignOp::create(b, size, x));
}

static Value expandLog(ImplicitLocOpBuilder &b, Value x) {
  Value t = arith::SubFOp::create(b, x, real(b, 1));
  Value series = math::FmaOp::create(b, scale(b, t, -0.5), t, t);
  return nearZero(
      b, t, series,
      scale(b, call(b, "llvm.nvvm.lg2.approx.f", x), std::numbers::ln2));
}

Value raddle::expandCoarsely(ImplicitLocOpBuilder &b, Operation *op) {
  Value x = op->getOperand(0);
  if (isa<math::TanhOp>(op))
    return expandTanh(b, x);
  return isa<math::ErfOp>(op) ? expandErf(b, x) : expandLog(b, x);
}
