//===- Launch.h - One grid, spread over the host's cores --------*- C++ -*-===//

#ifndef RADDLE_SIM_MACHINE_LAUNCH_H
#define RADDLE_SIM_MACHINE_LAUNCH_H

#include "machine/AddressMap.h"
#include "machine/Kernel.h"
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
};

class Launch {
public:
  Launch(const Settings &settings, const Kernel &kernel,
         const LaunchShape &shape, std::vector<std::byte> parameters,
         std::shared_ptr<const AddressMap> memory,
         const std::atomic<CUresult> &contextError);

  /// Runs the whole grid. Throws the first fault.
  void run();

  /// A cluster calls this while all it does is poll memory. It may be waiting
  /// for a block that hardware would already have started, so one more starts.
  void makeRoomForWaitingCluster();
  bool isCancelled() const { return faulted || contextError != CUDA_SUCCESS; }
  /// True the first time that this pair of instructions is reported.
  bool isNewWarning(uint32_t first, uint32_t second);

  const Settings &settings;
  const Kernel &kernel;
  const LaunchShape shape;
  std::vector<std::byte> parameters;
  const std::shared_ptr<const AddressMap> memory;
  Counters counters;

private:
  void work();
  void addWorker();

  const std::atomic<CUresult> &contextError;
  const uint64_t clusterCount;
  std::atomic<uint64_t> nextCluster = 0;
  std::atomic<bool> faulted = false;

  std::mutex mutex;
  std::deque<std::thread> workers;
  std::exception_ptr firstFault;
  std::set<std::pair<uint32_t, uint32_t>> warnings;
};

} // namespace raddle::sim

#endif // RADDLE_SIM_MACHINE_LAUNCH_H
