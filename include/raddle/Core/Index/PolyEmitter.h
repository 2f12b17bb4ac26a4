// Writes polynomials and bounds as arith ops, on scalars or on tiles.

#ifndef RADDLE_CORE_INDEX_POLYEMITTER_H
#define RADDLE_CORE_INDEX_POLYEMITTER_H

#include "mlir/IR/Builders.h"
#include "raddle/Core/Index/Poly.h"

#include <functional>

namespace mlir::raddle {

/// A cache of values that forgets what a region defined when it is left.
template <typename Key, typename Cached = Value>
class ScopedCache {
public:
  Cached getOrCreate(const Key &key, function_ref<Cached()> create) {
    if (auto found = values.find(key); found != values.end())
      return found->second;
    Cached value = create();
    if (auto [entry, isNew] = values.emplace(key, value); isNew)
      order.push_back(entry);
    return value;
  }
  bool contains(const Key &key) const { return values.contains(key); }
  void enterRegion() { regionStarts.push_back(order.size()); }
  void leaveRegion() {
    for (size_t start = regionStarts.pop_back_val(); order.size() > start;)
      values.erase(order.pop_back_val());
  }

private:
  std::map<Key, Cached> values;
  SmallVector<typename std::map<Key, Cached>::iterator> order;
  SmallVector<size_t> regionStarts;
};

/// Broadcasts `values`, scalars or tiles of one rank, to a common shape.
void broadcastTogether(ImplicitLocOpBuilder &b, MutableArrayRef<Value> values);

/// Terms with equal tags are summed first, and the sums in the order of their
/// tags. So what is invariant in a loop, or along a tile's axis, stays so.
class PolyEmitter {
public:
  using LeafFn = std::function<Value(AtomId)>;
  /// May give a faster quotient than a division, or else null.
  using QuotientFn = std::function<Value(const IndexSpace::Atom &)>;

  PolyEmitter(ImplicitLocOpBuilder &b, const IndexSpace &space, Type type,
              LeafFn emitLeaf, QuotientFn emitQuotient = {})
      : b(b), space(space), type(type), emitLeaf(std::move(emitLeaf)),
        emitQuotient(std::move(emitQuotient)) {}

  Value emit(const Poly &poly);
  /// Gives an `i1`.
  Value emit(const Bounds &bounds);

  void enterRegion();
  void leaveRegion();

private:
  Value emitAtom(AtomId id);
  Value emitTerm(Poly::Term term);
  Value emitSum(const Poly &poly);
  Value emitLimit(const Poly &terms, int64_t constant);

  template <typename OpTy, typename... Attrs>
  Value combine(Value lhs, Value rhs, Attrs... attrs) {
    Value operands[] = {lhs, rhs};
    broadcastTogether(b, operands);
    return OpTy::create(b, attrs..., operands[0], operands[1]);
  }

  ImplicitLocOpBuilder &b;
  const IndexSpace &space;
  Type type;
  LeafFn emitLeaf;
  QuotientFn emitQuotient;
  ScopedCache<Poly> polys;
  ScopedCache<Bounds> conjunctions;
  ScopedCache<std::pair<Poly, int64_t>> limits;
};

} // namespace mlir::raddle

#endif // RADDLE_CORE_INDEX_POLYEMITTER_H
