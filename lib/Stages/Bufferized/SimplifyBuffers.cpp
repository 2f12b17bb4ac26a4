// Removes what value semantics left behind in bufferized code: results that
// only hand a buffer back, and copies between buffers that can be one.
//
// It folds nothing, so it is safe on kernel code.

#include "raddle/Core/Builder/DroppedDims.h"
#include "raddle/Stages/Bufferized/Passes.h"

#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/Dominance.h"
#include "raddle/Core/Analysis/Buffers.h"
#include "raddle/Core/Builder/Loops.h"
#include "raddle/Core/Dialect/Raddle.h"

namespace mlir::raddle {
#define GEN_PASS_DEF_SIMPLIFYBUFFERS
#include "raddle/Stages/Bufferized/Passes.h.inc"
} // namespace mlir::raddle

using namespace mlir;
using namespace mlir::raddle;

static bool isBuffer(Value value) { return isa<MemRefType>(value.getType()); }

//===----------------------------------------------------------------------===//
// Forwarded buffers
//===----------------------------------------------------------------------===//

/// Whether `value` is all of `buffer`, whichever branches are taken.
static bool isAlways(Value value, Value buffer) {
  value = getWholeBuffer(value);
  auto choice = value.getDefiningOp<scf::IfOp>();
  if (!choice)
    return value == buffer;
  unsigned number = cast<OpResult>(value).getResultNumber();
  return isAlways(choice.thenYield().getOperand(number), buffer) &&
         isAlways(choice.elseYield().getOperand(number), buffer);
}

/// A kernel's last arguments are the destinations of its results. Drops each
/// result that is its destination, and says which those were.
static BitVector dropDestinationResults(func::FuncOp kernel) {
  BitVector dropped(kernel.getNumResults());
  if (kernel.getNumArguments() < dropped.size() ||
      !kernel.getBody().hasOneBlock())
    return dropped;
  Operation *exit = kernel.front().getTerminator();
  for (auto [number, result, destination] :
       llvm::enumerate(exit->getOperands(),
                       kernel.getArguments().take_back(dropped.size())))
    dropped[number] = isBuffer(result) &&
                      result.getType() == destination.getType() &&
                      isAlways(result, destination);
  exit->eraseOperands(dropped);
  (void)kernel.eraseResults(dropped);
  return dropped;
}

static void dropKernelResults(RewriterBase &rewriter, ModuleOp module) {
  DenseMap<StringAttr, BitVector> dropped;
  auto updateCall = [&](func::CallOp call) {
    auto results = dropped.find(call.getCalleeAttr().getAttr());
    if (results == dropped.end() || results->second.none())
      return;
    ValueRange destinations =
        call.getOperands().take_back(call.getNumResults());
    for (unsigned number : results->second.set_bits())
      call.getResult(number).replaceAllUsesWith(destinations[number]);
    rewriter.eraseOpResults(call, results->second);
  };
  // A kernel's variants stand before the function that picks one of them.
  for (auto function : module.getOps<func::FuncOp>()) {
    if (!isKernel(function))
      continue;
    function.walk(updateCall);
    dropped[function.getNameAttr()] = dropDestinationResults(function);
  }
  for (auto function : module.getOps<func::FuncOp>())
    if (!isKernel(function))
      function.walk(updateCall);
}

//===----------------------------------------------------------------------===//
// Copies
//===----------------------------------------------------------------------===//

static bool isDense(Value buffer) {
  auto type = dyn_cast<MemRefType>(buffer.getType());
  return type && type.getLayout().isIdentity();
}

static bool isSameView(Value lhs, Value rhs) {
  auto left = lhs.getDefiningOp<memref::SubViewOp>();
  auto right = rhs.getDefiningOp<memref::SubViewOp>();
  return (lhs.getType() == rhs.getType() &&
          getWholeBuffer(lhs) == getWholeBuffer(rhs) &&
          (lhs == rhs || isDense(lhs))) ||
         (left && right && isSameView(left.getSource(), right.getSource()) &&
          left.isSameAs(right, isEqualConstantIntOrValue));
}

namespace {
/// The first and last op of an allocation's block that touch it.
struct UseRange {
  Operation *first = nullptr;
  Operation *last = nullptr;
};
} // namespace

/// Fails if the buffer can be reached other than through views of it.
static LogicalResult extendToUses(UseRange &range, Value buffer, Block &block) {
  for (Operation *user : buffer.getUsers()) {
    if (isa<memref::DimOp>(user))
      continue;
    if (isa<ViewLikeOpInterface>(user)) {
      if (failed(extendToUses(range, user->getResult(0), block)))
        return failure();
      continue;
    }
    Operation *top = block.findAncestorOpInBlock(*user);
    if (!top || user->hasTrait<OpTrait::IsTerminator>() ||
        llvm::any_of(user->getResults(), isBuffer))
      return failure();
    if (!range.first || top->isBeforeInBlock(range.first))
      range.first = top;
    if (!range.last || range.last->isBeforeInBlock(top))
      range.last = top;
  }
  return success();
}

/// Makes one buffer of a temporary and the target that it is copied to last.
static LogicalResult mergeWithTarget(memref::CopyOp copy,
                                     const BufferAliases &aliases,
                                     const DominanceInfo &dominance) {
  Value source = copy.getSource();
  Value target = copy.getTarget();
  auto temporary = getWholeBuffer(source).getDefiningOp<memref::AllocOp>();
  UseRange uses;
  if (!temporary || temporary->getBlock() != copy->getBlock() ||
      source.getType() != target.getType() ||
      failed(extendToUses(uses, temporary, *copy->getBlock())) ||
      uses.last != copy)
    return failure();

  // A target that is born for this copy can be the temporary.
  auto fresh = target.getDefiningOp<memref::AllocOp>();
  if (fresh && fresh->getBlock() == copy->getBlock() &&
      llvm::all_of(fresh->getUsers(), [&](Operation *user) {
        return dominance.dominates(copy, user);
      })) {
    fresh.replaceAllUsesWith(source);
    fresh.erase();
    return success();
  }

  // Otherwise the temporary can be the target, if that is idle meanwhile.
  // Kernels take only whole buffers, for their alignment.
  if (getWholeBuffer(target) != getRootBuffer(target))
    return failure();
  // One that starts as a copy of the target was only made to be updated.
  auto start = dyn_cast<memref::CopyOp>(uses.first);
  bool isRoundTrip =
      start && start != copy && isDense(target) &&
      start.getTarget() == temporary &&
      start.getSource().getType() == temporary.getType() &&
      getWholeBuffer(start.getSource()) == getWholeBuffer(target);
  if (isRoundTrip) {
    target = start.getSource();
    uses.first = start->getNextNode();
  } else if (source != temporary) {
    return failure();
  }
  for (Operation *op = uses.first; op != copy; op = op->getNextNode()) {
    // This may be the check that the target is large enough.
    if (isa<cf::AssertOp>(op) && !isRoundTrip &&
        !temporary.getType().hasStaticShape())
      return failure();
    for (const BufferAccess &access : aliases.getAccesses(op))
      if (aliases.mayAlias(access.buffer, target))
        return failure();
  }
  if (auto global = target.getDefiningOp<memref::GetGlobalOp>();
      global && !dominance.properlyDominates(target, temporary))
    global->moveBefore(temporary);
  if (!llvm::all_of(temporary->getUsers(), [&](Operation *user) {
        return dominance.properlyDominates(target, user);
      }))
    return failure();
  temporary.replaceAllUsesWith(target);
  temporary.erase();
  return success();
}

/// Upstream copies what an scf.while tests, in each trip, if the body yields a
/// new buffer for it. But the loop has both that and its first buffer to
/// itself.
static LogicalResult forwardToBody(memref::CopyOp copy) {
  auto loop = dyn_cast<scf::WhileOp>(copy->getParentOp());
  auto carried = dyn_cast<BlockArgument>(copy.getSource());
  auto fresh = copy.getTarget().getDefiningOp<memref::AllocOp>();
  if (!loop || !carried || carried.getOwner() != loop.getBeforeBody() ||
      !fresh || fresh.getType() != carried.getType() ||
      !fresh.getResult().hasNUses(2))
    return failure();
  auto yielded =
      getWholeBuffer(loop.getYieldOp().getOperand(carried.getArgNumber()))
          .getDefiningOp<memref::AllocOp>();
  if (!yielded || yielded->getBlock() != loop.getAfterBody())
    return failure();
  scf::ConditionOp test = loop.getConditionOp();
  UseRange uses;
  if (!llvm::is_contained(test.getArgs(), fresh.getResult()) ||
      failed(extendToUses(uses, carried, *loop.getBeforeBody())) ||
      uses.last != copy)
    return failure();
  fresh.replaceAllUsesWith(Value(carried));
  fresh.erase();
  return success();
}

static void eraseNeedlessCopies(ModuleOp module) {
  SmallVector<memref::CopyOp> copies;
  module.walk([&](memref::CopyOp copy) { copies.push_back(copy); });
  if (copies.empty())
    return;
  BufferAliases aliases(module);
  DominanceInfo dominance;
  auto isIdle = [](memref::CopyOp copy) {
    return isSameView(copy.getSource(), copy.getTarget());
  };
  SmallVector<memref::CopyOp> kept;
  for (memref::CopyOp copy : copies)
    if (isIdle(copy) ||
        (!isInDeviceCode(copy) &&
         (succeeded(forwardToBody(copy)) ||
          succeeded(mergeWithTarget(copy, aliases, dominance)))))
      copy.erase();
    else
      kept.push_back(copy);
  // A merge may have made an earlier copy one from a buffer to itself.
  for (memref::CopyOp copy : kept)
    if (isIdle(copy))
      copy.erase();
}

/// Also drops the results of an scf.if that only dead views used.
static void eraseDeadBuffers(RewriterBase &rewriter, Block &block) {
  for (Operation *op :
       llvm::to_vector(llvm::make_pointer_range(llvm::reverse(block)))) {
    if (op->getNumRegions() == 0 && isOpTriviallyDead(op) &&
        llvm::any_of(op->getResults(), isBuffer)) {
      op->erase();
      continue;
    }
    SmallVector<Block *> nested;
    for (Region &region : op->getRegions())
      llvm::append_range(nested, llvm::make_pointer_range(region));
    dropForwardedBuffers(rewriter, op);
    for (Block *inner : nested)
      eraseDeadBuffers(rewriter, *inner);
  }
}

namespace {
struct SimplifyBuffers : raddle::impl::SimplifyBuffersBase<SimplifyBuffers> {
  void runOnOperation() override {
    ModuleOp module = getOperation();
    clarifyDroppedDims(module);
    IRRewriter rewriter(&getContext());
    module.walk([&](Operation *op) { dropForwardedBuffers(rewriter, op); });
    dropKernelResults(rewriter, module);
    eraseNeedlessCopies(module);
    eraseDeadBuffers(rewriter, *module.getBody());
  }
};
} // namespace
