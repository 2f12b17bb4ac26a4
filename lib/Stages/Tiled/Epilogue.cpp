// What follows a tile's products: the elementwise ops, and the stores.
//
// On `wgmma` it goes through the tile in slices, so that it needs few registers
// beside the sums, and little shared memory beside the next tile's operands.
// Each slice's inputs are loaded while the one before is computed. A long
// formula runs in a loop over them, to stay within the instruction cache.

#include "ProductTiler.h"

#include "raddle/Core/Schedule/Resources.h"

#include <numeric>

using namespace mlir;
using namespace mlir::raddle;

/// The shortest line of a box.
constexpr int64_t kLeastLineBytes = 32;

void ProductTiler::defineResults(ArrayRef<Value> values) {
  if (products.groupSum)
    return emitter.define(products.groupSum, values.front());
  for (auto [product, value] : llvm::zip_equal(products.getResults(), values))
    emitter.define(product.node,
                   startsAtInit() ? value : add(value, getInit(product)));
}

Value ProductTiler::getInit(const Product &product) {
  return emitter.broadcast(emitter.emit(product.node->operands[2]),
                           bitOf(product.lhs.across) |
                               bitOf(product.rhs.across));
}

void ProductTiler::prefetchInputs() {
  for (const Node *load : products.inputs)
    if (formula.collect(Node::Load, load).size() == 1)
      emitter.prefetch(load);
}

/// An accumulator's own layout touches whole sectors, unless the elements are
/// narrow or the rows are misaligned. Only those go through shared memory: on
/// `wgmma` as a box, and if there is room beside the buffers, which the next
/// tile is filling already.
SmallVector<ProductTiler::Exit, 1> ProductTiler::planExits() {
  Resources needs = Resources::estimate(choice, formula, emitter.chip);
  int64_t room = needs.getSpareBytes(emitter.chip);
  SmallVector<Exit, 1> exits(formula.stores.size());
  for (auto [exit, store] : llvm::zip_equal(exits, formula.stores)) {
    int64_t bytes = getStorageBytes(store.value->type);
    if (isAsync() && schedule.getIndexBits() == 32 && bytes < 4 &&
        store.spansColumns && needs.resultBytes != 0 &&
        needs.resultBytes <= room)
      exit.box = accesses.findBox(store);
    if (exit.box && exit.box->axes[0] == products.getRightAxis() &&
        std::gcd(getShareWidth(choice), Slicing::plan(choice, products).width) *
                bytes % kLeastLineBytes !=
            0)
      exit.box.reset();
  }
  if (llvm::any_of(exits,
                   [](const Exit &exit) { return exit.box.has_value(); }))
    room -= needs.resultBytes;
  if (isAsync() && (needs.resultBytes == 0 || needs.resultBytes > room))
    return exits;
  for (auto [exit, store] : llvm::zip_equal(exits, formula.stores)) {
    int64_t bytes = getStorageBytes(store.value->type);
    if (std::optional<Coalescing> coalescing = accesses.coalesce(store);
        coalescing && (bytes < 4 || (bytes == 4 && coalescing->width == 1 &&
                                     choice.route != Route::FMA)))
      exit.coalescing = coalescing;
  }
  return exits;
}

void ProductTiler::storeRows(MutableArrayRef<Value> dests) {
  for (auto [dest, store] : llvm::zip_equal(dests, formula.stores))
    if (!store.spansColumns)
      dest = emitter.emitStore(dest, store.position, emitter.emit(store.value),
                               bitOf(Row), {});
}

void ProductTiler::storeSlice(ArrayRef<Value> results, ArrayRef<Exit> exits,
                              MutableArrayRef<Value> dests) {
  defineResults(results);
  SmallVector<Value> values =
      llvm::map_to_vector(formula.stores, [&](const Store &store) {
        return store.spansColumns ? emitter.emit(store.value) : Value();
      });
  for (auto [dest, store, value, exit] :
       llvm::zip_equal(dests, formula.stores, values, exits)) {
    if (!value)
      continue;
    if (!exit.box) {
      dest = emitter.emitStore(dest, store.position, value, kResultAxes,
                               exit.coalescing);
      continue;
    }
    auto [origin, offset, sizes, strides, taps] = locate(*exit.box);
    dest = WriteBoxOp::create(b, dest.getType(),
                              emitter.broadcast(value, kResultAxes), dest,
                              origin, offset, sizes, strides, exit.box->across,
                              getResultDim(exit.box->axes[0]))
               .getResult();
  }
}

/// Registers have no addresses, so this is a chain of selects.
SmallVector<Value> ProductTiler::selectSlice(ArrayRef<Value> tiles,
                                             Value number, int64_t width) {
  return llvm::map_to_vector(tiles, [&](Value tile) {
    Value slice = readSlice(tile, 1, 0, width);
    for (int64_t other = 1;
         other * width < cast<VectorType>(tile.getType()).getDimSize(1);
         ++other) {
      Value isChosen = arith::CmpIOp::create(b, arith::CmpIPredicate::eq,
                                             number, emitter.emit(Poly(other)));
      slice = arith::SelectOp::create(
          b, isChosen, readSlice(tile, 1, other * width, width), slice);
    }
    return slice;
  });
}

SmallVector<Value> ProductTiler::store(const Accumulators &accs,
                                       SmallVector<Value> dests) {
  Axis right = products.getRightAxis();
  const Window whole = emitter.getWindow(right);
  Slicing slicing = isAsync() ? Slicing::plan(choice, products)
                              : Slicing{.width = whole.size};
  int64_t width = slicing.width;
  auto inSlice = [&](const Poly &start, function_ref<void()> body) {
    emitter.scoped([&] {
      emitter.setWindow(right,
                        {whole.origin + start,
                         std::min(width, whole.size - start.getConstant()),
                         whole.dim, whole.limit});
      body();
      return Value();
    });
  };

  SmallVector<const Node *> early;
  for (const Node *load : products.inputs) {
    if (isAsync() && !(load->axes & bitOf(right)))
      emitter.emit(load);
    else if (slicing.loadsAhead)
      early.push_back(load);
  }
  TileEmitter::Emitted ahead;
  inSlice(0, [&] { ahead = emitter.emitApart(early); });
  SmallVector<Value> results =
      conclude(choice.parts > 1 ? accs : waitForAll(accs));
  storeRows(dests);
  SmallVector<Exit, 1> exits = planExits();
  if (slicing.isLoop && width != whole.size)
    return emitter.emitLoop(
        whole.size / width, dests,
        [&](const Poly &number, SmallVector<Value> carried) {
          emitter.readFrom(carried);
          inSlice(number * width, [&] {
            storeSlice(selectSlice(results, emitter.emit(number), width), exits,
                       carried);
          });
          return carried;
        });

  if (!isAsync())
    emitter.coalesceLoad = [&](const Node *load) {
      return getStorageBytes(load->type) < 4 ? accesses.coalesce(load)
                                             : std::nullopt;
    };
  for (int64_t start = 0; start < whole.size; start += width) {
    TileEmitter::Emitted inputs = std::exchange(ahead, {});
    if (start + width < whole.size)
      inSlice(start + width, [&] { ahead = emitter.emitApart(early); });
    inSlice(start, [&] {
      for (auto [load, value] : inputs)
        emitter.define(load, value);
      storeSlice(llvm::map_to_vector(results,
                                     [&](Value result) {
                                       return readSlice(
                                           result, 1, start,
                                           emitter.getWindow(right).size);
                                     }),
                 exits, dests);
    });
    emitter.readFrom(dests);
  }
  emitter.coalesceLoad = {};
  return dests;
}

/// Each block of the cluster finishes some of the tile's columns. Of a narrow
/// tile, the last ones get none.
SmallVector<Value> ProductTiler::storeShare(const Accumulators &accs,
                                            const Part &part,
                                            SmallVector<Value> dests) {
  IndexSpace &space = formula.space;
  Axis right = products.getRightAxis();
  Window window = emitter.getWindow(right);
  int64_t shares = window.size / getShareWidth(choice);
  Poly share = space.mod(part.index, shares);
  window.size /= shares;
  window.origin = window.origin + share * window.size;
  emitter.setWindow(right, window);
  Accumulators finished = waitForAll(accs);
  Accumulators sums =
      SumPartsOp::create(
          b,
          SmallVector<Type>(
              accs.size(),
              emitter.getTileType(kResultAxes, products.getSumType())),
          finished, emitter.emit(share))
          .getResults();
  if (shares == choice.parts)
    return store(sums, std::move(dests));
  return emitter.emitLoop(
      space.floorDiv(choice.parts - 1 + shares - part.index, choice.parts),
      dests, [&](const Poly &, SmallVector<Value> carried) {
        emitter.readFrom(carried);
        return store(sums, std::move(carried));
      });
}
