// Takes a module through the stages, and on to code that runs.

#ifndef RADDLE_TOOLS_DRIVER_COMPILATION_H
#define RADDLE_TOOLS_DRIVER_COMPILATION_H

#include "raddle/Core/Chips/Chip.h"
#include "raddle/Output/Host/Executable.h"
#include "raddle/Stages/RunStages.h"

namespace mlir::raddle {

/// Opens the device. An empty `arch` becomes the device's own. Returns null
/// after reporting an error.
std::unique_ptr<raddle_runtime::Device>
openDevice(raddle_runtime::DeviceChoice choice, std::string &arch);

/// Says on standard error which device was taken.
void announceDevice(const raddle_runtime::Device &device, StringRef arch);

/// Compiles one function, and consumes the module. Returns null after reporting
/// an error.
std::unique_ptr<Executable> compileForDevice(ModuleOp module, StringRef entry,
                                             const CompileOptions &options,
                                             raddle_runtime::Device &device);

/// Makes `entry` the only public function, so that only what it needs is
/// compiled.
void hideAllButEntry(ModuleOp module, StringRef entry);

} // namespace mlir::raddle

#endif // RADDLE_TOOLS_DRIVER_COMPILATION_H
