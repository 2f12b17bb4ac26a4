//===- SystemCalls.h - The functions that the driver supplies ---*- C++ -*-===//

#ifndef RADDLE_SIM_ISA_SYSTEMCALLS_H
#define RADDLE_SIM_ISA_SYSTEMCALLS_H

#include "machine/Warp.h"

namespace raddle::sim {

struct SystemCall {
  using Arguments = Lanes<std::array<uint64_t, 5>>;

  std::string_view name;
  size_t arguments;
  Lanes<uint64_t> (*run)(Warp &warp, Mask lanes, const Arguments &arguments);
};

std::span<const SystemCall> systemCalls();

} // namespace raddle::sim

#endif // RADDLE_SIM_ISA_SYSTEMCALLS_H
