#include "Checker.h"

#include "Generics.h"
#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/Matchers.h"
#include "raddle/Core/Analysis/Buffers.h"
#include "raddle/Core/Builder/Checks.h"
#include "raddle/Core/Sparse/Format.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::raddle;
using Predicate = arith::CmpIPredicate;

constexpr StringLiteral kStepNotPositive =
    "the step of the loop is not positive";
constexpr size_t kMaxCorners = 16;
/// No tensor has more elements.
constexpr int64_t kMaxProduct = int64_t{1} << 56;

static bool repeats(Operation *op) {
  return isa<LoopLikeOpInterface, linalg::LinalgOp, tensor::PadOp,
             gpu::LaunchOp>(op);
}

bool raddle::isInLoop(Operation *op) {
  while ((op = op->getParentOp()))
    if (repeats(op))
      return true;
  return false;
}

static bool mayFuse(Operation *op) {
  auto generic = dyn_cast<linalg::GenericOp>(op);
  return (isa<tensor::PadOp>(op) ||
          (generic && generic.hasPureTensorSemantics())) &&
         !isInParallelRegion(op);
}

//===----------------------------------------------------------------------===//
// Where a check goes
//===----------------------------------------------------------------------===//

/// Whether the least and the greatest value lie at the two ends of the counter.
static bool isMonotonic(const Poly &poly, AtomId counter,
                        const Ranges &ranges) {
  size_t terms = 0;
  const IndexSpace::Atom *quotient = nullptr;
  for (const Poly::Term &term : poly.getTerms()) {
    size_t factors = 0;
    for (AtomId id : term.factors) {
      if (!ranges.dependsOn(Poly::of(id), counter))
        continue;
      if (ranges.getExtreme(id))
        return false;
      ++factors;
      if (id != counter)
        quotient = &ranges.space.getAtom(id);
    }
    if (factors > 1)
      return false;
    terms += factors;
  }
  return !quotient ||
         (terms == 1 && !ranges.dependsOn(quotient->denominator, counter) &&
          isMonotonic(quotient->numerator, counter, ranges));
}

void Checker::simplify(Demand &demand) {
  auto isProved = [&](const Poly &x) { return ranges.provesNonNegative(x); };
  ranges.enterScope();
  for (const Poly &premise : demand.premises)
    ranges.assumeThroughExtremes(premise);
  Index open;
  for (const Poly &goal : demand.goals) {
    if (isProved(goal) || llvm::any_of(open, [&](const Poly &stronger) {
          return isProved(goal - stronger);
        }))
      continue;
    llvm::erase_if(open,
                   [&](const Poly &weaker) { return isProved(weaker - goal); });
    open.push_back(goal);
  }
  demand.goals = open;
  ranges.leaveScope();
}

bool Checker::proves(Demand demand) {
  simplify(demand);
  return demand.goals.empty();
}

/// Also false for what the host would have to fetch from the device.
bool Checker::isKnownBefore(const Poly &poly, Operation *loop) const {
  bool isKnown = !ranges.comesFromMemory(poly);
  ranges.forEachLeaf(poly, [&](AtomId leaf) {
    if (const Ranges::Extreme *extreme = ranges.getExtreme(leaf)) {
      for (const Poly &candidate : extreme->candidates)
        isKnown = isKnown && isKnownBefore(candidate, loop);
      return;
    }
    Value value = ranges.getSource(leaf);
    isKnown &= value && !isa<VectorType>(value.getType()) &&
               !loop->isAncestor(value.getParentRegion()->getParentOp());
  });
  return isKnown;
}

bool Checker::isMadeOfSizes(const Poly &poly) const {
  bool areSizes = true;
  ranges.forEachLeaf(poly, [&](AtomId leaf) {
    Value value = ranges.getSource(leaf);
    areSizes &= value && isa_and_present<tensor::DimOp, memref::DimOp>(
                             value.getDefiningOp());
  });
  return areSizes;
}

bool Checker::takeCorners(Demand &demand, const Ranges::Counter &counter) {
  AtomId leaf = counter.leaf;
  auto at = [&](const Poly &poly, bool isLast) {
    return ranges.substitute(poly, leaf, isLast ? counter.last : counter.first);
  };
  // If the premises vary, each goal must be least at the end where they are
  // greatest: in no other trip is the op sure to do anything.
  unsigned varying = Ranges::kFlat;
  for (const Poly &premise : demand.premises)
    varying |= ranges.getTrend(premise, leaf);
  if (varying == Ranges::kEither)
    return false;
  Demand all;
  for (const Poly &goal : demand.goals) {
    unsigned trend = ranges.getTrend(goal, leaf);
    if ((trend & varying) != 0 ||
        (trend == Ranges::kEither && !isMonotonic(goal, leaf, ranges)))
      return false;
    if (trend != Ranges::kFalling)
      all.goals.push_back(at(goal, /*isLast=*/false));
    if ((trend & Ranges::kFalling) != 0)
      all.goals.push_back(at(goal, /*isLast=*/true));
  }
  for (const Poly &premise : demand.premises)
    all.premises.push_back(at(premise, varying == Ranges::kRising));
  all.premises.push_back(counter.span);
  simplify(all);
  if (all.goals.size() > kMaxCorners)
    return false;
  demand = all;
  return true;
}

/// Makes `demand` speak of all the loop's trips, or says that it cannot.
bool Checker::takeCorners(Demand &demand, Operation *loop) {
  const std::vector<Ranges::Counter> *counters = ranges.getCounters(loop);
  // An op on sparse tensors need not visit its corners.
  if (!counters || (isa<linalg::LinalgOp>(loop) && touchesSparse(loop)))
    return false;
  Demand all = demand;
  for (const Ranges::Counter &counter : *counters)
    if (!takeCorners(all, counter))
      return false;
  auto isKnown = [&](const Poly &x) { return isKnownBefore(x, loop); };
  if (!llvm::all_of(all.goals, isKnown) || !llvm::all_of(all.premises, isKnown))
    return false;
  demand = all;
  return true;
}

void Checker::assertBefore(Operation *loop, const Demand &demand, Location loc,
                           const Twine &message) {
  ImplicitLocOpBuilder b(loc, loop);
  IndexSpace &space = ranges.space;
  Bounds goals, premises;
  // The host's scalars may be anything, so their arithmetic must not wrap.
  bool mayWrap = false;
  for (auto [bounds, polys] : {std::pair(&goals, &demand.goals),
                               std::pair(&premises, &demand.premises)})
    for (const Poly &poly : *polys) {
      bounds->requireNonNegative(poly, space);
      mayWrap |= !isMadeOfSizes(poly);
    }
  if (premises.isNever())
    return;

  Type index = b.getIndexType();
  Type wide = mayWrap ? b.getIntegerType(128) : index;
  std::optional<PolyEmitter> narrow, emitter;
  auto getLeaf = [&](AtomId leaf, PolyEmitter &own, Type type) {
    const Ranges::Extreme *extreme = ranges.getExtreme(leaf);
    if (!extreme)
      return getValueOrCreateCastToIndexLike(b, loc, type,
                                             ranges.getSource(leaf));
    Value best = own.emit(extreme->candidates.front());
    for (const Poly &candidate : llvm::drop_begin(extreme->candidates))
      best = extreme->isMinimum
                 ? b.createOrFold<arith::MinSIOp>(best, own.emit(candidate))
                 : b.createOrFold<arith::MaxSIOp>(best, own.emit(candidate));
    return best;
  };
  // A divisor is positive only under the premises.
  auto divide = [&](const IndexSpace::Atom &quotient) -> Value {
    Value numerator = narrow->emit(quotient.numerator);
    Value divisor = narrow->emit(quotient.denominator);
    return arith::FloorDivSIOp::create(
        b, numerator,
        b.createOrFold<arith::MaxSIOp>(divisor, narrow->emit(Poly(1))));
  };
  narrow.emplace(
      b, space, index,
      [&](AtomId leaf) { return getLeaf(leaf, *narrow, index); }, divide);
  emitter.emplace(
      b, space, wide,
      [&](AtomId leaf) { return getLeaf(leaf, *emitter, wide); },
      [&](const IndexSpace::Atom &quotient) {
        return getValueOrCreateCastToIndexLike(b, loc, wide, divide(quotient));
      });
  Value holds = emitter->emit(goals);
  if (!premises.isAlways())
    holds = arith::CmpIOp::create(b, Predicate::uge, holds,
                                  emitter->emit(premises));
  assertGuard(b, holds, message.str());
}

bool Checker::discharge(Operation *op, Location loc, const Demand &demand,
                        const Twine &message) {
  Demand left = demand;
  llvm::erase_if(left.premises,
                 [&](const Poly &x) { return ranges.provesNonNegative(x); });
  bool isUnconditional = left.premises.empty();
  simplify(left);
  if (left.goals.empty())
    return true;

  Operation *outermost = op;
  while (takeCorners(left, outermost->getParentOp()))
    outermost = outermost->getParentOp();
  // Between two loops it would run on the device all the same.
  if (outermost == op || (isInLoop(outermost) && !mayFuse(op->getParentOp())))
    return false;
  assertBefore(outermost, left, loc, message);
  if (isUnconditional)
    for (const Poly &goal : demand.goals)
      ranges.assumeNonNegative(goal);
  return true;
}

bool Checker::dischargeOnHost(Operation *op, const Demand &demand,
                              const Twine &message) {
  if (discharge(op, op->getLoc(), demand, message))
    return true;
  auto isKnown = [&](const Poly &x) { return isKnownBefore(x, op); };
  if (isInLoop(op) || !llvm::all_of(demand.goals, isKnown) ||
      !llvm::all_of(demand.premises, isKnown))
    return false;
  assertBefore(op, demand, op->getLoc(), message);
  return true;
}

void Checker::checkAtOp(Operation *op, int64_t check, const Twine &message,
                        function_ref<Value(ImplicitLocOpBuilder &)> emit,
                        const Demand &demand) {
  ImplicitLocOpBuilder b(op->getLoc(), op);
  if (mayFuse(op->getParentOp()) &&
      (isa<tensor::ExtractOp>(op) || isIntegerDivision(op))) {
    SmallVector<int64_t> checks(getChecks(op));
    checks.push_back(check);
    op->setAttr(kCheckedAttr, b.getDenseI64ArrayAttr(checks));
    return;
  }
  assertAt(b, emit(b), message, demand);
}

/// Threads that split one operand's sizes among them stay inside any other that
/// is as large. Gives the host's flag that it is not, or null.
Value Checker::findDoubt(Operation *op, const Demand &demand) {
  auto isOverThreads = [](Operation *outer) {
    auto loop = dyn_cast<scf::ForallOp>(outer);
    return isa<gpu::LaunchOp>(outer) ||
           (loop && loop.getMapping() &&
            llvm::any_of(*loop.getMapping(),
                         llvm::IsaPred<gpu::GPUThreadMappingAttr>));
  };
  bool isThreadCode = false;
  Operation *kernel = op;
  std::set<AtomId> own, others;
  auto addSizes = [&](const Poly &poly, std::set<AtomId> &sizes) {
    ranges.forEachLeaf(poly, [&](AtomId leaf) {
      if (isMadeOfSizes(Poly::of(leaf)))
        sizes.insert(leaf);
    });
  };
  for (; isInDeviceCode(kernel); kernel = kernel->getParentOp()) {
    isThreadCode |= isOverThreads(kernel->getParentOp());
    if (const auto *counters = ranges.getCounters(kernel->getParentOp()))
      for (const Ranges::Counter &counter : *counters)
        addSizes(counter.last, others);
  }
  Demand open = demand;
  if (isThreadCode)
    simplify(open);
  if (!isThreadCode || open.goals.size() != 1)
    return nullptr;
  addSizes(open.goals.front(), own);

  for (AtomId size : own)
    for (AtomId other : others) {
      Poly gap = Poly::of(size) - Poly::of(other);
      if (!isKnownBefore(gap, kernel) || size == other ||
          !proves({{open.goals.front() - gap}, open.premises}))
        continue;
      ImplicitLocOpBuilder host(op->getLoc(), kernel);
      return arith::CmpIOp::create(host, Predicate::slt, ranges.getSource(size),
                                   ranges.getSource(other));
    }
  return nullptr;
}

void Checker::assertAt(ImplicitLocOpBuilder &b, Value holds,
                       const Twine &message, const Demand &demand) {
  if (matchPattern(holds, m_One()))
    return;
  OpBuilder::InsertionGuard guard(b);
  if (Value doubt = findDoubt(&*b.getInsertionPoint(), demand))
    b.setInsertionPointToStart(scf::IfOp::create(b, doubt).thenBlock());
  assertGuard(b, holds, message.str());
  ranges.assumeAsserted(holds);
}

//===----------------------------------------------------------------------===//
// Demands on sizes
//===----------------------------------------------------------------------===//

static Value orAnyIsZero(ImplicitLocOpBuilder &b, Value holds,
                         ArrayRef<OpFoldResult> counts) {
  for (OpFoldResult count : counts) {
    if (matchPattern(holds, m_One()))
      break;
    Value own = getValueOrCreateConstantIndexOp(b, b.getLoc(), count);
    holds = b.createOrFold<arith::OrIOp>(
        holds, b.createOrFold<arith::CmpIOp>(
                   Predicate::eq, own, arith::ConstantIndexOp::create(b, 0)));
  }
  return holds;
}

void Checker::require(Operation *op, Location loc, OpFoldResult lhs,
                      Predicate predicate, OpFoldResult rhs,
                      const Twine &message, ArrayRef<OpFoldResult> counts) {
  Demand demand;
  if (isInLoop(op)) {
    Poly gap = ranges.get(lhs) - ranges.get(rhs);
    demand.goals = {gap};
    if (predicate == Predicate::eq)
      demand.goals.push_back(gap * -1);
    else if (predicate == Predicate::ult)
      demand.goals = {ranges.getModular(lhs),
                      ranges.get(rhs) - 1 - ranges.getModular(lhs)};
    for (OpFoldResult count : counts)
      demand.premises.push_back(ranges.get(count) - 1);
    if (discharge(op, loc, demand, message))
      return;
  }
  ImplicitLocOpBuilder b(loc, op);
  SmallVector<Value> sides =
      getValueOrCreateConstantIndexOp(b, loc, {lhs, rhs});
  Value holds = b.createOrFold<arith::CmpIOp>(predicate, sides[0], sides[1]);
  assertAt(b, orAnyIsZero(b, holds, counts), message, demand);
}

void Checker::requireSmallProduct(Operation *op, Location loc,
                                  ArrayRef<OpFoldResult> factors,
                                  const Twine &message,
                                  ArrayRef<OpFoldResult> counts) {
  double known = 1;
  Index open;
  for (OpFoldResult factor : factors) {
    Poly own = ranges.get(factor);
    if (own.asConstant())
      known *= std::abs(static_cast<double>(own.getConstant()));
    else
      open.push_back(own);
  }
  if (known == 0 || (known == 1 && open.size() <= 1) ||
      (known <= INT32_MAX &&
       llvm::all_of(open, [&](auto &x) { return isMadeOfSizes(x); })))
    return;
  // The host's 128 bits hold a product of two.
  if (open.size() <= 2) {
    auto limit = static_cast<int64_t>(kMaxProduct / known);
    Demand demand{{limit - product(open), limit + product(open)}};
    for (OpFoldResult count : counts)
      demand.premises.push_back(ranges.get(count) - 1);
    if (discharge(op, loc, demand, message))
      return;
  }

  // Floats do not wrap. Only a factor of 0 gives a NaN, which passes.
  ImplicitLocOpBuilder b(loc, op);
  auto real = [&](float value) -> Value {
    return arith::ConstantOp::create(b, b.getF32FloatAttr(value));
  };
  Value all = real(1);
  for (Value factor : getValueOrCreateConstantIndexOp(b, loc, factors)) {
    factor = b.createOrFold<arith::IndexCastOp>(b.getI64Type(), factor);
    all = b.createOrFold<arith::MulFOp>(
        b.createOrFold<arith::SIToFPOp>(all.getType(), factor), all);
  }
  Value holds = b.createOrFold<arith::CmpFOp>(
      arith::CmpFPredicate::ULE, b.createOrFold<arith::MulFOp>(all, all),
      real(static_cast<float>(kMaxProduct) * kMaxProduct));
  assertAt(b, orAnyIsZero(b, holds, counts), message);
}

void Checker::requireNewShape(Operation *op, ArrayRef<OpFoldResult> sizes) {
  for (OpFoldResult size : sizes)
    if (!ranges.provesNonNegative(ranges.get(size)))
      require(op, op->getLoc(), size, Predicate::sge,
              Builder(op).getIndexAttr(0),
              "a size of the new shape is negative");
  requireSmallProduct(op, op->getLoc(), sizes,
                      "the new shape has too many elements");
}

//===----------------------------------------------------------------------===//
// What ops demand
//===----------------------------------------------------------------------===//

void Checker::checkIndex(Operation *op, Value index, OpFoldResult size,
                         int64_t dim) {
  Poly position = ranges.getModular(index);
  // A branch may have compared the wrapped value.
  if (Poly exact = ranges.get(index);
      exact != position && ranges.provesNonNegative(exact) &&
      ranges.provesNonNegative(ranges.get(size) - 1 - exact))
    return;
  std::string message = describeIndexCheck(dim);
  Demand demand{{position, ranges.get(size) - 1 - position}};
  if (!discharge(op, op->getLoc(), demand, message))
    checkAtOp(
        op, dim, message,
        [&](ImplicitLocOpBuilder &b) {
          return arith::CmpIOp::create(
              b, Predicate::ult, index,
              getValueOrCreateConstantIndexOp(b, b.getLoc(), size));
        },
        demand);
}

void Checker::checkElement(Operation *op, Value shaped, ValueRange indices) {
  for (auto [dim, index] : llvm::enumerate(indices))
    checkIndex(op, index, getSize(shaped, static_cast<int64_t>(dim)),
               static_cast<int64_t>(dim));
  checkWindow(op, shaped, indices, {}, {});
}

void Checker::checkDivision(Operation *op) {
  Type type = op->getResult(0).getType();
  if (isa<TensorType>(type))
    return;
  // The host cannot tell whether any lane of a vector is used.
  bool isVector = isa<VectorType>(type);
  auto dischargeZero = [&](const Demand &demand) {
    return isVector ? proves(demand)
                    : discharge(op, op->getLoc(), demand,
                                describeDivisionCheck(kZeroDivisor));
  };
  auto require = [&](DivisionCheck check) {
    if (isVector)
      return deferVectorDivision(op, check);
    checkAtOp(op, check, describeDivisionCheck(check),
              [&](auto &b) { return emitDivisionCheck(b, op, check); });
  };
  Poly divisor = ranges.get(op->getOperand(1));
  bool isNonNegative = ranges.provesNonNegative(divisor);
  if (!ranges.provesNonNegative(-1 - divisor) &&
      !((isNonNegative || divisor.asAtom()) &&
        dischargeZero({{(isNonNegative ? divisor : divisor * divisor) - 1}})))
    require(kZeroDivisor);

  unsigned bits = std::min(ConstantIntRanges::getStorageBitwidth(type), 56U);
  if (isa<arith::DivSIOp, arith::CeilDivSIOp, arith::FloorDivSIOp>(op) &&
      !isNonNegative && !ranges.provesNonNegative(-2 - divisor) &&
      !ranges.provesNonNegative(ranges.get(op->getOperand(0)) +
                                llvm::maxIntN(bits)))
    require(kOverflowingQuotient);
}

void Checker::checkPositive(Operation *op, OpFoldResult number,
                            const Twine &message) {
  if (discharge(op, op->getLoc(), {{ranges.get(number) - 1}}, message))
    return;
  checkAtOp(op, 0, message, [&](ImplicitLocOpBuilder &b) -> Value {
    Value value = getValueOrCreateConstantIndexOp(b, b.getLoc(), number);
    return arith::CmpIOp::create(
        b, Predicate::sgt, value,
        arith::ConstantOp::create(b, b.getZeroAttr(value.getType())));
  });
}

void Checker::checkAffineDivisors(Operation *op, AffineMap map,
                                  ValueRange operands) {
  map.walkExprs([&](AffineExpr expr) {
    auto binary = dyn_cast<AffineBinaryOpExpr>(expr);
    if (!binary || expr.getKind() == AffineExprKind::Add ||
        expr.getKind() == AffineExprKind::Mul)
      return;
    OpBuilder b(op);
    auto known = dyn_cast<AffineConstantExpr>(binary.getRHS());
    if (known && known.getValue() > 0)
      return;
    checkPositive(op,
                  affine::AffineApplyOp::create(
                      b, op->getLoc(),
                      AffineMap::get(map.getNumDims(), map.getNumSymbols(),
                                     binary.getRHS()),
                      operands)
                      .getResult(),
                  "an affine divisor is not positive");
  });
}

SmallVector<Value> Checker::applyMap(Operation *op, AffineMap map,
                                     ValueRange operands) {
  checkAffineDivisors(op, map, operands);
  OpBuilder b(op);
  SmallVector<Value> indices;
  for (unsigned dim : llvm::seq(map.getNumResults()))
    indices.push_back(affine::AffineApplyOp::create(
        b, op->getLoc(), map.getSubMap(dim), operands));
  return indices;
}

/// A counter that wraps past its end would start the loop again.
void Checker::checkStep(scf::ForOp loop) {
  bool isUnsigned = loop.getUnsignedCmp();
  Value step = loop.getStep();
  if (!isUnsigned)
    checkPositive(loop, step, kStepNotPositive);
  Poly by = ranges.get(step);
  Poly end = ranges.get(loop.getUpperBound());
  unsigned bits = ConstantIntRanges::getStorageBitwidth(step.getType());
  // At 64 bits, only a start or a step that may be anything gets that far.
  if (by == 1 ||
      ((!isUnsigned || ranges.provesNonNegative(by - 1)) &&
       (bits >= 64 ? !ranges.isArbitrary(by) &&
                         (!ranges.isArbitrary(end) ||
                          !ranges.isArbitrary(ranges.get(loop.getLowerBound())))
                   : (!isUnsigned || ranges.provesNonNegative(end)) &&
                         ranges.provesNonNegative(llvm::maxIntN(bits) + 1 -
                                                  end - by))))
    return;

  ImplicitLocOpBuilder b(loop.getLoc(), loop);
  Value first = loop.getLowerBound();
  Value one = arith::ConstantOp::create(b, b.getIntegerAttr(step.getType(), 1));
  Value span = arith::SubIOp::create(
      b, arith::SubIOp::create(b, loop.getUpperBound(), one), first);
  Value rest =
      arith::RemUIOp::create(b, span, arith::MaxUIOp::create(b, step, one));
  Value last =
      arith::AddIOp::create(b, first, arith::SubIOp::create(b, span, rest));
  Predicate above = isUnsigned ? Predicate::ugt : Predicate::sgt;
  Value ends = arith::CmpIOp::create(
      b, above, arith::AddIOp::create(b, last, step), last);
  Value runs = arith::CmpIOp::create(b, above, loop.getUpperBound(), first);
  assertGuard(b, arith::CmpIOp::create(b, Predicate::uge, ends, runs),
              "the step of the loop is 0, or makes its counter wrap");
}

void Checker::check(Operation *op) {
  auto checkAffine = [&](auto access) {
    checkElement(op, access.getMemRef(),
                 applyMap(op, access.getAffineMap(), access.getMapOperands()));
  };
  auto checkLane = [&](auto access, VectorType type) {
    for (auto [dim, position] : llvm::enumerate(access.getMixedPosition()))
      if (auto index = dyn_cast<Value>(position))
        checkIndex(op, index, Builder(op).getIndexAttr(type.getDimSize(dim)),
                   static_cast<int64_t>(dim));
  };

  if (isIntegerDivision(op))
    return checkDivision(op);
  if (checkVectorAccess(op))
    return;
  if (!isa<memref::LoadOp, memref::StoreOp, memref::AtomicRMWOp,
           memref::GenericAtomicRMWOp, affine::AffineLoadOp,
           affine::AffineStoreOp>(op))
    checkView(op);
  TypeSwitch<Operation *>(op)
      .Case([&](tensor::ExtractOp read) {
        checkElement(op, read.getTensor(), read.getIndices());
      })
      .Case([&](tensor::InsertOp write) {
        checkElement(op, write.getDest(), write.getIndices());
      })
      .Case<memref::LoadOp, memref::StoreOp, memref::AtomicRMWOp,
            memref::GenericAtomicRMWOp>([&](auto access) {
        checkElement(op, access.getMemref(), access.getIndices());
      })
      .Case<affine::AffineLoadOp, affine::AffineStoreOp>(checkAffine)
      .Case<tensor::DimOp, memref::DimOp>([&](auto dim) {
        int64_t rank = cast<ShapedType>(dim.getSource().getType()).getRank();
        if (dim.getConstantIndex().value_or(rank) >= rank ||
            dim.getConstantIndex() < 0)
          require(op, op->getLoc(), dim.getIndex(), Predicate::ult,
                  Builder(op).getIndexAttr(rank), "there is no such dimension",
                  {});
      })
      .Case([&](vector::ExtractOp read) {
        checkLane(read, read.getSourceVectorType());
      })
      .Case([&](vector::InsertOp write) {
        checkLane(write, write.getDestVectorType());
      })
      .Case<affine::AffineApplyOp, affine::AffineMinOp, affine::AffineMaxOp>(
          [&](auto own) {
            checkAffineDivisors(op, own.getMap(), op->getOperands());
          })
      .Case([&](affine::AffineDelinearizeIndexOp split) {
        SmallVector<OpFoldResult> basis = split.getMixedBasis();
        for (OpFoldResult step :
             ArrayRef(basis).take_back(op->getNumResults() - 1))
          checkPositive(op, step, "an affine divisor is not positive");
      })
      .Case<scf::ForOp, scf::ForallOp, scf::ParallelOp>([&](auto loop) {
        SmallVector<OpFoldResult> steps = *loop.getLoopSteps();
        if (auto serial = dyn_cast<scf::ForOp>(op))
          return checkStep(serial);
        for (OpFoldResult step : steps)
          checkPositive(op, step, kStepNotPositive);
      });
}
