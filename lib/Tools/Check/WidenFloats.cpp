// The device may keep a sum wider than it is written, so a result may also
// match the program's run in f64.

#include "Rewrites.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/DialectResourceBlobManager.h"
#include "mlir/IR/TypeUtilities.h"
#include "raddle/Core/Dialect/Raddle.h"

using namespace mlir;
using namespace mlir::raddle;

static bool isNarrowerThanF64(Type type) {
  if (auto complex = dyn_cast<ComplexType>(type))
    type = complex.getElementType();
  return isa<FloatType>(type) && type.getIntOrFloatBitWidth() < 64;
}

Array raddle::widenFloats(const Array &array) {
  if (!isNarrowerThanF64(array.getElementType()))
    return array;
  Type element = Float64Type::get(array.getElementType().getContext());
  if (isa<ComplexType>(array.getElementType()))
    element = ComplexType::get(element);
  Array wide(element, array.getShape());
  for (int64_t number = 0; number < wide.getNumNumbers(); ++number)
    wide.setBits(number, APInt::doubleToBits(array.getFloat(number)));
  return wide;
}

/// `bytes` holds every element, or one that all of them equal.
static Attribute widenConstant(ShapedType type, ArrayRef<char> bytes) {
  int64_t count = bytes.size() / getStorageBytes(type.getElementType());
  Array wide = widenFloats(Array(type.getElementType(), {count}, bytes.vec()));
  return DenseElementsAttr::getFromRawBuffer(type.clone(wide.getElementType()),
                                             wide.getBytes());
}

static void widenTypesAndConstants(ModuleOp module) {
  Type f64 = Float64Type::get(module.getContext());
  AttrTypeReplacer replacer;
  replacer.addReplacement([&](FloatType type) -> Type {
    return isNarrowerThanF64(type) ? f64 : type;
  });
  replacer.addReplacement([&](Attribute attr) -> std::optional<Attribute> {
    auto typed = dyn_cast<TypedAttr>(attr);
    if (!typed || !isNarrowerThanF64(getElementTypeOrSelf(typed.getType())))
      return std::nullopt;
    if (auto number = dyn_cast<FloatAttr>(attr))
      return FloatAttr::get(f64, number.getValueAsDouble());
    if (auto dense = dyn_cast<DenseIntOrFPElementsAttr>(attr))
      return widenConstant(dense.getType(), dense.getRawData());
    if (auto resource = dyn_cast<DenseResourceElementsAttr>(attr))
      return widenConstant(resource.getType(), resource.getData());
    return std::nullopt;
  });
  replacer.recursivelyReplaceElementsIn(module, /*replaceAttrs=*/true,
                                        /*replaceLocs=*/false,
                                        /*replaceTypes=*/true);
}

/// A bit cast still needs the float that the program named.
static void restoreBitcast(Operation *op, Type from, Type to) {
  ImplicitLocOpBuilder builder(op->getLoc(), op);
  if (op->getOperand(0).getType() != from)
    op->setOperand(0,
                   arith::TruncFOp::create(builder, from, op->getOperand(0)));
  Value result = op->getResult(0);
  if (result.getType() == to)
    return;
  builder.setInsertionPointAfter(op);
  auto extension = arith::ExtFOp::create(builder, result.getType(), result);
  result.replaceAllUsesExcept(extension, extension);
  result.setType(to);
}

LogicalResult raddle::widenFloats(ModuleOp module) {
  SmallVector<std::tuple<Operation *, Type, Type>> bitcasts;
  WalkResult walk = module.walk([&](Operation *op) {
    if (isa<arith::BitcastOp, vector::BitCastOp>(op))
      bitcasts.emplace_back(op, op->getOperand(0).getType(),
                            op->getResult(0).getType());
    return isa<memref::ViewOp>(op) ? WalkResult::interrupt()
                                   : WalkResult::advance();
  });
  if (walk.wasInterrupted())
    return failure();

  widenTypesAndConstants(module);
  module.walk([](Operation *op) {
    if (isa<arith::ExtFOp, arith::TruncFOp>(op) &&
        op->getOperand(0).getType() == op->getResult(0).getType()) {
      op->replaceAllUsesWith(op->getOperands());
      op->erase();
    }
  });
  for (auto [op, from, to] : bitcasts)
    restoreBitcast(op, from, to);
  return success();
}
