// Leaves the program that other compilers hand over as functions at the top of
// its module.

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "raddle/Stages/Input/Passes.h"

namespace mlir::raddle {
#define GEN_PASS_DEF_UNWRAPPROGRAM
#include "raddle/Stages/Input/Passes.h.inc"
} // namespace mlir::raddle

using namespace mlir;
using namespace mlir::raddle;

static void eraseSchedules(ModuleOp module) {
  module.getBodyRegion().walk<WalkOrder::PreOrder>([](Operation *op) {
    if (op->getName().getDialectNamespace() != "transform")
      return isa<ModuleOp>(op) ? WalkResult::advance() : WalkResult::skip();
    op->erase();
    return WalkResult::skip();
  });
  for (auto nested : llvm::make_early_inc_range(module.getOps<ModuleOp>()))
    if (nested.getBody()->empty())
      nested.erase();

  // Beside a schedule, a program is often wrapped in a module of its own.
  Block *body = module.getBody();
  if (llvm::hasSingleElement(*body) && isa<ModuleOp>(body->front())) {
    auto inner = cast<ModuleOp>(body->front());
    body->getOperations().splice(body->end(), inner.getBody()->getOperations());
    for (NamedAttribute attribute : inner->getDiscardableAttrs())
      module->setAttr(attribute.getName(), attribute.getValue());
    inner.erase();
  }
  module->removeAttr("transform.with_named_sequence");
}

/// It takes the three sizes of the grid, those of the block, and then the
/// kernel's arguments.
static void addLauncher(gpu::GPUFuncOp kernel, SymbolTable &symbols) {
  ImplicitLocOpBuilder b(kernel.getLoc(), kernel.getContext());
  SmallVector<Type> types(6, b.getIndexType());
  llvm::append_range(types, kernel.getArgumentTypes());
  auto launcher =
      func::FuncOp::create(b, kernel.getName(), b.getFunctionType(types, {}));
  symbols.insert(launcher);
  b.setInsertionPointToStart(launcher.addEntryBlock());
  ValueRange given = launcher.getArguments();
  gpu::LaunchFuncOp::create(
      b, kernel, {given[0], given[1], given[2]}, {given[3], given[4], given[5]},
      /*dynamicSharedMemorySize=*/Value(), given.drop_front(6));
  func::ReturnOp::create(b);
  symbols.getOp()->setAttr(gpu::GPUDialect::getContainerModuleAttrName(),
                           b.getUnitAttr());
}

void raddle::unwrapProgram(ModuleOp module) {
  eraseSchedules(module);
  auto holders = llvm::to_vector(module.getOps<gpu::GPUModuleOp>());
  if (holders.empty() ||
      !llvm::all_of(module.getOps<FunctionOpInterface>(),
                    [](auto function) { return function.isExternal(); }))
    return;
  module.getContext()->loadDialect<func::FuncDialect>();
  SymbolTable symbols(module);
  for (gpu::GPUModuleOp holder : holders)
    for (auto kernel : holder.getOps<gpu::GPUFuncOp>())
      if (kernel.isKernel())
        addLauncher(kernel, symbols);
}

namespace {
struct UnwrapProgram : raddle::impl::UnwrapProgramBase<UnwrapProgram> {
  void runOnOperation() override { unwrapProgram(getOperation()); }
};
} // namespace
