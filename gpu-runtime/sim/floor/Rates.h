//===- Rates.h - The most that each chip does in a given time ---*- C++ -*-===//

#ifndef RADDLE_SIM_FLOOR_RATES_H
#define RADDLE_SIM_FLOOR_RATES_H

#include "support/Chip.h"

#include <algorithm>

namespace raddle::sim {

/// docs/floor.md gives each figure's source.
struct Rates {
  uint32_t sm;
  double gigahertz;
  /// Dense 16-bit operations of one multiprocessor, by its best instruction and
  /// by `mma.sync`.
  double tensorTeraflops, mmaTeraflops;
  uint32_t fmaLanes;
  double dramTerabytes;
  /// Zero where it is unknown.
  double l2Terabytes;
};

constexpr double launchMicroseconds = 2;
/// Of a launch that may start before the last one ends.
constexpr double overlappedLaunchMicroseconds = 1;

/// What a multiprocessor does in a cycle.
constexpr uint32_t issuedPerCycle = 4;
constexpr uint32_t specialFunctionLanes = 16;
constexpr uint32_t fetchedBytesPerCycle = 64;

inline const Rates &ratesOf(const Chip &chip) {
  static constexpr std::array<Rates, 7> table = {{
      {75, 1.59, 65.0 / 40, 65.0 / 40, 64, 0.32, 0},
      {80, 1.41, 270.0 / 108, 270.0 / 108, 64, 1.9, 7.2},
      {86, 2.1, 181.0 / 84, 181.0 / 84, 128, 1.01, 0},
      {89, 2.8, 367.0 / 128, 367.0 / 128, 128, 1.01, 0},
      {90, 1.98, 790.0 / 132, 790.0 / 132, 128, 3.0, 8.9},
      {100, 1.965, 1600.0 / 148, 380.0 / 148, 128, 7.5, 0},
      {120, 2.9, 505.0 / 170, 505.0 / 170, 128, 1.8, 0},
  }};
  return *std::ranges::find(table, chip.sm, &Rates::sm);
}

} // namespace raddle::sim

#endif // RADDLE_SIM_FLOOR_RATES_H
