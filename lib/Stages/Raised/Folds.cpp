// Joins the folds of a tiled reduction. The loop over tiles and the reduction
// in each, under its mask,
//
//     for t in [0, 4): for k in [0, 32): if 32 * t + k < 120: step(32 * t + k)
//
// become `for r in [0, 120): step(r)`.

#include "Simplifier.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "raddle/Core/Formula/LoopNest.h"

using namespace mlir;
using namespace mlir::raddle;

StringRef raddle::getCombinerName(vector::CombiningKind kind, Type type) {
  using enum vector::CombiningKind;
  bool isFloat = isa<FloatType>(type);
  switch (kind) {
  case ADD:
    return isFloat ? "arith.addf" : "arith.addi";
  case MUL:
    return isFloat ? "arith.mulf" : "arith.muli";
  case MINUI:
    return "arith.minui";
  case MINSI:
    return "arith.minsi";
  case MINNUMF:
    return "arith.minnumf";
  case MINIMUMF:
    return "arith.minimumf";
  case MAXUI:
    return "arith.maxui";
  case MAXSI:
    return "arith.maxsi";
  case MAXNUMF:
    return "arith.maxnumf";
  case MAXIMUMF:
    return "arith.maximumf";
  case AND:
    return "arith.andi";
  case OR:
    return "arith.ori";
  case XOR:
    return "arith.xori";
  }
  llvm_unreachable("every kind has its op");
}

static std::optional<vector::CombiningKind> getKind(const Term *step) {
  if (step->kind == Term::Apply)
    for (unsigned number = 0;
         auto kind = vector::symbolizeCombiningKind(number); ++number)
      if (step->name == getCombinerName(*kind, step->type))
        return kind;
  return std::nullopt;
}

static bool isCarried(const Term *term, const Poly &label) {
  return term->kind == Term::Carried && term->labels.front() == label;
}

const Term *raddle::findCombined(const Term *step, const Poly &label) {
  if (getKind(step))
    for (unsigned side : {0, 1})
      if (isCarried(step->operands[side], label) &&
          !step->operands[1 - side]->dependsOn(label))
        return step->operands[1 - side];
  return nullptr;
}

static bool isIdentityOf(const Term *step, const Term *term) {
  return term->kind == Term::Constant &&
         term->attribute == getIdentity(*getKind(step), term->type);
}

std::set<Poly> raddle::findStrides(const Term *term, const Poly &outer,
                                   const Poly &inner) {
  std::set<Poly> strides;
  Terms::walk(term, [&](const Term *part) {
    for (const Poly &position : part->index)
      if (Poly stride = getCoefficient(position, outer),
          scale = getCoefficient(position, inner);
          stride != 0 && scale == 1)
        strides.insert(stride);
      else if (int64_t by = scale.asConstant().value_or(0),
               all = stride.asConstant().value_or(0);
               by != 0 && all != 0 && all % by == 0)
        strides.insert(all / by);
  });
  return strides;
}

/// Says whether the fold visits any point.
bool Simplifier::simplifySteps(Term &fold) {
  std::optional<Index> limits = prover.simplifyLimits(fold.limits);
  if (!limits)
    return false;
  fold.limits = *limits;
  for (const Term *&step : llvm::drop_begin(fold.operands, fold.labels.size()))
    step = simplify(step, fold.limits);
  return true;
}

/// Leaves out the points at which the steps change nothing.
bool Simplifier::absorbGuard(Term &fold) {
  Term guarded = fold;
  std::optional<Index> guard;
  for (auto [label, step] :
       llvm::zip(fold.labels,
                 llvm::drop_begin(guarded.operands, fold.labels.size()))) {
    const Term *choice = findCombined(step, label);
    if (step->kind == Term::Choice && isCarried(step->operands[1], label)) {
      choice = std::exchange(step, step->operands[0]);
    } else if (!choice || choice->kind != Term::Choice ||
               !isIdentityOf(step, choice->operands[1])) {
      return false;
    }
    if (guard.value_or(choice->limits) != choice->limits)
      return false;
    guard = choice->limits;
  }
  guarded.limits.append(*guard);
  fold = guarded;
  return true;
}

/// `carried + fold(from 0)` becomes `fold(from carried)`.
bool Simplifier::absorbPartialResults(Term &fold) {
  const Term *step = fold.operands.back();
  const Term *part = findCombined(step, fold.labels.front());
  if (fold.labels.size() != 1 || !part || part->kind != Term::Fold ||
      part->labels.size() != 1 || part->operands[1]->name != step->name ||
      !findCombined(part->operands[1], part->labels.front()))
    return false;
  // Otherwise these are two reductions, and not the tiles of one.
  if (llvm::none_of(
          llvm::concat<const Poly>(fold.index, part->index),
          [&](auto &x) { return prover.space.getTags(x) & kCounter; }))
    return false;

  // A sum that starts from +0 only turns a -0 into +0.
  const Term *start = part->operands[0];
  if (step->applies<arith::AddFOp>() && start == terms.zero(start->type)) {
    Substitution first;
    for (const Poly &variable : fold.index)
      first[*variable.asAtom()] = 0;
    if (fold.operands[0] != start) {
      if (!prover.provesAll(terms.substitute(fold.limits, first)))
        return false;
      fold.operands[0] =
          terms.apply(step->name, step->type, {fold.operands[0], start});
    }
  } else if (!isIdentityOf(step, start)) {
    return false;
  }
  Term inner = *part;
  inner.operands[0] = terms.carried(fold.labels.front(), step->type);
  fold.operands[1] = terms.make(inner);
  return true;
}

/// A fold that goes on from the carried values adds its variables to these.
bool Simplifier::absorbInnerFold(Term &fold) {
  const Term *inner = fold.getSteps().front();
  if (inner->kind != Term::Fold || inner->labels.size() != fold.labels.size())
    return false;
  Term joined = fold;
  for (auto [number, label, step] :
       llvm::enumerate(fold.labels, fold.getSteps())) {
    if (step->kind != Term::Fold || step->operands != inner->operands ||
        step->limits != inner->limits ||
        !isCarried(inner->getStarts()[step->number], label) ||
        llvm::any_of(inner->getSteps(), [&, &own = label](const Term *next) {
          return next->dependsOn(own);
        }))
      return false;
    joined.labels[number] = inner->labels[step->number];
    joined.operands[fold.labels.size() + number] =
        inner->getSteps()[step->number];
  }
  joined.index.append(inner->index);
  joined.limits.append(inner->limits);
  joined.loc = inner->loc;
  fold = joined;
  return true;
}

/// Tries one variable, `stride * outer + inner`, in place of the two.
bool Simplifier::merge(Term &fold, size_t outer, size_t inner,
                       const Poly &stride) {
  Poly tile = fold.index[outer];
  Poly within = fold.index[inner];
  if (Prover::Scope domain(prover, fold.limits);
      llvm::any_of(
          fold.index,
          [&](const Poly &x) { return prover.dependsOn(stride, x); }) ||
      !prover.provesAll({tile, within, stride - 1 - within}))
    return false;

  Poly whole = terms.addVariable();
  Substitution values = {{*within.asAtom(), whole - stride * tile}};
  Index exact = terms.substitute(fold.limits, values);
  Term merged = fold;
  for (const Term *&step :
       llvm::drop_begin(merged.operands, fold.labels.size()))
    if (step = simplify(terms.substitute(step, values), exact);
        step->dependsOn(tile))
      return false;

  // The limits on the tile's number become limits on the whole.
  merged.limits = {whole};
  for (const Poly &limit : exact) {
    Poly scale = getCoefficient(limit, tile);
    Poly own = limit;
    if (scale == -1)
      own = stride * (limit + tile + 1) - 1 - whole;
    else if (scale == 1)
      own = whole + stride * (limit - tile);
    if (!prover.dependsOn(own, tile) &&
        (own == limit || !prover.dependsOn(limit, whole)))
      merged.limits.push_back(own);
  }
  {
    Prover::Scope guessed(prover, merged.limits);
    Prover::Scope inTile(prover, Terms::inside(whole - stride * tile, stride));
    if (!prover.provesAll(exact))
      return false;
  }
  merged.index[inner] = whole;
  merged.index.erase(merged.index.begin() + outer);
  fold = merged;
  return true;
}

bool Simplifier::mergeVariables(Term &fold) {
  bool isOrderFree = fold.labels.size() == 1 &&
                     findCombined(fold.operands[1], fold.labels.front());
  for (auto [outer, tile] : llvm::enumerate(fold.index))
    for (auto [inner, within] : llvm::enumerate(fold.index)) {
      if (inner == outer || (inner != outer + 1 && !isOrderFree) ||
          (prover.space.getTags(tile + within) & kCounter) == 0)
        continue;
      for (const Term *step : fold.getSteps())
        for (const Poly &stride : findStrides(step, tile, within))
          if (merge(fold, outer, inner, stride))
            return true;
    }
  return false;
}

/// The last trip of a peeled loop goes on where the others ended.
bool Simplifier::absorbEarlierFold(Term &fold) {
  const Term *earlier = fold.operands.front();
  if (fold.labels.size() != 1 || fold.index.size() != 1 ||
      earlier->kind != Term::Fold || earlier->labels.size() != 1 ||
      earlier->index.size() != 1)
    return false;
  Poly variable = earlier->index.front();
  Index rest = fold.limits;
  Index earlierRest = earlier->limits;
  std::optional<Span> last = takeSpan(prover, rest, fold.index.front());
  std::optional<Span> first = takeSpan(prover, earlierRest, variable);
  if (!first || !last || !rest.empty() || !earlierRest.empty() ||
      !prover.provesAll({first->end - first->first, last->end - last->first}))
    return false;
  const Term *step = terms.substitute(
      fold.operands[1],
      {{*fold.index.front().asAtom(), variable - first->end + last->first},
       {*fold.labels.front().asAtom(), earlier->labels.front()}});
  if (!areSame(step, earlier->operands[1]))
    return false;
  fold = *earlier;
  fold.limits = {variable - first->first,
                 first->end + last->end - last->first - 1 - variable};
  return true;
}

const Term *Simplifier::simplifyFold(Term fold) {
  for (size_t number = 0; number < fold.labels.size(); ++number)
    fold.operands[number] = simplify(fold.operands[number]);
  const Term *start = fold.operands[fold.number];

  // Limits that are not on the fold's variables become a choice around it.
  Index guard;
  do {
    llvm::erase_if(fold.limits, [&](const Poly &limit) {
      bool isOwn = llvm::any_of(fold.index, [&](const Poly &x) {
        return prover.dependsOn(limit, x);
      });
      if (!isOwn)
        guard.push_back(limit);
      return !isOwn;
    });
    if (!guard.empty())
      return simplify(terms.choose(guard, terms.make(fold), start));
    if (!simplifySteps(fold))
      return start;
  } while (!terms.isExhausted() &&
           (absorbGuard(fold) || absorbPartialResults(fold) ||
            absorbInnerFold(fold) || mergeVariables(fold) ||
            absorbEarlierFold(fold)));
  return terms.make(std::move(fold));
}
