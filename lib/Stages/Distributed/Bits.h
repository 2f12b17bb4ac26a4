// Elements have a width in bits, so that packed ones arrive as whole words and
// are taken apart in registers.

#ifndef RADDLE_LIB_STAGES_DISTRIBUTED_BITS_H
#define RADDLE_LIB_STAGES_DISTRIBUTED_BITS_H

#include "Collectives.h"

namespace mlir::raddle {

/// A thread's part of a vector.bitcast. The first part of a wide element is its
/// lowest. `layout` is the result's, of which the source's is a
/// reinterpretation.
Registers reinterpretBits(Thread &thread, const Fragment &source,
                          const Layout &layout, Type type);

} // namespace mlir::raddle

#endif // RADDLE_LIB_STAGES_DISTRIBUTED_BITS_H
