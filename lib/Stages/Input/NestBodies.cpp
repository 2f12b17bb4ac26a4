// Computes the scalars of a nest in the bodies of linalg.generic ops.

#include "LoopDistributor.h"

#include "Generics.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Transforms/RegionUtils.h"

using namespace mlir;
using namespace mlir::raddle;

void LoopDistributor::begin(Body &body) {
  for (auto [loop, axis] : llvm::enumerate(body.axes))
    body.counters[getCounter(axis)] = linalg::IndexOp::create(body.b, loop);
}

Values LoopDistributor::finish(Body &body, ArrayRef<Table> inits,
                               ValueRange yielded) {
  linalg::YieldOp::create(body.b, yielded);
  // It only gives the loops that no operand has their extents.
  Axes missing = llvm::filter_to_vector<4>(body.axes, [&](unsigned axis) {
    return llvm::none_of(
        llvm::concat<const Table>(body.inputs, inits),
        [&](const Table &own) { return llvm::is_contained(own.axes, axis); });
  });
  if (!missing.empty()) {
    body.block->insertArgument(body.inputs.size(), host.getI8Type(),
                               host.getLoc());
    body.inputs.push_back(
        {tensor::EmptyOp::create(host, getTrips(missing), host.getI8Type()),
         missing});
  }
  Values operands;
  SmallVector<AffineMap> maps;
  for (const Table &table : llvm::concat<const Table>(body.inputs, inits)) {
    operands.push_back(table.tensor);
    maps.push_back(AffineMap::getMultiDimMapWithTargets(
        body.axes.size(),
        llvm::map_to_vector(table.axes,
                            [&](unsigned axis) -> unsigned {
                              return llvm::find(body.axes, axis) -
                                     body.axes.begin();
                            }),
        host.getContext()));
  }
  auto iterators = llvm::map_to_vector(body.axes, [&](unsigned axis) {
    return llvm::is_contained(inits.front().axes, axis)
               ? utils::IteratorType::parallel
               : utils::IteratorType::reduction;
  });
  ValueRange outputs = ValueRange(operands).take_back(inits.size());
  auto op = linalg::GenericOp::create(
      host, outputs.getTypes(), ValueRange(operands).drop_back(inits.size()),
      outputs, maps, iterators);
  op.getRegion().push_back(body.block.release());
  return op.getResults();
}

Value LoopDistributor::finishMap(Body &body, const Axes &layout,
                                 Value element) {
  if (auto input = dyn_cast<BlockArgument>(element);
      input && input.getOwner() == body.block.get() &&
      body.inputs[input.getArgNumber()].axes == layout)
    return body.inputs[input.getArgNumber()].tensor;
  body.block->addArgument(element.getType(), element.getLoc());
  Table init{tensor::EmptyOp::create(host, getTrips(layout), element.getType()),
             layout};
  return finish(body, init, element).front();
}

LoopDistributor::Table
LoopDistributor::tabulate(const Axes &layout,
                          function_ref<Value(Body &)> element) {
  Body body(host, layout);
  begin(body);
  return {finishMap(body, layout, element(body)), layout};
}

Value LoopDistributor::locate(Body &body, const Poly &position) {
  return positions.emit(
      body.b, positions.space.substitute(position, body.fixed), body.counters);
}

Value LoopDistributor::read(Body &body, const Table &table) {
  if (llvm::any_of(table.axes, [&](unsigned axis) {
        return body.fixed.contains(getCounter(axis));
      }))
    return body.b.read(table.tensor,
                       llvm::map_to_vector(table.axes, [&](unsigned axis) {
                         return locate(body, nest.axes[axis].counter);
                       }));
  body.inputs.push_back(table);
  return body.block->insertArgument(body.inputs.size() - 1,
                                    getElementTypeOrSelf(table.tensor),
                                    host.getLoc());
}

Value LoopDistributor::gather(Body &body, const Access &access) {
  Value tensor = seen.lookup(access.op);
  if (!tensor)
    return refuse(body, access.op->getResult(0).getType());
  Values place;
  for (auto [index, subscript] : llvm::zip(access.indices, access.subscripts))
    place.push_back((positions.space.getTags(subscript) & Positions::kOpaque)
                        ? get(body, cast<Value>(index))
                        : locate(body, subscript));
  return tensor::ExtractOp::create(body.b, access.op->getLoc(), tensor, place);
}

/// `element` in one trip of a loop that is no axis of the body.
Value LoopDistributor::unlessEmpty(Body &body, unsigned axis, Poly trip,
                                   Value otherwise,
                                   function_ref<Value()> element) {
  body.fixed[getCounter(axis)] = std::move(trip);
  Value result = body.b.branch(
      body.b.of(trips[axis]) > 0, [&] { return Values{element()}; },
      [&] { return Values{otherwise}; })[0];
  body.fixed.erase(getCounter(axis));
  return result;
}

Value LoopDistributor::load(Body &body, const Access &access) {
  if (access.isCarried || !seen.contains(access.op))
    return refuse(body, access.op->getResult(0).getType());
  // A slice does not fuse into an op under a condition.
  if (!access.box || !body.fixed.empty() || !isInside(access) ||
      (body.isGuarded && !nest.isWhole(access)))
    return gather(body, access);
  Location loc = host.getLoc();
  host.setLoc(access.op->getLoc());
  Value tensor = readBox(access, seen[access.op]);
  host.setLoc(loc);
  return read(body, {tensor, access.box->axes});
}

Value LoopDistributor::getResult(Body &body, OpResult result) {
  // The end of a scan is not summed again, in another order.
  for (const ScalarNest::Carried &own :
       ScalarNest::getCarried(result.getOwner())) {
    const Recurrence *scan = recurrenceOf.lookup(own.argument);
    if (own.result != result || !scan || !tables.contains(scan->next))
      continue;
    return unlessEmpty(body, scan->axis, getEnd(scan->axis, /*isLast=*/true),
                       get(body, own.init),
                       [&] { return read(body, tables[scan->next]); });
  }
  if (!tables.contains(result))
    emitFold(result.getOwner());
  return isRefused ? refuse(body, result.getType())
                   : read(body, tables[result]);
}

Value LoopDistributor::get(Body &body, Value value) {
  if (!positions.isInScope(value))
    return value;
  if (Value known = body.values.lookupOrNull(value))
    return known;
  Operation *op = value.getDefiningOp();
  const Recurrence *scan = recurrenceOf.lookup(value);
  Value own;
  if (isRefused)
    return refuse(body, value.getType());
  if (nest.variables.contains(value)) {
    own = body.b.convert(locate(body, nest.variables[value]), value.getType());
  } else if (scan && !body.values.contains(scan->previous)) {
    if (!tables.contains(value))
      emitScan(value, chooseLayout(scan->axes));
    own = isRefused ? refuse(body, value.getType()) : read(body, tables[value]);
  } else if (!op) {
    own = refuse(body, value.getType());
  } else if (const Access *access = accessOf.lookup(op)) {
    own = load(body, *access);
  } else if (isa<LoopLikeOpInterface>(op)) {
    own = getResult(body, cast<OpResult>(value));
  } else {
    SetVector<Value> used(op->operand_begin(), op->operand_end());
    getUsedValuesDefinedAbove(op->getRegions(), used);
    for (Value operand : used)
      get(body, operand);
    if (isRefused)
      return refuse(body, value.getType());
    body.b.clone(*op, body.values);
    op->walk([&](memref::LoadOp inner) {
      auto copy = body.values.lookup(inner).getDefiningOp<memref::LoadOp>();
      if (!seen.contains(inner))
        isRefused = true;
      else
        IRRewriter(copy).replaceOpWithNewOp<tensor::ExtractOp>(
            copy, seen[inner], copy.getIndices());
    });
    return body.values.lookup(value);
  }
  body.values.map(value, own);
  return own;
}
