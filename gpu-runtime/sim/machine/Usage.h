//===- Usage.h - What a launch asks of the chip, block by block -*- C++ -*-===//

#ifndef RADDLE_SIM_MACHINE_USAGE_H
#define RADDLE_SIM_MACHINE_USAGE_H

#include "machine/AddressMap.h"
#include "machine/Kernel.h"

#include <map>

namespace raddle::sim {

constexpr uint32_t sectorBytes = 32;

/// The sum of a cluster's Work, and the bytes that it takes from L2.
struct ClusterUsage {
  uint64_t index = 0;
  double issue = 0, fma = 0, special = 0, tensor = 0, mma = 0, flops = 0;
  double fetchedBytes = 0;
};

/// The sectors of one allocation that are touched, a bit for each.
struct BufferUsage {
  uint64_t countBytes() const;

  uint64_t size = 0;
  bool isDeviceMemory = false;
  bool isRead = false, isWritten = false;
  std::vector<uint64_t> touched;
  /// What the current cluster has in its L1, and the words of that in use.
  std::vector<uint64_t> cached;
  std::vector<size_t> cachedWords;
};

/// One host thread's part of a launch, or all of them.
class Usage {
public:
  enum class Kind : uint8_t { Store, CachedLoad, UncachedLoad };

  /// Notes `count` sectors from that of `address` on.
  void note(const AddressMap &memory, Kind kind, uint64_t address,
            uint64_t count);
  /// `issued` counts the thread's clusters so far, by instruction.
  void finishCluster(const Kernel &kernel, uint64_t index,
                     const std::vector<uint64_t> &issued);
  void add(const Usage &other);

  std::vector<ClusterUsage> clusters;
  /// By address.
  std::map<uint64_t, BufferUsage> buffers;

private:
  uint64_t fetchedSectors = 0;
  ClusterUsage earlier;
};

} // namespace raddle::sim

#endif // RADDLE_SIM_MACHINE_USAGE_H
