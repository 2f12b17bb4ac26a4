// Conversions of scalars that host code leaves to the runtime. The JIT has
// LLVM's own for these, which a library cannot use.

#ifndef RADDLE_GPU_RUNTIME_LIBRARY_NARROWFLOATS_H
#define RADDLE_GPU_RUNTIME_LIBRARY_NARROWFLOATS_H

#include <cstdint>

namespace raddle_runtime {

/// The values of llvm::APFloat::Semantics that Raddle's input may have.
enum class FloatFormat : int32_t { BF16 = 1, F8E5M2 = 7, F8E4M3FN = 10 };

} // namespace raddle_runtime

#endif // RADDLE_GPU_RUNTIME_LIBRARY_NARROWFLOATS_H
