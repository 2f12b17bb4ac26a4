#include "raddle/Core/Dialect/Raddle.h"

#include "mlir/IR/DialectImplementation.h"
#include "raddle/Core/Chips/Chip.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::raddle;

#include "raddle/Core/Dialect/Dialect.cpp.inc"
#include "raddle/Core/Dialect/Enums.cpp.inc"

#define GET_ATTRDEF_CLASSES
#include "raddle/Core/Dialect/Attrs.cpp.inc"

#define GET_OP_CLASSES
#include "raddle/Core/Dialect/Ops.cpp.inc"

void RaddleDialect::initialize() {
  addAttributes<
#define GET_ATTRDEF_LIST
#include "raddle/Core/Dialect/Attrs.cpp.inc"
      >();
  addOperations<
#define GET_OP_LIST
#include "raddle/Core/Dialect/Ops.cpp.inc"
      >();
}

LogicalResult
RaddleDialect::verifyOperationAttribute(Operation *op,
                                        NamedAttribute attribute) {
  if (attribute.getName() != kTargetAttr)
    return success();
  auto name = dyn_cast<StringAttr>(attribute.getValue());
  if (!name || !isa<ModuleOp>(op))
    return op->emitError() << "'" << kTargetAttr
                           << "' is a chip's name, on a module";
  return success(findChipOrReport(name, op->getLoc()) != nullptr);
}

int64_t raddle::getStorageBytes(Type elementType) {
  if (auto complex = dyn_cast<ComplexType>(elementType))
    return 2 * getStorageBytes(complex.getElementType());
  if (elementType.isIndex())
    return 8;
  return static_cast<int64_t>(llvm::PowerOf2Ceil(
      llvm::divideCeil(elementType.getIntOrFloatBitWidth(), 8)));
}

Type raddle::getTensorMapType(MLIRContext *context) {
  return LLVM::LLVMArrayType::get(IntegerType::get(context, 64), 16);
}

LogicalResult ScheduleAttr::verify(function_ref<InFlightDiagnostic()> emitError,
                                   Route route, ArrayRef<int64_t> tile,
                                   int64_t warps, int64_t stages, int64_t split,
                                   bool /*resident*/, bool /*repack*/,
                                   int64_t indexBits, int64_t cluster) {
  size_t rank = 2;
  if (route == Route::Plain)
    rank = 1;
  else if (route != Route::Map && route != Route::Reduce)
    rank = tile.size() == 4 ? 4 : 3;
  if (tile.size() != rank || llvm::any_of(tile, [](auto n) { return n < 1; }))
    return emitError() << "expected a tile of " << rank << " positive sizes";
  if (!llvm::isPowerOf2_64(warps) || warps > 32)
    return emitError() << "expected 1, 2, 4, 8, 16 or 32 warps";
  if (stages < 1 || split < 1)
    return emitError() << "expected positive stages and split";
  if (indexBits != 32 && indexBits != 64)
    return emitError() << "expected 32 or 64 index bits";
  if (cluster != 1 && (cluster != 2 || route != Route::WGMMA))
    return emitError() << "expected a cluster of 1, or of 2 with 'wgmma'";
  return success();
}

//===----------------------------------------------------------------------===//
// MergeWritesOp
//===----------------------------------------------------------------------===//

using bufferization::AnalysisState;

MutableOperandRange MergeWritesOp::getUpdatedDestinations() {
  return getDestMutable();
}

Operation *MergeWritesOp::getIteratingParent() {
  return getOperation()->getParentOp()->getParentOp();
}

bool MergeWritesOp::bufferizesToMemoryRead(OpOperand &operand,
                                           const AnalysisState & /*state*/) {
  return &operand == &getSourceMutable();
}

bool MergeWritesOp::bufferizesToMemoryWrite(OpOperand & /*operand*/,
                                            const AnalysisState & /*state*/) {
  return false;
}

bufferization::AliasingValueList
MergeWritesOp::getAliasingValues(OpOperand & /*operand*/,
                                 const AnalysisState & /*state*/) {
  return {};
}

bool MergeWritesOp::mustBufferizeInPlace(OpOperand & /*operand*/,
                                         const AnalysisState & /*state*/) {
  return true;
}

LogicalResult MergeWritesOp::bufferize(
    RewriterBase &rewriter,
    const bufferization::BufferizationOptions & /*options*/,
    bufferization::BufferizationState & /*state*/) {
  // The writes were in place: bufferization lets no kernel allocate a copy.
  rewriter.eraseOp(*this);
  return success();
}

//===----------------------------------------------------------------------===//
// ReadBoxOp and WriteBoxOp
//===----------------------------------------------------------------------===//

bool ReadBoxOp::bufferizesToMemoryRead(OpOperand & /*operand*/,
                                       const AnalysisState & /*state*/) {
  return true;
}

bool ReadBoxOp::bufferizesToMemoryWrite(OpOperand & /*operand*/,
                                        const AnalysisState & /*state*/) {
  return false;
}

bufferization::AliasingValueList
ReadBoxOp::getAliasingValues(OpOperand & /*operand*/,
                             const AnalysisState & /*state*/) {
  return {};
}

LogicalResult
ReadBoxOp::bufferize(RewriterBase &rewriter,
                     const bufferization::BufferizationOptions &options,
                     bufferization::BufferizationState &state) {
  FailureOr<Value> buffer = getBuffer(rewriter, getSource(), options, state);
  if (failed(buffer))
    return failure();
  bufferization::replaceOpWithNewBufferizedOp<ReadBoxOp>(
      rewriter, *this, getType(), *buffer, getOrigin(), getOffset(), getSizes(),
      getStrides(), getAcross(), getInner(), getMulticast());
  return success();
}

bool WriteBoxOp::bufferizesToMemoryRead(OpOperand & /*operand*/,
                                        const AnalysisState & /*state*/) {
  return true;
}

bool WriteBoxOp::bufferizesToMemoryWrite(OpOperand & /*operand*/,
                                         const AnalysisState & /*state*/) {
  return true;
}

bufferization::AliasingValueList
WriteBoxOp::getAliasingValues(OpOperand & /*operand*/,
                              const AnalysisState & /*state*/) {
  return {{getResult(), bufferization::BufferRelation::Equivalent}};
}

LogicalResult
WriteBoxOp::bufferize(RewriterBase &rewriter,
                      const bufferization::BufferizationOptions &options,
                      bufferization::BufferizationState &state) {
  FailureOr<Value> buffer = getBuffer(rewriter, getDest(), options, state);
  if (failed(buffer))
    return failure();
  WriteBoxOp::create(rewriter, getLoc(), Type(), getTile(), *buffer,
                     getOrigin(), getOffset(), getSizes(), getStrides(),
                     getAcross(), getInner());
  bufferization::replaceOpWithBufferizedValues(rewriter, *this, *buffer);
  return success();
}
