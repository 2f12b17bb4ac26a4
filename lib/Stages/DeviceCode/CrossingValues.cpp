// Carries values between the host and a kernel that was made of its code.

#include "DeviceCode.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/Transforms/RegionUtils.h"
#include "raddle/Core/Chips/Chip.h"

using namespace mlir;
using namespace mlir::raddle;

/// The most lanes of the host's vectors that one kernel takes as parameters.
constexpr int64_t kMaxLaneParameters = kMaxKernelScalars / 2;

/// In memory a vector is flat, and its integers have whole bytes.
static VectorType getFlatType(VectorType type) {
  Type element = type.getElementType();
  if (element.isInteger())
    element = IntegerType::get(type.getContext(), 8 * getStorageBytes(element));
  return VectorType::get(type.getNumElements(), element);
}

static void storeValue(ImplicitLocOpBuilder &b, Value value, Value buffer) {
  Value zero = arith::ConstantIndexOp::create(b, 0);
  auto type = dyn_cast<VectorType>(value.getType());
  if (!type) {
    memref::StoreOp::create(b, value, buffer, zero);
    return;
  }
  VectorType flat = getFlatType(type);
  if (flat.getElementType() != type.getElementType())
    value = arith::ExtUIOp::create(b, type.clone(flat.getElementType()), value);
  if (type.getRank() != 1)
    value = vector::ShapeCastOp::create(b, flat, value);
  vector::StoreOp::create(b, value, buffer, zero);
}

static Value loadValue(ImplicitLocOpBuilder &b, Type wanted, Value buffer) {
  Value zero = arith::ConstantIndexOp::create(b, 0);
  auto type = dyn_cast<VectorType>(wanted);
  if (!type)
    return memref::LoadOp::create(b, buffer, zero);
  VectorType flat = getFlatType(type);
  Value value = vector::LoadOp::create(b, flat, buffer, zero);
  if (type.getRank() != 1)
    value = vector::ShapeCastOp::create(b, type.clone(flat.getElementType()),
                                        value);
  return value.getType() == type
             ? value
             : arith::TruncIOp::create(b, type, value,
                                       arith::IntegerOverflowFlags::nuw);
}

/// A buffer on the host's stack, and one like it on the device.
static std::pair<Value, Value> allocateMailboxes(ImplicitLocOpBuilder &b,
                                                 Type type) {
  auto vector = dyn_cast<VectorType>(type);
  auto onHost = vector ? MemRefType::get(vector.getNumElements(),
                                         getFlatType(vector).getElementType())
                       : MemRefType::get(1, type);
  MemRefType onDevice = MemRefType::Builder(onHost).setMemorySpace(
      b.getAttr<gpu::AddressSpaceAttr>(gpu::AddressSpace::Global));
  auto entry = ImplicitLocOpBuilder::atBlockBegin(
      b.getLoc(),
      &b.getInsertionPoint()->getParentOfType<func::FuncOp>().front());
  return {memref::AllocaOp::create(entry, onHost),
          memref::AllocOp::create(b, onDevice)};
}

void raddle::sendResults(SetVector<Operation *> &ops) {
  Block *block = ops.front()->getBlock();
  ImplicitLocOpBuilder before(ops.front()->getLoc(), ops.front());
  ImplicitLocOpBuilder after(ops.back()->getLoc(), ops.back()->getNextNode());
  auto isOutside = [&](OpOperand &use) {
    return !ops.contains(block->findAncestorOpInBlock(*use.getOwner()));
  };
  SmallVector<std::pair<Value, Value>> sent;
  for (Operation *op : ops)
    for (Value result : op->getResults()) {
      if (llvm::none_of(result.getUses(), isOutside))
        continue;
      auto [onHost, onDevice] = allocateMailboxes(before, result.getType());
      memref::CopyOp::create(after, onDevice, onHost);
      result.replaceUsesWithIf(loadValue(after, result.getType(), onHost),
                               isOutside);
      sent.emplace_back(result, onDevice);
    }
  after.setInsertionPointAfter(ops.back());
  for (auto [result, onDevice] : sent)
    storeValue(after, result, onDevice);
  while (ops.back()->getNextNode() != &*after.getInsertionPoint())
    ops.insert(ops.back()->getNextNode());
}

/// Takes the vector apart on the host, and joins it again in the kernel.
static Value passLanes(ImplicitLocOpBuilder &host, ImplicitLocOpBuilder &b,
                       Value value) {
  auto type = cast<VectorType>(value.getType());
  SmallVector<int64_t> strides = computeStrides(type.getShape());
  SmallVector<Value> lanes;
  for (int64_t lane = 0; lane < type.getNumElements(); ++lane)
    lanes.push_back(
        vector::ExtractOp::create(host, value, delinearize(lane, strides)));
  return vector::FromElementsOp::create(b, type, lanes);
}

void raddle::receiveOperands(Operation *kernel) {
  Region &body = kernel->getRegion(0);
  ImplicitLocOpBuilder host(kernel->getLoc(), kernel);
  auto b = ImplicitLocOpBuilder::atBlockBegin(kernel->getLoc(), &body.front());
  SetVector<Value> captured;
  getUsedValuesDefinedAbove(body, captured);
  int64_t room = kMaxLaneParameters;
  for (Value value : captured) {
    if (!isa<VectorType>(value.getType()))
      continue;
    Operation *op = value.getDefiningOp();
    if (op && isFreeOp(op)) {
      replaceAllUsesInRegionWith(value, b.clone(*op)->getResult(0), body);
      if (op->use_empty())
        op->erase();
      continue;
    }
    if (int64_t lanes = cast<VectorType>(value.getType()).getNumElements();
        lanes <= room) {
      room -= lanes;
      replaceAllUsesInRegionWith(value, passLanes(host, b, value), body);
      continue;
    }
    auto [onHost, onDevice] = allocateMailboxes(host, value.getType());
    storeValue(host, value, onHost);
    memref::CopyOp::create(host, onHost, onDevice);
    replaceAllUsesInRegionWith(value, loadValue(b, value.getType(), onDevice),
                               body);
  }
}
