// The subcommands of `raddle`. Each reports its own errors.

#ifndef RADDLE_LIB_TOOLS_DRIVER_COMMANDS_H
#define RADDLE_LIB_TOOLS_DRIVER_COMMANDS_H

#include "gpu-runtime/Driver.h"
#include "mlir/IR/BuiltinOps.h"
#include "raddle/Output/Library/Options.h"
#include "raddle/Pipelines.h"

#include <vector>

namespace mlir::raddle {

/// A command line, parsed.
struct Request {
  std::string file;
  /// Its `arch` is empty unless one was asked for.
  CompileOptions options{/*arch=*/""};

  std::string entry;
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
  raddle_runtime::DeviceChoice device = raddle_runtime::DeviceChoice::Auto;
  bool check = false;
  std::string stats;
  std::string roofline;
  std::string baseline;
  unsigned tolerancePercent = 3;

  std::string emit;
  LibraryOptions library;
  bool dot = false;

  unsigned warmUpRuns = 5;
  unsigned timedRuns = 50;

  std::vector<std::string> tuningFiles;
  bool lineInfo = false;
  unsigned budgetSeconds = 60;
  bool list = false;
  bool verify = false;
};

LogicalResult runCommand(Request &request);
LogicalResult compileCommand(Request &request);
LogicalResult explainCommand(Request &request);
LogicalResult benchCommand(Request &request);
LogicalResult tuneCommand(Request &request);

class Source;

/// Loads the file, keeps only the `--entry` if there is one, and attaches the
/// request. Returns null after reporting an error.
std::unique_ptr<Source> loadToCompile(const Request &request,
                                      ArrayRef<std::string> arches);

/// Marks the module with what `--tuning` and `--line-info` ask for. `arches`
/// are the chips that it will be compiled for.
LogicalResult attachRequest(ModuleOp module, const Request &request,
                            ArrayRef<std::string> arches);

} // namespace mlir::raddle

#endif // RADDLE_LIB_TOOLS_DRIVER_COMMANDS_H
