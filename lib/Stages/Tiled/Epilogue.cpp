// What follows a tile's products: the elementwise ops, and the stores.

#include "ProductTiler.h"

#include "raddle/Core/Schedule/Resources.h"

using namespace mlir;
using namespace mlir::raddle;

void ProductTiler::defineResults(const Accumulators &accs) {
  for (auto [product, value] :
       llvm::zip_equal(products.getResults(), conclude(accs))) {
    if (!startsAtInit())
      value = add(value, getInit(product));
    emitter.define(product.node, value);
  }
}

Value ProductTiler::getInit(const Product &product) {
  return emitter.broadcast(emitter.emit(product.node->operands[2]),
                           bitOf(Row) | bitOf(product.rhs.across));
}

/// An accumulator's own layout touches whole sectors, unless the elements are
/// narrow. Only those go through shared memory: on `wgmma` as a box, if there
/// is room beside the buffers, which the next tile is filling already.
SmallVector<Value> ProductTiler::store(const Tiles &tiles,
                                       SmallVector<Value> dests) {
  auto isNarrow = [&](Type type) { return getStorageBytes(type) < 4; };
  auto coalesce = [&](const auto &access, Type type) {
    return isNarrow(type) && !isAsync() ? accesses.coalesce(access)
                                        : std::nullopt;
  };
  emitter.coalesceLoad = [&](const Node *load) {
    return coalesce(load, load->type);
  };
  int64_t room =
      Resources::estimate(Choice::of(schedule), formula, emitter.chip)
          .getSpareBytes(emitter.chip);
  for (auto [dest, store] : llvm::zip_equal(dests, formula.stores)) {
    Type type = store.value->type;
    Value value = emitter.emit(store.value);
    int64_t bytes = getSize(Row) * getSize(Column) * getStorageBytes(type);
    std::optional<Box> box;
    if (isAsync() && schedule.getIndexBits() == 32 && isNarrow(type) &&
        bytes <= room)
      box = accesses.findBox(store);
    if (!box || getSize(box->axes[0]) * getStorageBytes(type) % 32 != 0) {
      dest = emitter.emitStore(dest, store.position, value, kResultAxes,
                               coalesce(store, type));
      continue;
    }
    room -= bytes;
    auto [origin, offset, sizes, strides] = locate(*box, tiles);
    dest = WriteBoxOp::create(
               b, dest.getType(), emitter.broadcast(value, kResultAxes), dest,
               origin, offset, sizes, strides, box->across, box->axes[0] - Row)
               .getResult();
  }
  emitter.coalesceLoad = {};
  return dests;
}
