// Runs upstream's TOSA lowerings, for programs that need them, and keeps them
// from losing infinities, NaNs and the sign of zero.

#include "raddle/Stages/Input/Passes.h"

#include "mlir/Conversion/TosaToArith/TosaToArith.h"
#include "mlir/Conversion/TosaToLinalg/TosaToLinalg.h"
#include "mlir/Conversion/TosaToMLProgram/TosaToMLProgram.h"
#include "mlir/Conversion/TosaToSCF/TosaToSCF.h"
#include "mlir/Conversion/TosaToTensor/TosaToTensor.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Index/IR/IndexDialect.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/MLProgram/IR/MLProgram.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/Tosa/IR/TosaOps.h"
#include "mlir/Dialect/Tosa/Transforms/Passes.h"
#include "mlir/IR/Iterators.h"
#include "mlir/IR/Matchers.h"
#include "mlir/Pass/PassManager.h"
#include "mlir/Transforms/DialectConversion.h"
#include "mlir/Transforms/GreedyPatternRewriteDriver.h"

namespace mlir::raddle {
#define GEN_PASS_DEF_LOWERTOSA
#include "raddle/Stages/Input/Passes.h.inc"
} // namespace mlir::raddle

using namespace mlir;

/// Erases dead TOSA ops, which exporters leave among linalg, and says whether
/// any TOSA is left.
static bool hasLiveTosa(ModuleOp module) {
  bool isLive = false;
  module.walk<WalkOrder::PostOrder, ReverseIterator>([&](Operation *op) {
    if (op->getName().getDialectNamespace() != "tosa")
      return;
    if (isOpTriviallyDead(op))
      op->erase();
    else
      isLive = true;
  });
  return isLive;
}

/// The folds x * 0 = 0 and x + 0 = x look at an operand's
/// producer. A tosa.identity hides that, and lowers to nothing.
static void hideFloatOperands(Operation *op) {
  if (!isa<tosa::AddOp, tosa::SubOp, tosa::MulOp>(op))
    return;
  OpBuilder b(op);
  for (OpOperand &operand : op->getOpOperands())
    if (Value value = operand.get();
        value.getDefiningOp() && isa<FloatType>(getElementTypeOrSelf(value)))
      operand.set(
          tosa::IdentityOp::create(b, op->getLoc(), value.getType(), value));
}

namespace {
/// An OpaqueLoc of this type marks what a maximum or minimum lowers to.
struct Extreme {};
} // namespace

/// The pointer of the mark of an argmax that ignores NaNs.
static Extreme ignoresNaNs;

static void markExtreme(Operation *op) {
  if (isa<tosa::ReduceMaxOp, tosa::ReduceMinOp, tosa::MaxPool2dOp,
          tosa::ArgMaxOp>(op)) {
    auto argmax = dyn_cast<tosa::ArgMaxOp>(op);
    bool ignores =
        argmax && argmax.getNanMode() == tosa::NanPropagationMode::IGNORE;
    op->setLoc(OpaqueLoc::get(ignores ? &ignoresNaNs : nullptr, op->getLoc()));
  }
}

/// Upstream starts an extreme, and pads it, with the last finite float. An
/// argmax that ignores NaNs must start at one, which any number beats.
static void startAtInfinity(Operation *op) {
  auto unmark = [](Location loc) -> Location {
    auto mark = dyn_cast<OpaqueLoc>(loc);
    return mark && mark.getUnderlyingTypeID() == TypeID::get<Extreme *>()
               ? mark.getFallbackLocation()
               : loc;
  };
  for (Region &region : op->getRegions())
    for (BlockArgument argument : region.getArguments())
      argument.setLoc(unmark(argument.getLoc()));
  Location marked = op->getLoc();
  op->setLoc(unmark(marked));
  bool startsAtNaN = OpaqueLoc::getUnderlyingLocationOrNull<Extreme *>(marked);
  if (auto wins = dyn_cast<arith::CmpFOp>(op);
      startsAtNaN && wins && wins.getPredicate() == arith::CmpFPredicate::OGT) {
    ImplicitLocOpBuilder b(op->getLoc(), op);
    Value isNumber = arith::CmpFOp::create(b, arith::CmpFPredicate::ORD,
                                           wins.getLhs(), wins.getLhs());
    Value beats = arith::CmpFOp::create(b, arith::CmpFPredicate::UGT,
                                        wins.getLhs(), wins.getRhs());
    wins.replaceAllUsesWith(
        arith::AndIOp::create(b, isNumber, beats).getResult());
  }
  APFloat start(0.0);
  if (marked == op->getLoc() || !isa<linalg::FillOp, tensor::YieldOp>(op) ||
      !matchPattern(op->getOperand(0), m_ConstantFloat(&start)) ||
      !start.isLargest() || !APFloat::semanticsHasInf(start.getSemantics()))
    return;
  OpBuilder b(isa<tensor::YieldOp>(op) ? op->getParentOp() : op);
  op->setOperand(
      0, arith::ConstantFloatOp::create(
             b, op->getLoc(), cast<FloatType>(op->getOperand(0).getType()),
             startsAtNaN
                 ? APFloat::getQNaN(start.getSemantics())
                 : APFloat::getInf(start.getSemantics(), start.isNegative())));
}

/// Upstream's pass would also fold every other op of the function, and erase a
/// write to a destination whose result is unused.
static void decomposeConvolutions(ModuleOp module) {
  RewritePatternSet own(module.getContext());
  tosa::populateTosaDecomposeTransposeConv(module.getContext(), own);
  tosa::populateTosaDecomposeDepthwise(module.getContext(), own);
  FrozenRewritePatternSet patterns(std::move(own));
  SmallVector<Operation *> convolutions;
  module.walk([&](Operation *op) {
    if (isa<tosa::TransposeConv2DOp, tosa::DepthwiseConv2DOp>(op))
      convolutions.push_back(op);
  });
  for (Operation *op : convolutions)
    (void)applyOpPatternsGreedily(
        op, patterns,
        GreedyRewriteConfig().enableFolding(false).setStrictness(
            GreedyRewriteStrictness::ExistingAndNewOps));
}

/// Upstream's passes for these would fold every op that they do not convert.
template <typename... TosaOps>
static LogicalResult convertOnly(ModuleOp module, RewritePatternSet patterns) {
  ConversionTarget target(*module.getContext());
  target.markUnknownOpDynamicallyLegal(
      [](Operation *op) { return !isa<TosaOps...>(op); });
  return applyPartialConversion(module, target, std::move(patterns));
}

static LogicalResult convertVariables(ModuleOp module) {
  RewritePatternSet patterns(module.getContext());
  tosa::populateTosaToMLProgramConversionPatterns(&patterns);
  return convertOnly<tosa::VariableOp, tosa::VariableReadOp,
                     tosa::VariableWriteOp>(module, std::move(patterns));
}

static LogicalResult convertControlFlow(ModuleOp module) {
  RewritePatternSet patterns(module.getContext());
  tosa::populateTosaToSCFConversionPatterns(&patterns);
  return convertOnly<tosa::IfOp, tosa::ScatterOp, tosa::WhileOp>(
      module, std::move(patterns));
}

static LogicalResult convertTheRest(ModuleOp module) {
  TypeConverter types;
  tosa::populateTosaTypeConversion(types);
  RewritePatternSet moves(module.getContext());
  tosa::populateTosaToTensorConversionPatterns(types, &moves);
  RewritePatternSet scalars(module.getContext());
  tosa::populateTosaToArithConversionPatterns(&scalars);
  tosa::populateTosaRescaleToArithConversionPatterns(&scalars);
  if (failed(convertOnly<tosa::ConcatOp, tosa::PadOp, tosa::ReshapeOp,
                         tosa::SliceOp>(module, std::move(moves))))
    return failure();
  return convertOnly<tosa::ApplyScaleOp, tosa::ConstOp>(module,
                                                        std::move(scalars));
}

namespace {
struct LowerTosa : raddle::impl::LowerTosaBase<LowerTosa> {
  void runOnOperation() override {
    if (!hasLiveTosa(getOperation()))
      return;
    decomposeConvolutions(getOperation());
    getOperation().walk(hideFloatOperands);
    getOperation().walk(markExtreme);
    OpPassManager shapes(ModuleOp::getOperationName());
    shapes.addNestedPass<func::FuncOp>(tosa::createTosaInferShapesPass());
    OpPassManager toLinalg(ModuleOp::getOperationName());
    toLinalg.addNestedPass<func::FuncOp>(tosa::createTosaToLinalgNamed());
    toLinalg.addNestedPass<func::FuncOp>(tosa::createTosaToLinalg());
    if (failed(convertVariables(getOperation())) ||
        failed(runPipeline(shapes, getOperation())) ||
        failed(convertControlFlow(getOperation())) ||
        failed(runPipeline(toLinalg, getOperation())) ||
        failed(convertTheRest(getOperation())))
      return signalPassFailure();
    getOperation().walk(startAtInfinity);
  }
};
} // namespace
