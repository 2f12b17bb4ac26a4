// 1. A contraction that applies a softmax takes its steps, and so its
// statistics.
// 2. Any other takes the steps from its scores, and reads statistics from
// memory.
// 3. Those are given up of which another op needs a step.

#include "Attention.h"

#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "raddle/Core/Dialect/Raddle.h"
#include "raddle/Core/Formula/Attention.h"
#include "raddle/Core/Support/Holds.h"
#include "raddle/Stages/Fused/Plan.h"

using namespace mlir;
using namespace mlir::raddle;
using linalg::GenericOp;

/// How far back from the last contraction the scores may be.
constexpr size_t kMaxVisited = 96;
/// How many ops may stand between a statistic and the last contraction.
constexpr size_t kMaxBetween = 1024;

/// Plain, for an op that cannot be a step.
static LoopNest::Kind getStepKind(Operation *op) {
  if (!isDeviceOp(op) || isOnPlainRoute(op))
    return LoopNest::Plain;
  auto generic = dyn_cast<GenericOp>(op);
  if (!generic)
    return isReshape(op) ? LoopNest::Elementwise : LoopNest::Plain;
  return holdsAny<cf::AssertOp>(*op) ? LoopNest::Plain
                                     : LoopNest::classify(generic).kind;
}

static bool isEarlier(Operation *x, Operation *y) {
  return x->isBeforeInBlock(y);
}

static bool takesPower(Operation *op) {
  return holdsAny<math::ExpOp, math::Exp2Op>(*op);
}

/// Marks a matrix-vector product, and says whether the op is one.
static bool markOneRow(Operation *op) {
  if (getStepKind(op) != LoopNest::Reduction)
    return false;
  op->setAttr(kOneRowAttr, UnitAttr::get(op->getContext()));
  if (getStepKind(op) == LoopNest::Contraction)
    return true;
  op->removeAttr(kOneRowAttr);
  return false;
}

static void unmark(Operation *root, const AttentionSteps &steps) {
  root->removeAttr(kTransposedAttr);
  for (Operation *op : steps.marked)
    op->removeAttr(kOneRowAttr);
}

static bool leadsOnlyTo(Operation *root, const AttentionSteps &steps) {
  return llvm::all_of(steps.ops, [&](Operation *step) {
    return steps.statistics.contains(step) ||
           llvm::all_of(step->getUsers(), [&](Operation *user) {
             return user == root || steps.ops.contains(user);
           });
  });
}

namespace {
class Finder {
public:
  Finder(Block &block, const DenseMap<Operation *, unsigned> &epochs,
         const Chip &chip)
      : block(block), epochs(epochs), chip(chip) {}
  Attentions run();

private:
  SetVector<Operation *> lookAround(GenericOp root, bool forSoftmax,
                                    SmallVectorImpl<Operation *> *marked);
  void propose(GenericOp root, const SetVector<Operation *> &near,
               bool forSoftmax, size_t maxScores);
  void tryRoot(GenericOp root, bool forSoftmax);
  /// The root, and then the ops that need it or its statistics and stand before
  /// it or one of its steps. Nothing if they cannot wait for all of those.
  std::optional<SetVector<Operation *>> findEarlyReaders(Operation *root);
  Operation *getLast(Operation *root) {
    return std::max(root, *llvm::max_element(found[root].ops, isEarlier),
                    isEarlier);
  }
  void giveUpShared();

  Block &block;
  const DenseMap<Operation *, unsigned> &epochs;
  const Chip &chip;
  IndexSpace space;
  std::optional<Sizes> sizes;
  Attentions found;
  DenseSet<Operation *> softmaxSteps, takenStatistics;
};
} // namespace

/// The reductions that read any of `near` through elementwise ops.
static SmallVector<Operation *>
findLaterSums(const SetVector<Operation *> &near) {
  SetVector<Operation *> reached;
  SmallVector<Operation *> sums;
  auto follow = [&](Operation *op) {
    for (Operation *user : op->getUsers())
      if (reached.size() < kMaxVisited && user->getBlock() == op->getBlock() &&
          !near.contains(user))
        reached.insert(user);
  };
  // Only what has a product among its producers is worth following.
  DenseSet<Operation *> scored;
  auto ordered = llvm::to_vector(near);
  llvm::sort(ordered, isEarlier);
  for (Operation *op : ordered)
    if (getStepKind(op) == LoopNest::Contraction ||
        llvm::any_of(op->getOperands(), [&](Value operand) {
          return scored.contains(operand.getDefiningOp());
        })) {
      scored.insert(op);
      follow(op);
    }
  for (size_t next = 0; next < reached.size(); ++next)
    if (LoopNest::Kind kind = getStepKind(reached[next]);
        kind == LoopNest::Elementwise)
      follow(reached[next]);
    else if (kind == LoopNest::Reduction)
      sums.push_back(reached[next]);
  return sums;
}

/// What may be a step. With `marked`, matrix-vector products may be scores.
SetVector<Operation *>
Finder::lookAround(GenericOp root, bool forSoftmax,
                   SmallVectorImpl<Operation *> *marked) {
  SetVector<Operation *> near;
  auto visit = [&](Value value) {
    Operation *op = value.getDefiningOp();
    if (!op || op->getBlock() != &block || near.size() == kMaxVisited ||
        epochs.at(op) != epochs.at(root) || op == root || found.contains(op) ||
        takenStatistics.contains(op) || near.contains(op))
      return;
    if (marked && markOneRow(op))
      marked->push_back(op);
    if (LoopNest::Kind kind = getStepKind(op);
        kind != LoopNest::Plain && (forSoftmax || kind != LoopNest::Reduction))
      near.insert(op);
  };
  size_t next = 0;
  auto lookBack = [&] {
    for (; next < near.size(); ++next)
      if (getStepKind(near[next]) != LoopNest::Contraction)
        llvm::for_each(near[next]->getOperands(), visit);
  };
  llvm::for_each(root.getInputs(), visit);
  lookBack();
  if (!forSoftmax || llvm::none_of(near, takesPower))
    return near;
  // A sum that divides last is none of the root's producers.
  for (Operation *sum : findLaterSums(near))
    visit(sum->getResult(0));
  lookBack();
  return near;
}

void Finder::propose(GenericOp root, const SetVector<Operation *> &near,
                     bool forSoftmax, size_t maxScores) {
  if (!sizes) {
    sizes.emplace(space);
    for (Operation &op : block)
      if (isDeviceOp(&op))
        sizes->learn(&op);
  }
  Domain domain(root, *sizes, space, {0, 0, 0, /*isAttention=*/true});
  Domain::Trace trace =
      domain.trace(root, [&](Operation *op) { return near.contains(op); });
  // A gradient has a second product, and so do logits with a rotary part.
  ArrayRef<Operation *> scores = ArrayRef(trace.scores).take_back(maxScores);
  auto ordered = llvm::to_vector(llvm::make_first_range(trace.ops));
  llvm::sort(ordered, isEarlier);
  // What the search met on its way forward counts only if it led to a
  // statistic.
  DenseSet<Operation *> needed(llvm::from_range, trace.statistics);
  needed.insert(root);
  for (Operation *op : llvm::reverse(ordered))
    if (llvm::any_of(op->getUsers(),
                     [&](Operation *user) { return needed.contains(user); }))
      needed.insert(op);
  llvm::erase_if(ordered, [&](Operation *op) { return !needed.contains(op); });
  AttentionSteps &steps = found[root];
  steps.ops.clear();
  steps.statistics.clear();
  // The block may show a dynamic size to be static, which a trial would miss.
  auto isHead = [](const Poly &size) {
    int64_t head = size.asConstant().value_or(kMaxHead);
    return head > 1 && head <= kMaxHead;
  };
  auto hasHead = [&](Operation *op) {
    Index counts = sizes->getTripCounts(cast<GenericOp>(op));
    Poly head = 1;
    LoopNest nest = LoopNest::classify(cast<GenericOp>(op));
    for (unsigned loop : nest.loops[K])
      head = head * counts[loop];
    return isHead(head);
  };
  if (domain.getExtent(K) == 1 || !isHead(domain.getExtent(Column)) ||
      !llvm::all_of(scores, hasHead))
    return;
  for (Operation *op : ordered) {
    // A softmax's step may only broadcast a statistic.
    if (!llvm::is_contained(scores, op) &&
        (forSoftmax || !softmaxSteps.contains(op)) &&
        llvm::none_of(op->getOperands(), [&](Value operand) {
          return steps.ops.contains(operand.getDefiningOp());
        }))
      continue;
    steps.ops.insert(op);
    if (trace.statistics.contains(op))
      steps.statistics.insert(op);
  }
}

std::optional<SetVector<Operation *>>
Finder::findEarlyReaders(Operation *root) {
  const AttentionSteps &steps = found[root];
  SetVector<Operation *> readers;
  readers.insert(root);
  if (steps.statistics.empty())
    return readers;
  DenseSet<Operation *> reduced(llvm::from_range, steps.statistics);
  reduced.insert(root);
  Operation *end = getLast(root)->getNextNode();
  size_t between = 0;
  for (Operation *op = std::min(
           root, *llvm::min_element(steps.statistics, isEarlier), isEarlier);
       op != end; op = op->getNextNode()) {
    bool readsReader = false;
    bool isReduced = false;
    for (Value value : getUsedValues(op)) {
      readsReader |= readers.contains(value.getDefiningOp());
      isReduced |= reduced.contains(value.getDefiningOp());
    }
    bool isOwn = op == root || steps.ops.contains(op);
    if (++between > kMaxBetween ||
        (isOwn ? readsReader
               : isReduced && !isDeviceOp(op) && !isMemoryEffectFree(op)))
      return std::nullopt;
    if (isReduced)
      reduced.insert(op);
    if (isReduced && !isOwn)
      readers.insert(op);
  }
  return readers;
}

void Finder::tryRoot(GenericOp root, bool forSoftmax) {
  SmallVector<Operation *> marked;
  if (forSoftmax && markOneRow(root))
    marked.push_back(root);
  if (getStepKind(root) != LoopNest::Contraction)
    return;
  SetVector<Operation *> near =
      lookAround(root, forSoftmax, marked.empty() ? nullptr : &marked);
  auto isAttentionOf = [&](size_t maxScores) {
    propose(root, near, forSoftmax, maxScores);
    const AttentionSteps &steps = found[root];
    return !steps.ops.empty() && steps.statistics.empty() != forSoftmax &&
           findEarlyReaders(root) &&
           fitOneKernel(found, root.getOperation(), chip);
  };
  // A bias that other ops read too had better come from memory.
  auto isPrivateProduct = [](Operation *op) {
    return getStepKind(op) == LoopNest::Contraction && op->hasOneUse();
  };
  auto isAttention = [&] {
    if (getStepKind(root) != LoopNest::Contraction)
      return false;
    if (!forSoftmax)
      return isAttentionOf(2);
    return (llvm::count_if(near, isPrivateProduct) > 1 && isAttentionOf(2) &&
            leadsOnlyTo(root, found[root])) ||
           isAttentionOf(1);
  };
  bool mayBe = takesPower(root) || llvm::any_of(near, takesPower);
  bool matches = mayBe && isAttention();
  if (mayBe && !matches) {
    root->setAttr(kTransposedAttr, UnitAttr::get(root.getContext()));
    matches = isAttention();
  }
  AttentionSteps &steps = found[root];
  for (Operation *op : marked)
    if (op == root || steps.ops.contains(op))
      steps.marked.push_back(op);
    else
      op->removeAttr(kOneRowAttr);
  if (!matches) {
    unmark(root, steps);
    found.pop_back();
  } else if (forSoftmax) {
    softmaxSteps.insert_range(steps.ops);
    takenStatistics.insert_range(steps.statistics);
  }
}

void Finder::giveUpShared() {
  for (bool changed = true; changed;) {
    // A kernel takes an operand of its own from memory, so only a step that it
    // computes itself is served.
    DenseMap<Operation *, SmallVector<const AttentionSteps *, 1>> kernels;
    for (auto &[root, steps] : found) {
      kernels[root].push_back(&steps);
      for (Operation *op : steps.ops)
        kernels[op].push_back(&steps);
    }
    auto isPrivate = [&](Operation *step) {
      return llvm::all_of(step->getUsers(), [&](Operation *user) {
        auto readers = kernels.find(user);
        return readers != kernels.end() &&
               llvm::all_of(readers->second, [&](const AttentionSteps *own) {
                 return own->ops.contains(step);
               });
      });
    };
    DenseSet<Operation *> shared;
    for (auto &[root, steps] : found)
      if (kernels[root].size() > 1 ||
          llvm::any_of(steps.ops, [&](Operation *op) {
            return !steps.statistics.contains(op) && !isPrivate(op);
          })) {
        shared.insert(root);
        unmark(root, steps);
      }
    found.remove_if([&](auto &entry) { return shared.contains(entry.first); });
    changed = !shared.empty();
  }
}

Attentions Finder::run() {
  for (bool forSoftmax : {true, false})
    for (auto root : block.getOps<GenericOp>())
      if (root.getNumReductionLoops() != 0 && !found.contains(root))
        tryRoot(root, forSoftmax);
  giveUpShared();
  for (Operation *root : llvm::make_first_range(found)) {
    std::optional<SetVector<Operation *>> readers = findEarlyReaders(root);
    Operation *last = getLast(root);
    for (Operation *reader : readers.value())
      if (reader != last) {
        reader->moveAfter(last);
        last = reader;
      }
  }
  return std::move(found);
}

Attentions raddle::findAttentions(Block &block,
                                  const DenseMap<Operation *, unsigned> &epochs,
                                  const Chip &chip) {
  return Finder(block, epochs, chip).run();
}
