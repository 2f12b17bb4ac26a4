// A test's sparse tensors stay on the host, in upstream's storage, so that all
// its ways to build and print them work. Only the linalg ops leave it.

#include "Runner.h"

#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Linalg/Passes.h"
#include "mlir/Dialect/SparseTensor/Transforms/Passes.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/Iterators.h"
#include "mlir/Pass/PassManager.h"
#include "mlir/Transforms/Passes.h"
#include "raddle/Core/Sparse/Format.h"
#include "raddle/Stages/Input/Passes.h"
#include "raddle/Stages/Sparse/Passes.h"

using namespace mlir;
using namespace mlir::raddle;

LogicalResult raddle::lowerSparseTensors(ModuleOp module) {
  if (!usesSparse(module))
    return success();
  // Restated ops give new tensors, so the source cannot know what it frees.
  module.walk([](bufferization::DeallocTensorOp op) { op.erase(); });
  PassManager generalize(module.getContext());
  generalize.addPass(createSymbolDCEPass());
  generalize.addPass(createLinalgGeneralizeNamedOpsPass());
  // Restating needs the dialects that sparsifying does.
  DialectRegistry needed;
  createSparsify()->getDependentDialects(needed);
  for (StringRef dialect : needed.getDialectNames())
    module.getContext()->getOrLoadDialect(dialect);
  if (failed(generalize.run(module)))
    return failure();
  // Upstream has no storage for a padded tensor, and only folds it into its
  // reader.
  module.walk([](tensor::PadOp op) {
    if (touchesSparse(op))
      makeOpDense(op);
  });
  module.walk([](linalg::GenericOp op) {
    if (touchesSparse(op))
      restateOnEntries(op);
  });
  // Merging equal ops too would let two sparse tensors share their storage.
  module.walk<WalkOrder::PostOrder, ReverseIterator>([](Operation *op) {
    if (op->getNumResults() != 0 && isOpTriviallyDead(op) &&
        !isa<vector::MaskOp>(op->getParentOp()))
      op->erase();
  });

  auto options =
      getBufferizationOptionsForSparsification(/*analysisOnly=*/false);
  options.allowReturnAllocsFromLoops = true;
  PassManager pm(module.getContext());
  pm.addPass(createSparsificationAndBufferizationPass(
      options, {SparseParallelizationStrategy::kNone, /*enableRT=*/false},
      /*createSparseDeallocs=*/false, /*enableRuntimeLibrary=*/false,
      /*enableBufferInitialization=*/true, /*vectorLength=*/0,
      /*enableVLAVectorization=*/false, /*enableSIMDIndex32=*/false,
      /*enableGPULibgen=*/false, SparseEmitStrategy::kFunctional,
      SparseParallelizationStrategy::kNone));
  pm.addPass(createStorageSpecifierToLLVMPass());
  return pm.run(module);
}
