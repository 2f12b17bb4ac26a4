#include "raddle/Registration.h"

#include "mlir/InitAllDialects.h"
#include "mlir/InitAllExtensions.h"
#include "mlir/Target/LLVMIR/Dialect/Builtin/BuiltinToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Dialect/GPU/GPUToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Dialect/LLVMIR/LLVMToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Dialect/NVVM/NVVMToLLVMIRTranslation.h"
#include "raddle/Bufferized/Passes.h"
#include "raddle/Dialect/Raddle.h"
#include "raddle/Distributed/Passes.h"
#include "raddle/Fused/Passes.h"
#include "raddle/Input/Passes.h"
#include "raddle/Launch/Passes.h"
#include "raddle/NVVM/Passes.h"
#include "raddle/Scheduled/Passes.h"
#include "raddle/Tiled/Passes.h"

using namespace mlir;

void raddle::registerDialects(DialectRegistry &registry) {
  registerAllDialects(registry);
  registerAllExtensions(registry);
  registry.insert<RaddleDialect>();

  registerBuiltinDialectTranslation(registry);
  registerGPUDialectTranslation(registry);
  registerLLVMDialectTranslation(registry);
  registerNVVMDialectTranslation(registry);
}

void raddle::registerPasses() {
  registerInputPasses();
  registerFusedPasses();
  registerScheduledPasses();
  registerTiledPasses();
  registerBufferizedPasses();
  registerLaunchPasses();
  registerDistributedPasses();
  registerNVVMPasses();
  registerPipelines();
}
