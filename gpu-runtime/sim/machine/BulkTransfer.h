//===- BulkTransfer.h - Copies through the async proxy ----------*- C++ -*-===//
//
// Every bulk copy reads its source into a buffer when it is issued, and writes
// shared memory as late as it may. It writes global memory at once, where only
// the race checker knows that it has yet to be waited for.
//
//===----------------------------------------------------------------------===//

#ifndef RADDLE_SIM_MACHINE_BULKTRANSFER_H
#define RADDLE_SIM_MACHINE_BULKTRANSFER_H

#include "machine/Access.h"
#include "machine/TensorMap.h"

namespace raddle::sim {

using Bytes = std::vector<std::byte>;

/// Writes `count` bytes, or reduces them into what is there.
using Combine = std::function<void(std::byte *target, const std::byte *source,
                                   size_t count)>;

/// A buffer in shared memory.
struct SharedTile {
  std::byte *start;
  uint32_t bytes;
  uint32_t swizzleBytes = 0;
};

/// The parts of a buffer that exist in global memory.
struct GlobalTile {
  struct Run {
    std::byte *global;
    uint64_t address;
    uint32_t offset;
    uint32_t bytes;
  };

  /// Both check the runs against their allocation, and count them. In a dry run
  /// they then drop them.
  static GlobalTile ofRange(Warp &warp, uint32_t lane, uint64_t address,
                            uint32_t bytes, bool isStore);
  static GlobalTile ofBox(Warp &warp, uint32_t lane, const TensorMap &map,
                          std::span<const int32_t> corner,
                          std::span<const uint16_t> offsets, bool isStore);

  void readInto(Bytes &buffer) const;
  /// Checks for races with a read that is over at `stamp`.
  void noteRead(Warp &warp, uint32_t lane, Stamp stamp) const;
  /// An empty `reduce` means a plain copy.
  void write(Warp &warp, Stamp stamp, const std::byte *buffer,
             const Combine &reduce = {}) const;

  std::vector<Run> runs;
};

/// The size of a map's box, or 0 if the map is not usable.
uint64_t boxBytes(const TensorMap &map);

/// Reads a tile, on behalf of `stamp`'s agent. The parts that go to `target`,
/// or else all of it, must have been written.
Bytes readShared(Warp &warp, uint32_t lane, const SharedTile &tile, Stamp stamp,
                 const GlobalTile *target = nullptr);

/// Writes a tile once `barrier` is waited for, and reports its bytes there.
/// An empty `reduce` means a plain copy. Gives the stamp of its writes.
Stamp sendToShared(Warp &warp, uint32_t lane, const SharedTile &tile,
                   Bytes data, Mbarrier &barrier, const Combine &reduce = {});

/// Adds a copy to the thread's open bulk group.
void sendToGlobal(Warp &warp, uint32_t lane, const SharedTile &source,
                  const GlobalTile &target, const Combine &reduce);

/// Completes all but each lane's newest `kept` groups, or only their reads.
void waitForBulkGroups(Warp &warp, Mask lanes, uint32_t kept, bool onlyReads);

} // namespace raddle::sim

#endif // RADDLE_SIM_MACHINE_BULKTRANSFER_H
