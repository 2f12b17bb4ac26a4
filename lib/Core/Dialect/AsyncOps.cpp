#include "Verifiers.h"

#include "mlir/Dialect/GPU/IR/GPUDialect.h"

using namespace mlir;
using namespace mlir::raddle;

constexpr size_t kMaxBoxDims = 5;
constexpr int64_t kMaxBoxSide = 256;

template <typename BoxOp>
static LogicalResult verifyBox(BoxOp op, Value flat, Value tile) {
  if (auto type = cast<ShapedType>(flat.getType());
      !type.hasRank() || type.getRank() != 1 ||
      type.getElementType() != getElementTypeOrSelf(tile))
    return op.emitOpError("needs a flat buffer of the tile's elements");
  size_t dims = op.getOrigin().size();
  if (dims < 2 || dims > kMaxBoxDims || op.getSizes().size() != dims ||
      op.getStrides().size() != dims)
    return op.emitOpError("needs two to five dimensions");
  if (op.getAcross() < 1 || op.getAcross() >= dims || op.getInner() > 1)
    return op.emitOpError("needs lines along one of the tile's dimensions, and "
                          "counted by a later one of the tensor's");
  ArrayRef<int64_t> shape = getShape(tile);
  int64_t lines = shape[1 - op.getInner()];
  if (shape[op.getInner()] * getStorageBytes(getElementTypeOrSelf(tile)) % 32 ||
      lines % 8 != 0 || lines < 0 || lines > kMaxBoxSide)
    return op.emitOpError("needs a multiple of 32 bytes in a line, and of 8 "
                          "lines up to 256");
  return success();
}

template <typename OpTy>
static LogicalResult verifyWindows(OpTy op) {
  std::optional<ArrayRef<int64_t>> windows = op.getWindows();
  if (windows &&
      (windows->empty() || windows->size() + 6 != 3 * op.getSizes().size()))
    return op.emitOpError("needs windows for all dimensions but two");
  return success();
}

template <typename BoxOp>
static LogicalResult verifyRead(BoxOp op, Value tile) {
  if (failed(verifyBox(op, op.getSource(), tile)) || failed(verifyWindows(op)))
    return failure();
  if (3 * op.getTaps().size() !=
      op.getWindows().value_or(ArrayRef<int64_t>()).size())
    return op.emitOpError("needs a tap for each dimension of its windows");
  if (op.getWindows() && (op.getAcross() != 1 || op.getMulticast()))
    return op.emitOpError("reads windows across 1, with no multicast");
  return success();
}

LogicalResult ReadBoxOp::verify() { return verifyRead(*this, getTile()); }

LogicalResult WriteBoxOp::verify() {
  return failure(failed(verifyBox(*this, getDest(), getTile())) ||
                 failed(verifyUpdate(*this, getDest(), getResult())));
}

LogicalResult WaitOp::verify() {
  if (!llvm::equal(getOperandTypes(), getResultTypes()))
    return emitOpError("must give its operands");
  return success();
}

//===----------------------------------------------------------------------===//
// Producers and consumers
//===----------------------------------------------------------------------===//

unsigned SpecializeOp::findRole(Region *region) {
  while (region->getParentOp() != getOperation())
    region = region->getParentRegion();
  return region->getRegionNumber();
}

LogicalResult SpecializeOp::verify() {
  if (getRoles().empty() || getWarps().size() != getRoles().size() ||
      getRegisters().size() != getRoles().size())
    return emitOpError("needs warps and registers for each role");
  if ((*this)->getParentOfType<SpecializeOp>())
    return emitOpError("cannot be inside a role");
  int64_t total = 0;
  for (auto [warps, registers] : llvm::zip_equal(getWarps(), getRegisters())) {
    if (warps < 1 || warps > kMaxBlockWarps || warps % kWarpgroupWarps != 0)
      return emitOpError("needs whole warpgroups for each role");
    if (registers < 24 || registers > 256 || registers % 8 != 0)
      return emitOpError("needs a multiple of 8 registers, from 24 to 256");
    total += warps * kWarpSize * registers;
  }
  if (getAllWarps() > kMaxBlockWarps ||
      total > getAllWarps() * kWarpSize * getLaunchRegisters(getAllWarps()))
    return emitOpError("needs more warps or registers than a block has");
  return success();
}

LogicalResult QueueOp::verify() {
  if (!isInWorkgroupMemory(getQueue()) || getType().getDimSize(0) < 1 ||
      getType().getDimSize(1) != 2)
    return emitOpError("needs two barriers for each slot, in workgroup memory");
  if (getBoxBytes() == 0 && !getByThreads())
    return emitOpError("is filled neither by boxes nor by threads");
  Region *producer = nullptr;
  for (Operation *user : getQueue().getUsers()) {
    auto roles = user->getParentOfType<SpecializeOp>();
    if (!roles || !isa<AcquireOp, CommitOp, CopyBoxOp>(user))
      continue;
    Region *own = &roles.getRoles()[roles.findRole(user->getParentRegion())];
    if (producer && producer != own)
      return emitOpError("has more than one producer");
    producer = own;
  }
  return success();
}

static LogicalResult verifyQueueUser(Operation *op, Value queue) {
  auto roles = op->getParentOfType<SpecializeOp>();
  auto definition = queue.getDefiningOp<QueueOp>();
  if (!roles || !definition || roles->isAncestor(definition))
    return op->emitOpError("must be in a role, and use a raddle.queue from "
                           "outside the roles");
  return success();
}

static LogicalResult verifyAcquired(Operation *op, Value queue, Value slot) {
  auto acquire = slot.getDefiningOp<AcquireOp>();
  if (!acquire || acquire.getQueue() != queue)
    return op->emitOpError("needs a slot that was acquired from its queue");
  return success();
}

LogicalResult AcquireOp::verify() { return verifyQueueUser(*this, getQueue()); }
LogicalResult AwaitOp::verify() { return verifyQueueUser(*this, getQueue()); }
LogicalResult ReleaseOp::verify() { return verifyQueueUser(*this, getQueue()); }
LogicalResult SkipOp::verify() { return verifyQueueUser(*this, getQueue()); }

static LogicalResult verifyTurn(Operation *op, std::optional<uint64_t> other) {
  auto roles = op->getParentOfType<SpecializeOp>();
  if (!roles || other >= roles.getRoles().size() ||
      other == roles.findRole(op->getParentRegion()))
    return op->emitOpError("must be in a role, and name another");
  if (!other && roles.getWarps()[roles.findRole(op->getParentRegion())] <=
                    kWarpgroupWarps)
    return op->emitOpError("needs a role of several warpgroups");
  return success();
}

LogicalResult TakeTurnOp::verify() {
  if (getRole().has_value() != static_cast<bool>(getCondition()))
    return emitOpError("needs a role and a condition, or neither");
  return verifyTurn(*this, getRole());
}

LogicalResult PassTurnOp::verify() { return verifyTurn(*this, getRole()); }

LogicalResult CommitOp::verify() {
  return verifyAcquired(*this, getQueue(), getSlot());
}

LogicalResult CopyBoxOp::verify() {
  if (!isInWorkgroupMemory(getDest()))
    return emitOpError("needs a tile in workgroup memory");
  return failure(failed(verifyRead(*this, getDest())) ||
                 failed(verifyAcquired(*this, getQueue(), getSlot())));
}

//===----------------------------------------------------------------------===//
// Between the host and a kernel
//===----------------------------------------------------------------------===//

LogicalResult TensorMapOp::verify() {
  ArrayRef<int64_t> box = getBox();
  if (box.size() != getSizes().size() || box.size() < 2 ||
      box.size() > kMaxBoxDims)
    return emitOpError("needs a box of its two to five dimensions");
  if (llvm::any_of(box,
                   [](int64_t side) { return side < 1 || side > kMaxBoxSide; }))
    return emitOpError("needs a box with sides from 1 to 256");
  if (!llvm::is_contained({1, 2, 4}, getElementBytes()) ||
      !llvm::is_contained({32, 64, 128}, box.front() * getElementBytes()))
    return emitOpError("needs lines of 32, 64 or 128 bytes, in elements of 1, "
                       "2 or 4");
  return failure(failed(verifyWindows(*this)) ||
                 failed(verifyOutsideKernels(*this)));
}

LogicalResult MapAddressOp::verify() {
  if (Operation *map = getMap().getDefiningOp();
      map && !isa<TensorMapOp, UnrealizedConversionCastOp>(map))
    return emitOpError("needs a parameter, or a raddle.tensor_map");
  return success();
}

LogicalResult MultiprocessorsOp::verify() {
  return verifyOutsideKernels(*this);
}
