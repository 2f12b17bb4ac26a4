#ifndef RADDLE_REGISTRATION_H
#define RADDLE_REGISTRATION_H

#include "mlir/IR/DialectRegistry.h"

namespace mlir::raddle {

/// Registers every dialect and interface that the stages read or write.
void registerDialects(DialectRegistry &registry);

/// Registers Raddle's passes and pipelines for the command line.
void registerPasses();

} // namespace mlir::raddle

#endif // RADDLE_REGISTRATION_H
