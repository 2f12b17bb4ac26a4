//===- Opcodes.h - The table of instructions --------------------*- C++ -*-===//

#ifndef RADDLE_SIM_ISA_OPCODES_H
#define RADDLE_SIM_ISA_OPCODES_H

#include "ptx/Type.h"

#include <span>
#include <vector>

namespace raddle::sim {

class Decoder;

struct Opcode {
  /// The mnemonic, with any modifiers that make it another instruction.
  std::string_view name;
  void (*decode)(Decoder &);
  /// The types that `Decoder::type` takes, separated by spaces. They also tell
  /// apart the opcodes of one name, such as integer and float `add`.
  std::string_view types = {};
  /// The oldest target that has it.
  uint32_t sm = 0;
};

struct Family {
  std::string_view title;
  std::vector<Opcode> opcodes;
};

Family integerFamily();
Family bitFamily();
Family floatFamily();
Family halfFamily();
Family comparisonFamily();
Family conversionFamily();
Family moveFamily();
Family memoryFamily();
Family atomicFamily();
Family controlFamily();
Family collectiveFamily();
Family barrierFamily();
Family asyncCopyFamily();
Family matrixMoveFamily();
Family mmaFamily();
Family wmmaFamily();
Family mbarrierFamily();
Family bulkCopyFamily();
Family warpgroupFamily();

std::span<const Family> families();

} // namespace raddle::sim

#endif // RADDLE_SIM_ISA_OPCODES_H
