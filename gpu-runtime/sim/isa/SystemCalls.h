//===- SystemCalls.h - The functions that the driver supplies ---*- C++ -*-===//

#ifndef RADDLE_SIM_ISA_SYSTEMCALLS_H
#define RADDLE_SIM_ISA_SYSTEMCALLS_H

#include "machine/Warp.h"

namespace raddle::sim {

struct SystemCall {
  std::string_view name;
  size_t arguments;
  uint64_t (*run)(Warp &warp, uint32_t lane,
                  std::span<const uint64_t> arguments);
};

std::span<const SystemCall> systemCalls();

} // namespace raddle::sim

#endif // RADDLE_SIM_ISA_SYSTEMCALLS_H
