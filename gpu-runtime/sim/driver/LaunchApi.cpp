//===- LaunchApi.cpp - Launches and their limits --------------------------===//

#include "driver/Device.h"

#include <cstring>
#include <ranges>
#include <span>

using namespace raddle::sim;

static std::string toString(const Dim3 &dim) {
  return concat(dim[0], "x", dim[1], "x", dim[2]);
}

static bool fits(const Dim3 &dim, const Dim3 &most) {
  return dim[0] - 1 < most[0] && dim[1] - 1 < most[1] && dim[2] - 1 < most[2];
}

template <typename... Parts>
[[noreturn]] static void refuse(CUresult code, const Function &function,
                                const Parts &...parts) {
  throw Error(code, concat("kernel ", function.name, ": ", parts...));
}

static void checkBlock(const Function &function, const LaunchShape &shape) {
  const ptx::LaunchBounds &bounds = function.kernel.source().bounds;
  std::string block = "the block, " + toString(shape.block) + ", ";
  if (!fits(shape.grid, maxGridDim))
    refuse(CUDA_ERROR_INVALID_VALUE, function, "the grid, ",
           toString(shape.grid), ", is not from 1x1x1 to ",
           toString(maxGridDim));
  if (!fits(shape.block, maxBlockDim) || volume(shape.block) > maxBlockThreads)
    refuse(CUDA_ERROR_INVALID_VALUE, function, block, "is not from 1x1x1 to ",
           toString(maxBlockDim), " with at most ", maxBlockThreads,
           " threads");
  if (bounds.requiredBlock && shape.block != *bounds.requiredBlock)
    refuse(CUDA_ERROR_INVALID_VALUE, function, block, "is not its .reqntid, ",
           toString(*bounds.requiredBlock));
  if (bounds.largestBlock && volume(shape.block) > volume(*bounds.largestBlock))
    refuse(CUDA_ERROR_INVALID_VALUE, function, block, "is above its .maxntid, ",
           toString(*bounds.largestBlock));
  auto most = static_cast<uint32_t>(
      function.attributes.at(CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES));
  if (shape.dynamicSharedBytes > most)
    refuse(CUDA_ERROR_INVALID_VALUE, function, shape.dynamicSharedBytes,
           " bytes of dynamic shared memory are above its limit of ", most,
           "; CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES raises that");
}

/// Also takes the cluster's size from the kernel, where the launch gives none.
static void checkCluster(const Function &function, const Chip &chip,
                         LaunchShape &shape) {
  const ptx::LaunchBounds &bounds = function.kernel.source().bounds;
  auto attribute = [&](CUfunction_attribute name) {
    return static_cast<uint32_t>(function.attributes.at(name));
  };
  Dim3 required = {attribute(CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_WIDTH),
                   attribute(CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_HEIGHT),
                   attribute(CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_DEPTH)};
  if (required != Dim3{}) {
    if (shape.hasExplicitCluster && shape.cluster != required)
      refuse(CUDA_ERROR_INVALID_CLUSTER_SIZE, function, "its cluster must be ",
             toString(required));
    shape.cluster = required;
    shape.hasExplicitCluster = true;
  }
  if (bounds.needsCluster && !shape.hasExplicitCluster)
    refuse(CUDA_ERROR_INVALID_CLUSTER_SIZE, function,
           "it has .explicitcluster, but the launch gives no cluster");
  uint32_t most = attribute(CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED)
                      ? maxClusterBlocks
                      : portableClusterBlocks;
  most = chip.sm < 90
             ? 1
             : std::min(most,
                        bounds.maxClusterRank ? bounds.maxClusterRank : most);
  if (!fits(shape.cluster, {most, most, most}) || volume(shape.cluster) > most)
    refuse(CUDA_ERROR_INVALID_CLUSTER_SIZE, function, "the cluster, ",
           toString(shape.cluster), ", does not have from 1 to ", most,
           " blocks");
  for (size_t axis = 0; axis < shape.grid.size(); ++axis)
    if (shape.grid[axis] % shape.cluster[axis] != 0)
      refuse(CUDA_ERROR_INVALID_CLUSTER_SIZE, function, "the cluster, ",
             toString(shape.cluster), ", does not divide the grid, ",
             toString(shape.grid));
}

static std::vector<std::byte> gatherParameters(const Function &function,
                                               void **pointers, void **extra) {
  const Kernel &kernel = function.kernel;
  std::vector<std::byte> parameters(kernel.parameterBytes);
  requireValid(!pointers || !extra, "both kernelParams and extra are given");
  if (!extra) {
    for (size_t index = 0; const Region &parameter : kernel.parameters) {
      if (!pointers || !pointers[index])
        refuse(CUDA_ERROR_INVALID_VALUE, function,
               "kernelParams has nothing for parameter ", index, ", ",
               parameter.name);
      std::memcpy(parameters.data() + parameter.offset, pointers[index++],
                  parameter.bytes);
    }
    return parameters;
  }
  const std::byte *buffer = nullptr;
  const size_t *bytes = nullptr;
  for (; extra[0] != CU_LAUNCH_PARAM_END; extra += 2) {
    if (extra[0] == CU_LAUNCH_PARAM_BUFFER_POINTER)
      buffer = static_cast<const std::byte *>(extra[1]);
    else if (extra[0] == CU_LAUNCH_PARAM_BUFFER_SIZE)
      bytes = static_cast<const size_t *>(extra[1]);
    else
      refuse(CUDA_ERROR_INVALID_VALUE, function, "extra has an unknown key");
  }
  if (!buffer || !bytes || *bytes < parameters.size())
    refuse(CUDA_ERROR_INVALID_VALUE, function, "extra needs a buffer of ",
           parameters.size(), " bytes");
  std::copy_n(buffer, parameters.size(), parameters.begin());
  return parameters;
}

/// Only ptxas knows the deepest chain of calls, so this takes the least that it
/// can need.
static uint64_t countStackBytes(const Kernel &kernel) {
  uint64_t callee = 0;
  for (const Routine &routine : kernel.routines | std::views::drop(1))
    callee = std::max<uint64_t>(callee, routine.stackBytes);
  return kernel.routines.front().stackBytes + callee;
}

static void submit(Device &device, CUfunction handle, LaunchShape shape,
                   const std::vector<std::byte> &parameters,
                   const std::shared_ptr<Stream> &stream) {
  shape.mayOverlap |= stream->nextMayOverlap;
  auto writes = std::make_shared<std::vector<uint64_t>>();
  auto make = [&device, shape, parameters, writes,
               earlier = shape.mayOverlap ? stream->lastWrites : nullptr,
               context = device.context(),
               function = device.functions.at(handle),
               memory = device.memorySnapshot()] {
    auto launch =
        std::make_unique<Launch>(device.settings, function->kernel, shape,
                                 parameters, memory, context->error);
    if (earlier)
      launch->earlierWrites = *earlier;
    writes->clear();
    for (const Allocation *allocation : launch->shadow.getWritten())
      writes->push_back(allocation->address);
    return launch;
  };
  auto work = [&device, make, deferred = device.deferred,
               isCounted = device.stats.countsLaunches,
               hasFloor = device.stats.findsFloors] {
    std::unique_ptr<Launch> launch = deferred ? deferred->run(make) : make();
    if (!deferred) {
      launch->notesUsage = hasFloor;
      launch->run();
    }
    std::scoped_lock guard(Device::lock());
    if (isCounted)
      device.stats.record(*launch);
  };
  enqueue(device, stream, {{}, std::move(work)});
  stream->lastWrites = writes;
}

Operation raddle::sim::prepareLaunch(Device &device, CUfunction handle,
                                     LaunchShape shape, void **pointers,
                                     void **extra) {
  std::shared_ptr<Context> context = device.context();
  std::shared_ptr<Function> function = device.functions.at(handle);
  checkBlock(*function, shape);
  checkCluster(*function, device.settings.chip, shape);
  if (uint64_t bytes = countStackBytes(function->kernel);
      bytes > context->limits[CU_LIMIT_STACK_SIZE])
    device.resizeStacks(*context, bytes, "kernel " + function->name);
  return [&device, handle, shape,
          parameters = gatherParameters(*function, pointers, extra)](
             const auto &stream) {
    submit(device, handle, shape, parameters, stream);
  };
}

static void launch(Device &device, CUfunction handle, const LaunchShape &shape,
                   CUstream stream, void **pointers, void **extra) {
  perform(device, usableStream(device, stream),
          prepareLaunch(device, handle, shape, pointers, extra));
}

static LaunchShape shapeOf(const CUlaunchConfig &config) {
  LaunchShape shape;
  shape.grid = {config.gridDimX, config.gridDimY, config.gridDimZ};
  shape.block = {config.blockDimX, config.blockDimY, config.blockDimZ};
  shape.dynamicSharedBytes = config.sharedMemBytes;
  requireValid(config.numAttrs == 0 || config.attrs, "config->attrs is null");
  // The other attributes are hints about scheduling and caches.
  for (const CUlaunchAttribute &attribute :
       std::span(config.attrs, config.numAttrs)) {
    if (attribute.id == CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION)
      shape.mayOverlap =
          attribute.value.programmaticStreamSerializationAllowed != 0;
    if (attribute.id != CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION)
      continue;
    shape.cluster = {attribute.value.clusterDim.x, attribute.value.clusterDim.y,
                     attribute.value.clusterDim.z};
    shape.hasExplicitCluster = true;
  }
  return shape;
}

static uint32_t residentBlocks(Device &device, CUfunction handle,
                               uint64_t threads, uint64_t dynamicBytes) {
  return device.settings.residentBlocks(
      threads, device.functions.at(handle)->kernel.staticSharedBytes +
                   std::min<uint64_t>(dynamicBytes, UINT32_MAX));
}

extern "C" {

CUresult cuLaunchKernel(CUfunction function, unsigned gridX, unsigned gridY,
                        unsigned gridZ, unsigned blockX, unsigned blockY,
                        unsigned blockZ, unsigned sharedBytes, CUstream stream,
                        void **parameters, void **extra) {
  return enter([&](Device &device) {
    launch(device, function,
           {.grid = {gridX, gridY, gridZ},
            .block = {blockX, blockY, blockZ},
            .dynamicSharedBytes = sharedBytes},
           stream, parameters, extra);
  });
}

CUresult cuLaunchKernelEx(const CUlaunchConfig *config, CUfunction function,
                          void **parameters, void **extra) {
  return enter([&](Device &device) {
    LaunchShape shape = shapeOf(required(config, "config"));
    launch(device, function, shape, config->hStream, parameters, extra);
  });
}

/// Registers do not limit these answers, since only ptxas knows their number.
CUresult cuOccupancyMaxActiveBlocksPerMultiprocessor(int *blocks,
                                                     CUfunction function,
                                                     int threads,
                                                     size_t sharedBytes) {
  return enter([&](Device &device) {
    requireValid(threads > 0, "blockSize is not positive");
    required(blocks, "numBlocks") =
        residentBlocks(device, function, threads, sharedBytes);
  });
}

CUresult cuOccupancyMaxActiveClusters(int *clusters, CUfunction function,
                                      const CUlaunchConfig *config) {
  return enter([&](Device &device) {
    LaunchShape shape = shapeOf(required(config, "config"));
    checkCluster(*device.functions.at(function), device.settings.chip, shape);
    required(clusters, "numClusters") =
        residentBlocks(device, function, volume(shape.block),
                       shape.dynamicSharedBytes) *
        device.settings.chip.multiprocessors / volume(shape.cluster);
  });
}

} // extern "C"
