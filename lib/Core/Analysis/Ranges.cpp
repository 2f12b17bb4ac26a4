// What each op and region tells Ranges about its integers.

#include "raddle/Core/Analysis/Ranges.h"

#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/IntegerSet.h"
#include "mlir/IR/Matchers.h"
#include "mlir/Interfaces/InferIntRangeInterface.h"
#include "raddle/Core/Formula/Sizes.h"
#include "llvm/ADT/TypeSwitch.h"
#include "llvm/Support/SaveAndRestore.h"

using namespace mlir;
using namespace mlir::raddle;

/// Past these a value counts as unknown.
constexpr unsigned kMaxDepth = 64;
constexpr size_t kMaxTerms = 16;
constexpr unsigned kMaxExtremes = 16;
constexpr int64_t kMaxTableElements = 1 << 16;
constexpr int64_t kMaxConstant = int64_t{1} << 56;

static unsigned getBits(Value value) {
  return ConstantIntRanges::getStorageBitwidth(value.getType());
}

static Interval toInterval(const APInt &low, const APInt &high) {
  auto clamp = [](const APInt &end, bool isLow) {
    int64_t number = end.isSignedIntN(64) ? end.getSExtValue()
                     : end.isNegative()   ? INT64_MIN
                                          : INT64_MAX;
    if (isLow)
      return number < -kMaxConstant ? -Interval::kUnbounded
                                    : std::min(number, kMaxConstant);
    return number > kMaxConstant ? Interval::kUnbounded
                                 : std::max(number, -kMaxConstant);
  };
  return {clamp(low, true), clamp(high, false)};
}

static Interval getTypeRange(unsigned bits) {
  return toInterval(APInt::getSignedMinValue(bits),
                    APInt::getSignedMaxValue(bits));
}

static ConstantIntRanges toRanges(Interval range, unsigned bits) {
  auto end = [&](int64_t number, const APInt &otherwise) {
    return std::abs(number) < Interval::kUnbounded && llvm::isIntN(bits, number)
               ? APInt(bits, number, /*isSigned=*/true)
               : otherwise;
  };
  return ConstantIntRanges::fromSigned(
      end(range.low, APInt::getSignedMinValue(bits)),
      end(range.high, APInt::getSignedMaxValue(bits)));
}

static bool isInteger(Type type) {
  return !isa<TensorType, BaseMemRefType>(type) &&
         getElementTypeOrSelf(type).isIntOrIndex();
}

//===----------------------------------------------------------------------===//
// Leaves
//===----------------------------------------------------------------------===//

Poly Ranges::addLeaf(Value value, Interval range, unsigned tags) {
  if (range.low == range.high)
    return range.low;
  if (range.low > -Interval::kUnbounded && range.high < Interval::kUnbounded)
    tags &= ~kArbitrary;
  Poly leaf = space.addLeaf(range, tags);
  sources[*leaf.asAtom()] = value;
  return leaf;
}

/// Knows only an interval, from upstream's rule for the op if it has one.
Poly Ranges::addOpaque(Value value) {
  Interval range = getTypeRange(getBits(value));
  auto op = value.getDefiningOp<InferIntRangeInterface>();
  if (!op || op->getNumRegions() != 0 || depth > kMaxDepth ||
      !llvm::all_of(op->getOperandTypes(), isInteger))
    return addLeaf(value, range, kData | kArbitrary);

  unsigned tags = 0;
  SmallVector<ConstantIntRanges> operands;
  for (Value operand : op->getOperands()) {
    Poly own = get(operand);
    tags |= space.getTags(own);
    operands.push_back(toRanges(space.getRange(own), getBits(operand)));
  }
  op.inferResultRanges(operands,
                       [&](Value result, const ConstantIntRanges &found) {
                         if (result == value)
                           range = toInterval(found.smin(), found.smax());
                       });
  return addLeaf(value, range, tags | kArbitrary);
}

Poly Ranges::addExtreme(Value value, Index candidates, bool isMinimum) {
  if (candidates.size() == 1)
    return candidates.front();
  llvm::sort(candidates);
  return extremes.getOrCreate({isMinimum, candidates}, [&] {
    Interval range = space.getRange(candidates.front());
    unsigned tags = 0;
    for (const Poly &candidate : candidates) {
      Interval own = space.getRange(candidate);
      auto pick = [&](int64_t a, int64_t b) {
        return isMinimum ? std::min(a, b) : std::max(a, b);
      };
      range = {pick(range.low, own.low), pick(range.high, own.high)};
      tags |= space.getTags(candidate);
    }
    Poly extreme = addLeaf(value, range, tags);
    std::optional<AtomId> leaf = extreme.asAtom();
    if (!leaf)
      return extreme;
    unsigned weight = 1;
    for (const Poly &candidate : candidates) {
      assumeNonNegative((candidate - extreme) * (isMinimum ? 1 : -1));
      cases[*leaf].push_back({candidate});
      forEachLeaf(candidate, [&](AtomId id) {
        weight += getExtreme(id) ? getExtreme(id)->weight : 0;
      });
    }
    if (weight <= kMaxExtremes)
      definitions[*leaf] = {isMinimum, candidates, weight};
    return extreme;
  });
}

Poly Ranges::getLane(int64_t lanes) {
  if (!laneNumbers.contains(lanes))
    laneNumbers[lanes] = addLeaf({}, {0, lanes - 1}, /*tags=*/0);
  return laneNumbers[lanes];
}

Interval Ranges::getElements(Value tensor) const {
  Interval any = getTypeRange(getBits(tensor));
  for (unsigned step = 0; step < kMaxDepth; ++step) {
    Operation *view = tensor.getDefiningOp();
    if (view && (isReshape(view) || isa<tensor::ExtractSliceOp>(view)))
      tensor = view->getOperand(0);
  }
  // A load that a failed check turns off gives 0.
  auto orZero = [](Interval range) {
    return Interval{std::min<int64_t>(range.low, 0),
                    std::max<int64_t>(range.high, 0)};
  };
  DenseIntElementsAttr table;
  if (!matchPattern(tensor, m_Constant(&table)) || table.empty() ||
      (!table.isSplat() && table.size() > kMaxTableElements))
    return orZero(elements.lookup_or(tensor, any));
  APInt low = *table.begin();
  APInt high = low;
  if (!table.isSplat())
    for (const APInt &element : table) {
      low = llvm::APIntOps::smin(low, element);
      high = llvm::APIntOps::smax(high, element);
    }
  return table.isSplat() ? toInterval(low, high)
                         : orZero(toInterval(low, high));
}

void Ranges::noteElements(OpResult result, Value yielded) {
  if (isInteger(yielded.getType()))
    elements[result] = space.getRange(get(yielded));
}

//===----------------------------------------------------------------------===//
// Ops
//===----------------------------------------------------------------------===//

std::optional<Index> Ranges::apply(AffineMap map, ValueRange operands) {
  Index known = llvm::map_to_vector<4>(
      operands, [&](Value operand) { return get(operand); });
  SmallVector<AffineExpr> asDims;
  for (unsigned symbol : llvm::seq(map.getNumSymbols()))
    asDims.push_back(
        getAffineDimExpr(map.getNumDims() + symbol, map.getContext()));
  map = map.replaceDimsAndSymbols({}, asDims, map.getNumInputs(), 0);
  auto valueOf = [&](AffineExpr expr) {
    return applyMap(AffineMap::get(known.size(), 0, expr), known, space)[0];
  };
  bool isExact = true;
  map.walkExprs([&](AffineExpr expr) {
    auto binary = dyn_cast<AffineBinaryOpExpr>(expr);
    if (!binary || !isExact)
      return;
    if (expr.getKind() != AffineExprKind::Add &&
        expr.getKind() != AffineExprKind::Mul)
      isExact = provesNonNegative(valueOf(binary.getRHS()) - 1) &&
                provesNoWrap(valueOf(binary.getLHS()));
    isExact &= cannotWrap(valueOf(expr), 64);
  });
  return isExact ? std::optional(applyMap(map, known, space)) : std::nullopt;
}

/// Whether a product of sizes and counters passes 64 bits at ordinary sizes, as
/// that of a hash does. Different sizes multiply to no more than one may be.
static bool isMeantToWrap(const Poly::Term &term, const IndexSpace &space) {
  constexpr double kOrdinarySize = 0x1p31;
  double known = std::abs(static_cast<double>(term.coefficient));
  int power = 0;
  for (AtomId id : term.factors) {
    Interval range = space.getAtom(id).range;
    int64_t most = std::max(-range.low, range.high);
    if (most < Interval::kUnbounded)
      known *= static_cast<double>(most);
    else if (range.low > kOrdinarySize || range.high < -kOrdinarySize)
      return true;
    else
      power = std::max<int>(power, llvm::count(term.factors, id));
  }
  return known * std::pow(kOrdinarySize, power) > 0x1p62;
}

bool Ranges::cannotWrap(const Poly &poly, unsigned bits) const {
  Interval range = space.getRange(poly);
  if (poly.getTerms().size() > kMaxTerms ||
      std::abs(std::max(poly.getConstant(), INT64_MIN + 1)) > kMaxConstant ||
      llvm::any_of(poly.getTerms(), [](const Poly::Term &term) {
        return term.coefficient > kMaxConstant ||
               term.coefficient < -kMaxConstant ||
               term.factors.size() > kMaxTerms;
      }))
    return false;
  if (bits >= 64 && !comesFromMemory(poly))
    return llvm::none_of(poly.getTerms(), [&](const Poly::Term &term) {
      return isMeantToWrap(term, space);
    });
  return range.low > -Interval::kUnbounded && llvm::isIntN(bits, range.low) &&
         range.high < Interval::kUnbounded && llvm::isIntN(bits, range.high);
}

std::optional<Poly> Ranges::deriveDivision(Operation *op) {
  Poly dividend = get(op->getOperand(0));
  Poly divisor = get(op->getOperand(1));
  if (isa<arith::ShRSIOp, arith::ShRUIOp>(op)) {
    int64_t shift = divisor.asConstant().value_or(-1);
    divisor = shift >= 0 && shift < 32 ? int64_t{1} << shift : 0;
  }
  if (!provesNonNegative(divisor - 1))
    return std::nullopt;
  if (isa<arith::CeilDivSIOp>(op))
    return space.floorDiv(dividend + divisor - 1, divisor);
  if (isa<arith::FloorDivSIOp, arith::ShRSIOp>(op))
    return space.floorDiv(dividend, divisor);
  bool isRemainder = isa<arith::RemSIOp, arith::RemUIOp>(op);
  if (!provesNonNegative(dividend)) {
    if (!isRemainder)
      return std::nullopt;
    Poly rest = addOpaque(op->getResult(0));
    assumeNonNegative(divisor - 1 - rest);
    assumeNonNegative(isa<arith::RemUIOp>(op) ? rest : rest + divisor - 1);
    return rest;
  }
  if (isRemainder)
    return space.mod(dividend, divisor);
  return space.floorDiv(
      isa<arith::CeilDivUIOp>(op) ? dividend + divisor - 1 : dividend, divisor);
}

std::optional<Poly> Ranges::deriveExactly(Operation *op, OpResult result) {
  using Result = std::optional<Poly>;
  auto operand = [&](unsigned number) { return get(op->getOperand(number)); };
  auto modular = [&](unsigned number) {
    return getModular(op->getOperand(number));
  };
  auto unlessItWraps = [&](const Poly &poly) {
    return cannotWrap(poly, getBits(result)) ? Result(poly) : std::nullopt;
  };
  auto extreme = [&](bool isMinimum, bool isSigned) -> Result {
    Index both = {operand(0), operand(1)};
    auto isNonNegative = [&](const Poly &x) { return provesNonNegative(x); };
    if (isSigned || llvm::all_of(both, isNonNegative))
      return addExtreme(result, both, isMinimum);
    const auto *limit = llvm::find_if(both, isNonNegative);
    if (!isMinimum || limit == both.end())
      return std::nullopt;
    Poly least = addOpaque(result);
    assumeNonNegative(least);
    assumeNonNegative(*limit - least);
    return least;
  };
  auto size = [&](auto dim) -> Result {
    std::optional<int64_t> which = dim.getConstantIndex();
    auto type = cast<ShapedType>(dim.getSource().getType());
    if (which && type.hasRank() && *which >= 0 && *which < type.getRank())
      if (OpFoldResult known = getSize(dim.getSource(), *which);
          known != OpFoldResult(result))
        return get(known);
    return addLeaf(result, Interval::nonNegative(), /*tags=*/0);
  };

  return TypeSwitch<Operation *, Result>(op)
      .Case(
          [&](arith::AddIOp) { return unlessItWraps(modular(0) + modular(1)); })
      .Case(
          [&](arith::SubIOp) { return unlessItWraps(modular(0) - modular(1)); })
      .Case(
          [&](arith::MulIOp) { return unlessItWraps(modular(0) * modular(1)); })
      .Case([&](arith::ShLIOp) -> Result {
        int64_t shift = operand(1).asConstant().value_or(-1);
        if (shift < 0 || shift >= 32)
          return std::nullopt;
        return unlessItWraps(modular(0) * (int64_t{1} << shift));
      })
      .Case<arith::IndexCastOp, arith::ExtSIOp, arith::TruncIOp,
            arith::IndexCastUIOp, arith::ExtUIOp>([&](auto) -> Result {
        if (getBits(result) < getBits(op->getOperand(0)))
          return getBits(result) < 64 ? unlessItWraps(operand(0)) : Result();
        if (getBits(result) == getBits(op->getOperand(0)))
          return modular(0);
        if (isa<arith::IndexCastUIOp, arith::ExtUIOp>(op) &&
            !provesNonNegative(operand(0)))
          return std::nullopt;
        return operand(0);
      })
      .Case<arith::DivSIOp, arith::DivUIOp, arith::RemSIOp, arith::RemUIOp,
            arith::FloorDivSIOp, arith::CeilDivSIOp, arith::CeilDivUIOp,
            arith::ShRSIOp, arith::ShRUIOp>(
          [&](auto) { return deriveDivision(op); })
      .Case([&](arith::MinSIOp) { return extreme(true, true); })
      .Case([&](arith::MaxSIOp) { return extreme(false, true); })
      .Case([&](arith::MinUIOp) { return extreme(true, false); })
      .Case([&](arith::MaxUIOp) { return extreme(false, false); })
      .Case([&](arith::SelectOp select) {
        Poly ifTrue = operand(1);
        Poly ifFalse = operand(2);
        Poly chosen = addOpaque(result);
        if (std::optional<AtomId> leaf = chosen.asAtom())
          cases[*leaf] = {{ifTrue, select.getCondition(), true},
                          {ifFalse, select.getCondition(), false}};
        return chosen;
      })
      .Case<affine::AffineApplyOp, affine::AffineMinOp, affine::AffineMaxOp>(
          [&](auto affine) -> Result {
            std::optional<Index> all =
                apply(affine.getMap(), op->getOperands());
            if (!all || (all->size() > 1 && !llvm::all_of(*all, [&](auto &x) {
                           return provesNoWrap(x);
                         })))
              return std::nullopt;
            return addExtreme(result, *all, isa<affine::AffineMinOp>(op));
          })
      .Case([&](affine::AffineDelinearizeIndexOp split) -> Result {
        Index basis;
        for (OpFoldResult step :
             ArrayRef(split.getMixedBasis()).take_back(op->getNumResults() - 1))
          basis.push_back(get(step));
        if (!llvm::all_of(basis,
                          [&](auto &x) { return provesNonNegative(x - 1); }))
          return std::nullopt;
        basis.insert(basis.begin(), 0);
        return space.delinearize(operand(0), basis)[result.getResultNumber()];
      })
      .Case([&](affine::AffineLinearizeIndexOp join) {
        Poly sum;
        for (auto [index, step] :
             llvm::zip_equal(join.getMultiIndex(), join.getPaddedBasis()))
          sum = (step ? sum * get(step) : sum) + get(index);
        return unlessItWraps(sum);
      })
      .Case<tensor::DimOp, memref::DimOp>(size)
      .Case([&](tensor::ExtractOp read) {
        return addLeaf(result, getElements(read.getTensor()),
                       kData | kArbitrary);
      })
      .Case([&](linalg::IndexOp index) -> Result {
        auto found = counters.find(op->getParentOfType<linalg::LinalgOp>());
        if (found == counters.end())
          return std::nullopt;
        return Poly::of(found->second[index.getDim()].leaf);
      })
      .Case([&](vector::StepOp step) {
        return getLane(step.getType().getNumElements());
      })
      .Case([&](vector::BroadcastOp spread) {
        return isa<VectorType>(spread.getSourceType()) ? Result() : operand(0);
      })
      .Default(std::nullopt);
}

Poly Ranges::deriveArgument(BlockArgument argument) {
  Operation *owner = argument.getOwner()->getParentOp();
  auto generic = dyn_cast<linalg::GenericOp>(owner);
  if (generic && argument.getArgNumber() < generic.getNumDpsInputs()) {
    Value input = owner->getOperand(argument.getArgNumber());
    if (input.getType() == argument.getType())
      return get(input);
    return addLeaf(argument, getElements(input), kData | kArbitrary);
  }
  return addLeaf(argument, getTypeRange(getBits(argument)),
                 isa<FunctionOpInterface>(owner) ? kArbitrary
                                                 : kData | kArbitrary);
}

Poly Ranges::derive(Value value) {
  llvm::SaveAndRestore deeper(depth, depth + 1);
  if (APInt constant; matchPattern(value, m_ConstantInt(&constant)))
    return addLeaf(value, toInterval(constant, constant), kArbitrary);
  if (auto argument = dyn_cast<BlockArgument>(value))
    return deriveArgument(argument);
  Operation *op = value.getDefiningOp();
  std::optional<Poly> found;
  if (depth <= kMaxDepth)
    found = deriveExactly(op, cast<OpResult>(value));
  // Outside all loops, a check can as well speak of the wrapped value itself.
  if (found &&
      (op->getParentOfType<LoopLikeOpInterface>() ||
       op->getParentOfType<linalg::LinalgOp>() || provesNoWrap(*found)))
    return *found;
  return addOpaque(value);
}

/// Each end must be moderate, or lie behind one of the numbers in it.
bool Ranges::provesNoWrap(const Poly &poly) {
  if (!isArbitrary(poly) || poly.asAtom())
    return true;
  Poly arbitrary;
  for (const Poly::Term &term : poly.getTerms())
    if (isArbitrary(Poly(term)))
      arbitrary = arbitrary + Poly(term);
  return llvm::all_of(ArrayRef<int64_t>{1, -1}, [&](int64_t sign) {
    return provesNonNegative(arbitrary * sign + kMaxConstant) ||
           provesNonNegative(poly * sign + kMaxConstant) ||
           llvm::any_of(arbitrary.getTerms(), [&](const Poly::Term &term) {
             return provesNonNegative((poly - Poly::of(term.factors[0])) *
                                      sign);
           });
  });
}

Poly Ranges::get(OpFoldResult integer) {
  Poly modular = getModular(integer);
  if (!isArbitrary(modular))
    return modular;
  auto value = cast<Value>(integer);
  return exactValues.getOrCreate(value.getAsOpaquePointer(), [&] {
    return provesNoWrap(modular) ? modular
                                 : addLeaf(value, {}, space.getTags(modular));
  });
}

Poly Ranges::getModular(OpFoldResult integer) {
  auto value = dyn_cast<Value>(integer);
  if (!value)
    return *getConstantIntValue(integer);
  return values.getOrCreate(value.getAsOpaquePointer(),
                            [&] { return derive(value); });
}

//===----------------------------------------------------------------------===//
// Regions
//===----------------------------------------------------------------------===//

void Ranges::addCounter(Operation *loop, Value variable, const Poly &first,
                        const Poly &end, const Poly &step) {
  Poly span = end - 1 - first;
  Poly last = end - 1;
  if (provesNonNegative(step - 1))
    last = first + step * space.floorDiv(span, step);
  else
    irregularLoops.insert(loop);
  Interval range{
      space.getRange(first).low,
      std::min(space.getRange(last).high, space.getRange(end - 1).high)};
  range.high = std::max(range.low, range.high);
  Poly counter =
      space.addLeaf(range, space.getTags(first) | space.getTags(step) |
                               (space.getTags(end) & kData));
  sources[*counter.asAtom()] = variable;
  counters[loop].push_back(
      {*counter.asAtom(), first, last, provesNonNegative(span) ? 0 : span});
  if (variable)
    values.getOrCreate(variable.getAsOpaquePointer(), [&] { return counter; });
  assumeThroughExtremes(span);
  for (const Poly &fact : {counter - first, end - 1 - counter, last - counter})
    assumeNonNegative(fact);
}

void Ranges::enterLoop(Operation *loop) {
  auto addAffine = [&](Value variable, AffineMap lows, ValueRange lowOperands,
                       AffineMap ends, ValueRange endOperands, int64_t step) {
    std::optional<Index> firsts = apply(lows, lowOperands);
    std::optional<Index> limits = apply(ends, endOperands);
    auto fits = [&](const Poly &x) { return provesNoWrap(x); };
    if (!firsts || !limits || !llvm::all_of(*firsts, fits) ||
        !llvm::all_of(*limits, fits)) {
      irregularLoops.insert(loop);
      return;
    }
    Poly first = addExtreme({}, *firsts, /*isMinimum=*/false);
    addCounter(loop, variable, first,
               addExtreme({}, *limits, /*isMinimum=*/true), step);
  };

  TypeSwitch<Operation *>(loop)
      .Case([&](linalg::LinalgOp) {
        auto found = tripCounts.find(loop);
        if (found == tripCounts.end())
          return;
        counters.try_emplace(loop);
        for (OpFoldResult count : found->second)
          addCounter(loop, {}, 0, get(count), 1);
      })
      // The ids of blocks and of threads come first, as their sizes do.
      .Case([&](gpu::LaunchOp op) {
        for (unsigned number : llvm::seq(6))
          addCounter(loop, op.getBody().getArgument(number), 0,
                     get(op->getOperand(number)), 1);
      })
      .Case([&](affine::AffineForOp op) {
        addAffine(op.getInductionVar(), op.getLowerBoundMap(),
                  op.getLowerBoundOperands(), op.getUpperBoundMap(),
                  op.getUpperBoundOperands(), op.getStepAsInt());
      })
      .Case([&](affine::AffineParallelOp op) {
        for (auto [dim, variable, step] :
             llvm::enumerate(op.getIVs(), op.getSteps()))
          addAffine(variable, op.getLowerBoundMap(dim),
                    op.getLowerBoundsOperands(), op.getUpperBoundMap(dim),
                    op.getUpperBoundsOperands(), step);
      })
      .Case<scf::ForOp, scf::ForallOp, scf::ParallelOp>([&](auto typed) {
        if (auto serial = dyn_cast<scf::ForOp>(loop);
            serial && serial.getUnsignedCmp())
          return;
        SmallVector<Value> variables = *typed.getLoopInductionVars();
        SmallVector<OpFoldResult> firsts = *typed.getLoopLowerBounds();
        SmallVector<OpFoldResult> ends = *typed.getLoopUpperBounds();
        SmallVector<OpFoldResult> steps = *typed.getLoopSteps();
        for (auto [variable, first, end, step] :
             llvm::zip_equal(variables, firsts, ends, steps))
          addCounter(loop, variable, get(first), get(end), get(step));
      });
}

void Ranges::enter(Region &region) {
  Operation *owner = region.getParentOp();
  bool isFirst = region.getRegionNumber() == 0;
  if (auto branch = dyn_cast<scf::IfOp>(owner))
    return assume(branch.getCondition(), isFirst);
  auto branch = dyn_cast<affine::AffineIfOp>(owner);
  if (!branch)
    return enterLoop(owner);
  IntegerSet set = branch.getIntegerSet();
  std::optional<Index> all =
      apply(AffineMap::get(set.getNumDims(), set.getNumSymbols(),
                           set.getConstraints(), owner->getContext()),
            owner->getOperands());
  if (all && !llvm::all_of(*all, [&](auto &x) { return provesNoWrap(x); }))
    return;
  if (all && isFirst)
    for (const Poly &constraint : *all)
      assumeNonNegative(constraint);
  else if (all && all->size() == 1 && !set.isEq(0))
    assumeNonNegative(-1 - all->front());
}

void Ranges::setTripCounts(Operation *op, ArrayRef<OpFoldResult> counts) {
  tripCounts[op].assign(counts);
}

const std::vector<Ranges::Counter> *Ranges::getCounters(Operation *loop) const {
  auto found = counters.find(loop);
  return found == counters.end() || irregularLoops.contains(loop)
             ? nullptr
             : &found->second;
}
