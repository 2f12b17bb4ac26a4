#ifndef RADDLE_LIB_TOOLS_DRIVER_AFFINESUMS_H
#define RADDLE_LIB_TOOLS_DRIVER_AFFINESUMS_H

#include "llvm/ADT/StringRef.h"

#include <optional>
#include <string>

namespace mlir::raddle {

/// Upstream's parser reads `x + ((x floordiv q) * q - 1)` as `x mod q`. It
/// reads the same sum right without the outer parentheses, so this gives `text`
/// with blanks in their place, or nothing if it has no such sum.
std::optional<std::string> flattenAffineSums(llvm::StringRef text);

} // namespace mlir::raddle

#endif // RADDLE_LIB_TOOLS_DRIVER_AFFINESUMS_H
