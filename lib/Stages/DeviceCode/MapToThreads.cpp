// Gives sequential code with parallel loops to blocks and threads.
//
// The points of an outermost parallel nest go to threads. If there are wide or
// thread-mapped loops inside, they go to blocks instead, and the inner loops to
// the block's threads. Every thread then runs the code between those loops, but
// only the first one stores, and barriers keep accesses in the program's order.

#include "DeviceCode.h"
#include "ParallelNest.h"

#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "raddle/Core/Builder/Checks.h"
#include "raddle/Core/Chips/Chip.h"
#include "raddle/Core/Dialect/Raddle.h"

using namespace mlir;
using namespace mlir::raddle;
using gpu::AddressSpace;

constexpr int64_t kDefaultThreads = 128;
constexpr int64_t kMaxThreads = 1024;

static bool isAllocation(Operation *op) {
  return isa<memref::AllocOp, memref::AllocaOp>(op);
}

static SmallVector<OpFoldResult> getAllocatedSizes(Operation *op) {
  auto type = cast<MemRefType>(op->getResult(0).getType());
  return getMixedValues(type.getShape(),
                        op->getOperands().take_front(type.getNumDynamicDims()),
                        op->getContext());
}

/// An earlier slice of these sizes has been checked to lie inside its source.
/// Only a dynamic stride of 0 makes it larger, which placeAllocation checks.
static std::optional<int64_t> boundBySlice(Operation *op) {
  SmallVector<OpFoldResult> sizes = getAllocatedSizes(op);
  for (OpFoldResult &size : sizes) {
    auto value = dyn_cast<Value>(size);
    SmallVector<OpFoldResult> folded;
    if (auto dim = value ? value.getDefiningOp<memref::DimOp>() : nullptr;
        dim && succeeded(dim->fold(folded)) && !folded.empty())
      size = folded.front();
  }
  llvm::erase_if(sizes, isOneInteger);
  const auto *dynamic = llvm::find_if(sizes, llvm::IsaPred<Value>);
  if (dynamic == sizes.end())
    return std::nullopt;
  for (Operation *user : cast<Value>(*dynamic).getUsers()) {
    auto slice = dyn_cast<memref::SubViewOp>(user);
    Operation *later = user->getBlock()->findAncestorOpInBlock(*op);
    if (!slice || !later || !user->isBeforeInBlock(later) ||
        !slice.getSourceType().hasStaticShape() ||
        llvm::is_contained(slice.getStaticStrides(), 0))
      continue;
    SmallVector<OpFoldResult> own = slice.getMixedSizes();
    llvm::erase_if(own, isOneInteger);
    if (isEqualConstantIntOrValueArray(own, sizes))
      return slice.getSourceType().getNumElements();
  }
  return std::nullopt;
}

std::optional<int64_t> raddle::boundAllocation(Operation *op) {
  if (!cast<MemRefType>(op->getResult(0).getType()).getLayout().isIdentity())
    return std::nullopt;
  int64_t elements = 1;
  for (OpFoldResult size : getAllocatedSizes(op)) {
    std::optional<int64_t> bound = findUpperBound(size);
    if (!bound)
      return boundBySlice(op);
    if (llvm::MulOverflow(elements, std::max<int64_t>(*bound, 0), elements))
      return std::nullopt;
  }
  return elements;
}

static Value allocate(ImplicitLocOpBuilder &b, ArrayRef<int64_t> shape,
                      Type element, AddressSpace space, ValueRange sizes = {}) {
  auto type = MemRefType::get(shape, element, MemRefLayoutAttrInterface(),
                              b.getAttr<gpu::AddressSpaceAttr>(space));
  if (space == AddressSpace::Private)
    return memref::AllocaOp::create(b, type, sizes);
  return memref::AllocOp::create(b, type, sizes);
}

Value raddle::viewRows(ImplicitLocOpBuilder &b, MemRefType type, Value buffer,
                       ArrayRef<OpFoldResult> sizes) {
  SmallVector<int64_t> known = type.getStridesAndOffset().first;
  SmallVector<OpFoldResult> strides(sizes.size());
  Value stride = arith::ConstantIndexOp::create(b, 1);
  for (size_t dim = sizes.size(); dim-- > 0;) {
    strides[dim] = stride;
    if (ShapedType::isStatic(known[dim]))
      strides[dim] = b.getIndexAttr(known[dim]);
    stride = arith::MulIOp::create(
        b, stride, getValueOrCreateConstantIndexOp(b, b.getLoc(), sizes[dim]));
  }
  return memref::ReinterpretCastOp::create(b, type, buffer, b.getIndexAttr(0),
                                           sizes, strides);
}

void raddle::placeAllocation(Operation *op, std::optional<int64_t> elements,
                             AddressSpace space) {
  ImplicitLocOpBuilder b(op->getLoc(), op);
  auto type = cast<MemRefType>(op->getResult(0).getType());
  bool keepsShape = type.hasStaticShape() || !elements;
  Value buffer = allocate(b, keepsShape ? type.getShape() : ArrayRef(*elements),
                          type.getElementType(), space,
                          keepsShape ? op->getOperands() : ValueRange());
  if (Attribute alignment = op->getAttr("alignment"))
    buffer.getDefiningOp()->setAttr("alignment", alignment);
  auto placed = cast<MemRefType>(buffer.getType());
  if (placed.getMemorySpace() != type.getMemorySpace())
    buffer = memref::MemorySpaceCastOp::create(
        b,
        MemRefType(
            MemRefType::Builder(placed).setMemorySpace(type.getMemorySpace())),
        buffer);
  if (!keepsShape) {
    SmallVector<OpFoldResult> sizes = getAllocatedSizes(op);
    if (!llvm::all_of(sizes, [](OpFoldResult x) {
          return findUpperBound(x).has_value();
        })) {
      Value count = arith::ConstantIndexOp::create(b, 1);
      for (OpFoldResult size : sizes)
        count = arith::MulIOp::create(
            b, count, getValueOrCreateConstantIndexOp(b, b.getLoc(), size));
      assertGuard(
          b,
          arith::CmpIOp::create(b, arith::CmpIPredicate::ule, count,
                                arith::ConstantIndexOp::create(b, *elements)),
          "a kernel cannot copy a slice that is larger than its source");
    }
    buffer = viewRows(b, type, buffer, sizes);
  }
  op->replaceAllUsesWith(ValueRange(buffer));
  op->erase();
}

void raddle::expandCopy(memref::CopyOp op) {
  ImplicitLocOpBuilder b(op.getLoc(), op);
  SmallVector<OpFoldResult> sizes =
      memref::getMixedSizes(b, b.getLoc(), op.getSource());
  SmallVector<Value> at;
  if (!sizes.empty()) {
    auto loop = scf::ForallOp::create(b, sizes, ValueRange(), std::nullopt);
    at = loop.getInductionVars();
    b.setInsertionPointToStart(loop.getBody());
  }
  memref::StoreOp::create(b, memref::LoadOp::create(b, op.getSource(), at),
                          op.getTarget(), at);
  op.erase();
}

namespace {
/// The buffers that were touched since the last barrier, and whether written.
using Pending = llvm::SmallMapVector<Value, bool, 8>;

class ThreadMapper {
public:
  ThreadMapper(Operation *first, const BufferAliases &aliases)
      : aliases(aliases), b(first->getLoc(), first) {}
  FailureOr<scf::ForallOp> run(ArrayRef<Operation *> ops);

private:
  Value constant(int64_t value) {
    return arith::ConstantIndexOp::create(b, value);
  }
  bool findThreadLoops(Operation *op);
  int64_t countThreads() const;
  LogicalResult checkBarrier(gpu::BarrierOp barrier, int64_t threads) const;
  scf::ForallOp enterGrid(Value blocks, int64_t threads);
  void runOnFirstThread(Operation *op);
  AddressSpace chooseSpace(Operation *op, int64_t elements);
  void shareAmongThreads(Block &block);
  void note(Pending &pending, Operation *op) const;
  void placeBarriers(Block &block, Pending &pending);

  const BufferAliases &aliases;
  ImplicitLocOpBuilder b;
  DenseMap<Operation *, ParallelNest> threadLoops;
  /// The ops around thread loops, which all threads of a block enter together.
  DenseSet<Operation *> uniform;
  /// The allocations that are not shared, with the elements that they need.
  llvm::MapVector<Operation *, std::optional<int64_t>> privateAllocations;
  Value thread, threadCount, isFirstThread;
  /// Of the workgroup memory that every chip has, for temporaries.
  int64_t spareBytes = 49152;
};
} // namespace

bool ThreadMapper::findThreadLoops(Operation *op) {
  if (std::optional<ParallelNest> nest = ParallelNest::match(op, aliases);
      nest && (isMapped(op) ||
               nest->boundPoints().value_or(kWarpSize) > kWarpSize / 2)) {
    threadLoops.try_emplace(op, std::move(*nest));
    return true;
  }
  bool found = false;
  for (Region &region : op->getRegions())
    for (Operation &inner : region.getOps())
      found |= findThreadLoops(&inner);
  // A buffer that only the first thread allocates is out of the others' reach.
  if (found || (op->getNumRegions() != 0 &&
                llvm::any_of(op->getResultTypes(), llvm::IsaPred<MemRefType>)))
    uniform.insert(op);
  return found;
}

int64_t ThreadMapper::countThreads() const {
  int64_t threads = kWarpSize;
  for (const auto &[op, nest] : threadLoops)
    threads = std::max(threads,
                       std::min(nest.boundPoints().value_or(kDefaultThreads),
                                isMapped(op) ? kMaxThreads : kDefaultThreads));
  return static_cast<int64_t>(llvm::PowerOf2Ceil(threads));
}

/// The user's barrier in a loop over threads needs a thread for each point.
LogicalResult ThreadMapper::checkBarrier(gpu::BarrierOp barrier,
                                         int64_t threads) const {
  auto loop = barrier->getParentOfType<scf::ForallOp>();
  if (!loop || !isMapped(loop) || isMappedToBlocks(loop)) {
    barrier.erase();
    return success();
  }
  auto found = threadLoops.find(loop);
  if (found != threadLoops.end() && loop.getDynamicUpperBound().empty() &&
      found->second.boundPoints() == threads)
    return success();
  return emitError(barrier.getLoc())
         << "a barrier inside a thread-mapped scf.forall needs that loop to "
            "fill its block: 32, 64, ... or 1024 iterations, and no fewer than "
            "the block's other loops; or end the loop here and begin another";
}

scf::ForallOp raddle::createGrid(ImplicitLocOpBuilder &b, Value blocks,
                                 Route route, ArrayRef<int64_t> tile,
                                 int64_t warps) {
  auto grid = scf::ForallOp::create(
      b, ArrayRef(getAsOpFoldResult(blocks)), ValueRange(),
      b.getArrayAttr(
          b.getAttr<gpu::GPUBlockMappingAttr>(gpu::MappingId::DimX)));
  grid->setAttr(kScheduleAttr,
                ScheduleAttr::get(b.getContext(), route, tile, warps,
                                  /*stages=*/1,
                                  /*split=*/1, /*resident=*/false,
                                  /*repack=*/false, /*index_bits=*/64));
  return grid;
}

scf::ForallOp ThreadMapper::enterGrid(Value blocks, int64_t threads) {
  scf::ForallOp grid =
      createGrid(b, blocks, Route::Plain, threads, threads / kWarpSize);
  b.setInsertionPointToStart(grid.getBody());
  thread = gpu::ThreadIdOp::create(b, gpu::Dimension::x);
  threadCount = constant(threads);
  isFirstThread =
      arith::CmpIOp::create(b, arith::CmpIPredicate::eq, thread, constant(0));
  return grid;
}

/// The other threads get its results through workgroup memory.
void ThreadMapper::runOnFirstThread(Operation *op) {
  b.setInsertionPoint(op);
  auto guard = scf::IfOp::create(b, isFirstThread);
  op->moveBefore(guard.thenYield());
  for (Value result : op->getResults()) {
    if (result.use_empty())
      continue;
    b.setInsertionPoint(guard);
    Value cell = allocate(b, {}, result.getType(), AddressSpace::Workgroup);
    b.setInsertionPointAfter(guard);
    result.replaceAllUsesWith(memref::LoadOp::create(b, cell, ValueRange()));
    b.setInsertionPoint(guard.thenYield());
    memref::StoreOp::create(b, result, cell);
  }
}

/// For a buffer that a block's threads share. LimitFrames gives each block its
/// own part of what stays global.
AddressSpace ThreadMapper::chooseSpace(Operation *op, int64_t elements) {
  auto type = cast<MemRefType>(op->getResult(0).getType());
  if (!isGlobalBuffer(type))
    return AddressSpace::Workgroup;
  int64_t width = getStorageBytes(type.getElementType());
  if (elements > spareBytes / width)
    return AddressSpace::Global;
  spareBytes -= elements * width;
  return AddressSpace::Workgroup;
}

void ThreadMapper::shareAmongThreads(Block &block) {
  for (Operation *op : llvm::to_vector(llvm::make_pointer_range(block))) {
    if (auto found = threadLoops.find(op); found != threadLoops.end()) {
      ParallelNest nest = std::move(found->second);
      threadLoops.erase(found);
      b.setInsertionPoint(op);
      // With a thread for each point, the loop has one trip at most.
      Value points = nest.countPoints(b);
      if (nest.boundPoints().value_or(INT64_MAX) >
          getConstantIntValue(threadCount)) {
        nest.spread(b, thread, threadCount);
        continue;
      }
      Value isOn = isEqualConstantIntOrValue(points, threadCount)
                       ? Value(arith::ConstantIntOp::create(b, 1, 1))
                       : arith::CmpIOp::create(b, arith::CmpIPredicate::slt,
                                               thread, points);
      b.setInsertionPointToStart(scf::IfOp::create(b, isOn).thenBlock());
      nest.inlineAt(b, thread);
    } else if (uniform.contains(op)) {
      for (Region &region : op->getRegions())
        for (Block &inner : region)
          shareAmongThreads(inner);
    } else if (isAllocation(op)) {
      std::optional<int64_t> elements = privateAllocations.lookup(op);
      privateAllocations.erase(op);
      placeAllocation(op, elements, chooseSpace(op, elements.value_or(0)));
    } else if (op->walk([](gpu::PrintfOp) {
                   return WalkResult::interrupt();
                 }).wasInterrupted() ||
               llvm::any_of(aliases.getAccesses(op),
                            [](auto access) { return access.writes; })) {
      runOnFirstThread(op);
    }
  }
}

void ThreadMapper::note(Pending &pending, Operation *op) const {
  for (const BufferAccess &access : aliases.getAccesses(op))
    pending[getRootBuffer(access.buffer)] |= access.writes;
}

void ThreadMapper::placeBarriers(Block &block, Pending &pending) {
  for (Operation &op : block) {
    if (uniform.contains(&op)) {
      // An iteration meets what the one before it left.
      if (isa<LoopLikeOpInterface>(op))
        note(pending, &op);
      for (Region &region : op.getRegions())
        for (Block &inner : region) {
          Pending own = pending;
          placeBarriers(inner, own);
        }
    } else {
      auto conflicts = [&](const BufferAccess &access) {
        return llvm::any_of(pending, [&](const auto &earlier) {
          return (earlier.second || access.writes) &&
                 aliases.mayAlias(earlier.first, access.buffer);
        });
      };
      if (llvm::any_of(aliases.getAccesses(&op), conflicts)) {
        b.setInsertionPoint(&op);
        gpu::BarrierOp::create(b);
        pending.clear();
      }
    }
    note(pending, &op);
  }
}

bool raddle::allocatesWorkgroupMemory(Operation *root) {
  auto space =
      gpu::AddressSpaceAttr::get(root->getContext(), AddressSpace::Workgroup);
  return root
      ->walk([&](memref::AllocOp op) {
        return WalkResult(failure(op.getType().getMemorySpace() == space));
      })
      .wasInterrupted();
}

FailureOr<scf::ForallOp> ThreadMapper::run(ArrayRef<Operation *> ops) {
  for (Operation *op : ops)
    op->walk([&](Operation *inner) {
      if (isAllocation(inner))
        privateAllocations[inner] = boundAllocation(inner);
      else if (auto copy = dyn_cast<memref::CopyOp>(inner))
        expandCopy(copy);
    });
  std::optional<ParallelNest> nest;
  if (ops.size() == 1)
    nest = ParallelNest::match(ops.front(), aliases);
  for (Operation *op :
       nest ? llvm::to_vector(llvm::make_pointer_range(nest->getBody()))
            : llvm::to_vector(ops))
    findThreadLoops(op);
  bool isPerThread =
      nest && threadLoops.empty() && !allocatesWorkgroupMemory(ops.front());
  int64_t threads = isPerThread ? kDefaultThreads : countThreads();
  for (Operation *op : ops)
    if (op->walk([&](gpu::BarrierOp barrier) {
            return WalkResult(checkBarrier(barrier, threads));
          }).wasInterrupted())
      return failure();

  Value blocks = nest ? nest->countPoints(b) : constant(1);
  if (isPerThread)
    blocks = b.createOrFold<arith::CeilDivUIOp>(blocks, constant(threads));
  bool fitsGrid = getConstantIntValue(blocks).value_or(INT32_MAX) < INT32_MAX;
  // Past the largest grid, the host launches several.
  Value firstBlock = constant(0);
  if (fitsGrid || isPerThread) {
    blocks = b.createOrFold<arith::MinUIOp>(blocks, constant(INT32_MAX));
  } else {
    auto turns = scf::ForOp::create(b, firstBlock, blocks, constant(INT32_MAX));
    b.setInsertionPointToStart(turns.getBody());
    firstBlock = turns.getInductionVar();
    blocks = arith::MinSIOp::create(
        b, arith::SubIOp::create(b, blocks, firstBlock), turns.getStep());
  }
  scf::ForallOp grid = enterGrid(blocks, threads);
  Value block = grid.getInductionVar(0);
  if (!nest) {
    for (Operation *op : ops)
      op->moveBefore(grid.getTerminator());
  } else if (isPerThread) {
    Value first = arith::MulIOp::create(b, block, threadCount);
    first = arith::AddIOp::create(b, first, thread);
    nest->spread(b, first, constant(threads * INT32_MAX));
  } else {
    nest->inlineAt(b, b.createOrFold<arith::AddIOp>(block, firstBlock));
  }

  if (!nest && threadLoops.empty()) {
    b.setInsertionPoint(ops.front());
    auto guard = scf::IfOp::create(b, isFirstThread);
    for (Operation *op : ops)
      op->moveBefore(guard.thenYield());
  } else if (!isPerThread) {
    for (auto [op, elements] : privateAllocations)
      if (auto type = cast<MemRefType>(op->getResult(0).getType());
          gpu::GPUDialect::hasWorkgroupMemoryAddressSpace(type))
        spareBytes -= std::min<int64_t>(elements.value_or(0), INT32_MAX) *
                      getStorageBytes(type.getElementType());
    shareAmongThreads(*grid.getBody());
    Pending pending;
    placeBarriers(*grid.getBody(), pending);
  }

  for (auto [op, elements] : privateAllocations)
    placeAllocation(op, elements, AddressSpace::Private);
  grid.getBody()->walk([&](scf::ForallOp loop) {
    b.setInsertionPoint(loop);
    Value first = constant(0);
    ParallelNest(loop).spread(b, first, constant(1));
  });
  return grid;
}

FailureOr<scf::ForallOp> raddle::mapToThreads(ArrayRef<Operation *> ops,
                                              const BufferAliases &aliases) {
  return ThreadMapper(ops.front(), aliases).run(ops);
}
