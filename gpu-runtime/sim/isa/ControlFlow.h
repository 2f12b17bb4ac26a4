//===- ControlFlow.h - Basic blocks and their order -------------*- C++ -*-===//

#ifndef RADDLE_SIM_ISA_CONTROLFLOW_H
#define RADDLE_SIM_ISA_CONTROLFLOW_H

#include "ptx/Syntax.h"

namespace raddle::sim {

/// Both are indexed by statement.
struct ControlFlow {
  explicit ControlFlow(const ptx::Function &function);

  std::vector<uint32_t> block;
  /// A statement ranks below all that follow it, back edges aside, and a whole
  /// loop ranks below its exits, wherever the text happens to put them.
  std::vector<uint32_t> rank;
};

} // namespace raddle::sim

#endif // RADDLE_SIM_ISA_CONTROLFLOW_H
