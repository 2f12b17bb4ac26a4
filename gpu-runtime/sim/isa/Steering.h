//===- Steering.h - What a dry run has to compute ---------------*- C++ -*-===//

#ifndef RADDLE_SIM_ISA_STEERING_H
#define RADDLE_SIM_ISA_STEERING_H

#include "machine/Kernel.h"
#include "ptx/Syntax.h"

namespace raddle::sim {

/// A dry run takes every branch and finds every global address, and computes no
/// other value. This gives each statement's part in that.
std::vector<DryRole> findDryRoles(const ptx::Function &function);

} // namespace raddle::sim

#endif // RADDLE_SIM_ISA_STEERING_H
