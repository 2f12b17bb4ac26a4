#include "raddle/Core/Analysis/Independence.h"

#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "raddle/Core/Analysis/ValueFlow.h"

using namespace mlir;

static bool choosesStrides(Operation *view) {
  auto subview = dyn_cast<memref::SubViewOp>(view);
  return isa<memref::ReinterpretCastOp, memref::ViewOp>(view) ||
         (subview && llvm::any_of(subview.getStaticStrides(), [](int64_t n) {
            return n == 0 || ShapedType::isDynamic(n);
          }));
}

bool raddle::hasFreeStrides(Value buffer) {
  for (; auto view = buffer.getDefiningOp<ViewLikeOpInterface>();
       buffer = view.getViewSource())
    if (choosesStrides(view))
      return true;
  auto type = dyn_cast<MemRefType>(buffer.getType());
  return !type || (!type.getLayout().isIdentity() &&
                   (!type.isStrided() ||
                    llvm::is_contained(type.getStridesAndOffset().first, 0) ||
                    mayComeFrom(buffer, choosesStrides)));
}
