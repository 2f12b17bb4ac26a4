// Keeps values apart from memory where to_tensor and to_buffer join them.
//
// One-Shot Bufferize sees no access to a memref. It lets a tensor share the
// buffer that it was read from, and so change when that buffer is written.
// Fusion makes this likelier, as it moves a read down to its last consumer.
// Likewise it reuses a tensor's memory while a to_buffer of it is still read.

#include "Preparation.h"

#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "raddle/Core/Analysis/Buffers.h"
#include "raddle/Core/Analysis/ValueFlow.h"
#include "raddle/Core/Dialect/Raddle.h"

#include <map>

using namespace mlir;
using namespace mlir::raddle;

using bufferization::ToBufferOp;
using bufferization::ToTensorOp;
using WriteOp = bufferization::MaterializeInDestinationOp;

namespace {
/// How long the memory of a to_tensor or to_buffer is in use, under any name.
struct LiveRange {
  /// An op of its block, or null if the memory may be handed out of that.
  Operation *last = nullptr;
  /// Whether an op may update it as a tensor.
  bool isUpdated = false;
};

/// The accesses of one function, in the order of its text.
class Timeline {
public:
  Timeline(func::FuncOp function, const BufferAliases &aliases);

  void add(const BufferAccess &access);
  /// Whether an access to what `op` reads `matches`, between `op` and `last`.
  /// With no `last`, it may be any that can run after `op`.
  bool any(ToTensorOp op, Operation *last, bool onlyWrites,
           function_ref<bool(const BufferAccess &)> matches) const;
  bool hasBarrier(Operation *first, Operation *last) const;

private:
  using Accesses = std::multimap<size_t, BufferAccess>;
  struct Lists {
    Accesses all;
    DenseMap<Value, Accesses> byGroup;
  };

  const BufferAliases &aliases;
  /// An op comes after those inside it.
  DenseMap<Operation *, size_t> positions;
  SmallVector<size_t> barriers;
  Lists accesses, writes;
};

class ViewSeparator {
public:
  explicit ViewSeparator(ModuleOp module) : symbols(module), aliases(module) {}

  void run(func::FuncOp function);

private:
  bool onlyReads(OpOperand &use) const;
  LiveRange findLiveRange(Operation *view) const;
  bool isUpdateOf(Value tensor, Value start) const;
  SmallVector<Value> findEndangered(func::FuncOp function,
                                    ArrayRef<ToTensorOp> tensors) const;

  SymbolTable symbols;
  BufferAliases aliases;
};
} // namespace

Timeline::Timeline(func::FuncOp function, const BufferAliases &aliases)
    : aliases(aliases) {
  function.walk([&](Operation *op) {
    if (isa<gpu::BarrierOp>(op))
      barriers.push_back(positions.size());
    positions.try_emplace(op, positions.size());
  });
  for (const BufferAccess &access : aliases.getAccesses(function))
    add(access);
}

void Timeline::add(const BufferAccess &access) {
  size_t position = positions.at(access.op);
  for (Lists *lists : {&accesses, &writes}) {
    if (lists == &writes && !access.writes)
      continue;
    lists->all.emplace(position, access);
    lists->byGroup[aliases.getGroup(access.buffer)].emplace(position, access);
  }
}

bool Timeline::any(ToTensorOp op, Operation *last, bool onlyWrites,
                   function_ref<bool(const BufferAccess &)> matches) const {
  bool runsOnce =
      isa<func::FuncOp>(op->getParentOp()) && op->getBlock()->isEntryBlock();
  auto search = [&](const Accesses &list) {
    return std::any_of(
        last || runsOnce ? list.upper_bound(positions.at(op)) : list.begin(),
        last ? list.upper_bound(positions.at(last)) : list.end(),
        [&](const auto &entry) {
          const BufferAccess &access = entry.second;
          return access.op != op &&
                 aliases.mayAlias(access.buffer, op.getBuffer()) &&
                 matches(access);
        });
  };
  const Lists &lists = onlyWrites ? writes : accesses;
  auto searchGroup = [&](Value group) {
    auto found = lists.byGroup.find(group);
    return found != lists.byGroup.end() && search(found->second);
  };
  if (Value group = aliases.getGroup(op.getBuffer()))
    return searchGroup(group) || searchGroup(nullptr);
  return search(lists.all);
}

bool Timeline::hasBarrier(Operation *first, Operation *last) const {
  const size_t *next = llvm::upper_bound(barriers, positions.at(first));
  return next != barriers.end() && *next <= positions.at(last);
}

/// Whether the owner of `use` is done with the tensor once it has run.
bool ViewSeparator::onlyReads(OpOperand &use) const {
  Operation *user = use.getOwner();
  if (auto call = dyn_cast<func::CallOp>(user))
    return isKernel(symbols.lookup(call.getCalleeAttr().getAttr())) &&
           use.getOperandNumber() + call.getNumResults() <
               call.getNumOperands();
  if (auto write = dyn_cast<WriteOp>(user))
    return &use == &write.getSourceMutable();
  if (auto structured = dyn_cast<DestinationStyleOpInterface>(user))
    return !structured.isDpsInit(&use);
  return isa<tensor::DimOp, tensor::ExtractOp, tensor::PadOp,
             tensor::ParallelInsertSliceOp, vector::TransferReadOp,
             vector::GatherOp, bufferization::AllocTensorOp, func::ReturnOp>(
      user);
}

LiveRange ViewSeparator::findLiveRange(Operation *view) const {
  // Giving up costs a copy, and keeps the time linear.
  constexpr size_t kMaxNames = 256;
  Block *block = view->getBlock();
  LiveRange range{view};
  llvm::SmallSetVector<Value, 8> names;
  names.insert(view->getResult(0));
  for (size_t next = 0; next < names.size(); ++next)
    for (OpOperand &use : names[next].getUses()) {
      Operation *user = use.getOwner();
      Operation *top = block->findAncestorOpInBlock(*user);
      if (top && range.last->isBeforeInBlock(top))
        range.last = top;
      if (top && onlyReads(use))
        continue;
      if (!top || user == block->getTerminator() || next >= kMaxNames)
        return {nullptr, /*isUpdated=*/true};
      auto buffer = dyn_cast<ToBufferOp>(user);
      range.isUpdated |= isa<TensorType>(use.get().getType()) &&
                         !isTensorView(user) &&
                         !(buffer && buffer.getReadOnly());
      if (user->hasTrait<OpTrait::IsTerminator>())
        user = user->getParentOp();
      ValueRange results = user->getResults();
      // Each of a kernel's destinations becomes one of its results.
      if (auto call = dyn_cast<func::CallOp>(user);
          call && isKernel(symbols.lookup(call.getCalleeAttr().getAttr())))
        results = results.slice(
            use.getOperandNumber() + results.size() - call.getNumOperands(), 1);
      for (Value result : results)
        if (isa<TensorType, BaseMemRefType>(result.getType()))
          names.insert(result);
    }
  return range;
}

/// Whether `tensor` is `start` after updates, so that no element has moved.
bool ViewSeparator::isUpdateOf(Value tensor, Value start) const {
  while (tensor && tensor != start) {
    if (auto call = tensor.getDefiningOp<func::CallOp>();
        call && isKernel(symbols.lookup(call.getCalleeAttr().getAttr()))) {
      tensor = call.getOperands().take_back(
          call.getNumResults())[cast<OpResult>(tensor).getResultNumber()];
      continue;
    }
    auto loop = tensor.getDefiningOp<scf::ForOp>();
    if (!loop) {
      tensor = getDestination(tensor);
      continue;
    }
    unsigned number = cast<OpResult>(tensor).getResultNumber();
    if (!isUpdateOf(loop.getYieldedValues()[number],
                    loop.getRegionIterArg(number)))
      return false;
    tensor = loop.getInitArgs()[number];
  }
  return tensor == start;
}

/// The tensors to copy. One can share its buffer if nothing writes that while
/// it is in use.
SmallVector<Value>
ViewSeparator::findEndangered(func::FuncOp function,
                              ArrayRef<ToTensorOp> tensors) const {
  Timeline timeline(function, aliases);
  SmallVector<LiveRange> ranges;
  for (ToTensorOp op : tensors) {
    ranges.push_back(findLiveRange(op));
    ranges.back().isUpdated &= op.getWritable();
    if (ranges.back().isUpdated)
      timeline.add({op, op.getBuffer(), /*writes=*/true});
  }
  auto isEndangered = [&](ToTensorOp op, LiveRange range) {
    // A view by bytes has no layout to show that it is misaligned.
    if (!isInDeviceCode(op) && !isKernel(function) &&
        mayComeFrom(op.getBuffer(), llvm::IsaPred<memref::ViewOp>))
      return true;
    // Past a barrier, other threads may be at any write.
    if (range.last && timeline.hasBarrier(op, range.last))
      range.last = nullptr;
    // Updates that are written back at the end may as well happen there.
    auto end = dyn_cast_if_present<WriteOp>(range.last);
    if (end && end.getDest() == op.getBuffer() &&
        isUpdateOf(end.getSource(), op.getResult()))
      return timeline.any(
          op, end, /*onlyWrites=*/false,
          [&](const BufferAccess &access) { return access.op != end; });
    return timeline.any(op, range.last, /*onlyWrites=*/!range.isUpdated,
                        [](const BufferAccess &access) {
                          return access.writes || isa<ToTensorOp>(access.op);
                        });
  };
  // A block must not read the parts that the other blocks write.
  auto isEarlySlice = [&](ToTensorOp op, Operation *user) {
    return isa<tensor::ExtractSliceOp>(user) &&
           user->getBlock() == op->getBlock() &&
           !timeline.hasBarrier(op, user) &&
           !timeline.any(op, user, /*onlyWrites=*/true,
                         [](const BufferAccess &) { return true; });
  };
  SmallVector<Value> endangered;
  for (auto [op, range] : llvm::zip(tensors, ranges)) {
    if (!isEndangered(op, range))
      continue;
    ToTensorOp view = op;
    if (llvm::all_of(op->getUsers(),
                     [&](Operation *user) { return isEarlySlice(view, user); }))
      for (Operation *slice : op->getUsers())
        endangered.push_back(slice->getResult(0));
    else
      endangered.push_back(view.getResult());
  }
  return endangered;
}

static Value copyTensor(OpBuilder builder, Value tensor, Location loc) {
  return bufferization::AllocTensorOp::create(
      builder, loc, cast<RankedTensorType>(tensor.getType()), ValueRange(),
      tensor);
}

/// Shows the analysis that the tensor is still read at `last`.
static void keepAlive(ToBufferOp op, Operation *last) {
  if (last == op)
    return;
  if (!last)
    return op.getTensorMutable().assign(
        copyTensor(OpBuilder(op), op.getTensor(), op.getLoc()));
  bool isEnd = last->hasTrait<OpTrait::IsTerminator>();
  OpBuilder(isEnd ? last : last->getNextNode()).clone(*op);
}

void ViewSeparator::run(func::FuncOp function) {
  // Deciding for all first keeps the blocks' cached order of ops valid.
  SmallVector<ToTensorOp> tensors;
  SmallVector<std::pair<ToBufferOp, Operation *>> buffers;
  function.walk([&](Operation *op) {
    if (auto view = dyn_cast<ToBufferOp>(op); view && view.getReadOnly() &&
                                              !isKernel(function) &&
                                              isa<MemRefType>(view.getType()))
      buffers.emplace_back(view, findLiveRange(op).last);
    if (auto view = dyn_cast<ToTensorOp>(op)) {
      view.setRestrict(true);
      if (isa<RankedTensorType>(view.getType()))
        tensors.push_back(view);
    }
  });
  SmallVector<Value> endangered;
  if (!tensors.empty())
    endangered = findEndangered(function, tensors);
  for (auto [op, last] : buffers)
    keepAlive(op, last);
  for (Value tensor : endangered) {
    Value copy = copyTensor(OpBuilder(tensor.getDefiningOp()->getNextNode()),
                            tensor, tensor.getLoc());
    tensor.replaceAllUsesExcept(copy, copy.getDefiningOp());
  }
}

void raddle::separateTensorsFromBuffers(ModuleOp module) {
  ViewSeparator separator(module);
  for (auto function : module.getOps<func::FuncOp>())
    separator.run(function);
}
