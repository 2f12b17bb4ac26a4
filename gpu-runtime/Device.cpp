#include "Device.h"

#include "Capture.h"

#include <algorithm>
#include <cstdlib>
#include <limits>

using namespace raddle_runtime;

static CUdeviceptr toDevice(const void *address) {
  return reinterpret_cast<CUdeviceptr>(address);
}

Status Device::open(DeviceChoice choice, std::unique_ptr<Device> &device) {
  device.reset(new Device);
  RADDLE_TRY(Driver::load(choice, device->driver));
  RADDLE_TRY(device->enterPrimaryContext());
  RADDLE_TRY(device->readProperties());
  RADDLE_TRY(device->keepPoolMemory(1));
  return device->useOwnStream();
}

Status Device::borrow(std::unique_ptr<Driver> driver,
                      std::unique_ptr<Device> &device) {
  device.reset(new Device);
  device->driver = std::move(driver);
  RADDLE_TRY(device->driver->cuCtxGetCurrent(&device->context));
  RADDLE_TRY(device->context ? device->driver->cuCtxGetDevice(&device->handle)
                             : device->enterPrimaryContext());
  return device->readProperties();
}

Status Device::enterPrimaryContext() {
  RADDLE_TRY(driver->cuDeviceGet(&handle, 0));
  RADDLE_TRY(driver->cuDevicePrimaryCtxRetain(&context, handle));
  retainsContext = true;
  return driver->cuCtxSetCurrent(context);
}

Status Device::readProperties() {
  int major = 0;
  int minor = 0;
  RADDLE_TRY(driver->cuDeviceGetAttribute(
      &major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, handle));
  RADDLE_TRY(driver->cuDeviceGetAttribute(
      &minor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, handle));
  capability = 10 * major + minor;
  RADDLE_TRY(driver->cuDeviceGetAttribute(
      &multiprocessors, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, handle));
  return driver->cuDeviceGetAttribute(
      &mostSharedBytes, CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN,
      handle);
}

Device::~Device() {
  if (!context)
    return;
  ContextScope scope(*driver, context);
  RelaxedCapture relaxed(*driver);
  // After a kernel's fault each of these fails, and that has been reported.
  if (ownStream && stream == ownStream)
    (void)synchronize();
  forgetLaunches();
  for (const auto &[kernel, loaded] : builtInKernels)
    (void)driver->cuModuleUnload(loaded.first);
  for (CUevent event : {timerStart, timerStop})
    if (event)
      (void)driver->cuEventDestroy(event);
  if (flushBuffer)
    (void)driver->cuMemFree(flushBuffer);
  if (ownStream)
    (void)driver->cuStreamDestroy(ownStream);
  if (retainsContext)
    (void)driver->cuDevicePrimaryCtxRelease(handle);
}

Status Device::useStream(CUstream callers) {
  stream = callers;
  capture = nullptr;
  CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
  CUgraph graph = nullptr;
  RADDLE_TRY(driver->cuStreamGetCaptureInfo_v2(stream, &status, nullptr, &graph,
                                               nullptr, nullptr));
  if (status == CU_STREAM_CAPTURE_STATUS_INVALIDATED)
    return Status::failure("an earlier error has invalidated the stream's "
                           "capture (CUDA_ERROR_STREAM_CAPTURE_INVALIDATED)");
  if (status == CU_STREAM_CAPTURE_STATUS_ACTIVE)
    capture = graph;
  return {};
}

Status Device::useOwnStream() {
  if (!ownStream)
    RADDLE_TRY(driver->cuStreamCreate(&ownStream, CU_STREAM_NON_BLOCKING));
  return useStream(ownStream);
}

Status Device::keepPoolMemory(size_t divisor) {
  if (std::exchange(hasSetUpPool, true))
    return {};
  CUmemoryPool pool = nullptr;
  cuuint64_t keptBytes = 0;
  size_t totalBytes = 0;
  RADDLE_TRY(driver->cuDeviceGetMemPool(&pool, handle));
  RADDLE_TRY(driver->cuMemPoolGetAttribute(
      pool, CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, &keptBytes));
  if (keptBytes != 0)
    return {};
  RADDLE_TRY(driver->cuDeviceTotalMem(&totalBytes, handle));
  keptBytes = totalBytes / divisor;
  return driver->cuMemPoolSetAttribute(pool, CU_MEMPOOL_ATTR_RELEASE_THRESHOLD,
                                       &keptBytes);
}

Status Device::allocateFromPool(size_t bytes, void *&address) {
  address = replay ? replay->reuseBlock(bytes) : nullptr;
  if (address)
    return {};
  CUdeviceptr pointer = 0;
  auto request = [&] {
    return driver->cuMemAllocAsync.getCode(&pointer, bytes, stream);
  };
  CUresult result = request();
  if (result == CUDA_ERROR_OUT_OF_MEMORY) {
    // Launches that are held back keep freed blocks.
    RADDLE_TRY(flush());
    result = request();
  }
  if (result == CUDA_ERROR_OUT_OF_MEMORY)
    return Status::failure("out of device memory: cannot allocate " +
                           std::to_string(bytes) + " bytes beside the " +
                           std::to_string(counters.heldBytes) +
                           " in use (CUDA_ERROR_OUT_OF_MEMORY)");
  if (result != CUDA_SUCCESS)
    return driver->cuMemAllocAsync.describe(result);
  address = reinterpret_cast<void *>(pointer);
  if (replay)
    replay->noteAllocation(address, bytes);
  return {};
}

Status Device::releaseToPool(void *address) {
  if (replay && replay->keepsBlock(address))
    return {};
  return driver->cuMemFreeAsync(toDevice(address), stream);
}

Status Device::allocate(size_t bytes, void *&address) {
  address = nullptr;
  if (bytes == 0)
    return {};
  RADDLE_TRY(allocator ? allocator->allocate(bytes, address)
                       : allocateFromPool(bytes, address));
  allocationSizes[address] = bytes;
  counters.heldBytes += bytes;
  counters.peakBytes = std::max(counters.peakBytes, counters.heldBytes);
  return {};
}

Status Device::release(void *address) {
  if (!address)
    return {};
  auto allocation = allocationSizes.extract(address);
  if (!allocation)
    return Status::failure("the buffer to free is not allocated");
  counters.heldBytes -= allocation.mapped();
  return allocator ? allocator->release(address) : releaseToPool(address);
}

Status Device::upload(void *destination, const void *source, size_t bytes) {
  if (bytes == 0)
    return {};
  if (capture)
    return uploadByValue(*this, destination, source, bytes);
  counters.hostToDeviceBytes += bytes;
  RADDLE_TRY(flush());
  // The driver stages pageable memory before it returns.
  return driver->cuMemcpyHtoDAsync(toDevice(destination), source, bytes,
                                   stream);
}

Status Device::download(void *destination, const void *source, size_t bytes) {
  if (bytes == 0)
    return {};
  if (capture)
    return Status::failure("the host must wait for the device's data here, "
                           "which it cannot do while the stream is capturing");
  counters.deviceToHostBytes += bytes;
  RADDLE_TRY(flush());
  RADDLE_TRY(
      driver->cuMemcpyDtoHAsync(destination, toDevice(source), bytes, stream));
  return synchronize();
}

Status Device::copy(void *destination, const void *source, size_t bytes) {
  if (bytes == 0 || destination == source)
    return {};
  counters.deviceToDeviceBytes += bytes;
  RADDLE_TRY(flush());
  return driver->cuMemcpyDtoDAsync(toDevice(destination), toDevice(source),
                                   bytes, stream);
}

Status Device::launch(Function &function, const LaunchShape &shape,
                      void **arguments) {
  auto [grid, block, sharedBytes, startsEarly] = shape;
  // The driver takes 32 bits of each, and must not see a wrapped size.
  for (int64_t size :
       {grid[0], grid[1], grid[2], block[0], block[1], block[2], sharedBytes})
    if (size < 0 || size > std::numeric_limits<int32_t>::max())
      return Status::failure("a launch size of " + std::to_string(size) +
                             " is out of the device's range");
  if (sharedBytes > function.allowedSharedBytes) {
    RADDLE_TRY(driver->cuFuncSetAttribute(
        function.handle, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
        sharedBytes));
    function.allowedSharedBytes = sharedBytes;
  }

  auto narrow = [](const std::array<int64_t, 3> &sizes) {
    return std::array{unsigned(sizes[0]), unsigned(sizes[1]),
                      unsigned(sizes[2])};
  };
  Replay::Launch launch{function.handle, narrow(grid),
                        narrow(block),   unsigned(sharedBytes),
                        startsEarly,     &function.argumentSizes};
  if (replay && replay->isOn())
    return replay->launch(launch, arguments);
  if (recording)
    RADDLE_TRY(startTimer());
  RADDLE_TRY(launch.send(*driver, stream, arguments));
  if (!recording)
    return {};
  counters.launches.push_back({function.name, shape});
  return stopTimer(counters.launches.back().microseconds);
}

Status Device::launch(const BuiltInKernel &kernel, const LaunchShape &shape,
                      void **arguments) {
  if (!builtInKernels.contains(&kernel)) {
    CUmodule module = nullptr;
    RADDLE_TRY(driver->loadModule(kernel.ptx, module));
    builtInKernels[&kernel] = {module, {kernel.name}};
  }
  auto &[module, function] = builtInKernels[&kernel];
  if (!function.handle)
    RADDLE_TRY(
        driver->cuModuleGetFunction(&function.handle, module, kernel.name));
  return launch(function, shape, arguments);
}

Status Device::synchronize() {
  RADDLE_TRY(flush());
  return driver->cuStreamSynchronize(stream);
}

void Device::beginCall() {
  static const bool isWanted = [] {
    const char *setting = std::getenv("RADDLE_GRAPHS");
    return !setting || std::string_view(setting) != "0";
  }();
  // A caller that makes a graph of its own must see each launch.
  if (!isWanted || recording || capture)
    return;
  if (!replay)
    replay.emplace(*driver);
  replay->begin(stream);
}

void Device::recordLaunches(bool enabled) {
  recording = enabled && !driver->isSimulator();
  if (enabled && driver->isSimulator())
    (void)driver->getSimulatorStats();
}

Status Device::flushCache() {
  int cacheBytes = 0;
  RADDLE_TRY(driver->cuDeviceGetAttribute(
      &cacheBytes, CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE, handle));
  // Replacement is not strictly by age, so one cache's worth would not do.
  size_t bytes = size_t{4} * cacheBytes;
  if (!flushBuffer)
    RADDLE_TRY(driver->cuMemAlloc(&flushBuffer, bytes));
  return driver->cuMemsetD8Async(flushBuffer, 0, bytes, stream);
}

Status Device::startTimer() {
  for (CUevent *event : {&timerStart, &timerStop})
    if (!*event)
      RADDLE_TRY(driver->cuEventCreate(event, CU_EVENT_DEFAULT));
  return driver->cuEventRecord(timerStart, stream);
}

Status Device::stopTimer(double &microseconds) {
  RADDLE_TRY(driver->cuEventRecord(timerStop, stream));
  RADDLE_TRY(driver->cuEventSynchronize(timerStop));
  float milliseconds = 0;
  RADDLE_TRY(driver->cuEventElapsedTime(&milliseconds, timerStart, timerStop));
  microseconds = 1000.0 * milliseconds;
  return {};
}
