// Follows, through one block, which tensor each buffer holds. A read of a known
// buffer is that tensor, and a write that nothing sees is erased.

#include "raddle/Stages/Input/Passes.h"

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

  const BufferAliases &aliases;
  const InPlaceUpdates &updates;
  DenseMap<Value, SmallVector<Contents>> groups;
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

void Forwarder::visit(Operation *op) {
  auto read = dyn_cast<ToTensorOp>(op);
  auto write = dyn_cast<WriteOp>(op);
  // A writable tensor may be updated in place, which no op shows.
  if (read && read.getWritable())
    return noteAccess({op, read.getBuffer(), /*writes=*/true});
  if (Contents *known = read ? find(read.getBuffer()) : nullptr;
      known && known->tensor.getType() == read.getType() &&
      !updates.needsOwnMemory(read.getResult())) {
    read.replaceAllUsesWith(known->tensor);
    return read.erase();
  }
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

static void eraseWritesIfUnread(Operation *buffer) {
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
