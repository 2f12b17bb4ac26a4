#include "MultiBuffer.h"

#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/UB/IR/UBOps.h"
#include "mlir/IR/Iterators.h"
#include "raddle/Core/Dialect/Raddle.h"

using namespace mlir;
using namespace mlir::raddle;

static bool isZeroOrUnset(Value fill) {
  while (auto broadcast = fill.getDefiningOp<vector::BroadcastOp>())
    fill = broadcast.getSource();
  return fill.getDefiningOp<ub::PoisonOp>() || matchPattern(fill, m_Zero()) ||
         matchPattern(fill, m_PosZeroFloat());
}

MultiBuffer::MultiBuffer(ImplicitLocOpBuilder &b, vector::TransferWriteOp write,
                         int64_t count, bool mayCopy)
    : write(write) {
  auto tile = cast<MemRefType>(write.getBase().getType());
  slots = memref::AllocOp::create(
      b, MemRefType::get({count, tile.getDimSize(0), tile.getDimSize(1)},
                         tile.getElementType(), AffineMap(),
                         tile.getMemorySpace()));
  auto anchor = write.getVector().getDefiningOp<AnchorOp>();
  auto gather =
      anchor ? anchor.getTile().getDefiningOp<vector::GatherOp>() : nullptr;
  if (mayCopy && gather && isZeroOrUnset(gather.getPassThru()) &&
      anchor.getWidth() * getStorageBytes(tile.getElementType()) >= 4)
    source = gather;
}

void MultiBuffer::store(ImplicitLocOpBuilder &b, Value tile, Value slot) const {
  Value zero = arith::ConstantIndexOp::create(b, 0);
  vector::TransferWriteOp::create(b, tile, slots, ValueRange{slot, zero, zero},
                                  ArrayRef{true, true});
}

void MultiBuffer::copy(ImplicitLocOpBuilder &b, Value positions, Value mask,
                       Value slot) {
  auto anchor = write.getVector().getDefiningOp<AnchorOp>();
  positions = AnchorOp::create(b, positions.getType(), positions,
                               anchor.getDim(), anchor.getWidth());
  CopyTileOp::create(b, source.getLoc(), source.getBase(), positions, mask,
                     slots, slot);
}

void MultiBuffer::replaceTile(Value slot) {
  Value tile = write.getBase();
  write.erase();
  for (Operation *user : llvm::to_vector(tile.getUsers())) {
    auto read = cast<vector::TransferReadOp>(user);
    ImplicitLocOpBuilder b(read.getLoc(), read);
    SmallVector<Value> origin = {slot};
    llvm::append_range(origin, read.getIndices());
    read.replaceAllUsesWith(Value(vector::TransferReadOp::create(
        b, read.getVectorType(), slots, origin, read.getPadding(),
        ArrayRef{true, true})));
    read.erase();
  }
  tile.getDefiningOp()->erase();
}

void raddle::eraseDeadOps(Operation *root) {
  root->walk<WalkOrder::PostOrder, ReverseIterator>([](Operation *op) {
    if (op->getNumRegions() == 0 && isOpTriviallyDead(op))
      op->erase();
  });
}
