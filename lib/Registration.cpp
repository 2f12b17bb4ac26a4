#include "raddle/Registration.h"

#include "mlir/InitAllDialects.h"
#include "mlir/InitAllExtensions.h"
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
