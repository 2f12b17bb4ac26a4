// What can be known of a memref without running the program.

#ifndef RADDLE_CORE_ANALYSIS_BUFFERS_H
#define RADDLE_CORE_ANALYSIS_BUFFERS_H

#include "mlir/IR/Builders.h"
#include "mlir/IR/BuiltinOps.h"

namespace mlir::raddle {

/// Whether `type` is a memref in `#gpu.address_space<global>`.
bool isGlobalBuffer(Type type);

/// Whether `op` runs on the device.
bool isInDeviceCode(Operation *op);

/// Whether the base of `buffer` is known to suit the widest access. Only a view
/// of bytes, or a buffer of the user's host code, can begin elsewhere.
bool isAligned(Value buffer);

/// Whether `buffer` is an allocation that only the host loads from and stores
/// to.
bool staysOnHost(Value buffer);

/// The buffer that `memref` is a view of, or itself.
Value getRootBuffer(Value memref);

/// Like getRootBuffer, but only through views that keep every element in order.
Value getWholeBuffer(Value memref);

/// Whether the elements of `type` lie in order with no gaps, at any offset.
bool isContiguous(MemRefType type);

/// Allocates a buffer with the sizes and space of `memref` and no layout.
Value allocateLike(OpBuilder &builder, Location loc, Value memref);

/// Upstream's analysis takes a vector.transfer_write at the origin to replace
/// its whole tensor, even if it has a mask or other dimensions. This hides the
/// origin of such writes, so that what they leave alone is kept.
void hidePartialWrites(Operation *root);

/// Upstream bufferizes a collapse of `0x?` to a size of 0, which its verifier
/// refuses. This makes such a 0 dynamic.
void hideEmptyDimensions(Operation *root);

/// Upstream's lowering of memref.expand_shape ignores `output_shape`, and
/// crashes where a group has two dynamic sizes. This replaces those in host
/// code.
void spellOutExpansions(Operation *root);

/// A place where an op reads or writes memory.
struct BufferAccess {
  Operation *op;
  /// Null stands for every mutable global.
  Value buffer;
  bool writes;
};

/// Says which memrefs of a module can overlap, and which ops touch them.
class BufferAliases {
public:
  explicit BufferAliases(ModuleOp module);

  /// The arguments of a function that only the outside calls do not overlap.
  bool mayAlias(Value lhs, Value rhs) const;

  /// The root of `buffer`, if no other known root overlaps it. Else null. It
  /// sorts buffers into groups, so that not all pairs need to be compared.
  Value getGroup(Value buffer) const;

  /// The accesses of `op` and of the ops inside it.
  SmallVector<BufferAccess> getAccesses(Operation *op) const;

private:
  enum class Origin { Own, Global, Argument, Unknown };
  Origin getOrigin(Value root) const;

  SymbolTable symbols;
  DenseSet<Operation *> calledFunctions;
};

} // namespace mlir::raddle

#endif // RADDLE_CORE_ANALYSIS_BUFFERS_H
