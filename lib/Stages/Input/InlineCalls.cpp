// Inlines calls, callees first, so that fusion sees across them.
//
// Upstream's inliner also canonicalizes, and has no bound on growth.

#include "raddle/Stages/Input/Passes.h"

#include "mlir/Analysis/CallGraph.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Transforms/Inliner.h"
#include "mlir/Transforms/InliningUtils.h"
#include "llvm/ADT/SCCIterator.h"

namespace mlir::raddle {
#define GEN_PASS_DEF_INLINECALLS
#include "raddle/Stages/Input/Passes.h.inc"
} // namespace mlir::raddle

using namespace mlir;

/// The most ops that inlining may add. Calls that nest can double a program at
/// each level; past this bound they stay calls.
constexpr int64_t kMaxAddedOps = 200'000;

static int64_t countOps(func::FuncOp function) {
  int64_t count = 0;
  function.walk([&](Operation *) { ++count; });
  return count;
}

namespace {
struct Inliner : InlinerInterface {
  using InlinerInterface::InlinerInterface;
  using InlinerInterface::isLegalToInline;

  /// Upstream's gpu dialect forbids this, and a kernel has no calls.
  bool isLegalToInline(Region *dest, Region *source, bool wouldBeCloned,
                       IRMapping &mapping) const override {
    return isa<gpu::LaunchOp>(dest->getParentOp()) ||
           isa<gpu::LaunchOp>(source->getParentOp()) ||
           InlinerInterface::isLegalToInline(dest, source, wouldBeCloned,
                                             mapping);
  }
};

struct InlineCalls : raddle::impl::InlineCallsBase<InlineCalls> {
  void runOnOperation() override {
    if (!getOperation()
             .walk([](func::CallOp) { return WalkResult::interrupt(); })
             .wasInterrupted())
      return markAllAnalysesPreserved();

    SymbolTable symbols(getOperation());
    DenseMap<Operation *, int64_t> inlinableSizes;
    int64_t budget = kMaxAddedOps;
    Inliner inliner(&getContext());
    InlinerConfig config;
    auto inlineIfSmall = [&](func::CallOp call) {
      auto callee = symbols.lookup<func::FuncOp>(call.getCallee());
      auto size = inlinableSizes.find(callee);
      if (size == inlinableSizes.end() || size->second > budget ||
          failed(inlineCall(inliner, config.getCloneCallback(), call, callee,
                            &callee.getBody())))
        return;
      budget -= size->second;
      call.erase();
    };

    const CallGraph graph(getOperation());
    for (auto group = llvm::scc_begin(&graph); !group.isAtEnd(); ++group) {
      for (const CallGraphNode *node : *group) {
        if (node->isExternal())
          continue;
        auto function =
            dyn_cast<func::FuncOp>(node->getCallableRegion()->getParentOp());
        if (!function)
          continue;
        SmallVector<func::CallOp> calls;
        function.walk([&](func::CallOp call) { calls.push_back(call); });
        llvm::for_each(calls, inlineIfSmall);
        if (!group.hasCycle())
          inlinableSizes[function] = countOps(function);
      }
    }
  }
};
} // namespace
