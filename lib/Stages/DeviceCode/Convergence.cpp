#include "Convergence.h"

#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/UB/IR/UBOps.h"
#include "raddle/Core/Builder/Loops.h"

using namespace mlir;
using namespace mlir::raddle;

bool raddle::isCollective(Operation *op) {
  return isa<gpu::AllReduceOp, gpu::SubgroupBroadcastOp, gpu::SubgroupReduceOp>(
      op);
}

static bool holds(Operation *root, function_ref<bool(Operation *)> test) {
  return root
      ->walk([&](Operation *op) { return WalkResult(failure(test(op))); })
      .wasInterrupted();
}

/// The program may promise that all threads reach it, or none.
static bool mayDiverge(Operation *op) {
  if (auto block = dyn_cast<gpu::AllReduceOp>(op))
    return !block.getUniform();
  if (auto warp = dyn_cast<gpu::SubgroupReduceOp>(op))
    return !warp.getUniform();
  return isCollective(op);
}

namespace {
class Converger {
public:
  explicit Converger(Block &body) : body(body) {}

  /// `isOn` may be null.
  void visit(Block &block, Value isOn);

  llvm::MapVector<Operation *, Value> flags;

private:
  void guard(ArrayRef<Operation *> ops, Value isOn);
  void visitBranch(scf::IfOp branch, Value isOn);
  void visitLoop(scf::WhileOp loop, Value isOn);

  Block &body;
};
} // namespace

static Value getFlag(ImplicitLocOpBuilder &b, bool value) {
  return arith::ConstantIntOp::create(b, value, 1);
}

/// A thread that is off may hold poison, which a select ignores.
static Value both(ImplicitLocOpBuilder &b, Value isOn, Value condition) {
  return isOn ? arith::SelectOp::create(b, isOn, condition, getFlag(b, false))
              : condition;
}

void Converger::guard(ArrayRef<Operation *> ops, Value isOn) {
  if (ops.empty() || !isOn)
    return;
  Block *block = ops.front()->getBlock();
  DenseSet<Operation *> inside(ops.begin(), ops.end());
  auto isOutside = [&](OpOperand &use) {
    return !inside.contains(block->findAncestorOpInBlock(*use.getOwner()));
  };
  SmallVector<Value> escaping;
  for (Operation *op : ops)
    for (Value result : op->getResults())
      if (llvm::any_of(result.getUses(), isOutside))
        escaping.push_back(result);

  ImplicitLocOpBuilder b(ops.front()->getLoc(), ops.front());
  auto branch = scf::IfOp::create(b, ValueRange(escaping).getTypes(), isOn,
                                  /*addThenBlock=*/true, /*addElseBlock=*/true);
  for (auto [own, result] : llvm::zip_equal(escaping, branch.getResults()))
    own.replaceUsesWithIf(result, isOutside);
  b.setInsertionPointToStart(branch.thenBlock());
  Operation *yield = scf::YieldOp::create(b, escaping);
  for (Operation *op : ops)
    op->moveBefore(yield);
  b.setInsertionPointToStart(branch.elseBlock());
  scf::YieldOp::create(b,
                       llvm::map_to_vector(escaping, [&](Value own) -> Value {
                         if (TypedAttr zero = b.getZeroAttr(own.getType()))
                           return arith::ConstantOp::create(b, zero);
                         return ub::PoisonOp::create(b, own.getType());
                       }));
}

void Converger::visitBranch(scf::IfOp branch, Value isOn) {
  IRRewriter rewriter(branch);
  ImplicitLocOpBuilder b(branch.getLoc(), branch);
  Value condition = branch.getCondition();
  SmallVector<Value> sides[2];
  for (auto [region, yielded] : llvm::zip_equal(branch->getRegions(), sides)) {
    if (region.empty())
      continue;
    b.setInsertionPoint(branch);
    Value takes = region.getRegionNumber() == 0
                      ? condition
                      : arith::XOrIOp::create(b, condition, getFlag(b, true));
    visit(region.front(), both(b, isOn, takes));
    Operation *yield = region.front().getTerminator();
    yielded = yield->getOperands();
    yield->erase();
    rewriter.inlineBlockBefore(&region.front(), branch);
  }
  for (auto [result, then, otherwise] :
       llvm::zip(branch.getResults(), sides[0], sides[1]))
    result.replaceAllUsesWith(
        arith::SelectOp::create(b, condition, then, otherwise));
  branch.erase();
}

/// It goes on while any thread does. Cells keep what the others ended with.
void Converger::visitLoop(scf::WhileOp loop, Value isOn) {
  ImplicitLocOpBuilder b(loop.getLoc(), loop);
  auto addCell = [&](Type type) -> Value {
    return memref::AllocaOp::create(
        b, MemRefType::get(
               {}, type, MemRefLayoutAttrInterface(),
               b.getAttr<gpu::AddressSpaceAttr>(gpu::AddressSpace::Private)));
  };
  auto loadAtStart = [&](Block *block, Value cell) -> Value {
    b.setInsertionPointToStart(block);
    return memref::LoadOp::create(b, cell, ValueRange());
  };
  bool spansBlock = holds(loop, llvm::IsaPred<gpu::AllReduceOp>);
  Value onCell = addCell(b.getI1Type());
  memref::StoreOp::create(b, isOn ? isOn : getFlag(b, true), onCell);
  SmallVector<Value> cells =
      llvm::map_to_vector(loop.getResultTypes(), addCell);

  scf::ConditionOp test = loop.getConditionOp();
  b.setInsertionPoint(test);
  for (auto [value, cell] : llvm::zip_equal(test.getArgs(), cells))
    memref::StoreOp::create(b, value, cell);
  visit(*loop.getAfterBody(), loadAtStart(loop.getAfterBody(), onCell));
  Value wasOn = loadAtStart(loop.getBeforeBody(), onCell);
  visit(*loop.getBeforeBody(), wasOn);

  b.setInsertionPoint(test);
  Value goesOn = both(b, wasOn, test.getCondition());
  memref::StoreOp::create(b, goesOn, onCell);
  auto kind =
      b.getAttr<gpu::AllReduceOperationAttr>(gpu::AllReduceOperation::OR);
  Operation *any =
      spansBlock ? gpu::AllReduceOp::create(b, goesOn, kind, /*uniform=*/true)
                 : gpu::SubgroupReduceOp::create(b, goesOn, kind.getValue(),
                                                 /*uniform=*/true)
                       .getOperation();
  flags[any] = nullptr;
  test.getConditionMutable().assign(any->getResult(0));

  b.setInsertionPointAfter(loop);
  for (auto [result, cell] : llvm::zip_equal(loop.getResults(), cells))
    result.replaceAllUsesWith(memref::LoadOp::create(b, cell, ValueRange()));
}

void Converger::visit(Block &block, Value isOn) {
  auto isUniform = [&](Value bound) {
    return matchPattern(bound, m_Constant()) ||
           !body.getParent()->isAncestor(bound.getParentRegion());
  };
  SmallVector<Operation *> pending;
  for (Operation *op :
       llvm::to_vector(llvm::make_pointer_range(block.without_terminator()))) {
    // Views and buffers do no harm, and no branch can hand them on.
    bool isHarmless =
        op == (isOn ? isOn.getDefiningOp() : nullptr) ||
        op->hasTrait<OpTrait::ConstantLike>() ||
        llvm::any_of(op->getResultTypes(), llvm::IsaPred<MemRefType>);
    if (!isHarmless && !holds(op, isCollective)) {
      pending.push_back(op);
      continue;
    }
    guard(std::exchange(pending, {}), isOn);
    auto loop = dyn_cast<scf::ForOp>(op);
    if (isCollective(op)) {
      flags[op] = isOn;
    } else if ((!isOn && !holds(op, mayDiverge)) ||
               (loop &&
                llvm::all_of(op->getOperands().take_front(3), isUniform)) ||
               !isa<scf::ForOp, scf::IfOp, scf::WhileOp>(op)) {
      for (Region &region : op->getRegions())
        for (Block &inner : region)
          visit(inner, isOn);
    } else if (auto branch = dyn_cast<scf::IfOp>(op)) {
      visitBranch(branch, isOn);
    } else {
      visitLoop(loop ? convertToWhile(loop) : cast<scf::WhileOp>(op), isOn);
    }
  }
  guard(pending, isOn);
}

llvm::MapVector<Operation *, Value> raddle::makeConvergent(Block &body) {
  Converger converger(body);
  converger.visit(body, nullptr);
  return converger.flags;
}
