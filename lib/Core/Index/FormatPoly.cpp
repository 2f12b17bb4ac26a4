#include "raddle/Core/Index/Poly.h"

#include "llvm/ADT/StringExtras.h"

using namespace mlir;
using namespace mlir::raddle;

std::string IndexSpace::format(const Poly &poly, NameFn getName) const {
  auto formatSide = [&](const Poly &side) {
    std::string text = format(side, getName);
    return side.asAtom() || side.asConstant() ? text : "(" + text + ")";
  };
  std::string text;
  auto append = [&](int64_t coefficient, ArrayRef<AtomId> factors) {
    if (!text.empty())
      text += coefficient < 0 ? " - " : " + ";
    else if (coefficient < 0)
      text = "-";
    SmallVector<std::string> parts;
    if (uint64_t size = llvm::AbsoluteValue(coefficient);
        size != 1 || factors.empty())
      parts.push_back(std::to_string(size));
    for (AtomId id : factors) {
      const Atom &atom = getAtom(id);
      parts.push_back(atom.isQuotient
                          ? "(" + formatSide(atom.numerator) + " / " +
                                formatSide(atom.denominator) + ")"
                          : getName(id));
    }
    text += llvm::join(parts, " * ");
  };
  for (const Poly::Term &term : poly.getTerms())
    append(term.coefficient, term.factors);
  if (poly.getConstant() != 0 || text.empty())
    append(poly.getConstant(), {});
  return text;
}

std::string Bounds::format(const IndexSpace &space,
                           IndexSpace::NameFn getName) const {
  if (never || limits.empty())
    return never ? "never" : "always";
  SmallVector<std::string> parts;
  for (const auto &[terms, constant] : limits)
    parts.push_back(space.format(terms + constant, getName) + " >= 0");
  return llvm::join(parts, " and ");
}
