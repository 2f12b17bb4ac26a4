#include "Windows.h"

using namespace mlir;
using namespace mlir::raddle;

void HostEmitter::refuse(const Term *term, StringRef why) {
  if (!refusal.loc)
    refusal = {term->loc, why};
}

//===----------------------------------------------------------------------===//
// Numbers
//===----------------------------------------------------------------------===//

Value HostEmitter::emit(const Poly &poly, ImplicitLocOpBuilder &at,
                        VariableFn getVariable) {
  auto getLeaf = [&](AtomId leaf) -> Value {
    if (&at != &b && prover.space.getAtom(leaf).tags == 0)
      return emitNumber(Poly::of(leaf));
    if (const Prover::Extreme *extreme = prover.findExtreme(leaf)) {
      Value best;
      for (const Poly &candidate : extreme->candidates) {
        Value own = emit(candidate, at, getVariable);
        best = !best ? own
               : extreme->isMinimum
                   ? at.createOrFold<arith::MinSIOp>(best, own)
                   : at.createOrFold<arith::MaxSIOp>(best, own);
      }
      return best;
    }
    auto number = effects.hostNumbers.find(leaf);
    if (number == effects.hostNumbers.end())
      return getVariable(leaf);
    auto [value, dim] = number->second;
    if (isa<MemRefType>(value.getType()))
      return memref::DimOp::create(at, value, dim);
    return value.getType().isIndex() ? value
                                     : tensor::DimOp::create(at, value, dim);
  };
  // A divisor is positive only where the quotient matters.
  auto divide = [&](const IndexSpace::Atom &quotient) -> Value {
    if (quotient.denominator.asConstant())
      return nullptr;
    Value numerator = emit(quotient.numerator, at, getVariable);
    return arith::FloorDivSIOp::create(
        at, numerator,
        emit(prover.max(quotient.denominator, 1), at, getVariable));
  };
  return PolyEmitter(at, prover.space, at.getIndexType(), getLeaf, divide)
      .emit(poly);
}

Value HostEmitter::emitLimits(ArrayRef<Poly> limits, ImplicitLocOpBuilder &at,
                              VariableFn getVariable) {
  Value all = arith::ConstantIntOp::create(at, 1, 1);
  for (const Poly &limit : limits) {
    Value value = emit(limit, at, getVariable);
    all = at.createOrFold<arith::AndIOp>(
        arith::CmpIOp::create(at, arith::CmpIPredicate::sge, value,
                              arith::ConstantIndexOp::create(at, 0)),
        all);
  }
  return all;
}

/// Equal numbers are one value, so that later passes see them to be.
Value HostEmitter::emitNumber(const Poly &poly) {
  Value &number = numbers[poly];
  return number ? number : number = emit(poly, b);
}

SmallVector<OpFoldResult> HostEmitter::emitAll(ArrayRef<Poly> polys) {
  return llvm::map_to_vector(polys, [&](const Poly &poly) -> OpFoldResult {
    if (poly.asConstant())
      return b.getIndexAttr(poly.getConstant());
    return emitNumber(poly);
  });
}

//===----------------------------------------------------------------------===//
// Tensors
//===----------------------------------------------------------------------===//

Value HostEmitter::emitEmpty(ArrayRef<Poly> sizes, Type element, Type type) {
  auto tensor = dyn_cast_if_present<RankedTensorType>(type);
  return tensor::EmptyOp::create(b, emitAll(sizes), element,
                                 tensor ? tensor.getEncoding() : Attribute());
}

Value HostEmitter::emitSubView(Value buffer, const Part &part) {
  SmallVector<OpFoldResult> offsets = emitAll(part.offsets);
  return memref::SubViewOp::create(b, buffer, offsets,
                                   emitAll(part.domain.extents),
                                   emitAll(Index(offsets.size(), 1)));
}

Value HostEmitter::emitInsertion(Value inner, const Part &part, Value outer,
                                 const PointSet &domain) {
  SmallVector<OpFoldResult> offsets = emitAll(part.offsets);
  SmallVector<OpFoldResult> sizes = emitAll(part.domain.extents);
  auto insert = [&]() -> Value {
    Type type = RankedTensorType::get(decomposeMixedValues(sizes).first,
                                      getElementTypeOrSelf(inner));
    return tensor::InsertSliceOp::create(
        b, b.createOrFold<tensor::CastOp>(type, inner), outer, offsets, sizes,
        emitAll(Index(offsets.size(), 1)));
  };
  Index isWhole;
  for (auto [own, all] : llvm::zip_equal(part.domain.extents, domain.extents))
    isWhole.push_back(own - all);
  if (prover.contradicts(isWhole) ||
      !tensor::CastOp::areCastCompatible(inner.getType(), outer.getType()))
    return insert();

  // Tiles that were counted from one operand usually cover the other.
  auto branch = scf::IfOp::create(b, outer.getType(), emitLimits(isWhole, b),
                                  /*withElseRegion=*/true);
  OpBuilder::InsertionGuard guard(b);
  b.setInsertionPointToStart(branch.thenBlock());
  scf::YieldOp::create(b,
                       b.createOrFold<tensor::CastOp>(outer.getType(), inner));
  b.setInsertionPointToStart(branch.elseBlock());
  scf::YieldOp::create(b, insert());
  return branch.getResult(0);
}

Value HostEmitter::getTensor(Value source) {
  auto type = dyn_cast<MemRefType>(source.getType());
  if (!type)
    return source;
  Value &snapshot = snapshots[source];
  if (!snapshot)
    snapshot = bufferization::ToTensorOp::create(
        b, RankedTensorType::get(type.getShape(), type.getElementType()),
        source,
        /*restrict=*/true);
  return snapshot;
}

//===----------------------------------------------------------------------===//
// Windows
//===----------------------------------------------------------------------===//

std::optional<AffineExpr> HostEmitter::toAffine(const Poly &poly,
                                                const PointSet &domain) {
  AffineExpr sum = b.getAffineConstantExpr(poly.getConstant());
  for (const Poly::Term &term : poly.getTerms()) {
    const IndexSpace::Atom &atom = prover.space.getAtom(term.factors.front());
    const Poly *variable =
        llvm::find(domain.variables, Poly::of(term.factors.front()));
    std::optional<AffineExpr> own;
    if (variable != domain.variables.end())
      own = b.getAffineDimExpr(variable - domain.variables.begin());
    else if (atom.isQuotient && atom.denominator.asConstant())
      if (std::optional<AffineExpr> above = toAffine(atom.numerator, domain))
        own = above->floorDiv(atom.denominator.getConstant());
    if (!own || term.factors.size() != 1)
      return std::nullopt;
    sum = sum + *own * term.coefficient;
  }
  return sum;
}

/// The least part of a dimension that holds the position at every point.
std::optional<HostEmitter::Cut> HostEmitter::findCut(const Poly &position,
                                                     const Poly &size,
                                                     const PointSet &domain) {
  Poly first = position;
  Poly count = 1;
  Poly moving;
  for (auto [variable, extent] :
       llvm::zip_equal(domain.variables, domain.extents)) {
    int64_t step = getCoefficient(position, variable).asConstant().value_or(0);
    // A dimension that is walked backward starts at its far end.
    Poly back = (extent - 1) * std::min<int64_t>(step, 0);
    first = first - variable * step + back;
    moving = moving + variable * step - back;
    count = count + (extent - 1) * std::abs(step);
  }
  if (prover.space.getTags(first) == 0)
    if (std::optional<AffineExpr> index = toAffine(moving, domain))
      return Cut{*index, first, prover.simplify(prover.max(count, 0))};
  if (std::optional<AffineExpr> index = toAffine(position, domain))
    return Cut{*index, 0, size};
  return std::nullopt;
}

std::optional<Operand> HostEmitter::emitWindow(const Term *term,
                                               const PointSet &domain) {
  bool isPadded = term->kind == Term::Choice;
  const Term *load = isPadded ? term->operands[0] : term;
  const Term *fill = isPadded ? term->operands[1] : terms.zero(term->type);
  if (load->kind != Term::Load ||
      (isPadded && fill->kind != Term::Constant && fill->kind != Term::Scalar))
    return std::nullopt;

  Operand operand;
  Index limits = term->limits;
  Index offsets, counts, lows, highs;
  const Index &sizes = effects.sizes.at(load->value);
  for (auto [position, size] : llvm::zip_equal(load->index, sizes)) {
    std::optional<Cut> cut = findCut(position, size, domain);
    if (!cut)
      return std::nullopt;
    Index firsts, ends;
    llvm::erase_if(limits, [&, &at = position](const Poly &limit) {
      if (prover.space.getTags(limit - at) == 0)
        firsts.push_back(at - limit);
      else if (prover.space.getTags(limit + at) == 0)
        ends.push_back(limit + at + 1);
      else
        return false;
      return true;
    });
    if (Prover::Scope within(prover, domain.getLimits());
        domain.mayBeOff && !prover.provesAll(Terms::inside(position, size))) {
      firsts.push_back(0);
      ends.push_back(size);
    }
    // Only a cut that moves with the position can be padded.
    bool hasQuotient = false;
    cut->index.walk([&](AffineExpr part) {
      hasQuotient |= part.getKind() == AffineExprKind::FloorDiv ||
                     part.getKind() == AffineExprKind::Mod;
    });
    if ((!firsts.empty() || !ends.empty()) && hasQuotient)
      return std::nullopt;

    Poly end = cut->first + cut->size;
    firsts.push_back(cut->first);
    ends.push_back(end);
    Poly from =
        prover.simplify(prover.min(prover.getExtreme(firsts, false), end));
    Poly to = prover.simplify(prover.max(prover.getExtreme(ends, true), from));
    operand.index.push_back(cut->index);
    offsets.push_back(from);
    counts.push_back(prover.simplify(to - from));
    lows.push_back(prover.simplify(from - cut->first));
    highs.push_back(prover.simplify(end - to));
  }
  Index none(sizes.size(), 0);
  bool hasPadding = lows != none || highs != none;
  if (!limits.empty() || (hasPadding && fill->kind == Term::Unknown))
    return std::nullopt;

  b.setLoc(load->loc);
  operand.tensor = getTensor(load->value);
  if (offsets != none || counts != sizes) {
    SmallVector<OpFoldResult> starts = emitAll(offsets);
    operand.tensor = tensor::ExtractSliceOp::create(
        b, operand.tensor, starts, emitAll(counts),
        emitAll(Index(none.size(), 1)));
  }
  if (hasPadding) {
    SmallVector<OpFoldResult> low = emitAll(lows);
    SmallVector<OpFoldResult> high = emitAll(highs);
    Value padding =
        fill->kind == Term::Scalar
            ? fill->value
            : arith::ConstantOp::create(b, cast<TypedAttr>(fill->attribute));
    operand.tensor =
        tensor::PadOp::create(b, Type(), operand.tensor, low, high, padding);
  }
  return operand;
}
