// A hand-written launch is the code of one thread already.

#include "DeviceCode.h"
#include "ParallelNest.h"

#include "raddle/Core/Builder/BufferTypes.h"
#include "raddle/Core/Chips/Chip.h"

using namespace mlir;
using namespace mlir::raddle;

/// The number of an id among `sizes`, and how many there are.
static std::pair<Value, Value>
linearize(ImplicitLocOpBuilder &b, gpu::KernelDim3 id, gpu::KernelDim3 sizes) {
  Value number = id.z;
  Value count = sizes.z;
  for (auto [own, size] :
       {std::pair(id.y, sizes.y), std::pair(id.x, sizes.x)}) {
    number = b.createOrFold<arith::AddIOp>(
        b.createOrFold<arith::MulIOp>(number, size), own);
    count = b.createOrFold<arith::MulIOp>(count, size);
  }
  return {number, count};
}

/// Each block, warp or thread takes its share. With no mapping, each takes all.
static void spread(scf::ForallOp loop, gpu::LaunchOp launch) {
  ImplicitLocOpBuilder b(loop.getLoc(), loop);
  Value first = arith::ConstantIndexOp::create(b, 0);
  Value count = arith::ConstantIndexOp::create(b, 1);
  bool sharesBlock = isMapped(loop) && !isMappedToBlocks(loop);
  if (isMappedToBlocks(loop)) {
    std::tie(first, count) =
        linearize(b, launch.getBlockIds(), launch.getGridSizeOperandValues());
  } else if (sharesBlock) {
    std::tie(first, count) =
        linearize(b, launch.getThreadIds(), launch.getBlockSizeOperandValues());
    auto has = [&](auto isOfKind) {
      return llvm::any_of(*loop.getMapping(), isOfKind);
    };
    Value together = arith::ConstantIndexOp::create(
        b, has(llvm::IsaPred<gpu::GPUWarpgroupMappingAttr>)
               ? kWarpgroupWarps * kWarpSize
           : has(llvm::IsaPred<gpu::GPUWarpMappingAttr>) ? kWarpSize
                                                         : 1);
    first = b.createOrFold<arith::DivUIOp>(first, together);
    count = b.createOrFold<arith::CeilDivUIOp>(count, together);
    if (has(llvm::IsaPred<gpu::GPULaneMappingAttr>)) {
      count = arith::ConstantIndexOp::create(b, kWarpSize);
      first = arith::RemUIOp::create(b, first, count);
    }
  }
  // Only a loop that the whole block reaches ends in a barrier.
  for (auto outer = loop->getParentOfType<scf::ForallOp>(); outer;
       outer = outer->getParentOfType<scf::ForallOp>())
    sharesBlock &= !isMapped(outer) || isMappedToBlocks(outer);
  ParallelNest(loop).spread(b, first, count);
  if (sharesBlock)
    gpu::BarrierOp::create(b);
}

void raddle::mapLaunch(gpu::LaunchOp launch) {
  launch.walk([](Operation *op) {
    if (auto copy = dyn_cast<memref::CopyOp>(op))
      return expandCopy(copy);
    if (!isa<memref::AllocOp, memref::AllocaOp>(op))
      return;
    bool isShared = gpu::GPUDialect::hasWorkgroupMemoryAddressSpace(
        cast<MemRefType>(op->getResult(0).getType()));
    placeAllocation(op, boundAllocation(op),
                    isShared ? gpu::AddressSpace::Workgroup
                             : gpu::AddressSpace::Private);
  });
  launch.walk([&](scf::ForallOp loop) { spread(loop, launch); });
  launch->setAttr(kScheduleAttr, ScheduleAttr::getPlain(launch.getContext()));
}
