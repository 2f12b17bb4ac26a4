// Blocks of maps: tiles of rows by columns, straight from memory.

#include "TileEmitter.h"

using namespace mlir;
using namespace mlir::raddle;

constexpr unsigned kTileAxes = bitOf(Row) | bitOf(Column);

void raddle::tileMap(TileEmitter &emitter) {
  Formula &formula = emitter.formula;
  Accesses accesses(formula);
  emitter.coalesceLoad = [&](const Node *load) {
    return accesses.coalesce(load);
  };
  ArrayRef<int64_t> tile = emitter.schedule.getTile();
  const Poly &rows = formula.domain->getExtent(Row);
  const Poly &columns = formula.domain->getExtent(Column);
  Index counts = {emitter.divideCeil(rows, tile[0]),
                  emitter.divideCeil(columns, tile[1])};

  emitter.finish(emitter.emitBlocks(
      product(counts), emitter.getDestinations(), accesses.getMainCoalescing(),
      [&](const Poly &block, SmallVector<Value> dests) {
        Index at = formula.space.delinearize(block, counts);
        emitter.setWindow(Row, Window::ofTile(at[0], tile[0], 0, rows));
        emitter.setWindow(Column, Window::ofTile(at[1], tile[1], 1, columns));
        // All loads come before the first store, and so are in flight together.
        for (const Store &store : formula.stores)
          emitter.emit(store.value);
        for (auto [dest, store] : llvm::zip_equal(dests, formula.stores))
          dest = emitter.emitStore(dest, store.position,
                                   emitter.emit(store.value), kTileAxes,
                                   accesses.coalesce(store), store.mask);
        return dests;
      }));
}
