// Plans global memory by live range. The runtime's pool is ordered by its
// stream, so a buffer that is freed after its last use serves the next one.
//
// Most buffers are born and die in one block, and are freed right there in
// linear time. Only a function in which a buffer leaves its block goes through
// upstream's ownership-based deallocation, and only for such buffers.

#include "raddle/Bufferized/Passes.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/Bufferization/Transforms/Passes.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Pass/PassManager.h"
#include "mlir/Transforms/GreedyPatternRewriteDriver.h"
#include "raddle/Bufferized/BufferTypes.h"
#include "raddle/Bufferized/Buffers.h"

namespace mlir::raddle {
#define GEN_PASS_DEF_FREEBUFFERS
#include "raddle/Bufferized/Passes.h.inc"
} // namespace mlir::raddle

using namespace mlir;
using namespace mlir::raddle;

constexpr StringLiteral kManualAttr =
    bufferization::BufferizationDialect::kManualDeallocation;

static bool isNewBuffer(Value value) {
  return isGlobalBuffer(value.getType()) &&
         isa_and_present<memref::AllocOp, func::CallOp>(value.getDefiningOp());
}

/// Whether the function borrows `root`, whichever way control flows.
static bool isBorrowed(Value root) {
  if (auto argument = dyn_cast<BlockArgument>(root))
    return argument.getOwner()->isEntryBlock() &&
           isa<func::FuncOp>(argument.getOwner()->getParentOp());
  return isa<memref::GetGlobalOp>(root.getDefiningOp());
}

static Value copyBuffer(OpBuilder &builder, Location loc, Value buffer) {
  ImplicitLocOpBuilder b(loc, builder);
  return copyAs(b, cast<MemRefType>(buffer.getType()), buffer);
}

/// Copies each result that is plainly borrowed or returned twice.
static LogicalResult copySharedResults(func::ReturnOp op) {
  DenseSet<Value> returned;
  OpBuilder builder(op);
  for (OpOperand &operand : op->getOpOperands()) {
    auto type = dyn_cast<MemRefType>(operand.get().getType());
    if (!type)
      continue;
    Value root = getRootBuffer(operand.get());
    if (!isBorrowed(root) && returned.insert(root).second)
      continue;
    if (!type.isStrided())
      return emitError(op.getLoc())
             << "a result needs a buffer of its own, which cannot have the "
                "layout of "
             << type;
    operand.set(copyBuffer(builder, op.getLoc(), operand.get()));
  }
  return success();
}

/// Copies each result that turns out to be an earlier one at run time.
static void separateResults(func::ReturnOp op) {
  ImplicitLocOpBuilder b(op.getLoc(), op);
  auto getAddress = [&](Value buffer) {
    return memref::ExtractAlignedPointerAsIndexOp::create(b, buffer);
  };
  SmallVector<Value> earlier;
  for (OpOperand &operand : op->getOpOperands()) {
    Value buffer = operand.get();
    if (!isa<MemRefType>(buffer.getType()))
      continue;
    Value isRepeated;
    for (Value other : earlier) {
      if (getElementTypeOrSelf(other) != getElementTypeOrSelf(buffer) ||
          (isNewBuffer(getRootBuffer(other)) &&
           isNewBuffer(getRootBuffer(buffer))))
        continue;
      Value isSame = arith::CmpIOp::create(
          b, arith::CmpIPredicate::eq, getAddress(other), getAddress(buffer));
      isRepeated =
          isRepeated ? arith::OrIOp::create(b, isRepeated, isSame) : isSame;
    }
    earlier.push_back(buffer);
    if (!isRepeated)
      continue;
    auto choice = scf::IfOp::create(
        b, isRepeated,
        [&](OpBuilder &nested, Location loc) {
          scf::YieldOp::create(nested, loc, copyBuffer(nested, loc, buffer));
        },
        [&](OpBuilder &nested, Location loc) {
          scf::YieldOp::create(nested, loc, buffer);
        });
    operand.set(choice.getResult(0));
  }
}

/// Null if other blocks of the region use the buffer.
static Operation *findFirstUse(Value buffer) {
  Operation *first = nullptr;
  for (Operation *user : buffer.getUsers()) {
    user = buffer.getParentBlock()->findAncestorOpInBlock(*user);
    if (!user)
      return nullptr;
    if (!first || user->isBeforeInBlock(first))
      first = user;
  }
  return first;
}

static void sinkAllocations(ArrayRef<Value> buffers) {
  // A move drops the block's cached order of ops, so all moves come last.
  SmallVector<Operation *> firstUses =
      llvm::map_to_vector(buffers, findFirstUse);
  for (auto [buffer, first] : llvm::zip(buffers, firstUses))
    if (auto allocation = buffer.getDefiningOp<memref::AllocOp>();
        allocation && first)
      allocation->moveBefore(first);
}

namespace {
struct LiveRange {
  Value buffer;
  /// The last op of the buffer's block that may use it: the terminator if it
  /// may be handed on, and null if other blocks of the region use it.
  Operation *last;
  /// Whether it passes through control flow, and so takes other names.
  bool isForwarded = false;
};
} // namespace

static LiveRange findLiveRange(Value buffer) {
  Block *block = buffer.getParentBlock();
  LiveRange range{buffer, buffer.getDefiningOp()};
  llvm::SmallSetVector<Value, 4> names;
  names.insert(buffer);
  for (size_t next = 0; next < names.size(); ++next) {
    for (Operation *user : names[next].getUsers()) {
      Operation *top = block->findAncestorOpInBlock(*user);
      if (!top)
        return {buffer, nullptr};
      if (range.last->isBeforeInBlock(top))
        range.last = top;
      auto isBuffer = llvm::IsaPred<BaseMemRefType>;
      if (isa<func::CallOp>(user) ||
          (!user->hasTrait<OpTrait::IsTerminator>() &&
           llvm::none_of(user->getResultTypes(), isBuffer)))
        continue;
      for (Value result : top->getResults()) {
        if (!isBuffer(result.getType()))
          continue;
        names.insert(result);
        range.isForwarded |= !isa<ViewLikeOpInterface>(top);
      }
    }
  }
  return range;
}

/// Whether `last` returns `buffer` for certain.
static bool isReturned(Value buffer, Operation *last) {
  return isa_and_present<func::ReturnOp>(last) &&
         llvm::any_of(last->getOperands(), [&](Value result) {
           return getRootBuffer(result) == buffer;
         });
}

namespace {
struct FreeBuffers : raddle::impl::FreeBuffersBase<FreeBuffers> {
  LogicalResult trackOwnership(func::FuncOp function);
  LogicalResult lowerOwnership(ArrayRef<func::FuncOp> functions);
  /// Says whether the function now tracks ownership at run time.
  FailureOr<bool> freeBuffers(func::FuncOp function);

  void runOnOperation() override {
    SmallVector<func::FuncOp> tracked;
    for (auto function : getOperation().getOps<func::FuncOp>()) {
      FailureOr<bool> isTracked = freeBuffers(function);
      if (failed(isTracked))
        return signalPassFailure();
      if (*isTracked)
        tracked.push_back(function);
    }
    if (!tracked.empty() && failed(lowerOwnership(tracked)))
      signalPassFailure();
  }
};
} // namespace

LogicalResult FreeBuffers::trackOwnership(func::FuncOp function) {
  SymbolTableCollection symbols;
  if (failed(bufferization::deallocateBuffersOwnershipBased(function, {},
                                                            symbols)))
    return failure();
  // Simplifying compares all pairs, many times. The host can do so at run time.
  constexpr size_t kMaxComparedBuffers = 64;
  auto isLarge = [](bufferization::DeallocOp op) {
    return WalkResult(failure(op.getMemrefs().size() > kMaxComparedBuffers));
  };
  if (function.walk(isLarge).wasInterrupted())
    return success();
  // That pass analyses first, and then folds away the views that it analysed.
  (void)applyPatternsGreedily(
      function, FrozenRewritePatternSet(),
      GreedyRewriteConfig().setRegionSimplificationLevel(
          GreedySimplifyRegionLevel::Normal));
  OpPassManager pm(func::FuncOp::getOperationName());
  pm.addPass(bufferization::createBufferDeallocationSimplificationPass());
  return runPipeline(pm, function);
}

LogicalResult FreeBuffers::lowerOwnership(ArrayRef<func::FuncOp> functions) {
  OpPassManager pm(ModuleOp::getOperationName());
  pm.addPass(bufferization::createLowerDeallocationsPass());
  if (failed(runPipeline(pm, getOperation())))
    return failure();

  // Many flags are constant. The canonicalizer would also rewrite scf.while,
  // which it can get wrong.
  RewritePatternSet patterns(&getContext());
  scf::IfOp::getCanonicalizationPatterns(patterns, &getContext());
  cf::AssertOp::getCanonicalizationPatterns(patterns, &getContext());
  FrozenRewritePatternSet frozen(std::move(patterns));
  for (func::FuncOp function : functions) {
    function.walk([](bufferization::CloneOp clone) {
      OpBuilder builder(clone);
      clone.replaceAllUsesWith(
          copyBuffer(builder, clone.getLoc(), clone.getInput()));
      clone.erase();
    });
    (void)applyPatternsGreedily(function, frozen);
    function.walk(separateResults);
    function.walk([](Operation *op) { op->removeAttr(kManualAttr); });
  }
  return success();
}

FailureOr<bool> FreeBuffers::freeBuffers(func::FuncOp function) {
  SmallVector<Value> buffers;
  bool needsOwnership = false;
  for (Block &block : function.getBody()) {
    auto exit = dyn_cast<func::ReturnOp>(block.getTerminator());
    if (!exit)
      continue;
    if (failed(copySharedResults(exit)))
      return failure();
    needsOwnership |= llvm::any_of(exit.getOperands(), [](Value result) {
      return isa<MemRefType>(result.getType()) &&
             !isNewBuffer(getRootBuffer(result));
    });
  }
  function.walk([&](Operation *op) {
    llvm::copy_if(op->getResults(), std::back_inserter(buffers), isNewBuffer);
  });
  sinkAllocations(buffers);

  SmallVector<LiveRange> local;
  for (LiveRange range : llvm::map_range(buffers, findLiveRange)) {
    if (range.last && !range.last->hasTrait<OpTrait::IsTerminator>())
      local.push_back(range);
    else
      needsOwnership |= !isReturned(range.buffer, range.last);
  }
  for (auto [buffer, last, isForwarded] : local) {
    // Upstream cannot be told to leave a call's result alone. It also compares
    // the addresses of forwarded buffers, which must not have been reused.
    if (needsOwnership &&
        (isForwarded || !buffer.getDefiningOp<memref::AllocOp>()))
      continue;
    OpBuilder builder(last->getNextNode());
    auto release = memref::DeallocOp::create(builder, buffer.getLoc(), buffer);
    if (needsOwnership)
      for (Operation *op : {buffer.getDefiningOp(), release.getOperation()})
        op->setAttr(kManualAttr, builder.getUnitAttr());
  }
  if (needsOwnership && failed(trackOwnership(function)))
    return failure();
  return needsOwnership;
}
