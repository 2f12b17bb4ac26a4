

#ifndef RADDLE_TOOLS_DRIVER_MAIN_H
#define RADDLE_TOOLS_DRIVER_MAIN_H

namespace mlir {
class DialectRegistry;
} // namespace mlir

namespace mlir::raddle {

/// The `raddle` command. Returns its exit status.
int raddleMain(int argc, char **argv);

/// `raddle-opt`, with these dialects and the passes that are registered.
int runOptimizer(int argc, char **argv, DialectRegistry &registry);

} // namespace mlir::raddle

#endif // RADDLE_TOOLS_DRIVER_MAIN_H
