#ifndef RADDLE_LIB_TOOLS_DRIVER_ROOFLINE_H
#define RADDLE_LIB_TOOLS_DRIVER_ROOFLINE_H

#include "mlir/Support/LLVM.h"
#include "llvm/Support/JSON.h"

namespace mlir::raddle {

/// Plots, as SVG, the most FLOP/s that each launch's floor allows.
void writeRoofline(raw_ostream &os, const llvm::json::Object &counters);

} // namespace mlir::raddle

#endif // RADDLE_LIB_TOOLS_DRIVER_ROOFLINE_H
