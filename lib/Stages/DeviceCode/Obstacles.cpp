#include "Obstacles.h"
#include "DeviceCode.h"
#include "ParallelNest.h"

#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "raddle/Core/Dialect/Raddle.h"

using namespace mlir;
using namespace mlir::raddle;

/// The largest buffer of global memory that a kernel replaces with its own.
constexpr int64_t kMaxScratchBytes = 16384;

bool raddle::canIgnoreMapping(Operation *loop) {
  return !contains(loop, [](Operation *op) {
    return isa<memref::AllocaOp>(op) ||
           isa<gpu::GPUDialect>(op->getDialect()) ||
           (isa<memref::AllocOp>(op) &&
            !isGlobalBuffer(op->getResult(0).getType()));
  });
}

static bool isInLoopOverBuffers(Operation *op, Operation *root) {
  for (; op != root; op = op->getParentOp())
    if (llvm::any_of(op->getBlock()->getArguments(), [](BlockArgument carried) {
          return isBuffer(carried) && !carried.use_empty();
        }))
      return true;
  return false;
}

/// Adds the ops of `root` that compute `value`, if the host can run them all.
static bool findHostOps(Value value, Operation *root,
                        SetVector<Operation *> &ops) {
  constexpr size_t kMaxOps = 64;
  Operation *op = value.getDefiningOp();
  if (!root->isAncestor(value.getParentRegion()->getParentOp()) ||
      ops.contains(op))
    return true;
  if (!op || op->getNumRegions() != 0 || !isPure(op) || ops.size() > kMaxOps ||
      !llvm::is_contained({"affine", "arith", "memref"},
                          op->getName().getDialectNamespace()) ||
      !llvm::all_of(op->getOperands(), [&](Value operand) {
        return findHostOps(operand, root, ops);
      }))
    return false;
  ops.insert(op);
  return true;
}

static std::optional<SetVector<Operation *>>
findSizesOnHost(Operation *allocation, Operation *root) {
  SetVector<Operation *> ops;
  if (!llvm::all_of(allocation->getOperands(), [&](Value size) {
        return findUpperBound(size) || findHostOps(size, root, ops);
      }))
    return std::nullopt;
  return ops;
}

void raddle::hoistSizes(Operation *kernel) {
  kernel->walk([&](memref::AllocOp op) {
    if (op->getNumOperands() == 0 || boundAllocation(op))
      return;
    std::optional<SetVector<Operation *>> ops = findSizesOnHost(op, kernel);
    if (!ops)
      return;
    SmallVector<OpFoldResult> sizes = op.getMixedSizes();
    ImplicitLocOpBuilder b(op.getLoc(), kernel);
    for (OpOperand &size : op->getOpOperands())
      if (std::optional<int64_t> bound = findUpperBound(size.get()))
        size.set(arith::ConstantIndexOp::create(b, *bound));
    for (Operation *own : *ops)
      own->moveBefore(kernel);
    b.setInsertionPointAfter(op);
    Value view = viewRows(b, op.getType(), op, sizes);
    op.getResult().replaceAllUsesExcept(view, view.getDefiningOp());
  });
}

/// Where the user has not asked for a kernel, the host keeps the hard cases.
static bool canAllocateInKernel(Operation *op, Operation *root) {
  bool isLaunch = isa<gpu::LaunchOp>(root);
  if (!isLaunch && !isMapped(root) && isInLoopOverBuffers(op, root))
    return false;
  auto type = cast<MemRefType>(op->getResult(0).getType());
  std::optional<int64_t> elements = boundAllocation(op);
  if (!elements) {
    // The stack grows until the end of the allocation's block.
    if (!type.getLayout().isIdentity() ||
        llvm::any_of(op->getBlock()->getTerminator()->getOperands(), isBuffer))
      return false;
    if (isLaunch && !gpu::GPUDialect::hasWorkgroupMemoryAddressSpace(type))
      return true;
    return (isLaunch || (isMapped(root) && !canIgnoreMapping(root))) &&
           isa<memref::AllocOp>(op) && findSizesOnHost(op, root);
  }
  return isLaunch || isMapped(root) || !isGlobalBuffer(type) ||
         *elements <= kMaxScratchBytes / getStorageBytes(type.getElementType());
}

static bool canRunInKernel(Operation *op, Operation *root) {
  // It is a kernel itself, and only there do threads have ids of the user's.
  if (isa<gpu::LaunchOp>(op))
    return op == root;
  if (isa<gpu::GlobalIdOp, gpu::ThreadIdOp, gpu::BlockIdOp, gpu::BlockDimOp,
          gpu::GridDimOp, gpu::DynamicSharedMemoryOp>(op))
    return isa<gpu::LaunchOp>(root);
  if (llvm::any_of(op->getOperandTypes(), llvm::IsaPred<UnrankedMemRefType>) ||
      llvm::any_of(op->getRegions(), [](Region &region) {
        return llvm::hasNItemsOrMore(region, 2);
      }))
    return false;
  if (isa<memref::AllocOp, memref::AllocaOp>(op))
    return canAllocateInKernel(op, root);
  if (isa<scf::ParallelOp>(op))
    return llvm::none_of(op->getResultTypes(), llvm::IsaPred<ShapedType>);
  if (isa<func::CallOp, memref::ExtractAlignedPointerAsIndexOp,
          memref::PrefetchOp, UnrealizedConversionCastOp>(op))
    return isa<gpu::LaunchOp>(root);
  StringRef dialect = op->getName().getDialectNamespace();
  if (dialect == "vector")
    return canScalarize(op);
  if (dialect == "memref")
    return isAtomic(op) ||
           isa<memref::AssumeAlignmentOp, memref::AtomicYieldOp, memref::CastOp,
               memref::CollapseShapeOp, memref::CopyOp, memref::DimOp,
               memref::ExpandShapeOp, memref::ExtractStridedMetadataOp,
               memref::GetGlobalOp, memref::LoadOp, memref::MemorySpaceCastOp,
               memref::ReinterpretCastOp, memref::StoreOp, memref::SubViewOp,
               memref::TransposeOp, memref::ViewOp>(op);
  return isa<cf::AssertOp>(op) ||
         llvm::is_contained({"affine", "arith", "complex", "gpu", "index",
                             "llvm", "math", "nvgpu", "nvvm", "scf", "ub"},
                            dialect);
}

Operation *raddle::findObstacle(Operation *root) {
  if (llvm::any_of(root->getResults(), [](Value result) {
        return isBuffer(result) && !result.use_empty();
      }))
    return root;
  Operation *obstacle = nullptr;
  contains(root, [&](Operation *op) {
    obstacle = canRunInKernel(op, root) ? nullptr : op;
    return obstacle != nullptr;
  });
  return obstacle;
}

LogicalResult raddle::reportObstacle(Operation *obstacle, StringRef place) {
  if (isa<memref::AllocOp, memref::AllocaOp>(obstacle))
    return emitError(obstacle->getLoc())
           << "a buffer inside a kernel needs sizes that have constant bounds, "
              "or that the host knows";
  return emitError(obstacle->getLoc())
         << "'" << obstacle->getName() << "' cannot run in " << place;
}
