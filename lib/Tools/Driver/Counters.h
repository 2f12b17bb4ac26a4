#ifndef RADDLE_LIB_TOOLS_DRIVER_COUNTERS_H
#define RADDLE_LIB_TOOLS_DRIVER_COUNTERS_H

#include "gpu-runtime/Device.h"
#include "mlir/Support/LLVM.h"
#include "llvm/Support/JSON.h"

namespace mlir::raddle {

/// What `--stats` writes: the simulator's counters, or on a GPU the runtime's.
llvm::json::Object collectCounters(const raddle_runtime::Device &device);

/// One row for each launch.
void printLaunchTable(raw_ostream &os, const llvm::json::Object &counters);

} // namespace mlir::raddle

#endif // RADDLE_LIB_TOOLS_DRIVER_COUNTERS_H
