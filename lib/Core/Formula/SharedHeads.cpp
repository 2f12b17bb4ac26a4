// Finds the heads of attention that read the same keys, however that is
// written.

#include "raddle/Core/Dialect/Raddle.h"
#include "raddle/Core/Formula/Accesses.h"

using namespace mlir;
using namespace mlir::raddle;

/// Only a guess, which `matchProducts` proves.
static Domain::Shape findSharingHeads(const Formula &formula) {
  constexpr int64_t kMaxHeads = 128;
  SmallVector<const Node *> loads;
  for (const ProductOperand &operand : formula.products->getFetched())
    if (operand.getAxes() & bitOf(K))
      loads.append(formula.collect(Node::Load, operand.node));
  auto sharesWithFirst = [&](int64_t batch) {
    return llvm::all_of(loads, [&](const Node *load) {
      return probe(formula, load->position, Batch, batch) ==
             probe(formula, load->position, Batch, 0);
    });
  };
  const Poly &batches = formula.domain->getExtent(Batch);
  Domain::Shape shape{0, 0, 0};
  for (int64_t heads = 2;
       heads <= kMaxHeads && batches != 0 && sharesWithFirst(heads - 1);
       ++heads)
    if (batches.isMultipleOf(heads))
      shape.sharingHeads = heads;
  int64_t count = batches.asConstant().value_or(0);
  for (int64_t heads = std::min(kMaxHeads, count / 2);
       heads > 1 && shape.sharingHeads == 1; --heads)
    if (count % heads == 0 && sharesWithFirst(count / heads))
      shape = {0, 0, 0, /*isAttention=*/true, heads, /*areSpread=*/true};
  return shape;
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
  auto matchWith = [&](Domain::Shape shape) {
    placeMembers(kernel, shape);
    buildStores(kernel);
    return match();
  };
  if (!match() || !products->attention)
    return;
  Domain::Shape shared = findSharingHeads(*this);
  ScheduleAttr schedule = getSchedule(kernel);
  std::optional<int64_t> rows = domain->getExtent(Row).asConstant();
  if (!rows && schedule && schedule.getRoute() != Route::WGMMA)
    rows = schedule.getTile().front();
  if (rows.value_or(INT64_MAX) > kFewRows)
    sharingHeads = shared.sharingHeads;
  else if (shared.sharingHeads > 1 && !matchWith(shared))
    matchWith({0, 0, 0});
}
