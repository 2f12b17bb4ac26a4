// Checks the files of a command against each other, before any is opened.

#ifndef RADDLE_LIB_TOOLS_DRIVER_FILEROLES_H
#define RADDLE_LIB_TOOLS_DRIVER_FILEROLES_H

#include "Commands.h"

namespace mlir::raddle {

/// What a command's `--output` holds.
enum class OutputRole { Arrays, Code, Tuning };

/// Each output must have a file of its own, and a name that fits what it holds.
/// It may replace no input, unless both are arrays of one format.
LogicalResult verifyFileRoles(const Request &request, OutputRole role);

/// Where the header of the library `path` goes.
std::string getHeaderPath(StringRef path);

} // namespace mlir::raddle

#endif // RADDLE_LIB_TOOLS_DRIVER_FILEROLES_H
