// The layout and the memory space that a memref's type promises.

#ifndef RADDLE_CORE_BUILDER_BUFFERTYPES_H
#define RADDLE_CORE_BUILDER_BUFFERTYPES_H

#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/IR/Builders.h"

namespace mlir::raddle {

/// Reads a space as the source wrote it. Numbers are those of NVVM. Constant
/// memory counts as global, for the host fills it and it outlasts a kernel.
std::optional<gpu::AddressSpace> readSpace(Attribute written);

/// NVVM's number for constant memory.
constexpr unsigned kConstantSpace = 4;
bool isInConstantSpace(Type type);

/// The user's choice of a space for the buffer of a tensor. It may be null.
using MemorySpaceFn = std::function<std::optional<Attribute>(TensorType)>;

/// `type` with every stride and its offset unknown.
MemRefType forgetLayout(MemRefType type);

/// Whether each buffer of type `from` can be cast to `to`. Upstream's test
/// misses that the identity layout fixes its dynamic strides too.
bool alwaysFits(MemRefType from, MemRefType to);

/// A new buffer of the strided `type`, with the sizes of the shaped `like`.
Value allocateAs(ImplicitLocOpBuilder &b, MemRefType type, Value like);

/// A new buffer of the strided `type`, with the contents of `buffer`.
Value copyAs(ImplicitLocOpBuilder &b, MemRefType type, Value buffer);

} // namespace mlir::raddle

#endif // RADDLE_CORE_BUILDER_BUFFERTYPES_H
