// Blocks of reductions: tiles of rows by columns, straight from memory.
//
// A resident row is read once. A longer one is walked by one block, once for
// each walk of its plan; or it is split, and each walk is a launch.

#include "Folds.h"

#include "raddle/Core/Schedule/KernelCost.h"

using namespace mlir;
using namespace mlir::raddle;
using Values = SmallVector<Value>;
using Nodes = SmallVector<const Node *>;

constexpr unsigned kTileAxes = bitOf(Row) | bitOf(Column);

namespace {
/// The tiles along the columns that one block visits: `first`, then every
/// `stride`th.
struct Span {
  Poly extent;
  int64_t size;
  Poly first = 0;
  Poly stride = 1;
};

class ReductionTiler {
public:
  explicit ReductionTiler(TileEmitter &emitter)
      : emitter(emitter), formula(emitter.formula), b(emitter.b),
        accesses(formula), plan(formula, accesses),
        choice(Choice::of(emitter.schedule)),
        rows(formula.domain->getExtent(Row)),
        length(formula.domain->getRootColumns()),
        rowTiles(emitter.divideCeil(rows, choice.getSize(Row))) {
    // Every launch must fold the parts in one order, and so in one layout.
    emitter.coalesceLoad = [this](const Node *load) {
      return isa<BlockArgument>(load->value) || !(load->axes & bitOf(Column))
                 ? accesses.coalesce(load)
                 : Coalescing{plan.coalescing.axis, 1};
    };
  }

  void tileWhole();
  void tileSplit();

private:
  Values foldResident(const Values &dests);
  Values loop(const Span &span, ValueRange inits,
              function_ref<Values(Values)> body);
  /// Folds `parts`, or else the terms. It may store into `dests` on the way.
  Totals fold(const Walk &walk, const Span &span, ArrayRef<const Node *> parts,
              MutableArrayRef<Value> dests = {});
  Values store(ValueRange dests, bool alongColumns, const Mask &mask = {});
  Values storeAlong(Span span, ValueRange dests);
  Values createWorkspaces(const Walk &walk, const Poly &size);
  Nodes load(const Walk &walk, ValueRange workspaces, const Poly &position);
  void restoreTotals();
  void setRows(const Poly &rowTile, int64_t size) {
    emitter.setWindow(Row, Window::ofTile(rowTile, size, 0, rows));
  }

  TileEmitter &emitter;
  Formula &formula;
  ImplicitLocOpBuilder &b;
  Accesses accesses;
  WalkPlan plan;
  Choice choice;
  Poly rows, length, rowTiles;
  /// In a split: how many parts a row has, and what the launches so far have
  /// left of each walk. That is its parts, or its totals.
  Poly parts;
  SmallVector<Nodes> left;
};
} // namespace

Values ReductionTiler::loop(const Span &span, ValueRange inits,
                            function_ref<Values(Values)> body) {
  Poly tiles = emitter.divideCeil(span.extent, span.size);
  return emitter.emitLoop(emitter.divideCeil(tiles - span.first, span.stride),
                          inits, [&](const Poly &step, Values carried) {
                            emitter.setWindow(
                                Column,
                                Window::ofTile(span.first + step * span.stride,
                                               span.size, 1, span.extent));
                            return body(std::move(carried));
                          });
}

/// Unless the walk is online, threads exchange nothing until it is over.
Totals ReductionTiler::fold(const Walk &walk, const Span &span,
                            ArrayRef<const Node *> parts,
                            MutableArrayRef<Value> dests) {
  OnlineFolds online(emitter, walk);
  emitter.setWindow(Column, {0, span.size, 1});
  Values inits;
  for (const Node *reduction :
       llvm::map_range(walk, std::mem_fn(&Fold::reduction))) {
    if (parts.empty())
      emitter.hoist(reduction->operands[0], Column);
    inits.push_back(
        emitter.splat(getIdentity(reduction->combiner, reduction->type),
                      isOnline(walk) ? bitOf(Row) : kTileAxes));
  }
  llvm::append_range(inits, dests);

  Values results = loop(span, inits, [&](const Values &carried) {
    Totals totals(carried.begin(), carried.begin() + walk.size());
    Totals tiles;
    for (auto [part, each] : llvm::zip(parts, walk))
      tiles.push_back(emitter.emitFilled(
          part, kTileAxes, Column,
          getIdentity(each.reduction->combiner, part->type)));
    if (isOnline(walk)) {
      totals = online.merge(totals, parts.empty() ? online.foldTerms()
                                                  : online.foldParts(tiles));
    } else {
      for (auto [number, each] : llvm::enumerate(walk))
        totals[number] = vector::makeArithReduction(
            b, each.reduction->loc, each.reduction->combiner,
            parts.empty() ? emitTerms(emitter, each.reduction) : tiles[number],
            totals[number]);
    }
    if (!dests.empty())
      totals.append(store(ValueRange(carried).drop_front(walk.size()), true));
    return totals;
  });
  llvm::copy(llvm::drop_begin(results, walk.size()), dests.begin());
  results.truncate(walk.size());
  if (!isOnline(walk))
    for (auto [total, each] : llvm::zip_equal(results, walk))
      total = foldColumns(emitter, each.reduction, total);
  return results;
}

Values ReductionTiler::store(ValueRange dests, bool alongColumns,
                             const Mask &mask) {
  Values written = dests;
  for (auto [dest, store] : llvm::zip_equal(written, formula.stores))
    if (static_cast<bool>(store.axes & bitOf(Column)) == alongColumns)
      dest = emitter.emitStore(dest, store.position, emitter.emit(store.value),
                               store.axes | bitOf(Row),
                               alongColumns ? accesses.coalesce(store)
                                            : std::nullopt,
                               store.mask.isAlways() ? mask : store.mask);
  return written;
}

Values ReductionTiler::storeAlong(Span span, ValueRange dests) {
  if (!plan.storedColumns)
    return dests;
  span.extent = *plan.storedColumns;
  for (const Store &store : formula.stores)
    emitter.hoist(store.value, Column);
  return loop(span, dests,
              [&](const Values &carried) { return store(carried, true); });
}

Values ReductionTiler::foldResident(const Values &dests) {
  Window window{0, choice.getSize(Column), 1};
  if (const Poly &extent = formula.domain->getExtent(Column);
      extent != window.size)
    window.limit = extent;
  emitter.setWindow(Column, window);
  for (const Node *reduction : formula.collect(Node::Reduce))
    emitter.define(reduction, foldColumns(emitter, reduction,
                                          emitTerms(emitter, reduction)));
  return store(store(dests, true), false);
}

void ReductionTiler::tileWhole() {
  emitter.finish(emitter.emitBlocks(
      rowTiles, emitter.getDestinations(), plan.coalescing,
      [&](const Poly &block, Values dests) {
        setRows(block, choice.getSize(Row));
        if (choice.resident)
          return foldResident(dests);
        Span span{length, choice.getSize(Column)};
        for (const Walk &walk : plan.walks) {
          bool stores = plan.storesEarly && &walk == plan.walks.begin();
          OnlineFolds(emitter, walk)
              .define(
                  fold(walk, span, {},
                       {dests.begin(), stores ? dests.end() : dests.begin()}));
        }
        emitter.setWindow(Column, {0, span.size, 1});
        return storeAlong(span, store(dests, false));
      }));
}

Values ReductionTiler::createWorkspaces(const Walk &walk, const Poly &size) {
  return llvm::map_to_vector(walk, [&](const Fold &each) {
    return emitter.createWorkspace(size, each.reduction->type);
  });
}

Nodes ReductionTiler::load(const Walk &walk, ValueRange workspaces,
                           const Poly &position) {
  Nodes loads;
  for (auto [each, workspace] : llvm::zip(walk, workspaces))
    loads.push_back(formula.add({.kind = Node::Load,
                                 .type = each.reduction->type,
                                 .loc = each.reduction->loc,
                                 .value = workspace,
                                 .position = position}));
  return loads;
}

void ReductionTiler::restoreTotals() {
  for (auto [walk, loads] : llvm::zip(plan.walks, left)) {
    if (loads.front()->axes & bitOf(Column)) {
      OnlineFolds(emitter, walk)
          .define(fold(walk, {parts, plan.getPartsTile(choice)[1]}, loads));
      continue;
    }
    for (auto [each, total] : llvm::zip_equal(walk, loads))
      emitter.define(each.reduction, emitter.emit(total));
  }
}

/// Each walk's launch leaves several partial results for each row. The order
/// depends only on the sizes, so results repeat bit for bit.
void ReductionTiler::tileSplit() {
  int64_t size = choice.getSize(Column);
  parts = emitter.countParts(rowTiles, emitter.divideCeil(length, 2 * size));
  const Poly &row = formula.domain->getPosition(Row);
  auto inWorkspace = [&](const Poly &part) {
    return plan.coalescing.axis == Row ? part * rows + row : row * parts + part;
  };
  using PartFn = function_ref<Values(const Span &, Values)>;
  auto launchParts = [&](ValueRange dests, PartFn body) {
    return emitter.emitBlocks(
        rowTiles * parts, dests, plan.coalescing,
        [&](const Poly &block, Values outs) {
          Index at = formula.space.delinearize(block, {rowTiles, parts});
          setRows(at[0], choice.getSize(Row));
          restoreTotals();
          emitter.setWindow(Column, {0, size, 1});
          return body({length, size, at[1], parts}, std::move(outs));
        });
  };
  auto launchRows = [&](ValueRange dests, function_ref<Values(Values)> body) {
    int64_t own = plan.getPartsTile(choice)[0];
    return emitter.emitBlocks(emitter.divideCeil(rows, own), dests,
                              {plan.coalescing.axis, 1},
                              [&](const Poly &block, Values outs) {
                                setRows(block, own);
                                restoreTotals();
                                return body(std::move(outs));
                              });
  };

  Values dests = emitter.getDestinations();
  for (const Walk &walk : plan.walks) {
    Values written = createWorkspaces(walk, parts * rows);
    if (plan.storesEarly && left.empty())
      written.append(dests);
    written = launchParts(written, [&](const Span &span, Values outs) {
      Totals totals =
          fold(walk, span, {}, MutableArrayRef(outs).drop_front(walk.size()));
      for (auto [out, total] : llvm::zip(outs, totals))
        out = emitter.emitStore(out, inWorkspace(span.first), total, bitOf(Row),
                                {});
      return outs;
    });
    llvm::copy(llvm::drop_begin(written, walk.size()), dests.begin());
    left.push_back(
        load(walk, written, inWorkspace(formula.domain->getPosition(Column))));
    if (plan.refoldsParts(choice) ||
        (left.size() == plan.walks.size() && !plan.storedColumns))
      continue;
    written = launchRows(createWorkspaces(walk, rows), [&](Values outs) {
      for (auto [out, each] : llvm::zip_equal(outs, walk))
        out = emitter.emitStore(out, row, emitter.emit(each.reduction),
                                bitOf(Row), {});
      return outs;
    });
    left.back() = load(walk, written, row);
  }

  if (!plan.storedColumns)
    return emitter.finish(launchRows(
        dests, [&](const Values &outs) { return store(outs, false); }));
  emitter.finish(launchParts(dests, [&](const Span &span, const Values &outs) {
    Mask isFirst;
    isFirst.bounds.requireNonNegative(span.first * -1, formula.space);
    return storeAlong(span, store(outs, false, isFirst));
  }));
}

void raddle::tileReduction(TileEmitter &emitter) {
  ReductionTiler tiler(emitter);
  if (emitter.schedule.getSplit() > 1)
    tiler.tileSplit();
  else
    tiler.tileWhole();
}
