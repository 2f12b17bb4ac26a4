//===- Access.cpp - Checked and counted memory accesses -------------------===//

#include "machine/Access.h"

#include <algorithm>

namespace raddle::sim {

constexpr uint32_t bankBytes = 4;
constexpr uint32_t wavefrontBytes = 128;

namespace {

/// One thread's access, with a generic address already resolved to a space.
class ThreadAccess {
public:
  ThreadAccess(Warp &warp, uint32_t lane, const Access &access,
               uint64_t address)
      : space(access.space), warp(warp), lane(lane), access(access),
        address(address) {
    if (space == Space::Constant)
      this->address = warp.kernel.widenConstant(address);
    if (space != Space::Generic)
      return;
    space = Space::Global;
    for (auto [window, inner] :
         {std::pair(sharedWindow, Space::ClusterShared),
          std::pair(localWindow, Space::Local),
          std::pair(parameterWindow, Space::Parameter)}) {
      if (inWindow(address, window)) {
        space = inner;
        this->address -= window;
      }
    }
  }

  std::byte *locate(uint32_t alignment) const {
    std::byte *place = locateInSpace();
    if (address % alignment != 0)
      fail(CUDA_ERROR_MISALIGNED_ADDRESS, "misaligned",
           concat("the address must be a multiple of ", alignment));
    return place;
  }

  Space space;

private:
  std::byte *locateInSpace() const {
    switch (space) {
    case Space::Shared:
    case Space::ClusterShared:
      return locateShared();
    case Space::Local:
      if (!fits(address, warp.frame().stackEnds[lane]))
        failBounds(concat("the thread has ", warp.frame().stackEnds[lane],
                          " bytes of local memory"));
      return warp.stackOf(lane) + address;
    case Space::Parameter:
      if (access.isStore)
        failBounds("kernel parameters are read-only");
      if (!fits(address, warp.kernel.parameterBytes))
        failBounds(concat("the kernel has ", warp.kernel.parameterBytes,
                          " bytes of parameters"));
      return warp.cluster.launch.parameters.data() + address;
    default:
      return locateGlobal();
    }
  }

  std::byte *locateShared() const {
    Cluster &cluster = warp.cluster;
    uint64_t rank = address >> sharedRankShift;
    uint64_t tagged = address & lowBits(sharedRankShift);
    uint64_t tag = tagged >> sharedOffsetBits;
    uint64_t offset = (address & lowBits(sharedOffsetBits)) - sharedStart;
    Block &block = rank == 0 || rank > cluster.blocks.size()
                       ? warp.block
                       : cluster.blocks[rank - 1];
    bool isRemote = &block != &warp.block;
    if (rank > cluster.blocks.size() || (isRemote && space == Space::Shared) ||
        tag > warp.kernel.sharedTags || !fits(offset, cluster.sharedBytes))
      failBounds(concat(
          "the block's ", cluster.sharedBytes, " bytes of shared memory (",
          cluster.launch.shape.dynamicSharedBytes, " dynamic) span ",
          Hex{sharedStart}, " to ", Hex{sharedStart + cluster.sharedBytes}));
    if (tag != 0)
      checkBuffer(tagged, block.shared + offset);
    if (isRemote && block.liveWarps == 0 && warp.shouldReportHazard(0))
      warp.reportHazard(lane,
                        concat("access to ",
                               cluster.describeShared(block.shared + offset),
                               " after that block has exited"));
    return block.shared + offset;
  }

  void checkBuffer(uint64_t tagged, const std::byte *place) const {
    const std::vector<Region> &buffers = warp.cluster.sharedBuffers;
    if (std::ranges::any_of(buffers,
                            [&](const Region &buffer) {
                              return fits(tagged - buffer.offset, buffer.bytes);
                            }) ||
        !warp.shouldReportHazard(0))
      return;
    auto offsetIn = [&](const Region &buffer) {
      return static_cast<int64_t>(tagged - buffer.offset);
    };
    // Those with another tag are farther than any with the same.
    Region own = std::ranges::min(buffers, {}, [&](const Region &buffer) {
      return std::pair((tagged ^ buffer.offset) >> sharedOffsetBits != 0,
                       std::abs(offsetIn(buffer) - (buffer.bytes / 2)));
    });
    warp.reportHazard(
        lane,
        concat("out-of-bounds shared ", access.isStore ? "store" : "load",
               " of ", access.bytes, " bytes at offset ", offsetIn(own), " of ",
               own.name, ", which has ", own.bytes, " bytes"),
        "it reaches " + warp.cluster.describeShared(place));
  }

  std::byte *locateGlobal() const {
    const AddressMap &memory = *warp.cluster.launch.memory;
    const Allocation *allocation = memory.find(address);
    if (!allocation || !allocation->holds(address, access.bytes))
      failBounds("the address is " +
                 memory.describeNearest(address, access.bytes));
    if (allocation->kind == Allocation::Kind::Constant && access.isStore)
      failBounds(allocation->describe() + " is read-only");
    warp.cluster.lastAllocation[warp.instruction().index] = allocation;
    return allocation->at(address);
  }

  bool fits(uint64_t offset, uint64_t size) const {
    return offset <= size && access.bytes <= size - offset;
  }

  uint64_t withoutTag() const {
    uint64_t tag = (address & lowBits(sharedRankShift)) >> sharedOffsetBits;
    bool isShared = space == Space::Shared || space == Space::ClusterShared;
    return isShared && tag <= warp.kernel.sharedTags
               ? address - (tag << sharedOffsetBits)
               : address;
  }

  [[noreturn]] void failBounds(const std::string &detail) const {
    fail(CUDA_ERROR_ILLEGAL_ADDRESS, "out-of-bounds", detail);
  }

  [[noreturn]] void fail(CUresult code, const char *kind,
                         const std::string &detail) const {
    static constexpr std::array spaces = {"generic",  "global", "constant",
                                          "shared",   "shared", "local",
                                          "parameter"};
    warp.fault(code, lane,
               concat(kind, " ", spaces[static_cast<size_t>(space)],
                      access.isStore ? " store" : " load", " of ", access.bytes,
                      " bytes at address ", Hex{withoutTag()}),
               detail);
  }

  Warp &warp;
  uint32_t lane;
  const Access &access;
  uint64_t address;
};

} // namespace

static void checkEarlyAccess(Warp &warp, uint32_t lane, uint64_t address) {
  const Launch &launch = warp.cluster.launch;
  const Allocation *allocation = launch.memory->find(address);
  if (allocation &&
      std::ranges::count(launch.earlierWrites, allocation->address) != 0 &&
      warp.shouldReportHazard(warp.instruction().index))
    warp.reportHazard(
        lane,
        concat(
            "global-memory race: an access to ", allocation->describe(),
            ", which the launch before writes, without griddepcontrol.wait"));
}

std::byte *locateRange(Warp &warp, uint32_t lane, const Access &access,
                       uint64_t address, uint32_t alignment) {
  if (warp.cluster.isEarly && access.space == Space::Global)
    checkEarlyAccess(warp, lane, address);
  return ThreadAccess(warp, lane, access, address).locate(alignment);
}

//===----------------------------------------------------------------------===//
// Counters
//===----------------------------------------------------------------------===//

void countGlobal(Warp &warp, bool isStore, uint64_t bytes, uint64_t sectors) {
  Counters &counters = warp.cluster.counters;
  (isStore ? counters.globalStoreBytes : counters.globalLoadBytes) += bytes;
  (isStore ? counters.globalStoreSectors : counters.globalLoadSectors) +=
      sectors;
}

uint32_t countSectors(const Lanes<uint64_t> &addresses, Mask lanes) {
  if (lanes == allLanes) {
    uint64_t descents = 0;
    uint64_t steps = 0;
    for (uint32_t lane = 1; lane < warpSize; ++lane) {
      uint64_t step =
          (addresses[lane] / sectorBytes) - (addresses[lane - 1] / sectorBytes);
      descents |= step;
      steps += -step >> 63;
    }
    if (descents >> 63 == 0)
      return steps + 1;
  }
  Lanes<uint64_t> sectors;
  uint32_t count = 0;
  uint64_t highest = 0;
  for (uint32_t lane : LanesOf{lanes}) {
    uint64_t sector = addresses[lane] / sectorBytes;
    bool isNew = sector > highest;
    if (sector < highest) [[unlikely]]
      isNew = std::find(sectors.begin(), sectors.begin() + count, sector) ==
              sectors.begin() + count;
    highest = std::max(highest, sector);
    sectors[count] = sector;
    count += isNew;
  }
  return count;
}

void noteUsage(Warp &warp, Usage::Kind kind, uint64_t address, uint64_t bytes) {
  if (warp.cluster.launch.notesUsage)
    warp.cluster.counters.usage.note(*warp.cluster.launch.memory, kind, address,
                                     ((address + bytes - 1) / sectorBytes) -
                                         (address / sectorBytes) + 1);
}

void noteUsage(Warp &warp, Usage::Kind kind, const Lanes<uint64_t> &addresses,
               Mask lanes) {
  if (!warp.cluster.launch.notesUsage || lanes == 0)
    return;
  // Neighbouring sectors are noted as one run.
  uint64_t first = addresses[firstLane(lanes)];
  uint64_t last = first;
  for (uint32_t lane : LanesOf{lanes}) {
    const uint64_t address = addresses[lane];
    if ((address / sectorBytes) - (last / sectorBytes) > 1) {
      noteUsage(warp, kind, first, last - first + 1);
      first = last = address;
    }
    last = std::max(last, address);
  }
  noteUsage(warp, kind, first, last - first + 1);
}

/// Wide requests are served a half or a quarter of the warp at a time. Each
/// part takes as many wavefronts as its busiest bank has distinct words.
static uint32_t countBankConflicts(const Lanes<std::byte *> &places, Mask lanes,
                                   uint32_t bytes) {
  const uint32_t shift = std::countr_zero(std::max(bytes, bankBytes));
  const uint32_t slots = wavefrontBytes >> shift;
  // The common case: each part covers every bank once.
  uint32_t covered = 0;
  for (uint32_t lane = 0; lanes == allLanes && lane < warpSize; ++lane)
    covered |= laneBit(
        (lane & ~(slots - 1)) |
        (reinterpret_cast<uintptr_t>(places[lane]) >> shift & (slots - 1)));
  if (covered == allLanes)
    return 0;
  uint32_t conflicts = 0;
  for (uint32_t first = 0; first < warpSize; first += slots) {
    const Mask part = lanes & (lowBits(slots) << first);
    Lanes<uintptr_t> unitInSlot;
    uint32_t usedSlots = 0;
    bool collides = false;
    for (uint32_t lane : LanesOf{part}) {
      uintptr_t unit = reinterpret_cast<uintptr_t>(places[lane]) >> shift;
      uint32_t slot = unit & (slots - 1);
      collides |= (usedSlots >> slot & 1) && unitInSlot[slot] != unit;
      usedSlots |= 1U << slot;
      unitInSlot[slot] = unit;
    }
    if (!collides)
      continue;
    Lanes<uintptr_t> distinct;
    Lanes<uint8_t> depth{};
    auto *end = distinct.begin();
    for (uint32_t lane : LanesOf{part}) {
      uintptr_t unit = reinterpret_cast<uintptr_t>(places[lane]) >> shift;
      if (std::find(distinct.begin(), end, unit) == end) {
        *end++ = unit;
        ++depth[unit & (slots - 1)];
      }
    }
    conflicts += std::ranges::max(depth) - 1;
  }
  return conflicts;
}

//===----------------------------------------------------------------------===//
// Whole requests
//===----------------------------------------------------------------------===//

/// The common case: every lane is aligned and inside one range.
static bool locateTogether(const Lanes<uint64_t> &addresses, Mask lanes,
                           uint32_t bytes, uint64_t start, uint64_t size,
                           std::byte *data, Places &places) {
  if (size < bytes)
    return false;
  uint64_t outside = 0;
  uint64_t lowOnes = 0;
  auto visit = [&](uint32_t lane) {
    uint64_t offset = addresses[lane] - start;
    outside |= offset | (size - bytes - offset);
    lowOnes |= addresses[lane];
    places.host[lane] = reinterpret_cast<std::byte *>(
        reinterpret_cast<uintptr_t>(data) + offset);
  };
  if (lanes == allLanes)
    for (uint32_t lane = 0; lane < warpSize; ++lane)
      visit(lane);
  else
    for (uint32_t lane : LanesOf{lanes})
      visit(lane);
  return outside >> 63 == 0 && (lowOnes & (bytes - 1)) == 0;
}

static bool locateInOneBuffer(const Warp &warp,
                              const Lanes<uint64_t> &addresses, Mask lanes,
                              uint32_t bytes, Places &places) {
  if (warp.kernel.sharedTags == 0)
    return locateTogether(addresses, lanes, bytes, sharedStart,
                          warp.cluster.sharedBytes, warp.block.shared, places);
  for (const Region &buffer : warp.cluster.sharedBuffers)
    if (addresses[firstLane(lanes) % warpSize] - buffer.offset < buffer.bytes)
      return locateTogether(
          addresses, lanes, bytes, buffer.offset, buffer.bytes,
          warp.block.shared +
              ((buffer.offset & lowBits(sharedOffsetBits)) - sharedStart),
          places);
  return false;
}

Places locate(Warp &warp, const Access &access,
              const Lanes<uint64_t> &addresses, Mask lanes) {
  Cluster &cluster = warp.cluster;
  const Allocation *last = cluster.lastAllocation[warp.instruction().index];
  const bool isCounted = access.isCounted && !warp.undefined.isSecondRun();
  Places places;
  if (access.space == Space::Shared &&
      locateInOneBuffer(warp, addresses, lanes, access.bytes, places)) {
    places.shared = lanes;
  } else if ((access.space == Space::Global ||
              access.space == Space::Generic) &&
             last &&
             locateTogether(addresses, lanes, access.bytes, last->address,
                            last->bytes, last->data, places)) {
    places.global = lanes;
    places.mayBeWritten = cluster.launch.shadow.mayBeWritten(last->address);
  } else {
    for (uint32_t lane : LanesOf{lanes}) {
      ThreadAccess one(warp, lane, access, addresses[lane]);
      places.host[lane] = one.locate(access.bytes);
      if (one.space == Space::Global)
        places.global |= laneBit(lane);
      else if (one.space == Space::Shared || one.space == Space::ClusterShared)
        places.shared |= laneBit(lane);
      else if (one.space == Space::Local && isCounted)
        cluster.counters.localBytes += access.bytes;
    }
    places.mayBeWritten = places.global != 0;
    for (uint32_t lane : LanesOf{places.shared})
      if (&cluster.ownerOf(places.host[lane]) != &warp.block)
        places.remote |= laneBit(lane);
  }
  for (uint32_t lane : LanesOf{cluster.isEarly ? places.global : 0})
    checkEarlyAccess(warp, lane, addresses[lane]);
  if (places.global && isCounted) {
    countGlobal(warp, access.isStore,
                std::popcount(places.global) * access.bytes,
                countSectors(addresses, places.global));
    noteUsage(warp,
              access.isStore ? Usage::Kind::Store : Usage::Kind::CachedLoad,
              addresses, places.global);
  }
  if (places.shared && isCounted)
    cluster.counters.bankConflicts +=
        countBankConflicts(places.host, places.shared, access.bytes);
  return places;
}

void noteSharedAccess(Warp &warp, const Access &access, const Places &places) {
  if (access.bytes > RaceChecker::lineBytes)
    warp.fault(CUDA_ERROR_INVALID_ADDRESS_SPACE, firstLane(places.shared),
               "only global memory takes accesses of 32 bytes");
  for (uint32_t lane : LanesOf{places.remote})
    warp.cluster.noteRemoteAccess(warp, places.host[lane],
                                  warp.stamp(lane, access.isStrong));
  // A block that polls its own memory sees other blocks' strong writes arrive.
  if (access.isStrong && places.shared != places.remote)
    for (Stamp &remote : warp.block.remoteAccesses)
      if (remote.isStrong)
        remote = {};
}

static void invertUndefined(Warp &warp, const Places &places, uint32_t bytes,
                            std::byte *data) {
  for (uint32_t lane : LanesOf{places.shared})
    for (uint32_t byte = 0; byte < bytes; ++byte)
      data[(lane * bytes) + byte] ^=
          warp.cluster.races.undefinedBits(places.host[lane] + byte);
}

/// Whether a dry run finds what a real one would read.
static bool isCurrent(const Warp &warp, const Places &places,
                      const Lanes<uint64_t> &addresses) {
  const Launch &launch = warp.cluster.launch;
  for (uint32_t lane : LanesOf{places.global})
    if (launch.shadow.mayBeWritten(addresses[lane]) ||
        launch.stale.contains(launch.memory->find(addresses[lane])->address))
      return false;
  return true;
}

void load(Warp &warp, const Access &access, const Lanes<uint64_t> &addresses,
          Mask lanes, std::byte *data) {
  Places places = locate(warp, access, addresses, lanes);
  if (warp.cluster.launch.isDry) {
    if (warp.instruction().dryRole == DryRole::Located)
      return;
    if ((places.global != lanes && access.space != Space::Parameter) ||
        !isCurrent(warp, places, addresses))
      throw NeedsValues();
  }
  withConstantSize(access.bytes, [&](auto bytes) {
    for (uint32_t lane : LanesOf{lanes})
      std::memcpy(data + (lane * bytes), places.host[lane], bytes);
  });
  if (!warp.cluster.checksRaces)
    return;
  if (warp.undefined.hasAnyOnStack()) [[unlikely]]
    for (uint32_t lane : LanesOf{lanes & ~places.shared & ~places.global})
      warp.undefined.readStack(places.host[lane], access.bytes,
                               data + (lane * access.bytes));
  if (warp.undefined.isSecondRun()) [[unlikely]]
    return invertUndefined(warp, places, access.bytes, data);
  if (places.shared) {
    noteSharedAccess(warp, access, places);
    warp.cluster.races.read(warp, places.shared, places.host, access.bytes,
                            access.isStrong);
  }
  if (places.mayBeWritten)
    warp.cluster.globalRaces.read(warp, access, addresses, places.global);
}

/// A structure is copied with its padding. That follows a field in the same
/// register, or fills later registers in all lanes alike. `undefined` has a bit
/// for each of a lane's bytes.
static bool mayBePadding(const Access &access, const Lanes<uint32_t> &undefined,
                         Mask lanes) {
  uint32_t starts = 0;
  for (uint32_t byte = 0; byte < access.bytes; byte += access.elementBytes)
    starts |= 1U << byte;
  const uint32_t first = undefined[firstLane(lanes)] & starts;
  for (uint32_t lane : LanesOf{lanes})
    if ((undefined[lane] & starts) != first)
      return false;
  return (first & 1) == 0;
}

/// Shared and local memory can hold a value that is not defined.
static void compareWithFirstRun(Warp &warp, const Access &access,
                                const Places &places, Mask lanes,
                                const std::byte *data) {
  Lanes<uint32_t> undefined{};
  Mask leaking = 0;
  bool isCopy = access.elementBytes != 0;
  for (uint32_t lane : LanesOf{lanes}) {
    for (uint32_t byte = 0; byte < access.bytes; ++byte) {
      const std::byte *place = places.host[lane] + byte;
      const std::byte bits = *place ^ data[(lane * access.bytes) + byte];
      if (bits == std::byte{})
        continue;
      if (places.shared & laneBit(lane)) {
        warp.cluster.races.markUndefined(place, bits);
        continue;
      }
      if (!(places.global & laneBit(lane))) {
        warp.undefined.markOnStack(place, bits);
        continue;
      }
      undefined[lane] |= 1U << byte;
      leaking |= laneBit(lane);
      isCopy &= *place == warp.cluster.freshSharedByte();
    }
  }
  if (leaking != 0 && !(isCopy && mayBePadding(access, undefined, lanes)))
    warp.undefined.reportStore(firstLane(leaking));
}

void store(Warp &warp, const Access &access, const Lanes<uint64_t> &addresses,
           Mask lanes, const std::byte *data) {
  Places places = locate(warp, access, addresses, lanes);
  if (warp.cluster.launch.isDry)
    return;
  if (warp.undefined.isSecondRun()) [[unlikely]]
    return compareWithFirstRun(warp, access, places, lanes, data);
  if (warp.undefined.hasAnyOnStack()) [[unlikely]]
    for (uint32_t lane : LanesOf{lanes})
      warp.undefined.overwriteStack(places.host[lane], access.bytes);
  const Mask checked = warp.cluster.checksRaces ? places.shared : 0;
  if (checked)
    noteSharedAccess(warp, access, places);
  if (places.global && warp.cluster.checksRaces) {
    warp.cluster.globalRaces.write(warp, access, addresses, places.global,
                                   places.host, data);
    lanes &= ~places.global;
  }
  withConstantSize(access.bytes, [&](auto bytes) {
    for (uint32_t lane : LanesOf{lanes}) {
      const std::byte *value = data + (lane * bytes);
      if (checked & laneBit(lane))
        warp.cluster.races.write(warp, warp.stamp(lane, access.isStrong),
                                 places.host[lane], bytes, value);
      std::memcpy(places.host[lane], value, bytes);
    }
  });
}

} // namespace raddle::sim
