//===- Deferred.h - Launches that have only had a dry run -------*- C++ -*-===//
//
// A floor needs a launch's course, and seldom its values. So a large launch
// gets a dry run, and runs in earnest only once something depends on what it
// writes. Whatever the program then sees is what it would have seen anyway.
//
//===----------------------------------------------------------------------===//

#ifndef RADDLE_SIM_FLOOR_DEFERRED_H
#define RADDLE_SIM_FLOOR_DEFERRED_H

#include "machine/Launch.h"

#include <functional>

namespace raddle::sim {

class DeferredLaunches {
public:
  /// Makes a launch that has yet to run.
  using Maker = std::function<std::unique_ptr<Launch>()>;

  /// Gives a launch that has its counters.
  std::unique_ptr<Launch> run(const Maker &make);
  /// Runs them all, if the driver is about to touch memory that one of them
  /// writes, or to write what one reads.
  void prepareAccess(uint64_t allocation, bool isWrite);

private:
  void runAll();

  std::mutex mutex;
  std::vector<Maker> waiting;
  /// Allocations, by address.
  std::set<uint64_t> read, written;
  uint64_t heldBytes = 0;
};

} // namespace raddle::sim

#endif // RADDLE_SIM_FLOOR_DEFERRED_H
