

#ifndef RADDLE_DRIVER_MAIN_H
#define RADDLE_DRIVER_MAIN_H

namespace mlir::raddle {

/// The `raddle` command. Returns its exit status.
int raddleMain(int argc, char **argv);

} // namespace mlir::raddle

#endif // RADDLE_DRIVER_MAIN_H
