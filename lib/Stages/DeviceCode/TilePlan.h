// Which of the user's vector code can take the tile route, and what it needs
// from the host.

#ifndef RADDLE_LIB_STAGES_DEVICECODE_TILEPLAN_H
#define RADDLE_LIB_STAGES_DEVICECODE_TILEPLAN_H

#include "DeviceCode.h"
#include "ParallelNest.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "raddle/Core/Analysis/LaneAccess.h"
#include "llvm/ADT/MapVector.h"

namespace mlir::raddle {

/// The contraction that `op` is or masks, if any.
vector::ContractionOp getContraction(Operation *op);

/// Whether `op` only joins the lanes of a check, which a tile asserts apart.
bool onlyFeedsChecks(Operation *op);

/// The range of a loop that all points run together.
ParallelNest::Axis getAxis(scf::ForOp loop);

/// A tile's sizes are powers of two.
SmallVector<int64_t> roundUpShape(ArrayRef<int64_t> shape);

/// A memref from the host, as one row of elements and a place in that.
struct HostBuffer {
  Value flat, offset;
  SmallVector<Value> sizes, strides;
};

/// The code, and what both of its variants share.
struct TilePlan {
  /// Changes nothing if it gives no plan. Else adds the host's part before
  /// `ops`.
  static std::optional<TilePlan> make(ArrayRef<Operation *> ops,
                                      const BufferAliases &aliases,
                                      Obstacle &obstacle);
  /// The buffer that `view` is a slice of, or is.
  const HostBuffer &getHostBuffer(Value view) const;
  /// Whether an `index` may lie near the ends of its type, or have wrapped. The
  /// distributor compares two by their difference, which then wraps.
  bool mayBeHuge(Value index) const;

  std::optional<ParallelNest> nest;
  /// The code of one point, and the masks and constants that it takes from the
  /// host.
  SmallVector<Operation *> body, imports;
  /// All of those, and the ops in their loops.
  SetVector<Operation *> ops;
  llvm::MapVector<Value, HostBuffer> buffers;
  /// The host's numbers that must be multiples of an access's width.
  SetVector<Value> alignments;
  /// Of the largest vector, and of the widest element.
  int64_t elements = 0, elementBytes = 1;

private:
  bool refuse(Operation *op, StringRef why);
  bool add(Operation *op, const BufferAliases &aliases);
  bool addLoop(scf::ForOp loop, const BufferAliases &aliases);
  bool addOperand(Value operand, const BufferAliases &aliases);
  bool isFromHost(Value value) const;
  bool tellsBuffersApart(const BufferAliases &aliases);
  void describeBuffers(ImplicitLocOpBuilder &host);
  void wantAligned(Value index);
  unsigned countFactorBits(Value index, unsigned depth) const;

  mutable DenseMap<Value, unsigned> factorBits;
  DenseSet<Value> wanted;
  Obstacle refusal;
};

} // namespace mlir::raddle

#endif // RADDLE_LIB_STAGES_DEVICECODE_TILEPLAN_H
