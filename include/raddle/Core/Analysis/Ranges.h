// Proves inequalities between a program's integers, at one place in a walk.
//
// An integer is a polynomial whose leaves are loop counters, sizes, and values
// that no rule sees through. A fact is a polynomial that is not negative: from
// a loop's bounds, a branch's condition, an assertion, or an op's meaning. A
// proof takes the newest leaf out with the help of a fact, until intervals
// decide. For `i + min(16, n - i) <= n`:
//
//     n - i - m >= 0    with the fact    n - i - m >= 0    leaves    0 >= 0
//
// It knows branches, which upstream's value bounds do not, and it is quick.
// Arithmetic is followed only where it cannot wrap. Sizes and counters are
// taken to be no larger than memory allows, but data and arguments may be
// anything.

#ifndef RADDLE_CORE_ANALYSIS_RANGES_H
#define RADDLE_CORE_ANALYSIS_RANGES_H

#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "raddle/Core/Index/PolyEmitter.h"

#include <set>

namespace mlir::raddle {

class Ranges {
public:
  /// Gives a size of a tensor or memref.
  using SizeFn = std::function<OpFoldResult(Value shaped, int64_t dim)>;

  /// A loop's counter takes the values from `first` to `last`, both included,
  /// if `span` is not negative. Otherwise the loop has no trips. The span is 0
  /// where the loop is known to have some.
  struct Counter {
    AtomId leaf;
    Poly first, last, span;
  };

  /// What a leaf is the least or the greatest of.
  struct Extreme {
    bool isMinimum;
    Index candidates;
    /// How many extremes it is made of, itself included.
    unsigned weight;
  };

  /// The ways that a value may move while a counter grows.
  enum Trend : unsigned { kFlat, kRising, kFalling, kEither };

  explicit Ranges(SizeFn getSize) : getSize(std::move(getSize)) {}

  /// Its signed value. For a vector, the leaves may differ from lane to lane.
  Poly get(OpFoldResult integer);
  /// Its value modulo 2^64, which is enough where a check bounds both ends.
  Poly getModular(OpFoldResult integer);
  /// The number of a lane, in a vector of rank 1.
  Poly getLane(int64_t lanes);
  bool provesNonNegative(const Poly &poly);

  /// What is learnt holds until the scope ends.
  void enterScope();
  void leaveScope();
  /// Learns what holds at the start of `region`.
  void enter(Region &region);
  /// The trip counts of a linalg op, for before its body is entered.
  void setTripCounts(Operation *op, ArrayRef<OpFoldResult> counts);
  /// Keeps the interval of a result's elements, at the end of the op's body.
  void noteElements(OpResult result, Value yielded);
  void assume(Value condition, bool isTrue = true);
  /// A kernel that fails an assertion does not stop the launches behind it. So
  /// what it says of data helps only ops that depend on the same data.
  void assumeAsserted(Value condition);
  void assumeNonNegative(const Poly &fact);
  /// Also learns what follows for the candidates of an extreme.
  void assumeThroughExtremes(const Poly &fact);

  /// Null unless the loop's body was entered, and runs once for each
  /// combination of its counters.
  const std::vector<Counter> *getCounters(Operation *loop) const;
  /// The value of a leaf. Null for a counter of a linalg op.
  Value getSource(AtomId leaf) const { return sources.lookup(leaf); }
  bool comesFromMemory(const Poly &poly) const {
    return space.getTags(poly) & kData;
  }
  /// Whether it depends on a number that may be anything, unlike a size.
  bool isArbitrary(const Poly &poly) const {
    return space.getTags(poly) & kArbitrary;
  }

  /// Null for any other leaf, and for a long chain of extremes.
  const Extreme *getExtreme(AtomId leaf) const;
  /// These three see through extremes, and take other leaves to be fixed.
  bool dependsOn(const Poly &poly, AtomId leaf) const;
  unsigned getTrend(const Poly &poly, AtomId counter, unsigned splits = 0);
  Poly substitute(const Poly &poly, AtomId counter, const Poly &value);
  /// Looks into quotients, but not into extremes.
  void forEachLeaf(const Poly &poly, function_ref<void(AtomId)> visit) const;

  IndexSpace space;

private:
  enum Tags : unsigned { kData = 1, kArbitrary = 2 };

  /// A value is `value` where `condition`, if there is one, is `isTrue`.
  struct Case {
    Poly value;
    Value condition = {};
    bool isTrue = true;
  };

  Poly derive(Value value);
  Poly deriveArgument(BlockArgument argument);
  std::optional<Poly> deriveExactly(Operation *op, OpResult result);
  std::optional<Poly> deriveDivision(Operation *op);
  std::optional<Index> apply(AffineMap map, ValueRange operands);
  bool cannotWrap(const Poly &poly, unsigned bits) const;
  Poly addOpaque(Value value);
  Poly addLeaf(Value value, Interval range, unsigned tags);
  bool provesNoWrap(const Poly &poly);
  Poly addExtreme(Value value, Index candidates, bool isMinimum);
  Interval getElements(Value tensor) const;
  void addCounter(Operation *loop, Value variable, const Poly &first,
                  const Poly &end, const Poly &step);
  void enterLoop(Operation *loop);
  void assumeComparison(arith::CmpIOp compare, bool isTrue);

  unsigned getTermTrend(Poly::Term term, AtomId counter, unsigned splits);

  bool prove(const Poly &poly);
  bool mayUse(const Poly &fact, const Poly &goal) const;
  bool proveByFacts(const Poly &poly, AtomId newest);
  bool proveByCases(const Poly &poly, AtomId newest);

  SizeFn getSize;
  ScopedCache<const void *, Poly> values, exactValues;
  ScopedCache<std::pair<bool, Index>, Poly> extremes;
  std::map<AtomId, Extreme> definitions;
  DenseMap<int64_t, Poly> laneNumbers;
  DenseMap<AtomId, Value> sources;
  std::set<Poly> assertedFacts;
  /// By their newest atom.
  std::map<AtomId, SmallVector<Poly, 2>> facts;
  SmallVector<AtomId> factOrder;
  SmallVector<size_t> scopeStarts;
  std::map<AtomId, SmallVector<Case, 2>> cases;
  DenseMap<Operation *, std::vector<Counter>> counters;
  DenseMap<Operation *, SmallVector<OpFoldResult>> tripCounts;
  DenseSet<Operation *> irregularLoops;
  DenseMap<Value, Interval> elements;
  unsigned depth = 0;
  /// The steps that the current proof may still take.
  int budget = 0;
  bool isProving = false, isAsserting = false;
};

} // namespace mlir::raddle

#endif // RADDLE_CORE_ANALYSIS_RANGES_H
