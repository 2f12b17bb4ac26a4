// A sum gets one error for all its terms (Sums.cpp). Every other op that rounds
// or approximates gets its own.

#include "raddle/Tools/Check/Perturb.h"

#include "Sums.h"
#include "mlir/Dialect/Complex/IR/Complex.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/Linalg/Transforms/Transforms.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/SparseTensor/IR/SparseTensor.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/TypeUtilities.h"
#include "raddle/Core/Analysis/Choices.h"
#include "raddle/Core/Chips/Chip.h"

using namespace mlir;
using namespace mlir::raddle;

/// The largest bound in docs/math.md. That of `exp` also grows with its
/// operand.
constexpr double kFunctionUlps = 6;
/// A step of an f8 is so large that noise of that size would excuse anything.
/// So the copy really rounds to f8, and has steps like the device's: no larger,
/// unlike its other errors. This factor makes up for that.
constexpr double kGainOfF8 = 3;

Freedoms::Freedoms(const CompileOptions &options, bool runsInOrder)
    : runsInOrder(runsInOrder) {
  for (const MmaInstruction &instruction :
       findChip(options.arch)->instructions) {
    allowTF32 |=
        options.allowTF32 && instruction.operands == MmaInstruction::TF32;
    hasShortF8Sums |= instruction.hasShortSums;
  }
}

static unsigned getWidth(Value value) {
  return getElementTypeOrSelf(value).getIntOrFloatBitWidth();
}

static bool hasSparseOperand(Operation *op) {
  return llvm::any_of(op->getOperandTypes(), [](Type type) {
    return sparse_tensor::getSparseTensorEncoding(type) != nullptr;
  });
}

static bool isCounted(Value condition) {
  return condition.getDefiningOp<arith::CmpIOp>();
}

/// A loop that waits for floats to settle might never end under noise.
static bool mayWaitForFloats(Operation *op) {
  if (auto loop = dyn_cast<scf::WhileOp>(op))
    return !isCounted(loop.getConditionOp().getCondition());
  auto function = dyn_cast<func::FuncOp>(op);
  return function &&
         llvm::any_of(function.getOps<cf::CondBranchOp>(), [](auto branch) {
           return !isCounted(branch.getCondition());
         });
}

static bool isApproximateFunction(Operation *op) {
  return isa<math::MathDialect>(op->getDialect()) &&
         !isa<math::AbsFOp, math::CeilOp, math::ClampFOp, math::CopySignOp,
              math::FloorOp, math::FmaOp, math::RoundEvenOp, math::RoundOp,
              math::SqrtOp, math::TruncOp>(op);
}

/// Whether it may be a step of a sum that is spelt as a loop.
static bool mayAccumulate(Operation *op) {
  return isa<arith::AddFOp, arith::SubFOp, math::FmaOp, vector::FMAOp>(op) &&
         llvm::any_of(op->getOperands(), [](Value operand) {
           if (auto carried = dyn_cast<BlockArgument>(operand)) {
             auto body =
                 dyn_cast<linalg::LinalgOp>(carried.getOwner()->getParentOp());
             return !body || carried.getArgNumber() >= body.getNumDpsInputs();
           }
           return isa<memref::LoadOp, tensor::ExtractOp>(
               operand.getDefiningOp());
         });
}

namespace {
class Perturber {
public:
  Perturber(ModuleOp module, const Freedoms &freedoms)
      : module(module), freedoms(freedoms),
        beforeChoices(findOpsBeforeChoices(module)) {}

  Perturbation run();

private:
  void passSeeds();
  /// Decides on the program as written, and leaves the changes to `steps`.
  WalkResult plan(Operation *op);
  void planSums(linalg::LinalgOp op);
  void planScalar(Operation *op);

  Noise makeNoise(Operation *op) {
    return {op->getParentOfType<func::FuncOp>().getArguments().back(),
            ++places};
  }
  void noteRounding(double epsilon) {
    summary.coarsestEpsilon = std::max(summary.coarsestEpsilon, epsilon);
  }
  void perturbResult(Operation *op, Adder adder);
  void perturbComplex(Operation *op);
  void perturbAsTF32(OpOperand &operand);

  ModuleOp module;
  const Freedoms &freedoms;
  DenseSet<Operation *> beforeChoices;
  /// Ops whose rounding is part of a sum's error.
  DenseSet<Operation *> covered;
  /// The changes inside bodies come first, since sums copy those.
  std::vector<std::function<void()>> steps, sumSteps;
  uint32_t places = 0;
  Perturbation summary;
};
} // namespace

/// Replaces the uses of `value` with what `build` makes of it.
static void replaceAfter(Value value,
                         function_ref<Value(ImplicitLocOpBuilder &)> build) {
  auto uses = llvm::to_vector(llvm::make_pointer_range(value.getUses()));
  ImplicitLocOpBuilder b(value.getLoc(), value.getContext());
  b.setInsertionPointAfterValue(value);
  Value replacement = build(b);
  for (OpOperand *use : uses)
    use->set(replacement);
}

/// The bit casts keep the rounding when the floats are widened.
static void keepRounding(Value narrow) {
  replaceAfter(narrow, [&](ImplicitLocOpBuilder &b) -> Value {
    Type bits = b.getIntegerType(getWidth(narrow));
    if (auto vector = dyn_cast<VectorType>(narrow.getType()))
      bits = vector.clone(bits);
    return arith::BitcastOp::create(b, narrow.getType(),
                                    arith::BitcastOp::create(b, bits, narrow));
  });
}

void Perturber::perturbResult(Operation *op, Adder adder) {
  Noise noise = makeNoise(op);
  noteRounding(getEpsilon(op->getResult(0).getType()));
  for (Value result : op->getResults())
    replaceAfter(result, [&](ImplicitLocOpBuilder &b) {
      Real value = Real::widen(b, result);
      Real size = getRoundingError(value, result.getType());
      Real unit = value.abs() * getEpsilon(Value(value).getType());
      if (isApproximateFunction(op) || isa<arith::DivFOp>(op))
        size = size + unit * kFunctionUlps;
      if (isa<math::ExpOp>(op))
        size = size + unit * Real::widen(b, op->getOperand(0)).abs() * 1.25;
      Real error = noise.scatter(b, value, size);
      if (adder != Adder::Plain)
        error = error + noise.drift(b, value * getLossOfOneTerm());
      return noise.move(b, result, error);
    });
}

/// Each part's error goes with the size of the whole number.
void Perturber::perturbComplex(Operation *op) {
  Value result = op->getResult(0);
  replaceAfter(result, [&](ImplicitLocOpBuilder &b) -> Value {
    std::array<Value, 2> parts = {complex::ReOp::create(b, result),
                                  complex::ImOp::create(b, result)};
    Real size = getRoundingError(Real::widen(b, parts[0]).abs() +
                                     Real::widen(b, parts[1]).abs(),
                                 parts[0].getType());
    for (Value &part : parts) {
      Noise noise = makeNoise(op);
      part = noise.move(b, part, noise.scatter(b, Real::widen(b, part), size));
    }
    return complex::CreateOp::create(b, result.getType(), parts[0], parts[1]);
  });
}

void Perturber::perturbAsTF32(OpOperand &operand) {
  ImplicitLocOpBuilder b(operand.getOwner()->getLoc(), operand.getOwner());
  Noise noise = makeNoise(operand.getOwner());
  noteRounding(kEpsilonOfTF32);
  Real value = Real::widen(b, operand.get());
  operand.set(noise.move(
      b, operand.get(),
      noise.scatter(b, value, value * (kRoundingUlps * kEpsilonOfTF32))));
}

void Perturber::planSums(linalg::LinalgOp op) {
  for (const Sum &sum : findSums(op, freedoms)) {
    if (sparse_tensor::getSparseTensorEncoding(sum.init->get().getType()))
      continue;
    covered.insert(sum.combiner);
    noteRounding(getEpsilon(sum.init->get().getType()));
    if (arith::MulFOp product = findProduct(sum.term->get()))
      covered.insert(product);
    sumSteps.emplace_back(
        [=, this] { perturbSum(op, sum, makeNoise(op), freedoms); });
  }
}

void Perturber::planScalar(Operation *op) {
  Value result = op->getResult(0);
  if (isa<arith::TruncFOp>(op) && getWidth(result) <= 8) {
    summary.gain = kGainOfF8;
    steps.emplace_back([=] { keepRounding(result); });
    return;
  }
  bool rounds =
      isa<arith::AddFOp, arith::SubFOp, arith::MulFOp, arith::DivFOp,
          arith::TruncFOp, math::FmaOp, math::SqrtOp, vector::FMAOp>(op);
  // Noise would flip a floor or a comparison that the device must get right.
  if (rounds && getWidth(result) >= 32 && beforeChoices.contains(op) &&
      !mayAccumulate(op))
    return;
  if (!rounds && !isApproximateFunction(op))
    return;
  Adder adder = Adder::Plain;
  if (mayAccumulate(op))
    for (Value term : op->getOperands())
      adder = std::max(adder, findAdder(term, freedoms));
  steps.emplace_back([=, this] { perturbResult(op, adder); });
}

WalkResult Perturber::plan(Operation *op) {
  auto forall = dyn_cast<scf::ForallOp>(op);
  if (isa<gpu::GPUModuleOp, gpu::LaunchOp, vector::MaskOp>(op) ||
      mayWaitForFloats(op) ||
      (forall && forall.getMapping() && !freedoms.runsInOrder))
    return WalkResult::skip();
  if (auto structured = dyn_cast<linalg::LinalgOp>(op)) {
    planSums(structured);
    // A sparse op's body must go on giving zero for zero, plainly.
    return hasSparseOperand(op) ? WalkResult::skip() : WalkResult::advance();
  }
  if (op->getNumResults() == 0 || isa<TensorType>(op->getResult(0).getType()) ||
      !op->getParentOfType<func::FuncOp>())
    return WalkResult::advance();

  if (isa<arith::MulFOp, vector::ContractionOp>(op) &&
      (covered.contains(op) || isa<vector::ContractionOp>(op)) &&
      findAdder(op->getOperand(0), op->getOperand(1), freedoms) == Adder::TF32)
    for (OpOperand &operand : op->getOpOperands().take_front(2))
      steps.emplace_back([&operand, this] { perturbAsTF32(operand); });

  if (isa<vector::ContractionOp, vector::ReductionOp,
          vector::MultiDimReductionOp>(op))
    steps.emplace_back(
        [=, this] { perturbVectorSum(op, makeNoise(op), freedoms); });
  else if (isa<complex::AddOp, complex::SubOp, complex::MulOp, complex::DivOp>(
               op))
    steps.emplace_back([=, this] { perturbComplex(op); });
  else if (isa<FloatType>(getElementTypeOrSelf(op->getResult(0))) &&
           op->getDialect() && !covered.contains(op))
    planScalar(op);
  return WalkResult::advance();
}

void Perturber::passSeeds() {
  SymbolTable symbols(module);
  for (auto function : module.getOps<func::FuncOp>())
    if (!function.isExternal())
      (void)function.insertArgument(function.getNumArguments(),
                                    IntegerType::get(module.getContext(), 32),
                                    {}, function.getLoc());
  module.walk([&](func::CallOp call) {
    auto callee = symbols.lookup<func::FuncOp>(call.getCallee());
    auto caller = call->getParentOfType<func::FuncOp>();
    if (callee && caller && !callee.isExternal())
      call.getOperandsMutable().append(caller.getArguments().back());
  });
}

Perturbation Perturber::run() {
  module.getContext()
      ->loadDialect<arith::ArithDialect, complex::ComplexDialect,
                    math::MathDialect, memref::MemRefDialect,
                    tensor::TensorDialect, vector::VectorDialect>();
  module.walk([](Operation *op) {
    if (isa<vector::PrintOp, gpu::PrintfOp>(op))
      op->erase();
  });
  passSeeds();
  module.walk<WalkOrder::PreOrder>([&](Operation *op) { return plan(op); });
  for (const auto &step : llvm::concat<std::function<void()>>(steps, sumSteps))
    step();
  return summary;
}

Perturbation raddle::perturb(ModuleOp module, const Freedoms &freedoms) {
  // The verifier of a named op would refuse a changed body.
  IRRewriter rewriter(module.getContext());
  module.walk([&](linalg::LinalgOp op) {
    rewriter.setInsertionPoint(op);
    (void)linalg::generalizeNamedOp(rewriter, op);
  });
  return Perturber(module, freedoms).run();
}
