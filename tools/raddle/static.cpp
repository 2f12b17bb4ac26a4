// The one program of the wheel. Under the name raddle-opt it is that tool, with
// only the dialects that Raddle uses and no passes of theirs.

#include "mlir/IR/DialectRegistry.h"
#include "mlir/Transforms/Passes.h"
#include "raddle/Registration.h"
#include "raddle/Tools/Driver/Main.h"

int main(int argc, char **argv) {
  if (!llvm::StringRef(argv[0]).ends_with("raddle-opt"))
    return mlir::raddle::raddleMain(argc, argv);
  mlir::DialectRegistry registry;
  mlir::raddle::registerDialects(registry);
  mlir::raddle::registerPasses();
  mlir::registerTransformsPasses();
  return mlir::raddle::runOptimizer(argc, argv, registry);
}
