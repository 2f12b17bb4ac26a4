// The steps that make a kernel of loops and vector ops that the user wrote.
// OutlineDeviceCode.cpp chooses the code, and takes it through them.

#ifndef RADDLE_LIB_STAGES_DEVICECODE_DEVICECODE_H
#define RADDLE_LIB_STAGES_DEVICECODE_DEVICECODE_H

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "raddle/Core/Analysis/Buffers.h"
#include "raddle/Core/Dialect/Raddle.h"

namespace mlir::raddle {

/// The elements that the memref.alloc or alloca `op` has at most, if known.
std::optional<int64_t> boundAllocation(Operation *op);

/// The start of `buffer`, as the dense `type` with these sizes.
Value viewRows(ImplicitLocOpBuilder &b, MemRefType type, Value buffer,
               ArrayRef<OpFoldResult> sizes);

/// Moves the allocation to `space`, with a static size if there are `elements`.
void placeAllocation(Operation *op, std::optional<int64_t> elements,
                     gpu::AddressSpace space);

/// Gives an allocation several buffers, if a loop hands one to its next trip.
void rotateCarriedBuffers(Operation *kernel);

/// Rewrites a copy to an scf.forall of loads and stores.
void expandCopy(memref::CopyOp op);

bool allocatesWorkgroupMemory(Operation *root);

/// Whether a kernel makes the op's value again, instead of being sent it.
bool isFreeOp(Operation *op);

/// Adds the stores of the results that the host uses to `ops`.
void sendResults(SetVector<Operation *> &ops);

/// Gives the kernel the host's vectors that it uses.
void receiveOperands(Operation *kernel);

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
void carryThroughCells(Operation *kernel);

/// Rewrites the host's loops that store to places from memory into parallel
/// ones with the same result.
void parallelizeScatters(Operation *function, const BufferAliases &aliases);

/// With `keepBounds`, affine.min and max stay, for they bound sizes.
LogicalResult lowerAffine(Operation *root, bool keepBounds);

/// Lowers affine.apply, min and max, with shifts for powers of two. Tiles have
/// no shifts, so this is for the code of threads.
void shiftForDivisions(Operation *kernel, bool keepBounds);

/// Whether scalarizeVectors takes this op of the vector dialect.
bool canScalarize(Operation *op);

/// Rewrites one thread's vector ops to its lanes: in registers if they are few,
/// else in loops. A run of neighbours in memory stays one masked access.
void scalarizeVectors(Operation *kernel, const BufferAliases &aliases);

/// If the host can tell that some of the kernel's checks pass, lets it launch a
/// copy that lacks them.
void addUncheckedVariant(Operation *kernel);

/// Gives the threads of a hand-written launch their buffers, and its parallel
/// loops.
void mapLaunch(gpu::LaunchOp launch);

/// Lets the kernel read from constant memory those `operands` that belong
/// there.
void attachTables(func::FuncOp kernel, ValueRange operands,
                  SymbolTable &symbols);

/// Leaves only scalars in the ops by which threads exchange values.
void splitCollectives(Operation *kernel);

/// Rewrites reductions and broadcasts among threads to shuffles. `block` has
/// the three sizes of the kernel's blocks.
void expandCollectives(Operation *kernel, ArrayRef<OpFoldResult> block);

} // namespace mlir::raddle

#endif // RADDLE_LIB_STAGES_DEVICECODE_DEVICECODE_H
