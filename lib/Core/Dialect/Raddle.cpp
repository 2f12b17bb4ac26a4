#include "raddle/Core/Dialect/Raddle.h"

#include "mlir/IR/DialectImplementation.h"
#include "raddle/Core/Dialect/Ops.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::raddle;

#include "raddle/Core/Dialect/Dialect.cpp.inc"
#include "raddle/Core/Dialect/Route.cpp.inc"

#define GET_ATTRDEF_CLASSES
#include "raddle/Core/Dialect/Attrs.cpp.inc"

void RaddleDialect::initialize() {
  addAttributes<
#define GET_ATTRDEF_LIST
#include "raddle/Core/Dialect/Attrs.cpp.inc"
      >();
  registerOps();
}

LogicalResult
RaddleDialect::verifyOperationAttribute(Operation *op,
                                        NamedAttribute attribute) {
  if (attribute.getName() == kLayoutAttr) {
    auto layout = dyn_cast<LayoutAttr>(attribute.getValue());
    auto fits = [&](Type result) {
      auto tile = dyn_cast<VectorType>(result);
      return tile && tile.getShape() == ArrayRef(layout.getValue().getSizes());
    };
    if (!layout || !llvm::all_of(op->getResultTypes(), fits))
      return op->emitOpError("needs a layout of its results' shape");
  }
  if (attribute.getName() != kTargetAttr)
    return success();
  auto name = dyn_cast<StringAttr>(attribute.getValue());
  if (!name || !isa<ModuleOp>(op))
    return op->emitError() << "'" << kTargetAttr
                           << "' is a chip's name, on a module";
  return success(findChipOrReport(name, op->getLoc()) != nullptr);
}

int64_t raddle::getStorageBytes(Type elementType) {
  if (auto complex = dyn_cast<ComplexType>(elementType))
    return 2 * getStorageBytes(complex.getElementType());
  if (elementType.isIndex())
    return 8;
  if (auto vector = dyn_cast<VectorType>(elementType))
    return static_cast<int64_t>(llvm::PowerOf2Ceil(
        vector.getNumElements() * getStorageBytes(vector.getElementType())));
  return static_cast<int64_t>(llvm::PowerOf2Ceil(
      llvm::divideCeil(elementType.getIntOrFloatBitWidth(), 8)));
}

LogicalResult ScheduleAttr::verify(
    function_ref<InFlightDiagnostic()> emitError, Route route,
    ArrayRef<int64_t> tile, int64_t warps, int64_t stages, int64_t split,
    bool /*resident*/, bool /*repack*/, int64_t indexBits, int64_t cluster,
    bool swap, int64_t parts, int64_t turns, bool /*prefetch*/, bool /*early*/,
    bool /*persistent*/, bool /*overlap*/, bool /*pingPong*/) {
  size_t rank = 2;
  if (route == Route::Plain)
    rank = 1;
  else if (route != Route::Map && route != Route::Reduce)
    rank = std::max<size_t>(tile.size(), 3);
  if (tile.size() != rank || llvm::any_of(tile, [](auto n) { return n < 1; }))
    return emitError() << "expected a tile of " << rank << " positive sizes";
  bool hasWarpgroups = route == Route::WGMMA;
  if ((!llvm::isPowerOf2_64(warps) || warps > 32) &&
      !(hasWarpgroups && warps == 3 * kWarpgroupWarps))
    return emitError()
           << "expected 1, 2, 4, 8, 16 or 32 warps, or 12 with 'wgmma'";
  if (stages < 1 || split < 1)
    return emitError() << "expected positive stages and split";
  if (indexBits != 32 && indexBits != 64)
    return emitError() << "expected 32 or 64 index bits";
  if (cluster != 1 && (cluster != 2 || !hasWarpgroups))
    return emitError() << "expected a cluster of 1, or of 2 with 'wgmma'";
  if (swap && !hasWarpgroups && route != Route::MMA)
    return emitError() << "expected a swap only with 'mma' or 'wgmma'";
  if (parts != 1 && (!llvm::is_contained({2, 4, 8}, parts) || !hasWarpgroups ||
                     cluster != 1 || split != 1 || turns != 1))
    return emitError() << "expected 1 part, or 2, 4 or 8 with 'wgmma' and no "
                          "cluster, split or turns";
  if (turns != 1 && (turns != 2 || !hasWarpgroups || warps != kWarpgroupWarps))
    return emitError() << "expected 1 turn, or 2 with 'wgmma' and 4 warps";
  return success();
}
