// The file that `raddle tune` writes. docs/tuning.md describes its format.

#ifndef RADDLE_LIB_TOOLS_DRIVER_TUNINGFILE_H
#define RADDLE_LIB_TOOLS_DRIVER_TUNINGFILE_H

#include "raddle/Core/Dialect/Raddle.h"

#include <map>

namespace mlir::raddle {

struct TunedKernel {
  ScheduleAttr schedule;
  /// The rest is only for people to read.
  std::string name;
  std::string type;
  double microseconds = 0;
  double untunedMicroseconds = 0;
};

struct TuningFile {
  /// Refuses a file that is not for one of `arches`. Reports its errors.
  static FailureOr<TuningFile>
  read(StringRef path, ArrayRef<std::string> arches, MLIRContext *context);
  /// Replaces the file in one step. Reports its errors.
  LogicalResult write(StringRef path) const;

  std::string arch;
  std::string device;
  /// By `getKernelKey`.
  std::map<std::string, TunedKernel> kernels;
};

} // namespace mlir::raddle

#endif // RADDLE_LIB_TOOLS_DRIVER_TUNINGFILE_H
