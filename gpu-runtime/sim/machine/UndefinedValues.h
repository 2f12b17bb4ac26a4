//===- UndefinedValues.h - Shared memory that was never written -*- C++ -*-===//
//
// Correct kernels read such memory: a vector's padding, a stage past the last,
// a tile's dead rows. It is a fault only if the value matters. So an
// instruction that reads it is run a second time, with those bytes inverted,
// and each register keeps the bits in which the two runs differ. Instructions
// that use such a register run twice in turn. A difference is reported once it
// reaches a branch, an address, or memory other than shared.
//
// A warp whose registers have no differences pays nothing.
//
//===----------------------------------------------------------------------===//

#ifndef RADDLE_SIM_MACHINE_UNDEFINEDVALUES_H
#define RADDLE_SIM_MACHINE_UNDEFINEDVALUES_H

#include "machine/Kernel.h"

#include <unordered_map>

namespace raddle::sim {

/// A read of shared memory that was never written.
struct UndefinedRead {
  const std::byte *place = nullptr;
  uint32_t instruction = 0;
};

struct Difference {
  Lanes<uint64_t> bits;
  UndefinedRead origin;
};

/// By `Mention::key`.
using Differences = std::unordered_map<uint32_t, Difference>;

class UndefinedValues {
public:
  explicit UndefinedValues(Warp &warp) : warp(warp) {}

  /// Notes a read by the current instruction, for `followRead` to act on.
  void noteRead(const std::byte *place);
  void forgetRead() { fresh = {}; }
  bool hasRead() const { return fresh.place != nullptr; }
  /// Gives the results of the instruction that has just run their differences.
  void followRead(Mask lanes);

  /// A thread's stack holds undefined bits as its registers do.
  void markOnStack(const std::byte *place, std::byte bits) {
    onStack[place] = {bits, origin};
  }
  bool hasAnyOnStack() const { return !onStack.empty(); }
  void overwriteStack(const std::byte *place, uint32_t bytes);
  /// Notes the read, or inverts the undefined bits of `data` in its second run.
  void readStack(const std::byte *place, uint32_t bytes, std::byte *data);

  /// Runs the current instruction, in a frame that has differences.
  void step(Mask active);
  /// Loads invert undefined bytes meanwhile, and stores only compare.
  bool isSecondRun() const { return isRepeating; }

  /// Reports the value that a store finds to differ in the second run.
  void reportStore(uint32_t lane) const { report(lane, origin); }
  /// Reports a read whose value the instruction itself uses.
  void reportRead(uint32_t lane, const std::byte *place) const;

private:
  using Values = std::vector<Lanes<uint64_t>>;

  const DataFlow &flow() const;
  const Difference *find(uint32_t key) const;
  Values save() const;
  void restore(const Values &values);
  Values runAgain(const Values &inputs, Mask lanes);
  void setDifference(const Mention &result, const Lanes<uint64_t> &bits,
                     Mask lanes);
  void runTwice(Mask lanes, Mask otherLanes);
  void report(uint32_t lane, UndefinedRead read) const;

  Warp &warp;
  UndefinedRead fresh;
  /// Of what the current instruction passes on.
  UndefinedRead origin;
  bool isRepeating = false;
  std::unordered_map<const std::byte *, std::pair<std::byte, UndefinedRead>>
      onStack;
};

} // namespace raddle::sim

#endif // RADDLE_SIM_MACHINE_UNDEFINEDVALUES_H
