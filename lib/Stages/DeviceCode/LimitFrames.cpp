// The driver reserves a kernel's stack frame for every thread that the chip can
// hold, whether or not the kernel has that many. So a thread's larger buffers
// move to a scratch buffer in global memory, with a part for each thread that
// is launched. Where that would be large, fewer blocks take several turns.

#include "DeviceCode.h"
#include "raddle/Stages/DeviceCode/Passes.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/IR/Matchers.h"
#include "raddle/Core/Analysis/Buffers.h"
#include "raddle/Core/Chips/Chip.h"

#include <map>

namespace mlir::raddle {
#define GEN_PASS_DEF_LIMITFRAMES
#include "raddle/Stages/DeviceCode/Passes.h.inc"
} // namespace mlir::raddle

using namespace mlir;
using namespace mlir::raddle;

/// What a thread's buffers may take of the default stack. The rest is left for
/// spills and for libdevice.
constexpr int64_t kMaxStackBufferBytes = kDefaultStackBytes * 3 / 4;
/// A launch has no more blocks than fit in this, and at least one.
constexpr int64_t kScratchBytes = int64_t{256} << 20;
constexpr int64_t kMaxThreadBytes = int64_t{1} << 30;

static int64_t getBytes(Operation *op) {
  auto type = cast<MemRefType>(op->getResult(0).getType());
  int64_t elements = std::min(type.getNumElements(), kMaxThreadBytes + 1);
  return elements * getStorageBytes(type.getElementType());
}

/// The indices of an op that loads from or stores to `use`.
static std::optional<MutableOperandRange> getIndices(OpOperand &use) {
  if (auto load = dyn_cast<memref::LoadOp>(use.getOwner()))
    return load.getIndicesMutable();
  auto store = dyn_cast<memref::StoreOp>(use.getOwner());
  if (store && &use == &store.getMemrefMutable())
    return store.getIndicesMutable();
  return std::nullopt;
}

/// LLVM makes registers of a buffer whose indices are all constant.
static bool becomesRegisters(memref::AllocaOp op) {
  return op.getType().getRank() == 0 ||
         (getBytes(op) <= kDefaultStackBytes &&
          llvm::all_of(op->getUses(), [](OpOperand &use) {
            std::optional<MutableOperandRange> indices = getIndices(use);
            return indices && llvm::all_of(*indices, [](OpOperand &index) {
                     return matchPattern(index.get(), m_Constant());
                   });
          }));
}

/// The buffers that do not fit on the stack beside the smaller ones.
static SmallVector<memref::AllocaOp> findExcess(scf::ForallOp kernel) {
  std::multimap<int64_t, memref::AllocaOp> bySize;
  kernel.walk([&](memref::AllocaOp op) {
    if (op.getType().hasStaticShape() &&
        op.getType().getLayout().isIdentity() &&
        !gpu::GPUDialect::hasWorkgroupMemoryAddressSpace(op.getType()) &&
        !becomesRegisters(op))
      bySize.emplace(getBytes(op), op);
  });
  SmallVector<memref::AllocaOp> excess;
  int64_t frame = 0;
  for (auto [bytes, op] : bySize) {
    frame += bytes;
    if (frame > kMaxStackBufferBytes)
      excess.push_back(op);
  }
  return excess;
}

static bool isOnFirstThread(Operation *op) {
  for (auto guard = op->getParentOfType<scf::IfOp>(); guard;
       guard = guard->getParentOfType<scf::IfOp>()) {
    auto test = guard.getCondition().getDefiningOp<arith::CmpIOp>();
    if (test && test.getPredicate() == arith::CmpIPredicate::eq &&
        test.getLhs().getDefiningOp<gpu::ThreadIdOp>() &&
        matchPattern(test.getRhs(), m_Zero()) &&
        guard.getThenRegion().isAncestor(op->getParentRegion()))
      return true;
  }
  return false;
}

/// Launches `blocks`, which take the kernel's `all` in turns.
static void takeTurns(scf::ForallOp kernel, Value all, Value blocks) {
  Block *body = kernel.getBody();
  auto b = ImplicitLocOpBuilder::atBlockBegin(kernel.getLoc(), body);
  Value block = kernel.getInductionVar(0);
  auto turns = scf::ForOp::create(b, block, all, blocks);
  block.replaceAllUsesExcept(turns.getInductionVar(), turns);
  turns.getBody()->getOperations().splice(
      turns.getBody()->begin(), body->getOperations(),
      std::next(turns->getIterator()), std::prev(body->end()));
  // The next turn writes the block's buffers, which this one reads.
  b.setInsertionPoint(turns.getBody()->getTerminator());
  if (turns.walk([](memref::AllocOp) { return WalkResult::interrupt(); })
          .wasInterrupted())
    gpu::BarrierOp::create(b);
  kernel.setStaticUpperBound(ShapedType::kDynamic);
  kernel.getDynamicUpperBoundMutable().assign(blocks);
}

static int64_t getAlignedBytes(Operation *op) {
  return static_cast<int64_t>(llvm::alignTo(getBytes(op), kMaxAccessBytes));
}

/// Puts the buffers of `owners` threads at `start`. Without views, their
/// elements interleave as in local memory, so that a warp's accesses coalesce.
static void moveToScratch(memref::AllocaOp op, Value scratch, Value start,
                          int64_t owners) {
  ImplicitLocOpBuilder b(op.getLoc(), op);
  Value thread = gpu::ThreadIdOp::create(b, gpu::Dimension::x);
  MemRefType::Builder type(op.getType());
  type.setMemorySpace(cast<MemRefType>(scratch.getType()).getMemorySpace());
  if (owners > 1 && llvm::all_of(op->getUses(), [](OpOperand &use) {
        return getIndices(use).has_value();
      })) {
    SmallVector<int64_t> shape(op.getType().getShape());
    shape.push_back(owners);
    Value view = memref::ViewOp::create(
        b, MemRefType(type.setShape(shape).setLayout({})), scratch, start,
        ValueRange());
    for (Operation *user : llvm::to_vector(op->getUsers()))
      user->insertOperands(user->getNumOperands(), thread);
    op.replaceAllUsesWith(view);
  } else {
    Value bytes = arith::ConstantIndexOp::create(b, getAlignedBytes(op));
    start = arith::AddIOp::create(b, start,
                                  arith::MulIOp::create(b, thread, bytes));
    Value view = memref::ViewOp::create(b, MemRefType(type), scratch, start,
                                        ValueRange());
    op.replaceAllUsesWith(
        b.createOrFold<memref::MemorySpaceCastOp>(op.getType(), view));
  }
  op.erase();
}

static LogicalResult checkSize(Operation *op, StringRef owner) {
  if (getBytes(op) <= kMaxThreadBytes)
    return success();
  return emitError(op->getLoc())
         << "each " << owner << " would have its own "
         << op->getResult(0).getType() << ", past the limit of "
         << kMaxThreadBytes << " bytes";
}

static LogicalResult limitFrame(scf::ForallOp kernel) {
  SmallVector<memref::AllocaOp> buffers = findExcess(kernel);
  SmallVector<Operation *> ofBlock;
  kernel.walk([&](memref::AllocOp op) {
    if (isGlobalBuffer(op.getType()) && op.getType().hasStaticShape())
      ofBlock.push_back(op);
  });
  if (buffers.empty() && ofBlock.empty())
    return success();
  if (!buffers.empty() && failed(checkSize(buffers.back(), "thread")))
    return failure();
  auto countOwners = [&](Operation *op) {
    return isOnFirstThread(op) ? 1 : getSchedule(kernel).getWarps() * kWarpSize;
  };
  int64_t blockBytes = 0;
  for (memref::AllocaOp op : buffers)
    blockBytes += countOwners(op) * getAlignedBytes(op);
  for (Operation *op : ofBlock) {
    if (failed(checkSize(op, "block")))
      return failure();
    blockBytes += getAlignedBytes(op);
  }

  ImplicitLocOpBuilder b(kernel.getLoc(), kernel);
  auto constant = [&](int64_t value) -> Value {
    return arith::ConstantIndexOp::create(b, value);
  };
  Value all = kernel.getUpperBound(b).front();
  Value blocks = b.createOrFold<arith::MinSIOp>(
      all, constant(std::max<int64_t>(kScratchBytes / blockBytes, 1)));
  Value scratch = memref::AllocOp::create(
      b,
      MemRefType::get(
          ShapedType::kDynamic, b.getI8Type(), MemRefLayoutAttrInterface(),
          b.getAttr<gpu::AddressSpaceAttr>(gpu::AddressSpace::Global)),
      b.createOrFold<arith::MulIOp>(blocks, constant(blockBytes)));
  if (!isEqualConstantIntOrValue(blocks, all))
    takeTurns(kernel, all, blocks);

  b.setInsertionPointToStart(kernel.getBody());
  Value start =
      arith::MulIOp::create(b, kernel.getInductionVar(0), constant(blockBytes));
  int64_t offset = 0;
  for (memref::AllocaOp op : buffers) {
    int64_t owners = countOwners(op);
    b.setInsertionPoint(op);
    Value own = arith::AddIOp::create(b, start, constant(offset));
    offset += owners * getAlignedBytes(op);
    moveToScratch(op, scratch, own, owners);
  }
  for (Operation *op : ofBlock) {
    b.setInsertionPoint(op);
    Value own = arith::AddIOp::create(b, start, constant(offset));
    offset += getAlignedBytes(op);
    IRRewriter(b).replaceOpWithNewOp<memref::ViewOp>(
        op, op->getResult(0).getType(), scratch, own, ValueRange());
  }
  return success();
}

namespace {
struct LimitFramesPass : raddle::impl::LimitFramesBase<LimitFramesPass> {
  void runOnOperation() override {
    auto limit = [](scf::ForallOp kernel) {
      if (isOnPlainRoute(kernel) && failed(limitFrame(kernel)))
        return WalkResult::interrupt();
      return WalkResult::skip();
    };
    if (getOperation().walk<WalkOrder::PreOrder>(limit).wasInterrupted())
      signalPassFailure();
  }
};
} // namespace
