//===- SpecialRegisters.cpp - %tid and its kin ----------------------------===//

#include "isa/Decoder.h"

#include <chrono>

namespace raddle::sim {

namespace {

struct SpecialRegister {
  std::string_view name;
  /// The second argument is the axis, or for those that vary, the lane.
  uint64_t (*read)(const Warp &, uint32_t);
  enum Form : uint8_t { Uniform, PerAxis, PerLane } form = Uniform;
  uint32_t sm = 0;
};

} // namespace

static const LaunchShape &shapeOf(const Warp &warp) {
  return warp.cluster.launch.shape;
}
static const Chip &chipOf(const Warp &warp) {
  return warp.cluster.launch.settings.chip;
}

static uint64_t hostNanoseconds() {
  return std::chrono::nanoseconds(
             std::chrono::steady_clock::now().time_since_epoch())
      .count();
}

static uint64_t multiprocessorOf(const Warp &warp) {
  const Dim3 &grid = shapeOf(warp).grid;
  const Dim3 &id = warp.block.id;
  return (id[0] + (grid[0] * (id[1] + (uint64_t{grid[1]} * id[2])))) %
         chipOf(warp).multiprocessors;
}

#define READS(value)                                                           \
  [](const Warp &warp [[maybe_unused]],                                        \
     uint32_t index [[maybe_unused]]) -> uint64_t { return (value); }

static constexpr auto specialRegisters = std::to_array<SpecialRegister>({
    {"%ntid", READS(shapeOf(warp).block[index]), SpecialRegister::PerAxis},
    {"%ctaid", READS(warp.block.id[index]), SpecialRegister::PerAxis},
    {"%nctaid", READS(shapeOf(warp).grid[index]), SpecialRegister::PerAxis},
    {"%clusterid", READS(warp.cluster.id[index]), SpecialRegister::PerAxis, 90},
    {"%nclusterid",
     READS(shapeOf(warp).grid[index] / shapeOf(warp).cluster[index]),
     SpecialRegister::PerAxis, 90},
    {"%cluster_ctaid", READS(warp.block.idInCluster[index]),
     SpecialRegister::PerAxis, 90},
    {"%cluster_nctaid", READS(shapeOf(warp).cluster[index]),
     SpecialRegister::PerAxis, 90},
    {"%cluster_ctarank", READS(warp.block.rank), SpecialRegister::Uniform, 90},
    {"%cluster_nctarank", READS(warp.cluster.blocks.size()),
     SpecialRegister::Uniform, 90},
    {"%tid.x", READS(warp.threadIds[index][0]), SpecialRegister::PerLane},
    {"%tid.y", READS(warp.threadIds[index][1]), SpecialRegister::PerLane},
    {"%tid.z", READS(warp.threadIds[index][2]), SpecialRegister::PerLane},
    {"%laneid", READS(index), SpecialRegister::PerLane},
    {"%lanemask_eq", READS(laneBit(index)), SpecialRegister::PerLane},
    {"%lanemask_lt", READS(lowBits(index)), SpecialRegister::PerLane},
    {"%lanemask_le", READS(lowBits(index + 1)), SpecialRegister::PerLane},
    {"%lanemask_ge", READS(allLanes & ~lowBits(index)),
     SpecialRegister::PerLane},
    {"%lanemask_gt", READS(allLanes & ~lowBits(index + 1)),
     SpecialRegister::PerLane},
    {"%warpid", READS(warp.indexInBlock)},
    {"%nwarpid", READS(chipOf(warp).threadsPerMultiprocessor / warpSize)},
    {"%smid", READS(multiprocessorOf(warp))},
    {"%nsmid", READS(chipOf(warp).multiprocessors)},
    {"%dynamic_smem_size", READS(shapeOf(warp).dynamicSharedBytes)},
    {"%total_smem_size", READS(warp.cluster.sharedBytes)},
    // The clocks count the warp's instructions; they are no measure of time.
    {"%clock", READS(warp.issued)},
    {"%clock_hi", READS(warp.issued >> 32)},
    {"%clock64", READS(warp.issued)},
    {"%globaltimer", READS(hostNanoseconds())},
    {"%globaltimer_lo", READS(hostNanoseconds())},
    {"%globaltimer_hi", READS(hostNanoseconds() >> 32)},
});

#undef READS

bool emitSpecialRegister(Decoder &decoder, std::string_view name,
                         Operand result) {
  for (const SpecialRegister &special : specialRegisters) {
    uint32_t axis = name.back() - 'x';
    bool matches =
        special.form == SpecialRegister::PerAxis
            ? axis < 3 && name == std::string(special.name) + '.' + name.back()
            : name == special.name;
    if (!matches)
      continue;
    decoder.requireSm(special.sm);
    decoder.emit([=](Warp &warp, Mask lanes) {
      Lanes<uint64_t> values;
      if (special.form == SpecialRegister::PerLane)
        for (uint32_t lane = 0; lane < warpSize; ++lane)
          values[lane] = special.read(warp, lane);
      else
        values.fill(special.read(warp, axis));
      warp.writeBits(result, values, lanes);
    });
    return true;
  }
  return false;
}

} // namespace raddle::sim
