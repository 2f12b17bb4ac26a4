#include "raddle/Core/Index/PolyEmitter.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace mlir;
using namespace mlir::raddle;

/// Within the margin that 32-bit positions keep.
constexpr int64_t kMaxSeparateConstant = 1 << 24;

void raddle::broadcastTogether(ImplicitLocOpBuilder &b,
                               MutableArrayRef<Value> values) {
  SmallVector<int64_t> shape;
  for (Value value : values) {
    if (auto type = dyn_cast<VectorType>(value.getType())) {
      shape.resize(type.getRank(), 1);
      for (auto [size, own] : llvm::zip_equal(shape, type.getShape()))
        size = std::max(size, own);
    }
  }
  if (shape.empty())
    return;
  for (Value &value : values) {
    auto type = VectorType::get(shape, getElementTypeOrSelf(value));
    if (value.getType() != type)
      value = vector::BroadcastOp::create(b, type, value);
  }
}

void PolyEmitter::enterRegion() {
  polys.enterRegion();
  conjunctions.enterRegion();
  limits.enterRegion();
}

void PolyEmitter::leaveRegion() {
  polys.leaveRegion();
  conjunctions.leaveRegion();
  limits.leaveRegion();
}

Value PolyEmitter::emitAtom(AtomId id) {
  const IndexSpace::Atom &atom = space.getAtom(id);
  if (!atom.isQuotient)
    return emitLeaf(id);
  if (emitQuotient)
    if (Value quotient = emitQuotient(atom))
      return quotient;
  Value numerator = emit(atom.numerator);
  Value denominator = emit(atom.denominator);
  if (space.getRange(atom.numerator).low >= 0)
    return combine<arith::DivUIOp>(numerator, denominator);
  return combine<arith::FloorDivSIOp>(numerator, denominator);
}

Value PolyEmitter::emitTerm(Poly::Term term) {
  if (term.factors.size() == 1) {
    if (term.coefficient == 1)
      return emitAtom(term.factors[0]);
    Value atom = emit(Poly::of(term.factors[0]));
    return combine<arith::MulIOp>(atom, emit(term.coefficient));
  }
  auto *mostVarying = llvm::max_element(term.factors, [&](AtomId x, AtomId y) {
    return space.getAtom(x).tags < space.getAtom(y).tags;
  });
  Value last = emit(Poly::of(*mostVarying));
  term.factors.erase(mostVarying);
  return combine<arith::MulIOp>(last, emit(Poly(term)));
}

Value PolyEmitter::emitSum(const Poly &poly) {
  std::map<unsigned, Poly> byTags;
  for (const Poly::Term &term : poly.getTerms()) {
    Poly &group = byTags[space.getTags(Poly(term))];
    group = group + Poly(term);
  }
  Poly last = poly.getConstant();
  if (last == 0)
    last = byTags.size() > 1 ? byTags.rbegin()->second
                             : Poly(poly.getTerms().back());
  Value front = emit(poly - last);
  if (last.getTerms().size() == 1 && last.getTerms()[0].coefficient < 0)
    return combine<arith::SubIOp>(front, emit(last * -1));
  return combine<arith::AddIOp>(front, emit(last));
}

Value PolyEmitter::emit(const Poly &poly) {
  return polys.getOrCreate(poly, [&]() -> Value {
    if (std::optional<int64_t> constant = poly.asConstant()) {
      unsigned bits = type.isIndex() ? 64 : type.getIntOrFloatBitWidth();
      APInt wrapped = APInt(64, *constant, true).sextOrTrunc(bits);
      return arith::ConstantOp::create(b, b.getIntegerAttr(type, wrapped));
    }
    if (poly.getTerms().size() == 1 && poly.getConstant() == 0)
      return emitTerm(poly.getTerms()[0]);
    return emitSum(poly);
  });
}

Value PolyEmitter::emitLimit(const Poly &terms, int64_t constant) {
  return limits.getOrCreate({terms, constant}, [&] {
    // The whole fits the type, but its parts need not.
    Interval range = space.getRange(terms);
    if (type.isInteger(32) && std::abs(constant) > kMaxSeparateConstant &&
        !(llvm::isInt<32>(range.low - 1) && llvm::isInt<32>(range.high + 1) &&
          llvm::isInt<32>(std::abs(constant))))
      return combine<arith::CmpIOp>(emit(terms + constant), emit(Poly(0)),
                                    arith::CmpIPredicate::sge);
    // One sign for both ends of a range, so that they share the sum.
    bool isUpper = terms.getTerms().back().coefficient < 0;
    Value sum = emit(isUpper ? terms * -1 : terms);
    return combine<arith::CmpIOp>(sum, emit(isUpper ? constant : -constant),
                                  isUpper ? arith::CmpIPredicate::sle
                                          : arith::CmpIPredicate::sge);
  });
}

Value PolyEmitter::emit(const Bounds &bounds) {
  return conjunctions.getOrCreate(bounds, [&]() -> Value {
    if (bounds.getLimits().empty())
      return arith::ConstantOp::create(b, b.getBoolAttr(bounds.isAlways()));
    auto sorted =
        llvm::to_vector_of<std::pair<Poly, int64_t>, 4>(bounds.getLimits());
    llvm::sort(sorted, [&](const auto &x, const auto &y) {
      return std::pair(space.getTags(x.first), x) <
             std::pair(space.getTags(y.first), y);
    });
    Value all;
    for (const auto &[terms, constant] : sorted) {
      Value holds = emitLimit(terms, constant);
      all = all ? combine<arith::AndIOp>(all, holds) : holds;
    }
    return all;
  });
}
