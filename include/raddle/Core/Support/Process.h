// What a tool's process shows on standard error: progress, errors, and its last
// words after an internal failure.

#ifndef RADDLE_CORE_SUPPORT_PROCESS_H
#define RADDLE_CORE_SUPPORT_PROCESS_H

#include "mlir/Support/LLVM.h"

#include <string>

namespace mlir::raddle {

/// Runs a tool's work on a large stack, and returns its exit status. A crash or
/// a fatal error of LLVM's writes a reproducer and exits with status 1.
int runGuarded(int argc, char **argv, function_ref<int()> work);

/// Names the input that a reproducer holds. The text must outlive its use.
void setReproducerSource(StringRef source);

/// Writes a reproducer for a failure that is Raddle's own, and says where.
void reportInternalFailure(StringRef cause);

/// Says what the tool does now, as in "compiling: tiled". A terminal shows it
/// once the work has taken a while.
void setActivity(const Twine &activity);

/// Standard error, with the line of progress cleared away.
raw_ostream &messages();

/// For an error that has no place in the source. Returns failure.
LogicalResult reportError(const Twine &message);

} // namespace mlir::raddle

#endif // RADDLE_CORE_SUPPORT_PROCESS_H
