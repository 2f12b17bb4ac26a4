// The passes of raddle-opt that print, and change nothing.

#ifndef RADDLE_LIB_TOOLS_DRIVER_PRINTERS_H
#define RADDLE_LIB_TOOLS_DRIVER_PRINTERS_H

namespace mlir::raddle {

void registerPrintFormulas();
void registerPrintPTX();

} // namespace mlir::raddle

#endif // RADDLE_LIB_TOOLS_DRIVER_PRINTERS_H
