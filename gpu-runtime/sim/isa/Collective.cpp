//===- Collective.cpp - Shuffles, votes and warp-wide reductions ----------===//
//
// The members of a collective may arrive at different times, and even at
// different instructions. Each leaves its operands in the warp's `Exchange`;
// the last to arrive computes everyone's results and wakes the others.
//
//===----------------------------------------------------------------------===//

#include "isa/MemoryModifiers.h"

namespace raddle::sim {

namespace {

/// Any of these may be absent.
struct CollectiveOperands {
  std::optional<Operand> value;
  std::optional<Predicate> condition;
  std::optional<Operand> result;
  std::optional<Predicate> flag;
};

} // namespace

static void setFlag(Exchange &exchange, uint32_t lane, bool value) {
  exchange.flags = (exchange.flags & ~laneBit(lane)) | static_cast<Mask>(value)
                                                           << lane;
}

static void deposit(Warp &warp, const CollectiveOperands &operands,
                    Operand members, Mask lanes) {
  Exchange &exchange = warp.exchange;
  if (lanes == allLanes && operands.value) {
    exchange.values = warp.readBits(*operands.value);
    exchange.members = warp.read<Mask>(members);
  } else {
    Mask holds = operands.condition ? warp.read(*operands.condition) : 0;
    for (uint32_t lane : LanesOf{lanes}) {
      exchange.values[lane] = operands.value
                                  ? warp.readLane(*operands.value, lane)
                                  : holds >> lane & 1;
      exchange.members[lane] = warp.readLane<Mask>(members, lane);
    }
  }
  Mask selves = 0;
  for (uint32_t lane = 0; lane < warpSize; ++lane)
    selves |= exchange.members[lane] & laneBit(lane);
  if (Mask strangers = lanes & ~selves) {
    if (warp.shouldReportHazard(0))
      warp.reportHazard(firstLane(strangers),
                        concat("the thread is not in its member mask ",
                               Hex{exchange.members[firstLane(strangers)]}));
    // Hardware ignores the mask among threads that arrive together.
    for (uint32_t lane : LanesOf{lanes})
      exchange.members[lane] |= lanes;
  }
  exchange.arrived |= lanes;
}

/// Takes the member mask. `compute(exchange, lane, members)` sets one lane's
/// result and flag, where `members` leaves out the threads that have exited.
template <typename Compute>
static void emitCollective(Decoder &decoder, CollectiveOperands operands,
                           const Compute &compute) {
  Operand members = decoder.source(Type::B32);
  Action deliver = Action::vectorized([=](Warp &warp, Mask lanes) {
    if (operands.result)
      warp.write(*operands.result, warp.exchange.results, lanes);
    if (operands.flag)
      warp.write(*operands.flag, warp.exchange.flags, lanes);
  });
  decoder.emitVectorized([=](Warp &warp, Mask lanes) {
    Exchange &exchange = warp.exchange;
    deposit(warp, operands, members, lanes);
    Mask ready = exchange.arrived;
    if (Mask absent = warp.liveLanes & ~exchange.arrived)
      for (uint32_t lane : LanesOf{exchange.arrived})
        ready &= exchange.members[lane] & absent ? ~laneBit(lane) : allLanes;
    for (uint32_t lane : LanesOf{ready})
      compute(exchange, lane, exchange.members[lane] & warp.liveLanes);
    exchange.arrived &= ~ready;
    if (ready != 0)
      warp.syncLanes(ready);
    if (ready & ~lanes)
      warp.wake(Wait::MemberLanes, 0, ready);
    deliver(warp, lanes & ready);
    if (lanes & ~ready)
      warp.suspend(lanes & ~ready, Wait::MemberLanes, 0, &deliver);
  });
}

/// Marks a shuffle source as the lane itself, because the real one is out of
/// range.
constexpr uint32_t outOfRange = warpSize;

static void emitShuffleSources(Decoder &decoder, std::string_view mode) {
  Operand distance = decoder.source(Type::B32);
  Operand bounds = decoder.source(Type::B32);
  auto emit = [&](auto sourceOf, bool goesUp) {
    decoder.emitVectorized([=](Warp &warp, Mask lanes) {
      Lanes<uint32_t> sources;
      for (int32_t lane = 0; lane < int32_t{warpSize}; ++lane) {
        auto packed = warp.readLane<int32_t>(bounds, lane);
        int32_t segment = packed >> 8 & 31;
        int32_t limit = (lane & segment) | (packed & 31 & ~segment);
        int32_t source = sourceOf(
            lane, warp.readLane<int32_t>(distance, lane) & 31, segment);
        bool isInRange = (goesUp ? limit - source : source - limit) <= 0;
        sources[lane] = isInRange ? source : lane | outOfRange;
      }
      for (uint32_t waiting : LanesOf{~lanes})
        sources[waiting] = warp.exchange.sources[waiting];
      warp.exchange.sources = sources;
    });
  };
  if (mode == "bfly")
    emit([](int lane, int step, int) { return lane ^ step; }, false);
  else if (mode == "idx")
    emit([](int lane, int step,
            int segment) { return (lane & segment) | (step & ~segment); },
         false);
  else
    emit([sign = mode == "up" ? -1 : 1](int lane, int step,
                                        int) { return lane + (sign * step); },
         mode == "up");
}

static void decodeShuffle(Decoder &decoder) {
  Type type = decoder.type();
  CollectiveOperands operands;
  auto [result, flag] = decoder.takePair();
  operands.result = decoder.result(result, type);
  operands.flag = decoder.predicateResult(flag);
  operands.value = decoder.source(type);
  emitShuffleSources(decoder, decoder.expectAny("up down bfly idx"));
  emitCollective(
      decoder, operands, [](Exchange &exchange, uint32_t lane, Mask members) {
        uint32_t source = exchange.sources[lane] % warpSize;
        // What a lane outside the mask holds is unspecified, so it reads as
        // poison.
        exchange.results[lane] =
            members & laneBit(source) ? exchange.values[source] : UINT32_MAX;
        setFlag(exchange, lane, exchange.sources[lane] < outOfRange);
      });
}

static Mask lanesHolding(const Exchange &exchange, uint64_t value,
                         Mask members) {
  Mask holding = 0;
  for (uint32_t lane = 0; lane < warpSize; ++lane)
    holding |= static_cast<Mask>(exchange.values[lane] == value) << lane;
  return holding & members;
}

static void decodeVote(Decoder &decoder) {
  std::string_view mode = decoder.expectAny("all any uni ballot");
  CollectiveOperands operands;
  if (mode == "ballot") {
    operands.result = decoder.result(decoder.type("b32"));
  } else {
    decoder.type("pred");
    operands.flag = decoder.predicateResult();
  }
  operands.condition = decoder.predicateSource();
  emitCollective(decoder, operands,
                 [isAny = mode == "any", isUniform = mode == "uni"](
                     Exchange &exchange, uint32_t lane, Mask members) {
                   Mask ballot = exchange.results[lane] =
                       lanesHolding(exchange, 1, members);
                   setFlag(exchange, lane,
                           isAny ? ballot != 0
                                 : ballot == members ||
                                       (isUniform && ballot == 0));
                 });
}

static void decodeMatch(Decoder &decoder) {
  decoder.expectAny("sync");
  bool needsAll = decoder.expectAny("any all") == "all";
  CollectiveOperands operands;
  auto [result, flag] = decoder.takePair();
  operands.result = decoder.result(result, Type::B32);
  operands.flag = decoder.predicateResult(flag);
  operands.value = decoder.source(decoder.type());
  emitCollective(
      decoder, operands, [=](Exchange &exchange, uint32_t lane, Mask members) {
        Mask same = lanesHolding(exchange, exchange.values[lane], members);
        exchange.results[lane] = needsAll && same != members ? 0 : same;
        setFlag(exchange, lane, same == members);
      });
}

static void decodeReduce(Decoder &decoder) {
  Type type = decoder.type();
  ScalarFunction combine = decodeAtomicOperation(
      decoder, decoder.expectAny("add min max and or xor"), type);
  CollectiveOperands operands;
  operands.result = decoder.result(type);
  operands.value = decoder.source(type);
  emitCollective(
      decoder, operands, [=](Exchange &exchange, uint32_t lane, Mask members) {
        uint32_t first = firstLane(members);
        if (first < lane && exchange.members[first] == exchange.members[lane]) {
          exchange.results[lane] = exchange.results[first];
          return;
        }
        uint32_t total = exchange.values[first];
        for (uint32_t other : LanesOf{members & ~laneBit(first)})
          total = combine({total, exchange.values[other]});
        exchange.results[lane] = total;
      });
}

static void decodeElect(Decoder &decoder) {
  CollectiveOperands operands;
  auto [result, flag] = decoder.takePair();
  operands.result = decoder.result(result, Type::B32);
  operands.flag = decoder.predicateResult(flag);
  emitCollective(decoder, operands,
                 [](Exchange &exchange, uint32_t lane, Mask members) {
                   exchange.results[lane] = firstLane(members);
                   setFlag(exchange, lane, lane == firstLane(members));
                 });
}

static void decodeWarpBarrier(Decoder &decoder) {
  emitCollective(decoder, {}, [](Exchange &, uint32_t, Mask) {});
}

static void decodeActiveMask(Decoder &decoder) {
  decoder.emit(
      [result = decoder.result(decoder.type())](Warp &warp, Mask lanes) {
        Lanes<uint32_t> values;
        values.fill(lanes);
        warp.write(result, values, lanes);
      });
}

Family collectiveFamily() {
  return {"Warp collectives",
          {{"shfl.sync", decodeShuffle, "b32"},
           {"vote.sync", decodeVote, "pred b32"},
           {"match", decodeMatch, "b32 b64"},
           {"redux.sync", decodeReduce, "b32 u32 s32", 80},
           {"elect.sync", decodeElect, {}, 90},
           {"bar.warp.sync", decodeWarpBarrier},
           {"activemask", decodeActiveMask, "b32"}}};
}

} // namespace raddle::sim
