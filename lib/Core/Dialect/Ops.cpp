#include "raddle/Core/Dialect/Ops.h"

using namespace mlir;
using namespace mlir::raddle;

#define GET_OP_CLASSES
#include "raddle/Core/Dialect/Ops.cpp.inc"

void RaddleDialect::registerOps() {
  addOperations<
#define GET_OP_LIST
#include "raddle/Core/Dialect/Ops.cpp.inc"
      >();
}

Type raddle::getTensorMapType(MLIRContext *context) {
  return LLVM::LLVMArrayType::get(IntegerType::get(context, 64), 16);
}
