// How operands are staged and multiplied.

#include "ProductTiler.h"

#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "raddle/Core/Schedule/Resources.h"

using namespace mlir;
using namespace mlir::raddle;

ProductTiler::Source ProductTiler::describe(const ProductOperand &operand) {
  Coalescing coalescing = accesses.coalesce(operand);
  return {operand, coalescing, getExtent(coalescing.axis)};
}

bool ProductTiler::transposes(const ProductOperand &operand) const {
  return llvm::all_of(products.list, [&](const Product &product) {
    const MmaInstruction *own = getInstruction(product);
    return !own || own->transposes ||
           (operand != product.lhs && operand != product.rhs);
  });
}

/// A cluster's last block may lie wholly past the rows.
Window ProductTiler::getWindow(Axis axis, const Poly &tile, unsigned dim,
                               const Poly &extent) {
  Window window = Window::ofTile(tile, getSize(axis), dim, extent);
  if (axis == Row && !extent.isMultipleOf(window.size * schedule.getCluster()))
    window.limit = extent;
  return window;
}

ProductTiler::BoxOperands ProductTiler::locate(const Box &box,
                                               const Tiles &tiles) {
  std::map<AtomId, Poly> corner;
  for (Axis axis : box.axes)
    corner[*formula.domain->getPosition(axis).asAtom()] =
        tiles[axis] * getSize(axis);
  BoxOperands operands;
  operands.offset = emitter.emitOnHost(box.offset);
  for (const Box::Dim &dim : box.dims) {
    operands.origin.push_back(
        emitter.emit(formula.space.substitute(dim.coordinate, corner)));
    operands.sizes.push_back(emitter.emitOnHost(dim.size));
    operands.strides.push_back(emitter.emitOnHost(dim.stride));
  }
  return operands;
}

int64_t ProductTiler::countBuffers(const ProductOperand &operand) const {
  return raddle::countBuffers(Choice::of(schedule), products, operand);
}

ProductTiler::OperandTile ProductTiler::stage(const ProductOperand &operand,
                                              Value tile, unsigned inner) {
  auto type = cast<VectorType>(tile.getType());
  auto space =
      gpu::AddressSpaceAttr::get(b.getContext(), gpu::AddressSpace::Workgroup);
  Value buffer = bufferization::AllocTensorOp::create(
      b, RankedTensorType::get(type.getShape(), type.getElementType(), space),
      ValueRange());
  return {WriteSharedOp::create(b, buffer.getType(), tile, buffer,
                                countBuffers(operand), inner)
              .getResult(),
          operand.isUnsigned};
}

ProductTiler::OperandTile ProductTiler::stage(const Source &source,
                                              const Tiles &tiles) {
  const ProductOperand &operand = source.operand;
  Type type = operand.node->type;
  // TMA's coordinates have 32 bits, and it does not transpose.
  std::optional<Box> box;
  if (isAsync() && schedule.getIndexBits() == 32 &&
      (transposes(operand) || source.coalescing.axis == operand.along))
    box = accesses.findBox(operand);

  Value tile = emitter.scoped([&]() -> Value {
    for (Axis axis : {operand.across, operand.along})
      emitter.setWindow(axis, getWindow(axis, tiles[axis], operand.getDim(axis),
                                        axis == source.coalescing.axis
                                            ? source.coalescedExtent
                                            : getExtent(axis)));
    // Both operands must be zero past K: a NaN times zero is not.
    if (!box)
      return emitter.anchor(emitter.emitFilled(operand.node, operand.getAxes(),
                                               operand.along,
                                               b.getZeroAttr(type)),
                            source.coalescing);
    auto [origin, offset, sizes, strides] = locate(*box, tiles);
    return ReadBoxOp::create(
        b, operand.node->loc, emitter.getTileType(operand.getAxes(), type),
        emitter.flatten(operand.node->value), origin, offset, sizes, strides,
        box->across, operand.getDim(box->axes[0]),
        /*multicast=*/schedule.getCluster() > 1 && operand.across == Column);
  });
  return stage(operand, tile,
               operand.getDim(transposes(operand) ? source.coalescing.axis
                                                  : operand.along));
}

Value ProductTiler::readSlice(Value tile, unsigned kDim, int64_t start,
                              int64_t length) {
  auto whole = cast<ShapedType>(tile.getType());
  SmallVector<int64_t> shape(whole.getShape());
  shape[kDim] = length;
  Value slice = tile;
  if (isa<TensorType>(whole)) {
    SmallVector<Value> origin(2, emitter.emit(Poly(0)));
    origin[kDim] = emitter.emit(Poly(start));
    slice = vector::TransferReadOp::create(
        b, VectorType::get(shape, whole.getElementType()), tile, origin,
        std::nullopt, ArrayRef{true, true});
  } else if (shape != whole.getShape()) {
    SmallVector<int64_t> origin(2);
    origin[kDim] = start;
    slice = vector::ExtractStridedSliceOp::create(b, slice, origin, shape,
                                                  ArrayRef<int64_t>{1, 1});
  }
  return slice;
}

Value ProductTiler::widen(Value slice, Type type, bool isUnsigned) {
  VectorType wide = cast<VectorType>(slice.getType()).clone(type);
  if (slice.getType() == wide)
    return slice;
  if (isa<FloatType>(type))
    return arith::ExtFOp::create(b, wide, slice);
  if (isUnsigned)
    return arith::ExtUIOp::create(b, wide, slice);
  return arith::ExtSIOp::create(b, wide, slice);
}

/// In slices of K, so that few operand registers are live at a time. An
/// asynchronous instruction needs none.
Value ProductTiler::multiply(const Product &product, OperandTile lhs,
                             OperandTile rhs, Value acc) {
  const MmaInstruction *own = getInstruction(product);
  auto onTensorCores = [&](Value left, Value right) -> Value {
    return MmaOp::create(b, acc.getType(), own->name, left, right, acc,
                         lhs.isUnsigned, rhs.isUnsigned);
  };
  if (isAsync())
    return onTensorCores(lhs.tile, rhs.tile);

  Type type = product.node->type;
  int64_t step =
      own ? kInstructionKBytes / getStorageBytes(product.rhs.node->type)
          : kMaxAccessBytes / getStorageBytes(type);
  AffineExpr m, n, k;
  bindDims(b.getContext(), m, n, k);
  using vector::IteratorType;
  for (int64_t start = 0; start < getSize(product.lhs.along); start += step) {
    Value left = readSlice(lhs.tile, 1, start, step);
    if (own) {
      acc = onTensorCores(left, readSlice(rhs.tile, 0, start, step));
      continue;
    }
    left = widen(left, type, lhs.isUnsigned);
    Value right =
        widen(readSlice(rhs.tile, 0, start, step), type, rhs.isUnsigned);
    acc = vector::ContractionOp::create(
        b, left, right, acc,
        ArrayRef<ArrayRef<AffineExpr>>{{m, k}, {k, n}, {m, n}},
        ArrayRef{IteratorType::parallel, IteratorType::parallel,
                 IteratorType::reduction});
  }
  return acc;
}

Value ProductTiler::wait(Value acc, int64_t pending) {
  if (!isAsync())
    return acc;
  return WaitOp::create(b, acc.getType(), acc, pending).getResult(0);
}
