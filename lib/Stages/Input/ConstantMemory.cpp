// Constant memory is filled when a module is loaded, and serves a warp one
// address at a time. So it holds the constants that threads read for
// themselves.

#include "GpuOps.h"

#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "raddle/Core/Analysis/Buffers.h"
#include "raddle/Core/Builder/BufferTypes.h"
#include "raddle/Core/Chips/Chip.h"
#include "raddle/Core/Dialect/Raddle.h"
#include "raddle/Core/Dialect/UserSchedule.h"

using namespace mlir;
using namespace mlir::raddle;

constexpr int64_t kConstantBytes = 65536;

static bool isThreadCode(Operation *op) {
  while ((op = op->getParentOp())) {
    auto loop = dyn_cast<scf::ForallOp>(op);
    if (isa<gpu::LaunchOp>(op) ||
        (loop && llvm::any_of(loop.getDeviceMappingAttrs(),
                              llvm::IsaPred<gpu::GPUThreadMappingAttr,
                                            gpu::GPULaneMappingAttr>)))
      return true;
  }
  return false;
}

static void warn(Location loc, StringRef why) {
  emitWarning(loc) << "this is kept in global memory, not in constant memory, "
                   << why;
}

static std::optional<int64_t> countTableBytes(memref::GlobalOp global) {
  Type element = global.getType().getElementType();
  if (!isa_and_present<DenseElementsAttr>(global.getConstantInitValue()) ||
      !element.isIntOrIndexOrFloat() ||
      !global.getType().getLayout().isIdentity() ||
      (!element.isIndex() &&
       element.getIntOrFloatBitWidth() != 8 * getStorageBytes(element)))
    return std::nullopt;
  return llvm::alignTo(global.getType().getNumElements() *
                           getStorageBytes(element),
                       kMaxAccessBytes);
}

void raddle::placeConstantMemory(ModuleOp module) {
  constexpr StringLiteral kOnlyTables =
      "which holds only constant globals of dense numbers";
  DenseSet<Attribute> usedOutside;
  module.walk([&](Operation *op) {
    if (auto name = dyn_cast<memref::GetGlobalOp>(op);
        name && isInConstantSpace(name.getType()) &&
        !llvm::all_of(op->getUsers(), isThreadCode))
      usedOutside.insert(name.getNameAttr().getAttr());
    if (auto function = dyn_cast<func::FuncOp>(op);
        function &&
        llvm::any_of(function.getArgumentTypes(), isInConstantSpace))
      warn(op->getLoc(), kOnlyTables);
    if (isa<bufferization::AllocTensorOp, memref::AllocOp, memref::AllocaOp,
            tensor::EmptyOp>(op) &&
        isInConstantSpace(op->getResult(0).getType()))
      warn(op->getLoc(), kOnlyTables);
  });
  int64_t room = kConstantBytes;
  for (auto global : module.getOps<memref::GlobalOp>()) {
    if (!isInConstantSpace(global.getType()))
      continue;
    std::optional<int64_t> bytes = countTableBytes(global);
    if (!bytes) {
      warn(global.getLoc(), kOnlyTables);
    } else if (usedOutside.contains(global.getNameAttr())) {
      warn(global.getLoc(), "since it is used outside the code of threads");
    } else if (*bytes > room) {
      warn(global.getLoc(), "whose 64 KiB are too few");
    } else {
      room -= *bytes;
      global->setAttr(kConstantMemoryAttr, UnitAttr::get(module.getContext()));
    }
  }
}
