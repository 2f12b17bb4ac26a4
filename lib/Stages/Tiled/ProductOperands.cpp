// How operands are staged and multiplied.

#include "ProductTiler.h"

#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "raddle/Core/Schedule/Resources.h"

using namespace mlir;
using namespace mlir::raddle;

ProductTiler::Source ProductTiler::describe(const ProductOperand &operand) {
  Coalescing coalescing = accesses.coalesce(operand);
  return {operand, coalescing, operand.getExtent(formula, coalescing.axis)};
}

bool ProductTiler::transposes(const ProductOperand &operand) const {
  return llvm::all_of(products.list, [&](const Product &product) {
    const MmaInstruction *own = getInstruction(product);
    return !own || own->transposes ||
           (operand != product.lhs && operand != product.rhs);
  });
}

/// A cluster's last block may lie wholly past the end.
Window ProductTiler::getWindow(Axis axis, const Poly &tile, int64_t size,
                               unsigned dim, const Poly &extent) {
  Window window = Window::ofTile(tile, size, dim, extent);
  if (axis == products.getLeftAxis() &&
      !extent.isMultipleOf(size * choice.cluster))
    window.limit = extent;
  return window;
}

ProductTiler::BoxOperands ProductTiler::locate(const Box &box) {
  std::map<AtomId, Poly> corner;
  for (Axis axis : box.axes)
    corner[*formula.domain->getPosition(axis).asAtom()] =
        emitter.getWindow(axis).origin;
  auto atCorner = [&](const Poly &position) -> Value {
    Value at = emitter.emit(formula.space.substitute(position, corner));
    // Data is a tile, even where it has one element.
    if (isa<VectorType>(at.getType()))
      return vector::ExtractOp::create(b, at, ArrayRef<int64_t>{0, 0});
    return at;
  };
  BoxOperands operands;
  operands.offset = emitter.emitOnHost(box.offset);
  for (const Box::Dim &dim : box.dims) {
    operands.origin.push_back(atCorner(dim.coordinate));
    operands.sizes.push_back(emitter.emitOnHost(dim.size));
    operands.strides.push_back(emitter.emitOnHost(dim.stride));
  }
  operands.taps = llvm::map_to_vector(box.taps, atCorner);
  return operands;
}

int64_t ProductTiler::countBuffers(const ProductOperand &operand) const {
  return raddle::countBuffers(choice, products, operand);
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

void ProductTiler::hoistFromOperands() {
  SetVector<const Node *> steady;
  DenseSet<const Node *> seen;
  for (const ProductOperand &operand : products.getOperands())
    formula.walk(operand.node, seen, [&](const Node *node) {
      if (!(node->axes & bitOf(K)))
        return;
      for (const Node *input : formula.getInputs(node))
        if (!(input->axes & bitOf(K)) &&
            !formula.collect(Node::Load, input).empty())
          steady.insert(input);
    });
  for (auto [node, value] : emitter.emitApart(steady.getArrayRef()))
    emitter.define(node, value);
}

Value ProductTiler::read(const Source &source, const Tiles &tiles,
                         bool mayBeBox) {
  const ProductOperand &operand = source.operand;
  Type type = operand.node->type;
  // TMA's coordinates have 32 bits, and it does not transpose.
  std::optional<Box> box;
  if (mayBeBox && schedule.getIndexBits() == 32 &&
      (transposes(operand) || source.coalescing.axis == operand.along))
    box = accesses.findBox(operand);
  if (box && box->run % getSize(operand.along) != 0)
    box.reset();

  return emitter.scoped([&]() -> Value {
    for (Axis axis : {operand.across, operand.along})
      emitter.setWindow(axis,
                        getWindow(axis, tiles[axis],
                                  getSize(axis) / operand.getGrain(axis),
                                  operand.getDim(axis),
                                  axis == source.coalescing.axis
                                      ? source.coalescedExtent
                                      : operand.getExtent(formula, axis)));
    // Both operands must be zero past K: a NaN times zero is not.
    // A twin is a load, and so gets its fill along both axes.
    bool isTwin =
        llvm::is_contained(llvm::make_second_range(products.twins), operand);
    if (!box)
      return emitter.emitFilled(
          operand.node, operand.getAxes(),
          isTwin && emitter.getWindow(K).limit ? K : operand.along,
          b.getZeroAttr(type));
    auto [origin, offset, sizes, strides, taps] = locate(*box);
    return ReadBoxOp::create(
        b, operand.node->loc, emitter.getTileType(operand.getAxes(), type),
        emitter.flatten(operand.node->value), origin, offset, sizes, strides,
        box->across, operand.getDim(box->axes[0]), taps,
        taps.empty() ? nullptr : b.getDenseI64ArrayAttr(box->windows),
        /*multicast=*/choice.cluster > 1 && !operand.isLeft && taps.empty());
  });
}

ProductTiler::OperandTile ProductTiler::stage(const Source &source,
                                              const Tiles &tiles) {
  const ProductOperand &operand = source.operand;
  auto [axis, width] = source.coalescing;
  Value tile = read(source, tiles, /*mayBeBox=*/isAsync());
  if (!tile.getDefiningOp<ReadBoxOp>())
    tile =
        AnchorOp::create(b, tile.getType(), tile, operand.getDim(axis), width);
  return stage(operand, tile,
               operand.getDim(transposes(operand) ? axis : operand.along));
}

ProductTiler::OperandTile ProductTiler::fetch(const Source &source,
                                              const Tiles &tiles) {
  const ProductOperand &whole = source.operand;
  SmallVector<Feed> feeds = planFeeds(choice, products, whole);
  if (feeds.empty())
    return stage(source, tiles);
  OperandTile fetched{.isUnsigned = whole.isUnsigned,
                      .start = tiles[K] * getSize(K)};
  for (const auto &[packed, bytes, isStaged] : feeds) {
    ProductOperand coarse = packed.coarsen(formula, whole);
    Axis axis = packed.isAlong ? whole.along : whole.across;
    Coalescing coalescing = accesses.coalesce(coarse);
    Source part{coarse,
                coalescing.axis == axis ? coalescing : Coalescing{axis, 1},
                coarse.getExtent(formula, axis)};
    fetched.packed.emplace_back(
        packed, isStaged ? stage(part, tiles).tile
                         : read(part, tiles, /*mayBeBox=*/false));
  }
  return fetched;
}

Value ProductTiler::readSlice(Value tile, unsigned dim, int64_t start,
                              int64_t length) {
  auto whole = cast<ShapedType>(tile.getType());
  SmallVector<int64_t> shape(whole.getShape());
  shape[dim] = length;
  Value slice = tile;
  if (isa<TensorType>(whole)) {
    SmallVector<Value> origin(2, emitter.emit(Poly(0)));
    origin[dim] = emitter.emit(Poly(start));
    slice = vector::TransferReadOp::create(
        b, VectorType::get(shape, whole.getElementType()), tile, origin,
        std::nullopt, ArrayRef{true, true});
  } else if (shape != whole.getShape()) {
    SmallVector<int64_t> origin(2);
    origin[dim] = start;
    slice = vector::ExtractStridedSliceOp::create(b, slice, origin, shape,
                                                  ArrayRef<int64_t>{1, 1});
  }
  return slice;
}

Value ProductTiler::getSlice(const ProductOperand &operand,
                             const OperandTile &tile, int64_t start,
                             int64_t length) {
  unsigned kDim = operand.getDim(operand.along);
  if (tile.isTransposed)
    return vector::TransposeOp::create(
        b, readSlice(tile.tile, 1 - kDim, start, length),
        ArrayRef<int64_t>{1, 0});
  if (tile.packed.empty())
    return readSlice(tile.tile, kDim, start, length);
  return emitter.scoped([&] {
    Window window = Window::ofTile(0, getSize(K), kDim, getExtent(K));
    emitter.setWindow(K, {tile.start + start, length, kDim, window.limit});
    for (const auto &[packed, coarse] : tile.packed) {
      int64_t grain = packed.grains[1];
      Value slice = readSlice(coarse, kDim, start / grain,
                              std::max<int64_t>(length / grain, 1));
      auto type = cast<VectorType>(slice.getType());
      SmallVector<int64_t> shape(
          emitter.getTileType(operand.getAxes(), type.getElementType())
              .getShape());
      // What is one element wide is broadcast when it meets the others.
      for (auto [size, own] : llvm::zip_equal(shape, type.getShape()))
        size = own == 1 ? 1 : size;
      if (shape != type.getShape())
        slice = RepeatOp::create(
            b, VectorType::get(shape, type.getElementType()), slice);
      emitter.define(packed.load, slice);
    }
    return emitter.emitFilled(operand.node, operand.getAxes(), K,
                              b.getZeroAttr(operand.node->type));
  });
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
Value ProductTiler::multiply(const Product &product, const OperandTile &lhs,
                             const OperandTile &rhs, Value acc) {
  const MmaInstruction *own = getInstruction(product);
  auto onTensorCores = [&](Value left, Value right) -> Value {
    return MmaOp::create(b, acc.getType(), own->name, left, right, acc,
                         lhs.isUnsigned, rhs.isUnsigned,
                         isAsync() && rhs.isTransposed);
  };
  int64_t depth = getSize(product.lhs.along);
  if (isAsync())
    return onTensorCores(
        lhs.tile ? lhs.tile : getSlice(product.lhs, lhs, 0, depth), rhs.tile);

  Type type = product.node->type;
  int64_t step =
      own ? kInstructionKBytes / getStorageBytes(product.rhs.node->type)
          : kMaxAccessBytes / getStorageBytes(type);
  // A row of packed words is then one wide read.
  if (!(lhs.tile && rhs.tile) && depth % (2 * step) == 0)
    step *= 2;
  AffineExpr m, n, k;
  bindDims(b.getContext(), m, n, k);
  using vector::IteratorType;
  for (int64_t start = 0; start < depth; start += step) {
    Value left = getSlice(product.lhs, lhs, start, step);
    if (own) {
      acc = onTensorCores(left, getSlice(product.rhs, rhs, start, step));
      continue;
    }
    left = widen(left, type, lhs.isUnsigned);
    Value right =
        widen(getSlice(product.rhs, rhs, start, step), type, rhs.isUnsigned);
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
