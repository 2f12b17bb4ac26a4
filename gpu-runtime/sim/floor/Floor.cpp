//===- Floor.cpp - The time that a launch cannot beat ---------------------===//

#include "floor/Floor.h"

#include "floor/Rates.h"

#include <queue>

namespace raddle::sim {

/// Of a rate given in tera-units a second.
constexpr double perMicrosecond = 1e6;

std::string_view Floor::bound() const {
  const std::array<std::pair<double, std::string_view>, 4> terms = {
      {{dram, "dram"}, {tensor, "tensor"}, {issue, "issue"}, {l2, "l2"}}};
  return std::ranges::max(terms, {}, [](auto term) { return term.first; })
      .second;
}

/// Each block goes to the multiprocessor that has had the least so far.
template <typename Cost>
static double findBusiest(const Launch &launch,
                          const std::vector<ClusterUsage> &clusters,
                          const Cost &cost) {
  const uint64_t blocks = volume(launch.shape.cluster);
  std::priority_queue loads(
      std::greater(),
      std::vector<double>(launch.settings.chip.multiprocessors));
  double most = 0;
  for (const ClusterUsage &cluster : clusters) {
    for (uint64_t block = 0; block < blocks; ++block) {
      double load = loads.top() + (cost(cluster) / static_cast<double>(blocks));
      loads.pop();
      loads.push(load);
      most = std::max(most, load);
    }
  }
  return most;
}

void Floors::add(const Launch &launch) {
  const Chip &chip = launch.settings.chip;
  const Rates &rates = ratesOf(chip);
  std::vector<ClusterUsage> clusters = launch.counters.usage.clusters;
  std::ranges::sort(clusters, {}, &ClusterUsage::index);
  auto timeOf = [&](double ClusterUsage::*count, double perCycle) {
    return findBusiest(launch, clusters,
                       [&](const ClusterUsage &one) { return one.*count; }) /
           (perCycle * rates.gigahertz * 1e3);
  };

  Floor &floor = floors.emplace_back();
  floor.fixed = launch.shape.mayOverlap && floors.size() > 1
                    ? overlappedLaunchMicroseconds
                    : launchMicroseconds;
  floor.tensor = findBusiest(launch, clusters, [&](const ClusterUsage &one) {
    return ((one.tensor / rates.tensorTeraflops) +
            (one.mma / rates.mmaTeraflops)) /
           perMicrosecond;
  });
  const double lanes = warpSize;
  floor.issue =
      std::max({timeOf(&ClusterUsage::issue, issuedPerCycle),
                timeOf(&ClusterUsage::fma, rates.fmaLanes / lanes),
                timeOf(&ClusterUsage::special, specialFunctionLanes / lanes)});
  double fetched = 0;
  for (const ClusterUsage &cluster : clusters) {
    fetched += cluster.fetchedBytes;
    floor.flops += cluster.flops;
  }
  floor.l2 = timeOf(&ClusterUsage::fetchedBytes, fetchedBytesPerCycle);
  if (rates.l2Terabytes != 0)
    floor.l2 = std::max(floor.l2, fetched / rates.l2Terabytes / perMicrosecond);

  std::vector<Touch> &own = touches.emplace_back();
  for (const auto &[address, buffer] : launch.counters.usage.buffers) {
    own.push_back({address, buffer.countBytes(),
                   buffer.size <= uint64_t{chip.l2MiB} << 20, buffer.isRead});
    if (buffer.isRead)
      lastReader[address] = floors.size() - 1;
  }
}

std::vector<Floor> Floors::find(const Chip &chip) const {
  std::vector<Floor> found = floors;
  std::map<uint64_t, uint64_t> inL2;
  for (size_t index = 0; Floor &floor : found) {
    for (const Touch &touch : touches[index]) {
      uint64_t &held = inL2[touch.address];
      auto reader = lastReader.find(touch.address);
      const bool isTemporary =
          !touch.isRead && reader != lastReader.end() && reader->second > index;
      if (!touch.fitsL2)
        floor.dramBytes += touch.bytes;
      else if (!isTemporary)
        floor.dramBytes += touch.bytes - std::min(touch.bytes, held);
      held += touch.bytes;
    }
    floor.dram = static_cast<double>(floor.dramBytes) /
                 ratesOf(chip).dramTerabytes / perMicrosecond;
    ++index;
  }
  return found;
}

} // namespace raddle::sim
