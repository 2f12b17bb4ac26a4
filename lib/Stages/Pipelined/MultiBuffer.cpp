#include "MultiBuffer.h"

#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/UB/IR/UBOps.h"

using namespace mlir;
using namespace mlir::raddle;

static bool isZeroOrUnset(Value fill) {
  while (auto broadcast = fill.getDefiningOp<vector::BroadcastOp>())
    fill = broadcast.getSource();
  return fill.getDefiningOp<ub::PoisonOp>() || matchPattern(fill, m_Zero()) ||
         matchPattern(fill, m_PosZeroFloat());
}

MultiBuffer::MultiBuffer(ImplicitLocOpBuilder &b, WriteSharedOp write,
                         int64_t count, bool mayCopy)
    : write(write) {
  auto tile = cast<MemRefType>(write.getDest().getType());
  slots = memref::AllocOp::create(
      b, MemRefType::get({count, tile.getDimSize(0), tile.getDimSize(1)},
                         tile.getElementType(), AffineMap(),
                         tile.getMemorySpace()));
  auto anchor = write.getTile().getDefiningOp<AnchorOp>();
  auto gather =
      anchor ? anchor.getTile().getDefiningOp<vector::GatherOp>() : nullptr;
  if (mayCopy && gather && isZeroOrUnset(gather.getPassThru()) &&
      isZeroInteger(gather.getOffsets().front()) &&
      anchor.getWidth() * getStorageBytes(tile.getElementType()) >= 4)
    source = gather;
}

void MultiBuffer::store(ImplicitLocOpBuilder &b, Value tile, Value slot) const {
  WriteSharedOp::create(b, Type(), tile, SlotOp::create(b, slots, slot));
}

void MultiBuffer::copy(ImplicitLocOpBuilder &b, Value positions, Value mask,
                       Value slot) {
  auto anchor = write.getTile().getDefiningOp<AnchorOp>();
  CopyTileOp::create(b, source.getLoc(), source.getBase(), positions, mask,
                     anchor.getDim(), anchor.getWidth(),
                     SlotOp::create(b, slots, slot));
}

void MultiBuffer::replaceTile(ImplicitLocOpBuilder &b, Value slot) {
  Value tile = write.getDest();
  tile.replaceAllUsesWith(SlotOp::create(b, slots, slot));
  write.erase();
  tile.getDefiningOp()->erase();
}

OtherTrip::OtherTrip(ImplicitLocOpBuilder &b, scf::ForOp loop, Value step)
    : b(b), loop(loop),
      exists(arith::CmpIOp::create(b, arith::CmpIPredicate::slt, step,
                                   loop.getUpperBound())) {
  mapping.map(loop.getInductionVar(), step);
}

Value OtherTrip::limit(Value mask) {
  return arith::AndIOp::create(
      b, mask, vector::BroadcastOp::create(b, mask.getType(), exists));
}

Value OtherTrip::recompute(Value value) {
  if (loop.isDefinedOutsideOfLoop(value) || mapping.contains(value))
    return mapping.lookupOrDefault(value);
  Operation *op = value.getDefiningOp();
  for (Value operand : op->getOperands())
    recompute(operand);
  auto gather = dyn_cast<vector::GatherOp>(op);
  Value mask = gather ? limit(recompute(gather.getMask())) : Value();
  Operation *copy = b.clone(*op, mapping);
  if (gather)
    cast<vector::GatherOp>(copy).getMaskMutable().assign(mask);
  return mapping.lookup(value);
}

bool raddle::canFetchAhead(Value value, Operation *scope) {
  SetVector<Value> needed;
  needed.insert(value);
  for (size_t next = 0; next < needed.size(); ++next) {
    value = needed[next];
    if (!scope->isAncestor(value.getParentRegion()->getParentOp()))
      continue;
    Operation *op = value.getDefiningOp();
    if (!op) {
      auto loop = dyn_cast<scf::ForOp>(value.getParentRegion()->getParentOp());
      if (loop && value != loop.getInductionVar())
        return false;
      continue;
    }
    if (isa<vector::GatherOp, ReadBoxOp>(op)) {
      if (llvm::any_of(op->getOperand(0).getUsers(), [&](Operation *user) {
            return scope->isAncestor(user) &&
                   isa<vector::ScatterOp, WriteBoxOp>(user);
          }))
        return false;
    } else if (!isMemoryEffectFree(op) || isa<RegionBranchOpInterface>(op)) {
      return false;
    }
    needed.insert_range(op->getOperands());
  }
  return true;
}
