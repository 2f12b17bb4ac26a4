//===- Floor.h - The time that a launch cannot beat -------------*- C++ -*-===//
//
// It comes from the counters and the chip's rates alone. docs/floor.md gives
// the rules.
//
//===----------------------------------------------------------------------===//

#ifndef RADDLE_SIM_FLOOR_FLOOR_H
#define RADDLE_SIM_FLOOR_FLOOR_H

#include "machine/Launch.h"

namespace raddle::sim {

/// In microseconds, without the launch's fixed cost.
struct Floor {
  /// The name of the largest term.
  std::string_view bound() const;
  double total() const { return fixed + std::max({tensor, issue, dram, l2}); }

  double fixed = 0, tensor = 0, issue = 0, dram = 0, l2 = 0;
  double flops = 0;
  uint64_t dramBytes = 0;
};

/// The launches of one call, which starts with a cold L2.
class Floors {
public:
  void add(const Launch &launch);
  /// A later launch can show that a buffer was a temporary, so all of them are
  /// found at once.
  std::vector<Floor> find(const Chip &chip) const;

private:
  struct Touch {
    uint64_t address, bytes;
    bool fitsL2, isRead;
  };

  /// Without their DRAM term.
  std::vector<Floor> floors;
  std::vector<std::vector<Touch>> touches;
  /// By address: the last launch that read the buffer.
  std::map<uint64_t, size_t> lastReader;
};

} // namespace raddle::sim

#endif // RADDLE_SIM_FLOOR_FLOOR_H
