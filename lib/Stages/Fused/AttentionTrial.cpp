// The graph only proposes the steps of attention. Whether they are that is
// decided by the Formula of a trial kernel, as it will be for the real one.

#include "Attention.h"

#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/IR/Matchers.h"
#include "raddle/Core/Schedule/Resources.h"
#include "raddle/Stages/Fused/Plan.h"

using namespace mlir;
using namespace mlir::raddle;
using linalg::GenericOp;

/// Two results' sums fill a thread's registers at this head.
constexpr int64_t kMaxPairedHead = 128;
constexpr int kMaxMoves = 32;

static bool fillsWithConstant(Operation *op) {
  auto fill = dyn_cast<GenericOp>(op);
  return fill && fill->getNumResults() == 1 &&
         fill.getBody()->without_terminator().empty() &&
         LoopNest::classify(fill).kind == LoopNest::Elementwise &&
         matchPattern(fill.getBody()->getTerminator()->getOperand(0),
                      m_Constant());
}

static bool onlyMoves(Operation *op) {
  auto generic = dyn_cast<GenericOp>(op);
  return isDeviceOp(op) &&
         (generic
              ? generic.getBody()->without_terminator().empty() &&
                    LoopNest::classify(generic).kind == LoopNest::Elementwise
              : isReshape(op));
}

/// It also takes up to `moves` ops that broadcast and reshape the steps'
/// inputs.
static OwningOpRef<func::FuncOp> buildTrial(ArrayRef<Operation *> ops,
                                            ValueRange outputs, int moves) {
  ImplicitLocOpBuilder b(ops.front()->getLoc(), ops.front()->getContext());
  OwningOpRef<func::FuncOp> trial =
      func::FuncOp::create(b.getLoc(), "trial", b.getFunctionType({}, {}));
  Block *body = trial->addEntryBlock();
  b.setInsertionPointToStart(body);
  IRMapping mapping;
  std::function<void(Operation *)> copy = [&](Operation *op) {
    for (Value value : getUsedValues(op)) {
      if (mapping.contains(value))
        continue;
      Operation *producer = value.getDefiningOp();
      if (producer &&
          ((isCopiedIntoKernels(producer) && producer->getNumOperands() == 0) ||
           fillsWithConstant(producer) || (onlyMoves(producer) && moves-- > 0)))
        copy(producer);
      else
        mapping.map(value, body->addArgument(value.getType(), b.getLoc()));
    }
    b.clone(*op, mapping);
  };
  llvm::for_each(ops, copy);
  for (Value output : outputs) {
    Value result = mapping.lookup(output);
    bufferization::MaterializeInDestinationOp::create(
        b, result, body->addArgument(result.getType(), b.getLoc()));
  }
  trial->setType(b.getFunctionType(body->getArgumentTypes(), {}));
  return trial;
}

/// A tile holds whole heads, for at least 16 queries and two stages of 16 keys.
static bool fits(Formula &formula, const Products &products, const Chip &chip) {
  Choice smallest{
      .route = Route::FMA,
      .tile = SmallVector<int64_t, 4>(formula.domain->getNumAxes() - 1, 16),
      .stages = 2};
  for (Axis axis : products.getHeadAxes()) {
    int64_t head =
        formula.domain->getExtent(axis).asConstant().value_or(kMaxHead);
    if (products.getResults().size() > 1 && head > kMaxPairedHead)
      return false;
    smallest.tile[axis - Row] =
        static_cast<int64_t>(llvm::PowerOf2Ceil(std::max<int64_t>(head, 16)));
  }
  return Resources::estimate(smallest, formula, chip).getSpareBytes(chip) >= 0;
}

/// Whether weights are taken from a statistic that lies in memory, as in
/// `exp(scores - lse)`. Other ops between two contractions, as in an MLP, are
/// better off as the first one's epilogue.
static bool recomputesSoftmax(const Formula &formula) {
  auto spansTile = [](const Node *node) {
    return (node->axes & bitOf(Row)) && (node->axes & bitOf(K));
  };
  return llvm::any_of(formula.collect(Node::Apply), [&](const Node *power) {
    return power->applies<math::ExpOp, math::Exp2Op>() &&
           llvm::any_of(
               formula.collect(Node::Apply, power), [&](const Node *shift) {
                 return shift->applies<arith::SubFOp>() &&
                        needsScores(formula, shift->operands[0]) &&
                        !spansTile(shift->operands[1]) &&
                        !formula.collect(Node::Load, shift->operands[1])
                             .empty();
               });
  });
}

bool raddle::fitOneKernel(const Attentions &attentions,
                          ArrayRef<Operation *> roots, const Chip &chip) {
  SetVector<Operation *> all;
  SmallVector<Value> outputs;
  for (Operation *root : roots) {
    const AttentionSteps &steps = attentions.find(root)->second;
    all.insert_range(steps.ops);
    outputs.push_back(root->getResult(0));
    for (Operation *statistic : steps.statistics)
      llvm::append_range(outputs, statistic->getResults());
  }
  SmallVector<Operation *> ops = all.takeVector();
  llvm::sort(ops,
             [](Operation *x, Operation *y) { return x->isBeforeInBlock(y); });
  llvm::append_range(ops, roots);
  // A softmax must match whether or not fusion stores what it reads.
  bool isGradient = outputs.size() == roots.size();
  OwningOpRef<func::FuncOp> trial =
      buildTrial(ops, outputs, isGradient ? kMaxMoves : 0);
  Formula formula(*trial);
  const Products *products = formula.products.get();
  if (!products || !products->attention)
    return false;
  const std::optional<Softmax> &softmax = products->attention->softmax;
  // The scores of a second root may lie the other way round.
  return products->getResults().size() == roots.size() &&
         (softmax ? softmax->isWellScaled : recomputesSoftmax(formula)) &&
         fits(formula, *products, chip);
}
