// Sends a run of launches that has been seen before as one CUDA graph.
//
// Host code always runs, so nothing here needs to know why sizes repeat. While
// the launches of a run so far begin a known run, they are held back. If the
// run then ends as the known one did, its graph gets the arguments that changed
// and is launched. Otherwise the held launches go out one by one, and the run
// becomes known. A run ends where anything else uses the stream.
//
// Launches of one executable graph wait for each other, so a run is known for
// one stream only.

#ifndef RADDLE_GPU_RUNTIME_REPLAY_H
#define RADDLE_GPU_RUNTIME_REPLAY_H

#include "Driver.h"

#include <array>
#include <cstdint>
#include <list>
#include <map>
#include <unordered_map>
#include <vector>

namespace raddle_runtime {

class Replay {
public:
  /// All of a launch but its arguments.
  struct Launch {
    CUfunction function;
    std::array<unsigned, 3> grid;
    std::array<unsigned, 3> block;
    unsigned sharedBytes;
    bool startsEarly;
    const std::vector<uint32_t> *argumentSizes;

    Status send(const Driver &driver, CUstream stream, void **arguments) const;
    bool operator==(const Launch &) const = default;
  };

  explicit Replay(const Driver &driver) : driver(driver) {}
  Replay(const Replay &) = delete;
  Replay &operator=(const Replay &) = delete;
  ~Replay();

  /// Launches are held back only between these two.
  void begin(CUstream callsStream);
  Status end();
  bool isOn() const { return isActive; }

  Status launch(const Launch &launch, void **arguments);
  /// Ends the run. Call it before any other work goes on the stream.
  Status flush();

  /// A block that a held launch uses cannot go back to the pool yet, but can
  /// serve the next request of its size.
  void noteAllocation(void *address, size_t bytes);
  bool keepsBlock(void *address);
  void *reuseBlock(size_t bytes);

private:
  /// Unlike a handle, it is never reused, and tells per-thread streams apart.
  using StreamId = unsigned long long;

  struct KnownRun {
    StreamId stream;
    std::vector<Launch> launches;
    CUgraph graph = nullptr;
    CUgraphExec executable = nullptr;
    std::vector<CUgraphNode> nodes = {};
    /// What the executable graph holds now.
    std::vector<char> arguments = {};
  };

  bool staysOnKnownRun();
  StreamId getStreamId();
  /// Calls `visit(index, parameters, first byte, bytes)` for each held launch.
  template <typename Visit>
  Status forEachHeld(Visit visit);
  Status addNode(KnownRun &known, size_t index,
                 const CUDA_KERNEL_NODE_PARAMS &parameters);
  Status sendOneByOne();
  Status sendAsGraph(KnownRun &known);
  Status releaseBlocks();
  void destroy(KnownRun &known);

  const Driver &driver;
  CUstream stream = nullptr;
  std::optional<StreamId> streamId;
  bool isActive = false;

  /// The most recently used first.
  std::list<KnownRun> knownRuns;
  std::vector<Launch> run;
  /// The known run that starts with `run`, while all of `run` is held.
  KnownRun *match = nullptr;
  std::vector<char> heldArguments;
  std::vector<void *> pointers;

  std::unordered_map<void *, size_t> blockSizes;
  std::multimap<size_t, void *> keptBlocks;
};

} // namespace raddle_runtime

#endif // RADDLE_GPU_RUNTIME_REPLAY_H
