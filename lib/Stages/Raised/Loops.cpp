#include "Loops.h"
#include "Simplifier.h"

using namespace mlir;
using namespace mlir::raddle;

namespace {
/// Trip `t` writes only where `position / stride` is `t`.
struct Owner {
  Poly position, stride;
};

class LoopCloser {
public:
  LoopCloser(Terms &terms, const Loop &loop,
             MutableArrayRef<CarriedArray> arrays)
      : terms(terms), prover(terms.prover), loop(loop), arrays(arrays) {}

  std::map<AtomId, int64_t> run();

private:
  Index getCoordinates(const CarriedArray &array) {
    return terms.getCoordinates(array.start.sizes.size());
  }
  const Term *getUntouched(const CarriedArray &array) {
    return terms.carried(array.label, array.element->type,
                         getCoordinates(array));
  }
  Index isOwned(const Poly &position, const Poly &stride) const {
    return Terms::inside(position - stride * loop.counter, stride);
  }
  std::optional<size_t> findArray(const Term *read) const;
  std::optional<Owner> findOwner(const CarriedArray &array);
  const Term *readStart(const Term *read);
  const Term *closeOwned(const CarriedArray &array, const Owner &owner);
  const Term *closeFold(size_t number);

  Terms &terms;
  Prover &prover;
  const Loop &loop;
  MutableArrayRef<CarriedArray> arrays;
  SmallVector<std::optional<Owner>, 0> owners;
};
} // namespace

std::optional<size_t> LoopCloser::findArray(const Term *read) const {
  for (auto [number, array] : llvm::enumerate(arrays))
    if (array.label == read->labels.front())
      return number;
  return std::nullopt;
}

std::optional<Owner> LoopCloser::findOwner(const CarriedArray &array) {
  auto leavesAlone = [&](const Poly &limit) {
    return Simplifier(terms).simplify(array.element, limit) ==
           getUntouched(array);
  };
  std::set<Poly> limits;
  Terms::walk(array.element, [&](const Term *part) {
    if (part->kind == Term::Choice)
      limits.insert(part->limits.begin(), part->limits.end());
  });
  for (const Poly &limit : limits) {
    Poly stride = getCoefficient(limit, loop.counter) * -1;
    Poly position = limit + stride * loop.counter;
    if (stride != 0 && !prover.dependsOn(position, loop.counter) &&
        !prover.dependsOn(stride, loop.counter) && prover.proves(stride) &&
        leavesAlone(-1 - limit) && leavesAlone(limit - stride))
      return Owner{position, stride};
  }
  return std::nullopt;
}

/// An element that no other trip writes still holds its start.
const Term *LoopCloser::readStart(const Term *read) {
  std::optional<size_t> number = findArray(read);
  if (!number)
    return read;
  const CarriedArray &array = arrays[*number];
  const std::optional<Owner> &owner = owners[*number];
  Substitution there = terms.bindCoordinates(read->index);
  if (array.element != getUntouched(array) &&
      !(owner && prover.provesAll(terms.substitute(
                     isOwned(owner->position, owner->stride), there))))
    return terms.make({.type = read->type});
  return Simplifier(terms).simplify(terms.at(array.start, read->index));
}

const Term *LoopCloser::closeOwned(const CarriedArray &array,
                                   const Owner &owner) {
  Index owned = isOwned(owner.position, owner.stride);
  owned.append(Terms::inside(loop.counter, loop.trips));
  auto read = [&](const Term *term) { return readStart(term); };
  const Term *element = Simplifier(terms, read).simplify(array.element, owned);
  element =
      terms.substitute(Simplifier(terms).simplify(element, owned),
                       {{*loop.counter.asAtom(),
                         prover.space.floorDiv(owner.position, owner.stride)}});
  return terms.choose(Terms::inside(owner.position, owner.stride * loop.trips),
                      element, array.start.element);
}

const Term *LoopCloser::closeFold(size_t number) {
  const CarriedArray &own = arrays[number];
  Index coordinates = getCoordinates(own);
  Index domain = Terms::inside(loop.counter, loop.trips);
  auto isUpdated = [&](size_t other) {
    return !owners[other] &&
           arrays[other].element != getUntouched(arrays[other]);
  };

  // The arrays that it reads at its own place are folded with it.
  std::map<size_t, const Term *> steps;
  SmallVector<size_t> pending = {number};
  auto read = [&](const Term *term) {
    std::optional<size_t> other = findArray(term);
    if (!other || !isUpdated(*other) || term->index != coordinates ||
        arrays[*other].start.sizes != own.start.sizes)
      return readStart(term);
    pending.push_back(*other);
    return terms.carried(arrays[*other].label, term->type);
  };
  while (!pending.empty())
    if (auto [step, isNew] = steps.try_emplace(pending.pop_back_val()); isNew)
      step->second =
          Simplifier(terms, read).simplify(arrays[step->first].element, domain);

  Term fold{.kind = Term::Fold,
            .type = own.element->type,
            .index = {loop.counter},
            .limits = domain};
  for (size_t member : llvm::make_first_range(steps)) {
    if (member == number)
      fold.number = fold.labels.size();
    fold.labels.push_back(arrays[member].label);
    fold.operands.push_back(arrays[member].start.element);
  }
  llvm::append_range(fold.operands, llvm::make_second_range(steps));
  return terms.make(std::move(fold));
}

std::map<AtomId, int64_t> LoopCloser::run() {
  auto isInside = [&](const CarriedArray &array) {
    return Terms::inside(getCoordinates(array), array.start.sizes);
  };
  for (CarriedArray &array : arrays) {
    Prover::Scope trip(prover, Terms::inside(loop.counter, loop.trips));
    Prover::Scope element(prover, isInside(array));
    array.element = Simplifier(terms).simplify(array.element);
    owners.push_back(findOwner(array));
  }

  std::map<AtomId, int64_t> tile;
  SmallVector<const Term *> results;
  for (auto [number, array, owner] : llvm::enumerate(arrays, owners)) {
    Prover::Scope element(prover, isInside(array));
    const Term *result = terms.make({.type = array.element->type});
    if (array.element == getUntouched(array))
      result = array.start.element;
    else if (owner)
      result = closeOwned(array, *owner);
    else if (!loop.isParallel)
      result = closeFold(number);
    results.push_back(Simplifier(terms).simplify(result));

    if (owner && owner->stride.asConstant())
      for (const Poly &coordinate : getCoordinates(array))
        if (getCoefficient(owner->position, coordinate) == 1)
          tile.try_emplace(*coordinate.asAtom(), owner->stride.getConstant());
  }
  for (auto [array, result] : llvm::zip_equal(arrays, results))
    array.element = result;
  return tile;
}

std::map<AtomId, int64_t>
raddle::closeLoop(Terms &terms, const Loop &loop,
                  MutableArrayRef<CarriedArray> arrays) {
  return LoopCloser(terms, loop, arrays).run();
}
