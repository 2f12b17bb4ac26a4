#include "raddle/Core/Formula/Sizes.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::raddle;

Index raddle::sliceIndex(OffsetSizeAndStrideOpInterface slice,
                         const llvm::SmallBitVector &dropped,
                         ArrayRef<Poly> index, Sizes &sizes) {
  Index whole;
  const Poly *next = index.begin();
  for (auto [dim, offset, stride] :
       llvm::enumerate(slice.getMixedOffsets(), slice.getMixedStrides())) {
    whole.push_back(sizes.getOffset(offset));
    if (!dropped[dim])
      whole.back() = whole.back() + *next++ * sizes.getScalar(stride, {});
  }
  return whole;
}

bool raddle::isReshape(Operation *op) {
  return isa<tensor::ExpandShapeOp, tensor::CollapseShapeOp, tensor::CastOp>(
      op);
}

static Index pick(ArrayRef<Poly> all, ArrayRef<int64_t> dims) {
  return llvm::map_to_vector<4>(dims, [&](int64_t dim) { return all[dim]; });
}

Poly Sizes::addLeaf(Source source, Interval range) {
  Poly leaf = space.addLeaf(range);
  sources[*leaf.asAtom()] = source;
  return leaf;
}

Poly Sizes::getOwnScalar(OpFoldResult scalar, Interval range) {
  if (std::optional<int64_t> constant = getConstantIntValue(scalar))
    return *constant;
  auto value = cast<Value>(scalar);
  if (auto dim = value.getDefiningOp<tensor::DimOp>();
      dim && isa<RankedTensorType>(dim.getSource().getType())) {
    Index shape = getOwnShape(dim.getSource());
    if (std::optional<int64_t> which = dim.getConstantIndex();
        which && static_cast<size_t>(*which) < shape.size())
      return shape[*which];
  }
  if (!scalars.contains(value) || (range.low < 0 && offsets.erase(value)))
    scalars[value] = addLeaf({value}, range);
  return scalars[value];
}

std::optional<Index> Sizes::deriveShape(OpResult result) {
  auto fromScalars = [&](ArrayRef<OpFoldResult> sizes) {
    return llvm::map_to_vector<4>(sizes, [&](OpFoldResult size) {
      return getOwnScalar(size, Interval::nonNegative());
    });
  };
  return TypeSwitch<Operation *, std::optional<Index>>(result.getOwner())
      .Case([&](tensor::EmptyOp op) { return fromScalars(op.getMixedSizes()); })
      .Case([&](tensor::ExpandShapeOp op) {
        return fromScalars(op.getMixedOutputShape());
      })
      .Case([&](tensor::CollapseShapeOp op) {
        Index source = getOwnShape(op.getSrc());
        return llvm::map_to_vector<4>(
            op.getReassociationIndices(),
            [&](auto &group) { return product(pick(source, group)); });
      })
      .Case([&](tensor::CastOp op) -> std::optional<Index> {
        if (!op.getSource().getType().hasRank())
          return std::nullopt;
        return getOwnShape(op.getSource());
      })
      .Case([&](tensor::ExtractSliceOp op) {
        Index shape;
        llvm::SmallBitVector dropped = op.getDroppedDims();
        for (auto [dim, size] :
             llvm::enumerate(fromScalars(op.getMixedSizes())))
          if (!dropped[dim])
            shape.push_back(size);
        return shape;
      })
      .Case([&](tensor::PadOp op) {
        Index shape = getOwnShape(op.getSource());
        for (auto [size, low, high] :
             llvm::zip_equal(shape, op.getMixedLowPad(), op.getMixedHighPad()))
          size = size + getOwnScalar(low, {}) + getOwnScalar(high, {});
        return shape;
      })
      .Case([&](tensor::ConcatOp op) {
        Index shape = getOwnShape(op.getInputs().front());
        for (Value input : op.getInputs().drop_front())
          shape[op.getDim()] =
              shape[op.getDim()] + getOwnShape(input)[op.getDim()];
        return shape;
      })
      .Case<linalg::GenericOp, tensor::InsertSliceOp>([&](Operation *op) {
        return getOwnShape(cast<DestinationStyleOpInterface>(op)
                               .getTiedOpOperand(result)
                               ->get());
      })
      .Default(std::nullopt);
}

Index Sizes::getOwnShape(Value tensor) {
  if (auto found = shapes.find(tensor); found != shapes.end())
    return found->second;
  auto type = cast<RankedTensorType>(tensor.getType());
  std::optional<Index> derived;
  if (auto result = dyn_cast<OpResult>(tensor);
      result && !type.hasStaticShape())
    derived = deriveShape(result);
  Index shape;
  for (int64_t dim = 0; dim < type.getRank(); ++dim) {
    if (!type.isDynamicDim(dim))
      shape.push_back(type.getDimSize(dim));
    else if (derived)
      shape.push_back((*derived)[dim]);
    else
      shape.push_back(addLeaf({tensor, dim}, Interval::nonNegative()));
  }
  return shapes[tensor] = shape;
}

Poly Sizes::resolve(Poly poly) {
  while (!bindings.empty()) {
    Poly next = space.substitute(poly, bindings);
    if (std::exchange(poly, next) == next)
      break;
  }
  return poly;
}

Index Sizes::getShape(Value tensor) {
  return llvm::map_to_vector<4>(
      getOwnShape(tensor), [&](const Poly &size) { return resolve(size); });
}

Poly Sizes::getScalar(OpFoldResult scalar, Interval range) {
  return resolve(getOwnScalar(scalar, range));
}

Poly Sizes::getOffset(OpFoldResult offset) {
  if (auto value = dyn_cast<Value>(offset); value && !scalars.contains(value))
    offsets.insert(value);
  return getScalar(offset);
}

/// Calls `visit` with each size that an operand gives a loop.
static void forEachLoopSize(linalg::GenericOp op, Sizes &sizes,
                            function_ref<void(unsigned, const Poly &)> visit) {
  for (OpOperand &operand : op->getOpOperands())
    if (isa<RankedTensorType>(operand.get().getType()))
      for (auto [expr, size] :
           llvm::zip_equal(op.getMatchingIndexingMap(&operand).getResults(),
                           sizes.getShape(operand.get())))
        if (auto loop = dyn_cast<AffineDimExpr>(expr))
          visit(loop.getPosition(), size);
}

Index Sizes::getTripCounts(linalg::GenericOp op) {
  Index counts(op.getNumLoops());
  SmallVector<bool> isStatic(op.getNumLoops());
  forEachLoopSize(op, *this, [&](unsigned loop, const Poly &size) {
    if (!isStatic[loop])
      counts[loop] = size;
    isStatic[loop] |= size.asConstant().has_value();
  });
  return counts;
}

void Sizes::equate(const Poly &lhs, const Poly &rhs) {
  Poly first = resolve(lhs);
  Poly second = resolve(rhs);
  // Of two leaves the older stays: an argument's size, not a copy of it.
  if (second.asAtom() > first.asAtom())
    std::swap(first, second);
  if (std::optional<AtomId> leaf = first.asAtom();
      leaf && !space.dependsOn(second, *leaf))
    bindings[*leaf] = second;
}

void Sizes::learn(Operation *op) {
  auto isDynamic = [](Type type) {
    auto tensor = dyn_cast<RankedTensorType>(type);
    return tensor && !tensor.hasStaticShape();
  };
  if (llvm::none_of(op->getOperandTypes(), isDynamic) &&
      llvm::none_of(op->getResultTypes(), isDynamic))
    return;
  // In program order, so that no chain of sizes is derived recursively.
  for (Value value : llvm::concat<Value>(ValueRange(op->getOperands()),
                                         ValueRange(op->getResults())))
    if (isa<RankedTensorType>(value.getType()))
      getOwnShape(value);

  if (auto generic = dyn_cast<linalg::GenericOp>(op)) {
    Index counts = getTripCounts(generic);
    forEachLoopSize(generic, *this, [&](unsigned loop, const Poly &size) {
      equate(counts[loop], size);
    });
  } else if (auto expand = dyn_cast<tensor::ExpandShapeOp>(op)) {
    Index expanded = getShape(expand);
    for (auto [size, group] :
         llvm::zip(getShape(expand.getSrc()), expand.getReassociationIndices()))
      equate(size, product(pick(expanded, group)));
  } else if (isa<tensor::CastOp>(op)) {
    for (auto [from, to] : llvm::zip_equal(getShape(op->getOperand(0)),
                                           getShape(op->getResult(0))))
      equate(from, to);
  }
}

void Sizes::learnDivisors(BlockArgument argument, ArrayRef<int64_t> divisors) {
  for (auto [dim, divisor] : llvm::enumerate(divisors)) {
    if (divisor == 1)
      continue;
    Poly size = isa<TensorType>(argument.getType()) ? getShape(argument)[dim]
                                                    : getScalar(argument, {});
    if (std::optional<AtomId> leaf = size.asAtom())
      bindings[*leaf] =
          divisor * addLeaf({argument, static_cast<int64_t>(dim), divisor},
                            space.getAtom(*leaf).range);
  }
}

Value Sizes::emitLeaf(ImplicitLocOpBuilder &b, AtomId leaf) const {
  auto [value, dim, divisor] = sources.at(leaf);
  if (isa<TensorType>(value.getType()))
    value = tensor::DimOp::create(b, value, dim);
  if (divisor == 1)
    return value;
  return arith::DivSIOp::create(b, value,
                                arith::ConstantIndexOp::create(b, divisor));
}

static Poly applyExpr(AffineExpr expr, ArrayRef<Poly> loops,
                      IndexSpace &space) {
  if (auto loop = dyn_cast<AffineDimExpr>(expr))
    return loops[loop.getPosition()];
  if (auto constant = dyn_cast<AffineConstantExpr>(expr))
    return constant.getValue();
  auto binary = cast<AffineBinaryOpExpr>(expr);
  Poly lhs = applyExpr(binary.getLHS(), loops, space);
  Poly rhs = applyExpr(binary.getRHS(), loops, space);
  switch (expr.getKind()) {
  case AffineExprKind::Add:
    return lhs + rhs;
  case AffineExprKind::Mul:
    return lhs * rhs;
  case AffineExprKind::Mod:
    return space.mod(lhs, rhs);
  case AffineExprKind::CeilDiv:
    return space.floorDiv(lhs + rhs - 1, rhs);
  default:
    return space.floorDiv(lhs, rhs);
  }
}

Index raddle::applyMap(AffineMap map, ArrayRef<Poly> loops, IndexSpace &space) {
  return llvm::map_to_vector<4>(map.getResults(), [&](AffineExpr expr) {
    return applyExpr(expr, loops, space);
  });
}

Index raddle::reshapeIndex(Operation *reshape, ArrayRef<Poly> index,
                           bool toResult, Sizes &sizes, IndexSpace &space) {
  if (isa<tensor::CastOp>(reshape))
    return Index(index);
  auto expand = dyn_cast<tensor::ExpandShapeOp>(reshape);
  SmallVector<ReassociationIndices, 4> groups =
      expand ? expand.getReassociationIndices()
             : cast<tensor::CollapseShapeOp>(reshape).getReassociationIndices();
  Index expanded =
      sizes.getShape(expand ? Value(expand) : reshape->getOperand(0));
  Index result;
  if (toResult != static_cast<bool>(expand)) {
    for (const ReassociationIndices &group : groups)
      result.push_back(linearize(pick(index, group), pick(expanded, group)));
    return result;
  }
  for (auto [position, group] : llvm::zip_equal(index, groups))
    result.append(space.delinearize(position, pick(expanded, group)));
  // A tensor of rank 0 has no groups, and expands to sizes of 1.
  result.resize(expanded.size());
  return result;
}
