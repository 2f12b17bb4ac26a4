#include "raddle/Core/Builder/KernelScopes.h"

#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "raddle/Core/Builder/BufferTypes.h"

using namespace mlir;
using namespace mlir::raddle;
using gpu::AddressSpace;

bool raddle::isPrivate(MemRefType type) {
  return readSpace(type.getMemorySpace()) == AddressSpace::Private;
}

bool raddle::isOverBlocks(scf::ForallOp loop) {
  return loop.getMapping() &&
         llvm::any_of(*loop.getMapping(),
                      llvm::IsaPred<gpu::GPUBlockMappingAttr>);
}

Operation *raddle::findScope(Operation *op, MemRefType type) {
  if (auto launch = op->getParentOfType<gpu::LaunchOp>())
    return launch;
  scf::ForallOp outermost;
  for (auto loop = op->getParentOfType<scf::ForallOp>(); loop;
       loop = loop->getParentOfType<scf::ForallOp>()) {
    if (!loop.getMapping())
      continue;
    if (isPrivate(type) || isOverBlocks(loop))
      return loop;
    outermost = loop;
  }
  if (!outermost)
    return nullptr;
  // Threads with no loop over blocks around them are one block.
  ImplicitLocOpBuilder b(outermost.getLoc(), outermost);
  auto block = scf::ForallOp::create(
      b, ArrayRef(OpFoldResult(b.getIndexAttr(1))), ValueRange(),
      b.getArrayAttr(
          b.getAttr<gpu::GPUBlockMappingAttr>(gpu::MappingId::DimX)));
  outermost->moveBefore(block.getTerminator());
  return block;
}

void raddle::sinkIntoScopes(Operation *op, MemRefType type) {
  for (Operation *user : llvm::to_vector(op->getUsers()))
    if (isa<ViewLikeOpInterface, memref::TransposeOp>(user))
      sinkIntoScopes(user, type);
  DenseMap<Operation *, Operation *> copies;
  for (OpOperand &use : llvm::make_early_inc_range(op->getUses())) {
    Operation *scope = findScope(use.getOwner(), type);
    if (!scope || scope->isAncestor(op))
      continue;
    Operation *&copy = copies[scope];
    if (!copy)
      copy = OpBuilder::atBlockBegin(&scope->getRegion(0).front()).clone(*op);
    use.set(copy->getResult(cast<OpResult>(use.get()).getResultNumber()));
  }
  if (op->use_empty())
    op->erase();
}
