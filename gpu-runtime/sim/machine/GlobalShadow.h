//===- GlobalShadow.h - What a launch has done to global memory -*- C++ -*-===//
//
// Each 64 bytes that the launch touches get a short list of the accesses that
// a later one could still race with. All host threads share these lists.
//
//===----------------------------------------------------------------------===//

#ifndef RADDLE_SIM_MACHINE_GLOBALSHADOW_H
#define RADDLE_SIM_MACHINE_GLOBALSHADOW_H

#include "machine/AddressMap.h"
#include "machine/RaceChecker.h"

#include <atomic>
#include <memory_resource>
#include <mutex>
#include <unordered_map>

namespace raddle::sim {

/// How far apart two agents are.
enum class Distance : uint8_t { Thread, Warp, Cluster, Grid };

/// An access to some bytes of one granule, by one or more lanes of a warp.
struct Footprint {
  enum class Kind : uint8_t {
    Read,
    Write,
    /// A store of what was already there. It races only with a change.
    Rewrite
  };
  static constexpr uint32_t clusterBits = 23;

  uint32_t laneAt(uint32_t byte) const {
    return (stamp.lane + (byte >> laneShift)) % warpSize;
  }

  /// A bit for each byte.
  uint64_t bytes = 0;
  Stamp stamp;
  Kind kind : 2 = Kind::Read;
  /// Threads this far apart stored the same value, so each may read it back.
  Distance agreement : 2 = Distance::Thread;
  /// Strong, but only for its own block or cluster.
  bool hasNarrowScope : 1 = false;
  /// Other instructions than the stamp's touched some of the bytes.
  bool isMerged : 1 = false;
  /// Each 2^`laneShift` bytes belong to the next lane.
  uint32_t laneShift : 3 = 0;
  uint32_t cluster : clusterBits = 0;
  /// What a strong read of these bytes acquires.
  uint32_t ticket = 0;
};

static_assert(sizeof(Footprint) == 24);

class Granule {
public:
  static constexpr uint32_t shift = 6;
  static constexpr uint32_t bytes = 1 << shift;

  void lock() {
    if (isLocked.exchange(true, std::memory_order_acquire)) [[unlikely]]
      lockSlowly();
  }
  void unlock() { isLocked.store(false, std::memory_order_release); }

  /// Oldest first.
  std::span<Footprint> footprints() { return {list, count}; }
  /// Merges what it can, and drops the footprints that have no bytes left.
  void add(const Footprint &footprint, std::pmr::memory_resource &arena);

  /// Bytes that two clusters have read and none has written. Any write would
  /// race with one of the two, so further reads need no note, and no lock.
  std::atomic<uint64_t> widelyRead = 0;

private:
  void lockSlowly();

  Footprint *list = nullptr;
  uint16_t count = 0;
  uint16_t capacity = 0;
  std::atomic<bool> isLocked = false;
};

class GlobalShadow {
public:
  static constexpr uint32_t pageBytes = 4096;
  using Page = std::array<Granule, pageBytes / Granule::bytes>;

  /// Finds the allocations that the kernel's stores can reach.
  GlobalShadow(const Kernel &kernel, std::span<const std::byte> parameters,
               const AddressMap &memory);

  /// Reads of other memory cannot race, and most reads are of that kind.
  bool mayBeWritten(uint64_t address) const {
    return mayWriteAnywhere.load(std::memory_order_relaxed) ||
           std::ranges::any_of(written, [&](const Allocation *allocation) {
             return address - allocation->address < allocation->bytes;
           });
  }
  std::span<const Allocation *const> getWritten() const { return written; }
  /// A store that the analysis did not foresee ends all trust in it.
  void noteWrite(uint64_t address) {
    if (!mayBeWritten(address))
      mayWriteAnywhere = true;
  }

  /// Memory for one host thread's use, which lasts as long as the launch.
  std::pmr::memory_resource &newArena();
  Page &page(uint64_t number, std::pmr::memory_resource &arena);

  /// Notes that a cluster has released an agent's accesses up to `time`, and
  /// gives a ticket that is greater than any before.
  uint32_t release(uint32_t cluster, uint32_t agent, uint32_t time);
  /// Whether the access was released with at most this ticket.
  bool isReleased(const Footprint &access, uint32_t ticket);

private:
  struct Release {
    uint32_t time;
    uint32_t ticket;
  };

  std::vector<const Allocation *> written;
  std::atomic<bool> mayWriteAnywhere;

  std::mutex mutex;
  std::deque<std::pmr::monotonic_buffer_resource> arenas;
  std::unordered_map<uint64_t, Page *> pages;
  /// By cluster and agent.
  std::unordered_map<uint64_t, std::vector<Release>> releases;
  uint32_t tickets = 0;
};

} // namespace raddle::sim

#endif // RADDLE_SIM_MACHINE_GLOBALSHADOW_H
