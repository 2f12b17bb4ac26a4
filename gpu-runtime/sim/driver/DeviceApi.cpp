//===- DeviceApi.cpp - Initialization, the device and errors --------------===//

#include "driver/Device.h"

#include <algorithm>
#include <cstdio>
#include <dlfcn.h>

using namespace raddle::sim;

static int attributeOf(const Chip &chip, CUdevice_attribute attribute) {
#define ATTRIBUTE(name, value)                                                 \
  {                                                                            \
    CU_DEVICE_ATTRIBUTE_##name, value                                          \
  }
  const std::map<CUdevice_attribute, uint32_t> attributes = {
      ATTRIBUTE(COMPUTE_CAPABILITY_MAJOR, chip.sm / 10),
      ATTRIBUTE(COMPUTE_CAPABILITY_MINOR, chip.sm % 10),
      ATTRIBUTE(MULTIPROCESSOR_COUNT, chip.multiprocessors),
      ATTRIBUTE(WARP_SIZE, warpSize),
      ATTRIBUTE(MAX_THREADS_PER_BLOCK, maxBlockThreads),
      ATTRIBUTE(MAX_BLOCK_DIM_X, maxBlockDim[0]),
      ATTRIBUTE(MAX_BLOCK_DIM_Y, maxBlockDim[1]),
      ATTRIBUTE(MAX_BLOCK_DIM_Z, maxBlockDim[2]),
      ATTRIBUTE(MAX_GRID_DIM_X, maxGridDim[0]),
      ATTRIBUTE(MAX_GRID_DIM_Y, maxGridDim[1]),
      ATTRIBUTE(MAX_GRID_DIM_Z, maxGridDim[2]),
      ATTRIBUTE(MAX_SHARED_MEMORY_PER_BLOCK, maxStaticSharedBytes),
      ATTRIBUTE(MAX_SHARED_MEMORY_PER_BLOCK_OPTIN, chip.maxSharedBytes()),
      ATTRIBUTE(MAX_SHARED_MEMORY_PER_MULTIPROCESSOR,
                chip.sharedKiBPerMultiprocessor << 10),
      ATTRIBUTE(RESERVED_SHARED_MEMORY_PER_BLOCK, chip.reservedSharedBytes()),
      ATTRIBUTE(TOTAL_CONSTANT_MEMORY, maxConstantBytes),
      ATTRIBUTE(MAX_REGISTERS_PER_BLOCK, registersPerBlock),
      ATTRIBUTE(MAX_REGISTERS_PER_MULTIPROCESSOR, registersPerBlock),
      ATTRIBUTE(MAX_THREADS_PER_MULTIPROCESSOR, chip.threadsPerMultiprocessor),
      ATTRIBUTE(MAX_BLOCKS_PER_MULTIPROCESSOR, chip.blocksPerMultiprocessor),
      ATTRIBUTE(L2_CACHE_SIZE, chip.l2MiB << 20),
      ATTRIBUTE(MAX_PITCH, INT32_MAX),
      ATTRIBUTE(CONCURRENT_KERNELS, 1),
      ATTRIBUTE(ASYNC_ENGINE_COUNT, 1),
      ATTRIBUTE(UNIFIED_ADDRESSING, 1),
      ATTRIBUTE(CAN_MAP_HOST_MEMORY, 1),
      ATTRIBUTE(HOST_REGISTER_SUPPORTED, 1),
      ATTRIBUTE(CAN_USE_HOST_POINTER_FOR_REGISTERED_MEM, 1),
      ATTRIBUTE(MANAGED_MEMORY, 1),
      ATTRIBUTE(MEMORY_POOLS_SUPPORTED, 1),
      ATTRIBUTE(CONCURRENT_MANAGED_ACCESS, 1),
      ATTRIBUTE(CLUSTER_LAUNCH, chip.sm >= 90),
      ATTRIBUTE(TENSOR_MAP_ACCESS_SUPPORTED, chip.sm >= 90),
  };
#undef ATTRIBUTE
  if (attribute <= 0 || attribute >= CU_DEVICE_ATTRIBUTE_MAX)
    throw Error(CUDA_ERROR_INVALID_VALUE,
                concat("there is no attribute ", attribute));
  // Other features are absent, and there are no clock rates to report.
  auto found = attributes.find(attribute);
  return found == attributes.end() ? 0 : found->second;
}

static const char *nameOf(CUresult code) {
  static constexpr std::pair<CUresult, const char *> names[] = {
#include "ErrorNames.inc"
  };
  for (auto [listed, name] : names)
    if (listed == code)
      return name;
  return nullptr;
}

static const char *meaningOf(CUresult code) {
  static constexpr std::pair<CUresult, const char *> meanings[] = {
      {CUDA_SUCCESS, "no error"},
      {CUDA_ERROR_INVALID_VALUE, "an argument is out of range"},
      {CUDA_ERROR_OUT_OF_MEMORY, "out of memory"},
      {CUDA_ERROR_NOT_INITIALIZED, "cuInit has not succeeded"},
      {CUDA_ERROR_DEINITIALIZED, "the driver has shut down"},
      {CUDA_ERROR_INVALID_DEVICE, "no such device"},
      {CUDA_ERROR_INVALID_IMAGE, "the module image is damaged"},
      {CUDA_ERROR_INVALID_CONTEXT, "no live context"},
      {CUDA_ERROR_NO_BINARY_FOR_GPU, "the image has no PTX for this chip"},
      {CUDA_ERROR_INVALID_PTX, "the PTX was refused"},
      {CUDA_ERROR_UNSUPPORTED_PTX_VERSION, "the PTX version is too new"},
      {CUDA_ERROR_INVALID_HANDLE, "the handle is not live"},
      {CUDA_ERROR_NOT_FOUND, "no such name"},
      {CUDA_ERROR_NOT_READY, "the work has not finished"},
      {CUDA_ERROR_ILLEGAL_ADDRESS, "a kernel accessed memory out of bounds"},
      {CUDA_ERROR_MISALIGNED_ADDRESS, "a kernel used a misaligned address"},
      {CUDA_ERROR_ILLEGAL_INSTRUCTION, "a kernel misused an instruction"},
      {CUDA_ERROR_ASSERT, "an assertion failed in a kernel"},
      {CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES,
       "the launch needs more than the chip has"},
      {CUDA_ERROR_LAUNCH_FAILED, "a kernel trapped, raced or deadlocked"}};
  for (auto [listed, meaning] : meanings)
    if (listed == code)
      return meaning;
  return nameOf(code);
}

extern "C" {

CUresult cuInit(unsigned flags) try {
  std::scoped_lock guard(Device::lock());
  requireValid(flags == 0, "flags must be 0");
  if (!Device::instance) {
    Device::instance = new Device(Settings::fromEnvironment());
    std::atexit([] { enter([](Device &device) { device.shutDown(); }); });
  }
  return Device::instance->hasShutDown ? CUDA_ERROR_DEINITIALIZED
                                       : CUDA_SUCCESS;
} catch (...) {
  return reportCurrentException("cuInit");
}

CUresult cuDriverGetVersion(int *version) {
  if (!version)
    return CUDA_ERROR_INVALID_VALUE;
  *version = CUDA_VERSION;
  return CUDA_SUCCESS;
}

CUresult cuGetErrorName(CUresult code, const char **name) {
  if (name)
    *name = nameOf(code);
  return name && *name ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuGetErrorString(CUresult code, const char **meaning) {
  if (meaning)
    *meaning = meaningOf(code);
  return meaning && *meaning ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuGetProcAddress(const char *symbol, void **function, int version,
                          cuuint64_t,
                          CUdriverProcAddressQueryResult *status) try {
  std::string name = &required(symbol, "symbol");
  void *&found = required(function, "pfn") = nullptr;
  Dl_info self{};
  dladdr(reinterpret_cast<void *>(&cuInit), &self);
  void *library = dlopen(self.dli_fname, RTLD_LAZY | RTLD_NOLOAD);
  // These changed their parameters in later versions of CUDA.
  if (name == "cuCtxCreate" && version >= 11040)
    name += version >= 12050 ? "_v4" : "_v3";
  else if (name == "cuCtxSynchronize" && version >= 13000)
    name += "_v2";
  else if (name == "cuStreamGetCaptureInfo" && version >= 12030)
    name += "_v3";
  for (const char *suffix : {"", "_v2"})
    if (library && !found && name.starts_with("cu"))
      found = dlsym(library, (name + suffix).c_str());
  if (library)
    dlclose(library);
  if (status)
    *status = found ? CU_GET_PROC_ADDRESS_SUCCESS
                    : CU_GET_PROC_ADDRESS_SYMBOL_NOT_FOUND;
  return found ? CUDA_SUCCESS : CUDA_ERROR_NOT_FOUND;
} catch (...) {
  return reportCurrentException("cuGetProcAddress");
}

CUresult cuDeviceGetCount(int *count) {
  return enter([&](Device &) { required(count, "count") = 1; });
}

CUresult cuDeviceGet(CUdevice *handle, int ordinal) {
  return enter([&](Device &) {
    requireDevice(ordinal);
    required(handle, "device") = ordinal;
  });
}

CUresult cuDeviceGetName(char *name, int length, CUdevice ordinal) {
  return enter([&](Device &device) {
    requireDevice(ordinal);
    requireValid(name && length > 0, "name has no room");
    std::snprintf(
        name, length, "%s",
        concat("Raddle simulator (", device.settings.chip.name, ")").c_str());
  });
}

CUresult cuDeviceGetUuid(CUuuid *uuid, CUdevice ordinal) {
  return enter([&](Device &) {
    requireDevice(ordinal);
    std::ranges::copy(std::string_view("Raddle simulator"),
                      required(uuid, "uuid").bytes);
  });
}

CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute attribute,
                              CUdevice ordinal) {
  return enter([&](Device &device) {
    requireDevice(ordinal);
    required(value, "pi") = attributeOf(device.settings.chip, attribute);
  });
}

CUresult cuDeviceTotalMem(size_t *bytes, CUdevice ordinal) {
  return enter([&](Device &device) {
    requireDevice(ordinal);
    required(bytes, "bytes") = device.settings.memoryBytes;
  });
}

/// Writes the counters as snprintf would, and returns their whole length.
/// Launches are listed from the first call on.
size_t raddleSimStats(char *buffer, size_t size) {
  std::string json;
  enter([&](Device &device) {
    device.stats.countsLaunches = true;
    json = device.statsAsJson();
  });
  if (buffer && size != 0)
    buffer[json.copy(buffer, size - 1)] = '\0';
  return json.size();
}

/// From here on, launches are listed with their floors. If `maySample`, a large
/// one computes its results only when something reads them.
void raddleSimFloors(int maySample) {
  enter([&](Device &device) {
    device.stats.countsLaunches = device.stats.findsFloors = true;
    if (maySample && !device.deferred)
      device.deferred = std::make_shared<DeferredLaunches>();
  });
}

} // extern "C"
