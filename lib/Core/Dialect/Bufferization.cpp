// How the ops on tensors become ops on buffers.

#include "raddle/Core/Dialect/Ops.h"

using namespace mlir;
using namespace mlir::raddle;
using bufferization::AnalysisState;

//===----------------------------------------------------------------------===//
// MergeWritesOp
//===----------------------------------------------------------------------===//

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
      getStrides(), getAcross(), getInner(), getTaps(), getWindowsAttr(),
      getMulticast());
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

//===----------------------------------------------------------------------===//
// PrefetchOp
//===----------------------------------------------------------------------===//

bool PrefetchOp::bufferizesToMemoryRead(OpOperand & /*operand*/,
                                        const AnalysisState & /*state*/) {
  return true;
}

bool PrefetchOp::bufferizesToMemoryWrite(OpOperand & /*operand*/,
                                         const AnalysisState & /*state*/) {
  return false;
}

bufferization::AliasingValueList
PrefetchOp::getAliasingValues(OpOperand & /*operand*/,
                              const AnalysisState & /*state*/) {
  return {};
}

LogicalResult
PrefetchOp::bufferize(RewriterBase &rewriter,
                      const bufferization::BufferizationOptions &options,
                      bufferization::BufferizationState &state) {
  FailureOr<Value> buffer = getBuffer(rewriter, getSource(), options, state);
  if (failed(buffer))
    return failure();
  rewriter.modifyOpInPlace(*this, [&] { getSourceMutable().assign(*buffer); });
  return success();
}

//===----------------------------------------------------------------------===//
// WriteSharedOp and MmaOp
//===----------------------------------------------------------------------===//

bool WriteSharedOp::bufferizesToMemoryRead(OpOperand & /*operand*/,
                                           const AnalysisState & /*state*/) {
  return false;
}

bool WriteSharedOp::bufferizesToMemoryWrite(OpOperand & /*operand*/,
                                            const AnalysisState & /*state*/) {
  return true;
}

bufferization::AliasingValueList
WriteSharedOp::getAliasingValues(OpOperand & /*operand*/,
                                 const AnalysisState & /*state*/) {
  return {{getResult(), bufferization::BufferRelation::Equivalent}};
}

LogicalResult
WriteSharedOp::bufferize(RewriterBase &rewriter,
                         const bufferization::BufferizationOptions &options,
                         bufferization::BufferizationState &state) {
  FailureOr<Value> buffer = getBuffer(rewriter, getDest(), options, state);
  if (failed(buffer))
    return failure();
  WriteSharedOp::create(rewriter, getLoc(), Type(), getTile(), *buffer,
                        getBuffers(), getInner());
  bufferization::replaceOpWithBufferizedValues(rewriter, *this, *buffer);
  return success();
}

bool MmaOp::bufferizesToMemoryRead(OpOperand & /*operand*/,
                                   const AnalysisState & /*state*/) {
  return true;
}

bool MmaOp::bufferizesToMemoryWrite(OpOperand & /*operand*/,
                                    const AnalysisState & /*state*/) {
  return false;
}

bufferization::AliasingValueList
MmaOp::getAliasingValues(OpOperand & /*operand*/,
                         const AnalysisState & /*state*/) {
  return {};
}

LogicalResult
MmaOp::bufferize(RewriterBase &rewriter,
                 const bufferization::BufferizationOptions &options,
                 bufferization::BufferizationState &state) {
  for (OpOperand &operand : getOperation()->getOpOperands()) {
    if (!isa<TensorType>(operand.get().getType()))
      continue;
    FailureOr<Value> buffer =
        getBuffer(rewriter, operand.get(), options, state);
    if (failed(buffer))
      return failure();
    rewriter.modifyOpInPlace(*this, [&] { operand.set(*buffer); });
  }
  return success();
}
