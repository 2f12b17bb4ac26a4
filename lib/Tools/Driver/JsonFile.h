#ifndef RADDLE_LIB_TOOLS_DRIVER_JSONFILE_H
#define RADDLE_LIB_TOOLS_DRIVER_JSONFILE_H

#include "mlir/Support/LLVM.h"
#include "llvm/Support/JSON.h"

namespace mlir::raddle {

/// The parsers recurse on brackets, and Raddle's files have few in a row.
constexpr int kMaxNesting = 32;

llvm::Expected<llvm::json::Value> parseJson(StringRef path);

} // namespace mlir::raddle

#endif // RADDLE_LIB_TOOLS_DRIVER_JSONFILE_H
