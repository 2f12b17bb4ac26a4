#include "OptMain.h"

#include "mlir/IR/DialectRegistry.h"
#include "mlir/InitAllDialects.h"
#include "mlir/InitAllExtensions.h"
#include "mlir/InitAllPasses.h"
#include "raddle/Registration.h"
#include "raddle/Tools/Driver/Main.h"

int mlir::raddle::optMain(int argc, char **argv) {
  mlir::DialectRegistry registry;
  mlir::registerAllDialects(registry);
  mlir::registerAllExtensions(registry);
  mlir::registerAllPasses();
  mlir::raddle::registerDialects(registry);
  mlir::raddle::registerPasses();
  return mlir::raddle::runOptimizer(argc, argv, registry);
}
