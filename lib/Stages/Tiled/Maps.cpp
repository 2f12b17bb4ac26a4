// Blocks of maps: tiles of rows by columns, straight from memory.

#include "TileEmitter.h"

#include "mlir/Dialect/GPU/IR/GPUDialect.h"

using namespace mlir;
using namespace mlir::raddle;

constexpr unsigned kTileAxes = bitOf(Row) | bitOf(Column);

/// Each thread takes all `count` rows of tile `number`, and loads what they
/// share once. The last tile moves back to end with the rows, so that no load
/// needs a mask of its own.
static SmallVector<Value> tileStencil(TileEmitter &emitter, Accesses &accesses,
                                      const Poly &number, int64_t count,
                                      SmallVector<Value> dests) {
  Formula &formula = emitter.formula;
  IndexSpace &space = formula.space;
  const Poly &rows = formula.domain->getExtent(Row);
  Poly first = number * count;
  if (!rows.isMultipleOf(count)) {
    Value own = emitter.emit(first);
    own = arith::MinSIOp::create(emitter.b, own, emitter.emit(rows - count));
    first = emitter.addLeaf(
        arith::MaxSIOp::create(emitter.b, own, emitter.emit(Poly(0))));
  }
  emitter.setWindow(Row, {first, 1, 0});
  for (const Store &store : formula.stores)
    emitter.hoist(store.value, Row);

  const Poly &row = formula.domain->getPosition(Row);
  SmallVector<const Node *> loads = formula.collect(Node::Load);
  llvm::erase_if(loads, [&](const Node *load) {
    return !(load->axes & bitOf(Row)) ||
           llvm::any_of(formula.getInputs(load),
                        [](const Node *input) { return input->axes != 0; });
  });
  std::map<std::tuple<const void *, Poly, Mask, const Node *>, Value> loaded;
  auto emitLoad = [&](const Node *load, int64_t offset) {
    std::map<AtomId, Poly> shift = {{*row.asAtom(), row + offset}};
    Mask mask{{}, load->mask.conditions};
    for (const auto &[terms, constant] : load->mask.bounds.getLimits())
      mask.bounds.requireNonNegative(space.substitute(terms, shift) + constant,
                                     space);
    Value &tile =
        loaded[{load->value.getAsOpaquePointer(),
                space.substitute(load->position, shift), mask,
                load->operands.empty() ? nullptr : load->operands[0]}];
    if (!tile)
      tile = emitter.emit(load);
    emitter.define(load, tile);
  };

  SmallVector<Value> values;
  auto forEachRow = [&](function_ref<void(int64_t)> body) {
    for (int64_t offset = 0; offset < count; ++offset)
      emitter.scoped([&] {
        emitter.setWindow(Row, {first + offset, 1, 0});
        body(offset);
        return Value();
      });
  };
  forEachRow([&](int64_t offset) {
    for (const Node *load : loads)
      emitLoad(load, offset);
    for (const Store &store : formula.stores)
      values.push_back(emitter.emit(store.value));
  });
  const Value *value = values.begin();
  forEachRow([&](int64_t offset) {
    Mask isOwn;
    isOwn.bounds.requireNonNegative(first + offset - number * count, space);
    for (auto [dest, store] : llvm::zip_equal(dests, formula.stores))
      dest = emitter.emitStore(dest, store.position, *value++, kTileAxes,
                               accesses.coalesce(store), isOwn);
  });
  return dests;
}

/// Threads that a small tile has no elements for repeat the loads of others. So
/// they might read what those have replaced.
static bool mayOverwriteShared(TileEmitter &emitter, Accesses &accesses) {
  ScheduleAttr schedule = emitter.schedule;
  return llvm::any_of(
      emitter.formula.collect(Node::Load), [&](const Node *load) {
        return llvm::any_of(emitter.formula.stores,
                            [&](const Store &store) {
                              return store.dest == load->value;
                            }) &&
               llvm::product_of(schedule.getTile()) <
                   schedule.getWarps() * kWarpSize *
                       std::max(accesses.coalesce(load)
                                    .value_or(accesses.getMainCoalescing())
                                    .width,
                                accesses.getMainCoalescing().width);
      });
}

void raddle::tileMap(TileEmitter &emitter) {
  Formula &formula = emitter.formula;
  Accesses accesses(formula);
  emitter.coalesceLoad = [&](const Node *load) {
    return accesses.coalesce(load);
  };
  SmallVector<int64_t> tile(emitter.schedule.getTile());
  const Poly &rows = formula.domain->getExtent(Row);
  const Poly &columns = formula.domain->getExtent(Column);
  bool isStencil = formula.repeatedLoads != 0;
  if (isStencil)
    tile[0] = std::min(tile[0], rows.asConstant().value_or(tile[0]));
  Index counts = {emitter.divideCeil(rows, tile[0]),
                  emitter.divideCeil(columns, tile[1])};

  emitter.finish(emitter.emitBlocks(
      product(counts), emitter.getDestinations(), accesses.getMainCoalescing(),
      [&](const Poly &block, SmallVector<Value> dests) {
        // Neighbouring blocks of a stencil share rows, and find them in L2.
        if (isStencil) {
          Index at = formula.space.delinearize(block, {counts[1], counts[0]});
          emitter.setWindow(Column, Window::ofTile(at[0], tile[1], 1, columns));
          return tileStencil(emitter, accesses, at[1], tile[0], dests);
        }
        Index at = formula.space.delinearize(block, counts);
        emitter.setWindow(Row, Window::ofTile(at[0], tile[0], 0, rows));
        emitter.setWindow(Column, Window::ofTile(at[1], tile[1], 1, columns));
        // All loads come before the first store, and so are in flight together.
        for (const Store &store : formula.stores)
          emitter.emit(store.value);
        if (mayOverwriteShared(emitter, accesses))
          gpu::BarrierOp::create(emitter.b);
        for (auto [dest, store] : llvm::zip_equal(dests, formula.stores))
          dest = emitter.emitStore(dest, store.position,
                                   emitter.emit(store.value), kTileAxes,
                                   accesses.coalesce(store), store.mask);
        return dests;
      }));
}
