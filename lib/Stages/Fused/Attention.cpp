// The graph only proposes the steps. Whether they are attention is decided by
// the Formula of a trial kernel, as it will be for the real one.

#include "Attention.h"

#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/IR/Matchers.h"
#include "raddle/Core/Formula/Products.h"
#include "raddle/Core/Schedule/Resources.h"
#include "raddle/Stages/Fused/Plan.h"

using namespace mlir;
using namespace mlir::raddle;
using linalg::GenericOp;

/// How far back from the second contraction the first may be.
constexpr size_t kMaxVisited = 64;

/// Plain, for an op that cannot be a step.
static LoopNest::Kind getStepKind(Operation *op) {
  if (!isDeviceOp(op) || isOnPlainRoute(op))
    return LoopNest::Plain;
  auto generic = dyn_cast<GenericOp>(op);
  if (!generic)
    return isReshape(op) ? LoopNest::Elementwise : LoopNest::Plain;
  if (!generic.getBody()->getOps<cf::AssertOp>().empty() ||
      !generic.getBody()->getOps<tensor::ExtractOp>().empty())
    return LoopNest::Plain;
  LoopNest::Kind kind = LoopNest::classify(generic).kind;
  bool readsWhole =
      llvm::all_of(generic.getIndexingMapsArray(), [](AffineMap map) {
        return map.isProjectedPermutation(/*allowZeroInResults=*/true);
      });
  return readsWhole ? kind : LoopNest::Plain;
}

/// The ops on the ways from one earlier contraction to `weights`.
static SmallVector<Operation *> proposeSteps(Value weights, Block *block) {
  SetVector<Operation *> visited;
  auto visit = [&](Value value) {
    Operation *op = value.getDefiningOp();
    if (op && op->getBlock() == block && visited.size() < kMaxVisited &&
        getStepKind(op) != LoopNest::Plain)
      visited.insert(op);
  };
  visit(weights);
  Operation *scores = nullptr;
  for (size_t next = 0; next < visited.size(); ++next) {
    Operation *op = visited[next];
    if (getStepKind(op) != LoopNest::Contraction)
      llvm::for_each(op->getOperands(), visit);
    else if (!scores || scores->isBeforeInBlock(op))
      scores = op;
  }
  if (!scores)
    return {};

  SmallVector<Operation *> ordered = visited.takeVector();
  llvm::sort(ordered,
             [](Operation *x, Operation *y) { return x->isBeforeInBlock(y); });
  SmallVector<Operation *> steps = {scores};
  for (Operation *op : ordered)
    if (llvm::any_of(op->getOperands(), [&](Value value) {
          return llvm::is_contained(steps, value.getDefiningOp());
        }))
      steps.push_back(op);
  return steps;
}

static bool fillsWithConstant(Operation *op) {
  auto fill = dyn_cast<GenericOp>(op);
  return fill && fill->getNumResults() == 1 &&
         fill.getBody()->without_terminator().empty() &&
         getStepKind(op) == LoopNest::Elementwise &&
         matchPattern(fill.getBody()->getTerminator()->getOperand(0),
                      m_Constant());
}

/// A tile holds whole heads, for at least 16 queries and two stages of 16 keys.
static bool fits(Formula &formula, const Products &products, const Chip &chip) {
  auto getHead = [&](Axis axis) {
    return static_cast<int64_t>(llvm::PowerOf2Ceil(
        std::max<int64_t>(formula.domain->getExtent(axis).getConstant(), 16)));
  };
  Choice smallest{.route = Route::FMA,
                  .tile = {16, getHead(Column), 16,
                           getHead(products.attention->getHeadAxis())},
                  .stages = 2};
  return Resources::estimate(smallest, formula, chip).getSpareBytes(chip) >= 0;
}

static bool matchesInTrial(ArrayRef<Operation *> steps, GenericOp contraction,
                           const Chip &chip) {
  ImplicitLocOpBuilder b(contraction.getLoc(), contraction.getContext());
  OwningOpRef<func::FuncOp> trial =
      func::FuncOp::create(b.getLoc(), "trial", b.getFunctionType({}, {}));
  Block *body = trial->addEntryBlock();
  b.setInsertionPointToStart(body);
  IRMapping mapping;
  std::function<Operation *(Operation *)> copy = [&](Operation *op) {
    for (Value value : getUsedValues(op)) {
      if (mapping.contains(value))
        continue;
      Operation *producer = value.getDefiningOp();
      if (producer &&
          ((isCopiedIntoKernels(producer) && producer->getNumOperands() == 0) ||
           fillsWithConstant(producer)))
        copy(producer);
      else
        mapping.map(value, body->addArgument(value.getType(), b.getLoc()));
    }
    return b.clone(*op, mapping);
  };
  llvm::for_each(steps, copy);
  Value result = copy(contraction)->getResult(0);
  bufferization::MaterializeInDestinationOp::create(
      b, result, body->addArgument(result.getType(), b.getLoc()));
  trial->setType(b.getFunctionType(body->getArgumentTypes(), {}));

  Formula formula(*trial);
  const Products *products = formula.products.get();
  return products && products->attention &&
         products->attention->dividesBySum() &&
         formula.collect(Node::Contract).size() == 2 &&
         fits(formula, *products, chip);
}

SmallVector<Operation *> raddle::findAttentionSteps(GenericOp contraction,
                                                    const Chip &chip) {
  if (getStepKind(contraction) != LoopNest::Contraction)
    return {};
  for (Value input : contraction.getInputs()) {
    SmallVector<Operation *> steps =
        proposeSteps(input, contraction->getBlock());
    auto isPrivate = [&](Operation *step) {
      return llvm::all_of(step->getUsers(), [&](Operation *user) {
        return user == contraction || llvm::is_contained(steps, user);
      });
    };
    auto reduces = [](Operation *step) {
      return getStepKind(step) == LoopNest::Reduction;
    };
    if (llvm::count_if(steps, reduces) == 2 && llvm::all_of(steps, isPrivate) &&
        !llvm::is_contained(steps,
                            contraction.getOutputs()[0].getDefiningOp()) &&
        matchesInTrial(steps, contraction, chip))
      return steps;
  }
  return {};
}
