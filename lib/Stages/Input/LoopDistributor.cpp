#include "LoopDistributor.h"

#include "Generics.h"
#include "mlir/Dialect/Linalg/Transforms/Transforms.h"
#include "raddle/Core/Builder/Checks.h"
#include "raddle/Core/Formula/LoopNest.h"

using namespace mlir;
using namespace mlir::raddle;

LoopDistributor::LoopDistributor(ScalarNest &nest)
    : nest(nest), positions(nest.positions), host(nest.source),
      contents(nest.arrays.size()) {
  for (const Access &access : nest.accesses)
    accessOf[access.op] = &access;
  for (const Recurrence &recurrence : nest.recurrences)
    recurrenceOf[recurrence.previous] = recurrenceOf[recurrence.next] =
        &recurrence;
  Positions::Counters zeros;
  for (auto [number, axis] : llvm::enumerate(nest.axes)) {
    Value count = positions.emit(host, axis.span);
    if (!positions.isNonNegative(axis.span)) {
      Num first = host.of(positions.emit(host, axis.first, zeros));
      Num runs = first < positions.emit(host, axis.end, zeros);
      count = choose(runs, count, host.index(0));
    }
    trips.push_back(count);
    zeros[getCounter(number)] = host.index(0);
  }
}

/// A body that must run in order is no faster as an op. One that selects may be
/// an argmax, which needs its elements in the order of the loops.
void LoopDistributor::checkOrder(Value reduced, const Axes &axes) {
  auto op = reduced.getDefiningOp<linalg::GenericOp>();
  if (LoopNest::classify(op).kind != LoopNest::Plain)
    return;
  ValueRange yielded = op.getBody()->getTerminator()->getOperands();
  bool selects = llvm::any_of(yielded, [](Value own) {
    return own.getDefiningOp<arith::SelectOp>() != nullptr;
  });
  // Only a branch may be in the way, which is yet to become a select.
  bool combines =
      llvm::all_of(llvm::zip(op.getRegionOutputArgs(), yielded), [](auto pair) {
        auto [accumulator, next] = pair;
        return accumulator.hasOneUse() && next.hasOneUse() &&
               *accumulator.user_begin() == next.getDefiningOp() &&
               linalg::getCombinerOpKind(next.getDefiningOp());
      });
  isRefused |= !combines && (!selects || llvm::any_of(axes, [&](unsigned axis) {
    return nest.axes[axis].isFlipped;
  }));
}

/// If the loop only hands what it carries to an inner one, moves `all` there.
static bool enterInnerLoop(MutableArrayRef<ScalarNest::Carried> all) {
  Operation *inner = all.front().yielded.getDefiningOp();
  if (!isa_and_present<scf::ForOp, scf::ParallelOp>(inner))
    return false;
  SmallVector<ScalarNest::Carried> theirs = ScalarNest::getCarried(inner);
  SmallVector<ScalarNest::Carried> matched;
  for (const ScalarNest::Carried &own : all)
    for (const ScalarNest::Carried &other : theirs)
      if (own.yielded == other.result && own.argument == other.init &&
          own.argument.hasOneUse())
        matched.push_back(other);
  if (matched.size() != all.size() || theirs.size() != all.size())
    return false;
  llvm::copy(matched, all.begin());
  return true;
}

void LoopDistributor::emitFold(Operation *loop) {
  SmallVector<ScalarNest::Carried> outer = ScalarNest::getCarried(loop);
  SmallVector<ScalarNest::Carried> inner = outer;
  while (enterInnerLoop(inner))
    continue;
  Block &innermost = inner.front().result.getDefiningOp()->getRegion(0).front();
  Axes layout = chooseLayout(nest.blockAxes[loop->getBlock()]);
  SmallVector<Table> inits;
  for (const ScalarNest::Carried &own : outer)
    inits.push_back(
        tabulate(layout, [&](Body &start) { return get(start, own.init); }));

  Body body(host, nest.blockAxes[&innermost]);
  begin(body);
  Values sofar, yielded;
  for (const ScalarNest::Carried &own : inner) {
    sofar.push_back(
        body.block->addArgument(own.result.getType(), own.result.getLoc()));
    if (own.argument)
      body.values.map(own.argument, sofar.back());
  }
  for (auto [own, earlier] : llvm::zip_equal(inner, sofar)) {
    yielded.push_back(get(body, own.yielded));
    if (own.argument)
      continue;
    Block &combiner =
        innermost.getTerminator()
            ->getRegion(cast<OpResult>(own.result).getResultNumber())
            .front();
    body.values.map(combiner.getArguments(),
                    ValueRange{earlier, yielded.back()});
    isRefused |= !isTileBody(combiner);
    yielded.back() = get(body, combiner.getTerminator()->getOperand(0));
  }
  Location loc = host.getLoc();
  host.setLoc(loop->getLoc());
  Values results = finish(body, inits, yielded);
  host.setLoc(loc);
  checkOrder(results.front(), body.axes);
  for (auto [own, result] : llvm::zip_equal(outer, results))
    tables[own.result] = {result, layout};
}

/// The box of `access` in `array`, checked, if a scan can take it as it lies.
std::optional<ScanOperand> LoopDistributor::takeBox(const Access &access,
                                                    Value array,
                                                    const Axes &layout) {
  auto buffer = dyn_cast<MemRefType>(array.getType());
  if (!access.box || access.box->axes != layout ||
      layout.size() != access.axes.size() ||
      (buffer && !buffer.getLayout().isIdentity()) ||
      llvm::any_of(access.box->sides, [](const ScalarNest::Box::Side &side) {
        return side.axes.size() > 1 || side.stride != 1;
      }))
    return std::nullopt;
  Num isEmpty = host.truth(false);
  for (unsigned axis : layout)
    isEmpty = equal(host.of(trips[axis]), 0) | isEmpty;
  ScanOperand box{array, {}, {}};
  for (auto [dim, side] : llvm::enumerate(access.box->sides)) {
    Num offset = host.of(positions.emit(host, side.offset));
    Num size =
        host.of(linalg::createOrFoldDimOp(host, host.getLoc(), array, dim));
    Value count = side.axes.empty() ? host.index(1) : trips[side.axes.front()];
    ImplicitLocOpBuilder there(access.op->getLoc(), host);
    assertGuard(there, ((offset >= 0) & (offset <= size - count)) | isEmpty,
                describeIndexCheck(dim));
    box.offsets.push_back(offset);
    if (!side.axes.empty())
      box.dims.push_back(dim);
  }
  return box;
}

ScanOperand LoopDistributor::getElements(const Recurrence &recurrence,
                                         const Axes &layout) {
  const Access *load = accessOf.lookup(recurrence.element.getDefiningOp());
  if (load && !load->stored && !load->isCarried && !recurrence.isSubtracted &&
      seen.contains(load->op)) {
    // A buffer that has not been written since need not be copied.
    Value array = nest.arrays[load->array].start;
    if (isa<TensorType>(array.getType()) ||
        seen[load->op] != contents[load->array])
      array = seen[load->op];
    if (std::optional<ScanOperand> box = takeBox(*load, array, layout))
      return *box;
  }
  Table elements = tabulate(layout, [&](Body &body) -> Value {
    Value element = get(body, recurrence.element);
    if (!recurrence.isSubtracted)
      return element;
    if (isa<FloatType>(element.getType()))
      return arith::NegFOp::create(body.b, element);
    return body.b.of(body.b.zero(element.getType())) - element;
  });
  return takeWhole(host, elements.tensor);
}

/// `running` is a value of a recurrence. Without a `dest` it gets its table.
void LoopDistributor::emitScan(Value running, const Axes &layout,
                               std::optional<ScanOperand> dest) {
  const Recurrence &recurrence = *recurrenceOf.at(running);
  // Its element depends on the running value.
  isRefused |= !unfinished.insert(&recurrence).second;
  if (isRefused)
    return;
  unsigned axis = recurrence.axis;
  Axes lines = layout;
  llvm::erase(lines, axis);
  auto getStart = [&](Body &body) {
    if (recurrence.start)
      return get(body, recurrence.start);
    Operation *load = recurrence.previous.getDefiningOp();
    return unlessEmpty(body, axis, getEnd(axis, /*isLast=*/false),
                       body.b.zero(running.getType()),
                       [&] { return gather(body, *accessOf[load]); });
  };
  Value start = recurrence.start;
  if (!start || positions.isInScope(start))
    start = tabulate(lines, getStart).tensor;
  ScanOperand source = getElements(recurrence, layout);
  unfinished.erase(&recurrence);

  Values sizes =
      llvm::map_to_vector(layout, [&](unsigned own) { return trips[own]; });
  Value results;
  if (!dest) {
    results = allocateResults(host, sizes, running.getType());
    dest = takeWhole(host, results);
  }
  buildScan(host,
            {recurrence.kind, llvm::find(layout, axis) - layout.begin(),
             nest.axes[axis].isFlipped, running == recurrence.previous},
            sizes, source, *dest, start);
  if (results)
    tables[running] = {readBuffer(host, results), layout};
}

/// A running value that goes straight to a buffer needs no temporary.
bool LoopDistributor::scanInto(const Access &store) {
  const Recurrence *recurrence = recurrenceOf.lookup(store.stored);
  Value buffer = nest.arrays[store.array].start;
  if (!recurrence || recurrence->axes != store.axes ||
      tables.contains(store.stored) || !isa<MemRefType>(buffer.getType()))
    return false;
  std::optional<ScanOperand> dest = takeBox(store, buffer, store.box->axes);
  if (!dest)
    return false;
  emitScan(store.stored, store.box->axes, dest);
  contents[store.array] = nullptr;
  tables[store.stored] = {readBox(store, getContents(store.array)),
                          store.box->axes};
  return true;
}

void LoopDistributor::emitStore(const Access &store) {
  host.setLoc(store.op->getLoc());
  if (scanInto(store))
    return;
  Body body(host, store.accumulator ? store.axes : store.box->axes);
  Num runs = host.truth(true);
  for (unsigned axis : getOmitted(store)) {
    // With no accumulator, the last trip's element stays.
    if (!store.accumulator)
      body.fixed[getCounter(axis)] = getEnd(axis, /*isLast=*/true);
    if (!store.accumulator || !isInside(store))
      runs = (host.of(trips[axis]) > 0) & runs;
  }
  body.isGuarded = !runs.getConstant();
  begin(body);
  if (store.accumulator)
    body.values.map(store.accumulator,
                    body.block->addArgument(store.stored.getType(),
                                            store.accumulator.getLoc()));
  Value element = get(body, store.stored);
  bool isTensor = store.op->getNumResults() != 0;
  Value old = isTensor ? getContents(store.array) : Value();
  auto write = [&] {
    Value tensor;
    if (store.accumulator) {
      Table init{readBox(store, seen[store.accumulator.getDefiningOp()]),
                 store.box->axes};
      tensor = finish(body, init, element).front();
      checkOrder(tensor, body.axes);
    } else {
      tensor = finishMap(body, store.box->axes, element);
    }
    return Values(isTensor, writeBox(store, tensor));
  };
  Values written =
      host.branch(runs, write, [&] { return Values(isTensor, old); });
  contents[store.array] = isTensor ? written.front() : Value();
}

FailureOr<Values> LoopDistributor::run() {
  for (const Access &access : nest.accesses)
    if (!nest.arrays[access.array].isWritten)
      seen[access.op] = getContents(access.array);
  for (const Access &access : nest.accesses) {
    if (access.stored)
      emitStore(access);
    else
      seen[access.op] = getContents(access.array);
    if (isRefused)
      return failure();
  }
  host.setLoc(nest.source.getLoc());
  Values results;
  for (Value result :
       nest.source.getRegion().front().getTerminator()->getOperands()) {
    if (isa<TensorType>(result.getType())) {
      results.push_back(getContents(nest.yieldedArrays.at(result)));
      continue;
    }
    Table cell = tabulate({}, [&](Body &body) { return get(body, result); });
    results.push_back(host.read(cell.tensor, {}));
  }
  if (isRefused)
    return failure();
  return results;
}
