#include "Distributor.h"

#include "Collectives.h"
#include "LayoutAssignment.h"
#include "Roles.h"
#include "Warpgroups.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/UB/IR/UBOps.h"
#include "mlir/IR/Iterators.h"
#include "mlir/Transforms/RegionUtils.h"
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
        layouts(launch), thread(launch, getSchedule(launch).getIndexBits()),
        b(thread.b), shared(thread),
        roles(thread, shared, getSchedule(launch)) {}
  LogicalResult run();

private:
  /// Converts a tile at its first use in another layout than its anchor layout.
  /// A scalar has no layout, and one register.
  const Registers &get(Value value, const Layout *layout = nullptr);
  const Registers &get(OpOperand &use, const Layout *work);
  Fragment getFragment(OpOperand &use, const Layout *work);
  Poly getPosition(Value scalar) {
    return thread.toPosition(get(scalar).front());
  }
  Index getPositions(ValueRange scalars) {
    return llvm::map_to_vector<4>(
        scalars, [&](Value scalar) { return getPosition(scalar); });
  }
  void define(Value value, const Layout *layout, Registers elements);

  LogicalResult rewrite(Operation *op);
  LogicalResult rewriteLoop(scf::ForOp loop);
  /// Gives nothing for an op that is not about a block's roles.
  std::optional<LogicalResult> rewriteRoles(Operation *op);
  void rewriteSink(Operation *op, const Layout *work);
  FailureOr<Registers> compute(Operation *op, const Layout *work);
  Registers remap(Operation *op, ArrayRef<int64_t> resultDims,
                  const Layout *work);
  Registers applyElementwise(Operation *op, const Layout *work);
  std::optional<Element> applySymbolically(Operation *op,
                                           ArrayRef<Element> operands);
  Registers selectAtEdges(arith::SelectOp op, const Layout *work);
  Registers slice(vector::ExtractStridedSliceOp op, const Layout *work);
  WarpgroupOperand getWarpgroupOperand(OpOperand &use, const Layout *work);
  Element getConstant(TypedAttr value);
  Registers contract(vector::ContractionOp op, const Layout *work);
  void allocate(memref::AllocOp op);
  SharedTile getSlot(Value buffer, Value slot) {
    return SharedMemory::getSlot(sharedTiles.at(buffer), getPosition(slot));
  }

  gpu::LaunchOp launch;
  const Chip &chip;
  SmallVector<Operation *> originals;
  LayoutAssignment layouts;
  Thread thread;
  ImplicitLocOpBuilder &b;
  SharedMemory shared;
  Roles roles;
  std::map<std::pair<const void *, const Layout *>, Registers> registers;
  DenseMap<Value, SharedTile> sharedTiles;
  /// The last of `originals` that uses a shared tile.
  Operation *lastSharedUser = nullptr;
};
} // namespace

static int64_t countRegisters(const Layout *layout) {
  return layout ? layout->getNumRegisters() : 1;
}

const Registers &Distributor::get(Value value, const Layout *layout) {
  auto [entry, isNew] =
      registers.try_emplace({value.getAsOpaquePointer(), layout});
  if (isNew && layout) {
    const Layout *anchored = layouts.getAnchor(value);
    entry->second = shared.convert(get(value, anchored), *anchored, *layout);
  } else if (isNew) {
    entry->second = {thread.import(value)};
  }
  return entry->second;
}

const Registers &Distributor::get(OpOperand &use, const Layout *work) {
  if (!isa<VectorType>(use.get().getType()))
    return get(use.get());
  auto [tile, layout] = layouts.getSource(use, work);
  return get(tile, layout);
}

Fragment Distributor::getFragment(OpOperand &use, const Layout *work) {
  return {layouts.getSource(use, work).second, thread.toValues(get(use, work))};
}

void Distributor::define(Value value, const Layout *layout,
                         Registers elements) {

  registers[{value.getAsOpaquePointer(), layout}] = std::move(elements);
}

//===----------------------------------------------------------------------===//
// Ops that stay within a thread
//===----------------------------------------------------------------------===//

Element Distributor::getConstant(TypedAttr value) {
  if (value.getType().isIndex())
    return Poly(cast<IntegerAttr>(value).getInt());
  if (!value.getType().isInteger(1))
    return Value(arith::ConstantOp::create(b, value));
  Predicate flag;
  flag.bounds.requireNonNegative(
      cast<IntegerAttr>(value).getValue().isZero() ? -1 : 0, thread.space);
  return flag;
}

Registers Distributor::remap(Operation *op, ArrayRef<int64_t> resultDims,
                             const Layout *work) {
  const Layout *from = layouts.getSource(op->getOpOperand(0), work).second;
  const Registers &source = get(op->getOpOperand(0), work);
  Registers result;
  for (int64_t reg = 0; reg < work->getNumRegisters(); ++reg) {
    Coordinates at = work->getCoordinates(reg);
    Coordinates inSource;
    for (auto [size, dim] : llvm::zip_equal(from->shape.getSizes(), resultDims))
      inSource.push_back(size == 1 ? 0 : at[dim]);
    result.push_back(source[from->findRegister(inSource)]);
  }
  return result;
}

std::optional<Element>
Distributor::applySymbolically(Operation *op, ArrayRef<Element> operands) {
  Type type = getElementTypeOrSelf(op->getResult(0));
  if (isa<arith::IndexCastOp>(op)) {
    if (type.isIndex())
      return operands[0];
    return thread.castInteger(thread.toValue(operands[0]), type);
  }
  if (isa<arith::AndIOp>(op) && type.isInteger(1) &&
      llvm::any_of(operands, [](const Element &x) {
        return std::holds_alternative<Predicate>(x);
      })) {
    Predicate both = Thread::toPredicate(operands[0]);
    both.intersect(Thread::toPredicate(operands[1]));
    return both;
  }
  if (isa<arith::SelectOp>(op)) {
    Predicate condition = Thread::toPredicate(operands[0]);
    if (condition.isAlways() || condition.bounds.isNever())
      return operands[condition.isAlways() ? 1 : 2];
  }
  if (operands.size() != 2 ||
      !getElementTypeOrSelf(op->getOperand(0)).isIndex())
    return std::nullopt;

  Poly lhs = thread.toPosition(operands[0]);
  Poly rhs = thread.toPosition(operands[1]);
  auto holds = [&](const Poly &nonNegative) {
    Predicate predicate;
    predicate.bounds.requireNonNegative(nonNegative, thread.space);
    return predicate;
  };
  return TypeSwitch<Operation *, std::optional<Element>>(op)
      .Case([&](arith::AddIOp) { return lhs + rhs; })
      .Case([&](arith::SubIOp) { return lhs - rhs; })
      .Case([&](arith::MulIOp) { return lhs * rhs; })
      .Case<arith::DivUIOp, arith::FloorDivSIOp>(
          [&](auto) { return thread.space.floorDiv(lhs, rhs); })
      .Case([&](arith::CmpIOp compare) -> std::optional<Element> {
        switch (compare.getPredicate()) {
        case arith::CmpIPredicate::slt:
          return holds(rhs - 1 - lhs);
        case arith::CmpIPredicate::sle:
          return holds(rhs - lhs);
        case arith::CmpIPredicate::sgt:
          return holds(lhs - 1 - rhs);
        case arith::CmpIPredicate::sge:
          return holds(lhs - rhs);
        default:
          return std::nullopt;
        }
      })
      .Default(std::nullopt);
}

Registers Distributor::applyElementwise(Operation *op, const Layout *work) {
  Type type = getElementTypeOrSelf(op->getResult(0));
  SmallVector<const Registers *> sources;
  for (OpOperand &use : op->getOpOperands())
    sources.push_back(&get(use, work));

  Registers result;
  // Broadcast operands make many registers ask the same question.
  std::map<SmallVector<const void *>, Element> answers;
  for (int64_t reg = 0; reg < countRegisters(work); ++reg) {
    SmallVector<Element, 3> operands;
    for (const Registers *source : sources)
      operands.push_back((*source)[source->size() == 1 ? 0 : reg]);
    if (std::optional<Element> symbolic = applySymbolically(op, operands)) {
      result.push_back(std::move(*symbolic));
      continue;
    }
    SmallVector<Value> values = thread.toValues(operands);
    auto [answer, isNew] = answers.try_emplace(
        llvm::map_to_vector(values, [](Value value) -> const void * {
          return value.getAsOpaquePointer();
        }));
    if (isNew) {
      Operation *copy = b.clone(*op);
      copy->setOperands(values);
      Value value = copy->getResult(0);
      value.setType(type.isIndex() ? thread.indexType : type);
      answer->second = value;
      if (type.isIndex())
        answer->second =
            thread.addLeaf(value, isa<arith::RemUIOp, arith::MinUIOp>(op) ||
                                          isNonNegative(op->getResult(0))
                                      ? Interval::nonNegative()
                                      : Interval());
    }
    result.push_back(answer->second);
  }
  return result;
}

/// Most tiles of a loop lie inside a mask's bounds, and skip its selects.
Registers Distributor::selectAtEdges(arith::SelectOp op, const Layout *work) {
  constexpr int64_t kWorthABranch = 16;
  const Registers &conditions = get(op.getConditionMutable(), work);
  Predicate all;
  for (const Element &condition : conditions)
    all.intersect(Thread::toPredicate(condition));
  if (!thread.isInLoop() || countRegisters(work) < kWorthABranch ||
      !all.flags.empty() || all.isAlways() || all.bounds.isNever() ||
      !isa<FloatType>(getElementTypeOrSelf(op.getType())) ||
      !getSchedule(launch).isAttention())
    return applyElementwise(op, work);

  SmallVector<Value> inside = thread.toValues(get(op.getTrueValue(), work));
  get(op.getFalseValue(), work);
  auto branch = scf::IfOp::create(b, ValueRange(inside).getTypes(),
                                  thread.toValue(all), /*withElseRegion=*/true);
  thread.inRegion(branch.thenBlock(), /*isLoop=*/false,
                  [&] { scf::YieldOp::create(b, inside); });
  thread.inRegion(branch.elseBlock(), /*isLoop=*/false, [&] {
    scf::YieldOp::create(b, thread.toValues(applyElementwise(op, work)));
  });
  return {branch.result_begin(), branch.result_end()};
}

Registers Distributor::slice(vector::ExtractStridedSliceOp op,
                             const Layout *work) {
  const Layout *whole = layouts.getSource(op->getOpOperand(0), work).second;
  const Registers &source = get(op->getOpOperand(0), work);
  Coordinates origin;
  op.getOffsets(origin);
  Registers result;
  for (int64_t reg = 0; reg < work->getNumRegisters(); ++reg) {
    Coordinates at = work->getCoordinates(reg);
    for (auto [coordinate, start] : llvm::zip(at, origin))
      coordinate += start;
    result.push_back(source[whole->findRegister(at)]);
  }
  return result;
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
        layout, shared.allocateFresh(shape[0] * layout.getBytes(), 1024)};
    return;
  }
  const Layout *written = nullptr;
  const Layout *read = nullptr;
  std::optional<unsigned> coalesced;
  for (Operation *user : op->getUsers()) {
    for (const Layout *layout : layouts.getWorkLayouts(user))
      (isa<vector::TransferReadOp>(user) ? read : written) = layout;
    if (auto copy = dyn_cast<CopyTileOp>(user))
      coalesced = copy.getPositions().getDefiningOp<AnchorOp>().getDim();
    Operation *outermost =
        launch.getBody().front().findAncestorOpInBlock(*user);
    if (!lastSharedUser || lastSharedUser->isBeforeInBlock(outermost))
      lastSharedUser = outermost;
  }
  sharedTiles[op] = shared.allocate(
      SharedLayout::choose(*written, read ? *read : *written, bytes, coalesced),
      shape[0]);
}

WarpgroupOperand Distributor::getWarpgroupOperand(OpOperand &use,
                                                  const Layout *work) {
  Value narrow = getNarrowOperand(use.get());
  WarpgroupOperand operand{
      getElementTypeOrSelf(narrow),
      isa_and_present<arith::ExtUIOp>(use.get().getDefiningOp()), std::nullopt};
  if (auto read = narrow.getDefiningOp<vector::TransferReadOp>()) {
    operand.tile = getSlot(read.getBase(), read.getIndices().front());
    operand.inner = read.getBase()
                        .getDefiningOp()
                        ->getAttrOfType<IntegerAttr>(kInnerAttr)
                        .getInt();
  } else {
    operand.fragment = getFragment(use, work);
  }
  return operand;
}

Registers Distributor::contract(vector::ContractionOp op, const Layout *work) {
  if (getSchedule(launch).getRoute() == Route::WGMMA) {
    WarpgroupOperand lhs = getWarpgroupOperand(op.getLhsMutable(), work);
    WarpgroupOperand rhs = getWarpgroupOperand(op.getRhsMutable(), work);
    SmallVector<Value> accs =
        startProducts(thread, shared, roles.getWarpgroup(), lhs, rhs,
                      getFragment(op.getAccMutable(), work));
    return {accs.begin(), accs.end()};
  }
  Fragment lhs = getFragment(op.getLhsMutable(), work);
  Fragment rhs = getFragment(op.getRhsMutable(), work);
  Fragment acc = getFragment(op.getAccMutable(), work);
  std::array isUnsigned = {
      isa_and_present<arith::ExtUIOp>(op.getLhs().getDefiningOp()),
      isa_and_present<arith::ExtUIOp>(op.getRhs().getDefiningOp())};
  SmallVector<Value> result =
      getSchedule(launch).getRoute() == Route::MMA
          ? multiplyOnTensorCores(b, lhs, rhs, acc, isUnsigned, chip)
          : multiplyWithFMAs(b, lhs, rhs, acc);
  return {result.begin(), result.end()};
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
          return splat(getConstant(elements.getSplatValue<TypedAttr>()));
        if (work)
          return unsupported(op);
        return splat(getConstant(constant.getValue()));
      })
      .Case([&](AnchorOp anchor) { return get(anchor.getTile(), work); })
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
                            get(gather.getIndices(), work),
                            get(gather.getMask(), work))
            .load(get(gather.getPassThru(), work), isReadOnly);
      })
      .Case([&](vector::TransferReadOp read) {
        Coordinates origin;
        for (Value start : read.getIndices().drop_front())
          origin.push_back(getPosition(start).getConstant());
        return shared.read(getSlot(read.getBase(), read.getIndices().front()),
                           *work, origin, type);
      })
      .Case([&](vector::MultiDimReductionOp reduction) {
        SmallVector<Value> folded = reduceTile(
            thread, shared, getFragment(reduction.getSourceMutable(), work),
            reduction.getReductionDims(), reduction.getKind());
        Registers result;
        for (auto [value, start] :
             llvm::zip_equal(folded, get(reduction.getAcc(), work)))
          result.emplace_back(
              vector::makeArithReduction(b, b.getLoc(), reduction.getKind(),
                                         value, thread.toValue(start)));
        return result;
      })
      .Case([&](vector::ContractionOp contraction) {
        return contract(contraction, work);
      })
      .Case([&](WaitOp wait) {
        SmallVector<Value> accs =
            waitForProducts(b, thread.toValues(get(wait.getTile(), work)),
                            wait.getPendingAttr().getInt());
        return Registers(accs.begin(), accs.end());
      })
      .Case(
          [&](vector::ExtractStridedSliceOp part) { return slice(part, work); })
      .Case([&](arith::SelectOp select) { return selectAtEdges(select, work); })
      .Default([&](Operation *) -> FailureOr<Registers> {
        if (!op->hasTrait<OpTrait::Elementwise>())
          return unsupported(op);
        return applyElementwise(op, work);
      });
}

void Distributor::rewriteSink(Operation *op, const Layout *work) {
  if (auto scatter = dyn_cast<vector::ScatterOp>(op)) {
    GlobalAccess(thread, scatter.getBase(),
                 getPosition(scatter.getOffsets().front()),
                 get(scatter.getIndices(), work), get(scatter.getMask(), work))
        .store(get(scatter.getValueToStore(), work), thread.isFirstCopy(*work));
  } else if (auto write = dyn_cast<vector::TransferWriteOp>(op)) {
    shared.write(getSlot(write.getBase(), write.getIndices().front()), *work,
                 thread.toValues(get(write.getVector(), work)));
  } else if (auto box = dyn_cast<WriteBoxOp>(op)) {
    roles.writeBox(box, *work, thread.toValues(get(box.getTile(), work)),
                   getPositions(box.getOrigin()));
  } else if (auto copy = dyn_cast<CopyTileOp>(op)) {
    GlobalAccess source(thread, copy.getSource(), 0,
                        get(copy.getPositions(), work),
                        get(copy.getMask(), work));
    SharedTile tile = getSlot(copy.getDest(), copy.getSlot());
    if (!shared.copyAsync(source, tile, *work)) {
      Type type = getElementTypeOrSelf(copy.getSource());
      Registers zeros(work->getNumRegisters(),
                      Value(arith::ConstantOp::create(b, b.getZeroAttr(type))));
      shared.write(tile, *work,
                   thread.toValues(source.load(zeros, /*isReadOnly=*/true)));
    }
  } else {
    auto assertion = cast<AssertOp>(op);
    Predicate all;
    for (const Element &holds : get(assertion.getCondition(), work))
      all.intersect(Thread::toPredicate(holds));
    cf::AssertOp::create(b, thread.toValue(all), assertion.getMessage())
        ->setAttr(kGoesOnAttr, b.getUnitAttr());
  }
}

LogicalResult Distributor::rewriteLoop(scf::ForOp loop) {
  auto flatten = [&](ValueRange tiles) {
    SmallVector<Value> values;
    for (auto [tile, result] : llvm::zip_equal(tiles, loop.getResults()))
      values.append(thread.toValues(get(tile, layouts.getAnchor(result))));
    return values;
  };
  auto defineAll = [&](ValueRange tiles, ValueRange values) {
    for (Value tile : tiles) {
      const Layout *anchored = layouts.getAnchor(tile);
      ValueRange own = values.take_front(countRegisters(anchored));
      values = values.drop_front(own.size());
      define(tile, anchored, {own.begin(), own.end()});
    }
  };

  // What comes from outside is converted once, not in each iteration.
  visitUsedValuesDefinedAbove(
      loop.getRegion(), loop.getRegion(), [&](OpOperand *use) {
        for (const Layout *layout : layouts.getDemands(use->get()))
          get(use->get(), layout);
      });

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
    define(loop.getInductionVar(), nullptr,
           {thread.addLeaf(copy.getInductionVar(), range)});
    defineAll(loop.getRegionIterArgs(), copy.getRegionIterArgs());
    for (Operation &op : loop.getBody()->without_terminator())
      if (status = rewrite(&op); failed(status))
        return;
    scf::YieldOp::create(b, flatten(loop.getYieldedValues()));
  });
  defineAll(loop.getResults(), copy.getResults());
  return status;
}

std::optional<LogicalResult> Distributor::rewriteRoles(Operation *op) {
  LogicalResult status = success();
  auto rewriteRole = [&](Block &role) {
    for (Operation &inner : role)
      if (succeeded(status))
        status = rewrite(&inner);
  };
  if (auto queue = dyn_cast<QueueOp>(op))
    roles.addQueue(queue);
  else if (auto specialize = dyn_cast<SpecializeOp>(op))
    roles.split(specialize, rewriteRole);
  else if (auto acquire = dyn_cast<AcquireOp>(op))
    define(acquire, nullptr, {roles.acquire(acquire.getQueue())});
  else if (auto commit = dyn_cast<CommitOp>(op))
    roles.commit(commit.getQueue());
  else if (auto await = dyn_cast<AwaitOp>(op))
    define(await, nullptr, {roles.await(await.getQueue())});
  else if (auto release = dyn_cast<ReleaseOp>(op))
    roles.release(release.getQueue(), release.getOlder());
  else if (auto copy = dyn_cast<CopyBoxOp>(op))
    roles.copyBox(copy, getSlot(copy.getDest(), copy.getSlot()),
                  getPosition(copy.getSlot()), getPositions(copy.getOrigin()));
  else
    return std::nullopt;
  return status;
}

LogicalResult Distributor::rewrite(Operation *op) {
  b.setLoc(op->getLoc());
  if (std::optional<LogicalResult> status = rewriteRoles(op))
    return *status;
  if (auto loop = dyn_cast<scf::ForOp>(op))
    return rewriteLoop(loop);
  if (auto alloc = dyn_cast<memref::AllocOp>(op)) {
    allocate(alloc);
    return success();
  }
  if (isa<gpu::BarrierOp, NVVM::CpAsyncCommitGroupOp, NVVM::CpAsyncWaitGroupOp>(
          op)) {
    b.clone(*op);

    return success();
  }

  SmallVector<const Layout *, 2> works = layouts.getWorkLayouts(op);
  if (op->getNumResults() == 0 && !works.empty()) {
    rewriteSink(op, works.front());
    return success();
  }
  if (op->getNumResults() != 1)
    return op->emitOpError("cannot be distributed to threads");
  if (!isa<VectorType>(op->getResult(0).getType()))
    works = {nullptr};
  for (const Layout *work : works) {
    FailureOr<Registers> result = compute(op, work);
    if (failed(result))
      return failure();
    define(op->getResult(0), work, std::move(*result));
  }
  return success();
}

LogicalResult Distributor::run() {
  for (Operation *op : originals) {
    if (failed(rewrite(op)))
      return failure();
    if (op == lastSharedUser)
      shared.releaseAll();
  }
  for (Operation *op : llvm::reverse(originals))
    op->erase();
  launch.getBody().walk<WalkOrder::PostOrder, ReverseIterator>(
      [](Operation *op) {
        if (op->getNumRegions() == 0 && isOpTriviallyDead(op))
          op->erase();
      });

  if (shared.getSize() > chip.sharedBytes)
    return launch.emitError() << "the kernel needs " << shared.getSize()
                              << " bytes of shared memory, and " << chip.name
                              << " has " << chip.sharedBytes;
  b.setInsertionPoint(launch);
  launch.getDynamicSharedMemorySizeMutable().assign(
      arith::ConstantIntOp::create(b, shared.getSize(), 32));
  launch->removeAttr(kCoalescedAttr);
  return success();
}

LogicalResult raddle::distributeTiles(gpu::LaunchOp launch, const Chip &chip) {
  return Distributor(launch, chip).run();
}
