#include "mlir/IR/BuiltinOps.h"
#include "mlir/Parser/Parser.h"
#include "raddle/Pipelines.h"
#include "raddle/Registration.h"

int main(int, char **argv) {
  mlir::DialectRegistry registry;
  mlir::raddle::registerDialects(registry);
  mlir::MLIRContext context(registry);
  auto module = mlir::parseSourceFile<mlir::ModuleOp>(argv[1], &context);
  mlir::PassManager passes(&context);
  mlir::raddle::buildStagesUpTo(passes, "nvvm", {.arch = "sm_80"});
  if (!module || mlir::failed(passes.run(*module)))
    return 1;
  module->print(llvm::outs());
}
