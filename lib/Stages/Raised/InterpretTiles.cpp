// linalg.generic, and the vector ops that stand for one.

#include "Interpreter.h"
#include "Simplifier.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "raddle/Core/Formula/LoopNest.h"
#include "raddle/Core/Formula/Sizes.h"
#include "llvm/ADT/TypeSwitch.h"
#include "llvm/Support/SaveAndRestore.h"

using namespace mlir;
using namespace mlir::raddle;

/// Updates `starts` at each point of a space. `maps` say where in each.
SmallVector<Array, 0> Interpreter::iterate(ArrayRef<Poly> extents,
                                           ArrayRef<Array> starts,
                                           ArrayRef<AffineMap> maps,
                                           StepFn step) {
  for (AffineMap map : maps)
    if (!map.isProjectedPermutation() ||
        getUnusedDimsBitVector(map) != getUnusedDimsBitVector(maps.front())) {
      refuse("its results are not visited once each");
      return SmallVector<Array, 0>(starts);
    }
  Term fold{.kind = Term::Fold};
  Index loops;
  llvm::SaveAndRestore outer(variables);
  for (auto [loop, extent] : llvm::enumerate(extents)) {
    loops.push_back(extent == 1 ? 0 : terms.addVariable());
    if (extent == 1)
      continue;
    variables.emplace_back(loops.back(), extent - 1);
    if (!maps.front().isFunctionOfDim(loop)) {
      fold.index.push_back(loops.back());
      fold.limits.append(Terms::inside(loops.back(), extent));
    }
  }

  SmallVector<const Term *> carried;
  for (auto [start, map] : llvm::zip_equal(starts, maps)) {
    fold.operands.push_back(
        terms.at(start, applyMap(map, loops, prover.space)));
    fold.labels.push_back(terms.addVariable());
    carried.push_back(fold.index.empty() ? fold.operands.back()
                                         : terms.carried(fold.labels.back(),
                                                         start.element->type));
  }
  Prover::Scope scope(prover, Terms::inside(loops, extents));
  fold.operands.append(step(loops, carried));

  SmallVector<Array, 0> results;
  for (auto [number, start, map] : llvm::enumerate(starts, maps)) {
    fold.number = number;
    fold.type = start.element->type;
    Substitution coordinates;
    for (auto [dim, coordinate] :
         llvm::enumerate(terms.getCoordinates(map.getNumResults())))
      if (std::optional<AtomId> loop = loops[map.getDimPosition(dim)].asAtom())
        coordinates[*loop] = coordinate;
    results.push_back(
        {start.sizes,
         terms.substitute(fold.index.empty() ? fold.getSteps()[number]
                                             : terms.make(fold),
                          coordinates)});
  }
  return results;
}

void Interpreter::interpretGeneric(linalg::GenericOp op) {
  if (!point.empty() || op.getNumDpsInits() == 0)
    return refuse("it is no op on whole tiles");
  SmallVector<AffineMap> maps = op.getIndexingMapsArray();
  SmallVector<Array, 0> operands = llvm::map_to_vector<0>(
      op->getOperands(), [&](Value operand) { return get(operand); });
  // A constant shows the most, where sizes are spelt in several ways.
  std::map<unsigned, Poly> known;
  for (auto [map, operand] : llvm::zip_equal(maps, operands))
    for (auto [index, size] : llvm::zip(map.getResults(), operand.sizes))
      if (auto loop = dyn_cast<AffineDimExpr>(index)) {
        Poly &extent =
            known.try_emplace(loop.getPosition(), size).first->second;
        requireSameSizes(extent, size);
        extent = size.asConstant() ? size : extent;
      }

  size_t inputs = op.getNumDpsInputs();
  auto step = [&](ArrayRef<Poly> loops, ArrayRef<const Term *> carried) {
    SmallVector<Array, 0> arguments;
    for (size_t number = 0; number < inputs; ++number) {
      Index index = applyMap(maps[number], loops, prover.space);
      for (auto [dim, expr, position, size] : llvm::enumerate(
               maps[number].getResults(), index, operands[number].sizes))
        if (!isa<AffineDimExpr>(expr))
          for (const Poly &goal : Terms::inside(position, size))
            require(goal, "sizes disagree: the loops reach outside dimension " +
                              Twine(dim) + " of operand " + Twine(number));
      arguments.push_back({{}, terms.at(operands[number], index)});
    }
    for (const Term *element : carried)
      arguments.push_back({{}, element});
    // A body is told from other code by having a point, also with no loops.
    llvm::SaveAndRestore body(point, Index(loops));
    point.push_back(0);
    return llvm::map_to_vector(interpret(*op.getBody(), arguments),
                               [](const Array &own) { return own.element; });
  };
  SmallVector<Array, 0> results =
      iterate(Index(llvm::make_second_range(known)),
              ArrayRef(operands).drop_front(inputs),
              ArrayRef(maps).drop_front(inputs), step);
  for (auto [init, result] : llvm::zip_equal(op.getDpsInitsMutable(), results))
    if (isa<MemRefType>(init.get().getType()))
      store(init.get(), result);
    else
      arrays[op.getTiedOpResult(&init)] = result;
}

/// `mask` may be null.
Array Interpreter::contract(vector::ContractionOp op, Value mask) {
  SmallVector<int64_t> extents;
  op.getIterationBounds(extents);
  SmallVector<AffineMap> maps = op.getIndexingMapsArray();
  Type type = getElementTypeOrSelf(op.getAcc());
  auto step = [&](ArrayRef<Poly> loops, ArrayRef<const Term *> carried) {
    auto getFactor = [&](unsigned number) {
      const Term *factor =
          terms.at(get(op->getOperand(number)),
                   applyMap(maps[number], loops, prover.space));
      if (factor->type == type)
        return factor;
      if (!type.isIntOrFloat() ||
          type.isInteger() != factor->type.isInteger() ||
          type.getIntOrFloatBitWidth() <= factor->type.getIntOrFloatBitWidth())
        refuse("its accumulator is no wider than its operands");
      return terms.apply(type.isInteger() ? arith::ExtSIOp::getOperationName()
                                          : arith::ExtFOp::getOperationName(),
                         type, factor);
    };
    const Term *product =
        terms.apply(getCombinerName(vector::CombiningKind::MUL, type), type,
                    {getFactor(0), getFactor(1)});
    const Term *next = terms.apply(getCombinerName(op.getKind(), type), type,
                                   {carried.front(), product});
    if (mask)
      next = terms.select(terms.at(get(mask), loops), next, carried.front());
    return SmallVector<const Term *>{next};
  };
  return iterate(toPolys(extents), get(op.getAcc()), maps.back(), step).front();
}

Array Interpreter::reduce(Operation *op, vector::CombiningKind kind,
                          const llvm::SmallBitVector &isReduced) {
  Array source = get(op->getOperand(0));
  Type type = source.element->type;
  Array start = op->getNumOperands() == 2
                    ? get(op->getOperand(1))
                    : Array{{}, terms.constant(getIdentity(kind, type))};
  auto step = [&](ArrayRef<Poly> loops, ArrayRef<const Term *> carried) {
    return SmallVector<const Term *>{
        terms.apply(getCombinerName(kind, type), type,
                    {carried.front(), terms.at(source, loops)})};
  };
  AffineMap all =
      AffineMap::getMultiDimIdentityMap(source.sizes.size(), op->getContext());
  return iterate(source.sizes, start, all.dropResults(isReduced), step).front();
}

Array Interpreter::createMask(ArrayRef<Poly> sizes, ArrayRef<Poly> ends) {
  Index limits(ends);
  Index lane = terms.getCoordinates(sizes.size());
  lane.resize(limits.size());
  for (auto [limit, coordinate] : llvm::zip_equal(limits, lane))
    limit = limit - 1 - coordinate;
  auto flag = [&](bool value) {
    return terms.constant(BoolAttr::get(root->getContext(), value));
  };
  return {Index(sizes), terms.choose(limits, flag(true), flag(false))};
}

std::optional<Array> Interpreter::interpretVector(Operation *op) {
  if (!isa<vector::VectorDialect>(op->getDialect()))
    return std::nullopt;
  Index sizes = toPolys(getLaneShape(op->getResult(0)));
  Index lane = terms.getCoordinates(sizes.size());
  // The part of `whole` at `offsets`, whose last dimensions are `shape`.
  auto getPart = [&](const Array &whole, Index offsets, ArrayRef<Poly> shape) {
    size_t rank = whole.sizes.size();
    offsets.resize(rank);
    Index counts(rank - shape.size(), 1);
    counts.append(shape.begin(), shape.end());
    llvm::SmallBitVector dropped(rank);
    return slice(viewWhole(whole.sizes), offsets, counts, Index(rank, 1),
                 dropped.set(0, rank - shape.size()));
  };
  auto extract = [&](Index offsets) {
    Array whole = get(op->getOperand(0));
    return read(whole, getPart(whole, std::move(offsets), sizes));
  };
  auto insert = [&](Index offsets) {
    Array part = get(op->getOperand(0));
    Array whole = get(op->getOperand(1));
    return write(whole, getPart(whole, std::move(offsets), part.sizes), part);
  };

  return TypeSwitch<Operation *, std::optional<Array>>(op)
      .Case([&](vector::BroadcastOp) {
        Array source = get(op->getOperand(0));
        Index from(ArrayRef(lane).take_back(source.sizes.size()));
        for (auto [coordinate, size] : llvm::zip_equal(from, source.sizes))
          coordinate = size == 1 ? 0 : coordinate;
        return Array{sizes, terms.at(source, from)};
      })
      .Case([&](vector::TransposeOp own) {
        return Array{
            sizes, terms.at(get(own.getVector()),
                            applyPermutation(lane, invertPermutationVector(
                                                       own.getPermutation())))};
      })
      .Case([&](vector::ShapeCastOp own) {
        Array source = get(own.getSource());
        return read(source, reshape(viewWhole(source.sizes), sizes));
      })
      .Case([&](vector::ExtractOp own) {
        return extract(getIndices(own.getMixedPosition()));
      })
      .Case([&](vector::InsertOp own) {
        return insert(getIndices(own.getMixedPosition()));
      })
      .Case([&](vector::ExtractStridedSliceOp own) {
        return extract(toPolys(getI64SubArray(own.getOffsets())));
      })
      .Case([&](vector::InsertStridedSliceOp own) {
        return insert(toPolys(getI64SubArray(own.getOffsets())));
      })
      .Case(
          [&](vector::StepOp) { return Array{sizes, terms.position(lane[0])}; })
      .Case([&](vector::CreateMaskOp) {
        return createMask(sizes,
                          getIndices(getAsOpFoldResult(op->getOperands())));
      })
      .Case([&](vector::ConstantMaskOp own) {
        return createMask(sizes, toPolys(own.getMaskDimSizes()));
      })
      .Case([&](vector::FMAOp own) {
        return Array{sizes, terms.apply(math::FmaOp::getOperationName(),
                                        getElementTypeOrSelf(own.getType()),
                                        {get(own.getLhs()).element,
                                         get(own.getRhs()).element,
                                         get(own.getAcc()).element})};
      })
      .Case([&](vector::ContractionOp own) { return contract(own, nullptr); })
      .Case([&](vector::MaskOp own) -> std::optional<Array> {
        auto inner =
            dyn_cast_if_present<vector::ContractionOp>(own.getMaskableOp());
        if (!inner || own.hasPassthru())
          return std::nullopt;
        return contract(inner, own.getMask());
      })
      .Case([&](vector::MultiDimReductionOp own) {
        llvm::SmallBitVector isReduced(own.getSourceVectorType().getRank());
        for (int64_t dim : own.getReductionDims())
          isReduced.set(dim);
        return reduce(op, own.getKind(), isReduced);
      })
      .Case([&](vector::ReductionOp own) {
        return reduce(
            op, own.getKind(),
            llvm::SmallBitVector(own.getSourceVectorType().getRank(), true));
      })
      .Default(std::nullopt);
}
