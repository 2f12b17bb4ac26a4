// A pad whose body or elements have no form on tiles becomes a linalg.generic
// that chooses between the source and the body, and so takes the plain route.

#include "UnusualPads.h"

#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/IRMapping.h"
#include "raddle/Core/Formula/LoopNest.h"
#include "raddle/Stages/Fused/Passes.h"

namespace mlir::raddle {
#define GEN_PASS_DEF_GENERALIZEUNUSUALPADS
#include "raddle/Stages/Fused/Passes.h.inc"
} // namespace mlir::raddle

using namespace mlir;
using namespace mlir::raddle;

static Value emitElement(ImplicitLocOpBuilder &b, tensor::PadOp pad,
                         ArrayRef<Value> lows, ArrayRef<Value> sourceSizes) {
  SmallVector<Value> index, inSource;
  Value inside = arith::ConstantOp::create(b, b.getBoolAttr(true));
  for (auto [dim, low, size] : llvm::enumerate(lows, sourceSizes)) {
    index.push_back(linalg::IndexOp::create(b, dim));
    inSource.push_back(arith::SubIOp::create(b, index.back(), low));
    inside = arith::AndIOp::create(
        b, inside,
        arith::CmpIOp::create(b, arith::CmpIPredicate::ult, inSource.back(),
                              size));
  }
  auto choice = scf::IfOp::create(b, pad.getType().getElementType(), inside,
                                  /*withElseRegion=*/true);
  OpBuilder::InsertionGuard guard(b);
  b.setInsertionPointToStart(choice.thenBlock());
  scf::YieldOp::create(
      b, tensor::ExtractOp::create(b, pad.getSource(), inSource).getResult());

  b.setInsertionPointToStart(choice.elseBlock());
  Block &body = pad.getRegion().front();
  IRMapping mapping;
  mapping.map(body.getArguments(), index);
  for (Operation &op : body.without_terminator())
    b.clone(op, mapping);
  scf::YieldOp::create(
      b, mapping.lookupOrDefault(body.getTerminator()->getOperand(0)));
  return choice.getResult(0);
}

Value raddle::generalizePad(tensor::PadOp pad,
                            ArrayRef<OpFoldResult> sourceShape, Value empty) {
  ImplicitLocOpBuilder b(pad.getLoc(), pad);
  SmallVector<Value> lows =
      getValueOrCreateConstantIndexOp(b, b.getLoc(), pad.getMixedLowPad());
  SmallVector<Value> sourceSizes =
      getValueOrCreateConstantIndexOp(b, b.getLoc(), sourceShape);
  RankedTensorType type = pad.getType();
  auto generic = linalg::GenericOp::create(
      b, TypeRange(type), ValueRange(), empty,
      ArrayRef(b.getMultiDimIdentityMap(type.getRank())),
      SmallVector<utils::IteratorType>(type.getRank(),
                                       utils::IteratorType::parallel),
      [&](OpBuilder &builder, Location loc, ValueRange) {
        ImplicitLocOpBuilder inner(loc, builder);
        linalg::YieldOp::create(inner,
                                emitElement(inner, pad, lows, sourceSizes));
      });
  return generic.getResult(0);
}

static void generalize(tensor::PadOp pad) {
  ImplicitLocOpBuilder b(pad.getLoc(), pad);
  auto asValues = [&](ArrayRef<OpFoldResult> mixed) {
    return getValueOrCreateConstantIndexOp(b, b.getLoc(), mixed);
  };
  SmallVector<Value> lows = asValues(pad.getMixedLowPad());
  SmallVector<Value> highs = asValues(pad.getMixedHighPad());
  SmallVector<Value> sourceSizes =
      asValues(tensor::getMixedSizes(b, b.getLoc(), pad.getSource()));
  RankedTensorType type = pad.getType();
  SmallVector<Value> dynamicSizes;
  for (auto [dim, low, size, high] : llvm::enumerate(lows, sourceSizes, highs))
    if (type.isDynamicDim(dim))
      dynamicSizes.push_back(
          arith::AddIOp::create(b, arith::AddIOp::create(b, low, size), high));

  pad.replaceAllUsesWith(
      generalizePad(pad, llvm::to_vector_of<OpFoldResult>(sourceSizes),
                    tensor::EmptyOp::create(b, type, dynamicSizes)));
  pad.erase();
}

namespace {
struct GeneralizeUnusualPadsPass
    : raddle::impl::GeneralizeUnusualPadsBase<GeneralizeUnusualPadsPass> {
  void runOnOperation() override {
    getOperation()->walk([](tensor::PadOp pad) {
      if (!isTileElement(pad.getType().getElementType()) ||
          !isTileBody(pad.getRegion().front()))
        generalize(pad);
    });
  }
};
} // namespace
