//===- Stats.h - The counters of the whole process --------------*- C++ -*-===//

#ifndef RADDLE_SIM_DRIVER_STATS_H
#define RADDLE_SIM_DRIVER_STATS_H

#include "floor/Floor.h"

namespace raddle::sim {

struct Stats {
  void record(const Launch &launch);
  std::string toJson(const Chip &chip, uint64_t poolKeptBytes) const;

  uint64_t hostToDeviceBytes = 0;
  uint64_t deviceToHostBytes = 0;
  uint64_t deviceToDeviceBytes = 0;
  uint64_t liveBytes = 0;
  /// Beyond the default stacks, which are part of every context.
  uint64_t stackBytes = 0;
  uint64_t peakBytes = 0;
  uint64_t graphLaunches = 0;
  /// Off until somebody asks for the counters, as `launches` only grows.
  bool countsLaunches = false;
  /// Once it is on, it stays on.
  bool findsFloors = false;
  bool isSampled = false;
  /// The fields of each launch, as JSON. The last ones have `floors`.
  std::vector<std::vector<std::string>> launches;
  Floors floors;
};

} // namespace raddle::sim

#endif // RADDLE_SIM_DRIVER_STATS_H
