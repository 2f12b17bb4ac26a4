// Decides which to_buffer shares its tensor's memory. Upstream calls the op
// pure, so two that are written would merge, and so would their tensors.

#include "BufferIdentity.h"

#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "raddle/Core/Analysis/Buffers.h"
#include "raddle/Core/Analysis/ValueFlow.h"
#include "raddle/Core/Builder/BufferTypes.h"
#include "raddle/Core/Sparse/Format.h"

using namespace mlir;
using namespace mlir::raddle;

using bufferization::AllocTensorOp;
using bufferization::ToBufferOp;
using bufferization::ToTensorOp;
using WriteOp = bufferization::MaterializeInDestinationOp;

static bool isOnlyRead(Value buffer) {
  return llvm::all_of(buffer.getUsers(), [&](Operation *user) {
    if (isa<ViewLikeOpInterface, memref::TransposeOp>(user))
      return isOnlyRead(user->getResult(0));
    auto effects = dyn_cast<MemoryEffectOpInterface>(user);
    auto view = dyn_cast<ToTensorOp>(user);
    return isa<memref::DimOp>(user) ||
           (effects && !(view && view.getWritable()) &&
            effects.getEffectOnValue<MemoryEffects::Read>(buffer) &&
            !effects.getEffectOnValue<MemoryEffects::Write>(buffer));
  });
}

void raddle::markReadOnlyBuffers(ModuleOp module) {
  module.walk([](ToBufferOp op) {
    if (isOnlyRead(op.getResult()))
      op.setReadOnly(true);
  });
}

/// Null unless such a buffer can be allocated.
static MemRefType getStridedType(ToBufferOp op) {
  auto type = dyn_cast<MemRefType>(op.getType());
  return type && type.isStrided() && !isSparse(op.getTensor().getType())
             ? type
             : nullptr;
}

static Operation *getParallelLoop(Operation *op) {
  do
    op = op->getParentOp();
  while (op && !isa<scf::ForallOp, scf::ParallelOp, gpu::LaunchOp>(op));
  return op;
}

/// The tensor has no value to keep, so its readers see the buffer. An iteration
/// of a parallel loop that takes the buffer gets its own, as it does upstream.
static void share(Operation *allocation) {
  Value tensor = allocation->getResult(0);
  auto canShare = [&](Operation *user) {
    auto view = dyn_cast<ToBufferOp>(user);
    return view && getStridedType(view) &&
           (view.getReadOnly() ||
            getParallelLoop(user) == getParallelLoop(allocation));
  };
  auto first = llvm::find_if(tensor.getUsers(), canShare);
  if (first == tensor.user_end())
    return;
  MemRefType type = getStridedType(cast<ToBufferOp>(*first));
  SmallVector<OpOperand *> uses =
      llvm::to_vector(llvm::make_pointer_range(tensor.getUses()));
  ImplicitLocOpBuilder b(allocation->getLoc(), allocation->getNextNode());
  Value buffer = getWholeBuffer(allocateAs(b, type, tensor));
  type = cast<MemRefType>(buffer.getType());

  for (OpOperand *use : uses) {
    Operation *user = use->getOwner();
    b.setInsertionPoint(user);
    if (canShare(user) &&
        alwaysFits(type, getStridedType(cast<ToBufferOp>(user)))) {
      user->replaceAllUsesWith(ValueRange(b.createOrFold<memref::CastOp>(
          user->getResult(0).getType(), buffer)));
      user->erase();
      continue;
    }
    auto update = dyn_cast<DestinationStyleOpInterface>(user);
    bool isDestination = update && update.isDpsInit(use);
    // A tensor.empty is a value, which unrelated writers may have in common.
    if (isa<tensor::DimOp, ToBufferOp>(user) ||
        (isDestination &&
         !(isa<WriteOp>(user) && isa<AllocTensorOp>(allocation))))
      continue;
    if (isa<scf::InParallelOp>(user->getParentOp()))
      b.setInsertionPoint(user->getParentOp());
    use->set(ToTensorOp::create(b, tensor.getType(), buffer, /*restrict=*/true,
                                /*writable=*/isDestination));
  }
}

static bool isUndefined(Operation *op) {
  auto allocation = dyn_cast_if_present<AllocTensorOp>(op);
  return allocation ? !allocation.getCopy()
                    : isa_and_present<tensor::EmptyOp>(op);
}

void raddle::shareUndefinedTensors(ModuleOp module) {
  SmallVector<Operation *> allocations;
  module.walk([&](Operation *op) {
    if (isUndefined(op))
      allocations.push_back(op);
  });
  llvm::for_each(allocations, share);
}

/// Whether the tensor of `op` is memory that nothing else reads or updates: a
/// writable argument, or the one slice that a loop takes of its shared output.
static bool isSoleUser(ToBufferOp op) {
  Value tensor = op.getTensor();
  if (!tensor.hasOneUse() || tensor.getParentBlock() != op->getBlock())
    return false;
  auto slice = tensor.getDefiningOp<tensor::ExtractSliceOp>();
  if (!slice)
    return isWritableArgument(tensor);
  auto loop = dyn_cast<scf::ForallOp>(op->getParentOp());
  return loop &&
         llvm::is_contained(loop.getRegionIterArgs(), slice.getSource()) &&
         llvm::all_of(slice.getSource().getUsers(), [&](Operation *user) {
           return user == slice || isa<scf::InParallelOp>(user->getParentOp());
         });
}

void raddle::copyWrittenBuffers(ModuleOp module) {
  module.walk([](ToBufferOp op) {
    MemRefType type = getStridedType(op);
    if (op.getReadOnly() || !type || isSoleUser(op))
      return;
    ImplicitLocOpBuilder b(op.getLoc(), op);
    Value buffer = allocateAs(b, type, op.getTensor());
    if (!isUndefined(op.getTensor().getDefiningOp()))
      WriteOp::create(b, Type(), op.getTensor(), getWholeBuffer(buffer),
                      /*restrict=*/false, /*writable=*/true);
    op.replaceAllUsesWith(buffer);
    op.erase();
  });
}
