// Finds the heads of attention that read the same keys, however that is
// written.

#include "raddle/Core/Dialect/Raddle.h"
#include "raddle/Core/Formula/Accesses.h"

using namespace mlir;
using namespace mlir::raddle;

/// Only a guess, which `matchProducts` proves.
int64_t Formula::countSharingHeads() {
  constexpr int64_t kMaxHeads = 128;
  SmallVector<const Node *> loads;
  for (const ProductOperand &operand : products->getFetched())
    if (operand.getAxes() & bitOf(K))
      loads.append(collect(Node::Load, operand.node));
  const Poly &batches = domain->getExtent(Batch);
  int64_t most = 1;
  for (int64_t heads = 2; heads <= kMaxHeads && batches != 0; ++heads) {
    if (llvm::any_of(loads, [&](const Node *load) {
          return probe(*this, load->position, Batch, heads - 1) !=
                 probe(*this, load->position, Batch, 0);
        }))
      break;
    if (batches.isMultipleOf(heads))
      most = heads;
  }
  return most;
}

/// Heads that share their keys become rows, where their own rows are too few to
/// fill a tile. For a dynamic number, the schedule says whether it expects
/// that.
void Formula::matchProducts(func::FuncOp kernel) {
  constexpr int64_t kFewRows = 64;
  auto match = [&] {
    std::optional<Products> matched = Products::match(*this, getChip(kernel));
    products = matched ? std::make_shared<Products>(*matched) : nullptr;
    return matched.has_value();
  };
  auto matchWith = [&](int64_t heads) {
    placeMembers(kernel, {0, 0, 0, /*isAttention=*/true, heads});
    buildStores(kernel);
    return match();
  };
  if (!match() || !products->attention)
    return;
  int64_t heads = countSharingHeads();
  ScheduleAttr schedule = getSchedule(kernel);
  std::optional<int64_t> rows = domain->getExtent(Row).asConstant();
  if (!rows && schedule && schedule.getRoute() != Route::WGMMA)
    rows = schedule.getTile().front();
  if (rows.value_or(INT64_MAX) > kFewRows)
    sharingHeads = heads;
  else if (heads > 1 && !matchWith(heads))
    matchWith(1);
}
