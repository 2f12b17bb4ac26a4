//===- AsyncCopy.cpp - cp.async -------------------------------------------===//
//
// A copy reads global memory at once, but reaches shared memory only when a
// wait demands it. Until then its destination is marked as in flight.
//
//===----------------------------------------------------------------------===//

#include "isa/MemoryModifiers.h"

namespace raddle::sim {

static void readPart(Warp &warp, uint32_t lane, PendingCopy &copy,
                     uint64_t address, uint32_t size) {
  std::memcpy(
      &copy.data[lane],
      locateRange(warp, lane, {Space::Global, size}, address, copy.bytes),
      size);
  if (warp.cluster.checksRaces)
    warp.cluster.globalRaces.readRange(warp, warp.stamp(lane), address, size);
}

/// Reads each lane's first `sizes` bytes. The rest stay zero.
static void readSources(Warp &warp, PendingCopy &copy, Usage::Kind kind,
                        const Lanes<uint64_t> &addresses,
                        const Lanes<uint32_t> &sizes) {
  Mask whole = 0;
  Mask reading = 0;
  uint32_t total = 0;
  for (uint32_t lane : LanesOf{copy.lanes}) {
    uint32_t size = sizes[lane];
    if (size > copy.bytes)
      warp.fault(CUDA_ERROR_ILLEGAL_INSTRUCTION, lane,
                 concat("the source size, ", size, ", is above the copy's ",
                        copy.bytes, " bytes"));
    if (size == copy.bytes)
      whole |= laneBit(lane);
    else if (size != 0)
      readPart(warp, lane, copy, addresses[lane], size);
    reading |= size != 0 ? laneBit(lane) : 0;
    total += size;
  }
  Access access{
      .space = Space::Global, .bytes = copy.bytes, .isCounted = false};
  Places sources = locate(warp, access, addresses, whole);
  if (sources.mayBeWritten && warp.cluster.checksRaces)
    warp.cluster.globalRaces.read(warp, access, addresses, whole);
  warp.async.hasReadWritable |=
      reading != 0 &&
      warp.cluster.launch.shadow.mayBeWritten(addresses[firstLane(reading)]);
  for (uint32_t lane : LanesOf{warp.cluster.launch.isDry ? 0 : whole}) {
    if (copy.bytes == 16)
      std::memcpy(&copy.data[lane], sources.host[lane], 16);
    else
      std::memcpy(&copy.data[lane], sources.host[lane], copy.bytes);
  }
  countGlobal(warp, false, total, countSectors(addresses, reading));
  noteUsage(warp, kind, addresses, reading);
}

static void decodeCopy(Decoder &decoder) {
  bool bypassesL1 = decoder.expectAny("ca cg") == "cg";
  decoder.require(decoder.space() == Space::Shared &&
                      decoder.space() == Space::Global,
                  "expected .shared.global");
  bool hasPolicy = acceptCacheHints(decoder);
  Address target = decoder.address(Space::Shared);
  Address source = decoder.address(Space::Global);
  uint32_t bytes = decoder.immediate(bypassesL1 ? 16 : 4, 16);
  decoder.require(std::has_single_bit(bytes), "the size must be 4, 8 or 16");
  Operand size = decoder.scope.constant(bytes, false);
  Predicate ignoresSource = {0, allLanes};
  if (decoder.operandsLeft() > (hasPolicy ? 1 : 0)) {
    const ptx::Expr &next = decoder.peek();
    if (next.is(ptx::Expr::Kind::Register) &&
        decoder.scope.routine.source->registers[next.value] == Type::Pred)
      ignoresSource = decoder.predicateSource();
    else
      size = decoder.source(Type::U32);
  }
  if (hasPolicy)
    decoder.source(Type::B64);

  decoder.emitVectorized([=](Warp &warp, Mask lanes) {
    PendingCopy &copy = warp.async.copies.emplace_back();
    ++warp.async.copiesIssued;
    copy.lanes = lanes;
    copy.bytes = bytes;
    copy.instruction = warp.instruction().index;
    copy.groups = warp.async.copyGroups;
    copy.places =
        locate(warp, {Space::Shared, bytes, true}, target(warp), lanes).host;
    Lanes<uint32_t> sizes = warp.read<uint32_t>(size);
    for (uint32_t lane : LanesOf{warp.read(ignoresSource)})
      sizes[lane] = 0;
    readSources(warp, copy,
                bypassesL1 ? Usage::Kind::UncachedLoad
                           : Usage::Kind::CachedLoad,
                source(warp), sizes);
    if (warp.cluster.launch.isDry)
      copy.lanes = 0;
    if (!warp.cluster.checksRaces)
      return;
    for (uint32_t lane : LanesOf{lanes}) {
      Stamp stamp = warp.stamp(lane);
      stamp.time = Stamp::inFlight;
      warp.cluster.races.write(warp, stamp, copy.places[lane], bytes,
                               copy.data[lane].data());
    }
  });
}

static void commit(Warp &warp, Mask lanes) {
  for (uint32_t lane = 0; lane < warpSize; ++lane)
    warp.async.copyGroups[lane] += lanes >> lane & 1;
}

static void dropLanded(Warp &warp) {
  while (!warp.async.copies.empty() && warp.async.copies.front().lanes == 0)
    warp.async.copies.pop_front();
}

/// Lands all but each lane's newest `kept` groups.
static void waitForGroups(Warp &warp, Mask lanes, uint32_t kept) {
  for (PendingCopy &copy : warp.async.copies) {
    Mask due = 0;
    for (uint32_t lane = 0; lane < warpSize; ++lane)
      due |= static_cast<Mask>(warp.async.copyGroups[lane] - copy.groups[lane] >
                               kept)
             << lane;
    due &= lanes & copy.lanes;
    copy.lanes &= ~due;
    for (uint32_t lane : LanesOf{due}) {
      Stamp stamp = warp.stamp(lane);
      stamp.instruction = copy.instruction;
      warp.cluster.land(warp, stamp, copy.places[lane], copy.bytes,
                        copy.data[lane].data());
    }
  }
  warp.clock.join(warp.async.landedElsewhere);
  dropLanded(warp);
}

static void decodeCommit(Decoder &decoder) {
  decoder.emitVectorized([](Warp &warp, Mask lanes) { commit(warp, lanes); });
}

static void decodeWait(Decoder &decoder) {
  bool waitsForAll = decoder.name() == "cp.async.wait_all";
  uint32_t kept = waitsForAll ? 0 : decoder.immediate(0, INT32_MAX);
  decoder.emitVectorized([=](Warp &warp, Mask lanes) {
    if (waitsForAll)
      commit(warp, lanes);
    // Copies that an mbarrier tracks must land through it, or its waiters would
    // not be ordered after them.
    for (auto &[key, barrier] : warp.cluster.mbarriers)
      barrier.landArrivals();
    waitForGroups(warp, lanes, kept);
  });
}

/// Lands what is left of the lane's first `count` copies.
static void landForMbarrier(Warp &warp, uint32_t lane, uint64_t count,
                            Stamp stamp) {
  uint64_t number = warp.async.copiesIssued - warp.async.copies.size();
  for (PendingCopy &copy : warp.async.copies) {
    if (number++ >= count || (copy.lanes & laneBit(lane)) == 0)
      continue;
    copy.lanes &= ~laneBit(lane);
    stamp.instruction = copy.instruction;
    warp.cluster.land(warp, stamp, copy.places[lane], copy.bytes,
                      copy.data[lane].data());
  }
  // The thread may still wait for these copies by their group.
  warp.async.landedElsewhere.advance(stamp.agent, stamp.time);
  dropLanded(warp);
}

static void decodeArrive(Decoder &decoder) {
  bool isExpected = decoder.accept("noinc");
  decoder.type();
  SharedAddress address = SharedAddress::decode(decoder, decoder.space());
  decoder.emit([=](Warp &warp, Mask lanes) {
    for (uint32_t lane : LanesOf{lanes}) {
      Mbarrier &barrier = address.mbarrier(warp, lane);
      barrier.pending += isExpected ? 0 : 1;
      // Whoever sees the copies land may overwrite their source.
      VectorClock reads;
      if (warp.async.hasReadWritable)
        warp.release(reads);
      barrier.defer(warp, true,
                    [&warp, &barrier, lane, reads,
                     issued = warp.async.copiesIssued](Stamp stamp) {
                      landForMbarrier(warp, lane, issued, stamp);
                      // Some may have landed for another barrier that tracks
                      // them.
                      barrier.arriving.join(warp.async.landedElsewhere);
                      barrier.arriving.join(reads);
                      barrier.arrive(warp, lane, 1);
                    });
    }
  });
}

Family asyncCopyFamily() {
  return {"Asynchronous copies",
          {{"cp.async", decodeCopy, {}, 80},
           {"cp.async.commit_group", decodeCommit, {}, 80},
           {"cp.async.wait_group", decodeWait, {}, 80},
           {"cp.async.wait_all", decodeWait, {}, 80},
           {"cp.async.mbarrier.arrive", decodeArrive, "b64", 80}}};
}

} // namespace raddle::sim
