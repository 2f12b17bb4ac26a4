// Brings a hand-written gpu.launch into the form that the later passes know.

#include "GpuOps.h"

#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "raddle/Core/Chips/Chip.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::raddle;

static Value pick(gpu::KernelDim3 values, gpu::Dimension dimension) {
  return std::array{values.x, values.y, values.z}[static_cast<int>(dimension)];
}

void raddle::expandIds(gpu::LaunchOp launch) {
  gpu::KernelDim3 grid = launch.getGridSizeOperandValues();
  gpu::KernelDim3 block = launch.getBlockSizeOperandValues();
  gpu::KernelDim3 thread = launch.getThreadIds();
  // The host's own numbers are those that its checks speak of.
  for (gpu::Dimension dimension :
       {gpu::Dimension::x, gpu::Dimension::y, gpu::Dimension::z}) {
    pick(launch.getGridSize(), dimension)
        .replaceAllUsesWith(pick(grid, dimension));
    pick(launch.getBlockSize(), dimension)
        .replaceAllUsesWith(pick(block, dimension));
  }

  launch.getBody().walk([&](Operation *op) {
    ImplicitLocOpBuilder b(op->getLoc(), op);
    auto combine = [&](Value outer, Value size, Value inner) {
      return b.createOrFold<arith::AddIOp>(
          b.createOrFold<arith::MulIOp>(outer, size), inner);
    };
    auto getWarpSize = [&]() -> Value {
      return arith::ConstantIndexOp::create(b, kWarpSize);
    };
    auto getThread = [&] {
      return combine(combine(thread.z, block.y, thread.y), block.x, thread.x);
    };
    Value value =
        TypeSwitch<Operation *, Value>(op)
            .Case([&](gpu::ThreadIdOp id) {
              return pick(thread, id.getDimension());
            })
            .Case([&](gpu::BlockIdOp id) {
              return pick(launch.getBlockIds(), id.getDimension());
            })
            .Case([&](gpu::BlockDimOp id) {
              return pick(block, id.getDimension());
            })
            .Case([&](gpu::GridDimOp id) {
              return pick(grid, id.getDimension());
            })
            .Case([&](gpu::GlobalIdOp id) {
              return combine(pick(launch.getBlockIds(), id.getDimension()),
                             pick(block, id.getDimension()),
                             pick(thread, id.getDimension()));
            })
            .Case([&](gpu::SubgroupSizeOp) { return getWarpSize(); })
            .Case([&](gpu::LaneIdOp) {
              Value own = getThread();
              return arith::RemUIOp::create(b, own, getWarpSize());
            })
            .Case([&](gpu::SubgroupIdOp) {
              Value own = getThread();
              return arith::DivUIOp::create(b, own, getWarpSize());
            })
            .Case([&](gpu::NumSubgroupsOp) {
              Value threads = b.createOrFold<arith::MulIOp>(
                  b.createOrFold<arith::MulIOp>(block.x, block.y), block.z);
              return b.createOrFold<arith::CeilDivUIOp>(threads, getWarpSize());
            })
            .Default(nullptr);
    if (value)
      IRRewriter(b).replaceOp(op, value);
  });
}

/// That is how upstream's gpu.map_forall_to_blocks leaves a loop over blocks.
static bool holdsOnlyTiles(gpu::LaunchOp launch) {
  gpu::KernelDim3 block = launch.getBlockSizeOperandValues();
  if (launch.hasClusterSize() || !isOneInteger(block.x) ||
      !isOneInteger(block.y) || !isOneInteger(block.z))
    return false;
  bool hasTiles = false;
  WalkResult walk = launch.getBody().walk([&](Operation *op) {
    auto loop = dyn_cast<scf::ForallOp>(op);
    hasTiles |=
        loop || isa<linalg::LinalgOp, linalg::SoftmaxOp, vector::ContractionOp,
                    vector::MultiDimReductionOp, vector::TransferWriteOp>(op);
    return WalkResult(
        success(isa<gpu::BarrierOp, gpu::TerminatorOp>(op) ||
                (!llvm::is_contained({"func", "gpu", "llvm", "nvgpu", "nvvm"},
                                     op->getName().getDialectNamespace()) &&
                 !isa<vector::PrintOp>(op))));
  });
  return hasTiles && !walk.wasInterrupted();
}

void raddle::convertToForall(gpu::LaunchOp launch) {
  if (!holdsOnlyTiles(launch))
    return;
  IRRewriter rewriter(launch);
  ImplicitLocOpBuilder b(launch.getLoc(), launch);
  gpu::KernelDim3 grid = launch.getGridSizeOperandValues();
  auto getMapping = [&](gpu::MappingId id) -> Attribute {
    return b.getAttr<gpu::GPUBlockMappingAttr>(id);
  };
  auto loop = scf::ForallOp::create(
      b, getAsOpFoldResult({grid.z, grid.y, grid.x}), ValueRange(),
      b.getArrayAttr({getMapping(gpu::MappingId::DimZ),
                      getMapping(gpu::MappingId::DimY),
                      getMapping(gpu::MappingId::DimX)}));
  Block &body = launch.getBody().front();
  SmallVector<Value> arguments(llvm::reverse(loop.getInductionVars()));
  b.setInsertionPoint(loop);
  arguments.resize(body.getNumArguments(),
                   arith::ConstantIndexOp::create(b, 0));
  body.getTerminator()->erase();
  rewriter.inlineBlockBefore(&body, loop.getTerminator(), arguments);
  launch.erase();
}
