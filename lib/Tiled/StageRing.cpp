// Lets a contraction's loop fetch its tiles several iterations ahead.
//
//     for i < stages - 1:  fetch(i)
//     for i < steps:       wait for tile i; barrier
//                          fetch(i + stages - 1) into the slot that i - 1 left
//                          compute on slot i mod stages
//
// A tile that is a plain, wide enough load is fetched by cp.async. Any other is
// loaded into registers before the computation, and stored after it.

#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/UB/IR/UBOps.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/IRMapping.h"
#include "raddle/Dialect/Raddle.h"
#include "raddle/Tiled/Passes.h"

namespace mlir::raddle {
#define GEN_PASS_DEF_BUILDSTAGERINGS
#include "raddle/Tiled/Passes.h.inc"
} // namespace mlir::raddle

using namespace mlir;
using namespace mlir::raddle;

static bool isZeroOrUnset(Value fill) {
  while (auto broadcast = fill.getDefiningOp<vector::BroadcastOp>())
    fill = broadcast.getSource();
  return fill.getDefiningOp<ub::PoisonOp>() || matchPattern(fill, m_Zero()) ||
         matchPattern(fill, m_PosZeroFloat());
}

namespace {
struct Ring {
  vector::TransferWriteOp write;
  Value slots;
  /// Set if cp.async can do the write's whole job.
  vector::GatherOp source;
};

/// Recomputes the loop's tiles for another iteration.
class Fetch {
public:
  Fetch(ImplicitLocOpBuilder &b, scf::ForOp loop, Value step, Value stages)
      : b(b), loop(loop), slot(arith::RemUIOp::create(b, step, stages)),
        exists(arith::CmpIOp::create(b, arith::CmpIPredicate::slt, step,
                                     loop.getUpperBound())) {
    mapping.map(loop.getInductionVar(), step);
  }

  void startCopies(ArrayRef<Ring> rings) {
    for (Ring ring : rings) {
      if (!ring.source)
        continue;
      auto anchor = ring.write.getVector().getDefiningOp<AnchorOp>();
      Value positions = AnchorOp::create(b, ring.source.getIndices().getType(),
                                         recompute(ring.source.getIndices()),
                                         anchor.getDim(), anchor.getWidth());
      CopyTileOp::create(b, ring.source.getLoc(), ring.source.getBase(),
                         positions, limit(recompute(ring.source.getMask())),
                         ring.slots, slot);
    }
    if (llvm::any_of(rings, [](const Ring &ring) { return ring.source; }))
      NVVM::CpAsyncCommitGroupOp::create(b);
  }

  void startLoads(ArrayRef<Ring> rings) {
    DenseSet<Operation *> seen;
    for (Ring ring : rings)
      if (!ring.source)
        recomputeLoads(ring.write.getVector(), seen);
  }

  void finishLoads(ArrayRef<Ring> rings) {
    for (Ring ring : rings) {
      if (ring.source)
        continue;
      Value tile = recompute(ring.write.getVector());
      Value zero = arith::ConstantIndexOp::create(b, 0);
      vector::TransferWriteOp::create(b, tile, ring.slots,
                                      ValueRange{slot, zero, zero},
                                      ArrayRef{true, true});
    }
  }

private:
  /// The last iterations would fetch past the end.
  Value limit(Value mask) {
    return arith::AndIOp::create(
        b, mask, vector::BroadcastOp::create(b, mask.getType(), exists));
  }

  Value recompute(Value value) {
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

  void recomputeLoads(Value value, DenseSet<Operation *> &seen) {
    Operation *op = value.getDefiningOp();
    if (!op || loop.isDefinedOutsideOfLoop(value) || !seen.insert(op).second)
      return;
    if (isa<vector::GatherOp>(op))
      recompute(value);
    for (Value operand : op->getOperands())
      recomputeLoads(operand, seen);
  }

  ImplicitLocOpBuilder &b;
  scf::ForOp loop;
  Value slot, exists;
  IRMapping mapping;
};
} // namespace

static Ring createRing(ImplicitLocOpBuilder &b, vector::TransferWriteOp write,
                       int64_t stages) {
  auto tile = cast<MemRefType>(write.getBase().getType());
  Ring ring{
      write,
      memref::AllocOp::create(
          b, MemRefType::get({stages, tile.getDimSize(0), tile.getDimSize(1)},
                             tile.getElementType(), AffineMap(),
                             tile.getMemorySpace())),
      {}};
  auto anchor = write.getVector().getDefiningOp<AnchorOp>();
  auto gather =
      anchor ? anchor.getTile().getDefiningOp<vector::GatherOp>() : nullptr;
  if (stages > 2 && gather && isZeroOrUnset(gather.getPassThru()) &&
      anchor.getWidth() * getStorageBytes(tile.getElementType()) >= 4)
    ring.source = gather;
  return ring;
}

static void buildRings(scf::ForOp loop, int64_t stages) {
  ImplicitLocOpBuilder b(loop.getLoc(), loop);
  SmallVector<Ring> rings;
  for (auto write : loop.getOps<vector::TransferWriteOp>())
    rings.push_back(createRing(b, write, stages));
  bool isAsync =
      llvm::any_of(rings, [](const Ring &ring) { return ring.source; });

  Value count = arith::ConstantIndexOp::create(b, stages);
  Value ahead = arith::ConstantIndexOp::create(b, stages - 1);
  auto prologue =
      scf::ForOp::create(b, loop.getLowerBound(), ahead, loop.getStep());
  b.setInsertionPointToStart(prologue.getBody());
  Fetch first(b, loop, prologue.getInductionVar(), count);
  first.startCopies(rings);
  first.startLoads(rings);
  first.finishLoads(rings);

  Operation *firstProduct = *loop.getOps<vector::ContractionOp>().begin();
  b.setInsertionPointToStart(loop.getBody());
  Fetch next(b, loop, arith::AddIOp::create(b, loop.getInductionVar(), ahead),
             count);
  Value slot = arith::RemUIOp::create(b, loop.getInductionVar(), count);
  next.startLoads(rings);
  if (isAsync)
    NVVM::CpAsyncWaitGroupOp::create(b, stages - 2);
  gpu::BarrierOp::create(b);
  // The tensor cores get work first, and the copies are issued in its shadow.
  b.setInsertionPointAfter(firstProduct);
  next.startCopies(rings);
  b.setInsertionPoint(loop.getBody()->getTerminator());
  next.finishLoads(rings);
  b.setInsertionPointAfter(loop);
  if (isAsync)
    NVVM::CpAsyncWaitGroupOp::create(b, 0);

  for (Ring ring : rings) {
    Value tile = ring.write.getBase();
    ring.write.erase();
    for (Operation *user : llvm::to_vector(tile.getUsers())) {
      auto read = cast<vector::TransferReadOp>(user);
      b.setInsertionPoint(read);
      SmallVector<Value> origin = {slot};
      llvm::append_range(origin, read.getIndices());
      read.replaceAllUsesWith(Value(vector::TransferReadOp::create(
          b, read.getVectorType(), ring.slots, origin, read.getPadding(),
          ArrayRef{true, true})));
      read.erase();
    }
    tile.getDefiningOp()->erase();
  }
  for (Operation &op :
       llvm::make_early_inc_range(llvm::reverse(*loop.getBody())))
    if (isOpTriviallyDead(&op))
      op.erase();
}

namespace {
struct BuildStageRingsPass
    : raddle::impl::BuildStageRingsBase<BuildStageRingsPass> {
  void runOnOperation() override {
    getOperation()->walk([](scf::ForallOp forall) {
      ScheduleAttr schedule = getSchedule(forall);
      if (!schedule || schedule.getStages() < 2)
        return;
      for (scf::ForOp loop : llvm::to_vector(forall.getOps<scf::ForOp>()))
        if (!loop.getOps<vector::ContractionOp>().empty())
          buildRings(loop, schedule.getStages());
    });
  }
};
} // namespace
