//===- UndefinedValues.cpp - Shared memory that was never written ---------===//

#include "machine/UndefinedValues.h"

#include "machine/Cluster.h"

namespace raddle::sim {

static Mask nonzeroLanes(const Lanes<uint64_t> &values) {
  Mask lanes = 0;
  for (uint32_t lane = 0; lane < warpSize; ++lane)
    lanes |= static_cast<Mask>(values[lane] != 0) << lane;
  return lanes;
}

static Lanes<uint64_t> exclusiveOr(Lanes<uint64_t> a,
                                   const Lanes<uint64_t> &b) {
  for (uint32_t lane = 0; lane < warpSize; ++lane)
    a[lane] ^= b[lane];
  return a;
}

const DataFlow &UndefinedValues::flow() const {
  return warp.kernel.dataFlow[warp.instruction().index];
}

const Difference *UndefinedValues::find(uint32_t key) const {
  const Differences &differences = warp.frame().differences;
  auto found = differences.find(key);
  return found == differences.end() ? nullptr : &found->second;
}

void UndefinedValues::setDifference(const Mention &result,
                                    const Lanes<uint64_t> &bits, Mask lanes) {
  Differences &differences = warp.frame().differences;
  Difference &difference = differences[result.key()];
  for (uint32_t lane : LanesOf{lanes})
    difference.bits[lane] = bits[lane] & lowBits(result.bits);
  if (nonzeroLanes(bits) & lanes)
    difference.origin = origin;
  if (nonzeroLanes(difference.bits) == 0)
    differences.erase(result.key());
}

//===----------------------------------------------------------------------===//
// The second run
//===----------------------------------------------------------------------===//

UndefinedValues::Values UndefinedValues::save() const {
  Values values;
  for (const Mention &mention : flow().mentions) {
    Lanes<uint64_t> &saved = values.emplace_back();
    if (mention.bits > 1)
      saved = warp.readBits(mention.operand());
    else
      for (uint32_t lane : LanesOf{warp.read(Predicate{mention.index})})
        saved[lane] = 1;
  }
  return values;
}

void UndefinedValues::restore(const Values &values) {
  for (size_t index = 0; const Mention &mention : flow().mentions) {
    const Lanes<uint64_t> &saved = values[index++];
    if (mention.bits > 1)
      warp.writeBits(mention.operand(), saved, allLanes);
    else
      warp.write(Predicate{mention.index}, nonzeroLanes(saved), allLanes);
  }
}

/// Gives the differences from the first run, whose results stay.
UndefinedValues::Values UndefinedValues::runAgain(const Values &inputs,
                                                  Mask lanes) {
  Values first = save();
  restore(inputs);
  isRepeating = true;
  if (lanes != 0)
    warp.instruction().action(warp, lanes);
  isRepeating = false;
  Values differences = save();
  restore(first);
  std::ranges::transform(first, differences, differences.begin(), exclusiveOr);
  return differences;
}

/// All bits of each element that has some of `bits`.
static uint64_t spread(uint64_t bits, bool isPacked) {
  constexpr uint64_t low = 0xffff;
  if (!isPacked)
    return bits ? UINT64_MAX : 0;
  return (bits & low ? low : 0) | (bits & ~low ? ~low : 0);
}

void UndefinedValues::runTwice(Mask lanes, Mask otherLanes) {
  const std::vector<Mention> &mentions = flow().mentions;
  Values inputs = save();
  Lanes<uint64_t> compared{};
  for (size_t index = 0; index < mentions.size(); ++index) {
    const Difference *difference = find(mentions[index].key());
    if (!difference)
      continue;
    inputs[index] = exclusiveOr(inputs[index], difference->bits);
    if (flow().compares && !mentions[index].isResult)
      for (uint32_t lane : LanesOf{lanes})
        compared[lane] |= spread(difference->bits[lane],
                                 flow().isPacked && mentions[index].bits > 1);
  }
  if (lanes != 0)
    warp.instruction().action(warp, lanes);
  Values differences = runAgain(inputs, otherLanes);
  for (size_t index = 0; index < mentions.size(); ++index) {
    if (!mentions[index].isResult)
      continue;
    for (uint32_t lane : LanesOf{lanes})
      differences[index][lane] |= compared[lane];
    setDifference(mentions[index], differences[index], lanes | otherLanes);
  }
}

void UndefinedValues::step(Mask active) {
  const Instruction &instruction = warp.instruction();
  const DataFlow &flow = this->flow();
  const Mask lanes = active & warp.read(instruction.guard);
  const bool canRepeat =
      flow.effect == DataFlow::Effect::Results ||
      flow.effect == DataFlow::Effect::Store ||
      (flow.effect == DataFlow::Effect::Collective && lanes == warp.liveLanes);

  // Gives the lanes in which a difference is passed on, and reports any other.
  auto inspect = [&](uint32_t key, Mask among, bool isPassedOn) -> Mask {
    const Difference *difference = find(key);
    Mask differing = difference ? nonzeroLanes(difference->bits) & among : 0;
    if (differing == 0)
      return 0;
    origin = difference->origin;
    if (!isPassedOn)
      report(firstLane(differing), origin);
    return isPassedOn ? differing : 0;
  };
  Mask undecided = inspect(Mention{instruction.guard.index, 1}.key(), active,
                           flow.effect == DataFlow::Effect::Results);
  Mask undefined = 0;
  for (const Mention &source : flow.mentions)
    if (!source.isResult)
      undefined |= inspect(source.key(), lanes, canRepeat && !source.isAddress);

  if (undecided | undefined)
    return runTwice(lanes, lanes ^ undecided);
  for (const Mention &result : flow.mentions)
    if (result.isResult && find(result.key()))
      setDifference(result, {}, lanes);
  if (lanes != 0)
    instruction.action(warp, lanes);
}

//===----------------------------------------------------------------------===//
// Reads
//===----------------------------------------------------------------------===//

void UndefinedValues::noteRead(const std::byte *place) {
  if (hasRead() || isRepeating)
    return;
  fresh = {place, warp.instruction().index};
  warp.interrupt();
}

void UndefinedValues::overwriteStack(const std::byte *place, uint32_t bytes) {
  for (uint32_t byte = 0; byte < bytes; ++byte)
    onStack.erase(place + byte);
}

void UndefinedValues::readStack(const std::byte *place, uint32_t bytes,
                                std::byte *data) {
  for (uint32_t byte = 0; byte < bytes; ++byte) {
    auto found = onStack.find(place + byte);
    if (found == onStack.end())
      continue;
    if (isRepeating) {
      data[byte] ^= found->second.first;
    } else if (!hasRead()) {
      fresh = found->second.second;
      warp.interrupt();
    }
  }
}

static bool overwritesSource(const DataFlow &flow) {
  return std::ranges::any_of(flow.mentions, [&](const Mention &result) {
    return result.isResult &&
           std::ranges::any_of(flow.mentions, [&](const Mention &source) {
             return !source.isResult && source.key() == result.key();
           });
  });
}

/// Poison is a NaN, so those results that are NaN have come from it.
static Lanes<uint64_t> markNaNs(Lanes<uint64_t> values) {
  constexpr uint64_t exponent = 0x7f80'0000;
  for (uint64_t &value : values)
    value = (value & exponent) == exponent ? UINT64_MAX : 0;
  return values;
}

void UndefinedValues::followRead(Mask lanes) {
  origin = std::exchange(fresh, {});
  const std::vector<Mention> &mentions = flow().mentions;
  Values differences = save();
  if (!overwritesSource(flow())) {
    differences = runAgain(differences, lanes);
  } else {
    // It is too late to run it again, as with a `wgmma`.
    Mask found = 0;
    for (size_t index = 0; index < mentions.size(); ++index) {
      differences[index] = markNaNs(differences[index]);
      found |= mentions[index].isResult ? nonzeroLanes(differences[index]) : 0;
    }
    for (Lanes<uint64_t> &bits : differences)
      for (uint32_t lane : LanesOf{found & lanes ? 0 : lanes})
        bits[lane] = UINT64_MAX;
  }
  for (size_t index = 0; index < mentions.size(); ++index)
    if (mentions[index].isResult)
      setDifference(mentions[index], differences[index],
                    lanes & nonzeroLanes(differences[index]));
}

void UndefinedValues::reportRead(uint32_t lane, const std::byte *place) const {
  report(lane, {place, warp.instruction().index});
}

void UndefinedValues::report(uint32_t lane, UndefinedRead read) const {
  if (warp.shouldReportHazard(read.instruction))
    warp.reportHazard(
        lane,
        concat("use of uninitialized shared memory: ",
               warp.cluster.describeShared(read.place), " was never written"),
        read.instruction == warp.instruction().index
            ? ""
            : "the value was read by\n" +
                  describe(warp.kernel,
                           warp.kernel.instructions[read.instruction]));
}

} // namespace raddle::sim
