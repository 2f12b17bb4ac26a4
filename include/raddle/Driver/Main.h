// The command-line tools. Each returns its exit status.

#ifndef RADDLE_DRIVER_MAIN_H
#define RADDLE_DRIVER_MAIN_H

namespace mlir::raddle {

int raddleMain(int argc, char **argv);

} // namespace mlir::raddle

#endif // RADDLE_DRIVER_MAIN_H
