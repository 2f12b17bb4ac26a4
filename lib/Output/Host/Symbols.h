#ifndef RADDLE_LIB_OUTPUT_HOST_SYMBOLS_H
#define RADDLE_LIB_OUTPUT_HOST_SYMBOLS_H

#include "llvm/ADT/StringMap.h"

namespace mlir::raddle {

/// The functions, beyond the C library's, that host code compiled just in time
/// may call.
llvm::StringMap<void *> getHostSymbols();

} // namespace mlir::raddle

#endif // RADDLE_LIB_OUTPUT_HOST_SYMBOLS_H
