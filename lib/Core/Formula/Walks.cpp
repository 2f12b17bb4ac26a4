#include "raddle/Core/Formula/Walks.h"
#include "mlir/Dialect/Math/IR/Math.h"

using namespace mlir;
using namespace mlir::raddle;
using vector::CombiningKind;
using Nodes = SmallVector<const Node *>;

static const Node *stripExtensions(const Node *node) {
  while (node->applies<arith::ExtFOp>())
    node = node->operands[0];
  return node;
}

/// 1 for a maximum, -1 for a minimum, else 0. Unsigned ones count double, so
/// that equal numbers mean one order.
static int getOrder(CombiningKind kind) {
  switch (kind) {
  case CombiningKind::MAXIMUMF:
  case CombiningKind::MAXNUMF:
  case CombiningKind::MAXSI:
    return 1;
  case CombiningKind::MINIMUMF:
  case CombiningKind::MINNUMF:
  case CombiningKind::MINSI:
    return -1;
  case CombiningKind::MAXUI:
    return 2;
  case CombiningKind::MINUI:
    return -2;
  default:
    return 0;
  }
}

static int getOrder(const Node *node) {
  if (node->applies<arith::MaximumFOp, arith::MaxNumFOp, arith::MaxSIOp>())
    return 1;
  if (node->applies<arith::MinimumFOp, arith::MinNumFOp, arith::MinSIOp>())
    return -1;
  return 2 *
         (node->applies<arith::MaxUIOp>() - node->applies<arith::MinUIOp>());
}

/// Splits `select(a & b, term, identity)` into its term and its conditions.
/// Against columns, -1 does as the identity of a maximum.
static std::pair<const Node *, Nodes> stripGuards(const Node *reduction,
                                                  const Formula &formula) {
  auto isNeutral = [&](const Node *other, const Node *term, bool isOutermost) {
    return other->is(getIdentity(reduction->combiner, other->type)) ||
           (isOutermost && reduction->combiner == CombiningKind::MAXSI &&
            formula.isColumn(term) &&
            other->is(IntegerAttr::get(other->type, -1)));
  };
  const Node *term = reduction->operands[0];
  Nodes guards;
  while (term->applies<arith::SelectOp>() &&
         isNeutral(term->operands[2], term->operands[1], guards.empty())) {
    guards.push_back(term->operands[0]);
    term = term->operands[1];
  }
  for (size_t next = 0; next < guards.size();) {
    if (const Node *both = guards[next]; both->applies<arith::AndIOp>()) {
      guards[next] = both->operands[0];
      guards.push_back(both->operands[1]);
    } else {
      ++next;
    }
  }
  return {term, guards};
}

namespace {
class WalkPlanner {
public:
  explicit WalkPlanner(const Formula &formula) : formula(formula) {}

  SmallVector<Walk> run(bool mayBeOnline);

private:
  /// The walks that must be over before the node is known.
  size_t countWalks(const Node *node);
  bool isKnown(const Node *node) { return countWalks(node) < current; }
  std::optional<Extreme> matchExtreme(const Node *value, const Node *element,
                                      ArrayRef<const Node *> guards);
  std::optional<Fold> matchShifted(const Node *reduction);
  std::optional<Fold> matchKeyed(const Node *reduction);

  const Formula &formula;
  DenseMap<const Node *, size_t> counts;
  /// The walk, counted from 1, that a reduction is trying to join.
  size_t current = 0;
};
} // namespace

size_t WalkPlanner::countWalks(const Node *node) {
  if (!node->isReduced)
    return 0;
  if (auto known = counts.find(node); known != counts.end())
    return known->second;
  size_t count = 0;
  for (const Node *input : formula.getInputs(node))
    count = std::max(count, countWalks(input));
  return counts[node] = count;
}

/// `value` must bound every `element` for which `guards` hold, in any part of
/// the row.
std::optional<Extreme>
WalkPlanner::matchExtreme(const Node *value, const Node *element,
                          ArrayRef<const Node *> guards) {
  SmallVector<int> orders;
  const Node *node = stripExtensions(value);
  while (node->kind != Node::Reduce) {
    if (orders.emplace_back(getOrder(node)) == 0)
      return std::nullopt;
    unsigned start = !isKnown(node->operands[0]);
    if (!isKnown(node->operands[start]))
      return std::nullopt;
    node = stripExtensions(node->operands[1 - start]);
  }
  orders.push_back(getOrder(node->combiner));
  auto [term, own] = stripGuards(node, formula);
  if (orders.back() == 0 || !llvm::all_equal(orders) || isKnown(node) ||
      (value->axes & bitOf(Column)) || !isKnown(element))
    return std::nullopt;
  if (stripExtensions(node->operands[0]) == stripExtensions(element))
    return Extreme{value, node};
  if (stripExtensions(term) != stripExtensions(element) ||
      !llvm::all_of(own, [&](const Node *guard) {
        return llvm::is_contained(guards, guard);
      }))
    return std::nullopt;
  return Extreme{value, node};
}

std::optional<Fold> WalkPlanner::matchShifted(const Node *reduction) {
  const Node *power = reduction->operands[0];
  // A narrow difference is rounded by too much for its shift not to matter.
  if (reduction->combiner != CombiningKind::ADD ||
      !power->applies<math::ExpOp>() ||
      !power->operands[0]->applies<arith::SubFOp>())
    return std::nullopt;
  ArrayRef<const Node *> sides = power->operands[0]->operands;
  std::optional<Extreme> shift = matchExtreme(sides[1], sides[0], {});
  if (!shift || getOrder(shift->reduction->combiner) != 1)
    return std::nullopt;
  return Fold{reduction, shift};
}

std::optional<Fold> WalkPlanner::matchKeyed(const Node *reduction) {
  auto [term, guards] = stripGuards(reduction, formula);
  if (!isKnown(term))
    return std::nullopt;
  Fold fold{reduction};
  if (!guards.empty())
    fold.otherwise = reduction->operands[0]->operands[2];
  for (const Node *guard : guards) {
    if (isKnown(guard))
      continue;
    if (!guard->testsEquality())
      return std::nullopt;
    unsigned side = !isKnown(guard->operands[0]);
    std::optional<Extreme> key =
        matchExtreme(guard->operands[1 - side], guard->operands[side], guards);
    if (!key)
      return std::nullopt;
    fold.keys.push_back(*key);
  }
  return fold;
}

SmallVector<Walk> WalkPlanner::run(bool mayBeOnline) {
  SmallVector<Walk> walks;
  for (const Node *reduction : formula.collect(Node::Reduce)) {
    current = countWalks(reduction->operands[0]);
    std::optional<Fold> fold;
    if (mayBeOnline && current != 0) {
      fold = matchShifted(reduction);
      if (!fold)
        fold = matchKeyed(reduction);
    }
    size_t own = counts[reduction] = fold ? current : current + 1;
    walks.resize(std::max(walks.size(), own));
    walks[own - 1].push_back(fold.value_or(Fold{reduction}));
  }
  return walks;
}

SmallVector<Walk> raddle::planWalks(const Formula &formula, bool mayBeOnline) {
  return WalkPlanner(formula).run(mayBeOnline);
}
