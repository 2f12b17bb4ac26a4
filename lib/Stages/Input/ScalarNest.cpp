#include "ScalarNest.h"

#include "mlir/Dialect/Linalg/Transforms/Transforms.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "raddle/Core/Analysis/Independence.h"
#include "raddle/Core/Formula/LoopNest.h"
#include "raddle/Core/Index/Prover.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::raddle;

static bool isTensor(Value value) { return isa<TensorType>(value.getType()); }

SmallVector<ScalarNest::Carried> ScalarNest::getCarried(Operation *loop) {
  SmallVector<Carried> all;
  for (OpResult result : loop->getResults()) {
    if (isa<ShapedType>(result.getType()))
      continue;
    unsigned number = result.getResultNumber();
    Operation *end = loop->getRegion(0).front().getTerminator();
    auto serial = dyn_cast<scf::ForOp>(loop);
    // The first values are the last operands.
    all.push_back({loop->getOperands().take_back(loop->getNumResults())[number],
                   serial ? serial.getRegionIterArg(number) : Value(),
                   end->getOperand(number), result});
  }
  return all;
}

static std::optional<ScalarNest::Recurrence> matchRecurrence(Value previous,
                                                             Value next) {
  Operation *op = next.getDefiningOp();
  if (!op || op->getBlock() != previous.getParentBlock() ||
      llvm::count(op->getOperands(), previous) != 1)
    return std::nullopt;
  bool isFirst = op->getOperand(0) == previous;
  bool isSubtracted = isFirst && isa<arith::SubFOp, arith::SubIOp>(op);
  std::optional<vector::CombiningKind> kind =
      isSubtracted ? vector::CombiningKind::ADD : linalg::getCombinerOpKind(op);
  if (!kind)
    return std::nullopt;
  return ScalarNest::Recurrence{previous, next, op->getOperand(isFirst), *kind,
                                isSubtracted};
}

//===----------------------------------------------------------------------===//
// The walk
//===----------------------------------------------------------------------===//

/// Nothing for a tensor that has been updated since.
std::optional<ScalarNest::View> ScalarNest::getView(Value shaped) {
  if (auto known = views.find(shaped); known != views.end()) {
    const View &view = known->second;
    return view.version == arrays[view.array].version ? std::optional(view)
                                                      : std::nullopt;
  }
  auto tensor = dyn_cast<RankedTensorType>(shaped.getType());
  if (positions.isInScope(shaped) ||
      !isTileElement(getElementTypeOrSelf(shaped)) ||
      (tensor ? tensor.getEncoding() != nullptr : hasFreeStrides(shaped)) ||
      llvm::is_contained(cast<ShapedType>(shaped.getType()).getShape(), 0))
    return std::nullopt;
  // Knowing the sizes tells which spans are not negative.
  for (int64_t dim : llvm::seq(cast<ShapedType>(shaped.getType()).getRank()))
    positions.getSize(shaped, dim);
  arrays.push_back({shaped});
  return views[shaped] = {static_cast<unsigned>(arrays.size() - 1), 0};
}

/// Makes `shaped` the newest version of its array.
void ScalarNest::setView(Value shaped, View view, Value like) {
  view.version = ++arrays[view.array].version;
  views[shaped] = view;
  for (int64_t dim : llvm::seq(cast<ShapedType>(shaped.getType()).getRank()))
    positions.bindSize(shaped, dim, positions.getSize(like, dim));
}

template <typename SliceOp>
LogicalResult ScalarNest::visitSlice(SliceOp op) {
  std::optional<View> view = getView(op.getSource());
  if (!view || view->slice || !op.hasUnitStride())
    return failure();
  // An index outside any other slice could still lie inside the array.
  for (auto [dim, offset, size] :
       llvm::enumerate(op.getMixedOffsets(), op.getMixedSizes()))
    if (!isOneInteger(size) &&
        (!isZeroInteger(offset) ||
         positions.get(size) != positions.getSize(op.getSource(), dim)))
      return failure();
  view->slice = op;
  view->dropped = op.getDroppedDims();
  views[op] = *view;
  return success();
}

/// Only a slice that goes back to where it came from is updated in place.
LogicalResult ScalarNest::closeSlice(OffsetSizeAndStrideOpInterface op,
                                     Value part, Value whole) {
  std::optional<View> view = getView(part);
  if (!view || !view->slice || view->slice->getOperand(0) != whole ||
      !op.isSameAs(view->slice, [&](OpFoldResult lhs, OpFoldResult rhs) {
        return positions.get(lhs) == positions.get(rhs);
      }))
    return failure();
  llvm::SmallBitVector dropped =
      isa<tensor::InsertSliceOp>(op)
          ? cast<tensor::InsertSliceOp>(op).getDroppedDims()
          : cast<tensor::ParallelInsertSliceOp>(op).getDroppedDims();
  if (op->getNumResults() != 0)
    setView(op->getResult(0), {view->array, 0}, whole);
  return success(dropped == view->dropped);
}

LogicalResult ScalarNest::visitAccess(Operation *op, Value shaped,
                                      ValueRange indices, Value stored) {
  std::optional<View> view = getView(shaped);
  bool isConditional = isa<scf::IfOp>(op->getParentOp());
  if (!view || (isConditional && (stored || positions.isInScope(shaped))))
    return failure();
  Access access{op, view->array, blockAxes[op->getBlock()], {}};
  access.stored = stored;
  if (!view->slice)
    llvm::append_range(access.indices, indices);
  else
    for (auto [dim, offset, size] : llvm::enumerate(
             view->slice.getMixedOffsets(), view->slice.getMixedSizes())) {
      access.indices.push_back(isOneInteger(size) ? offset : indices.front());
      if (view->dropped[dim])
        continue;
      if (isOneInteger(size) && positions.get(indices.front()) != 0)
        return failure();
      indices = indices.drop_front();
    }
  for (OpFoldResult index : access.indices)
    access.subscripts.push_back(positions.get(index));
  accesses.push_back(access);
  if (!stored)
    return success();
  Array &array = arrays[view->array];
  if (!isTensor(shaped)) {
    array.isWritten = true;
    return success();
  }
  setView(op->getResult(0), *view, shaped);
  // Only a tensor that a loop carries is marked.
  return success(array.isWritten);
}

LogicalResult ScalarNest::visitLoop(LoopLikeOpInterface loop) {
  auto serial = dyn_cast<scf::ForOp>(*loop);
  auto forall = dyn_cast<scf::ForallOp>(*loop);
  if ((serial && serial.getUnsignedCmp()) || (forall && forall.getMapping()) ||
      isa<scf::IfOp>(loop->getParentOp()))
    return failure();
  Block &body = loop->getRegion(0).front();
  Axes own = blockAxes[loop->getBlock()];
  size_t depth = own.size();
  SmallVector<OpFoldResult> firsts = *loop.getLoopLowerBounds();
  SmallVector<OpFoldResult> ends = *loop.getLoopUpperBounds();
  SmallVector<OpFoldResult> steps = *loop.getLoopSteps();
  for (auto [variable, first, end, stride] :
       llvm::zip(body.getArguments(), firsts, ends, steps)) {
    int64_t step = positions.get(stride).asConstant().value_or(0);
    Type type = variable.getType();
    // A narrow counter could wrap past its end.
    if (step < 1 || !isTileElement(type) || (!type.isIndex() && step != 1))
      return failure();
    Axis axis{0, 0, positions.get(first), positions.get(end)};
    axis.span =
        positions.space.floorDiv(axis.end - axis.first + step - 1, step);
    if (positions.space.getTags(axis.span) != 0 ||
        axis.span.asConstant().value_or(1) < 1 ||
        (positions.space.getTags(axis.first) & Positions::kOpaque) != 0)
      return failure();
    if (axis.span != 1) {
      axis.counter = positions.addCounter();
      own.push_back(axes.size());
      axes.push_back(axis);
    }
    variables[variable] = axis.first + axis.counter * step;
    positions.bind(variable, variables[variable]);
  }
  blockAxes[&body] = own;

  SmallVector<std::pair<OpResult, View>, 2> updated;
  ValueRange inits = loop.getInits();
  ValueRange arguments = body.getArguments().drop_front(steps.size());
  for (auto [result, init, argument] :
       llvm::zip(loop->getResults(), inits, arguments)) {
    if (!isTensor(init))
      continue;
    std::optional<View> view = getView(init);
    if (view && !positions.isInScope(init) &&
        isa<scf::ExecuteRegionOp>(loop->getParentOp())) {
      view->array = arrays.size();
      arrays.push_back({init, /*isWritten=*/true});
    }
    if (!view || !arrays[view->array].isWritten)
      return failure();
    setView(argument, *view, init);
    updated.emplace_back(result, *view);
  }
  if (failed(visit(body)))
    return failure();
  if (forall) {
    DenseSet<Value> closed;
    for (Operation &op : forall.getTerminator().getYieldingOps()) {
      auto share = dyn_cast<tensor::ParallelInsertSliceOp>(op);
      if (!share || !closed.insert(share.getDest()).second ||
          failed(closeSlice(share, share.getSource(), share.getDest())))
        return failure();
    }
    if (closed.size() != updated.size())
      return failure();
  }
  for (auto &[result, view] : updated) {
    unsigned number = result.getResultNumber();
    std::optional<View> last =
        forall ? view : getView(body.getTerminator()->getOperand(number));
    if (!last || last->array != view.array || last->slice != view.slice)
      return failure();
    setView(result, view, inits[number]);
  }

  for (const Carried &carried : getCarried(loop))
    if (serial && own.size() > depth)
      if (auto found = matchRecurrence(carried.argument, carried.yielded)) {
        found->axes = own;
        found->axis = own.back();
        found->start = carried.init;
        recurrences.push_back(*found);
      }
  return success(llvm::all_of(loop->getResults(), [&](Value result) {
    return views.contains(result) || isTileElement(result.getType());
  }));
}

static bool isScalarOp(Operation *op) {
  return isa<arith::ArithDialect, math::MathDialect>(op->getDialect()) &&
         llvm::all_of(op->getOperandTypes(), isTileElement) &&
         llvm::all_of(op->getResultTypes(), isTileElement);
}

LogicalResult ScalarNest::visit(Block &block) {
  for (Operation &op : block.without_terminator()) {
    auto isFollowed =
        TypeSwitch<Operation *, LogicalResult>(&op)
            .Case<scf::ForOp, scf::ParallelOp, scf::ForallOp>(
                [&](auto loop) { return visitLoop(loop); })
            .Case([&](scf::IfOp branch) {
              for (Region &region : branch->getRegions())
                for (Block &side : region) {
                  Axes own = blockAxes[&block];
                  blockAxes[&side] = own;
                  if (failed(visit(side)))
                    return failure();
                }
              return success(llvm::all_of(op.getResultTypes(), isTileElement));
            })
            .Case<memref::LoadOp, tensor::ExtractOp>([&](auto load) {
              return visitAccess(load, op.getOperand(0), load.getIndices(), {});
            })
            .Case<memref::StoreOp, tensor::InsertOp>([&](auto store) {
              return visitAccess(store, op.getOperand(1), store.getIndices(),
                                 op.getOperand(0));
            })
            .Case<tensor::ExtractSliceOp, memref::SubViewOp>(
                [&](auto slice) { return visitSlice(slice); })
            .Case([&](tensor::InsertSliceOp slice) {
              return closeSlice(slice, slice.getSource(), slice.getDest());
            })
            .Case<tensor::DimOp, memref::DimOp>([&](auto size) {
              variables[size] = positions.get(size.getResult());
              return success(positions.space.getTags(variables[size]) == 0);
            })
            .Default([](Operation *own) { return success(isScalarOp(own)); });
    // A branch is copied as it is, so it must stand on its own.
    if (failed(isFollowed) ||
        (isa<scf::IfOp>(block.getParentOp()) &&
         !isa<scf::IfOp, memref::LoadOp, tensor::ExtractOp>(op) &&
         !isScalarOp(&op)))
      return failure();
  }
  return success();
}

//===----------------------------------------------------------------------===//
// Dependences
//===----------------------------------------------------------------------===//

std::optional<ScalarNest::Box> ScalarNest::findBox(const Access &access) {
  Box box;
  for (const Poly &subscript : access.subscripts) {
    Box::Side side{subscript};
    SmallVector<std::pair<unsigned, Poly>, 0> open;
    for (unsigned axis : access.axes)
      if (Poly factor = getCoefficient(subscript, axes[axis].counter);
          factor != 0) {
        if (llvm::is_contained(box.axes, axis))
          return std::nullopt;
        side.offset = side.offset - factor * axes[axis].counter;
        open.emplace_back(axis, factor);
      }
    if (positions.space.getTags(side.offset) != 0)
      return std::nullopt;
    // Each loop must begin where the faster ones end, as in `n * i + j`.
    std::optional<int64_t> stride;
    for (const Poly &factor : llvm::make_second_range(open))
      if (auto own = factor.asConstant();
          own && (!stride || std::abs(*own) < std::abs(*stride)))
        stride = own;
    side.stride = stride.value_or(1);
    while (!open.empty()) {
      auto *next = llvm::find_if(open, [&](const auto &candidate) {
        return candidate.second == side.count * side.stride;
      });
      if (next == open.end())
        return std::nullopt;
      side.axes.insert(side.axes.begin(), next->first);
      side.count = side.count * axes[next->first].span;
      open.erase(next);
    }
    box.axes.append(side.axes);
    box.sides.push_back(side);
  }
  return box;
}

bool ScalarNest::isWhole(const Access &access) {
  return access.box &&
         llvm::all_of(access.box->axes,
                      [&](unsigned axis) {
                        return positions.isNonNegative(axes[axis].span);
                      }) &&
         llvm::all_of(llvm::enumerate(access.box->sides), [&](auto own) {
           const Box::Side &side = own.value();
           return side.offset == 0 && side.stride == 1 &&
                  side.count == positions.getSize(arrays[access.array].start,
                                                  own.index());
         });
}

void ScalarNest::flipAxes() {
  std::map<AtomId, Poly> flips;
  for (Axis &axis : axes) {
    for (const Access &access : accesses)
      for (const Poly &subscript : access.subscripts)
        axis.isFlipped |=
            access.stored &&
            getCoefficient(subscript, axis.counter).asConstant().value_or(0) <
                0;
    if (axis.isFlipped)
      flips[*axis.counter.asAtom()] = axis.span - 1 - axis.counter;
  }
  for (Access &access : accesses)
    for (Poly &subscript : access.subscripts)
      subscript = positions.space.substitute(subscript, flips);
  for (Poly &variable : llvm::make_second_range(variables))
    variable = positions.space.substitute(variable, flips);
}

void ScalarNest::findCarriedLoad(Access &store) {
  for (Access &load : MutableArrayRef(accesses.begin(), &store)) {
    if (load.stored || load.array != store.array ||
        load.op->getBlock() != store.op->getBlock())
      continue;
    if (store.box->axes.size() < store.axes.size()) {
      if (load.subscripts != store.subscripts)
        continue;
      store.accumulator = load.op->getResult(0);
      load.isCarried = true;
      return;
    }
    auto found = matchRecurrence(load.op->getResult(0), store.stored);
    for (auto [dim, side] : llvm::enumerate(store.box->sides)) {
      if (!found || side.axes.size() != 1)
        continue;
      Index before = store.subscripts;
      before[dim] =
          before[dim] + side.stride * (axes[side.axes[0]].isFlipped ? 1 : -1);
      if (load.subscripts != before)
        continue;
      found->axes = store.axes;
      found->axis = side.axes[0];
      recurrences.push_back(*found);
      load.isCarried = true;
      return;
    }
  }
}

/// Whether they can touch one element only in the same trip of each loop that
/// is around both.
bool ScalarNest::meetWithinTrips(const Access &store,
                                 const Access &other) const {
  Axes pinned;
  for (auto [dim, side, own, theirs] :
       llvm::enumerate(store.box->sides, store.subscripts, other.subscripts)) {
    if (own == theirs) {
      pinned.append(side.axes);
    } else if (side.axes.empty() && (own - theirs).asConstant()) {
      return true;
    } else if (other.box && other.box->sides[dim].offset == side.offset) {
      // In `n * i + j` and `n * i + k`, the faster loops stay below `n`.
      for (auto [axis, same] :
           llvm::zip(side.axes, other.box->sides[dim].axes)) {
        if (axis != same ||
            getCoefficient(own - theirs, axes[axis].counter) != 0)
          break;
        pinned.push_back(axis);
      }
    }
  }
  return llvm::all_of(store.axes, [&](unsigned axis) {
    return !llvm::is_contained(other.axes, axis) ||
           llvm::is_contained(pinned, axis);
  });
}

LogicalResult ScalarNest::analyze(const BufferAliases &aliases) {
  Block &body = source.getRegion().front();
  if (failed(visit(body)))
    return failure();
  for (Value result : body.getTerminator()->getOperands())
    if (isTensor(result)) {
      std::optional<View> view = getView(result);
      if (!view || view->slice)
        return failure();
      yieldedArrays[result] = view->array;
    }
  for (const Array &written : arrays)
    for (const Array &other : arrays)
      if (written.isWritten && &written != &other && !isTensor(written.start) &&
          !isTensor(other.start) &&
          aliases.mayAlias(written.start, other.start))
        return failure();

  flipAxes();
  for (Access &access : accesses)
    access.box = findBox(access);
  for (Access &store : accesses) {
    if (!store.stored)
      continue;
    if (!store.box || llvm::any_of(store.box->sides, [](const Box::Side &side) {
          return side.stride < 0;
        }))
      return failure();
    size_t known = recurrences.size();
    findCarriedLoad(store);
    Value carried = recurrences.size() > known ? recurrences.back().previous
                                               : store.accumulator;
    for (const Access &other : accesses)
      if (&other != &store && other.array == store.array &&
          (!carried || other.op != carried.getDefiningOp()) &&
          !meetWithinTrips(store, other))
        return failure();
  }
  return success();
}
