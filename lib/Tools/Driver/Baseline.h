// The floor of an earlier `raddle bench`, to hold a new one against.

#ifndef RADDLE_LIB_TOOLS_DRIVER_BASELINE_H
#define RADDLE_LIB_TOOLS_DRIVER_BASELINE_H

#include "mlir/Support/LLVM.h"
#include "llvm/Support/JSON.h"

namespace mlir::raddle {

struct Baseline {
  /// Reads a file that `--stats` wrote for `arch`. Reports errors.
  static FailureOr<Baseline> load(const std::string &path, StringRef arch);

  /// Reports a floor that has grown by more than `percent`.
  LogicalResult hold(const llvm::json::Object &counters,
                     unsigned percent) const;

  std::string path;
  double floor;
};

} // namespace mlir::raddle

#endif // RADDLE_LIB_TOOLS_DRIVER_BASELINE_H
