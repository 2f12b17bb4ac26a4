#include "Checker.h"

#include "Generics.h"
#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "raddle/Analysis/Checks.h"
#include "raddle/Sparse/Format.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::raddle;
using Predicate = arith::CmpIPredicate;

constexpr size_t kMaxCorners = 16;

static bool repeats(Operation *op) {
  return isa<LoopLikeOpInterface, linalg::LinalgOp, tensor::PadOp>(op);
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
                        const IndexSpace &space) {
  size_t terms = 0;
  const IndexSpace::Atom *quotient = nullptr;
  for (const Poly::Term &term : poly.getTerms()) {
    size_t factors = 0;
    for (AtomId id : term.factors) {
      if (!space.dependsOn(Poly::of(id), counter))
        continue;
      ++factors;
      if (id != counter)
        quotient = &space.getAtom(id);
    }
    if (factors > 1)
      return false;
    terms += factors;
  }
  return !quotient ||
         (terms == 1 && !space.dependsOn(quotient->denominator, counter) &&
          isMonotonic(quotient->numerator, counter, space));
}

void Checker::simplify(Demand &demand) {
  auto isProved = [&](const Poly &x) { return ranges.provesNonNegative(x); };
  ranges.enterScope();
  for (const Poly &premise : demand.premises)
    ranges.assumeNonNegative(premise);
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

/// Also false for what the host would have to fetch from the device.
bool Checker::isKnownBefore(const Poly &poly, Operation *loop) const {
  for (const Poly::Term &term : poly.getTerms())
    for (AtomId id : term.factors) {
      const IndexSpace::Atom &atom = ranges.space.getAtom(id);
      Value value = ranges.getSource(id);
      if (atom.isQuotient
              ? !isKnownBefore(atom.numerator, loop) ||
                    !isKnownBefore(atom.denominator, loop)
              : !value || isa<VectorType>(value.getType()) ||
                    loop->isAncestor(value.getParentRegion()->getParentOp()))
        return false;
    }
  return !ranges.comesFromMemory(poly);
}

/// Makes `demand` speak of all the loop's trips, or says that it cannot.
bool Checker::takeCorners(Demand &demand, Operation *loop) {
  const std::vector<Ranges::Counter> *counters = ranges.getCounters(loop);
  // An op on sparse tensors need not visit its corners.
  if (!counters || (isa<linalg::LinalgOp>(loop) && touchesSparse(loop)))
    return false;
  IndexSpace &space = ranges.space;
  Demand all{demand.goals, demand.premises};
  for (const Ranges::Counter &counter : *counters) {
    Index corners;
    for (const Poly &goal : all.goals) {
      if (!isMonotonic(goal, counter.leaf, space))
        return false;
      for (const Poly &end : {counter.first, counter.last})
        corners.push_back(space.substitute(goal, {{counter.leaf, end}}));
    }
    all.goals = corners;
    all.premises.push_back(counter.span);
    simplify(all);
    if (all.goals.size() > kMaxCorners)
      return false;
  }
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
      for (const Poly::Term &term : poly.getTerms())
        for (AtomId id : term.factors)
          mayWrap |= !isa_and_present<tensor::DimOp, memref::DimOp>(
              ranges.getSource(id) ? ranges.getSource(id).getDefiningOp()
                                   : nullptr);
    }
  if (premises.isNever())
    return;

  Type index = b.getIndexType();
  Type wide = mayWrap ? b.getIntegerType(128) : index;
  auto getLeafAs = [&](Type type) {
    return [&, type](AtomId leaf) {
      return getValueOrCreateCastToIndexLike(b, loc, type,
                                             ranges.getSource(leaf));
    };
  };
  std::optional<PolyEmitter> narrow;
  // A divisor is positive only under the premises.
  auto divide = [&](const IndexSpace::Atom &quotient) -> Value {
    Value numerator = narrow->emit(quotient.numerator);
    Value divisor = narrow->emit(quotient.denominator);
    return arith::FloorDivSIOp::create(
        b, numerator,
        b.createOrFold<arith::MaxSIOp>(divisor, narrow->emit(Poly(1))));
  };
  narrow.emplace(b, space, index, getLeafAs(index), divide);
  PolyEmitter emitter(
      b, space, wide, getLeafAs(wide), [&](const IndexSpace::Atom &quotient) {
        return getValueOrCreateCastToIndexLike(b, loc, wide, divide(quotient));
      });
  Value holds = emitter.emit(goals);
  if (!premises.isAlways())
    holds =
        arith::CmpIOp::create(b, Predicate::uge, holds, emitter.emit(premises));
  cf::AssertOp::create(b, holds, message.str());
}

bool Checker::discharge(Operation *op, Location loc, const Demand &demand,
                        const Twine &message) {
  Demand left = demand;
  llvm::erase_if(left.premises,
                 [&](const Poly &x) { return ranges.provesNonNegative(x); });
  simplify(left);
  if (left.goals.empty())
    return true;

  Operation *outermost = op;
  while (takeCorners(left, outermost->getParentOp()))
    outermost = outermost->getParentOp();
  // Between two loops, an assertion would keep them from being one grid.
  if (outermost == op || (isInLoop(outermost) && !mayFuse(op->getParentOp())))
    return false;
  assertBefore(outermost, left, loc, message);
  if (demand.premises.empty())
    for (const Poly &goal : demand.goals)
      ranges.assumeNonNegative(goal);
  return true;
}

void Checker::checkAtOp(Operation *op, int64_t check, const Twine &message,
                        function_ref<Value(ImplicitLocOpBuilder &)> emit) {
  ImplicitLocOpBuilder b(op->getLoc(), op);
  if (mayFuse(op->getParentOp()) &&
      (isa<tensor::ExtractOp>(op) || isIntegerDivision(op))) {
    SmallVector<int64_t> checks(getChecks(op));
    checks.push_back(check);
    op->setAttr(kCheckedAttr, b.getDenseI64ArrayAttr(checks));
    return;
  }
  Value holds = emit(b);
  cf::AssertOp::create(b, holds, message.str());
  ranges.assume(holds);
}

//===----------------------------------------------------------------------===//
// What ops demand
//===----------------------------------------------------------------------===//

void Checker::checkIndex(Operation *op, Value index, OpFoldResult size,
                         int64_t dim) {
  Poly position = ranges.get(index);
  std::string message = describeIndexCheck(dim);
  if (!discharge(op, op->getLoc(),
                 {{position, ranges.get(size) - 1 - position}}, message))
    checkAtOp(op, dim, message, [&](ImplicitLocOpBuilder &b) {
      return arith::CmpIOp::create(
          b, Predicate::ult, index,
          getValueOrCreateConstantIndexOp(b, b.getLoc(), size));
    });
}

void Checker::checkElement(Operation *op, Value shaped, ValueRange indices) {
  for (auto [dim, index] : llvm::enumerate(indices))
    checkIndex(op, index, getSize(shaped, static_cast<int64_t>(dim)),
               static_cast<int64_t>(dim));
}

void Checker::checkDivision(Operation *op) {
  Type type = op->getResult(0).getType();
  if (isa<ShapedType>(type))
    return;
  auto require = [&](DivisionCheck check) {
    checkAtOp(op, check, describeDivisionCheck(check),
              [&](auto &b) { return emitDivisionCheck(b, op, check); });
  };
  Poly divisor = ranges.get(op->getOperand(1));
  bool isNonNegative = ranges.provesNonNegative(divisor);
  if (!ranges.provesNonNegative(-1 - divisor) &&
      !((isNonNegative || divisor.asAtom()) &&
        discharge(op, op->getLoc(),
                  {{(isNonNegative ? divisor : divisor * divisor) - 1}},
                  describeDivisionCheck(kZeroDivisor))))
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

void Checker::check(Operation *op) {
  auto checkAffine = [&](auto access) {
    OpBuilder b(op);
    AffineMap map = access.getAffineMap();
    checkAffineDivisors(op, map, access.getMapOperands());
    SmallVector<Value> indices;
    for (unsigned dim : llvm::seq(map.getNumResults()))
      indices.push_back(affine::AffineApplyOp::create(
          b, op->getLoc(), map.getSubMap(dim), access.getMapOperands()));
    checkElement(op, access.getMemRef(), indices);
  };
  auto checkLane = [&](auto access, VectorType type) {
    for (auto [dim, position] : llvm::enumerate(access.getMixedPosition()))
      if (auto index = dyn_cast<Value>(position))
        checkIndex(op, index, Builder(op).getIndexAttr(type.getDimSize(dim)),
                   static_cast<int64_t>(dim));
  };

  if (isIntegerDivision(op))
    return checkDivision(op);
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
        if (auto serial = dyn_cast<scf::ForOp>(op);
            serial && serial.getUnsignedCmp())
          return;
        SmallVector<OpFoldResult> steps = *loop.getLoopSteps();
        for (OpFoldResult step : steps)
          checkPositive(op, step, "the step of the loop is not positive");
      });
}
