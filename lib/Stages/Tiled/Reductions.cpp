// Blocks of reductions: tiles of rows by columns, straight from memory.

#include "TileEmitter.h"

using namespace mlir;
using namespace mlir::raddle;

constexpr unsigned kTileAxes = bitOf(Row) | bitOf(Column);

namespace {
/// The tiles along the columns that one block visits: `first`, then every
/// `stride`th.
struct Walk {
  Poly extent;
  int64_t size;
  Poly first = 0;
  Poly stride = 1;
};

class ReductionTiler {
public:
  explicit ReductionTiler(TileEmitter &emitter)
      : emitter(emitter), formula(emitter.formula), b(emitter.b),
        accesses(formula), reductions(formula.collect(Node::Reduce)),
        rows(formula.domain->getExtent(Row)), tile(emitter.schedule.getTile()),
        rowTiles(emitter.divideCeil(rows, tile[0])) {
    emitter.coalesceLoad = [this](const Node *load) {
      return accesses.coalesce(load);
    };
  }
  void tileWhole();
  void tileSplit();

private:
  SmallVector<Value>
  walk(const Walk &along, ValueRange inits,
       function_ref<SmallVector<Value>(SmallVector<Value>)> body);
  Value emitElements(const Node *reduction, const Node *elements);
  Value fold(const Node *reduction, Value elements);
  void reduceInLoop(ArrayRef<const Node *> some,
                    ArrayRef<const Node *> elements, const Walk &along);
  SmallVector<Value> store(SmallVector<Value> dests, bool alongColumns);
  void setRows(const Poly &rowTile) {
    emitter.setWindow(Row, Window::ofTile(rowTile, tile[0], 0, rows));
  }

  TileEmitter &emitter;
  Formula &formula;
  ImplicitLocOpBuilder &b;
  Accesses accesses;
  SmallVector<const Node *> reductions;
  Poly rows;
  ArrayRef<int64_t> tile;
  Poly rowTiles;
};
} // namespace

static SmallVector<const Node *>
getElements(ArrayRef<const Node *> reductions) {
  return llvm::map_to_vector(
      reductions, [](const Node *node) { return node->operands[0]; });
}

SmallVector<Value> ReductionTiler::walk(
    const Walk &along, ValueRange inits,
    function_ref<SmallVector<Value>(SmallVector<Value>)> body) {
  Poly tiles = emitter.divideCeil(along.extent, along.size);
  return emitter.emitLoop(
      emitter.divideCeil(tiles - along.first, along.stride), inits,
      [&](const Poly &step, SmallVector<Value> carried) {
        emitter.setWindow(Column,
                          Window::ofTile(along.first + step * along.stride,
                                         along.size, 1, along.extent));
        return body(std::move(carried));
      });
}

Value ReductionTiler::emitElements(const Node *reduction,
                                   const Node *elements) {
  return emitter.emitFilled(elements, kTileAxes, Column,
                            getIdentity(reduction->combiner, reduction->type));
}

Value ReductionTiler::fold(const Node *reduction, Value elements) {
  return ReduceOp::create(b, reduction->loc, elements, ArrayRef<int64_t>{1},
                          reduction->combiner)
      .getResult(0);
}

/// Threads exchange nothing until the walk is over.
void ReductionTiler::reduceInLoop(ArrayRef<const Node *> some,
                                  ArrayRef<const Node *> elements,
                                  const Walk &along) {
  emitter.setWindow(Column, {0, along.size, 1});
  SmallVector<Value> partials;
  for (auto [reduction, element] : llvm::zip_equal(some, elements)) {
    emitter.hoist(element, Column);
    partials.push_back(emitter.splat(
        getIdentity(reduction->combiner, reduction->type), kTileAxes));
  }
  partials = walk(along, partials, [&](SmallVector<Value> carried) {
    for (auto [partial, reduction, element] :
         llvm::zip_equal(carried, some, elements))
      partial =
          vector::makeArithReduction(b, reduction->loc, reduction->combiner,
                                     emitElements(reduction, element), partial);
    return carried;
  });
  for (auto [reduction, partial] : llvm::zip_equal(some, partials))
    emitter.define(reduction, fold(reduction, partial));
}

SmallVector<Value> ReductionTiler::store(SmallVector<Value> dests,
                                         bool alongColumns) {
  for (auto [dest, store] : llvm::zip_equal(dests, formula.stores)) {
    if (static_cast<bool>(store.axes & bitOf(Column)) == alongColumns)
      dest = emitter.emitStore(dest, store.position, emitter.emit(store.value),
                               store.axes | bitOf(Row),
                               alongColumns ? accesses.coalesce(store)
                                            : std::nullopt);
  }
  return dests;
}

void ReductionTiler::tileWhole() {
  Walk along{formula.domain->getExtent(Column), tile[1]};
  auto resident = [&](SmallVector<Value> dests) {
    Window window{0, along.size, 1};
    if (along.extent != along.size)
      window.limit = along.extent;
    emitter.setWindow(Column, window);
    for (const Node *reduction : reductions)
      emitter.define(
          reduction,
          fold(reduction, emitElements(reduction, reduction->operands[0])));
    return store(store(std::move(dests), true), false);
  };
  auto streamed = [&](SmallVector<Value> dests) {
    // Reductions that need the same number of others share a walk.
    std::map<size_t, SmallVector<const Node *>> passes;
    for (const Node *reduction : reductions)
      passes[formula.collect(Node::Reduce, reduction).size()].push_back(
          reduction);
    for (const auto &[needed, pass] : passes)
      reduceInLoop(pass, getElements(pass), along);
    dests = store(std::move(dests), false);
    if (llvm::none_of(formula.stores,
                      [](const Store &s) { return s.axes & bitOf(Column); }))
      return dests;
    for (const Store &store : formula.stores)
      emitter.hoist(store.value, Column);
    return walk(along, dests, [&](SmallVector<Value> carried) {
      return store(std::move(carried), true);
    });
  };
  emitter.finish(emitter.emitBlocks(
      rowTiles, emitter.getDestinations(), accesses.getMainCoalescing(),
      [&](const Poly &block, const SmallVector<Value> &dests) {
        setRows(block);
        return emitter.schedule.getResident() ? resident(dests)
                                              : streamed(dests);
      }));
}

/// One launch leaves several partial results for each row, and a second folds
/// them. The order depends only on the sizes, so results repeat bit for bit.
void ReductionTiler::tileSplit() {
  IndexSpace &space = formula.space;
  const Poly &length = formula.domain->getExtent(Column);
  Poly parts =
      emitter.countParts(rowTiles, emitter.divideCeil(length, 2 * tile[1]));

  Coalescing coalescing = accesses.getMainCoalescing();
  const Poly &row = formula.domain->getPosition(Row);
  auto inWorkspace = [&](const Poly &part) {
    return coalescing.axis == Row ? part * rows + row : row * parts + part;
  };
  SmallVector<Value> workspaces;
  for (const Node *reduction : reductions)
    workspaces.push_back(
        emitter.createWorkspace(parts * rows, reduction->type));
  workspaces = emitter.emitBlocks(
      rowTiles * parts, workspaces, coalescing,
      [&](const Poly &block, SmallVector<Value> dests) {
        Index at = space.delinearize(block, {rowTiles, parts});
        setRows(at[0]);
        reduceInLoop(reductions, getElements(reductions),
                     {length, tile[1], at[1], parts});
        for (auto [dest, reduction] : llvm::zip_equal(dests, reductions))
          dest = emitter.emitStore(dest, inWorkspace(at[1]),
                                   emitter.emit(reduction), bitOf(Row), {});
        return dests;
      });

  SmallVector<const Node *> partials;
  for (auto [reduction, workspace] : llvm::zip_equal(reductions, workspaces))
    partials.push_back(formula.add(
        {.kind = Node::Load,
         .type = reduction->type,
         .loc = reduction->loc,
         .value = workspace,
         .position = inWorkspace(formula.domain->getPosition(Column))}));
  emitter.coalesceLoad = {};
  int64_t threads = emitter.schedule.getWarps() * 32;
  int64_t size = std::min(tile[1], std::max<int64_t>(4 * threads / tile[0], 1) *
                                       (coalescing.axis == Row ? 8 : 1));
  emitter.finish(emitter.emitBlocks(
      rowTiles, emitter.getDestinations(), {coalescing.axis, 1},
      [&](const Poly &block, SmallVector<Value> dests) {
        setRows(block);
        reduceInLoop(reductions, partials, {parts, size});
        return store(std::move(dests), false);
      }));
}

void raddle::tileReduction(TileEmitter &emitter) {
  ReductionTiler tiler(emitter);
  if (emitter.schedule.getSplit() > 1)
    tiler.tileSplit();
  else
    tiler.tileWhole();
}
