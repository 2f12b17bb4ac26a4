//===- Opcodes.cpp - The table of instructions ----------------------------===//

#include "isa/Opcodes.h"

namespace raddle::sim {

std::span<const Family> families() {
  // Never destroyed, because a thread may load a module while the process
  // exits.
  static const auto &all = *new std::vector<Family>{
      integerFamily(),    bitFamily(),        floatFamily(),
      halfFamily(),       comparisonFamily(), conversionFamily(),
      moveFamily(),       memoryFamily(),     atomicFamily(),
      controlFamily(),    collectiveFamily(), barrierFamily(),
      mbarrierFamily(),   asyncCopyFamily(),  bulkCopyFamily(),
      matrixMoveFamily(), mmaFamily(),        wmmaFamily(),
      warpgroupFamily()};
  return all;
}

} // namespace raddle::sim
