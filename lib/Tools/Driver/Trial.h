// Runs a function under trial schedules: whether it is right, and what time
// each kernel takes.

#ifndef RADDLE_LIB_TOOLS_DRIVER_TRIAL_H
#define RADDLE_LIB_TOOLS_DRIVER_TRIAL_H

#include "Commands.h"
#include "TuningFile.h"
#include "raddle/Tools/Check/Judge.h"

namespace mlir::raddle {

class Trials {
public:
  /// Microseconds in one call, by the name of what was launched.
  using Times = std::map<std::string, double>;

  Trials(const Request &request, func::FuncOp function,
         std::vector<Array> inputs, raddle_runtime::Device &device);

  /// The first run's outputs are what later runs must give. Reports errors.
  FailureOr<Times> run(const TuningFile &schedules);

private:
  PerturbedCopy makePerturbedCopy();
  LogicalResult check(std::vector<Array> outputs);
  FailureOr<Times> time(Invocation &invocation);

  const Request &request;
  func::FuncOp function;
  std::vector<Array> inputs;
  raddle_runtime::Device &device;
  SmallVector<unsigned> memrefArguments;
  /// Holds the first run's outputs.
  std::optional<Judge> judge;
};

} // namespace mlir::raddle

#endif // RADDLE_LIB_TOOLS_DRIVER_TRIAL_H
