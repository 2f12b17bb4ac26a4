// Takes a module through the stages, and on to code that runs.

#ifndef RADDLE_DRIVER_COMPILATION_H
#define RADDLE_DRIVER_COMPILATION_H

#include "raddle/Host/Executable.h"
#include "raddle/Pipelines.h"
#include "raddle/Target/Chip.h"

namespace mlir::raddle {

/// Runs the stages up to and including `last`. A module that has been through
/// all of them, as `--emit nvvm` prints it, is left as it is.
LogicalResult runStages(ModuleOp module, StringRef last,
                        const CompileOptions &options,
                        function_ref<void(StringRef)> afterStage = nullptr);

/// Opens the device. An empty `arch` becomes the device's own. Returns null
/// after reporting an error.
std::unique_ptr<raddle_runtime::Device>
openDevice(raddle_runtime::DeviceChoice choice, std::string &arch);

/// Says on standard error which device was taken.
void announceDevice(const raddle_runtime::Device &device, StringRef arch);

/// Appends the code of each gpu.module, as a cubin if asked, then as PTX.
LogicalResult
serializeKernels(ModuleOp module, const Chip &chip, bool withCubins,
                 std::vector<raddle_runtime::ProgramTables::Module> &code);

/// Compiles one function, and consumes the module. Returns null after reporting
/// an error.
std::unique_ptr<Executable> compileForDevice(ModuleOp module, StringRef entry,
                                             const CompileOptions &options,
                                             raddle_runtime::Device &device);

/// Makes `entry` the only public function, so that only what it needs is
/// compiled.
void hideAllButEntry(ModuleOp module, StringRef entry);

} // namespace mlir::raddle

#endif // RADDLE_DRIVER_COMPILATION_H
