// A vector becomes a buffer, and a memref becomes several scalars. Neither then
// fits the place that it had among the values that a loop or a branch carries.

#include "DeviceCode.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"

using namespace mlir;
using namespace mlir::raddle;

/// Each of `sources` flows into some of `targets`. A constant takes its place.
static void useCell(Operation *op, ArrayRef<OpOperand *> sources,
                    ArrayRef<Value> targets) {
  Type type = targets.front().getType();
  if (!isa<VectorType, MemRefType>(type))
    return;
  ImplicitLocOpBuilder b(op->getLoc(), op);
  Value cell = memref::AllocaOp::create(
      b, MemRefType::get(
             {}, type, MemRefLayoutAttrInterface(),
             b.getAttr<gpu::AddressSpaceAttr>(gpu::AddressSpace::Private)));
  Value nothing = arith::ConstantIntOp::create(b, 0, 1);
  for (OpOperand *source : sources) {
    b.setInsertionPoint(source->getOwner());
    memref::StoreOp::create(b, source->get(), cell);
    source->set(nothing);
  }
  for (Value target : targets) {
    b.setInsertionPointAfterValue(target);
    target.replaceAllUsesWith(memref::LoadOp::create(b, cell, ValueRange()));
    target.setType(nothing.getType());
  }
}

static OpOperand *getYielded(Region &region, size_t number) {
  return &region.front().getTerminator()->getOpOperand(number);
}

static void useCells(Operation *op) {
  if (auto loop = dyn_cast<scf::ForOp>(op)) {
    for (auto [number, init] : llvm::enumerate(loop.getInitArgsMutable()))
      useCell(op, {&init, getYielded(loop.getRegion(), number)},
              {loop.getRegionIterArg(number), loop.getResult(number)});
  } else if (auto loop = dyn_cast<scf::WhileOp>(op)) {
    for (auto [number, init] : llvm::enumerate(loop.getInitsMutable()))
      useCell(op, {&init, getYielded(loop.getAfter(), number)},
              {loop.getBeforeArguments()[number]});
    for (auto [number, result] : llvm::enumerate(loop.getResults()))
      useCell(op, getYielded(loop.getBefore(), number + 1),
              {loop.getAfterArguments()[number], result});
  } else if (isa<scf::IfOp, scf::IndexSwitchOp, scf::ExecuteRegionOp>(op)) {
    for (OpResult result : op->getResults()) {
      SmallVector<OpOperand *> sources;
      for (Region &region : op->getRegions())
        sources.push_back(getYielded(region, result.getResultNumber()));
      useCell(op, sources, result);
    }
  }
}

void raddle::carryThroughCells(Operation *kernel) {
  kernel->getRegion(0).walk(useCells);
}
