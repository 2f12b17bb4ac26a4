// Keeps values apart from memory where to_tensor and to_buffer join them.
//
// One-Shot Bufferize sees no access to a memref. It lets a tensor share the
// buffer that it was read from, and so change when that buffer is written.
// Fusion makes this likelier, as it moves a read down to its last consumer.

#include "Preparation.h"

#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "raddle/Bufferized/Buffers.h"
#include "raddle/Dialect/Raddle.h"

using namespace mlir;
using namespace mlir::raddle;

using bufferization::ToBufferOp;
using bufferization::ToTensorOp;

static bool isTensorView(Operation *op) {
  return isa_and_present<tensor::CastOp, tensor::ExpandShapeOp,
                         tensor::CollapseShapeOp, tensor::ExtractSliceOp>(op);
}

namespace {
class ViewSeparator {
public:
  explicit ViewSeparator(ModuleOp module) : symbols(module), aliases(module) {}

  void run(func::FuncOp function);

private:
  bool onlyReads(OpOperand &use) const;
  bool findReaders(Value tensor, SmallVectorImpl<Operation *> &readers) const;
  bool isWrittenWhileLive(ToTensorOp op) const;
  void decideReadOnly(ToBufferOp op) const;

  SymbolTable symbols;
  BufferAliases aliases;
  SmallVector<BufferAccess> writes;
  DenseMap<Value, SmallVector<BufferAccess>> writesByGroup;
};
} // namespace

/// Whether the owner of `use` is done with the tensor once it has run.
bool ViewSeparator::onlyReads(OpOperand &use) const {
  Operation *user = use.getOwner();
  if (auto call = dyn_cast<func::CallOp>(user))
    return isKernel(symbols.lookup(call.getCalleeAttr().getAttr())) &&
           use.getOperandNumber() + call.getNumResults() <
               call.getNumOperands();
  if (auto write = dyn_cast<bufferization::MaterializeInDestinationOp>(user))
    return &use == &write.getSourceMutable();
  if (auto structured = dyn_cast<DestinationStyleOpInterface>(user))
    return structured.isDpsInput(&use);
  return isa<tensor::DimOp, tensor::ExtractOp, func::ReturnOp>(user);
}

/// Collects the users of `tensor` and its views. Returns whether all only read.
bool ViewSeparator::findReaders(Value tensor,
                                SmallVectorImpl<Operation *> &readers) const {
  return llvm::all_of(tensor.getUses(), [&](OpOperand &use) {
    if (isTensorView(use.getOwner()))
      return findReaders(use.getOwner()->getResult(0), readers);
    readers.push_back(use.getOwner());
    return onlyReads(use);
  });
}

bool ViewSeparator::isWrittenWhileLive(ToTensorOp op) const {
  Block *block = op->getBlock();
  SmallVector<Operation *> readers;
  Operation *last = findReaders(op.getResult(), readers) ? op : nullptr;
  for (Operation *reader : readers) {
    reader = block->findAncestorOpInBlock(*reader);
    if (!reader || (last && last->isBeforeInBlock(reader)))
      last = reader;
  }
  bool runsOnce =
      isa<func::FuncOp>(block->getParentOp()) && block->isEntryBlock();
  auto conflicts = [&](const BufferAccess &write) {
    Operation *writer = block->findAncestorOpInBlock(*write.op);
    bool isEarlier = writer && writer->isBeforeInBlock(op);
    bool isHarmless =
        last ? !writer || isEarlier || last->isBeforeInBlock(writer)
             : isEarlier && runsOnce;
    return !isHarmless && aliases.mayAlias(write.buffer, op.getBuffer());
  };
  auto conflictsIn = [&](Value group) {
    auto found = writesByGroup.find(group);
    return found != writesByGroup.end() &&
           llvm::any_of(found->second, conflicts);
  };
  if (Value group = aliases.getGroup(op.getBuffer()))
    return conflictsIn(group) || conflictsIn(nullptr);
  return llvm::any_of(writes, conflicts);
}

/// A buffer may be the tensor's own only if neither is ever written.
void ViewSeparator::decideReadOnly(ToBufferOp op) const {
  Value tensor = op.getTensor();
  while (isTensorView(tensor.getDefiningOp()))
    tensor = tensor.getDefiningOp()->getOperand(0);
  SmallVector<Value> worklist = {tensor};
  bool isTensorWritten = false;
  while (!worklist.empty()) {
    for (OpOperand &use : worklist.pop_back_val().getUses()) {
      if (isTensorView(use.getOwner()))
        worklist.push_back(use.getOwner()->getResult(0));
      else if (auto other = dyn_cast<ToBufferOp>(use.getOwner()))
        isTensorWritten |= other != op && !other.getReadOnly();
      else
        isTensorWritten |= !onlyReads(use);
    }
  }
  if (isTensorWritten)
    op.setReadOnly(false);
}

void ViewSeparator::run(func::FuncOp function) {
  SmallVector<ToTensorOp> tensors;
  function.walk([&](Operation *op) {
    if (auto view = dyn_cast<ToBufferOp>(op); view && view.getReadOnly())
      decideReadOnly(view);
    if (auto view = dyn_cast<ToTensorOp>(op))
      tensors.push_back(view);
  });
  if (tensors.empty())
    return;

  writes = llvm::filter_to_vector(
      aliases.getAccesses(function),
      [](const BufferAccess &access) { return access.writes; });
  writesByGroup.clear();
  for (const BufferAccess &write : writes)
    writesByGroup[aliases.getGroup(write.buffer)].push_back(write);
  // Deciding for all first keeps the blocks' cached order of ops valid.
  SmallVector<ToTensorOp> copied =
      llvm::filter_to_vector(tensors, [&](ToTensorOp op) {
        op.setRestrict(true);
        // A view by bytes has no layout to show that it is misaligned.
        return !isInDeviceCode(op) && (getWholeBuffer(op.getBuffer())
                                           .getDefiningOp<memref::ViewOp>() ||
                                       isWrittenWhileLive(op));
      });
  for (ToTensorOp op : copied) {
    OpBuilder builder(op->getNextNode());
    auto copy = bufferization::AllocTensorOp::create(
        builder, op.getLoc(), cast<RankedTensorType>(op.getType()),
        ValueRange(), op.getResult());
    op.getResult().replaceAllUsesExcept(copy, copy);
  }
}

void raddle::separateTensorsFromBuffers(ModuleOp module) {
  ViewSeparator separator(module);
  for (auto function : module.getOps<func::FuncOp>())
    separator.run(function);
}
