// Leaves one form of a hand-written kernel: a gpu.launch whose body is one
// block, and whose buffers are allocations in it.

#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "raddle/Core/Dialect/UserSchedule.h"
#include "raddle/Stages/Input/Passes.h"

namespace mlir::raddle {
#define GEN_PASS_DEF_INLINEKERNELS
#include "raddle/Stages/Input/Passes.h.inc"
} // namespace mlir::raddle

using namespace mlir;
using namespace mlir::raddle;

/// An attribution's type need not state its space.
static Value allocate(ImplicitLocOpBuilder &b, BlockArgument attribution,
                      gpu::AddressSpace space) {
  auto written = cast<MemRefType>(attribution.getType());
  b.setLoc(attribution.getLoc());
  MemRefType type = MemRefType::Builder(written).setMemorySpace(
      b.getAttr<gpu::AddressSpaceAttr>(space));
  if (readSpace(written.getMemorySpace()) == space)
    return memref::AllocOp::create(b, written);
  return memref::MemorySpaceCastOp::create(b, written,
                                           memref::AllocOp::create(b, type));
}

/// Gives a launch or a kernel function allocations in place of attributions.
template <typename Kernel>
static LogicalResult allocateAttributions(Kernel kernel) {
  Block &entry = kernel.getBody().front();
  auto b = ImplicitLocOpBuilder::atBlockBegin(kernel.getLoc(), &entry);
  size_t count = 0;
  for (auto [space, all] :
       {std::pair(gpu::AddressSpace::Workgroup,
                  kernel.getWorkgroupAttributions()),
        std::pair(gpu::AddressSpace::Private, kernel.getPrivateAttributions())})
    for (BlockArgument attribution : all) {
      auto type = cast<MemRefType>(attribution.getType());
      if (!type.hasStaticShape() ||
          (type.getMemorySpace() && readSpace(type.getMemorySpace()) != space))
        return emitError(kernel.getLoc())
               << "a " << stringifyAddressSpace(space)
               << " attribution needs a static size, and no other space: "
               << type;
      attribution.replaceAllUsesWith(allocate(b, attribution, space));
      ++count;
    }
  entry.eraseArguments(entry.getNumArguments() - count, count);
  kernel->removeAttr(kernel.getNumWorkgroupAttributionsAttrName());
  return success();
}

/// Branches are lifted to scf inside an scf.execute_region.
template <typename Terminator>
static void wrapRegion(Region &body, TypeRange results) {
  if (body.empty() || body.hasOneBlock())
    return;
  Block *entry = &body.front();
  entry->splitBlock(entry->begin());
  auto b = ImplicitLocOpBuilder::atBlockEnd(body.getLoc(), entry);
  auto wrapper = scf::ExecuteRegionOp::create(b, results);
  Terminator::create(b, TypeRange(), wrapper.getResults());
  Region &inner = wrapper.getRegion();
  inner.getBlocks().splice(inner.end(), body.getBlocks(),
                           std::next(body.begin()), body.end());
  for (Terminator end : llvm::to_vector(inner.getOps<Terminator>()))
    IRRewriter(end).replaceOpWithNewOp<scf::YieldOp>(end, end->getOperands());
}

static void wrapBranches(gpu::LaunchOp launch) {
  wrapRegion<gpu::TerminatorOp>(launch.getBody(), {});
  launch.walk([](gpu::AllReduceOp op) {
    wrapRegion<gpu::YieldOp>(op.getBody(), op->getResultTypes());
  });
}

static void inlineKernel(gpu::LaunchFuncOp call, gpu::GPUFuncOp kernel) {
  IRRewriter rewriter(call);
  gpu::KernelDim3 grid = call.getGridSizeOperandValues();
  gpu::KernelDim3 block = call.getBlockSizeOperandValues();
  auto asIndex = [&](Value size) -> Value {
    return size ? getValueOrCreateCastToIndexLike(rewriter, call.getLoc(),
                                                  rewriter.getIndexType(), size)
                : size;
  };
  SmallVector<Value> sizes = llvm::map_to_vector(
      ArrayRef<Value>{grid.x, grid.y, grid.z, block.x, block.y, block.z,
                      call.getClusterSizeX(), call.getClusterSizeY(),
                      call.getClusterSizeZ()},
      asIndex);
  auto launch = gpu::LaunchOp::create(
      rewriter, call.getLoc(), sizes[0], sizes[1], sizes[2], sizes[3], sizes[4],
      sizes[5], call.getDynamicSharedMemorySize(),
      call.getAsyncToken() ? call.getAsyncToken().getType() : Type(),
      call.getAsyncDependencies(), {}, {}, sizes[6], sizes[7], sizes[8],
      /*module=*/nullptr, FlatSymbolRefAttr::get(kernel));
  for (NamedAttribute attribute : kernel->getDiscardableAttrs())
    if (attribute.getName() == kUncheckedAttr ||
        isa_and_present<NVVM::NVVMDialect>(attribute.getNameDialect()))
      if (attribute.getName() != NVVM::NVVMDialect::getKernelFuncAttrName())
        launch->setAttr(attribute.getName(), attribute.getValue());

  Region &body = launch.getBody();
  rewriter.cloneRegionBefore(kernel.getBody(), body, body.end());
  rewriter.mergeBlocks(body.front().getNextNode(), &body.front(),
                       call.getKernelOperands());
  for (auto end : llvm::to_vector(body.getOps<gpu::ReturnOp>())) {
    rewriter.setInsertionPoint(end);
    rewriter.replaceOpWithNewOp<gpu::TerminatorOp>(end);
  }
  rewriter.replaceOp(call, launch);
}

static void makeOrdinary(gpu::GPUFuncOp function) {
  IRRewriter rewriter(function);
  auto ordinary =
      func::FuncOp::create(rewriter, function.getLoc(), function.getName(),
                           function.getFunctionType());
  ordinary.getBody().takeBody(function.getBody());
  for (auto end : llvm::to_vector(ordinary.getOps<gpu::ReturnOp>())) {
    rewriter.setInsertionPoint(end);
    rewriter.replaceOpWithNewOp<func::ReturnOp>(end, end.getOperands());
  }
  function.erase();
}

/// Moves all but the kernels to the top of the module.
static LogicalResult moveSymbolsOut(gpu::GPUModuleOp holder,
                                    SymbolTable &outer) {
  for (auto function : llvm::to_vector(holder.getOps<gpu::GPUFuncOp>())) {
    if (failed(allocateAttributions(function)))
      return failure();
    if (!function.isKernel())
      makeOrdinary(function);
  }
  SymbolTable inner(holder);
  SmallVector<SymbolOpInterface> moved;
  for (auto symbol : llvm::to_vector(holder.getOps<SymbolOpInterface>())) {
    // A declaration's name is all that it has.
    Operation *other = outer.lookup(symbol.getName());
    auto function = dyn_cast<FunctionOpInterface>(*symbol);
    if (isa<gpu::GPUFuncOp>(symbol) ||
        (other && function && function.isExternal() &&
         other->getName() == symbol->getName()))
      continue;
    if (other && failed(inner.renameToUnique(symbol, {&outer})))
      return emitError(symbol.getLoc(),
                       "cannot rename this apart from the host's");
    moved.push_back(symbol);
  }
  for (SymbolOpInterface symbol : moved) {
    symbol->remove();
    symbol.setPrivate();
    outer.insert(symbol, Block::iterator(holder));
  }
  return success();
}

static LogicalResult inlineKernels(ModuleOp module) {
  // A module that is lowered already has nothing to inline.
  auto holders =
      llvm::filter_to_vector(module.getOps<gpu::GPUModuleOp>(), [](auto own) {
        return !own.template getOps<gpu::GPUFuncOp>().empty() ||
               own.template getOps<LLVM::LLVMFuncOp>().empty();
      });
  if (!holders.empty()) {
    SymbolTable outer(module);
    for (gpu::GPUModuleOp holder : holders)
      if (failed(moveSymbolsOut(holder, outer)))
        return failure();
  }
  SymbolTableCollection tables;
  WalkResult walk = module.walk([&](Operation *op) -> WalkResult {
    if (auto launch = dyn_cast<gpu::LaunchOp>(op))
      return allocateAttributions(launch);
    auto call = dyn_cast<gpu::LaunchFuncOp>(op);
    if (!call)
      return success();
    auto kernel =
        tables.lookupSymbolIn<gpu::GPUFuncOp>(module, call.getKernel());
    if (!kernel)
      return success();
    if (call.getAsyncObject())
      return emitError(call.getLoc(),
                       "Raddle chooses a launch's stream itself");
    inlineKernel(call, kernel);
    return success();
  });
  if (walk.wasInterrupted())
    return failure();
  for (gpu::GPUModuleOp holder : holders)
    holder.erase();
  module.walk(wrapBranches);
  return success();
}

namespace {
struct InlineKernels : raddle::impl::InlineKernelsBase<InlineKernels> {
  void runOnOperation() override {
    if (failed(inlineKernels(getOperation())))
      signalPassFailure();
  }
};
} // namespace
