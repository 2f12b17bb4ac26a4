#include "ProductTiler.h"

#include "raddle/Core/Schedule/Resources.h"
#include "llvm/Support/SaveAndRestore.h"

using namespace mlir;
using namespace mlir::raddle;

/// A part of a split-K has at least this many steps.
constexpr int64_t kLeastSteps = 4;

ProductTiler::ProductTiler(TileEmitter &emitter)
    : emitter(emitter), formula(emitter.formula), b(emitter.b),
      schedule(emitter.schedule), choice(Choice::of(schedule)),
      accesses(formula), products(formula.products->arrange(choice.swap)),
      instruction(getInstruction(products.list.back())) {}

const MmaInstruction *
ProductTiler::getInstruction(const Product &product) const {
  return findInstruction(emitter.chip, schedule.getRoute(), product);
}

void ProductTiler::asMap(ArrayRef<int64_t> tile, function_ref<void()> body) {
  Choice map{.route = Route::Map,
             .tile = llvm::to_vector<4>(tile),
             .early = choice.early};
  llvm::SaveAndRestore restore(
      emitter.schedule, map.toAttr(b.getContext(), schedule.getIndexBits()));
  body();
}

Value ProductTiler::add(Value lhs, Value rhs) {
  return vector::makeArithReduction(b, b.getLoc(), vector::CombiningKind::ADD,
                                    lhs, rhs);
}

Value ProductTiler::getZeros(unsigned axes, Type type) {
  return emitter.splat(getIdentity(vector::CombiningKind::ADD,
                                   type ? type : products.getSumType()),
                       axes);
}

SmallVector<unsigned> ProductTiler::getAccumulatorAxes() const {
  return SmallVector<unsigned>(products.getResults().size(), kResultAxes);
}

ProductTiler::Accumulators ProductTiler::getNeutralAccumulators() {
  return Accumulators(products.getResults().size(), getZeros(kResultAxes));
}

ProductTiler::Accumulators ProductTiler::merge(const Accumulators &earlier,
                                               const Accumulators &later) {
  Accumulators both;
  for (auto [first, second] : llvm::zip_equal(earlier, later))
    both.push_back(add(first, second));
  return both;
}

ProductTiler::Accumulators ProductTiler::waitForAll(Accumulators accs) {
  for (auto [acc, axes] : llvm::zip_equal(accs, getAccumulatorAxes()))
    if (axes == kResultAxes)
      acc = wait(acc);
  return accs;
}

//===----------------------------------------------------------------------===//
// Blocks
//===----------------------------------------------------------------------===//

ProductTiler::Steps ProductTiler::takePart(const Steps &all, const Part &part) {
  if (part.count == 1)
    return all;
  Poly each = emitter.divideCeil(all.count, part.count);
  Value left = emitter.emit(all.count - each * part.index);
  Value count = arith::MinSIOp::create(b, left, emitter.emit(each));
  return {all.first + each * part.index, emitter.addLeaf(arith::MaxSIOp::create(
                                             b, count, emitter.emit(Poly(0))))};
}

/// Batches, and the tiles of a whole cluster along the rows and the columns.
Index ProductTiler::countAllTiles() {
  Index counts = {getExtent(Batch)};
  for (Axis axis : {Row, Column})
    counts.push_back(emitter.divideCeil(
        getExtent(axis),
        getSize(axis) * (axis == products.getLeftAxis() ? choice.cluster : 1)));
  return counts;
}

SmallVector<Value> ProductTiler::forEachTile(const Poly &parts,
                                             ValueRange dests, TileFn body) {
  IndexSpace &space = formula.space;
  int64_t cluster = schedule.countClusterBlocks();
  Index counts = countAllTiles();
  Poly jobs = parts * product(counts);
  Poly clusters = jobs;
  if (isPersistent()) {
    ImplicitLocOpBuilder &host = emitter.host;
    Value resident = host.createOrFold<arith::CeilDivSIOp>(
        MultiprocessorsOp::create(host, host.getIndexType()),
        emitter.emitOnHost(cluster));
    clusters = emitter.addLeaf(arith::MaxSIOp::create(
        host, arith::MinSIOp::create(host, resident, emitter.emitOnHost(jobs)),
        emitter.emitOnHost(0)));
  }
  return emitter.emitBlocks(
      clusters * cluster, dests, {Column, 1},
      [&](const Poly &block, const SmallVector<Value> &outs) {
        auto runJob = [&](const Poly &job, SmallVector<Value> carried) {
          Index at = parts == 1
                         ? Index{0, job}
                         : space.delinearize(job, {parts, product(counts)});
          Tiles tiles = place(at[1], counts);
          tiles.resize(formula.domain->getNumAxes());
          Poly rank = space.mod(block, cluster);
          if (Axis left = products.getLeftAxis(); choice.cluster > 1)
            tiles[left] = tiles[left] * cluster + rank;
          emitter.setWindow(Batch, {tiles[Batch]});
          for (Axis axis : {Row, Column})
            emitter.setWindow(axis,
                              getWindow(axis, tiles[axis], getSize(axis),
                                        getResultDim(axis), getExtent(axis)));
          return body(tiles,
                      choice.parts > 1 ? Part{rank, choice.parts}
                                       : Part{at[0], parts},
                      std::move(carried));
        };
        Poly first = space.floorDiv(block, cluster);
        if (!isPersistent())
          return runJob(first, outs);
        return emitter.emitLoop(
            emitter.divideCeil(jobs - first, clusters), outs,
            [&](const Poly &turn, SmallVector<Value> carried) {
              return runJob(orderJob(turn, first, clusters, jobs),
                            std::move(carried));
            });
      });
}

/// One launch leaves each part's sums, and a second merges them in their order.
void ProductTiler::runSplitK() {
  IndexSpace &space = formula.space;
  const Domain &domain = *formula.domain;
  Poly parts =
      emitter.countParts(product(countAllTiles()) * schedule.getCluster(),
                         space.floorDiv(getExtent(K) + getSize(K) - 1,
                                        std::max(kLeastSteps * getSize(K),
                                                 domain.getGroupLength())));
  SmallVector<unsigned> accumulatorAxes = getAccumulatorAxes();
  Type type = products.getSumType();
  auto getShape = [&](unsigned axes) -> Index {
    return {parts, getExtent(Batch), getExtent(Row),
            axes & bitOf(Column) ? getExtent(Column) : 1};
  };
  auto getPosition = [&](unsigned axes, const Poly &part) {
    return linearize({part, domain.getPosition(Batch), domain.getPosition(Row),
                      axes & bitOf(Column) ? domain.getPosition(Column) : 0},
                     getShape(axes));
  };
  SmallVector<Value> workspaces;
  for (unsigned axes : accumulatorAxes)
    workspaces.push_back(
        emitter.createWorkspace(product(getShape(axes)), type));
  workspaces = forEachTile(
      parts, workspaces,
      [&](const Tiles &tiles, const Part &part, SmallVector<Value> dests) {
        for (auto [dest, axes, acc] : llvm::zip(
                 dests, accumulatorAxes, waitForAll(accumulate(tiles, part))))
          dest = emitter.emitStore(dest, getPosition(axes, part.index), acc,
                                   axes, {});
        return dests;
      });

  int64_t columns = std::min<int64_t>(llvm::PowerOf2Ceil(getSize(Column)), 64);
  int64_t tile[] = {256 / columns, columns};
  Index counts = {getExtent(Batch), emitter.divideCeil(getExtent(Row), tile[0]),
                  emitter.divideCeil(getExtent(Column), tile[1])};
  auto mergePart = [&](const Poly &part, const Accumulators &earlier) {
    Accumulators later;
    for (auto [workspace, axes] : llvm::zip_equal(workspaces, accumulatorAxes))
      later.push_back(emitter.broadcast(
          emitter.emit(formula.add({.kind = Node::Load,
                                    .type = type,
                                    .loc = products.getRoot()->loc,
                                    .value = workspace,
                                    .position = getPosition(axes, part)})),
          kResultAxes));
    return merge(earlier, later);
  };
  auto mergeTile = [&](const Poly &block, SmallVector<Value> dests) {
    Index at = space.delinearize(block, counts);
    emitter.setWindow(Batch, {at[Batch]});
    for (Axis axis : {Row, Column})
      emitter.setWindow(axis, Window::ofTile(at[axis], tile[axis - Row],
                                             axis - Row, getExtent(axis)));
    Accumulators none = getNeutralAccumulators();
    for (Value &acc : none)
      acc = emitter.broadcast(acc, kResultAxes);
    defineResults(conclude(emitter.emitLoop(parts, none, mergePart)));
    for (auto [dest, store] : llvm::zip_equal(dests, formula.stores)) {
      // Every column has the row's statistics.
      Mask mask;
      if (!store.spansColumns)
        mask.bounds.requireNonNegative(domain.getPosition(Column) * -1, space);
      dest = emitter.emitStore(dest, store.position, emitter.emit(store.value),
                               kResultAxes, {}, mask);
    }
    return dests;
  };
  asMap(tile, [&] {
    emitter.finish(emitter.emitBlocks(
        product(counts), emitter.getDestinations(), {Column, 2}, mergeTile));
  });
}

void ProductTiler::run() {
  if (schedule.getSplit() > 1)
    return runSplitK();
  emitter.finish(forEachTile(
      1, emitter.getDestinations(),
      [&](const Tiles &tiles, const Part &part, SmallVector<Value> dests) {
        emitter.readFrom(dests);
        if (choice.prefetch)
          prefetchInputs();
        Accumulators accs;
        emitter.scoped([&] {
          accs = accumulate(tiles, part);
          return Value();
        });
        return choice.parts > 1 ? storeShare(accs, part, std::move(dests))
                                : store(accs, std::move(dests));
      }));
}
