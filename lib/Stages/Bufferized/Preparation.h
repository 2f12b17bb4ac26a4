// The steps that come before and after One-Shot Bufferize.

#ifndef RADDLE_LIB_STAGES_BUFFERIZED_PREPARATION_H
#define RADDLE_LIB_STAGES_BUFFERIZED_PREPARATION_H

#include "mlir/Dialect/Bufferization/IR/BufferizableOpInterface.h"
#include "mlir/IR/BuiltinOps.h"
#include "raddle/Core/Builder/BufferTypes.h"

namespace mlir::raddle {

/// The space of a buffer that is born for a tensor of `type`: its encoding,
/// else the policy's answer, else global. There is none if that is foreign.
std::optional<Attribute> getDefaultMemorySpace(TensorType type,
                                               const MemorySpaceFn &policy);

/// Gives every memref and alloc_tensor of the source a GPU memory space.
LogicalResult assignMemorySpaces(ModuleOp module, const MemorySpaceFn &policy);

/// Where a kernel's branch or loop hands on tensors of two spaces, copies them
/// into one.
void joinSpaces(ModuleOp module, const MemorySpaceFn &policy);

/// Checks that no alloc_tensor of the source asks for global memory in a
/// kernel.
LogicalResult verifyWrittenAllocations(ModuleOp module);

/// Checks that each buffer is allocated where its space exists.
LogicalResult verifyAllocations(ModuleOp module);

/// Reports that `op` needs a buffer of `type`, whose space the host lacks.
LogicalResult reportOutsideKernel(Operation *op, MemRefType type);

/// Replaces each workgroup or private memref.global with allocations.
LogicalResult allocateKernelGlobals(ModuleOp module);

/// Makes to_tensor and to_buffer safe for an analysis that sees only tensors.
void separateTensorsFromBuffers(ModuleOp module);

/// While it lives, the module is quick to analyse, and is fit for nothing else.
class AnalysisGuard {
public:
  AnalysisGuard(ModuleOp module,
                const bufferization::BufferizationOptions &options);
  AnalysisGuard(const AnalysisGuard &) = delete;
  ~AnalysisGuard();

  /// Copies can be inserted after this.
  void showTensors();

private:
  void hide(OpOperand &use);
  void hideEarlyReads(Value tensor, ArrayRef<OpOperand *> reads, Block &block);

  SmallVector<std::pair<OpOperand *, Value>> hidden;
  SmallVector<Operation *> added;
};

/// Settles the buffer types of what loops and branches hand on. It comes after
/// the analysis and its copies.
void pinJoinTypes(ModuleOp module,
                  const bufferization::BufferizationOptions &options,
                  const bufferization::BufferizationState &state);

/// Makes a buffer that One-Shot Bufferize casts to a layout really have it.
class LayoutGuard {
public:
  /// Comes before bufferization.
  explicit LayoutGuard(ModuleOp module);
  /// Comes after it.
  void finish();

private:
  void fulfil(Operation *request);

  ModuleOp module;
  /// The source's own casts, which stay views.
  DenseSet<Operation *> promises;
  /// For each to_buffer, a placeholder that converts to the type that it had.
  SmallVector<Operation *> requests;
};

} // namespace mlir::raddle

#endif // RADDLE_LIB_STAGES_BUFFERIZED_PREPARATION_H
