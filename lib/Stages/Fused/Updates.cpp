#include "Updates.h"

#include "Recompute.h"
#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "raddle/Core/Analysis/Buffers.h"
#include "raddle/Core/Formula/DeviceOps.h"
#include "raddle/Core/Formula/Formula.h"

using namespace mlir;
using namespace mlir::raddle;

/// Whether its buffer is an argument that is read once, and then written once.
static bool isWrittenBack(bufferization::ToTensorOp read) {
  Value buffer = read.getBuffer();
  return isa<BlockArgument>(buffer) &&
         llvm::hasSingleElement(llvm::make_filter_range(
             buffer.getUsers(),
             [&](Operation *user) {
               return user != read && !isa<memref::DimOp>(user);
             })) &&
         llvm::any_of(buffer.getUsers(),
                      llvm::IsaPred<bufferization::MaterializeInDestinationOp>);
}

/// Whether anything but a kernel reads `tensor`, in any shape.
static bool isNeededInMemory(Value tensor, Block &block) {
  return llvm::any_of(tensor.getUsers(), [&](Operation *user) {
    return !isDeviceOp(block.findAncestorOpInBlock(*user)) ||
           (isReshape(user) && isNeededInMemory(user->getResult(0), block));
  });
}

/// Bufferization decides that in the end, and copies where this is wrong.
static bool hasWritableBuffer(Value tensor) {
  if (auto argument = dyn_cast<BlockArgument>(tensor)) {
    auto function = dyn_cast<func::FuncOp>(argument.getOwner()->getParentOp());
    if (!function)
      return true;
    auto writable = function.getArgAttrOfType<BoolAttr>(
        argument.getArgNumber(),
        bufferization::BufferizationDialect::kWritableAttrName);
    return writable && writable.getValue();
  }
  Operation *producer = tensor.getDefiningOp();
  if (auto view = dyn_cast<bufferization::ToTensorOp>(producer))
    return view.getWritable() || isWrittenBack(view);
  if (isReshape(producer))
    return producer->getOperand(0).hasOneUse() &&
           (producer->getOperand(0).getDefiningOp<tensor::InsertSliceOp>() ||
            hasWritableBuffer(producer->getOperand(0)));
  if (auto generic = dyn_cast<linalg::GenericOp>(producer))
    return LoopNest::classify(generic).kind != LoopNest::Elementwise;
  return isa<RegionBranchOpInterface>(producer);
}

/// In place, the maps that read the old elements cannot wait for their own
/// readers, and are stored. Else all that the slice leaves is copied.
static bool isCheaperInPlace(tensor::InsertSliceOp insert, const Chip &chip) {
  double stored = 0;
  for (Operation *reader : insert.getDest().getUsers()) {
    auto generic = dyn_cast<linalg::GenericOp>(reader);
    bool gathers = isa<tensor::ExtractOp>(reader) &&
                   reader->getBlock() != insert->getBlock();
    if (gathers)
      stored += kLaunchTime;
    if (reader == insert || !isDeviceOp(reader) ||
        readsUpdatedSlice(reader, insert) ||
        (generic && LoopNest::classify(generic).kind != LoopNest::Elementwise))
      continue;
    stored +=
        kLaunchTime + getMoveTime(chip, 2 * countBytes(reader->getResult(0)));
  }
  return stored == 0 ||
         stored < getMoveTime(chip, 2 * (countBytes(insert.getDest()) -
                                         countBytes(insert.getSource())));
}

DenseMap<Value, tensor::InsertSliceOp> raddle::findUpdates(Block &block,
                                                           const Chip &chip) {
  DenseMap<Value, tensor::InsertSliceOp> updates;
  DenseSet<Value> updated;
  SmallVector<tensor::InsertSliceOp> found;
  for (auto insert : block.getOps<tensor::InsertSliceOp>()) {
    Value dest = insert.getDest();
    auto isBefore = [&](Operation *user) {
      return user == insert || isa<tensor::DimOp>(user) ||
             block.findAncestorOpInBlock(*user)->isBeforeInBlock(insert);
    };
    if (!isDeviceOp(insert) || dest.getParentBlock() != &block ||
        dest == insert.getSource() || !block.getParent()->hasOneBlock() ||
        !(updated.contains(dest) || hasWritableBuffer(dest)) ||
        !llvm::all_of(dest.getUsers(), isBefore) ||
        !isCheaperInPlace(insert, chip))
      continue;
    updated.insert(insert);
    found.push_back(insert);
  }
  // Else its readers take each element from the source or the destination.
  for (tensor::InsertSliceOp insert : llvm::reverse(found))
    if (updates.contains(insert) || isNeededInMemory(insert, block))
      updates[insert.getDest()] = insert;
  return updates;
}

bool raddle::readsUpdatedSlice(Operation *op, tensor::InsertSliceOp update) {
  auto slice = dyn_cast<tensor::ExtractSliceOp>(op);
  return slice && slice.getType() == update.getSourceType() &&
         slice.isSameAs(update, isEqualConstantIntOrValue) &&
         llvm::none_of(slice.getStaticStrides(), [](int64_t stride) {
           return stride == 0 || ShapedType::isDynamic(stride);
         });
}

bufferization::ToTensorOp raddle::findOverwritten(Value result) {
  bufferization::MaterializeInDestinationOp write;
  for (Operation *user : result.getUsers())
    if (auto own = dyn_cast<decltype(write)>(user);
        own && own->getNumResults() == 0)
      write = own;
  if (!write || write->getBlock() != result.getParentBlock() ||
      !isa<BlockArgument>(write.getDest()) ||
      !cast<MemRefType>(write.getDest().getType()).getLayout().isIdentity())
    return nullptr;
  // The buffer serves only to be read once and written once.
  bufferization::ToTensorOp old;
  for (Operation *user : write.getDest().getUsers()) {
    if (user == write || isa<memref::DimOp>(user))
      continue;
    if (old || !isa<bufferization::ToTensorOp>(user))
      return nullptr;
    old = cast<bufferization::ToTensorOp>(user);
  }
  auto isDone = [&](Operation *user) {
    user = write->getBlock()->findAncestorOpInBlock(*user);
    return user && !write->isBeforeInBlock(user);
  };
  return old && old.getType() == result.getType() &&
                 old->getBlock() == write->getBlock() && isDone(old) &&
                 llvm::all_of(result.getUsers(), isDone)
             ? old
             : nullptr;
}

BitVector
raddle::shareDestinations(func::FuncOp kernel,
                          const DenseMap<unsigned, unsigned> &inputOfResult) {
  BitVector taken(kernel.getNumArguments());
  Formula formula(kernel);
  if (formula.domain->getKind() != LoopNest::Elementwise)
    return taken;
  for (auto [result, store] : llvm::enumerate(formula.stores)) {
    auto found = inputOfResult.find(result);
    if (found == inputOfResult.end())
      continue;
    BlockArgument input = kernel.getArgument(found->second);
    if (!formula.readsWhereItWrites(input, store))
      continue;
    input.replaceAllUsesWith(store.dest);
    taken.set(found->second);
  }
  (void)kernel.eraseArguments(taken);
  return taken;
}

/// Equal fills are one op by now. One that must lie in memory, since a loop
/// starts from it or reads it, would be loaded by the kernels that could use
/// its number.
static void separateFill(linalg::GenericOp fill) {
  if (fill.getNumDpsInputs() != 0 || getElementCost(fill) != 0 ||
      !fill.getOutputs().front().getDefiningOp<tensor::EmptyOp>())
    return;
  for (OpOperand &use : llvm::make_early_inc_range(fill->getUses()))
    if (Operation *user = use.getOwner();
        !fill->hasOneUse() && !isInDeviceCode(user) &&
        !user->getParentOfType<scf::ForallOp>() &&
        (user->getBlock() == fill->getBlock()
             ? isa<scf::ForOp, scf::WhileOp>(user)
             : isDeviceOp(user)))
      use.set(OpBuilder(user).clone(*fill)->getResult(0));
}

/// A counter's next value can only replace the old one once that has been read.
static void delayCounter(linalg::GenericOp op) {
  Value next = op.getResult(0);
  bufferization::ToTensorOp old =
      next.hasOneUse() ? findOverwritten(next) : nullptr;
  if (!old || !llvm::equal(op.getInputs(), ValueRange(old.getResult())) ||
      LoopNest::classify(op).kind != LoopNest::Elementwise)
    return;
  Operation *write = *next.user_begin();
  // Before all of the last writes, which would end its kernel.
  while (isa<bufferization::MaterializeInDestinationOp>(write->getPrevNode()))
    write = write->getPrevNode();
  op->moveBefore(write);
}

void raddle::arrangeUpdates(Block &block) {
  for (linalg::GenericOp op :
       llvm::to_vector(block.getOps<linalg::GenericOp>()))
    if (isDeviceOp(op) && op.getNumResults() == 1) {
      separateFill(op);
      delayCounter(op);
    }
}
