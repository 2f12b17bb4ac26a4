//===- CopyApi.cpp - Copies and fills -------------------------------------===//

#include "driver/Device.h"

#include <algorithm>
#include <cstring>

using namespace raddle::sim;

namespace {

/// One end of a copy.
struct Range {
  std::byte *data;
  /// The driver does not know this host memory, so it must be done with it by
  /// the time that the call returns.
  bool isPageable;
  bool isOnHost;
  std::shared_ptr<void> storage;
  /// The address of its allocation, if it has one.
  uint64_t allocation = 0;
};

/// A pointer argument, and whether it has to be the device's.
struct End {
  uint64_t address;
  bool mustBeOnDevice;
};

/// None makes the call synchronous.
using OnStream = std::optional<CUstream>;

/// A captured copy keeps only the address of pageable memory, and uses it
/// whenever its graph runs.
enum class Timing : uint8_t { Synchronous, Queued, Captured };

} // namespace

static End onDevice(CUdeviceptr pointer) { return {pointer, true}; }
static End onHost(const void *pointer) {
  return {reinterpret_cast<uintptr_t>(pointer), false};
}
static End anywhere(CUdeviceptr pointer) { return {pointer, false}; }

static Range resolve(Device &device, End end, uint64_t bytes,
                     const char *name) {
  const Allocation *found = device.memory().find(end.address);
  if (found && found->holds(end.address, bytes))
    return {found->at(end.address), false, found->isOnHost(), found->storage,
            found->address};
  bool couldBeHost = end.address != 0 && end.address < sharedWindow &&
                     (!found || found->kind == Allocation::Kind::Registered);
  if (end.mustBeOnDevice || !couldBeHost)
    throw Error(CUDA_ERROR_INVALID_VALUE,
                concat("the ", name, " of ", bytes, " bytes, ",
                       Hex{end.address}, ", is ",
                       device.memory().describeNearest(end.address, bytes)));
  return {reinterpret_cast<std::byte *>(end.address), true, true, nullptr};
}

static std::shared_ptr<Stream> streamOf(Device &device, OnStream handle) {
  std::shared_ptr<Stream> stream =
      usableStream(device, handle.value_or(nullptr));
  if (!handle)
    forbidUnderStrictCapture(device);
  return stream;
}

/// Does `work` in the stream's order.
static void submit(Device &device, const std::shared_ptr<Stream> &stream,
                   bool mustFinish, std::function<void()> work) {
  if (isIdle(device, stream))
    return work();
  Marker done = enqueue(device, stream, {{}, std::move(work)});
  if (mustFinish)
    wait(device, done);
}

static void submitCopy(Device &device, End target, End source, size_t bytes,
                       Timing timing, const std::shared_ptr<Stream> &stream) {
  Range to = resolve(device, target, bytes, "destination");
  Range from = resolve(device, source, bytes, "source");
  if (!to.isOnHost)
    (from.isOnHost ? device.stats.hostToDeviceBytes
                   : device.stats.deviceToDeviceBytes) += bytes;
  else if (!from.isOnHost)
    device.stats.deviceToHostBytes += bytes;
  if (timing == Timing::Queued && from.isPageable && !to.isPageable &&
      !isIdle(device, stream)) {
    auto staged =
        std::make_shared<std::vector<std::byte>>(from.data, from.data + bytes);
    from = {staged->data(), false, true, staged};
  }
  submit(device, stream,
         timing == Timing::Synchronous ||
             (timing == Timing::Queued && to.isPageable),
         [=, deferred = device.deferred] {
           if (deferred) {
             deferred->prepareAccess(from.allocation, /*isWrite=*/false);
             deferred->prepareAccess(to.allocation, /*isWrite=*/true);
           }
           std::memmove(to.data, from.data, bytes);
         });
}

static void copy(Device &device, End target, End source, size_t bytes,
                 OnStream handle) {
  std::shared_ptr<Stream> stream = streamOf(device, handle);
  if (bytes == 0)
    return;
  Timing timing = handle ? Timing::Queued : Timing::Synchronous;
  if (stream->capture) {
    timing = Timing::Captured;
    for (End end : {target, source})
      stream->capture->graph->noteHostAddress(end.address);
  }
  perform(device, stream, [=, &device](const auto &on) {
    submitCopy(device, target, source, bytes, timing, on);
  });
}

template <typename T>
static void fill(Device &device, CUdeviceptr pointer, T value, size_t count,
                 OnStream handle) {
  std::shared_ptr<Stream> stream = streamOf(device, handle);
  if (count == 0)
    return;
  requireValid(pointer % sizeof(T) == 0,
               "dstDevice is not aligned to the element's size");
  requireValid(count <= SIZE_MAX / sizeof(T), "N is too large");
  perform(device, stream, [=, &device](const auto &on) {
    Range to =
        resolve(device, onDevice(pointer), count * sizeof(T), "destination");
    device.stats.deviceToDeviceBytes += count * sizeof(T);
    submit(device, on, !handle, [=, deferred = device.deferred] {
      if (deferred)
        deferred->prepareAccess(to.allocation, /*isWrite=*/true);
      std::fill_n(reinterpret_cast<T *>(to.data), count, value);
    });
  });
}

extern "C" {

CUresult cuMemcpy(CUdeviceptr to, CUdeviceptr from, size_t bytes) {
  return enter([&](Device &device) {
    copy(device, anywhere(to), anywhere(from), bytes, {});
  });
}

CUresult cuMemcpyAsync(CUdeviceptr to, CUdeviceptr from, size_t bytes,
                       CUstream stream) {
  return enter([&](Device &device) {
    copy(device, anywhere(to), anywhere(from), bytes, stream);
  });
}

CUresult cuMemcpyHtoD(CUdeviceptr to, const void *from, size_t bytes) {
  return enter([&](Device &device) {
    copy(device, onDevice(to), onHost(from), bytes, {});
  });
}

CUresult cuMemcpyHtoDAsync(CUdeviceptr to, const void *from, size_t bytes,
                           CUstream stream) {
  return enter([&](Device &device) {
    copy(device, onDevice(to), onHost(from), bytes, stream);
  });
}

CUresult cuMemcpyDtoH(void *to, CUdeviceptr from, size_t bytes) {
  return enter([&](Device &device) {
    copy(device, onHost(to), onDevice(from), bytes, {});
  });
}

CUresult cuMemcpyDtoHAsync(void *to, CUdeviceptr from, size_t bytes,
                           CUstream stream) {
  return enter([&](Device &device) {
    copy(device, onHost(to), onDevice(from), bytes, stream);
  });
}

CUresult cuMemcpyDtoD(CUdeviceptr to, CUdeviceptr from, size_t bytes) {
  return enter([&](Device &device) {
    copy(device, onDevice(to), onDevice(from), bytes, {});
  });
}

CUresult cuMemcpyDtoDAsync(CUdeviceptr to, CUdeviceptr from, size_t bytes,
                           CUstream stream) {
  return enter([&](Device &device) {
    copy(device, onDevice(to), onDevice(from), bytes, stream);
  });
}

CUresult cuMemsetD8(CUdeviceptr to, unsigned char value, size_t count) {
  return enter([&](Device &device) { fill(device, to, value, count, {}); });
}

CUresult cuMemsetD16(CUdeviceptr to, unsigned short value, size_t count) {
  return enter([&](Device &device) { fill(device, to, value, count, {}); });
}

CUresult cuMemsetD32(CUdeviceptr to, unsigned value, size_t count) {
  return enter([&](Device &device) { fill(device, to, value, count, {}); });
}

CUresult cuMemsetD8Async(CUdeviceptr to, unsigned char value, size_t count,
                         CUstream stream) {
  return enter([&](Device &device) { fill(device, to, value, count, stream); });
}

CUresult cuMemsetD16Async(CUdeviceptr to, unsigned short value, size_t count,
                          CUstream stream) {
  return enter([&](Device &device) { fill(device, to, value, count, stream); });
}

CUresult cuMemsetD32Async(CUdeviceptr to, unsigned value, size_t count,
                          CUstream stream) {
  return enter([&](Device &device) { fill(device, to, value, count, stream); });
}

} // extern "C"
