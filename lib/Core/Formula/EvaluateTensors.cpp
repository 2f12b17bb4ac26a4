// Tensor ops only move elements, so they become positions and masks.

#include "Evaluator.h"

#include "raddle/Core/Formula/DeviceOps.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::raddle;

bool Evaluator::isOwn(Value member, ArrayRef<Poly> index) {
  const Domain &domain = *formula.domain;
  const Domain::Placement &placement = *domain.find(member.getDefiningOp());
  // Only a reduction's consumers read other columns.
  if (domain.getKind() != LoopNest::Reduction || !placement.spansColumns)
    return true;
  // A lone column has one index at every point, but stands only at the first.
  if (sizes.resolve(placement.columns.value_or(domain.getRootColumns())) == 1 &&
      !domain.getBounds(placement).isAlways())
    return false;
  for (auto [asked, own, size] :
       llvm::zip_equal(index, *domain.find(member), sizes.getShape(member)))
    if (size != 1 && sizes.resolve(asked) != sizes.resolve(own))
      return false;
  return true;
}

const Node *Evaluator::evaluate(Value tensor, ArrayRef<Poly> index,
                                const Demand &demand) {
  const Domain &domain = *formula.domain;
  if (const Index *own = domain.find(tensor); own && isOwn(tensor, index)) {
    std::tuple key{tensor.getAsOpaquePointer(), *own, Mask()};
    if (auto found = answers.find(key); found != answers.end())
      return found->second.front();
    const Domain::Placement *placement = domain.find(tensor.getDefiningOp());
    Mask mask{placement->spansColumns ? domain.getBounds(*placement) : Bounds(),
              {}};
    return (answers[key] = {derive(cast<OpResult>(tensor), *own, {mask},
                                   placement)})
        .front();
  }
  std::tuple key{tensor.getAsOpaquePointer(), Index(index), demand.mask};
  if (auto found = answers.find(key); found != answers.end())
    return found->second.front();
  if (auto result = dyn_cast<OpResult>(tensor))
    return (answers[key] = {derive(result, index, demand, nullptr)}).front();

  Node load{.kind = Node::Load,
            .type = getNodeType(getElementTypeOrSelf(tensor)),
            .loc = tensor.getLoc(),
            .value = tensor,
            .position = linearize(index, sizes.getShape(tensor)),
            .index = Index(index),
            .mask = demand.mask,
            .isBroadcast = demand.isBroadcast,
            .mayOverlap = demand.mayOverlap,
            .isTap = demand.isTap};
  // Work goes on after a failed check, and may index by what was not read. And
  // to ptxas, a register that may stay unwritten is live from the kernel's
  // start.
  if (demand.needsFill && !demand.mask.isAlways() &&
      (load.type.isInteger() ||
       formula.domain->getKind() == LoopNest::Contraction))
    load.operands = {constant(
        Builder(load.loc.getContext()).getZeroAttr(load.type), load.loc)};
  const Node *node = formula.add(load);
  answers[key] = {node};
  return node;
}

const Node *Evaluator::derive(OpResult result, ArrayRef<Poly> index,
                              const Demand &demand,
                              const Domain::Placement *placement) {
  return TypeSwitch<Operation *, const Node *>(result.getOwner())
      .Case([&](linalg::GenericOp op) {
        Index loops(op.getNumLoops());
        for (auto [expr, position] : llvm::zip_equal(
                 op.getIndexingMapMatchingResult(result).getResults(), index))
          if (auto loop = dyn_cast<AffineDimExpr>(expr))
            loops[loop.getPosition()] = position;
        if (placement)
          loops = placement->loops;
        return evaluateGeneric(op, loops, demand)[result.getResultNumber()];
      })
      .Case([&](tensor::ExtractSliceOp op) {
        return evaluate(op.getSource(),
                        sliceIndex(op, op.getDroppedDims(), index, sizes),
                        demand);
      })
      .Case([&](tensor::PadOp op) { return derivePad(op, index, demand); })
      .Case([&](tensor::InsertSliceOp op) {
        return deriveInsert(op, index, demand);
      })
      .Case(
          [&](tensor::ConcatOp op) { return deriveConcat(op, index, demand); })
      .Case([&](arith::ConstantOp op) {
        return constant(
            cast<SplatElementsAttr>(op.getValue()).getSplatValue<TypedAttr>(),
            op.getLoc());
      })
      .Case([&](tensor::EmptyOp op) {
        return constant(Builder(op).getZeroAttr(op.getType().getElementType()),
                        op.getLoc());
      })
      .Default([&](Operation *reshape) {
        return evaluate(
            reshape->getOperand(0),
            reshapeIndex(reshape, index, /*toResult=*/false, sizes, space),
            demand);
      });
}

const Node *Evaluator::overlay(Value source, ArrayRef<Poly> index,
                               const Bounds &inside, const Demand &demand,
                               function_ref<const Node *()> outside) {
  if (inside.isNever() || product(sizes.getShape(source)) == 0)
    return outside();
  Demand narrowed = demand;
  narrowed.mask.bounds.intersect(inside);
  const Node *inner = evaluate(source, index, narrowed);
  if (inside.isAlways())
    return inner;

  // One value for all of the outside becomes the fill of the load itself.
  const Node *outer = outside();
  if (inner->kind == Node::Load &&
      (outer->kind == Node::Constant || outer->kind == Node::Scalar) &&
      (inner->operands.empty() || inner->operands[0] == outer)) {
    Node filled = *inner;
    filled.operands = {outer};
    return formula.add(filled);
  }
  return choose(inside, inner, outer, source.getLoc());
}

const Node *Evaluator::choose(const Bounds &inside, const Node *inner,
                              const Node *outer, Location loc) {
  const Node *condition =
      formula.add({.kind = Node::Inside,
                   .type = IntegerType::get(loc.getContext(), 1),
                   .loc = loc,
                   .mask = {inside, {}}});
  return apply<arith::SelectOp>(inner->type, {condition, inner, outer});
}

const Node *Evaluator::derivePad(tensor::PadOp op, ArrayRef<Poly> index,
                                 const Demand &demand) {
  Index source;
  Bounds inside;
  for (auto [position, low, high, size] :
       llvm::zip_equal(index, op.getMixedLowPad(), op.getMixedHighPad(),
                       sizes.getShape(op.getSource()))) {
    source.push_back(position - sizes.getScalar(low, {}));
    if (!isZeroInteger(low))
      inside.requireNonNegative(source.back(), space);
    if (!isZeroInteger(high))
      inside.requireNonNegative(size - 1 - source.back(), space);
  }
  return overlay(op.getSource(), source, inside, demand, [&] {
    // The body may read memory and assert, which it must do in the border only.
    Iteration iteration{&op.getRegion().front(), Index(index), demand};
    if (!iteration.body->without_terminator().empty()) {
      Type i1 = IntegerType::get(op.getContext(), 1);
      const Node *isInside = formula.add({.kind = Node::Inside,
                                          .type = i1,
                                          .loc = op.getLoc(),
                                          .mask = {inside, {}}});
      iteration.demand.mask.conditions.push_back(apply<arith::XOrIOp>(
          i1, {isInside, constant(IntegerAttr::get(i1, 1), op.getLoc())}));
    }
    runAssertions(iteration);
    return checked(
        scalar(iteration.body->getTerminator()->getOperand(0), iteration),
        iteration);
  });
}

const Node *Evaluator::deriveInsert(tensor::InsertSliceOp op,
                                    ArrayRef<Poly> index,
                                    const Demand &demand) {
  Index source;
  Bounds inside;
  Index whole = sizes.getShape(op.getDest());
  llvm::SmallBitVector dropped = op.getDroppedDims();
  for (auto [dim, offset, count, step] : llvm::enumerate(
           op.getMixedOffsets(), op.getMixedSizes(), op.getMixedStrides())) {
    Poly distance = index[dim] - sizes.getOffset(offset);
    Poly size = sizes.getScalar(count);
    // The input stage has made every stride positive that is no constant.
    Poly stride = size == 1 ? 1 : sizes.getScalar(step);
    if (stride.asConstant().value_or(1) < 0) {
      distance = distance * -1;
      stride = stride * -1;
    }
    Poly position = space.floorDiv(distance, stride);
    if (size != whole[dim] || stride != 1) {
      inside.requireWithin(position, 0, size, space);
      inside.requireNonNegative(position * stride - distance, space);
    }
    if (!dropped[dim])
      source.push_back(position);
  }
  return overlay(op.getSource(), source, inside, demand,
                 [&] { return evaluate(op.getDest(), index, demand); });
}

const Node *Evaluator::deriveConcat(tensor::ConcatOp op, ArrayRef<Poly> index,
                                    const Demand &demand) {
  const Node *joined = constant(
      Builder(op).getZeroAttr(op.getType().getElementType()), op.getLoc());
  Index source(index);
  Poly &position = source[op.getDim()];
  for (auto [number, input] : llvm::enumerate(op.getInputs())) {
    Poly size = sizes.getShape(input)[op.getDim()];
    Bounds inside;
    if (number != 0)
      inside.requireNonNegative(position, space);
    if (number + 1 != op.getInputs().size())
      inside.requireNonNegative(size - 1 - position, space);
    // Weights that are interleaved come from one word, which is read once.
    if (isInOperand && interleaves(op)) {
      Index only = source;
      only.back() = 0;
      joined =
          choose(inside, evaluate(input, only, demand), joined, op.getLoc());
    } else {
      joined = overlay(input, source, inside, demand, [&] { return joined; });
    }
    position = position - size;
  }
  return joined;
}
