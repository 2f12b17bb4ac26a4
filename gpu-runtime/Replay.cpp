#include "Replay.h"

#include <algorithm>
#include <cstring>
#include <utility>

using namespace raddle_runtime;

/// Fewer launches cost no more than a graph does.
constexpr size_t kShortestRun = 3;
/// A longer run goes in pieces, so that the device does not wait for its end.
constexpr size_t kLongestRun = 2048;
constexpr size_t kMostKnownRuns = 128;

Replay::~Replay() {
  for (KnownRun &known : knownRuns)
    destroy(known);
}

/// The driver keeps a graph that still runs until it is done.
void Replay::destroy(KnownRun &known) {
  if (known.executable)
    (void)driver.cuGraphExecDestroy(std::exchange(known.executable, nullptr));
  if (known.graph)
    (void)driver.cuGraphDestroy(std::exchange(known.graph, nullptr));
  known.nodes.clear();
}

void Replay::begin(CUstream callsStream) {
  stream = callsStream;
  streamId.reset();
  isActive = true;
}

Status Replay::end() {
  Status status = flush();
  isActive = false;
  blockSizes.clear();
  return status;
}

/// A call of few launches never needs it. If the stream is bad, so is a launch.
Replay::StreamId Replay::getStreamId() {
  if (!streamId)
    driver.cuStreamGetId.getCode(stream, &streamId.emplace());
  return *streamId;
}

/// For a run that has just grown by one launch.
bool Replay::staysOnKnownRun() {
  size_t last = run.size() - 1;
  if (match && last < match->launches.size() &&
      match->launches[last] == run[last])
    return true;
  if (last != 0 && !match)
    return false;
  auto found = std::ranges::find_if(knownRuns, [&](const KnownRun &known) {
    return known.launches.size() > last &&
           std::equal(run.begin(), run.end(), known.launches.begin()) &&
           known.stream == getStreamId();
  });
  if (found == knownRuns.end())
    return false;
  match = &*found;
  return true;
}

Status Replay::Launch::send(const Driver &driver, CUstream stream,
                            void **arguments) const {
  if (!startsEarly)
    return driver.cuLaunchKernel(function, grid[0], grid[1], grid[2], block[0],
                                 block[1], block[2], sharedBytes, stream,
                                 arguments, nullptr);
  CUlaunchAttribute early{};
  early.id = CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION;
  early.value.programmaticStreamSerializationAllowed = 1;
  CUlaunchConfig config{grid[0],  grid[1],     grid[2], block[0], block[1],
                        block[2], sharedBytes, stream,  &early,   1};
  return driver.cuLaunchKernelEx(&config, function, arguments, nullptr);
}

Status Replay::launch(const Launch &launch, void **arguments) {
  if (run.size() == kLongestRun)
    RADDLE_TRY(flush());
  run.push_back(launch);
  if (staysOnKnownRun()) {
    for (uint32_t size : *launch.argumentSizes) {
      const auto *bytes = static_cast<const char *>(*arguments++);
      heldArguments.insert(heldArguments.end(), bytes, bytes + size);
    }
    return {};
  }
  if (std::exchange(match, nullptr)) {
    run.pop_back();
    Status sent = sendOneByOne();
    run.push_back(launch);
    RADDLE_TRY(releaseBlocks());
    RADDLE_TRY(sent);
  }
  Status status = launch.send(driver, stream, arguments);
  if (status.failed())
    run.pop_back();
  return status;
}

template <typename Visit>
Status Replay::forEachHeld(Visit visit) {
  size_t end = 0;
  for (size_t index = 0; index < run.size(); ++index) {
    const auto &[function, grid, block, sharedBytes, startsEarly, sizes] =
        run[index];
    size_t first = end;
    pointers.clear();
    for (uint32_t size : *sizes)
      pointers.push_back(heldArguments.data() + std::exchange(end, end + size));
    CUDA_KERNEL_NODE_PARAMS parameters{
        function, grid[0],     grid[1],         grid[2], block[0], block[1],
        block[2], sharedBytes, pointers.data(), nullptr, nullptr,  nullptr};
    RADDLE_TRY(visit(index, parameters, first, end - first));
  }
  return {};
}

Status Replay::sendOneByOne() {
  Status status = forEachHeld([&](size_t index, auto &parameters, auto...) {
    return run[index].send(driver, stream, parameters.kernelParams);
  });
  heldArguments.clear();
  return status;
}

Status Replay::addNode(KnownRun &known, size_t index,
                       const CUDA_KERNEL_NODE_PARAMS &parameters) {
  CUgraphNode *node = &known.nodes[index];
  const CUgraphNode *previous = index == 0 ? nullptr : node - 1;
  if (!previous || !run[index].startsEarly ||
      !driver.cuGraphAddDependencies.function)
    return driver.cuGraphAddKernelNode(node, known.graph, previous,
                                       previous ? 1 : 0, &parameters);
  RADDLE_TRY(
      driver.cuGraphAddKernelNode(node, known.graph, nullptr, 0, &parameters));
  CUgraphEdgeData edge{};
  edge.from_port = CU_GRAPH_KERNEL_NODE_PORT_PROGRAMMATIC;
  edge.type = CU_GRAPH_DEPENDENCY_TYPE_PROGRAMMATIC;
  return driver.cuGraphAddDependencies(known.graph, previous, node, &edge, 1);
}

Status Replay::sendAsGraph(KnownRun &known) {
  if (known.executable) {
    RADDLE_TRY(forEachHeld(
        [&](size_t index, auto &parameters, size_t first, size_t bytes) {
          if (std::memcmp(heldArguments.data() + first,
                          known.arguments.data() + first, bytes) == 0)
            return Status();
          return driver.cuGraphExecKernelNodeSetParams(
              known.executable, known.nodes[index], &parameters);
        }));
  } else {
    RADDLE_TRY(driver.cuGraphCreate(&known.graph, 0));
    known.nodes.resize(run.size());
    RADDLE_TRY(forEachHeld([&](size_t index, auto &parameters, auto...) {
      return addNode(known, index, parameters);
    }));
    RADDLE_TRY(
        driver.cuGraphInstantiateWithFlags(&known.executable, known.graph, 0));
  }
  known.arguments.swap(heldArguments);
  return driver.cuGraphLaunch(known.executable, stream);
}

Status Replay::flush() {
  if (run.empty())
    return {};
  auto known = std::ranges::find_if(knownRuns, [&](const KnownRun &other) {
    return other.launches == run && other.stream == getStreamId();
  });
  Status status;
  if (std::exchange(match, nullptr))
    status = known == knownRuns.end() ? sendOneByOne() : sendAsGraph(*known);

  if (known != knownRuns.end()) {
    if (status.failed())
      destroy(*known);
    knownRuns.splice(knownRuns.begin(), knownRuns, known);
  } else if (run.size() >= kShortestRun) {
    knownRuns.push_front({getStreamId(), run});
  }
  if (knownRuns.size() > kMostKnownRuns) {
    destroy(knownRuns.back());
    knownRuns.pop_back();
  }
  run.clear();
  heldArguments.clear();
  Status released = releaseBlocks();
  return status.failed() ? status : released;
}

void Replay::noteAllocation(void *address, size_t bytes) {
  if (isActive && !knownRuns.empty())
    blockSizes[address] = bytes;
}

bool Replay::keepsBlock(void *address) {
  if (match)
    keptBlocks.emplace(blockSizes[address], address);
  else
    blockSizes.erase(address);
  return match;
}

void *Replay::reuseBlock(size_t bytes) {
  auto block = keptBlocks.extract(bytes);
  return block ? block.mapped() : nullptr;
}

Status Replay::releaseBlocks() {
  for (auto [bytes, address] : std::exchange(keptBlocks, {})) {
    blockSizes.erase(address);
    RADDLE_TRY(
        driver.cuMemFreeAsync(reinterpret_cast<CUdeviceptr>(address), stream));
  }
  return {};
}
