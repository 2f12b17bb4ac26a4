// Plans global memory by live range. The runtime's pool is ordered by its
// stream, so a buffer that is freed after its last use serves the next one.
//
// Most buffers are born and die in one block, and are freed right there in
// linear time. Only a function in which a buffer leaves its block goes through
// upstream's ownership-based deallocation, and only for such buffers. It
// compares all pairs of buffers, so it is given one alias class at a time.

#include "AliasClasses.h"
#include "raddle/Stages/Planned/Passes.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/Bufferization/Transforms/Passes.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/Iterators.h"
#include "mlir/Pass/PassManager.h"
#include "mlir/Transforms/GreedyPatternRewriteDriver.h"
#include "raddle/Core/Analysis/Buffers.h"
#include "raddle/Core/Builder/BufferTypes.h"

namespace mlir::raddle {
#define GEN_PASS_DEF_FREEBUFFERS
#include "raddle/Stages/Planned/Passes.h.inc"
} // namespace mlir::raddle

using namespace mlir;
using namespace mlir::raddle;

constexpr StringLiteral kManualAttr =
    bufferization::BufferizationDialect::kManualDeallocation;

/// The most results that are compared at run time, to see if they are one.
constexpr size_t kMaxComparedResults = 8;
/// Simplifying compares all pairs, many times. The host can do so at run time.
constexpr size_t kMaxSimplifiedClass = 128;

static bool isNewBuffer(Value value) {
  return isGlobalBuffer(value.getType()) &&
         isa_and_present<memref::AllocOp, func::CallOp>(value.getDefiningOp());
}

static Value copyBuffer(OpBuilder &builder, Location loc, Value buffer) {
  ImplicitLocOpBuilder b(loc, builder);
  return copyAs(b, cast<MemRefType>(buffer.getType()), buffer);
}

/// Copies each result that is plainly borrowed or returned twice, or that could
/// be any of too many others.
static LogicalResult copySharedResults(func::ReturnOp op,
                                       AliasClasses &classes) {
  DenseMap<Value, size_t> perClass;
  DenseSet<Value> returned;
  OpBuilder builder(op);
  for (OpOperand &operand : op->getOpOperands()) {
    auto type = dyn_cast<MemRefType>(operand.get().getType());
    if (!type)
      continue;
    Value root = getRootBuffer(operand.get());
    if (!isBorrowed(root) && returned.insert(root).second &&
        (++perClass[classes.getLeader(root)] <= kMaxComparedResults ||
         !type.isStrided()))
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
static void separateResults(func::ReturnOp op, AliasClasses &classes) {
  ImplicitLocOpBuilder b(op.getLoc(), op);
  auto getAddress = [&](Value buffer) {
    return memref::ExtractAlignedPointerAsIndexOp::create(b, buffer);
  };
  DenseMap<Value, SmallVector<Value>> perClass;
  for (OpOperand &operand : op->getOpOperands()) {
    Value buffer = operand.get();
    if (!isa<MemRefType>(buffer.getType()))
      continue;
    SmallVector<Value> &earlier = perClass[classes.getLeader(buffer)];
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

/// For each op that gives buffers, the range of all of them.
using ResultRanges = DenseMap<Operation *, LiveRange>;

static void extend(LiveRange &range, const LiveRange &other) {
  if (range.last && (!other.last || range.last->isBeforeInBlock(other.last)))
    range.last = other.last;
  range.isForwarded |= other.isForwarded;
}

/// `later` has the ops that follow the buffer's own.
static LiveRange findLiveRange(Value buffer, const ResultRanges &later) {
  Block *block = buffer.getParentBlock();
  LiveRange range{buffer, buffer.getDefiningOp()};
  for (Operation *user : buffer.getUsers()) {
    Operation *top = block->findAncestorOpInBlock(*user);
    extend(range, {buffer, top});
    auto results = later.find(top);
    if (results == later.end() || isa<func::CallOp>(user) ||
        (!user->hasTrait<OpTrait::IsTerminator>() && !later.contains(user)))
      continue;
    extend(range, results->second);
    range.isForwarded |= !isa<ViewLikeOpInterface>(top);
  }
  return range;
}

/// Those of new buffers, in program order.
static SmallVector<LiveRange> findLiveRanges(func::FuncOp function) {
  SmallVector<LiveRange> ranges;
  ResultRanges later;
  function.walk<WalkOrder::PreOrder, ReverseIterator>([&](Operation *op) {
    for (Value result : llvm::reverse(op->getResults())) {
      if (!isa<BaseMemRefType>(result.getType()))
        continue;
      LiveRange range = findLiveRange(result, later);
      extend(later.try_emplace(op, range).first->second, range);
      if (isNewBuffer(result))
        ranges.push_back(range);
    }
  });
  std::ranges::reverse(ranges);
  return ranges;
}

/// Replaces `op` with one for each class of its buffers.
static void splitByClass(bufferization::DeallocOp op, AliasClasses &classes) {
  struct Part {
    SmallVector<Value> buffers, conditions, retained, flags;
  };
  llvm::MapVector<Value, Part> parts;
  for (auto [buffer, condition] :
       llvm::zip_equal(op.getMemrefs(), op.getConditions())) {
    Part &part = parts[classes.getLeader(buffer)];
    part.buffers.push_back(buffer);
    part.conditions.push_back(condition);
  }
  for (auto [buffer, flag] :
       llvm::zip_equal(op.getRetained(), op.getUpdatedConditions())) {
    Part &part = parts[classes.getLeader(buffer)];
    part.retained.push_back(buffer);
    part.flags.push_back(flag);
  }
  if (parts.size() <= 1)
    return;
  ImplicitLocOpBuilder b(op.getLoc(), op);
  for (auto &[leader, part] : parts) {
    auto own = bufferization::DeallocOp::create(b, part.buffers,
                                                part.conditions, part.retained);
    for (auto [flag, result] : llvm::zip_equal(part.flags, own.getResults()))
      flag.replaceAllUsesWith(result);
  }
  op.erase();
}

/// A loop never owns the buffer that it starts with. So that and the loop's
/// result are freed apart, which takes no call that compares lists.
static void splitStartFromResult(bufferization::DeallocOp op) {
  auto comesFrom = [&](function_ref<bool(Operation *)> matches) {
    return llvm::any_of(op.getMemrefs(), [&](Value buffer) {
      Operation *source = getRootBuffer(buffer).getDefiningOp();
      return source && source->getBlock() == op->getBlock() && matches(source);
    });
  };
  if (op.getMemrefs().size() != 2 ||
      !comesFrom(llvm::IsaPred<memref::AllocOp>) ||
      !comesFrom(llvm::IsaPred<scf::WhileOp>))
    return;
  ImplicitLocOpBuilder b(op.getLoc(), op);
  auto freeOne = [&](unsigned number) {
    return bufferization::DeallocOp::create(b, op.getMemrefs().slice(number, 1),
                                            op.getConditions().slice(number, 1),
                                            op.getRetained())
        .getResults();
  };
  ResultRange first = freeOne(0), second = freeOne(1);
  for (auto [flag, one, other] :
       llvm::zip_equal(op.getUpdatedConditions(), first, second))
    flag.replaceAllUsesWith(arith::OrIOp::create(b, one, other));
  op.erase();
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
  AliasClasses classes(function);
  function.walk(
      [&](bufferization::DeallocOp op) { splitByClass(op, classes); });
  if (classes.getLargestSize() > kMaxSimplifiedClass)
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
  for (func::FuncOp function : functions)
    function.walk(splitStartFromResult);
  OpPassManager pm(ModuleOp::getOperationName());
  pm.addPass(bufferization::createLowerDeallocationsPass());
  if (failed(runPipeline(pm, getOperation())))
    return failure();

  // Many flags are constant. The canonicalizer would also rewrite scf.while,
  // which it can get wrong.
  RewritePatternSet patterns(&getContext());
  scf::IfOp::getCanonicalizationPatterns(patterns, &getContext());
  // These are quadratic in the branches on one condition.
  llvm::erase_if(patterns.getNativePatterns(), [](const auto &pattern) {
    StringRef name = pattern->getDebugName().rsplit("::").second;
    return name == "CombineIfs" || name == "ConditionPropagation";
  });
  cf::AssertOp::getCanonicalizationPatterns(patterns, &getContext());
  FrozenRewritePatternSet frozen(std::move(patterns));
  for (func::FuncOp function : functions) {
    function.walk([](bufferization::CloneOp clone) {
      OpBuilder builder(clone);
      // A fold may have looked through a cast of the input.
      Value copy = copyBuffer(builder, clone.getLoc(), clone.getInput());
      clone.replaceAllUsesWith(builder.createOrFold<memref::CastOp>(
          clone.getLoc(), clone.getType(), copy));
      clone.erase();
    });
    (void)applyPatternsGreedily(function, frozen);
    AliasClasses classes(function);
    function.walk([&](func::ReturnOp op) { separateResults(op, classes); });
    function.walk([](Operation *op) { op->removeAttr(kManualAttr); });
  }
  return success();
}

FailureOr<bool> FreeBuffers::freeBuffers(func::FuncOp function) {
  SmallVector<Value> buffers;
  bool needsOwnership = false;
  AliasClasses classes(function);
  DenseSet<std::pair<Operation *, Value>> returned;
  for (Block &block : function.getBody()) {
    auto exit = dyn_cast<func::ReturnOp>(block.getTerminator());
    if (!exit)
      continue;
    if (failed(copySharedResults(exit, classes)))
      return failure();
    for (Value root : llvm::map_range(exit.getOperands(), getRootBuffer)) {
      returned.insert({exit, root});
      needsOwnership |=
          isa<BaseMemRefType>(root.getType()) && !isNewBuffer(root);
    }
  }
  function.walk([&](Operation *op) {
    llvm::copy_if(op->getResults(), std::back_inserter(buffers), isNewBuffer);
  });
  sinkAllocations(buffers);

  SmallVector<LiveRange> local;
  for (LiveRange range : findLiveRanges(function)) {
    if (range.last && !range.last->hasTrait<OpTrait::IsTerminator>())
      local.push_back(range);
    else
      needsOwnership |= !returned.contains({range.last, range.buffer});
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
