#include "Distributor.h"

#include "Bits.h"
#include "CheckTiles.h"
#include "Collectives.h"
#include "Elementwise.h"
#include "LayoutAssignment.h"
#include "Roles.h"
#include "SumParts.h"
#include "Warpgroups.h"
#include "Widening.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/UB/IR/UBOps.h"
#include "mlir/Transforms/RegionUtils.h"
#include "raddle/Core/Builder/Simplify.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::raddle;

namespace {
class Distributor {
public:
  Distributor(gpu::LaunchOp launch, const Chip &chip)
      : launch(launch), chip(chip),
        originals(llvm::make_pointer_range(
            launch.getBody().front().without_terminator())),
        thread(launch, getSchedule(launch).getIndexBits()), b(thread.b),
        shared(thread, chip.sharedBytes),
        roles(thread, shared, getSchedule(launch)) {}
  LogicalResult run();

private:
  /// A scalar has one register.
  const Registers &get(Value value);
  Fragment getFragment(Value tile) {
    return {getLayout(tile), thread.toValues(get(tile))};
  }
  Poly getPosition(Value scalar) {
    return thread.toPosition(get(scalar).front());
  }
  Index getPositions(ValueRange scalars) {
    return llvm::map_to_vector<4>(
        scalars, [&](Value scalar) { return getPosition(scalar); });
  }
  void define(Value value, Registers elements) {
    registers[value.getAsOpaquePointer()] = std::move(elements);
  }
  /// Between some values and all of their registers, one after another.
  SmallVector<Value> flatten(ValueRange values);
  void defineAll(ValueRange values, ValueRange flat);

  LogicalResult rewrite(Operation *op);
  LogicalResult rewriteBody(Block &block);
  LogicalResult rewriteLoop(scf::ForOp loop);
  LogicalResult rewriteBranch(scf::IfOp branch);
  /// Gives nothing for an op that is not about a block's roles.
  std::optional<LogicalResult> rewriteRoles(Operation *op);
  void rewriteSink(Operation *op);
  FailureOr<Registers> compute(Operation *op, const Layout *work);
  Registers pick(Value tile, const Layout *work,
                 function_ref<Coordinates(Coordinates)> locate);
  Registers remap(Operation *op, ArrayRef<int64_t> resultDims,
                  const Layout *work);
  Registers slice(vector::ExtractStridedSliceOp op, const Layout *work);
  Registers repeat(RepeatOp op, const Layout *work);
  Fragment getOperand(Value tile);
  WarpgroupOperand getWarpgroupOperand(Value operand, bool isUnsigned);
  Registers multiply(MmaOp op);
  void reduce(ReduceOp op);
  void allocate(memref::AllocOp op);

  gpu::LaunchOp launch;
  const Chip &chip;
  SmallVector<Operation *> originals;
  Thread thread;
  ImplicitLocOpBuilder &b;
  SharedMemory shared;
  Roles roles;
  std::map<const void *, Registers> registers;
  /// Of multi-buffers, their first slot.
  DenseMap<Value, SharedTile> sharedTiles;
  /// The last of `originals` that uses a shared tile.
  Operation *lastSharedUser = nullptr;
};
} // namespace

static int64_t countRegisters(const Layout *layout) {
  return layout ? layout->getNumRegisters() : 1;
}

const Registers &Distributor::get(Value value) {
  auto [entry, isNew] = registers.try_emplace(value.getAsOpaquePointer());
  if (isNew)
    entry->second = {thread.import(value)};
  return entry->second;
}

SmallVector<Value> Distributor::flatten(ValueRange values) {
  SmallVector<Value> flat;
  for (Value value : values)
    for (Value own : thread.toValues(get(value)))
      flat.push_back(getElementTypeOrSelf(value).isIndex()
                         ? thread.castInteger(own, thread.indexType)
                         : own);
  return flat;
}

void Distributor::defineAll(ValueRange values, ValueRange flat) {
  for (Value value : values) {
    ValueRange own = flat.take_front(countRegisters(getLayout(value)));
    flat = flat.drop_front(own.size());
    define(value, {own.begin(), own.end()});
  }
}

//===----------------------------------------------------------------------===//
// Ops that rearrange a thread's registers
//===----------------------------------------------------------------------===//

/// Each register of the result is one of `tile`, at the coordinates that
/// `locate` gives for its own.
Registers Distributor::pick(Value tile, const Layout *work,
                            function_ref<Coordinates(Coordinates)> locate) {
  const Layout *from = getLayout(tile);
  const Registers &source = get(tile);
  Registers result;
  for (int64_t reg = 0; reg < work->getNumRegisters(); ++reg)
    result.push_back(
        source[from->findRegister(locate(work->getCoordinates(reg)))]);
  return result;
}

Registers Distributor::remap(Operation *op, ArrayRef<int64_t> resultDims,
                             const Layout *work) {
  const Layout *from = getLayout(op->getOperand(0));
  return pick(op->getOperand(0), work, [&](const Coordinates &at) {
    Coordinates inSource;
    for (auto [size, dim] : llvm::zip_equal(from->shape.getSizes(), resultDims))
      inSource.push_back(size == 1 ? 0 : at[dim]);
    return inSource;
  });
}

Registers Distributor::slice(vector::ExtractStridedSliceOp op,
                             const Layout *work) {
  Coordinates origin;
  op.getOffsets(origin);
  return pick(op.getSource(), work, [&](Coordinates at) {
    for (auto [coordinate, start] : llvm::zip(at, origin))
      coordinate += start;
    return at;
  });
}

Registers Distributor::repeat(RepeatOp op, const Layout *work) {
  const Layout *coarse = getLayout(op.getTile());
  return pick(op.getTile(), work, [&](Coordinates at) {
    for (auto [coordinate, from, to] :
         llvm::zip_equal(at, coarse->getSizes(), work->getSizes()))
      coordinate /= to / from;
    return at;
  });
}

//===----------------------------------------------------------------------===//
// Ops on memory, and between threads
//===----------------------------------------------------------------------===//

/// A multi-buffer's swizzle suits `wgmma`, or else the layouts that it is
/// written from and read into.
void Distributor::allocate(memref::AllocOp op) {
  ArrayRef<int64_t> shape = op.getType().getShape();
  int64_t bytes = getStorageBytes(op.getType().getElementType());
  if (auto inner = op->getAttrOfType<IntegerAttr>(kInnerAttr)) {
    SharedLayout layout =
        SharedLayout::swizzled(shape.drop_front(), bytes, inner.getInt());
    sharedTiles[op] = {
        layout,
        shared.allocateFresh(shape[0] * layout.getBytes(), kSwizzleAlignment),
        inner.getInt()};
    return;
  }
  const Layout *written = nullptr;
  const Layout *read = nullptr;
  std::optional<unsigned> coalesced;
  for (Operation *slot : op->getUsers()) {
    for (Operation *user : slot->getUsers()) {
      if (auto copy = dyn_cast<CopyTileOp>(user)) {
        written = getLayout(copy.getPositions());
        coalesced = copy.getDim();
      } else if (auto write = dyn_cast<WriteSharedOp>(user)) {
        written = getLayout(write.getTile());
      } else {
        read = getLayout(user->getResult(0));
      }
      Operation *outermost =
          launch.getBody().front().findAncestorOpInBlock(*user);
      if (!lastSharedUser || lastSharedUser->isBeforeInBlock(outermost))
        lastSharedUser = outermost;
    }
  }
  sharedTiles[op] = shared.allocate(
      SharedLayout::choose(*written, read ? *read : *written, bytes, coalesced),
      shape[0]);
}

Fragment Distributor::getOperand(Value tile) {
  Fragment operand = getFragment(tile);
  computeInPairs(thread, chip, operand.values);
  return operand;
}

WarpgroupOperand Distributor::getWarpgroupOperand(Value operand,
                                                  bool isUnsigned) {
  Type type = getElementTypeOrSelf(operand);
  if (isTile(operand))
    return {type, isUnsigned, std::nullopt, getOperand(operand)};
  return {type, isUnsigned, sharedTiles.at(operand)};
}

Registers Distributor::multiply(MmaOp op) {
  SmallVector<Value> acc;
  if (op.getInstruction().isAsync) {
    WarpgroupOperand lhs =
        getWarpgroupOperand(op.getLhs(), op.getLhsUnsigned());
    WarpgroupOperand rhs =
        getWarpgroupOperand(op.getRhs(), op.getRhsUnsigned());
    if (op.getRhsTransposed())
      rhs.transpose();
    acc = startProducts(thread, shared, roles.getWarpgroup(), lhs, rhs,
                        getFragment(op.getAcc()));
  } else {
    Fragment lhs = getOperand(op.getLhs());
    Fragment rhs = getOperand(op.getRhs());
    acc = multiplyOnTensorCores(b, op, lhs, rhs, getFragment(op.getAcc()));
  }
  return {acc.begin(), acc.end()};
}

void Distributor::reduce(ReduceOp op) {
  const Layout &layout = *getLayout(op.getTiles().front());
  SmallVector<Tuple> tuples(layout.getNumRegisters());
  for (Value tile : op.getTiles())
    for (auto [tuple, value] : llvm::zip_equal(tuples, flatten(tile)))
      tuple.push_back(value);

  Block &body = op.getCombiner().front();
  auto combine = [&](const Tuple &lhs, const Tuple &rhs) {
    IRMapping mapping;
    mapping.map(body.getArguments(), llvm::concat<const Value>(lhs, rhs));
    auto map = [&](ValueRange values) {
      return llvm::map_to_vector<2>(
          values, [&](Value value) { return mapping.lookup(value); });
    };
    for (Operation &inner : body.without_terminator()) {
      if (auto constant = inner.getResult(0).getDefiningOp<arith::ConstantOp>())
        mapping.map(constant, thread.toValue(
                                  createConstant(thread, constant.getValue())));
      else
        mapping.map(inner.getResult(0),
                    cloneScalar(thread, &inner, map(inner.getOperands())));
    }
    return map(body.getTerminator()->getOperands());
  };
  tuples = reduceTiles(thread, shared, layout, std::move(tuples), op.getDims(),
                       combine);
  for (OpResult result : op.getResults())
    defineAll(result, llvm::map_to_vector(tuples, [&](const Tuple &tuple) {
                return tuple[result.getResultNumber()];
              }));
}

FailureOr<Registers> Distributor::compute(Operation *op, const Layout *work) {
  if (std::optional<Coordinates> dims = getResultDims(op))
    return remap(op, *dims, work);
  Type type = getElementTypeOrSelf(op->getResult(0));
  if (type.isIndex())
    type = b.getI64Type();
  auto splat = [&](const Element &element) {
    return Registers(countRegisters(work), element);
  };
  auto unsupported = [](Operation *op) {
    return op->emitOpError("cannot be distributed to threads");
  };

  return TypeSwitch<Operation *, FailureOr<Registers>>(op)
      .Case([&](arith::ConstantOp constant) -> FailureOr<Registers> {
        if (auto elements = dyn_cast<SplatElementsAttr>(constant.getValue()))
          return splat(
              createConstant(thread, elements.getSplatValue<TypedAttr>()));
        if (work)
          return unsupported(op);
        return splat(createConstant(thread, constant.getValue()));
      })
      .Case([&](ConvertLayoutOp conversion) {
        return shared.convert(get(conversion.getTile()),
                              conversion.getFrom().getValue(), *work);
      })
      .Case([&](vector::BitCastOp cast) {
        return reinterpretBits(thread, getFragment(cast.getSource()), *work,
                               type);
      })
      .Case([&](ub::PoisonOp) {
        return splat(Value(ub::PoisonOp::create(b, type)));
      })
      .Case([&](vector::BroadcastOp broadcast) {
        return splat(get(broadcast.getSource()).front());
      })
      .Case([&](gpu::BlockIdOp) {
        int64_t blocks =
            getConstantIntValue(launch.getGridSizeX()).value_or(INT32_MAX);
        return splat(thread.addLeaf(b.clone(*op)->getResult(0),
                                    {0, std::max<int64_t>(blocks - 1, 0)}));
      })
      .Case([&](vector::StepOp) {
        Registers steps;
        Poly own = thread.getCoordinate(*work, 0);
        for (int64_t reg = 0; reg < work->getNumRegisters(); ++reg)
          steps.emplace_back(own + work->getCoordinates(reg)[0]);
        return steps;
      })
      .Case([&](vector::GatherOp gather) {
        bool isReadOnly =
            llvm::none_of(gather.getBase().getUsers(),
                          llvm::IsaPred<vector::ScatterOp, WriteBoxOp>);
        return GlobalAccess(thread, gather.getBase(),
                            getPosition(gather.getOffsets().front()),
                            get(gather.getIndices()), get(gather.getMask()))
            .load(get(gather.getPassThru()), isReadOnly);
      })
      .Case([&](vector::TransferReadOp read) {
        Coordinates origin;
        for (Value start : read.getIndices())
          origin.push_back(getPosition(start).getConstant());
        return shared.read(sharedTiles.at(read.getBase()), *work, origin, type);
      })
      .Case([&](vector::ContractionOp product) {
        Fragment lhs = getFragment(product.getLhs());
        Fragment rhs = getFragment(product.getRhs());
        SmallVector<Value> acc =
            multiplyWithFMAs(b, lhs, rhs, getFragment(product.getAcc()));
        return Registers(acc.begin(), acc.end());
      })
      .Case([&](RepeatOp repeated) { return repeat(repeated, work); })
      .Case([&](vector::ExtractOp element) {
        return splat(get(element.getSource()).front());
      })
      .Case([&](MmaOp product) { return multiply(product); })
      .Case(
          [&](vector::ExtractStridedSliceOp part) { return slice(part, work); })
      .Default([&](Operation *) -> FailureOr<Registers> {
        if (!op->hasTrait<OpTrait::Elementwise>())
          return unsupported(op);
        return applyElementwise(
            thread, op,
            llvm::map_to_vector(op->getOperands(),
                                [&](Value operand) { return &get(operand); }),
            countRegisters(work));
      });
}

void Distributor::rewriteSink(Operation *op) {
  if (auto scatter = dyn_cast<vector::ScatterOp>(op)) {
    Value tile = scatter.getValueToStore();
    GlobalAccess(thread, scatter.getBase(),
                 getPosition(scatter.getOffsets().front()),
                 get(scatter.getIndices()), get(scatter.getMask()))
        .store(get(tile), thread.isFirstCopy(*getLayout(tile)));
  } else if (auto ahead = dyn_cast<PrefetchOp>(op)) {
    GlobalAccess(thread, ahead.getSource(), 0, get(ahead.getPositions()),
                 get(ahead.getMask()))
        .prefetch(thread.isFirstCopy(*getLayout(ahead.getPositions())));
  } else if (auto write = dyn_cast<WriteSharedOp>(op)) {
    Fragment tile = getFragment(write.getTile());
    shared.write(sharedTiles.at(write.getDest()), *tile.layout, tile.values);
  } else if (auto box = dyn_cast<WriteBoxOp>(op)) {
    Fragment tile = getFragment(box.getTile());
    roles.writeBox(box, *tile.layout, tile.values,
                   getPositions(box.getOrigin()));
  } else if (auto copy = dyn_cast<CopyTileOp>(op)) {
    const Layout &layout = *getLayout(copy.getPositions());
    GlobalAccess source(thread, copy.getSource(), 0, get(copy.getPositions()),
                        get(copy.getMask()));
    const SharedTile &tile = sharedTiles.at(copy.getDest());
    if (!shared.copyAsync(source, tile, layout)) {
      Type type = getElementTypeOrSelf(copy.getSource());
      Registers zeros(layout.getNumRegisters(),
                      Value(arith::ConstantOp::create(b, b.getZeroAttr(type))));
      shared.write(tile, layout,
                   thread.toValues(source.load(zeros, /*isReadOnly=*/true)));
    }
  } else {
    auto assertion = cast<AssertOp>(op);
    Predicate all;
    for (const Element &holds : get(assertion.getCondition()))
      all.intersect(Thread::toPredicate(holds));
    cf::AssertOp::create(b, thread.toValue(all), assertion.getMessage())
        ->setAttr(kGoesOnAttr, b.getUnitAttr());
  }
}

LogicalResult Distributor::rewriteBody(Block &block) {
  for (Operation &op : block) {
    if (isa<scf::YieldOp>(op))
      scf::YieldOp::create(b, flatten(op.getOperands()));
    else if (failed(rewrite(&op)))
      return failure();
  }
  return success();
}

LogicalResult Distributor::rewriteLoop(scf::ForOp loop) {
  Poly first = getPosition(loop.getLowerBound());
  Poly end = getPosition(loop.getUpperBound());
  SmallVector<Value> bounds =
      thread.toValues({first, end, getPosition(loop.getStep())});
  auto copy = scf::ForOp::create(
      b, bounds[0], bounds[1], bounds[2], flatten(loop.getInitArgs()),
      [](OpBuilder &, Location, Value, ValueRange) {});
  LogicalResult status = success();
  thread.inRegion(copy.getBody(), /*isLoop=*/true, [&] {
    Interval range{thread.space.getRange(first).low,
                   thread.space.getRange(end - 1).high};
    range.high = std::max(range.low, range.high);
    define(loop.getInductionVar(),
           {thread.addLeaf(copy.getInductionVar(), range)});
    defineAll(loop.getRegionIterArgs(), copy.getRegionIterArgs());
    status = rewriteBody(*loop.getBody());
  });
  defineAll(loop.getResults(), copy.getResults());
  return status;
}

/// A scalar is the same in every thread, so all of them take one side, and may
/// meet at barriers there.
LogicalResult Distributor::rewriteBranch(scf::IfOp branch) {
  SmallVector<Type> types;
  for (Value result : branch.getResults()) {
    Type type = getElementTypeOrSelf(result);
    types.append(countRegisters(getLayout(result)),
                 type.isIndex() ? thread.indexType : type);
  }
  auto copy = scf::IfOp::create(
      b, types, thread.toValue(get(branch.getCondition()).front()),
      /*addThenBlock=*/true, /*addElseBlock=*/branch.elseBlock() != nullptr);
  LogicalResult status = success();
  for (auto [own, original] :
       llvm::zip_equal(copy->getRegions(), branch->getRegions()))
    if (!original.empty() && succeeded(status))
      thread.inRegion(&own.front(), /*isLoop=*/false,
                      [&] { status = rewriteBody(original.front()); });
  defineAll(branch.getResults(), copy.getResults());
  return status;
}

std::optional<LogicalResult> Distributor::rewriteRoles(Operation *op) {
  LogicalResult status = success();
  auto rewriteRole = [&](Block &role) {
    if (succeeded(status))
      status = rewriteBody(role);
  };
  if (auto queue = dyn_cast<QueueOp>(op))
    roles.addQueue(queue);
  else if (auto specialize = dyn_cast<SpecializeOp>(op))
    roles.split(specialize, rewriteRole);
  else if (auto acquire = dyn_cast<AcquireOp>(op))
    define(acquire, {roles.acquire(acquire.getQueue())});
  else if (auto commit = dyn_cast<CommitOp>(op))
    roles.commit(commit.getQueue(), getPosition(commit.getSlot()));
  else if (auto await = dyn_cast<AwaitOp>(op))
    define(await, {roles.await(await.getQueue())});
  else if (auto release = dyn_cast<ReleaseOp>(op))
    roles.release(release.getQueue(), getPosition(release.getSlot()));
  else if (auto copy = dyn_cast<CopyBoxOp>(op))
    roles.copyBox(copy, sharedTiles.at(copy.getDest()),
                  getPosition(copy.getSlot()), getPositions(copy.getOrigin()),
                  getPositions(copy.getTaps()));
  else if (auto skip = dyn_cast<SkipOp>(op))
    roles.skip(skip.getQueue());
  else if (auto take = dyn_cast<TakeTurnOp>(op))
    roles.takeTurn(take, take.getCondition()
                             ? flatten(take.getCondition()).front()
                             : Value());
  else if (auto pass = dyn_cast<PassTurnOp>(op))
    roles.passTurn(pass);
  else
    return std::nullopt;
  return status;
}

/// Whether an earlier wait has left products running, and none has started
/// since.
static bool followsWork(WaitOp wait) {
  Operation *op = wait->getPrevNode();
  while (op && !isa<WaitOp, MmaOp>(op))
    op = op->getPrevNode();
  auto earlier = dyn_cast_if_present<WaitOp>(op);
  return earlier && earlier.getPending() > wait.getPending();
}

LogicalResult Distributor::rewrite(Operation *op) {
  b.setLoc(op->getLoc());
  if (std::optional<LogicalResult> status = rewriteRoles(op))
    return *status;
  if (auto loop = dyn_cast<scf::ForOp>(op))
    return rewriteLoop(loop);
  if (auto branch = dyn_cast<scf::IfOp>(op))
    return rewriteBranch(branch);

  if (auto alloc = dyn_cast<memref::AllocOp>(op)) {
    allocate(alloc);
  } else if (auto slot = dyn_cast<SlotOp>(op)) {
    SharedTile tile = SharedMemory::getSlot(sharedTiles.at(slot.getBuffers()),
                                            getPosition(slot.getNumber()));
    sharedTiles[slot] = tile;
  } else if (isa<gpu::BarrierOp>(op)) {
    thread.synchronize();
  } else if (isa<NVVM::CpAsyncCommitGroupOp, NVVM::CpAsyncWaitGroupOp>(op)) {
    b.clone(*op);
  } else if (auto wait = dyn_cast<WaitOp>(op)) {
    defineAll(wait.getResults(), waitForProducts(b, flatten(wait.getTiles()),
                                                 wait.getPendingAttr().getInt(),
                                                 followsWork(wait)));
  } else if (auto reduction = dyn_cast<ReduceOp>(op)) {
    reduce(reduction);
  } else if (auto sum = dyn_cast<SumPartsOp>(op)) {
    defineAll(
        sum.getSums(),
        sumParts(
            thread, shared,
            llvm::map_to_vector(sum.getTiles(),
                                [&](Value tile) { return getFragment(tile); }),
            *getLayout(sum.getSums().front()), getPosition(sum.getShare()),
            getSchedule(launch).getParts()));
  } else if (isa<vector::ScatterOp, WriteSharedOp, WriteBoxOp, CopyTileOp,
                 PrefetchOp, AssertOp>(op)) {
    rewriteSink(op);
  } else if (op->getNumResults() != 1) {
    return op->emitOpError("cannot be distributed to threads");
  } else {
    const Layout *work = getLayout(op->getResult(0));
    // Its clones are scalar.
    Attribute layout = op->removeDiscardableAttr(kLayoutAttr);
    FailureOr<Registers> result = compute(op, work);
    if (layout)
      op->setDiscardableAttr(kLayoutAttr, layout);
    if (failed(result))
      return failure();
    define(op->getResult(0), std::move(*result));
  }
  return success();
}

LogicalResult Distributor::run() {
  // Roles set up their queues first, and then wait.
  auto firstAccess = llvm::find_if(originals, [](Operation *op) {
    return !isMemoryEffectFree(op) && !isa<memref::AllocOp, QueueOp>(op);
  });
  // One that never waited could end before the launch before it.
  if (getSchedule(launch).getEarly() && chip.startsEarly() &&
      firstAccess != originals.end())
    launch->setAttr(kEarlyAttr, b.getUnitAttr());
  for (Operation *op : originals) {
    if (firstAccess != originals.end() && op == *firstAccess &&
        !isa<SpecializeOp>(op))
      thread.awaitEarlierLaunch();
    if (failed(rewrite(op)))
      return failure();
    if (op == lastSharedUser)
      shared.releaseAll();
  }
  for (Operation *op : llvm::reverse(originals))
    op->erase();
  eraseDeadOps(launch);

  if (shared.getSize() > chip.sharedBytes)
    return launch.emitError() << "the kernel needs " << shared.getSize()
                              << " bytes of shared memory, and " << chip.name
                              << " has " << chip.sharedBytes;
  b.setInsertionPoint(launch);
  launch.getDynamicSharedMemorySizeMutable().assign(
      arith::ConstantIntOp::create(b, shared.getSize(), 32));
  return success();
}

LogicalResult raddle::distributeTiles(gpu::LaunchOp launch, const Chip &chip) {
  if (failed(checkTiles(launch, chip)))
    return failure();
  return Distributor(launch, chip).run();
}
