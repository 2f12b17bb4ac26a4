// Raddle's dialect, passes and pipelines, for stock mlir-opt.

#include "mlir/Tools/Plugins/DialectPlugin.h"
#include "mlir/Tools/Plugins/PassPlugin.h"
#include "raddle/Registration.h"
#include "llvm/Config/llvm-config.h"

#include <mutex>

/// The file may be loaded as both kinds of plugin.
static void registerPassesOnce() {
  static std::once_flag done;
  std::call_once(done, mlir::raddle::registerPasses);
}

extern "C" mlir::DialectPluginLibraryInfo mlirGetDialectPluginInfo() {
  return {MLIR_PLUGIN_API_VERSION, "Raddle", LLVM_VERSION_STRING,
          [](mlir::DialectRegistry *registry) {
            mlir::raddle::registerDialects(*registry);
            registerPassesOnce();
          }};
}

extern "C" mlir::PassPluginLibraryInfo mlirGetPassPluginInfo() {
  return {MLIR_PLUGIN_API_VERSION, "Raddle", LLVM_VERSION_STRING,
          registerPassesOnce};
}
