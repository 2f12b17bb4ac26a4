// Exporters keep `ui8` and its like in signatures, and cast to signless
// integers around each op, which says by its name how it reads the bits.

#include "raddle/Stages/Input/Passes.h"

#include "mlir/IR/AttrTypeSubElements.h"
#include "mlir/IR/BuiltinAttributes.h"
#include "mlir/IR/DialectResourceBlobManager.h"
#include "mlir/IR/TypeUtilities.h"
#include "mlir/Interfaces/FunctionInterfaces.h"

namespace mlir::raddle {
#define GEN_PASS_DEF_DROPSIGNEDNESS
#include "raddle/Stages/Input/Passes.h.inc"
} // namespace mlir::raddle

using namespace mlir;

static bool hasSign(Type type) {
  auto integer = dyn_cast<IntegerType>(getElementTypeOrSelf(type));
  return integer && !integer.isSignless();
}

static bool usesSignedTypes(ModuleOp module) {
  WalkResult result = module.walk([](Operation *op) {
    auto function = dyn_cast<FunctionOpInterface>(op);
    if (llvm::any_of(op->getResultTypes(), hasSign) ||
        (function && llvm::any_of(function.getArgumentTypes(), hasSign)))
      return WalkResult::interrupt();
    return WalkResult::advance();
  });
  return result.wasInterrupted();
}

static Type getSignless(Type integer) {
  return IntegerType::get(integer.getContext(),
                          integer.getIntOrFloatBitWidth());
}

static Attribute getSignlessConstant(ElementsAttr elements) {
  if (!hasSign(elements.getType()))
    return elements;
  Type element = getSignless(elements.getElementType());
  if (auto dense = dyn_cast<DenseElementsAttr>(elements))
    return dense.bitcast(element);
  if (auto resource = dyn_cast<DenseResourceElementsAttr>(elements))
    return DenseResourceElementsAttr::get(resource.getType().clone(element),
                                          resource.getRawHandle());
  return elements;
}

namespace {
struct DropSignedness : raddle::impl::DropSignednessBase<DropSignedness> {
  void runOnOperation() override {
    bool isSigned = usesSignedTypes(getOperation());
    AttrTypeReplacer replacer;
    replacer.addReplacement([](IntegerType type) { return getSignless(type); });
    replacer.addReplacement([](ElementsAttr elements) {
      return std::pair(getSignlessConstant(elements), WalkResult::skip());
    });
    if (isSigned)
      replacer.recursivelyReplaceElementsIn(
          getOperation(), /*replaceAttrs=*/true, /*replaceLocs=*/false,
          /*replaceTypes=*/true);
    getOperation().walk([](UnrealizedConversionCastOp cast) {
      if (!llvm::equal(cast.getOperandTypes(), cast.getResultTypes()))
        return;
      cast.replaceAllUsesWith(cast.getOperands());
      cast.erase();
    });
  }
};
} // namespace
