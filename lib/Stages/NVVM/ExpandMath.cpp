// Chooses the code for each arith and math op (docs/math.md).
//
// Upstream first takes compound ops apart. Then each scalar op is
// rewritten by one rule, and the ops that a rule makes are visited in turn.

#include "FloatConversions.h"
#include "ShortFormulas.h"
#include "mlir/Conversion/AffineToStandard/AffineToStandard.h"
#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Arith/Transforms/Passes.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/Matchers.h"
#include "mlir/Transforms/DialectConversion.h"
#include "raddle/Core/Analysis/Choices.h"
#include "raddle/Core/Dialect/Raddle.h"
#include "raddle/Stages/NVVM/Passes.h"
#include "llvm/ADT/TypeSwitch.h"

#include <numbers>

namespace mlir::raddle {
#define GEN_PASS_DEF_EXPANDMATH
#include "raddle/Stages/NVVM/Passes.h.inc"
} // namespace mlir::raddle

using namespace mlir;
using namespace mlir::raddle;

/// The highest constant power that is multiplied out.
constexpr int64_t kMaxMultipliedPower = 4;

static bool touchesType(Operation *op, function_ref<bool(Type)> matches) {
  return llvm::any_of(op->getOperandTypes(), matches) ||
         llvm::any_of(op->getResultTypes(), matches);
}

static bool isCompound(Operation *op) {
  return isa<arith::CeilDivSIOp, arith::CeilDivUIOp, arith::FloorDivSIOp,
             affine::AffineApplyOp, affine::AffineMinOp, affine::AffineMaxOp>(
      op);
}

static LogicalResult expandCompoundOps(gpu::GPUModuleOp module) {
  SmallVector<Operation *> ops;
  module.walk([&](Operation *op) {
    if (op->getDialect() && isCompound(op))
      ops.push_back(op);
  });
  if (ops.empty())
    return success();

  RewritePatternSet patterns(module.getContext());
  populateAffineToStdConversionPatterns(patterns);
  arith::populateCeilFloorDivExpandOpsPatterns(patterns);
  ConversionTarget target(*module.getContext());
  target.markUnknownOpDynamicallyLegal(
      [](Operation *op) { return !isCompound(op); });
  return applyPartialConversion(ops, target, std::move(patterns));
}

/// Refuses what LLVM would abort on, for want of a library to call.
static LogicalResult checkTypes(Operation *op) {
  auto refuse = [&](StringRef reason) -> LogicalResult {
    return emitError(op->getLoc()) << "'" << op->getName() << "' " << reason;
  };
  auto isHuge = [](Type type) {
    return type.isInteger() && type.getIntOrFloatBitWidth() > 64;
  };
  auto isExotic = [](Type type) {
    return isa<FloatType>(type) && !isF8(type) && !isHalf(type) &&
           !type.isF32() && !type.isF64();
  };
  if (touchesType(op, isExotic) ||
      isa<arith::ScalingExtFOp, arith::ScalingTruncFOp>(op))
    return refuse("needs a float type other than f8E4M3FN, f8E5M2, f16, bf16, "
                  "f32 and f64");
  if (isa<arith::DivSIOp, arith::DivUIOp, arith::RemSIOp, arith::RemUIOp,
          arith::SIToFPOp, arith::UIToFPOp, arith::FPToSIOp, arith::FPToUIOp>(
          op) &&
      touchesType(op, isHuge))
    return refuse("takes integers of at most 64 bits on a GPU");
  if ((isa<math::MathDialect>(op->getDialect()) || isa<arith::RemFOp>(op)) &&
      touchesType(op, llvm::IsaPred<ShapedType>))
    return refuse("must be scalar by the nvvm stage");
  return success();
}

/// Whether the op is computed in f32 and its result rounded.
static bool needsWidening(Operation *op) {
  if (isa<arith::ConstantOp, arith::BitcastOp, arith::SelectOp, arith::ExtFOp,
          arith::TruncFOp>(op))
    return false;
  if (touchesType(op, isF8))
    return true;
  if (isa<math::MathDialect>(op->getDialect()))
    return !isa<math::AbsFOp, math::CopySignOp, math::FmaOp, math::IsNormalOp>(
               op) &&
           touchesType(op, isHalf);
  return isa<arith::DivFOp, arith::RemFOp>(op) && touchesType(op, isHalf);
}

namespace {
class Expander : public OpBuilder::Listener {
public:
  explicit Expander(gpu::GPUModuleOp module)
      : module(module), symbols(module),
        builder(module.getLoc(), module.getContext(), this) {}

  LogicalResult run();

private:
  void notifyOperationInserted(Operation *op,
                               OpBuilder::InsertPoint /*previous*/) override {
    if (isa_and_nonnull<arith::ArithDialect, math::MathDialect>(
            op->getDialect()))
      worklist.push_back(op);
  }

  /// These return the op's replacement, or nothing if it stays.
  SmallVector<Value> expand(Operation *op);
  Value expandSingle(Operation *op);
  Value expandF32(Operation *op);
  Value expandConversion(Operation *op);

  SmallVector<Value> widen(Operation *op);
  Value multiplyOut(Value base, int64_t power);
  Value expandPower(math::PowFOp op);
  Value expandPower(math::FPowIOp op);
  Value expandPower(math::IPowIOp op);
  Value expandIsNormal(Value x);
  Value callLibdevice(StringRef name, ValueRange arguments);

  Value callIntrinsic(StringRef name, ValueRange arguments) {
    return LLVM::CallIntrinsicOp::create(builder, arguments[0].getType(),
                                         builder.getStringAttr(name), arguments)
        .getResult(0);
  }
  Value real(Type type, double value) {
    return arith::ConstantOp::create(builder,
                                     builder.getFloatAttr(type, value));
  }
  Value isOdd(Value n) {
    if (n.getType().isInteger(1))
      return n;
    return arith::TruncIOp::create(builder, builder.getI1Type(), n);
  }

  gpu::GPUModuleOp module;
  SymbolTable symbols;
  ImplicitLocOpBuilder builder;
  SmallVector<Operation *> worklist;
};
} // namespace

LogicalResult Expander::run() {
  module.walk([&](Operation *op) { notifyOperationInserted(op, {}); });
  // Last op first, so that a rule sees its operands as they were written.
  while (!worklist.empty()) {
    Operation *op = worklist.pop_back_val();
    if (failed(checkTypes(op)))
      return failure();
    if (touchesType(op, llvm::IsaPred<ShapedType>))
      continue;
    builder.setInsertionPoint(op);
    builder.setLoc(op->getLoc());
    SmallVector<Value> results = expand(op);
    if (!results.empty()) {
      op->replaceAllUsesWith(results);
      op->erase();
    }
  }
  return success();
}

SmallVector<Value> Expander::expand(Operation *op) {
  if (isa<math::IsNormalOp>(op))
    return {expandIsNormal(op->getOperand(0))};
  if (needsWidening(op))
    return widen(op);
  if (isa<math::SincosOp>(op))
    return {callLibdevice("sin", op->getOperands()),
            callLibdevice("cos", op->getOperands())};
  Value result = op->getResult(0).getType().isF32() ? expandF32(op) : nullptr;
  if (!result)
    result = expandSingle(op);
  if (!result)
    return {};
  return {result};
}

SmallVector<Value> Expander::widen(Operation *op) {
  Type f32 = builder.getF32Type();
  SmallVector<Value> operands = op->getOperands();
  for (Value &operand : operands)
    if (isa<FloatType>(operand.getType()))
      operand = builder.createOrFold<arith::ExtFOp>(f32, operand);
  Operation *wide = builder.clone(*op);
  wide->setOperands(operands);
  SmallVector<Value> results = wide->getResults();
  for (Value &result : results)
    if (auto narrow = dyn_cast<FloatType>(result.getType())) {
      result.setType(f32);
      result = arith::TruncFOp::create(builder, narrow, result);
    }
  return results;
}

/// The ops that have a fast instruction for f32 alone.
Value Expander::expandF32(Operation *op) {
  return TypeSwitch<Operation *, Value>(op)
      .Case([&](arith::DivFOp divide) -> Value {
        if (divide->removeAttr(kExactAttr))
          return nullptr;
        APFloat divisor(0.0F);
        if (matchPattern(divide.getRhs(), m_ConstantFloat(&divisor)) &&
            divisor.getExactInverse(nullptr))
          return nullptr; // LLVM multiplies, exactly.
        return callIntrinsic("llvm.nvvm.div.full", op->getOperands());
      })
      .Case([&](math::ExpOp exp) {
        Value scaled =
            arith::MulFOp::create(builder, exp.getOperand(),
                                  real(exp.getType(), std::numbers::log2e));
        return math::Exp2Op::create(builder, scaled);
      })
      .Case([&](math::Exp2Op exp) {
        // Subnormal results cost three more instructions.
        bool mayFlush =
            bitEnumContainsAny(exp.getFastmath(), arith::FastMathFlags::afn);
        return callIntrinsic(mayFlush ? "llvm.nvvm.ex2.approx.ftz"
                                      : "llvm.nvvm.ex2.approx",
                             op->getOperands());
      })
      .Case<math::TanhOp, math::ErfOp, math::LogOp>([&](auto) -> Value {
        return op->hasAttr(kCoarseAttr) ? expandCoarsely(builder, op) : nullptr;
      })
      .Case([&](math::RsqrtOp) {
        return callIntrinsic("llvm.nvvm.rsqrt.approx.f", op->getOperands());
      })
      .Default(Value());
}

Value Expander::expandSingle(Operation *op) {
  return TypeSwitch<Operation *, Value>(op)
      .Case<arith::AddFOp, arith::SubFOp, arith::MulFOp>([](auto simple) {
        if (!simple->removeAttr(kExactAttr))
          simple.setFastmath(simple.getFastmath() |
                             arith::FastMathFlags::contract);
        return nullptr;
      })
      // With these flags, LLVM would take an approximate instruction.
      .Case<arith::DivFOp, math::SqrtOp>([](auto rounded) {
        rounded.setFastmath(arith::FastMathFlags::none);
        return nullptr;
      })
      .Case<arith::ExtFOp, arith::TruncFOp>(
          [&](auto) { return expandConversion(op); })
      // LLVM's conversion to i1 asks whether the float is zero.
      .Case<arith::FPToSIOp, arith::FPToUIOp>([&](auto cast) -> Value {
        if (!cast.getType().isInteger(1))
          return nullptr;
        return isOdd(arith::FPToSIOp::create(builder, builder.getI32Type(),
                                             cast.getIn()));
      })
      .Case<math::PowFOp, math::FPowIOp, math::IPowIOp>([&](auto power) {
        Value result = expandPower(power);
        if (auto last = result.getDefiningOp<arith::MulFOp>();
            last && op->hasAttr(kExactAttr))
          last->setAttr(kExactAttr, builder.getUnitAttr());
        return result;
      })
      .Case([&](math::ClampFOp clamp) {
        Value low = arith::MaximumFOp::create(builder, clamp.getValue(),
                                              clamp.getMin());
        return arith::MinimumFOp::create(builder, low, clamp.getMax());
      })
      .Case([&](math::IsInfOp test) {
        Value size = math::AbsFOp::create(builder, test.getOperand());
        return arith::CmpFOp::create(builder, arith::CmpFPredicate::OEQ, size,
                                     real(size.getType(), INFINITY));
      })
      // LLVM would compute x - trunc(x / y) * y, which loses every digit.
      .Case([&](arith::RemFOp) {
        return callLibdevice("fmod", op->getOperands());
      })
      .Case<math::AcosOp, math::AcoshOp, math::AsinOp, math::AsinhOp,
            math::AtanOp, math::Atan2Op, math::AtanhOp, math::CbrtOp,
            math::CosOp, math::CoshOp, math::ErfOp, math::ErfcOp, math::ExpOp,
            math::Exp2Op, math::ExpM1Op, math::LogOp, math::Log10Op,
            math::Log1pOp, math::Log2Op, math::RsqrtOp, math::SinOp,
            math::SinhOp, math::TanOp, math::TanhOp>([&](auto) {
        return callLibdevice(op->getName().stripDialect(), op->getOperands());
      })
      .Default(Value());
}

Value Expander::expandConversion(Operation *op) {
  Value x = op->getOperand(0);
  auto type = cast<FloatType>(op->getResult(0).getType());
  Type f32 = builder.getF32Type();
  if (auto narrowing = dyn_cast<arith::TruncFOp>(op))
    if (std::optional<arith::RoundingMode> mode = narrowing.getRoundingmode())
      return roundInMode(builder, x, type, *mode);

  if (isF8(x.getType()))
    x = extendF8(builder, x);
  else if (!isF8(type))
    return nullptr;
  else if (isHalf(x.getType()))
    x = arith::ExtFOp::create(builder, f32, x);

  if (isF8(type))
    return roundToF8(builder, x, type);
  if (isHalf(type))
    return arith::TruncFOp::create(builder, type, x);
  if (type.isF64())
    return arith::ExtFOp::create(builder, type, x);
  return x;
}

Value Expander::multiplyOut(Value base, int64_t power) {
  if (power <= 1)
    return power ? base : real(base.getType(), 1);
  Value half = multiplyOut(base, power / 2);
  Value even = arith::MulFOp::create(builder, half, half);
  return power % 2 ? arith::MulFOp::create(builder, even, base) : even;
}

Value Expander::expandPower(math::PowFOp op) {
  APFloat exponent(0.0);
  if (matchPattern(op.getRhs(), m_ConstantFloat(&exponent)))
    for (int64_t power = 0; power <= kMaxMultipliedPower; ++power)
      if (exponent.isExactlyValue(static_cast<double>(power)))
        return multiplyOut(op.getLhs(), power);
  return callLibdevice("pow", op->getOperands());
}

Value Expander::expandPower(math::FPowIOp op) {
  Value x = op.getLhs(), n = op.getRhs();
  APInt power;
  if (matchPattern(n, m_ConstantInt(&power)) && !power.isNegative() &&
      power.ule(kMaxMultipliedPower))
    return multiplyOut(x, power.getSExtValue());
  // The sign is applied apart, because a large odd `n` rounds to an even float.
  Value base = math::AbsFOp::create(builder, x);
  Value exponent = arith::SIToFPOp::create(builder, x.getType(), n);
  Value size = callLibdevice("pow", {base, exponent});
  Value withSign = math::CopySignOp::create(builder, size, x);
  return arith::SelectOp::create(builder, isOdd(n), withSign, size);
}

Value Expander::expandPower(math::IPowIOp op) {
  Value x = op.getLhs(), n = op.getRhs();
  Type type = op.getType();
  if (type.isInteger(1)) // Only 0 to the power of 1 is 0.
    return arith::CmpIOp::create(builder, arith::CmpIPredicate::uge, x, n);
  Value zero = arith::ConstantIntOp::create(builder, type, 0);
  Value one = arith::ConstantIntOp::create(builder, type, 1);

  // Squares and multiplies, carrying the product, the base and the exponent.
  auto loop = scf::WhileOp::create(
      builder, TypeRange{type, type, type}, ValueRange{one, x, n},
      [&](OpBuilder &, Location, ValueRange state) {
        Value more = arith::CmpIOp::create(builder, arith::CmpIPredicate::ne,
                                           state[2], zero);
        scf::ConditionOp::create(builder, more, state);
      },
      [&](OpBuilder &, Location, ValueRange state) {
        Value factor =
            arith::SelectOp::create(builder, isOdd(state[2]), state[1], one);
        scf::YieldOp::create(
            builder,
            ValueRange{arith::MulIOp::create(builder, state[0], factor),
                       arith::MulIOp::create(builder, state[1], state[1]),
                       arith::ShRUIOp::create(builder, state[2], one)});
      });

  // A negative power truncates to 0, but for 1 and -1, which the loop got
  // right.
  Value negative =
      arith::CmpIOp::create(builder, arith::CmpIPredicate::slt, n, zero);
  Value shrinks = arith::CmpIOp::create(builder, arith::CmpIPredicate::ne,
                                        math::AbsIOp::create(builder, x), one);
  return arith::SelectOp::create(
      builder, arith::AndIOp::create(builder, negative, shrinks), zero,
      loop.getResult(0));
}

Value Expander::expandIsNormal(Value x) {
  auto type = cast<FloatType>(x.getType());
  Value smallest = arith::ConstantFloatOp::create(
      builder, type, APFloat::getSmallestNormalized(type.getFloatSemantics()));
  Value large =
      arith::CmpFOp::create(builder, arith::CmpFPredicate::OGE,
                            math::AbsFOp::create(builder, x), smallest);
  return arith::AndIOp::create(builder, large,
                               math::IsFiniteOp::create(builder, x));
}

Value Expander::callLibdevice(StringRef name, ValueRange arguments) {
  Type type = arguments[0].getType();
  std::string symbol = ("__nv_" + name + (type.isF32() ? "f" : "")).str();
  auto function = symbols.lookup<LLVM::LLVMFuncOp>(symbol);
  if (!function) {
    OpBuilder detached(builder.getContext());
    function = LLVM::LLVMFuncOp::create(
        detached, builder.getLoc(), symbol,
        LLVM::LLVMFunctionType::get(type,
                                    llvm::to_vector(arguments.getTypes())));
    symbols.insert(function, module.getBody()->begin());
  }
  return LLVM::CallOp::create(builder, function, arguments).getResult();
}

namespace {
struct ExpandMath : raddle::impl::ExpandMathBase<ExpandMath> {
  void runOnOperation() override {
    if (failed(expandCompoundOps(getOperation())) ||
        failed(Expander(getOperation()).run()))
      signalPassFailure();
  }
};
} // namespace
