#include "Term.h"

#include "mlir/Dialect/Arith/IR/Arith.h"

using namespace mlir;
using namespace mlir::raddle;

/// Past this, a nest stays as it was written.
constexpr size_t kMaxTerms = 50'000;

bool Terms::Less::operator()(const Term &lhs, const Term &rhs) const {
  auto getHandles = [](const Term &term) {
    return std::tuple(term.kind, term.number, term.type.getAsOpaquePointer(),
                      term.value.getAsOpaquePointer(),
                      term.attribute.getAsOpaquePointer(),
                      term.name.getAsOpaquePointer());
  };
  if (getHandles(lhs) != getHandles(rhs))
    return getHandles(lhs) < getHandles(rhs);
  return std::tie(lhs.operands, lhs.index, lhs.limits, lhs.labels) <
         std::tie(rhs.operands, rhs.index, rhs.limits, rhs.labels);
}

bool Terms::isExhausted() const {
  return prover.isExhausted() || terms.size() > kMaxTerms;
}

Index Terms::getCoordinates(size_t rank) {
  while (coordinates.size() < rank)
    coordinates.push_back(addVariable());
  return Index(ArrayRef(coordinates).take_front(rank));
}

Index Terms::inside(ArrayRef<Poly> index, ArrayRef<Poly> sizes) {
  Index limits;
  for (auto [position, size] : llvm::zip_equal(index, sizes))
    limits.append({position, size - 1 - position});
  return limits;
}

const Term *Terms::make(Term term) {
  if (isExhausted())
    term = {.type = term.type};
  llvm::sort(term.limits);
  term.limits.erase(llvm::unique(term.limits), term.limits.end());
  if (auto known = terms.find(term); known != terms.end())
    return &*known;

  term.loc = term.loc ? term.loc : LocationAttr(loc);
  term.leaves.clear();
  term.height = 0;
  for (const Index *polys : {&term.index, &term.limits, &term.labels})
    for (const Poly &poly : *polys)
      prover.collectLeaves(poly, term.leaves);
  std::erase_if(term.leaves,
                [&](AtomId id) { return prover.space.getAtom(id).tags == 0; });
  for (const Term *operand : term.operands) {
    term.leaves.insert(operand->leaves.begin(), operand->leaves.end());
    term.height = std::max(term.height, operand->height);
  }
  if (term.kind == Term::Fold) {
    ++term.height;
    for (const Poly &bound : llvm::concat<Poly>(term.index, term.labels))
      term.leaves.erase(*bound.asAtom());
  }
  return &*terms.insert(std::move(term)).first;
}

const Term *Terms::constant(TypedAttr value) {
  return make(
      {.kind = Term::Constant, .type = value.getType(), .attribute = value});
}

const Term *Terms::zero(Type type) {
  TypedAttr value = Builder(type.getContext()).getZeroAttr(type);
  return value ? constant(value) : make({.type = type});
}

const Term *Terms::position(const Poly &poly) {
  return make({.kind = Term::Position,
               .type = IndexType::get(loc.getContext()),
               .index = {poly}});
}

const Term *Terms::carried(const Poly &label, Type type, ArrayRef<Poly> index) {
  return make({.kind = Term::Carried,
               .type = type,
               .index = Index(index),
               .labels = {label}});
}

const Term *Terms::apply(StringRef name, Type type,
                         ArrayRef<const Term *> operands,
                         Attribute attributes) {
  return make({.kind = Term::Apply,
               .type = type,
               .operands = llvm::to_vector<2>(operands),
               .attribute = attributes,
               .name = StringAttr::get(loc.getContext(), name)});
}

const Term *Terms::choose(ArrayRef<Poly> limits, const Term *then,
                          const Term *otherwise) {
  Index open;
  for (const Poly &limit : limits) {
    if (limit.asConstant().value_or(0) < 0)
      return otherwise;
    if (!limit.asConstant())
      open.push_back(limit);
  }
  if (open.empty() || then == otherwise)
    return then;
  if (then->kind == Term::Choice && then->operands[1] == otherwise) {
    open.append(then->limits);
    then = then->operands[0];
  }
  return make({.kind = Term::Choice,
               .type = then->type,
               .operands = {then, otherwise},
               .limits = open});
}

bool Terms::isMask(const Term *flag) {
  bool onlyChooses = flag->type.isInteger(1);
  walk(flag, [&](const Term *part) {
    onlyChooses &= part->kind == Term::Constant || part->kind == Term::Choice;
  });
  return onlyChooses;
}

const Term *Terms::select(const Term *flag, const Term *then,
                          const Term *otherwise) {
  if (!isMask(flag) || isExhausted())
    return apply(arith::SelectOp::getOperationName(), then->type,
                 {flag, then, otherwise});
  if (flag->kind == Term::Constant)
    return cast<BoolAttr>(flag->attribute).getValue() ? then : otherwise;
  const Term *inside = select(flag->operands[0], then, otherwise);
  return choose(flag->limits, inside,
                select(flag->operands[1], then, otherwise));
}

Substitution Terms::bindCoordinates(ArrayRef<Poly> index) {
  Substitution values;
  for (auto [coordinate, position] :
       llvm::zip_equal(getCoordinates(index.size()), index))
    if (coordinate != position)
      values[*coordinate.asAtom()] = position;
  return values;
}

Index Terms::substitute(ArrayRef<Poly> polys, const Substitution &values) {
  return llvm::map_to_vector<4>(
      polys, [&](const Poly &poly) { return prover.substitute(poly, values); });
}

const Term *Terms::substitute(const Term *term, const Substitution &values) {
  Memo memo;
  return substitute(term, values, memo);
}

// No fold lies inside itself, so a value never holds a variable that is bound
// where it goes.
const Term *Terms::substitute(const Term *term, const Substitution &values,
                              Memo &memo) {
  if (llvm::none_of(term->leaves,
                    [&](AtomId id) { return values.contains(id); }))
    return term;
  if (const Term *known = memo.lookup(term))
    return known;
  Term copy = *term;
  for (const Term *&operand : copy.operands)
    operand = substitute(operand, values, memo);
  copy.limits = substitute(copy.limits, values);
  if (copy.kind != Term::Fold) {
    copy.index = substitute(copy.index, values);
    copy.labels = substitute(copy.labels, values);
  }
  return memo[term] =
             copy.kind == Term::Choice
                 ? choose(copy.limits, copy.operands[0], copy.operands[1])
                 : make(std::move(copy));
}

const Term *Terms::canonicalize(const Term *term) {
  if (term->height == 0)
    return term;
  if (const Term *known = canonical.lookup(term))
    return known;
  Term copy = *term;
  Substitution names;
  if (term->kind == Term::Fold)
    for (Poly &bound : llvm::concat<Poly>(copy.index, copy.labels)) {
      unsigned tags = prover.space.getTags(bound);
      auto [name, isNew] =
          boundVariables.try_emplace({term->height, names.size(), tags});
      if (isNew)
        name->second = addVariable(tags);
      names[*bound.asAtom()] = name->second;
      bound = name->second;
    }
  copy.limits = substitute(copy.limits, names);
  for (const Term *&operand : copy.operands)
    operand = substitute(canonicalize(operand), names);
  return canonical[term] = make(std::move(copy));
}

void Terms::walk(const Term *root, function_ref<void(const Term *)> visit) {
  llvm::SmallSetVector<const Term *, 16> found;
  found.insert(root);
  for (size_t next = 0; next < found.size(); ++next) {
    visit(found[next]);
    found.insert_range(found[next]->operands);
  }
}
