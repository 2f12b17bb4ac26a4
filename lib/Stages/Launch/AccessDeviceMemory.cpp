// Makes the host reach global memory only through the driver.

#include "raddle/Core/Dialect/Raddle.h"
#include "raddle/Stages/Launch/Passes.h"

#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Affine/Utils.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Interfaces/FunctionInterfaces.h"
#include "raddle/Core/Analysis/Buffers.h"
#include "llvm/ADT/TypeSwitch.h"

namespace mlir::raddle {
#define GEN_PASS_DEF_ACCESSDEVICEMEMORY
#include "raddle/Stages/Launch/Passes.h.inc"
} // namespace mlir::raddle

using namespace mlir;
using namespace mlir::raddle;

/// The most elements that are gathered on the host's stack for one transfer.
constexpr int64_t kMaxStagedElements = 1024;

/// A host buffer, made at the function's start so that no loop repeats it.
static Value allocateOnStack(Operation *user, ArrayRef<int64_t> shape,
                             Type element) {
  auto builder = OpBuilder::atBlockBegin(
      &user->getParentOfType<FunctionOpInterface>().front());
  return memref::AllocaOp::create(builder, user->getLoc(),
                                  MemRefType::get(shape, element));
}

static void transfer(ImplicitLocOpBuilder &b, Value from, Value to) {
  gpu::MemcpyOp::create(b, Type(), ValueRange(), to, from);
}

static Value viewElement(ImplicitLocOpBuilder &b, Value buffer,
                         ValueRange indices) {
  if (indices.empty())
    return buffer;
  SmallVector<OpFoldResult> ones(indices.size(), b.getIndexAttr(1));
  // A constant index may be out of range in code that never runs, which a
  // subview allows only for an operand.
  SmallVector<OpFoldResult> offsets(indices.begin(), indices.end());
  MemRefType type = memref::SubViewOp::inferRankReducedResultType(
      {}, cast<MemRefType>(buffer.getType()), offsets, ones, ones);
  return memref::SubViewOp::create(b, type, buffer, offsets, ones, ones);
}

static void rewrite(ImplicitLocOpBuilder &b, memref::LoadOp op) {
  Value slot = allocateOnStack(op, {}, op.getType());
  transfer(b, viewElement(b, op.getMemRef(), op.getIndices()), slot);
  op.getMemrefMutable().assign(slot);
  op.getIndicesMutable().clear();
}

static void rewrite(ImplicitLocOpBuilder &b, memref::StoreOp op) {
  Value slot = allocateOnStack(op, {}, op.getValue().getType());
  memref::StoreOp::create(b, op.getValue(), slot);
  transfer(b, slot, viewElement(b, op.getMemRef(), op.getIndices()));
  op.erase();
}

static void rewrite(ImplicitLocOpBuilder &b, memref::AllocOp op) {
  op.replaceAllUsesWith(gpu::AllocOp::create(b, op.getType(), Type(),
                                             ValueRange(), op.getDynamicSizes(),
                                             op.getSymbolOperands())
                            .getMemref());
  op.erase();
}

static void rewrite(ImplicitLocOpBuilder &b, memref::DeallocOp op) {
  gpu::DeallocOp::create(b, Type(), ValueRange(), op.getMemref());
  op.erase();
}

static LogicalResult rewrite(ImplicitLocOpBuilder &b, memref::CopyOp op) {
  for (Type type : op->getOperandTypes())
    if (!isa<MemRefType>(type) || !isContiguous(cast<MemRefType>(type)))
      return emitError(op.getLoc()) << "the driver cannot copy " << type;
  transfer(b, op.getSource(), op.getTarget());
  op.erase();
  return success();
}

static void expandAffineAccess(Operation *op) {
  if (isInDeviceCode(op))
    return;
  ImplicitLocOpBuilder b(op->getLoc(), op);
  auto getIndices = [&](auto access) {
    return *affine::expandAffineMap(b, b.getLoc(), access.getAffineMap(),
                                    access.getMapOperands());
  };
  if (auto load = dyn_cast<affine::AffineLoadOp>(op)) {
    load.replaceAllUsesWith(
        memref::LoadOp::create(b, load.getMemRef(), getIndices(load))
            .getResult());
  } else {
    auto store = cast<affine::AffineStoreOp>(op);
    memref::StoreOp::create(b, store.getValue(), store.getMemRef(),
                            getIndices(store));
  }
  op->erase();
}

/// Keeps a buffer that no kernel sees on the host. Otherwise lets the stores
/// that come before its first other use share one transfer.
static void avoidTransfers(memref::AllocOp op) {
  MemRefType type = op.getType();
  if (staysOnHost(op))
    return op.getResult().setType(MemRefType::Builder(type).setMemorySpace({}));
  if (!type.hasStaticShape() || type.getNumElements() > kMaxStagedElements)
    return;

  DenseSet<Operation *> users;
  for (Operation *user : op->getUsers())
    users.insert(op->getBlock()->findAncestorOpInBlock(*user));
  SmallVector<memref::StoreOp> stores;
  for (Operation *next = op->getNextNode(); next; next = next->getNextNode()) {
    if (!users.contains(next))
      continue;
    if (!isa<memref::StoreOp>(next))
      break;
    stores.push_back(cast<memref::StoreOp>(next));
  }
  if (stores.size() < 2)
    return;
  Value staged = allocateOnStack(op, type.getShape(), type.getElementType());
  for (memref::StoreOp store : stores)
    store.getMemrefMutable().assign(staged);
  ImplicitLocOpBuilder b(op.getLoc(), stores.back()->getNextNode());
  transfer(b, staged, op);
}

static LogicalResult rewriteHostOp(Operation *op) {
  if (llvm::none_of(op->getOperandTypes(), isGlobalBuffer) &&
      llvm::none_of(op->getResultTypes(), isGlobalBuffer))
    return success();
  if (isInDeviceCode(op))
    return success();
  ImplicitLocOpBuilder b(op->getLoc(), op);
  return TypeSwitch<Operation *, LogicalResult>(op)
      .Case<memref::LoadOp, memref::StoreOp, memref::AllocOp,
            memref::DeallocOp>([&](auto typed) {
        rewrite(b, typed);
        return success();
      })
      .Case([&](memref::CopyOp copy) { return rewrite(b, copy); })
      .Default([](Operation *other) -> LogicalResult {
        if (isa<gpu::GPUDialect>(other->getDialect()) ||
            (!hasEffect<MemoryEffects::Read>(other) &&
             !hasEffect<MemoryEffects::Write>(other)))
          return success();
        return emitError(other->getLoc())
               << "'" << other->getName()
               << "' cannot reach device memory from host code";
      });
}

namespace {
struct AccessDeviceMemory
    : raddle::impl::AccessDeviceMemoryBase<AccessDeviceMemory> {
  void runOnOperation() override {
    getOperation().walk([](Operation *op) {
      if (isa<affine::AffineLoadOp, affine::AffineStoreOp>(op))
        expandAffineAccess(op);
    });
    spellOutExpansions(getOperation());
    getOperation().walk([](memref::AllocOp op) {
      if (isGlobalBuffer(op.getType()))
        avoidTransfers(op);
    });
    auto rewriteOp = [](Operation *op) {
      return WalkResult(rewriteHostOp(op));
    };
    if (getOperation().walk(rewriteOp).wasInterrupted())
      signalPassFailure();
  }
};
} // namespace
