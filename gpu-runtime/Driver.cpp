#include "Driver.h"

#include <dlfcn.h>
#include <libgen.h>
#include <link.h>

#include <array>
#include <climits>
#include <cstdint>
#include <cstdlib>

using namespace raddle_runtime;

std::optional<DeviceChoice>
raddle_runtime::parseDeviceChoice(std::string_view name) {
  if (name == "auto")
    return DeviceChoice::Auto;
  if (name == "gpu")
    return DeviceChoice::Gpu;
  if (name == "sim")
    return DeviceChoice::Simulator;
  return std::nullopt;
}

Status DriverCallBase::describe(CUresult result) const {
  const char *error = nullptr;
  getErrorName(result, &error);
  std::string_view function = name;
  return Status::failure(
      std::string(function.substr(0, function.find('_'))) + " failed with " +
      (error ? std::string(error) : "error " + std::to_string(result)));
}

/// This code is in a program under bin/ or in a library under lib/.
static std::string findSimulator() {
  if (const char *named = std::getenv("RADDLE_SIM"); named && *named)
    return named;
  Dl_info symbol;
  link_map *object = nullptr;
  dladdr1(reinterpret_cast<void *>(&findSimulator), &symbol,
          reinterpret_cast<void **>(&object), RTLD_DL_LINKMAP);
  bool inLibrary = object && *object->l_name;
  std::array<char, PATH_MAX> resolved{};
  if (!realpath(inLibrary ? object->l_name : "/proc/self/exe", resolved.data()))
    return "libraddle_sim.so";
  std::string folder = dirname(resolved.data());
  return (inLibrary ? folder : folder.substr(0, folder.rfind('/')) + "/lib") +
         "/libraddle_sim.so";
}

template <typename Function>
static void lookUp(void *library, const char *name, Function *&function) {
  function = reinterpret_cast<Function *>(dlsym(library, name));
}

Status Driver::open(const std::string &path) {
  void *library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (!library)
    return Status::failure(dlerror());
  decltype(&::cuGetErrorName) getErrorName = nullptr;
  lookUp(library, "cuGetErrorName", getErrorName);
  if (!getErrorName)
    return Status::failure(path + " is not a CUDA driver");
  lookUp(library, "raddleSimStats", simulatorStats);
  lookUp(library, "raddleSimFloors", simulatorFloors);

  const char *missing = nullptr;
#define RADDLE_QUOTE(symbol) #symbol
#define RADDLE_LOOK_UP(call)                                                   \
  (call).name = RADDLE_QUOTE(call);                                            \
  (call).getErrorName = getErrorName;                                          \
  lookUp(library, (call).name, (call).function);                               \
  missing = (call).function ? missing : (call).name;
  RADDLE_LOOK_UP(cuGraphAddDependencies)
  missing = nullptr;
  RADDLE_DRIVER_CALLS(RADDLE_LOOK_UP)
#undef RADDLE_LOOK_UP
#undef RADDLE_QUOTE

  if (missing)
    return Status::failure(
        "the driver is older than version 525 (CUDA 12.0): " + path +
        " lacks " + missing);
  RADDLE_TRY(cuInit(0));
  CUdevice first;
  return cuDeviceGet(&first, 0);
}

Status Driver::load(DeviceChoice choice, std::unique_ptr<Driver> &driver) {
  const char *forced = std::getenv("RADDLE_DEVICE");
  if (choice == DeviceChoice::Auto && forced && *forced) {
    std::optional<DeviceChoice> parsed = parseDeviceChoice(forced);
    if (!parsed)
      return Status::failure("RADDLE_DEVICE is '" + std::string(forced) +
                             "'; expected 'gpu' or 'sim'");
    choice = *parsed;
  }

  driver = std::make_unique<Driver>();
  if (choice != DeviceChoice::Simulator) {
    Status gpu = driver->open("libcuda.so.1");
    if (!gpu.failed())
      return {};
    if (choice == DeviceChoice::Gpu)
      return Status::failure("no GPU is available: " + gpu.getCause());
  }
  Status simulator = driver->open(findSimulator());
  if (simulator.failed())
    return Status::failure("cannot start the simulator: " +
                           simulator.getCause());
  return {};
}

std::string Driver::getSimulatorStats() const {
  std::string json(simulatorStats(nullptr, 0), '\0');
  simulatorStats(json.data(), json.size() + 1);
  return json;
}

std::string Driver::describe(CUdevice device) const {
  if (isSimulator())
    return "the simulator";
  std::array<char, 256> name{};
  if (cuDeviceGetName(name.data(), name.size() - 1, device).failed())
    return "the GPU";
  return "the GPU (" + std::string(name.data()) + ")";
}

Status Driver::loadModule(const void *code, CUmodule &module,
                          std::optional<int> optimizationLevel) const {
  std::array<char, 4096> log{};
  std::array options = {CU_JIT_ERROR_LOG_BUFFER,
                        CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES,
                        CU_JIT_OPTIMIZATION_LEVEL};
  std::array<void *, 3> values = {
      log.data(), reinterpret_cast<void *>(log.size() - 1),
      reinterpret_cast<void *>(intptr_t{optimizationLevel.value_or(0)})};
  Status status = cuModuleLoadDataEx(&module, code, optimizationLevel ? 3 : 2,
                                     options.data(), values.data());
  if (status.failed() && log.front())
    return Status::failure(status.getCause() + ": " + log.data());
  return status;
}

bool Driver::hasShutDown() const {
  CUcontext current = nullptr;
  return cuCtxGetCurrent.getCode(&current) == CUDA_ERROR_DEINITIALIZED;
}

// If the context cannot be entered, the calls inside the scope say so.
ContextScope::ContextScope(const Driver &driver, CUcontext context)
    : driver(driver) {
  CUcontext current = nullptr;
  driver.cuCtxGetCurrent.getCode(&current);
  pushed = current != context &&
           driver.cuCtxPushCurrent.getCode(context) == CUDA_SUCCESS;
}

ContextScope::~ContextScope() {
  CUcontext popped = nullptr;
  if (pushed)
    driver.cuCtxPopCurrent.getCode(&popped);
}
