// A framework that has made `cache[layer, :, at] = new` a value takes a view of
// the cache, updates the view, and puts it back. Each of those steps would
// copy. So the update is moved to the whole tensor, one view at a time:
//
//     put_back(update(view(x), at), x)  =  update(x, where `at` lies in x)
//
// The checks are in place by now, and go on testing the view's own bounds.

#include "Generics.h"
#include "Positions.h"
#include "Slices.h"
#include "raddle/Stages/Input/Passes.h"

#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/IRMapping.h"
#include "raddle/Core/Analysis/ValueFlow.h"
#include "raddle/Core/Builder/Checks.h"
#include "raddle/Core/Builder/Simplify.h"
#include "raddle/Core/Dialect/Raddle.h"
#include "raddle/Core/Sparse/Code.h"

namespace mlir::raddle {
#define GEN_PASS_DEF_UPDATETHROUGHVIEWS
#include "raddle/Stages/Input/Passes.h.inc"
} // namespace mlir::raddle

using namespace mlir;
using namespace mlir::raddle;

constexpr int64_t kNoDim = -1;

namespace {
/// A slice, a reshape or a transpose of `whole`.
class View {
public:
  View(Operation *op, Positions &positions) : op(op), positions(positions) {}

  Value getWhole() const { return op->getOperand(0); }
  /// Whether `back` takes an update of the view to one of the whole.
  bool isUndoneBy(Operation *back) const;
  Values locate(Code &b, ValueRange at) const;
  /// For each dimension of the whole, the view's that runs along it. Fails if
  /// two of either are joined.
  std::optional<SmallVector<int64_t>> matchDims() const;

  Operation *op;

private:
  Positions &positions;
};
} // namespace

/// For each dimension of the operand, the result's. Null for any other op.
static AffineMap matchTranspose(Operation *op) {
  auto generic = dyn_cast<linalg::GenericOp>(op);
  if (!generic || !generic.hasPureTensorSemantics() ||
      !generic.isSingleInputOutput() || getSchedule(op) ||
      generic.getBody()->getOperations().size() != 1 ||
      generic.getBody()->front().getOperand(0) !=
          generic.getBody()->getArgument(0))
    return {};
  SmallVector<AffineMap> maps = generic.getIndexingMapsArray();
  return maps[0].isPermutation() && maps[1].isPermutation()
             ? maps[0].compose(inversePermutation(maps[1]))
             : AffineMap();
}

static SmallVector<ReassociationIndices, 4> getGroups(Operation *op) {
  if (auto collapse = dyn_cast<tensor::CollapseShapeOp>(op))
    return collapse.getReassociationIndices();
  return cast<tensor::ExpandShapeOp>(op).getReassociationIndices();
}

static ArrayRef<int64_t> getShape(Value tensor) {
  return cast<ShapedType>(tensor.getType()).getShape();
}

constexpr auto isReshapeOp =
    llvm::IsaPred<tensor::CollapseShapeOp, tensor::ExpandShapeOp>;

bool View::isUndoneBy(Operation *back) const {
  Value whole = getWhole();
  if (back->getNumResults() != 1 ||
      back->getResult(0).getType() != whole.getType())
    return false;
  if (auto slice = dyn_cast<tensor::ExtractSliceOp>(op)) {
    auto insert = dyn_cast<tensor::InsertSliceOp>(back);
    return insert && insert.getDest() == whole && !getSchedule(back) &&
           slice.isSameAs(insert, isEqualConstantIntOrValue);
  }
  if (isReshapeOp(op))
    return isReshapeOp(back) &&
           llvm::all_of(llvm::seq(std::ssize(getShape(whole))),
                        [&](int64_t dim) {
                          return positions.getSize(whole, dim) ==
                                 positions.getSize(back->getResult(0), dim);
                        });
  AffineMap inverse = matchTranspose(back);
  return inverse && matchTranspose(op).compose(inverse).isIdentity();
}

Values View::locate(Code &b, ValueRange at) const {
  if (AffineMap order = matchTranspose(op))
    return b.apply(order, at);
  if (auto slice = dyn_cast<tensor::ExtractSliceOp>(op))
    return locateInWhole(b, slice, at);
  Values outer(getShape(getWhole()).size(), b.index(0));
  bool joins = isa<tensor::CollapseShapeOp>(op);
  Value finer = joins ? getWhole() : op->getResult(0);
  for (auto [coarse, group] : llvm::enumerate(getGroups(op))) {
    auto dims = llvm::filter_to_vector(
        group, [&](int64_t dim) { return getShape(finer)[dim] != 1; });
    Values sizes, own;
    for (int64_t dim : dims) {
      sizes.push_back(positions.emit(b, positions.getSize(finer, dim)));
      own.push_back(joins ? Value() : at[dim]);
    }
    if (!joins)
      outer[coarse] = b.linearize(own, sizes);
    else
      for (auto [dim, place] :
           llvm::zip_equal(dims, b.delinearize(b.of(at[coarse]), sizes)))
        outer[dim] = place;
  }
  return outer;
}

std::optional<SmallVector<int64_t>> View::matchDims() const {
  SmallVector<int64_t> dims(getShape(getWhole()).size(), kNoDim);
  if (AffineMap order = matchTranspose(op)) {
    for (auto [dim, own] : llvm::enumerate(dims))
      own = order.getDimPosition(dim);
  } else if (auto slice = dyn_cast<tensor::ExtractSliceOp>(op)) {
    llvm::SmallBitVector dropped = slice.getDroppedDims();
    int64_t kept = 0;
    for (auto [dim, own] : llvm::enumerate(dims))
      own = dropped[dim] ? kNoDim : kept++;
  } else {
    bool joins = isa<tensor::CollapseShapeOp>(op);
    ArrayRef<int64_t> finer = getShape(joins ? getWhole() : op->getResult(0));
    for (auto [coarse, group] : llvm::enumerate(getGroups(op))) {
      auto wide = llvm::filter_to_vector(
          group, [&](int64_t dim) { return finer[dim] != 1; });
      if (wide.size() > 1)
        return std::nullopt;
      for (int64_t dim : wide)
        dims[joins ? dim : coarse] = joins ? static_cast<int64_t>(coarse) : dim;
    }
  }
  return dims;
}

/// All names of the tensor that a loop carries, if it only moves single
/// elements of it.
static SetVector<Value> findCarried(OpResult result) {
  auto loop = cast<scf::ForOp>(result.getOwner());
  OpOperand *init = loop.getTiedLoopInit(result);
  SetVector<Value> names;
  names.insert(loop.getTiedLoopRegionIterArg(init));
  for (size_t next = 0; next < names.size(); ++next)
    for (OpOperand &use : names[next].getUses()) {
      Operation *user = use.getOwner(), *parent = user->getParentOp();
      auto inner = dyn_cast<scf::ForOp>(user);
      if (isa<tensor::InsertOp>(user))
        names.insert(user->getResult(0));
      else if (inner)
        names.insert_range(
            std::array<Value, 2>{inner.getTiedLoopRegionIterArg(&use),
                                 inner.getTiedLoopResult(&use)});
      else if (isa<scf::YieldOp>(user) && parent != loop &&
               isa<scf::ForOp, scf::IfOp>(parent))
        names.insert(parent->getResult(use.getOperandNumber()));
      else if (&use != loop.getTiedLoopYieldedValue(
                           cast<BlockArgument>(names[0])) &&
               (!isa<tensor::ExtractOp>(user) || !getChecks(user).empty()))
        return {};
    }
  return names;
}

static Value moveLoop(OpResult result, const View &view) {
  auto loop = cast<scf::ForOp>(result.getOwner());
  OpOperand *init = loop.getTiedLoopInit(result);
  SetVector<Value> names = findCarried(result);
  auto isClosed = [&](Value name) {
    return llvm::all_of(getIncoming(name), [&](OpOperand *use) {
      return use == init || names.contains(use->get());
    });
  };
  if (names.empty() || !llvm::all_of(names, isClosed))
    return nullptr;
  init->set(view.getWhole());
  result.setType(view.getWhole().getType());
  for (Value name : names) {
    name.setType(view.getWhole().getType());
    for (Operation *user : llvm::to_vector(name.getUsers())) {
      Code b(user);
      if (auto read = dyn_cast<tensor::ExtractOp>(user))
        read.getIndicesMutable().assign(view.locate(b, read.getIndices()));
      else if (auto write = dyn_cast<tensor::InsertOp>(user))
        write.getIndicesMutable().assign(view.locate(b, write.getIndices()));
    }
  }
  return result;
}

static Value moveInsertion(tensor::InsertSliceOp insert, const View &view) {
  std::optional<SmallVector<int64_t>> dims = view.matchDims();
  if (!dims || getSchedule(insert))
    return nullptr;
  SmallVector<OpFoldResult> own = insert.getMixedSizes();
  for (auto [dim, size] : llvm::enumerate(own))
    if (!llvm::is_contained(*dims, static_cast<int64_t>(dim)) &&
        !isOneInteger(size))
      return nullptr;

  Code b(insert);
  auto toValues = [&](ArrayRef<OpFoldResult> numbers) {
    return getValueOrCreateConstantIndexOp(b, b.getLoc(), numbers);
  };
  Value source = insert.getSource();
  llvm::SmallBitVector dropped = insert.getDroppedDims();
  // The source's dimensions in the whole's order. It loses those that the whole
  // lacks.
  SmallVector<int64_t> order;
  for (int64_t dim : *dims)
    if (dim != kNoDim && !dropped[dim])
      order.push_back(llvm::count_if(
          llvm::seq(dim), [&](int64_t before) { return !dropped[before]; }));
  if (order.size() != getShape(source).size()) {
    SmallVector<ReassociationIndices> groups(order.size());
    for (int64_t dim :
         llvm::seq(order.empty() ? 0 : std::ssize(getShape(source))))
      groups[std::min<size_t>(llvm::lower_bound(order, dim) - order.begin(),
                              order.size() - 1)]
          .push_back(dim);
    source = tensor::CollapseShapeOp::create(b, source, groups);
  } else if (!llvm::is_sorted(order)) {
    source = b.transpose(source, order);
  }
  SmallVector<OpFoldResult> sizes, strides;
  auto slice = dyn_cast<tensor::ExtractSliceOp>(view.op);
  Values steps = toValues(insert.getMixedStrides());
  for (auto [outer, dim] : llvm::enumerate(*dims)) {
    sizes.push_back(dim == kNoDim ? b.getIndexAttr(1) : own[dim]);
    Num step = dim == kNoDim ? b.index(1) : b.of(steps[dim]);
    strides.push_back(
        getAsOpFoldResult((slice && dim != kNoDim
                               ? step * toValues(slice.getMixedStrides())[outer]
                               : step)
                              .value));
  }
  return tensor::InsertSliceOp::create(
      b, source, view.getWhole(),
      getAsOpFoldResult(view.locate(b, toValues(insert.getMixedOffsets()))),
      sizes, strides);
}

/// Gives the update of the whole, or null.
static Value moveOut(Value updated, Positions &positions) {
  auto insert = updated.getDefiningOp<tensor::InsertSliceOp>();
  Value dest = insert ? insert.getDest() : getIncoming(updated).front()->get();
  View view(dest.getDefiningOp(), positions);
  if (!view.op || cast<RankedTensorType>(dest.getType()).getEncoding() ||
      !(isReshapeOp(view.op) || isa<tensor::ExtractSliceOp>(view.op) ||
        matchTranspose(view.op)))
    return nullptr;
  auto back = llvm::find_if(updated.getUses(), [&](OpOperand &use) {
    return use.getOperandNumber() == 0 && view.isUndoneBy(use.getOwner());
  });
  if (back == updated.use_end())
    return nullptr;
  Operation *putBack = back->getOwner();
  SmallVector<OpOperand *> others;
  for (OpOperand &use : updated.getUses())
    if (use.getOwner() != putBack)
      others.push_back(&use);
  Value whole = insert ? moveInsertion(insert, view)
                       : moveLoop(cast<OpResult>(updated), view);
  if (!whole)
    return nullptr;
  putBack->getResult(0).replaceAllUsesWith(whole);
  putBack->getOpOperand(0).set(dest);
  IRMapping mapping;
  mapping.map(view.getWhole(), whole);
  Operation *again =
      OpBuilder(whole.getDefiningOp()->getNextNode()).clone(*view.op, mapping);
  for (OpOperand *use : others)
    use->set(again->getResult(0));
  return whole;
}

namespace {
struct UpdateThroughViews
    : raddle::impl::UpdateThroughViewsBase<UpdateThroughViews> {
  void runOnOperation() override {
    SmallVector<Value> updates;
    getOperation().walk([&](Operation *op) {
      if (isa<scf::ForOp, tensor::InsertSliceOp>(op) && !isInParallelRegion(op))
        llvm::copy_if(op->getResults(), std::back_inserter(updates),
                      [](Value result) {
                        return isa<RankedTensorType>(result.getType());
                      });
    });
    // What is replaced stays until the end, with no readers.
    Positions positions;
    bool hasChanged = false;
    for (Value update : updates)
      while (!update.use_empty() && (update = moveOut(update, positions)))
        hasChanged = true;
    if (hasChanged)
      simplify(getOperation());
  }
};
} // namespace
