// One-Shot Module Bufferize for a GPU.
//
// The phases: rewrite what upstream refuses or gets wrong, give the source's
// own buffers their spaces, bufferize, and check where buffers were born.

#include "Preparation.h"
#include "raddle/Stages/Bufferized/Passes.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/Bufferization/Transforms/OneShotAnalysis.h"
#include "mlir/Dialect/Bufferization/Transforms/OneShotModuleBufferize.h"
#include "mlir/Dialect/Bufferization/Transforms/Transforms.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "raddle/Core/Analysis/Buffers.h"
#include "raddle/Core/Builder/Loops.h"
#include "raddle/Core/Dialect/Raddle.h"
#include "raddle/Core/Sparse/Format.h"
#include "llvm/ADT/TypeSwitch.h"

namespace mlir::raddle {
#define GEN_PASS_DEF_BUFFERIZE
#include "raddle/Stages/Bufferized/Passes.h.inc"
} // namespace mlir::raddle

using namespace mlir;
using namespace mlir::raddle;

using bufferization::AllocTensorOp;
using bufferization::BufferizationDialect;
using bufferization::OneShotBufferizationOptions;

/// The outside keeps the tensors that it passes, unless it marks them writable.
static void protectArguments(func::FuncOp function) {
  if (!function.isPublic())
    return;
  StringRef writable = BufferizationDialect::kWritableAttrName;
  SmallVector<DictionaryAttr> all;
  function.getAllArgAttrs(all);
  for (auto [type, attributes] : llvm::zip(function.getArgumentTypes(), all)) {
    if (!isa<TensorType>(type) || (attributes && attributes.contains(writable)))
      continue;
    NamedAttrList list(attributes);
    list.set(writable, BoolAttr::get(function.getContext(), false));
    attributes = list.getDictionary(function.getContext());
  }
  function.setAllArgAttrs(all);
}

/// Upstream would rebuild the list of all arguments' attributes for each one.
static void dropWritableMarks(func::FuncOp function) {
  SmallVector<DictionaryAttr> all;
  function.getAllArgAttrs(all);
  for (DictionaryAttr &attributes : all) {
    NamedAttrList list(attributes);
    list.erase(BufferizationDialect::kWritableAttrName);
    attributes = list.getDictionary(function.getContext());
  }
  function.setAllArgAttrs(all);
}

/// Each call gets a buffer of its own, so that the analysis has no conflict to
/// look for among the many calls that may share an empty tensor.
static void allocateEmpty(tensor::EmptyOp op) {
  if (isSparse(op.getType()))
    return;
  auto allocateBefore = [&](Operation *position) -> Value {
    OpBuilder builder(position);
    return AllocTensorOp::create(builder, position->getLoc(), op.getType(),
                                 op.getDynamicSizes());
  };
  for (OpOperand &use : llvm::make_early_inc_range(op->getUses()))
    if (isa<func::CallOp>(use.getOwner()) && !isInDeviceCode(use.getOwner()))
      use.set(allocateBefore(use.getOwner()));
  if (!op->use_empty())
    op.replaceAllUsesWith(allocateBefore(op));
  op.erase();
}

static void decomposeConcat(tensor::ConcatOp op) {
  OpBuilder builder(op);
  Operation *previous = op->getPrevNode();
  FailureOr<SmallVector<Value>> joined = op.decomposeOperation(builder);
  if (failed(joined))
    return;
  Block *block = op->getBlock();
  auto first = previous ? std::next(previous->getIterator()) : block->begin();
  for (Operation &added :
       llvm::make_early_inc_range(llvm::make_range(first, op->getIterator())))
    if (auto empty = dyn_cast<tensor::EmptyOp>(added))
      allocateEmpty(empty);
  op->replaceAllUsesWith(*joined);
  op.erase();
}

/// Upstream cannot copy a tensor for a write inside a vector.mask. With the
/// mask as its operand, the write is one like any other.
static void unwrapMaskedWrite(vector::MaskOp op) {
  auto write = dyn_cast_if_present<vector::TransferWriteOp>(op.getMaskableOp());
  if (!write || write->getNumResults() == 0)
    return;
  OpBuilder builder(op);
  Value mask = op.getMask();
  if (Value own = write.getMask())
    mask = arith::AndIOp::create(builder, op.getLoc(), mask, own);
  write.getMaskMutable().assign(mask);
  write->moveBefore(op);
  op->replaceAllUsesWith(write);
  op.erase();
}

/// Upstream's analysis is cubic in the length of a chain of updates in place.
/// A copy starts a new chain, and goes again once it is seen to be needless.
static void cutLongChains(Block &block, unsigned maxLinks,
                          DenseMap<Value, unsigned> &links) {
  for (Operation &op : block) {
    if (isa<func::CallOp, AllocTensorOp>(op))
      continue;
    unsigned before = 0;
    op.walk([&](Operation *inner) {
      for (Value operand : inner->getOperands())
        before = std::max(before, links.lookup(operand));
    });
    for (Value result : op.getResults()) {
      auto type = dyn_cast<RankedTensorType>(result.getType());
      if (!type || result.use_empty())
        continue;
      links[result] = before + 1;
      if (before < maxLinks ||
          (op.getNumRegions() == 0 && !isa<DestinationStyleOpInterface>(op)))
        continue;
      OpBuilder builder(op.getNextNode());
      auto copy = AllocTensorOp::create(builder, op.getLoc(), type,
                                        ValueRange(), result);
      result.replaceAllUsesExcept(copy, copy);
    }
  }
}

static void cutLongChains(func::FuncOp function) {
  if (isKernel(function))
    return;
  DenseMap<Value, unsigned> links;
  for (Block &block : function.getBody())
    cutLongChains(block, /*maxLinks=*/16, links);
  // Only a block that calls is sure to stay on the host. A copy may remain, to
  // be made on each trip, so these chains may be longer.
  DenseSet<Block *> nested;
  function.walk([&](func::CallOp call) {
    Block *block = call->getBlock();
    while (block->getParentOp() != function && !isInDeviceCode(call) &&
           nested.insert(block).second)
      block = block->getParentOp()->getBlock();
  });
  links.clear();
  function.walk([&](Block *block) {
    if (nested.contains(block))
      cutLongChains(*block, /*maxLinks=*/48, links);
  });
}

/// Upstream's analysis of an scf.for is cubic in the values that it carries.
/// One that launches kernels stays on the host, where an scf.while is as good.
static void rewriteWideLoop(scf::ForOp loop) {
  constexpr unsigned kMaxCarried = 64;
  if (loop.getNumResults() <= kMaxCarried ||
      loop.getOps<func::CallOp>().empty() || isInDeviceCode(loop))
    return;
  convertToWhile(loop);
}

static void prepareOps(ModuleOp module) {
  // Buffers are freed by their live ranges, whatever the source says.
  module.walk([](Operation *op) {
    if (isa<bufferization::DeallocTensorOp, memref::DeallocOp>(op))
      op->erase();
  });
  module.walk([](Operation *op) {
    TypeSwitch<Operation *>(op)
        .Case([](func::FuncOp function) { protectArguments(function); })
        .Case([](tensor::EmptyOp empty) { allocateEmpty(empty); })
        .Case([](tensor::ConcatOp concat) { decomposeConcat(concat); })
        .Case([](scf::ForOp loop) { rewriteWideLoop(loop); })
        .Case([](vector::MaskOp mask) { unwrapMaskedWrite(mask); });
  });
  hidePartialWrites(module);
  hideEmptyDimensions(module);
  module.walk([](func::FuncOp function) { cutLongChains(function); });
}

static FailureOr<Value> allocate(OpBuilder &builder, Location loc,
                                 MemRefType type, ValueRange sizes,
                                 unsigned /*alignment*/) {
  if (type.getMemorySpace() ==
      builder.getAttr<gpu::AddressSpaceAttr>(gpu::AddressSpace::Private))
    return memref::AllocaOp::create(builder, loc, type, sizes).getResult();
  return memref::AllocOp::create(builder, loc, type, sizes).getResult();
}

/// Upstream takes the results of a loop or a call to be buffers apart, even
/// where the body hands out one tensor twice. Nor does it always see that a
/// loop hands out a tensor from outside. Returns the uses that need a copy.
static SmallVector<OpOperand *>
findRepeatedResults(ModuleOp module, const DenseSet<StringRef> &called,
                    const bufferization::OneShotAnalysisState &decisions) {
  SmallVector<OpOperand *> repeated;
  module.walk([&](Operation *op) {
    if (!op->hasTrait<OpTrait::IsTerminator>() ||
        !decisions.getOptions().isOpAllowed(op))
      return;
    auto function = dyn_cast<func::FuncOp>(op->getParentOp());
    if (function ? isKernel(function) || !called.contains(function.getName())
                 : !isa<scf::ForOp, scf::WhileOp>(op->getParentOp()))
      return;
    DenseSet<Value> taken;
    for (OpOperand &use : op->getOpOperands()) {
      if (!isa<TensorType>(use.get().getType()))
        continue;
      if ((!function && use.get().getParentBlock() != op->getBlock()) ||
          taken.contains(use.get()))
        repeated.push_back(&use);
      else
        decisions.applyOnAliases(use.get(),
                                 [&](Value alias) { taken.insert(alias); });
    }
  });
  return repeated;
}

static LogicalResult insertCopies(ModuleOp module,
                                  OneShotBufferizationOptions options,
                                  bufferization::BufferizationState &state) {
  if (options.testAnalysisOnly) {
    bufferization::OneShotAnalysisState decisions(module, options);
    return analyzeModuleOp(module, decisions);
  }
  DenseSet<StringRef> called;
  module.walk([&](func::CallOp call) { called.insert(call.getCallee()); });
  AnalysisGuard guard(module, options);
  bufferization::OneShotAnalysisState decisions(module, options);

  // For the sake of callers, the module's analysis compares each argument with
  // each result. So the functions that have none are analysed apart.
  SetVector<Operation *> uncalled;
  for (auto function : module.getOps<func::FuncOp>())
    if (!called.contains(function.getName()) && options.isOpAllowed(function))
      uncalled.insert(function);
  options.opFilter.denyOperation(
      [&](Operation *op) { return uncalled.contains(op); });
  if (failed(analyzeModuleOp(module, decisions)))
    return failure();
  for (Operation *function : uncalled.takeVector())
    if (failed(analyzeOp(function, decisions)))
      return failure();
  guard.showTensors();

  SmallVector<OpOperand *> repeated =
      findRepeatedResults(module, called, decisions);
  if (failed(insertTensorCopies(module, decisions, state)))
    return failure();
  for (OpOperand *use : repeated) {
    // Upstream may have copied it for a reason of its own.
    if (use->get().hasOneUse() && use->get().getDefiningOp<AllocTensorOp>() &&
        use->get().getParentBlock() == use->getOwner()->getBlock())
      continue;
    OpBuilder builder(use->getOwner());
    FailureOr<Value> copy = allocateTensorForShapedValue(
        builder, use->getOwner()->getLoc(), use->get(), options, state);
    if (failed(copy))
      return failure();
    use->set(*copy);
  }
  return success();
}

/// Upstream's own option for this crashes on a call that takes a tensor.
static LogicalResult
copyBeforeEveryWrite(Operation *function,
                     const OneShotBufferizationOptions &options,
                     const bufferization::BufferizationState &state) {
  bufferization::OneShotAnalysisState decisions(function, options);
  function->walk([&](Operation *op) {
    for (OpOperand &operand : op->getOpOperands())
      if (isa<TensorType>(operand.get().getType()) &&
          !decisions.bufferizesToMemoryWrite(operand))
        decisions.bufferizeInPlace(operand);
  });
  return insertTensorCopies(function, decisions, state);
}

namespace {
struct Bufferize : raddle::impl::BufferizeBase<Bufferize> {
  using Base::Base;

  LogicalResult bufferize(const OneShotBufferizationOptions &options) {
    ModuleOp module = getOperation();
    SetVector<Operation *> unanalysed;
    for (auto function : module.getOps<func::FuncOp>())
      if (!isKernel(function) &&
          (copyBeforeWrite ||
           llvm::is_contained(unanalysedFunctions, function.getName())))
        unanalysed.insert(function);
    OneShotBufferizationOptions analysed = options;
    if (!unanalysed.empty())
      analysed.opFilter.denyOperation([&](Operation *op) {
        return unanalysed.contains(op) ||
               unanalysed.contains(op->getParentOfType<func::FuncOp>());
      });

    bufferization::BufferizationState state;
    if (failed(insertCopies(module, analysed, state)))
      return failure();
    if (printAnalysis)
      return success();
    for (Operation *function : unanalysed)
      if (failed(copyBeforeEveryWrite(function, options, state)))
        return failure();
    if (skippedOps.empty())
      pinJoinTypes(module, options, state);
    module.walk(dropWritableMarks);
    return bufferizeModuleOp(module, options, state);
  }

  void runOnOperation() override {
    ModuleOp module = getOperation();
    if (failed(verifyWrittenAllocations(module)))
      return signalPassFailure();
    prepareOps(module);
    if (failed(assignMemorySpaces(module, policy)))
      return signalPassFailure();
    joinSpaces(module, policy);
    separateTensorsFromBuffers(module);

    OneShotBufferizationOptions options;
    options.bufferizeFunctionBoundaries = true;
    options.setFunctionBoundaryTypeConversion(
        bufferization::LayoutMapOption::IdentityLayoutMap);
    options.allowReturnAllocsFromLoops = true;
    options.defaultMemorySpaceFn = [&](TensorType type) {
      return getDefaultMemorySpace(type, policy);
    };
    options.allocationFn = allocate;
    options.bufferAlignment = 0;
    options.testAnalysisOnly = options.printConflicts = printAnalysis;
    // The filter is asked for each operand, and looks at all of them.
    auto isSparseWork = [](Operation *op) {
      return touchesSparse(op) ||
             op->getName().getDialectNamespace() == "sparse_tensor";
    };
    auto findSparseWork = [&](Operation *op) {
      return WalkResult(failure(isSparseWork(op)));
    };
    if (module.walk(findSparseWork).wasInterrupted())
      options.opFilter.denyOperation(isSparseWork);
    if (!skippedOps.empty())
      options.opFilter.denyOperation([&](Operation *op) {
        return llvm::is_contained(skippedOps, op->getName().getStringRef()) ||
               llvm::is_contained(skippedOps,
                                  op->getName().getDialectNamespace());
      });

    if (printAnalysis) {
      if (failed(bufferize(options)))
        signalPassFailure();
      return;
    }
    LayoutGuard layouts(module);
    if (failed(bufferize(options)))
      return signalPassFailure();
    layouts.finish();
    if (failed(allocateKernelGlobals(module)) ||
        failed(verifyAllocations(module)))
      signalPassFailure();
  }

  MemorySpaceFn policy;
};
} // namespace

std::unique_ptr<Pass> raddle::createBufferize(MemorySpaceFn policy) {
  auto pass = std::make_unique<Bufferize>();
  pass->policy = std::move(policy);
  return pass;
}
