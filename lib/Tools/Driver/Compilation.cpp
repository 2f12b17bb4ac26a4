#include "raddle/Tools/Driver/Compilation.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "raddle/Core/Support/Process.h"
#include "raddle/Output/PTX/Serialize.h"

using namespace mlir;
using namespace mlir::raddle;
using raddle_runtime::Device;

/// The newest chip whose code the device runs.
static const Chip *findChipOf(const Device &device) {
  const Chip *best = nullptr;
  for (const Chip &chip : getChips()) {
    bool runs = chip.isExclusive() ? chip.capability == device.getCapability()
                                   : chip.capability <= device.getCapability();
    if (runs && (!best || std::pair(chip.capability, chip.name.size()) >
                              std::pair(best->capability, best->name.size())))
      best = &chip;
  }
  return best;
}

std::unique_ptr<Device> raddle::openDevice(raddle_runtime::DeviceChoice choice,
                                           std::string &arch) {
  setActivity("opening the device");
  if (!arch.empty())
    setenv("RADDLE_SIM_ARCH", arch.c_str(), /*replace=*/1);
  std::unique_ptr<Device> device;
  if (raddle_runtime::Status status = Device::open(choice, device);
      status.failed()) {
    (void)reportError(status.getCause());
    return nullptr;
  }
  const char *simulated = std::getenv("RADDLE_SIM_ARCH");
  if (arch.empty() && device->getDriver().isSimulator() && simulated &&
      findChip(simulated))
    arch = simulated;
  if (arch.empty()) {
    const Chip *chip = findChipOf(*device);
    if (!chip) {
      (void)reportError(device->describe() + " is older than " +
                        getChips().front().name);
      return nullptr;
    }
    arch = chip->name;
  }
  return device;
}

void raddle::announceDevice(const Device &device, StringRef arch) {
  messages() << "raddle: running on " << device.describe() << ", as " << arch
             << '\n';
}

void raddle::hideAllButEntry(ModuleOp module, StringRef entry) {
  for (auto function : module.getOps<func::FuncOp>())
    function.setVisibility(function.getName() == entry
                               ? SymbolTable::Visibility::Public
                               : SymbolTable::Visibility::Private);
}

std::unique_ptr<Executable>
raddle::compileForDevice(ModuleOp module, StringRef entry,
                         const CompileOptions &options, Device &device) {
  hideAllButEntry(module, entry);
  ExecutableOptions executable{&device};
  if (failed(runStages(module, kLastKernelStage, options)) ||
      failed(serializeKernels(module, *findChip(options.arch),
                              !device.getDriver().isSimulator(),
                              executable.kernelCode)))
    return nullptr;
  setActivity("generating the host code");
  return Executable::create(module, entry, std::move(executable));
}
