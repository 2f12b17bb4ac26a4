// A memref.global in workgroup memory exists once in each block of a launch,
// and one in private memory once in each thread. Each becomes an allocation of
// the gpu.launch or scf.forall that stands for those, and starts with the
// initial value.

#include "Preparation.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "raddle/Core/Analysis/Buffers.h"
#include "raddle/Core/Builder/BufferTypes.h"
#include "raddle/Core/Builder/KernelScopes.h"
#include "raddle/Core/Dialect/Raddle.h"

using namespace mlir;
using namespace mlir::raddle;
using gpu::AddressSpace;

static MemRefType moveTo(MemRefType type, AddressSpace space) {
  return MemRefType::Builder(type).setMemorySpace(
      gpu::AddressSpaceAttr::get(type.getContext(), space));
}

static void initialize(ImplicitLocOpBuilder &b, memref::GlobalOp global,
                       Value buffer) {
  if (isa_and_present<ElementsAttr>(global.getInitialValueAttr()))
    memref::CopyOp::create(b,
                           memref::GetGlobalOp::create(
                               b,
                               moveTo(global.getType(), AddressSpace::Global),
                               global.getName()),
                           buffer);
}

namespace {
/// The ops that name one global, by their scope.
using Names = llvm::MapVector<scf::ForallOp, SmallVector<Operation *>>;
} // namespace

static void replace(ArrayRef<Operation *> names, Value buffer) {
  for (Operation *name : names) {
    name->replaceAllUsesWith(ValueRange(buffer));
    name->erase();
  }
}

static void allocateInScope(memref::GlobalOp global, Operation *scope,
                            ArrayRef<Operation *> names) {
  auto b = ImplicitLocOpBuilder::atBlockBegin(names.front()->getLoc(),
                                              &scope->getRegion(0).front());
  MemRefType type = global.getType();
  Value buffer = isPrivate(type) ? Value(memref::AllocaOp::create(b, type))
                                 : memref::AllocOp::create(b, type);
  replace(names, buffer);
  b.setInsertionPointAfterValue(buffer);
  // A launch's body is the code of each thread, and one of them is enough.
  auto launch = dyn_cast<gpu::LaunchOp>(scope);
  if (launch && !isPrivate(type) &&
      isa_and_present<ElementsAttr>(global.getInitialValueAttr())) {
    gpu::KernelDim3 thread = launch.getThreadIds();
    Value any = arith::OrIOp::create(
        b, thread.x, arith::OrIOp::create(b, thread.y, thread.z));
    auto first = scf::IfOp::create(
        b, arith::CmpIOp::create(b, arith::CmpIPredicate::eq, any,
                                 arith::ConstantIndexOp::create(b, 0)));
    gpu::BarrierOp::create(b);
    b.setInsertionPointToStart(first.thenBlock());
  }
  initialize(b, global, buffer);
}

/// A thread's buffer that outlives one loop over the threads is its part of a
/// pool that the block owns. The loops must agree on what a thread is.
static LogicalResult allocateInPool(memref::GlobalOp global,
                                    scf::ForallOp block, const Names &names) {
  scf::ForallOp first = names.front().first;
  for (auto [loop, own] : names)
    if (loop == block || !loop.isNormalized() ||
        !loop.getDynamicUpperBound().empty() ||
        loop.getStaticUpperBound() != first.getStaticUpperBound() ||
        loop.getMapping() != first.getMapping())
      return emitError(own.front()->getLoc())
             << "a private memref.global that is used in several places of a "
                "kernel needs them all to be loops over the same threads, from "
                "0 to a constant";

  auto b = ImplicitLocOpBuilder::atBlockBegin(first.getLoc(), block.getBody());
  MemRefType type = global.getType();
  int64_t bytes =
      type.getNumElements() * getStorageBytes(type.getElementType());
  ArrayRef<int64_t> counts = first.getStaticUpperBound();
  Value pool = memref::AllocOp::create(
      b,
      moveTo(MemRefType::get(bytes * llvm::product_of(counts), b.getI8Type()),
             AddressSpace::Workgroup));
  auto takePart = [&](scf::ForallOp loop) -> Value {
    b.setInsertionPointToStart(loop.getBody());
    Value start = arith::ConstantIndexOp::create(b, 0);
    int64_t stride = bytes;
    for (auto [index, count] : llvm::zip(loop.getInductionVars(), counts)) {
      Value step = arith::ConstantIndexOp::create(b, stride);
      start = arith::AddIOp::create(b, start,
                                    arith::MulIOp::create(b, index, step));
      stride *= count;
    }
    Value part = memref::ViewOp::create(
        b, moveTo(type, AddressSpace::Workgroup), pool, start, ValueRange());
    return memref::MemorySpaceCastOp::create(b, type, part);
  };
  if (isa_and_present<ElementsAttr>(global.getInitialValueAttr())) {
    Value part = takePart(scf::ForallOp::create(
        b, first.getMixedUpperBound(), ValueRange(), first.getMapping()));
    initialize(b, global, part);
  }
  for (auto &[loop, own] : names)
    replace(own, takePart(loop));
  return success();
}

static bool runsOnceIn(Operation *op, Operation *outer) {
  return op == outer || op->getParentOfType<LoopLikeOpInterface>() == outer;
}

static LogicalResult allocate(memref::GlobalOp global,
                              ArrayRef<Operation *> all) {
  MemRefType type = global.getType();
  llvm::MapVector<scf::ForallOp, Names> byBlock;
  llvm::MapVector<Operation *, SmallVector<Operation *>> byLaunch;
  for (Operation *name : all) {
    Operation *found = findScope(name, type);
    if (!found)
      return reportOutsideKernel(name, type);
    auto scope = dyn_cast<scf::ForallOp>(found);
    if (!scope) {
      byLaunch[found].push_back(name);
      continue;
    }
    scf::ForallOp block = scope;
    while (block && !isOverBlocks(block))
      block = block->getParentOfType<scf::ForallOp>();
    byBlock[block ? block : scope][scope].push_back(name);
  }
  for (auto &[launch, names] : byLaunch)
    allocateInScope(global, launch, names);
  for (auto &[block, names] : byBlock) {
    auto &[scope, own] = names.front();
    if (names.size() == 1 && runsOnceIn(scope, block))
      allocateInScope(global, scope, own);
    else if (failed(allocateInPool(global, block, names)))
      return failure();
  }
  if (isa_and_present<ElementsAttr>(global.getInitialValueAttr()))
    global.setType(moveTo(type, AddressSpace::Global));
  else
    global.erase();
  return success();
}

LogicalResult raddle::allocateKernelGlobals(ModuleOp module) {
  SmallVector<memref::GlobalOp> globals = llvm::filter_to_vector(
      module.getOps<memref::GlobalOp>(), [](memref::GlobalOp global) {
        return !isGlobalBuffer(global.getType());
      });
  if (globals.empty())
    return success();
  auto findNames = [&] {
    SmallVector<memref::GetGlobalOp> names;
    module.walk([&](memref::GetGlobalOp name) {
      if (!isGlobalBuffer(name.getType()))
        names.push_back(name);
    });
    return names;
  };
  for (memref::GetGlobalOp name : findNames())
    sinkIntoScopes(name, name.getType());
  DenseMap<StringRef, SmallVector<Operation *>> byGlobal;
  for (memref::GetGlobalOp name : findNames())
    byGlobal[name.getName()].push_back(name);
  for (memref::GlobalOp global : globals)
    if (failed(allocate(global, byGlobal[global.getName()])))
      return failure();
  return success();
}
