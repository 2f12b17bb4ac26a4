// Whether strided views have a byte in common. Views that only interleave, such
// as the columns of one matrix, have none.
//
// The question is a bounded knapsack problem. The answer is exact unless the
// search takes too long, and is then true.

#ifndef RADDLE_GPU_RUNTIME_LIBRARY_OVERLAP_H
#define RADDLE_GPU_RUNTIME_LIBRARY_OVERLAP_H

#include "View.h"

namespace raddle_runtime {

bool mayOverlap(const View &first, const View &second);

/// Whether two of its elements may lie at one address.
bool mayOverlapItself(const View &view);

} // namespace raddle_runtime

#endif // RADDLE_GPU_RUNTIME_LIBRARY_OVERLAP_H
