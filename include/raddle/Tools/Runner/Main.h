#ifndef RADDLE_TOOLS_RUNNER_MAIN_H
#define RADDLE_TOOLS_RUNNER_MAIN_H

namespace mlir::raddle {

/// The `raddle-runner` command. Returns its exit status.
int runnerMain(int argc, char **argv);

} // namespace mlir::raddle

#endif // RADDLE_TOOLS_RUNNER_MAIN_H
