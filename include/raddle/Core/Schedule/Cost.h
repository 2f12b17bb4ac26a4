// The one model of what is faster. Fusion, the schedules and the sparse routes
// all ask it, and `raddle explain` prints its answers.
//
// It ranks alternatives, from the rates in the table of chips. Its figures are
// in microseconds, but no GPU has been timed to fit them.

#ifndef RADDLE_CORE_SCHEDULE_COST_H
#define RADDLE_CORE_SCHEDULE_COST_H

#include "raddle/Core/Chips/Chip.h"

namespace mlir::raddle {

constexpr double kLaunchTime = 2;
/// From asking memory to having its answer.
constexpr double kMemoryLatency = 0.5;
constexpr double kSectorBytes = 32;
/// What the model takes a dynamic size to be, where nothing tells.
constexpr int64_t kUsualSize = 1024;

constexpr double kLineBytes = kCacheLineBytes;
/// A thread's instructions before its first access.
constexpr double kSetUpInstructions = 24;
/// What a multiprocessor does in a cycle.
constexpr double kIssuedPerCycle = 4;
constexpr double kFetchedPerCycle = 64;

/// In a microsecond.
inline double getCycles(const Chip &chip) { return chip.rates.gigahertz * 1e3; }
/// Of one multiprocessor, for 16-bit operations.
double getTensorTime(const Chip &chip, double flops);

/// For work that fills the chip. Each thread's instructions count.
double getMoveTime(const Chip &chip, double bytes);
double getIssueTime(const Chip &chip, double instructions);
/// What an element may take for nothing, since a kernel moves at least a byte
/// for it.
double countHiddenInstructions(const Chip &chip);

/// One launch of equal blocks.
struct Grid {
  double blocks = 1;
  int64_t warps = 4;
  double registers = 32;
  int64_t sharedBytes = 0;
  /// Of each thread, and its trips to memory that wait for each other.
  double instructions = 0, trips = 1;
  /// Of each block: 16-bit tensor-core operations, `f32` FMAs, and the bytes
  /// that pass between it and L2.
  double tensorFlops = 0, fmas = 0, fetchedBytes = 0;
  /// The lines of L1 that a block's requests touch, at one a cycle.
  double lines = 0;
  /// Where warps have roles: what a block takes, from its first step to its
  /// last. Else `instructions` and `trips` tell.
  double microseconds = 0;
  /// Of the whole launch.
  double dramBytes = 0;
};

struct Cost {
  static Cost of(const Grid &grid, const Chip &chip);
  Cost &operator+=(const Cost &other);
  bool operator<(const Cost &other) const { return total < other.total; }
  void print(raw_ostream &os) const;

  int64_t launches = 0;
  /// How often the chip is filled with as many blocks as it holds.
  double waves = 0;
  /// What each resource would take alone.
  double tensor = 0, issue = 0, l2 = 0, dram = 0, latency = 0;
  double total = 0;
};

} // namespace mlir::raddle

#endif // RADDLE_CORE_SCHEDULE_COST_H
