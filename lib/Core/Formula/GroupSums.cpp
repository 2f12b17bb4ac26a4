// Finds the sum over some of a contraction's batches, to which its results go
// through elementwise ops and nowhere else.

#include "raddle/Core/Dialect/Raddle.h"
#include "raddle/Core/Formula/DeviceOps.h"
#include "raddle/Core/Formula/Domain.h"

using namespace mlir;
using namespace mlir::raddle;
using linalg::GenericOp;

/// A group is whole instructions, whatever its type.
constexpr int64_t kGroupMultiple = 32;
constexpr size_t kMaxSteps = 16;

static bool isStatic(Value tensor) {
  return cast<ShapedType>(tensor.getType()).hasStaticShape();
}

/// Whether the op takes each element once, and only as an input.
static bool takesEachOnce(GenericOp op, OpOperand &use) {
  return op.isDpsInput(&use) && !isBroadcast(op, use) &&
         op.getMatchingIndexingMap(&use).isProjectedPermutation(
             /*allowZeroInResults=*/true);
}

/// The uses on the way from `value`, the last of which is the sum's. None if
/// there is no such sum.
static SmallVector<OpOperand *> followToSum(Value value) {
  SmallVector<OpOperand *> uses;
  while (value.hasOneUse() && uses.size() < kMaxSteps) {
    OpOperand *use = uses.emplace_back(&*value.use_begin());
    Operation *user = use->getOwner();
    if (user->getBlock() != value.getParentBlock() || !isDeviceOp(user) ||
        user->getNumResults() != 1)
      break;
    value = user->getResult(0);
    if (isReshape(user) && isStatic(use->get()) && isStatic(value))
      continue;
    auto generic = dyn_cast<GenericOp>(user);
    if (!generic || !takesEachOnce(generic, *use))
      break;
    LoopNest nest = LoopNest::classify(generic);
    if (nest.kind == LoopNest::Reduction &&
        nest.combiners.front().kind == vector::CombiningKind::ADD)
      return uses;
    if (nest.kind != LoopNest::Elementwise || !nest.taps.empty())
      break;
  }
  return {};
}

static Index getLoops(OpOperand &use, ArrayRef<Poly> index) {
  auto op = cast<GenericOp>(use.getOwner());
  Index loops(op.getNumLoops());
  for (auto [expr, position] :
       llvm::zip_equal(op.getMatchingIndexingMap(&use).getResults(), index))
    if (auto loop = dyn_cast<AffineDimExpr>(expr))
      loops[loop.getPosition()] = position;
  return loops;
}

void Domain::findGroups(GenericOp root, LoopNest &nest, ArrayRef<Poly> counts) {
  Poly length = 1;
  for (unsigned loop : nest.loops[K])
    length = length * counts[loop];
  // A schedule that the user gave is for the contraction alone.
  if (nest.loops[Batch].empty() || length.asConstant().value_or(0) == 0 ||
      !length.isMultipleOf(kGroupMultiple) || getSchedule(root))
    return;
  SmallVector<OpOperand *> uses = followToSum(root.getResult(0));
  if (uses.empty())
    return;

  Index own;
  for (const Poly &count : counts) {
    Interval range = Interval::nonNegative();
    if (std::optional<int64_t> known = count.asConstant())
      range.high = std::max<int64_t>(*known - 1, 0);
    own.push_back(count == 1 ? 0 : space.addLeaf(range));
  }
  Index index = applyMap(root.getIndexingMapsArray().back(), own, space);
  for (OpOperand *use : ArrayRef(uses).drop_back()) {
    auto generic = dyn_cast<GenericOp>(use->getOwner());
    index = generic ? applyMap(generic.getIndexingMapsArray().back(),
                               getLoops(*use, index), space)
                    : reshapeIndex(use->getOwner(), index, /*toResult=*/true,
                                   sizes, space);
  }

  auto sum = cast<GenericOp>(uses.back()->getOwner());
  LoopNest folding = LoopNest::classify(sum);
  Index positions = getLoops(*uses.back(), index);
  auto reaches = [&](unsigned loop, Axis axis) {
    return llvm::any_of(folding.loops[axis], [&](unsigned other) {
      return own[loop] != 0 &&
             space.dependsOn(positions[other], *own[loop].asAtom());
    });
  };
  SmallVector<unsigned, 4> groups;
  for (Axis axis : {Batch, Row, Column})
    for (unsigned loop : nest.loops[axis]) {
      if (!reaches(loop, Column))
        continue;
      if (axis != Batch || reaches(loop, Row))
        return;
      groups.push_back(loop);
    }
  if (groups.empty())
    return;
  llvm::erase_if(nest.loops[Batch], [&](unsigned loop) {
    return llvm::is_contained(groups, loop);
  });
  nest.loops[K].insert(nest.loops[K].begin(), groups.begin(), groups.end());
  groupSum = sum;
  groupLength = length.getConstant();
}
