// A kernel calls nothing. So a recursive function on scalars that device code
// calls gets a twin with no calls, which is then structured and inlined.
//
// 1. The blocks of every function that it reaches are copied into the twin.
// 2. A value that is needed after a call moves to a buffer, with one element
//    for each depth.
// 3. A call notes where to go on, and branches to its callee. A return switches
//    on that note.

#include "Generics.h"
#include "raddle/Stages/Input/Passes.h"

#include "mlir/Analysis/Liveness.h"
#include "mlir/Conversion/AffineToStandard/AffineToStandard.h"
#include "mlir/Conversion/SCFToControlFlow/SCFToControlFlow.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/Pass/PassManager.h"
#include "mlir/Transforms/DialectConversion.h"
#include "llvm/Support/FormatVariadic.h"

namespace mlir::raddle {
#define GEN_PASS_DEF_RECURSIONTOLOOPS
#include "raddle/Stages/Input/Passes.h.inc"
} // namespace mlir::raddle

using namespace mlir;
using namespace mlir::raddle;
using Functions = SetVector<func::FuncOp>;

// docs/input.md states this limit.
constexpr int64_t kMaxDepth = 1024;

/// Adds what `function` reaches. Says whether it found a cycle.
static bool collect(func::FuncOp function, SymbolTable &symbols,
                    Functions &reached, DenseSet<Operation *> &active) {
  if (!reached.insert(function))
    return active.contains(function);
  active.insert(function);
  bool recurses = false;
  function.walk([&](func::CallOp call) {
    recurses |= collect(symbols.lookup<func::FuncOp>(call.getCallee()), symbols,
                        reached, active);
  });
  active.erase(function);
  return recurses;
}

/// Whether every call hands the argument in the same place on unchanged. Then
/// the twin's own argument serves at each depth.
static bool isPassedOn(BlockArgument argument, func::FuncOp root,
                       const Functions &functions) {
  unsigned number = argument.getArgNumber();
  return llvm::all_of(functions, [&](func::FuncOp function) {
    return number < function.getNumArguments() &&
           function.getArgument(number).getType() ==
               root.getArgument(number).getType() &&
           !function
                .walk([&](func::CallOp call) {
                  return WalkResult(success(number < call.getNumOperands() &&
                                            call.getOperand(number) ==
                                                function.getArgument(number)));
                })
                .wasInterrupted();
  });
}

/// Only scalars fit on the stack. Tensors and buffers may be read and handed
/// on.
static bool holdsOnlyScalars(const Functions &functions) {
  return llvm::all_of(functions, [&](func::FuncOp function) {
    if (function.isExternal())
      return false;
    for (BlockArgument argument : function.getArguments())
      if (isa<ShapedType>(argument.getType()) &&
          (argument.getArgNumber() >=
               func::FuncOp(functions.front()).getNumArguments() ||
           !isPassedOn(argument, functions.front(), functions)))
        return false;
    return llvm::none_of(function.getResultTypes(),
                         llvm::IsaPred<ShapedType>) &&
           !function
                .walk([](Operation *op) {
                  return WalkResult(success(
                      op->getNumOperands() == 0 && op->getNumRegions() == 0
                          ? !isa<memref::AllocOp, memref::AllocaOp>(op)
                          : llvm::none_of(op->getResultTypes(),
                                          llvm::IsaPred<ShapedType>)));
                })
                .wasInterrupted();
  });
}

namespace {
class Flattener {
public:
  Flattener(const Functions &functions, SymbolTable &symbols, Attribute space)
      : functions(functions), space(space), root(functions.front()),
        b(root.getLoc(), root.getContext()), symbols(symbols) {}
  FailureOr<func::FuncOp> run();

private:
  struct Callee {
    Block *entry;
    /// Takes the results, and goes to where the caller left off.
    Block *exit;
    /// Where each call goes on. Its number is noted on the stack.
    SmallVector<Block *> continuations = {};
  };

  LogicalResult copyBody(func::FuncOp function);
  void splitAt(func::CallOp call);
  void keepOnStack(Value value);
  void replaceCall(func::CallOp call);
  Value allocate(Type type, ArrayRef<int64_t> shape);
  Value getDepth() { return memref::LoadOp::create(b, depth, ValueRange()); }
  Value addToDepth(int64_t step);

  const Functions &functions;
  Attribute space;
  func::FuncOp root, twin;
  ImplicitLocOpBuilder b;
  SymbolTable &symbols;
  llvm::StringMap<Callee> callees;
  SmallVector<func::CallOp> calls;
  Value depth, notes;
};
} // namespace

Value Flattener::allocate(Type type, ArrayRef<int64_t> shape) {
  auto entry = ImplicitLocOpBuilder::atBlockBegin(b.getLoc(), &twin.front());
  return memref::AllocaOp::create(
      entry, MemRefType::get(shape, type, AffineMap(), space));
}

Value Flattener::addToDepth(int64_t step) {
  Value next = arith::AddIOp::create(b, getDepth(),
                                     arith::ConstantIndexOp::create(b, step));
  memref::StoreOp::create(b, next, depth, ValueRange());
  return next;
}

LogicalResult Flattener::copyBody(func::FuncOp function) {
  OwningOpRef<func::FuncOp> copy = function.clone();
  RewritePatternSet patterns(b.getContext());
  populateAffineToStdConversionPatterns(patterns);
  populateSCFToControlFlowConversionPatterns(patterns);
  ConversionTarget target(*b.getContext());
  target.markUnknownOpDynamicallyLegal([](Operation *op) {
    return !llvm::is_contained({"scf", "affine"},
                               op->getName().getDialectNamespace());
  });
  ConversionConfig config;
  config.foldingMode = DialectConversionFoldingMode::Never;
  if (failed(
          applyPartialConversion(*copy, target, std::move(patterns), config)))
    return failure();

  Block *entry = &copy->front();
  for (BlockArgument argument : entry->getArguments())
    if (isa<ShapedType>(argument.getType()))
      argument.replaceAllUsesWith(twin.getArgument(argument.getArgNumber()));
  entry->eraseArguments(
      [](BlockArgument own) { return isa<ShapedType>(own.getType()); });
  Block *exit = b.createBlock(
      &twin.getBody(), twin.end(), function.getResultTypes(),
      SmallVector<Location>(function.getNumResults(), function.getLoc()));
  copy->walk([&](Operation *op) {
    if (auto call = dyn_cast<func::CallOp>(op)) {
      calls.push_back(call);
    } else if (op->getNumOperands() == 0 && op->getNumResults() == 1 &&
               op->getNumRegions() == 0 && isPure(op)) {
      op->moveBefore(&twin.front(), twin.front().begin());
    } else if (isa<func::ReturnOp>(op)) {
      b.setInsertionPoint(op);
      cf::BranchOp::create(b, exit, op->getOperands());
      op->erase();
    }
  });
  twin.getBlocks().splice(twin.end(), copy->getBlocks());
  callees[function.getName()] = {entry, exit};
  return success();
}

/// Ends the block after the call, with a branch that passes its results.
void Flattener::splitAt(func::CallOp call) {
  Block *rest = call->getBlock()->splitBlock(call->getNextNode());
  for (Value result : call.getResults())
    result.replaceAllUsesWith(
        rest->addArgument(result.getType(), call.getLoc()));
  b.setInsertionPointAfter(call);
  cf::BranchOp::create(b, rest, call.getResults());
}

void Flattener::keepOnStack(Value value) {
  Value stack = allocate(value.getType(), kMaxDepth);
  for (OpOperand &use : llvm::make_early_inc_range(value.getUses())) {
    b.setInsertionPoint(use.getOwner());
    use.set(memref::LoadOp::create(b, stack, getDepth()));
  }
  b.setInsertionPointAfterValue(value);
  memref::StoreOp::create(b, value, stack, getDepth());
}

static SmallVector<Value> getScalars(ValueRange values) {
  return llvm::filter_to_vector(
      values, [](Value value) { return !isa<ShapedType>(value.getType()); });
}

void Flattener::replaceCall(func::CallOp call) {
  Callee &callee = callees[call.getCallee()];
  Operation *branch = call->getNextNode();
  b.setInsertionPoint(call);
  b.setLoc(call.getLoc());
  Value deeper = addToDepth(1);
  cf::AssertOp::create(
      b,
      arith::CmpIOp::create(b, arith::CmpIPredicate::slt, deeper,
                            arith::ConstantIndexOp::create(b, kMaxDepth)),
      llvm::formatv("calls in a kernel nest past the limit of {0}", kMaxDepth)
          .str());
  Value number = arith::ConstantIntOp::create(
      b, static_cast<int64_t>(callee.continuations.size()), 32);
  memref::StoreOp::create(b, number, notes, deeper);
  callee.continuations.push_back(branch->getSuccessor(0));
  cf::BranchOp::create(b, callee.entry, getScalars(call.getOperands()));
  branch->erase();
  call.erase();
}

FailureOr<func::FuncOp> Flattener::run() {
  twin = func::FuncOp::create(b, (root.getName() + "_loop").str(),
                              root.getFunctionType());
  twin.setPrivate();
  symbols.insert(twin);
  b.setInsertionPointToStart(twin.addEntryBlock());
  depth = allocate(b.getIndexType(), {});
  notes = allocate(b.getI32Type(), kMaxDepth);
  memref::StoreOp::create(b, arith::ConstantIndexOp::create(b, -1), depth,
                          ValueRange());
  auto first = func::CallOp::create(b, root, twin.getArguments());
  func::ReturnOp::create(b, first.getResults());
  calls.push_back(first);
  for (func::FuncOp function : functions)
    if (failed(copyBody(function)))
      return failure();

  for (func::CallOp call : calls)
    splitAt(call);
  SetVector<Value> kept;
  Liveness liveness(twin);
  // In the order of their definitions, so that the output repeats.
  for (Block &block : llvm::drop_begin(twin)) {
    SmallVector<Value> defined(block.getArguments());
    for (Operation &op : block)
      llvm::append_range(defined, op.getResults());
    for (Value value : defined)
      if (llvm::any_of(calls, [&](func::CallOp call) {
            return liveness.getLiveOut(call->getBlock()).contains(value);
          }))
        kept.insert(value);
  }
  for (Value value : kept)
    keepOnStack(value);
  for (func::CallOp call : calls)
    replaceCall(call);

  for (func::FuncOp function : functions) {
    Callee &callee = callees[function.getName()];
    b.setInsertionPointToEnd(callee.exit);
    Value note = memref::LoadOp::create(b, notes, getDepth());
    addToDepth(-1);
    ValueRange results = callee.exit->getArguments();
    ArrayRef<Block *> others = ArrayRef(callee.continuations).drop_back();
    cf::SwitchOp::create(
        b, note, callee.continuations.back(), results,
        llvm::to_vector(llvm::seq(static_cast<int32_t>(others.size()))), others,
        SmallVector<ValueRange>(others.size(), results));
  }
  return twin;
}

/// A body on tensors always becomes a kernel. Loops get their kernels later,
/// and their buffers a place with those.
static Attribute getStackSpace(Operation *call) {
  Operation *outermost = nullptr;
  for (Operation *op = call; op; op = op->getParentOp())
    if (isa<linalg::LinalgOp, tensor::PadOp, tensor::GenerateOp, scf::ForallOp,
            scf::ParallelOp, gpu::LaunchOp>(op))
      outermost = op;
  if (isa<scf::ForallOp, scf::ParallelOp, gpu::LaunchOp>(outermost) ||
      outermost->getNumResults() == 0)
    return {};
  return gpu::AddressSpaceAttr::get(call->getContext(),
                                    gpu::AddressSpace::Private);
}

namespace {
struct RecursionToLoops : raddle::impl::RecursionToLoopsBase<RecursionToLoops> {
  static OpPassManager buildInliner() {
    OpPassManager pm(ModuleOp::getOperationName());
    pm.addPass(createStructureControlFlow());
    pm.addPass(createInlineCalls());
    return pm;
  }

  void getDependentDialects(DialectRegistry &registry) const override {
    Base::getDependentDialects(registry);
    buildInliner().getDependentDialects(registry);
  }

  void runOnOperation() override {
    SmallVector<func::CallOp> calls;
    getOperation().walk([&](func::CallOp call) {
      if (isInParallelRegion(call) || call->getParentOfType<tensor::PadOp>() ||
          call->getParentOfType<tensor::GenerateOp>())
        calls.push_back(call);
    });
    if (calls.empty())
      return markAllAnalysesPreserved();

    SymbolTable symbols(getOperation());
    DenseMap<std::pair<Operation *, Attribute>, func::FuncOp> twins;
    for (func::CallOp call : calls) {
      auto callee = symbols.lookup<func::FuncOp>(call.getCallee());
      Attribute space = getStackSpace(call);
      auto [twin, isNew] = twins.try_emplace({callee, space}, callee);
      Functions functions;
      DenseSet<Operation *> active;
      if (isNew && collect(callee, symbols, functions, active) &&
          holdsOnlyScalars(functions)) {
        FailureOr<func::FuncOp> flat =
            Flattener(functions, symbols, space).run();
        if (failed(flat))
          return signalPassFailure();
        twin->second = *flat;
      }
      call.setCallee(twin->second.getName());
    }
    OpPassManager inliner = buildInliner();
    if (failed(runPipeline(inliner, getOperation())))
      signalPassFailure();
  }
};
} // namespace
