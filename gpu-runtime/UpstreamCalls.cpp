// libraddle_runtime.so: the `mgpu*` functions that upstream MLIR's GPU lowering
// calls, on the GPU or the simulator.

#include "SharedState.h"

#include <array>
#include <cstdlib>

using namespace raddle_runtime;

namespace {
/// A ranked memref's descriptor.
struct MemRef {
  char *allocated;
  char *aligned;
  int64_t offset;

  /// The sizes, then the strides, follow in memory.
  const int64_t *getSizes() const { return &offset + 1; }
  char *getFirst(int64_t elementBytes) const {
    return aligned + offset * elementBytes;
  }
};
} // namespace

static CUlaunchConfig configureLaunch(const ContextCall &call,
                                      CUfunction kernel,
                                      std::array<int64_t, 3> grid,
                                      std::array<int64_t, 3> block,
                                      int32_t sharedBytes, CUstream stream) {
  // Static shared memory counts towards the limit too, so any size may need
  // this.
  if (sharedBytes > 0)
    call.check(call->cuFuncSetAttribute(
        kernel, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, sharedBytes));
  return {call.narrow(grid[0], "grid size"),
          call.narrow(grid[1], "grid size"),
          call.narrow(grid[2], "grid size"),
          call.narrow(block[0], "block size"),
          call.narrow(block[1], "block size"),
          call.narrow(block[2], "block size"),
          call.narrow(sharedBytes, "shared memory size"),
          stream,
          nullptr,
          0};
}

static int64_t getElementBytes(const ContextCall &call, int64_t dataType) {
  switch (dataType) {
  case CU_TENSOR_MAP_DATA_TYPE_UINT8:
    return 1;
  case CU_TENSOR_MAP_DATA_TYPE_UINT16:
  case CU_TENSOR_MAP_DATA_TYPE_FLOAT16:
  case CU_TENSOR_MAP_DATA_TYPE_BFLOAT16:
    return 2;
  case CU_TENSOR_MAP_DATA_TYPE_UINT32:
  case CU_TENSOR_MAP_DATA_TYPE_INT32:
  case CU_TENSOR_MAP_DATA_TYPE_FLOAT32:
  case CU_TENSOR_MAP_DATA_TYPE_FLOAT32_FTZ:
  case CU_TENSOR_MAP_DATA_TYPE_TFLOAT32:
  case CU_TENSOR_MAP_DATA_TYPE_TFLOAT32_FTZ:
    return 4;
  case CU_TENSOR_MAP_DATA_TYPE_UINT64:
  case CU_TENSOR_MAP_DATA_TYPE_INT64:
  case CU_TENSOR_MAP_DATA_TYPE_FLOAT64:
    return 8;
  default:
    call.check(Status::failure("data type " + std::to_string(dataType) +
                               " is not a memref's"));
    return 0;
  }
}

#pragma GCC visibility push(default)
extern "C" {

void mgpuSetDefaultDevice(int32_t device) { defaultDevice = device; }

CUmodule mgpuModuleLoad(const void *binary, size_t /*bytes*/) {
  ContextCall call(__func__);
  CUmodule module = nullptr;
  call.check(call->loadModule(binary, module));
  return module;
}

CUmodule mgpuModuleLoadJIT(const void *ptx, int32_t optimizationLevel) {
  ContextCall call(__func__);
  CUmodule module = nullptr;
  call.check(call->loadModule(ptx, module, optimizationLevel));
  return module;
}

void mgpuModuleUnload(CUmodule module) {
  if (hasShutDown())
    return;
  ContextCall call(__func__);
  call.check(call->cuCtxSynchronize());
  call.check(call->cuModuleUnload(module));
}

CUfunction mgpuModuleGetFunction(CUmodule module, const char *name) {
  ContextCall call(__func__);
  CUfunction kernel = nullptr;
  Status status = call->cuModuleGetFunction(&kernel, module, name);
  if (status.failed())
    fail(__func__, "kernel '" + std::string(name) + "': " + status.getCause());
  return kernel;
}

void mgpuLaunchKernel(CUfunction kernel, int64_t gridX, int64_t gridY,
                      int64_t gridZ, int64_t blockX, int64_t blockY,
                      int64_t blockZ, int32_t sharedBytes, CUstream stream,
                      void **arguments, void **extra, size_t /*count*/) {
  ContextCall call(__func__);
  CUlaunchConfig shape =
      configureLaunch(call, kernel, {gridX, gridY, gridZ},
                      {blockX, blockY, blockZ}, sharedBytes, stream);
  call.check(call->cuLaunchKernel(
      kernel, shape.gridDimX, shape.gridDimY, shape.gridDimZ, shape.blockDimX,
      shape.blockDimY, shape.blockDimZ, shape.sharedMemBytes, stream, arguments,
      extra));
}

void mgpuLaunchClusterKernel(CUfunction kernel, int64_t clusterX,
                             int64_t clusterY, int64_t clusterZ, int64_t gridX,
                             int64_t gridY, int64_t gridZ, int64_t blockX,
                             int64_t blockY, int64_t blockZ,
                             int32_t sharedBytes, CUstream stream,
                             void **arguments, void **extra) {
  ContextCall call(__func__);
  CUlaunchAttribute cluster{};
  cluster.id = CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION;
  cluster.value.clusterDim = {call.narrow(clusterX, "cluster size"),
                              call.narrow(clusterY, "cluster size"),
                              call.narrow(clusterZ, "cluster size")};
  CUlaunchConfig shape =
      configureLaunch(call, kernel, {gridX, gridY, gridZ},
                      {blockX, blockY, blockZ}, sharedBytes, stream);
  shape.attrs = &cluster;
  shape.numAttrs = 1;
  call.check(call->cuLaunchKernelEx(&shape, kernel, arguments, extra));
}

CUstream mgpuStreamCreate() {
  ContextCall call(__func__);
  CUstream stream = nullptr;
  call.check(call->cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
  std::scoped_lock lock(getState().mutex);
  getState().streams.insert(stream);
  return stream;
}

void mgpuStreamDestroy(CUstream stream) {
  if (hasShutDown())
    return;
  ContextCall call(__func__);
  std::scoped_lock lock(getState().mutex);
  getState().streams.erase(stream);
  call.check(call->cuStreamDestroy(stream));
}

void mgpuStreamSynchronize(CUstream stream) {
  if (hasShutDown())
    return;
  ContextCall call(__func__);
  call.check(call->cuStreamSynchronize(stream));
}

void mgpuStreamWaitEvent(CUstream stream, CUevent event) {
  ContextCall call(__func__);
  CUstream other = getState().asStream(event);
  if (other) {
    call.check(call->cuEventCreate(&event, CU_EVENT_DISABLE_TIMING));
    call.check(call->cuEventRecord(event, other));
  }
  call.check(call->cuStreamWaitEvent(stream, event, 0));
  if (other)
    call.check(call->cuEventDestroy(event));
}

CUevent mgpuEventCreate() {
  ContextCall call(__func__);
  CUevent event = nullptr;
  call.check(call->cuEventCreate(&event, CU_EVENT_DISABLE_TIMING));
  return event;
}

void mgpuEventDestroy(CUevent event) {
  if (getState().asStream(event) || hasShutDown())
    return;
  ContextCall call(__func__);
  call.check(call->cuEventDestroy(event));
}

void mgpuEventSynchronize(CUevent event) {
  ContextCall call(__func__);
  CUstream stream = getState().asStream(event);
  call.check(stream ? call->cuStreamSynchronize(stream)
                    : call->cuEventSynchronize(event));
}

void mgpuEventRecord(CUevent event, CUstream stream) {
  ContextCall call(__func__);
  call.check(call->cuEventRecord(event, stream));
}

void *mgpuMemAlloc(uint64_t bytes, CUstream /*stream*/, uint8_t hostShared) {
  // Hardware pads every allocation, and upstream's tests of shared buffers lean
  // on that. This much padding leaves most bounds exact for the simulator.
  constexpr uint64_t kSharedGranule = 16;
  if (hostShared)
    return allocateManaged(__func__,
                           std::max(bytes, bytes + (-bytes % kSharedGranule)));
  if (bytes == 0)
    return nullptr;
  ContextCall call(__func__);
  CUdeviceptr pointer = 0;
  call.check(call->cuMemAlloc(&pointer, bytes));
  return reinterpret_cast<void *>(pointer);
}

void mgpuMemFree(void *address, CUstream /*stream*/) {
  if (!address || hasShutDown())
    return;
  release(__func__, address);
}

void mgpuMemcpy(void *destination, const void *source, size_t bytes,
                CUstream stream) {
  if (bytes == 0)
    return;
  ContextCall call(__func__);
  call.check(call->cuMemcpyAsync(toDevice(destination), toDevice(source), bytes,
                                 stream));
}

void mgpuMemset16(void *destination, uint16_t value, size_t count,
                  CUstream stream) {
  if (count == 0)
    return;
  ContextCall call(__func__);
  call.check(
      call->cuMemsetD16Async(toDevice(destination), value, count, stream));
}

void mgpuMemset32(void *destination, uint32_t value, size_t count,
                  CUstream stream) {
  if (count == 0)
    return;
  ContextCall call(__func__);
  call.check(
      call->cuMemsetD32Async(toDevice(destination), value, count, stream));
}

void mgpuMemHostRegister(void *address, uint64_t bytes) {
  if (bytes == 0 || getState().isManaged(address))
    return;
  ContextCall call(__func__);
  call.check(call->cuMemHostRegister(address, bytes, 0));
}

void mgpuMemHostUnregister(void *address) {
  if (getState().isManaged(address) || hasShutDown())
    return;
  ContextCall call(__func__);
  call.check(call->cuMemHostUnregister(address));
}

/// The bytes from a memref's first element to the end of its last.
static int64_t getSpanBytes(int64_t rank, const MemRef *memref,
                            int64_t elementBytes) {
  const int64_t *sizes = memref->getSizes();
  int64_t elements = 1;
  for (int64_t dim = 0; dim < rank; ++dim) {
    if (sizes[dim] == 0)
      return 0;
    elements += (sizes[dim] - 1) * sizes[rank + dim];
  }
  return elements * elementBytes;
}

void mgpuMemHostRegisterMemRef(int64_t rank, const void *descriptor,
                               int64_t elementBytes) {
  auto *memref = static_cast<const MemRef *>(descriptor);
  mgpuMemHostRegister(memref->getFirst(elementBytes),
                      getSpanBytes(rank, memref, elementBytes));
}

void mgpuMemHostUnregisterMemRef(int64_t rank, const void *descriptor,
                                 int64_t elementBytes) {
  auto *memref = static_cast<const MemRef *>(descriptor);
  if (getSpanBytes(rank, memref, elementBytes) != 0)
    mgpuMemHostUnregister(memref->getFirst(elementBytes));
}

void mgpuTensorMapEncodeTiled(
    CUtensorMap *map, CUtensorMapDataType dataType, cuuint32_t rank,
    void *address, const cuuint64_t *sizes, const cuuint64_t *strides,
    const cuuint32_t *box, const cuuint32_t *elementStrides,
    CUtensorMapInterleave interleave, CUtensorMapSwizzle swizzle,
    CUtensorMapL2promotion promotion, CUtensorMapFloatOOBfill fill) {
  ContextCall call(__func__);
  call.check(call->cuTensorMapEncodeTiled(
      map, dataType, rank, address, sizes, strides, box, elementStrides,
      interleave, swizzle, promotion, fill));
}

/// Returns a tensor map in device memory, which lasts as long as the process.
void *mgpuTensorMapEncodeTiledMemref(int64_t rank, const void *descriptor,
                                     int64_t dataType, int64_t interleave,
                                     int64_t swizzle, int64_t promotion,
                                     int64_t fill, const int64_t *boxSizes) {
  constexpr int64_t kMaxRank = 5;
  ContextCall call(__func__);
  if (rank < 1 || rank > kMaxRank)
    fail(__func__, "rank " + std::to_string(rank) + " is not from 1 to 5");
  auto *memref = static_cast<const MemRef *>(descriptor);
  int64_t elementBytes = getElementBytes(call, dataType);

  // A tensor map lists the innermost dimension first, and omits its stride.
  std::array<cuuint64_t, kMaxRank> sizes{};
  std::array<cuuint64_t, kMaxRank + 1> strides{};
  std::array<cuuint32_t, kMaxRank> box{};
  std::array<cuuint32_t, kMaxRank> steps = {1, 1, 1, 1, 1};
  for (int64_t dim = 0; dim < rank; ++dim) {
    sizes[rank - 1 - dim] = memref->getSizes()[dim];
    strides[rank - 1 - dim] = memref->getSizes()[rank + dim] * elementBytes;
    box[rank - 1 - dim] = call.narrow(boxSizes[dim], "box size");
  }
  CUtensorMap map;
  mgpuTensorMapEncodeTiled(&map, static_cast<CUtensorMapDataType>(dataType),
                           rank, memref->getFirst(elementBytes), sizes.data(),
                           &strides[1], box.data(), steps.data(),
                           static_cast<CUtensorMapInterleave>(interleave),
                           static_cast<CUtensorMapSwizzle>(swizzle),
                           static_cast<CUtensorMapL2promotion>(promotion),
                           static_cast<CUtensorMapFloatOOBfill>(fill));

  void *onDevice = mgpuMemAlloc(sizeof map, nullptr, false);
  mgpuMemcpy(onDevice, &map, sizeof map, nullptr);
  mgpuStreamSynchronize(nullptr);
  return onDevice;
}

} // extern "C"
#pragma GCC visibility pop
