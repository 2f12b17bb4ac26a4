// Lowers a program whose kernels the user wrote, and leaves them as written.

#include "Runner.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/GPU/Transforms/Passes.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/Pass/PassRegistry.h"
#include "mlir/Transforms/GreedyPatternRewriteDriver.h"
#include "raddle/Output/PTX/Serialize.h"

using namespace mlir;
using namespace mlir::raddle;

constexpr StringLiteral kToBuffers =
    "convert-elementwise-to-linalg,"
    "one-shot-bufferize{bufferize-function-boundaries},"
    "convert-linalg-to-loops";

constexpr StringLiteral kToLLVM =
    "convert-nvgpu-to-nvvm,gpu-kernel-outlining,convert-vector-to-scf,"
    "lower-affine,expand-strided-metadata,lower-affine,convert-scf-to-cf,"
    "gpu.module(convert-gpu-to-nvvm,convert-vector-to-llvm,"
    "convert-nvvm-to-llvm,reconcile-unrealized-casts),"
    "gpu-to-llvm,reconcile-unrealized-casts";

constexpr StringLiteral kAsyncToLLVM =
    "async-to-async-runtime,async-runtime-ref-counting,convert-async-to-llvm";

constexpr StringLiteral kRestToLLVM =
    "convert-math-to-llvm,convert-math-to-libm,convert-vector-to-llvm,"
    "convert-to-llvm,reconcile-unrealized-casts";

static LogicalResult runPipeline(ModuleOp module, StringRef pipeline) {
  PassManager pm(module.getContext(), ModuleOp::getOperationName(),
                 PassManager::Nesting::Implicit);
  return success(succeeded(parsePassPipeline(pipeline, pm)) &&
                 succeeded(pm.run(module)));
}

/// Upstream lowers most memory ops only in their asynchronous form.
static void runOnOwnStream(gpu::AsyncOpInterface op) {
  auto allocation = dyn_cast<gpu::AllocOp>(*op);
  if (op.getAsyncToken() || (allocation && allocation.getHostShared()) ||
      !isa<gpu::AllocOp, gpu::DeallocOp, gpu::MemcpyOp, gpu::MemsetOp>(op))
    return;
  ImplicitLocOpBuilder builder(op.getLoc(), op);
  Type token = builder.getType<gpu::AsyncTokenType>();
  op.addAsyncDependency(
      gpu::WaitOp::create(builder, token, ValueRange()).getAsyncToken());
  SmallVector<Type> types(op->getResultTypes());
  types.push_back(token);
  Operation *started = builder.create(OperationState(
      op.getLoc(), op->getName(), op->getOperands(), types, op->getAttrs()));
  gpu::WaitOp::create(builder, Type(), started->getResults().back());
  op->replaceAllUsesWith(started->getResults().drop_back());
  op.erase();
}

/// Upstream has these patterns, but in no pass.
static LogicalResult lowerSubgroupReductions(ModuleOp module) {
  SmallVector<Operation *> reductions;
  module.walk([&](gpu::SubgroupReduceOp op) { reductions.push_back(op); });
  RewritePatternSet patterns(module.getContext());
  populateGpuBreakDownSubgroupReducePatterns(patterns);
  populateGpuLowerSubgroupReduceToShufflePatterns(patterns, kWarpSize);
  populateGpuLowerClusteredSubgroupReduceToShufflePatterns(patterns, kWarpSize);
  return applyOpPatternsGreedily(
      reductions, std::move(patterns),
      GreedyRewriteConfig()
          .setStrictness(GreedyRewriteStrictness::ExistingAndNewOps)
          .enableFolding(false)
          .enableConstantCSE(false));
}

/// Upstream declares dynamic shared memory as one static byte.
static void exposeDynamicSharedMemory(LLVM::GlobalOp global) {
  auto array = dyn_cast<LLVM::LLVMArrayType>(global.getType());
  if (global.getAddrSpace() != unsigned(NVVM::NVVMMemorySpace::Shared) ||
      !array || array.getNumElements() != 0)
    return;
  global.setLinkage(LLVM::Linkage::External);
  global.getInitializerRegion().getBlocks().clear();
  // The alignment of the widest swizzle.
  global.setAlignment(1024);
}

static LogicalResult embedPTX(gpu::GPUModuleOp kernels, const Chip &chip) {
  kernels.walk(exposeDynamicSharedMemory);
  FailureOr<std::string> ptx = emitPTX(kernels, chip);
  if (failed(ptx))
    return failure();
  ImplicitLocOpBuilder builder(kernels.getLoc(), kernels);
  constexpr int kOptimizationLevel = 3;
  auto object = builder.getAttr<gpu::ObjectAttr>(
      NVVM::NVVMTargetAttr::get(builder.getContext(), kOptimizationLevel,
                                "nvptx64-nvidia-cuda", chip.name),
      gpu::CompilationTarget::Assembly, builder.getStringAttr(*ptx),
      builder.getDictionaryAttr(builder.getNamedAttr(
          "O", builder.getI32IntegerAttr(kOptimizationLevel))),
      gpu::KernelTableAttr());
  gpu::BinaryOp::create(builder, kernels.getName(), Attribute(),
                        ArrayRef<Attribute>(object));
  kernels.erase();
  return success();
}

/// Lets kernels reach every buffer that host code allocates.
static LogicalResult useManagedMemory(ModuleOp module) {
  SymbolTable symbols(module);
  for (auto [from, to] : {std::pair("malloc", "raddleManagedMalloc"),
                          std::pair("free", "raddleManagedFree")})
    if (symbols.lookup(from) &&
        failed(symbols.rename(symbols.lookup(from), to)))
      return module.emitError() << "cannot redirect the calls of " << from;
  return success();
}

LogicalResult raddle::lowerGpuProgram(ModuleOp module, const Chip *chip) {
  module.getContext()
      ->loadDialect<arith::ArithDialect, gpu::GPUDialect, NVVM::NVVMDialect,
                    vector::VectorDialect>();
  bool usesAsync = module.getContext()->getLoadedDialect("async");
  module.walk(runOnOwnStream);
  if (failed(runPipeline(module, kToBuffers)) ||
      failed(lowerSubgroupReductions(module)) ||
      failed(runPipeline(module, kToLLVM)))
    return failure();
  for (auto kernels :
       llvm::make_early_inc_range(module.getOps<gpu::GPUModuleOp>()))
    if (failed(embedPTX(kernels, *chip)))
      return failure();
  if ((usesAsync && failed(runPipeline(module, kAsyncToLLVM))) ||
      failed(runPipeline(module, kRestToLLVM)))
    return failure();
  return chip ? useManagedMemory(module) : success();
}
