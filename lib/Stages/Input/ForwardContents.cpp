// Follows, through one block, which tensor each buffer holds. A read of a known
// buffer is that tensor, and a write that nothing sees is erased.

#include "Generics.h"

#include "raddle/Stages/Input/Passes.h"

#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "raddle/Core/Analysis/Buffers.h"
#include "raddle/Core/Analysis/ValueFlow.h"

namespace mlir::raddle {
#define GEN_PASS_DEF_FORWARDCONTENTS
#include "raddle/Stages/Input/Passes.h.inc"
} // namespace mlir::raddle

using namespace mlir;
using namespace mlir::raddle;

using bufferization::ToTensorOp;
using WriteOp = bufferization::MaterializeInDestinationOp;

namespace {
class Forwarder {
public:
  Forwarder(const BufferAliases &aliases, const InPlaceUpdates &updates)
      : aliases(aliases), updates(updates) {}

  void visit(Operation *op);

private:
  struct Contents {
    Value buffer;
    Value tensor;
    /// The op that stored the tensor, until something may have read it.
    WriteOp unseenWrite;
  };

  Contents *find(Value buffer);
  void remember(const Contents &contents);
  void noteAccess(const BufferAccess &access);
  Value readKnown(ImplicitLocOpBuilder &b, Value buffer);
  void forwardCopy(memref::CopyOp copy);
  void writeWhole(WriteOp write);

  const BufferAliases &aliases;
  const InPlaceUpdates &updates;
  DenseMap<Value, SmallVector<Contents>> groups;
  /// This block's allocations that nothing has written yet.
  DenseSet<Value> untouched;
  /// How many parts have been inserted into each temporary.
  DenseMap<Value, unsigned> parts;
};
} // namespace

Forwarder::Contents *Forwarder::find(Value buffer) {
  for (Contents &contents : groups[aliases.getGroup(buffer)])
    if (contents.buffer == buffer)
      return &contents;
  return nullptr;
}

void Forwarder::remember(const Contents &contents) {
  // Forgetting costs some fusion, and keeps the time linear.
  constexpr size_t kMaxViews = 32;
  SmallVector<Contents> &group = groups[aliases.getGroup(contents.buffer)];
  if (group.size() == kMaxViews)
    group.erase(group.begin());
  group.push_back(contents);
}

void Forwarder::noteAccess(const BufferAccess &access) {
  if (access.buffer)
    untouched.erase(getRootBuffer(access.buffer));
  auto update = [&](SmallVector<Contents> &group) {
    llvm::erase_if(group, [&](Contents &contents) {
      if (!aliases.mayAlias(access.buffer, contents.buffer))
        return false;
      contents.unseenWrite = nullptr;
      return access.writes;
    });
  };
  if (Value group = aliases.getGroup(access.buffer)) {
    update(groups[group]);
    update(groups[nullptr]);
  } else {
    llvm::for_each(llvm::make_second_range(groups), update);
  }
}

/// The contents of a view of a buffer whose contents are known, or null.
Value Forwarder::readKnown(ImplicitLocOpBuilder &b, Value buffer) {
  if (Contents *known = find(buffer))
    return known->tensor;
  Operation *view = buffer.getDefiningOp();
  if (!isa_and_present<memref::CastOp, memref::CollapseShapeOp,
                       memref::ExpandShapeOp, memref::SubViewOp>(view) ||
      !isa<MemRefType>(view->getOperand(0).getType()))
    return nullptr;
  Value whole = readKnown(b, view->getOperand(0));
  if (!whole || cast<RankedTensorType>(whole.getType()).getEncoding())
    return nullptr;
  RankedTensorType type = getTensorType(buffer);
  if (auto part = dyn_cast<memref::SubViewOp>(view))
    return tensor::ExtractSliceOp::create(
        b, type, whole, part.getMixedOffsets(), part.getMixedSizes(),
        part.getMixedStrides());
  if (auto shaped = dyn_cast<memref::CollapseShapeOp>(view))
    return tensor::CollapseShapeOp::create(b, type, whole,
                                           shaped.getReassociationIndices());
  if (auto shaped = dyn_cast<memref::ExpandShapeOp>(view))
    return tensor::ExpandShapeOp::create(b, type, whole,
                                         shaped.getReassociationIndices(),
                                         shaped.getMixedOutputShape());
  return castTensor(b, whole, type);
}

/// Whether only ops on whole tensors, and their copies, use the allocation.
static bool isTemporary(Value buffer, unsigned depth = 0) {
  constexpr unsigned kMaxUses = 256;
  return (depth != 0 || buffer.getDefiningOp<memref::AllocOp>()) && depth < 8 &&
         !buffer.hasNUsesOrMore(kMaxUses) &&
         llvm::all_of(
             buffer.getUsers(),
             [&](Operation *user) {
               if (isa<memref::CastOp, memref::CollapseShapeOp,
                       memref::ExpandShapeOp, memref::SubViewOp>(user))
                 return isTemporary(user->getResult(0), depth + 1);
               return isa<ToTensorOp, WriteOp, memref::CopyOp, memref::DimOp,
                          func::ReturnOp>(user);
             });
}

/// A copy out of or into a temporary is what bufferization made of a value.
void Forwarder::forwardCopy(memref::CopyOp copy) {
  ImplicitLocOpBuilder b(copy.getLoc(), copy);
  Value tensor = readKnown(b, copy.getSource());
  if (!tensor) {
    tensor = ToTensorOp::create(b, getTensorType(copy.getSource()),
                                copy.getSource(), /*restrict=*/true);
    for (const BufferAccess &access :
         aliases.getAccesses(tensor.getDefiningOp()))
      noteAccess(access);
  }
  auto write = WriteOp::create(
      b, Type(), castTensor(b, tensor, getTensorType(copy.getTarget())),
      copy.getTarget(), /*restrict=*/false, /*writable=*/true);
  copy.erase();
  visit(write);
}

/// The scalar that every element of `tensor` is, or null.
static Value findFill(Value tensor) {
  auto op = tensor.getDefiningOp<linalg::LinalgOp>();
  if (!op || op->getNumResults() != 1 ||
      !overwrites(op, *op.getDpsInitOperand(0)))
    return nullptr;
  Value element = op.getBlock()->getTerminator()->getOperand(0);
  if (auto argument = dyn_cast<BlockArgument>(element);
      argument && argument.getOwner() == op.getBlock())
    element = op.getMatchingOpOperand(argument)->get();
  return element.getParentBlock() != op.getBlock() &&
                 !isa<ShapedType>(element.getType())
             ? element
             : nullptr;
}

/// A fill and a copy into it are what is left of a pad.
static Value insert(ImplicitLocOpBuilder &b, Value tensor, Value whole,
                    memref::SubViewOp part) {
  Value fill = findFill(whole);
  if (!fill || part.getDroppedDims().any())
    return tensor::InsertSliceOp::create(
        b, tensor, whole, part.getMixedOffsets(), part.getMixedSizes(),
        part.getMixedStrides());
  SmallVector<OpFoldResult> high =
      memref::getMixedSizes(b, b.getLoc(), part.getSource());
  for (auto [rest, offset, size] :
       llvm::zip_equal(high, part.getMixedOffsets(), part.getMixedSizes()))
    for (OpFoldResult taken : {offset, size}) {
      SmallVector<Value> both =
          getValueOrCreateConstantIndexOp(b, b.getLoc(), {rest, taken});
      rest = getAsOpFoldResult(b.createOrFold<arith::SubIOp>(both[0], both[1]));
    }
  return castTensor(b,
                    tensor::PadOp::create(b, Type(), tensor,
                                          part.getMixedOffsets(), high, fill),
                    whole.getType());
}

/// Makes a write to a part of a temporary an insertion into its contents.
void Forwarder::writeWhole(WriteOp write) {
  constexpr unsigned kMaxParts = 32;
  auto part = write.getDest().getDefiningOp<memref::SubViewOp>();
  Value buffer = part ? part.getSource() : Value();
  if (!part || !part.hasUnitStride() || !isTemporary(buffer))
    return;
  Contents *known = find(buffer);
  ImplicitLocOpBuilder b(write.getLoc(), write);
  Value whole;
  if (known && known->unseenWrite && parts[buffer]++ < kMaxParts)
    whole = known->tensor;
  else if (untouched.contains(buffer))
    whole = tensor::EmptyOp::create(b, getTensorType(buffer),
                                    buffer.getDefiningOp()->getOperands());
  if (!whole)
    return;
  write.getSourceMutable().assign(insert(b, write.getSource(), whole, part));
  write.getDestMutable().assign(buffer);
}

void Forwarder::visit(Operation *op) {
  if (isa<memref::AllocOp>(op) && !isInParallelRegion(op))
    untouched.insert(op->getResult(0));
  if (auto copy = dyn_cast<memref::CopyOp>(op);
      copy && !isInParallelRegion(op) &&
      llvm::all_of(op->getOperandTypes(), llvm::IsaPred<MemRefType>) &&
      llvm::any_of(op->getOperands(), [](Value buffer) {
        return isTemporary(getRootBuffer(buffer));
      }))
    return forwardCopy(copy);

  auto read = dyn_cast<ToTensorOp>(op);
  auto write = dyn_cast<WriteOp>(op);
  // A writable tensor may be updated in place, which no op shows.
  if (read && read.getWritable())
    return noteAccess({op, read.getBuffer(), /*writes=*/true});
  if (read && !updates.needsOwnMemory(read.getResult())) {
    ImplicitLocOpBuilder b(read.getLoc(), read);
    if (Value known = readKnown(b, read.getBuffer());
        known && known.getType() == read.getType()) {
      read.replaceAllUsesWith(known);
      return read.erase();
    }
  }
  if (write && write->getNumResults() == 0 && !isInParallelRegion(op))
    writeWhole(write);
  if (Contents *known = write ? find(write.getDest()) : nullptr;
      known && known->unseenWrite)
    known->unseenWrite.erase();

  for (const BufferAccess &access : aliases.getAccesses(op))
    noteAccess(access);
  if (read)
    remember({read.getBuffer(), read.getResult(), nullptr});
  else if (write && write->getNumResults() == 0)
    remember({write.getDest(), write.getSource(), write});
}

static void eraseUnusedViews(Operation *buffer) {
  for (Operation *user : llvm::to_vector(buffer->getUsers()))
    if (isa<memref::CastOp, memref::CollapseShapeOp, memref::ExpandShapeOp,
            memref::SubViewOp>(user)) {
      eraseUnusedViews(user);
      if (user->use_empty())
        user->erase();
    }
}

static void eraseWritesIfUnread(Operation *buffer) {
  eraseUnusedViews(buffer);
  if (!llvm::all_of(buffer->getUsers(), llvm::IsaPred<WriteOp, memref::DimOp>))
    return;
  for (Operation *user : llvm::make_early_inc_range(buffer->getUsers()))
    if (isa<WriteOp>(user))
      user->erase();
}

namespace {
struct ForwardContents : raddle::impl::ForwardContentsBase<ForwardContents> {
  void runOnOperation() override {
    llvm::SmallSetVector<Block *, 4> blocks;
    SmallVector<Operation *> buffers;
    getOperation().walk([&](Operation *op) {
      if (isa<WriteOp, ToTensorOp>(op))
        blocks.insert(op->getBlock());
      else if (isa<memref::AllocOp, memref::AllocaOp>(op))
        buffers.push_back(op);
    });
    if (blocks.empty())
      return markAllAnalysesPreserved();

    BufferAliases aliases(getOperation());
    InPlaceUpdates updates(getOperation());
    for (Block *block : blocks) {
      Forwarder forwarder(aliases, updates);
      for (Operation &op : llvm::make_early_inc_range(*block))
        forwarder.visit(&op);
    }
    llvm::for_each(buffers, eraseWritesIfUnread);
  }
};
} // namespace
