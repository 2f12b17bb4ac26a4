//===- BulkTransfer.cpp - Copies through the async proxy ------------------===//

#include "machine/BulkTransfer.h"

namespace raddle::sim {

constexpr uint32_t lineBytes = RaceChecker::lineBytes;
/// Stores that have finished reading count as unfinished only up to this many,
/// to bound the memory of a kernel that never waits for more than that.
constexpr size_t maxHeldStores = 256;

static uint64_t firstSector(uint64_t address) { return address / sectorBytes; }
static uint64_t endSector(uint64_t address, uint64_t bytes) {
  return firstSector(address + bytes - 1) + 1;
}

static Usage::Kind usageOf(bool isStore) {
  return isStore ? Usage::Kind::Store : Usage::Kind::UncachedLoad;
}

GlobalTile GlobalTile::ofRange(Warp &warp, uint32_t lane, uint64_t address,
                               uint32_t bytes, bool isStore) {
  std::byte *global = locateRange(warp, lane, {Space::Global, bytes, isStore},
                                  address, lineBytes);
  countGlobal(warp, isStore, bytes,
              endSector(address, bytes) - firstSector(address));
  noteUsage(warp, usageOf(isStore), address, bytes);
  if (warp.cluster.launch.isDry)
    return {};
  return {{{global, address, 0, bytes}}};
}

static uint32_t pointsAlong(const TensorMap &map, uint32_t axis) {
  return map.isIm2col ? map.box[axis]
                      : (map.box[axis] + map.steps[axis] - 1) / map.steps[axis];
}

using Position = std::array<int64_t, TensorMap::maxRank>;

/// Moves on to a box's next row. An im2col copy goes on from the lower corner
/// when it passes the upper one, and then into the next image.
static void advance(Position &position, const TensorMap &map,
                    std::span<const int32_t> corner) {
  for (uint32_t axis = 1; axis < map.rank; ++axis) {
    position[axis] += map.steps[axis];
    if (axis + 1 == map.rank ||
        position[axis] < (map.isIm2col ? static_cast<int64_t>(map.sizes[axis]) +
                                             map.upper[axis - 1]
                                       : int64_t{corner[axis]} + map.box[axis]))
      return;
    position[axis] = map.isIm2col ? map.lower[axis - 1] : corner[axis];
  }
}

static void checkWindow(Warp &warp, uint32_t lane, const TensorMap &map,
                        std::span<const int32_t> corner,
                        std::span<const uint16_t> offsets) {
  if (static_cast<bool>(map.isIm2col) == offsets.empty())
    warp.fault(CUDA_ERROR_ILLEGAL_INSTRUCTION, lane,
               map.isIm2col ? "a tiled copy cannot use an im2col map"
                            : "an im2col copy cannot use a tiled map");
  for (size_t axis = 0; axis < offsets.size(); ++axis) {
    if (offsets[axis] >> map.offsetBits() != 0)
      warp.fault(CUDA_ERROR_ILLEGAL_INSTRUCTION, lane,
                 concat("an im2col offset, ", offsets[axis], ", has more than ",
                        map.offsetBits(), " bits"));
    if (int64_t start = corner[axis + 1];
        start < map.lower[axis] ||
        start >= static_cast<int64_t>(map.sizes[axis + 1]) + map.upper[axis])
      warp.fault(CUDA_ERROR_ILLEGAL_INSTRUCTION, lane,
                 concat("an im2col copy starts at ", start,
                        ", which is not between its map's corners"));
  }
}

uint64_t boxBytes(const TensorMap &map) {
  if (!map.isIntact() || map.rank == 0 || map.rank > TensorMap::maxRank ||
      static_cast<size_t>(map.type) >= typeTable.size())
    return 0;
  uint64_t bytes = bytesOf(map.type);
  for (uint32_t axis = 0; axis < map.rank; ++axis) {
    if (map.box[axis] > (map.isIm2col ? 1024 : 256) || map.steps[axis] == 0 ||
        (axis == 0 && map.steps[0] != 1))
      return 0;
    bytes *= pointsAlong(map, axis);
  }
  bool isSwizzleKnown =
      map.swizzleBytes == 0 ||
      (map.swizzleBytes >= 32 && std::has_single_bit(map.swizzleBytes));
  return isSwizzleKnown && map.box[0] * bytesOf(map.type) % lineBytes == 0
             ? bytes
             : 0;
}

GlobalTile GlobalTile::ofBox(Warp &warp, uint32_t lane, const TensorMap &map,
                             std::span<const int32_t> corner,
                             std::span<const uint16_t> offsets, bool isStore) {
  checkWindow(warp, lane, map, corner, offsets);
  const int64_t elementBytes = bytesOf(map.type);
  if (corner[0] * elementBytes % lineBytes != 0)
    warp.fault(CUDA_ERROR_MISALIGNED_ADDRESS, lane,
               concat("misaligned box: its innermost coordinate, ", corner[0],
                      ", is not a multiple of 16 bytes"));
  if (isStore && std::ranges::min(corner) < 0)
    warp.fault(CUDA_ERROR_ILLEGAL_INSTRUCTION, lane,
               "a box that is stored cannot start at a negative coordinate");
  const int64_t first = std::max(corner[0], 0);
  const int64_t end =
      std::min<int64_t>(int64_t{corner[0]} + map.box[0], map.sizes[0]);
  const uint32_t rowBytes = map.box[0] * elementBytes;
  const uint32_t runBytes = std::max<int64_t>(end - first, 0) * elementBytes;

  GlobalTile tile;
  uint64_t sectors = 0;
  uint64_t previousEnd = 0;
  Position base{};
  std::ranges::copy(corner, base.begin());
  for (uint32_t row = 0, rows = boxBytes(map) / rowBytes;
       row < rows && runBytes != 0; ++row, advance(base, map, corner)) {
    uint64_t address = map.address + (first * elementBytes);
    bool isInside = true;
    for (uint32_t axis = 1; axis < map.rank; ++axis) {
      uint64_t position =
          base[axis] + (axis <= offsets.size() ? offsets[axis - 1] : 0);
      isInside &= position < map.sizes[axis];
      address += position * map.strides[axis];
    }
    if (!isInside)
      continue;
    tile.runs.push_back(
        {locateRange(warp, lane, {Space::Global, runBytes, isStore}, address,
                     lineBytes),
         address,
         static_cast<uint32_t>((row * rowBytes) +
                               ((first - corner[0]) * elementBytes)),
         runBytes});
    sectors += endSector(address, runBytes) - firstSector(address) -
               (firstSector(address) + 1 == previousEnd);
    previousEnd = endSector(address, runBytes);
    noteUsage(warp, usageOf(isStore), address, runBytes);
  }
  countGlobal(warp, isStore, tile.runs.size() * runBytes, sectors);
  return warp.cluster.launch.isDry ? GlobalTile() : tile;
}

void GlobalTile::readInto(Bytes &buffer) const {
  for (const Run &run : runs)
    std::memcpy(&buffer[run.offset], run.global, run.bytes);
}

void GlobalTile::noteRead(Warp &warp, uint32_t lane, Stamp stamp) const {
  stamp.lane = lane;
  if (warp.cluster.checksRaces)
    for (const Run &run : runs)
      warp.cluster.globalRaces.readRange(warp, stamp, run.address, run.bytes);
}

void GlobalTile::write(Warp &warp, Stamp stamp, const std::byte *buffer,
                       const Combine &reduce) const {
  stamp.isStrong = static_cast<bool>(reduce);
  for (const Run &run : runs) {
    const std::byte *source = buffer + run.offset;
    if (warp.cluster.checksRaces)
      warp.cluster.globalRaces.writeRange(warp, stamp, run.address, run.bytes,
                                          run.global,
                                          reduce ? nullptr : source);
    if (reduce)
      reduce(run.global, source, run.bytes);
    else if (!warp.cluster.checksRaces)
      std::memcpy(run.global, source, run.bytes);
  }
}

/// Calls `body(place, offset, bytes)` for each line of the tile.
template <typename Body>
static void forEachLine(const Cluster &cluster, const SharedTile &tile,
                        Body body) {
  if (cluster.launch.isDry)
    return;
  uint32_t address = cluster.sharedAddressOf(tile.start);
  for (uint32_t offset = 0; offset < tile.bytes; offset += lineBytes)
    body(tile.start +
             (int64_t{swizzle(address + offset, tile.swizzleBytes)} - address),
         offset, std::min(lineBytes, tile.bytes));
}

/// The rest of a box that crosses the tensor's edge goes nowhere.
static void requireWritten(Warp &warp, uint32_t lane, const SharedTile &tile,
                           const GlobalTile *target) {
  forEachLine(
      warp.cluster, tile, [&](std::byte *place, uint32_t offset, uint32_t) {
        uint32_t bytes = target ? 0 : lineBytes;
        for (size_t index = 0; target && index < target->runs.size(); ++index)
          if (const GlobalTile::Run &run = target->runs[index];
              offset - run.offset < run.bytes)
            bytes = std::min(lineBytes, run.offset + run.bytes - offset);
        if (const std::byte *undefined =
                warp.cluster.races.findUndefined(place, bytes))
          warp.undefined.reportRead(lane, undefined);
      });
}

Bytes readShared(Warp &warp, uint32_t lane, const SharedTile &tile, Stamp stamp,
                 const GlobalTile *target) {
  Bytes data(tile.bytes);
  forEachLine(warp.cluster, tile,
              [&](std::byte *place, uint32_t offset, uint32_t) {
                if (warp.cluster.checksRaces)
                  warp.cluster.races.readAsync(warp, lane, stamp, place);
                std::memcpy(&data[offset], place, lineBytes);
              });
  if (warp.undefined.hasRead()) {
    warp.undefined.forgetRead();
    requireWritten(warp, lane, tile, target);
  }
  return data;
}

Stamp sendToShared(Warp &warp, uint32_t lane, const SharedTile &tile,
                   Bytes data, Mbarrier &barrier, const Combine &reduce) {
  Cluster &cluster = warp.cluster;
  Stamp inFlight = warp.stamp(lane, static_cast<bool>(reduce));
  inFlight.time = Stamp::inFlight;
  if (cluster.checksRaces)
    forEachLine(cluster, tile,
                [&](std::byte *place, uint32_t offset, uint32_t bytes) {
                  cluster.races.write(warp, inFlight, place, bytes,
                                      reduce ? nullptr : &data[offset]);
                });
  Stamp landing = barrier.defer(
      warp, false, [=, &warp, &barrier, data = std::move(data)](Stamp stamp) {
        stamp.isStrong = static_cast<bool>(reduce);
        forEachLine(warp.cluster, tile,
                    [&](std::byte *place, uint32_t offset, uint32_t bytes) {
                      if (reduce)
                        reduce(place, &data[offset], bytes);
                      warp.cluster.land(warp, stamp, place, bytes,
                                        reduce
                                            ? Bytes(place, place + bytes).data()
                                            : &data[offset]);
                    });
        barrier.completeCopy(warp, lane, tile.bytes, stamp.instruction);
      });
  cluster.noteRemoteAccess(warp, tile.start, landing);
  return landing;
}

void sendToGlobal(Warp &warp, uint32_t lane, const SharedTile &source,
                  const GlobalTile &target, const Combine &reduce) {
  AsyncState &async = warp.async;
  if (!async.bulkReader) {
    async.bulkReader = warp.cluster.newAgent();
    async.bulkWriter = warp.cluster.newAgent();
  }
  Stamp stamp = warp.stamp(lane);
  stamp.agent = *async.bulkReader;
  stamp.time = warp.cluster.tickAgent(stamp.agent);
  Bytes data = readShared(warp, lane, source, stamp, &target);
  async.bulkStores.push_back({lane, async.bulkGroups[lane], stamp, true});
  stamp.agent = *async.bulkWriter;
  target.write(warp, stamp, data.data(), reduce);
}

void waitForBulkGroups(Warp &warp, Mask lanes, uint32_t kept, bool onlyReads) {
  AsyncState &async = warp.async;
  for (size_t index = async.bulkStores.size(); index-- != 0;) {
    BulkStore &store = async.bulkStores[index];
    if ((lanes & laneBit(store.lane)) == 0 ||
        async.bulkGroups[store.lane] - store.group <= kept)
      continue;
    store.isReading = false;
    warp.clock.advance(*async.bulkReader, store.stamp.time);
    if (onlyReads && async.bulkStores.size() - index <= maxHeldStores)
      continue;
    warp.clock.advance(*async.bulkWriter, store.stamp.time);
    async.bulkStores.erase(async.bulkStores.begin() +
                           static_cast<ptrdiff_t>(index));
  }
}

} // namespace raddle::sim
