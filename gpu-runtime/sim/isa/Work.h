//===- Work.h - What an instruction asks of a multiprocessor ----*- C++ -*-===//

#ifndef RADDLE_SIM_ISA_WORK_H
#define RADDLE_SIM_ISA_WORK_H

#include "machine/Kernel.h"
#include "ptx/Syntax.h"

namespace raddle::sim {

/// The least that each statement costs once ptxas has compiled it.
std::vector<Work> findWork(const ptx::Function &function);

} // namespace raddle::sim

#endif // RADDLE_SIM_ISA_WORK_H
