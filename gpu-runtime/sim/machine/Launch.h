//===- Launch.h - One grid, spread over the host's cores --------*- C++ -*-===//

#ifndef RADDLE_SIM_MACHINE_LAUNCH_H
#define RADDLE_SIM_MACHINE_LAUNCH_H

#include "machine/GlobalShadow.h"
#include "machine/Usage.h"
#include "support/Error.h"
#include "support/Settings.h"

#include <atomic>
#include <mutex>
#include <set>
#include <thread>

namespace raddle::sim {

struct LaunchShape {
  Dim3 grid = {1, 1, 1};
  Dim3 block = {1, 1, 1};
  Dim3 cluster = {1, 1, 1};
  bool hasExplicitCluster = false;
  uint32_t dynamicSharedBytes = 0;
  /// It may start before the launch before it ends.
  bool mayOverlap = false;
};

/// docs/simulator.md defines these.
struct Counters {
  void add(const Counters &other);

  /// By instruction index.
  std::vector<uint64_t> issued;
  uint64_t longestWarp = 0;
  uint64_t divergentBranches = 0;
  uint64_t globalLoadBytes = 0;
  uint64_t globalStoreBytes = 0;
  uint64_t globalLoadSectors = 0;
  uint64_t globalStoreSectors = 0;
  uint64_t bankConflicts = 0;
  uint64_t localBytes = 0;
  /// Empty unless floors are asked for.
  Usage usage;
};

/// Ends a dry run whose course depends on a value that it has not computed.
struct NeedsValues {};

Dim3 delinearize(uint64_t index, const Dim3 &extent);

/// Leaves the host's core to others, the longer the more `pauses` came before.
void backOff(uint32_t pauses);

class Launch {
public:
  Launch(const Settings &settings, const Kernel &kernel,
         const LaunchShape &shape, std::vector<std::byte> parameters,
         std::shared_ptr<const AddressMap> memory,
         const std::atomic<CUresult> &contextError);

  /// Runs the whole grid. Throws the first fault.
  void run();

  Dim3 clusterId(uint64_t index) const;
  /// How many clusters the chip runs at a time.
  uint64_t residentClusters() const;
  bool isCancelled() const { return faulted || contextError != CUDA_SUCCESS; }
  /// True the first time that this pair of instructions is reported.
  bool isNewWarning(uint32_t first, uint32_t second);

  const Settings &settings;
  const Kernel &kernel;
  const LaunchShape shape;
  std::vector<std::byte> parameters;
  const std::shared_ptr<const AddressMap> memory;
  const uint64_t clusterCount;
  GlobalShadow shadow;
  Counters counters;
  bool notesUsage = false;
  /// A dry run computes only what steers it, and writes no global memory.
  bool isDry = false;
  /// The allocations whose contents earlier dry runs have left uncomputed.
  std::set<uint64_t> stale;
  /// The allocations that the launch before it writes, if the two may overlap.
  std::vector<uint64_t> earlierWrites;

private:
  void work();
  void runClusters();
  void makeRoomForWaitingCluster();
  void addWorker();

  const std::atomic<CUresult> &contextError;
  std::atomic<uint64_t> nextCluster = 0;
  std::atomic<bool> faulted = false;

  std::mutex mutex;
  std::deque<std::thread> workers;
  std::exception_ptr firstFault;
  std::set<std::pair<uint32_t, uint32_t>> warnings;
};

} // namespace raddle::sim

#endif // RADDLE_SIM_MACHINE_LAUNCH_H
