// Calls gpu-runtime/library/Call.cpp around the allocation of each result.

#include "Exports.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "raddle/Core/Analysis/Buffers.h"

using namespace mlir;
using namespace mlir::raddle;

static void callRuntime(ImplicitLocOpBuilder &builder, SymbolTable &symbols,
                        StringRef name, ValueRange arguments) {
  if (!symbols.lookup(name)) {
    auto declaration =
        func::FuncOp::create(symbols.getOp()->getLoc(), name,
                             builder.getFunctionType(arguments.getTypes(), {}));
    declaration.setPrivate();
    symbols.insert(declaration);
  }
  func::CallOp::create(builder, name, TypeRange(), arguments);
}

/// The sizes that `result` will have, as far as they are known before
/// `allocation`. Others are -1, which no buffer of the caller's has, or null if
/// they need no check.
static SmallVector<OpFoldResult> predictSizes(Builder &builder, Value result,
                                              Operation *allocation) {
  while (auto cast = result.getDefiningOp<memref::CastOp>())
    result = cast.getSource();
  ArrayRef<int64_t> shape = cast<MemRefType>(result.getType()).getShape();
  if (result.getDefiningOp() == allocation)
    return getMixedValues(shape, allocation->getOperands(), builder);
  SmallVector<OpFoldResult> sizes;
  // With one size open, the count of bytes settles it.
  bool isSettled = llvm::count_if(shape, ShapedType::isDynamic) <= 1;
  for (int64_t size : shape)
    sizes.push_back(ShapedType::isStatic(size) ? builder.getIndexAttr(size)
                    : isSettled                ? OpFoldResult()
                                               : builder.getIndexAttr(-1));
  return sizes;
}

void raddle::announceResults(SymbolTable &symbols, func::FuncOp function) {
  auto exit = dyn_cast<func::ReturnOp>(function.front().getTerminator());
  if (!exit)
    return;
  function.getContext()->loadDialect<arith::ArithDialect>();
  for (auto [position, result] : llvm::enumerate(exit.getOperands())) {
    if (!isGlobalBuffer(result.getType()))
      continue;
    Operation *allocation = getWholeBuffer(result).getDefiningOp();
    if (!isa_and_present<memref::AllocOp, gpu::AllocOp>(allocation))
      continue;
    ImplicitLocOpBuilder builder(allocation->getLoc(), allocation);
    Value index = arith::ConstantIndexOp::create(builder, position);
    for (auto [dim, size] :
         llvm::enumerate(predictSizes(builder, result, allocation)))
      if (size)
        callRuntime(
            builder, symbols, "raddleRtNoteResultSize",
            {index, arith::ConstantIndexOp::create(builder, dim),
             getValueOrCreateConstantIndexOp(builder, builder.getLoc(), size)});
    callRuntime(builder, symbols, "raddleRtBeginResult", index);
    builder.setInsertionPointAfter(allocation);
    callRuntime(builder, symbols, "raddleRtEndResult", {});
  }
}
