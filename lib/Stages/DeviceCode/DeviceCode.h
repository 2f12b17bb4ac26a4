// The steps that make a kernel of loops and vector ops that the user wrote.
// OutlineDeviceCode.cpp chooses the code, and takes it through them.

#ifndef RADDLE_LIB_STAGES_DEVICECODE_DEVICECODE_H
#define RADDLE_LIB_STAGES_DEVICECODE_DEVICECODE_H

#include "mlir/Dialect/SCF/IR/SCF.h"
#include "raddle/Core/Analysis/Buffers.h"
#include "raddle/Core/Dialect/Raddle.h"

namespace mlir::raddle {

/// The elements that the memref.alloc or alloca `op` has at most, if known.
std::optional<int64_t> boundAllocation(Operation *op);

bool allocatesWorkgroupMemory(Operation *root);

/// Whether a kernel makes the op's value again, instead of being sent it.
bool isFreeOp(Operation *op);

/// Adds the stores of the results that the host uses to `ops`.
void sendResults(SetVector<Operation *> &ops);

/// Gives the kernel the host's vectors that it uses.
void receiveOperands(scf::ForallOp kernel);

/// An empty scf.forall of blocks, with its schedule.
scf::ForallOp createGrid(ImplicitLocOpBuilder &b, Value blocks, Route route,
                         ArrayRef<int64_t> tile, int64_t warps);

/// What keeps code off the tile route.
struct Obstacle {
  Operation *op = nullptr;
  StringRef why = {};
};

/// Replaces `ops`, which are neighbours, with a kernel of tiles, or with two
/// that the host chooses from. Gives none if the code does not suit.
SmallVector<scf::ForallOp> tileVectors(ArrayRef<Operation *> ops,
                                       const BufferAliases &aliases,
                                       Obstacle &obstacle);

/// Moves `ops`, which are neighbours, into a scheduled scf.forall of blocks
/// whose body is the code of one thread.
FailureOr<scf::ForallOp> mapToThreads(ArrayRef<Operation *> ops,
                                      const BufferAliases &aliases);

/// Passes the vectors and memrefs that control flow carries through cells of
/// private memory, which LLVM puts back into registers.
void carryThroughCells(scf::ForallOp kernel);

/// Whether scalarizeVectors takes this op of the vector dialect.
bool canScalarize(Operation *op);

/// Rewrites one thread's vector ops to loops over their lanes.
void scalarizeVectors(scf::ForallOp kernel, const BufferAliases &aliases);

} // namespace mlir::raddle

#endif // RADDLE_LIB_STAGES_DEVICECODE_DEVICECODE_H
