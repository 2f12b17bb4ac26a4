// Checks the memref ops that claim a layout, or that lay a new one over memory.

#include "Checker.h"

#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "raddle/Core/Dialect/Raddle.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::raddle;
using Predicate = arith::CmpIPredicate;

constexpr StringLiteral kWindowMessage = "the view reaches outside its buffer";

namespace {
/// Arithmetic on indices, in front of an op.
struct Indices : ImplicitLocOpBuilder {
  explicit Indices(Operation *op) : ImplicitLocOpBuilder(op->getLoc(), op) {}

  Value of(OpFoldResult index) {
    return getValueOrCreateConstantIndexOp(*this, getLoc(), index);
  }
  Value of(int64_t index) { return of(getIndexAttr(index)); }
  SmallVector<Value> of(ArrayRef<OpFoldResult> indices) {
    return getValueOrCreateConstantIndexOp(*this, getLoc(), indices);
  }
  Value add(Value lhs, Value rhs) {
    return createOrFold<arith::AddIOp>(lhs, rhs);
  }
  Value multiply(Value lhs, Value rhs) {
    return createOrFold<arith::MulIOp>(lhs, rhs);
  }
  Value atLeast(Value index, int64_t least) {
    return createOrFold<arith::MaxSIOp>(index, of(least));
  }
};
} // namespace

SmallVector<OpFoldResult> Checker::getSizes(Value shaped) const {
  return llvm::map_to_vector(
      llvm::seq(cast<ShapedType>(shaped.getType()).getRank()),
      [&](int64_t dim) { return getSize(shaped, dim); });
}

/// A stride matters only if there are two elements along it.
void Checker::checkCast(memref::CastOp op) {
  auto from = cast<MemRefType>(op.getSource().getType());
  auto to = cast<MemRefType>(op.getType());
  if (from.getLayout().isIdentity() && to.getLayout().isIdentity())
    return;
  if (!from.isStrided() || !to.isStrided())
    return;
  Indices b(op);
  auto [knownStrides, knownOffset] = from.getStridesAndOffset();
  auto [strides, offset] = to.getStridesAndOffset();
  SmallVector<OpFoldResult> sizes = getSizes(op.getSource());
  memref::ExtractStridedMetadataOp actual;
  auto getActual = [&] {
    if (!actual)
      actual = memref::ExtractStridedMetadataOp::create(b, op.getSource());
    return actual;
  };
  if (ShapedType::isStatic(offset) && offset != knownOffset)
    require(op, op.getLoc(), getActual().getOffset(), Predicate::eq,
            b.of(offset), "the memref's offset is not that of the new type",
            sizes);
  Value dense = b.of(1);
  for (size_t dim = sizes.size(); dim-- > 0;) {
    Value size = b.of(sizes[dim]);
    bool isStatic = ShapedType::isStatic(strides[dim]);
    if (isStatic ? strides[dim] != knownStrides[dim]
                 : to.getLayout().isIdentity()) {
      SmallVector<OpFoldResult> counts = sizes;
      counts.push_back(b.add(size, b.of(-1)));
      require(op, op.getLoc(), getActual().getStrides()[dim], Predicate::eq,
              isStatic ? b.of(strides[dim]) : dense,
              "stride " + Twine(dim) +
                  " of the memref is not that of the new type",
              counts);
    }
    dense = b.multiply(size, dense);
  }
}

void Checker::checkByteView(memref::ViewOp op) {
  Indices b(op);
  Type element = op.getType().getElementType();
  int64_t width = getStorageBytes(element);
  SmallVector<OpFoldResult> sizes =
      getMixedValues(op.getType().getShape(), op.getSizes(), b);
  Value bytes = b.of(width);
  for (OpFoldResult size : sizes)
    bytes = b.multiply(b.of(size), bytes);
  Value shift = op.getByteShift();
  Value capacity = b.of(getSize(op.getSource(), 0));
  requireNewShape(op, sizes);
  SmallVector<OpFoldResult> factors = sizes;
  factors.push_back(b.getIndexAttr(width));
  requireSmallProduct(op, op.getLoc(), factors, kWindowMessage);
  require(op, op.getLoc(), shift, Predicate::ult, capacity, kWindowMessage,
          sizes);
  require(op, op.getLoc(), b.createOrFold<arith::SubIOp>(capacity, shift),
          Predicate::sge, bytes, kWindowMessage, sizes);
  int64_t alignment = isa<ComplexType>(element) ? width / 2 : width;
  if (!ranges.get(shift).isMultipleOf(alignment))
    require(
        op, op.getLoc(), b.createOrFold<arith::RemSIOp>(shift, b.of(alignment)),
        Predicate::eq, b.of(0), "the view's elements are not aligned", sizes);
}

/// The whole buffer whose first element a reinterpret_cast counts from, if that
/// is known.
static Value findBase(Value view) {
  while (
      isa_and_present<memref::SubViewOp, memref::CastOp, memref::TransposeOp,
                      memref::ExpandShapeOp, memref::CollapseShapeOp,
                      memref::ReinterpretCastOp, memref::AssumeAlignmentOp,
                      memref::MemorySpaceCastOp,
                      memref::ExtractStridedMetadataOp>(view.getDefiningOp()))
    view = view.getDefiningOp()->getOperand(0);
  auto type = dyn_cast<MemRefType>(view.getType());
  if (!type || !type.getLayout().isIdentity())
    return nullptr;
  if (Operation *op = view.getDefiningOp())
    return isa<memref::AllocOp, memref::AllocaOp, memref::GetGlobalOp,
               memref::ViewOp>(op)
               ? view
               : nullptr;
  auto function = dyn_cast<func::FuncOp>(view.getParentBlock()->getParentOp());
  return function && function.isPublic() ? view : nullptr;
}

void Checker::openWindow(memref::ReinterpretCastOp op) {
  requireNewShape(op, op.getMixedSizes());
  Value base = findBase(op.getSource());
  if (!base)
    return;
  Indices b(op);
  Window window{b.of(1), b.of(op.getMixedOffsets().front()),
                b.of(op.getMixedStrides())};
  for (OpFoldResult size : getSizes(base))
    window.capacity = b.multiply(b.of(size), window.capacity);
  SmallVector<Value> sizes = b.of(op.getMixedSizes());
  Demand whole;
  for (Value size : sizes)
    whole.premises.push_back(ranges.get(size) - 1);
  for (Value end : findEnds(op, window, sizes))
    whole.goals.append(
        {ranges.get(end), ranges.get(window.capacity) - 1 - ranges.get(end)});
  if (!proves(whole))
    windows[op] = window;
}

Checker::Window Checker::moveWindow(Operation *op, Window window,
                                    ValueRange indices) {
  Indices b(op);
  for (auto [index, stride] : llvm::zip(indices, window.strides))
    window.offset = b.add(b.multiply(index, stride), window.offset);
  return window;
}

std::array<Value, 2> Checker::findEnds(Operation *op, const Window &window,
                                       ValueRange counts) {
  Indices b(op);
  Value low = window.offset;
  Value high = low;
  for (auto [count, stride] : llvm::zip(counts, window.strides)) {
    Value reach = b.multiply(b.add(count, b.of(-1)), stride);
    if (ranges.provesNonNegative(ranges.get(stride))) {
      high = b.add(reach, high);
      continue;
    }
    high = b.add(b.atLeast(reach, 0), high);
    low = b.add(b.createOrFold<arith::MinSIOp>(reach, b.of(0)), low);
  }
  return {low, high};
}

void Checker::checkWindow(Operation *op, Value view, ValueRange firsts,
                          ValueRange counts, ValueRange gates) {
  if (!isWindow(view))
    return;
  Indices b(op);
  Window window = moveWindow(op, windows.at(view), firsts);
  SmallVector<OpFoldResult> unless;
  for (ValueRange numbers : {counts, gates})
    for (Value number : numbers)
      if (!ranges.provesNonNegative(ranges.get(number) - 1))
        unless.push_back(ranges.provesNonNegative(ranges.get(number))
                             ? number
                             : b.atLeast(number, 0));
  for (auto [count, stride] : llvm::zip(counts, window.strides))
    requireSmallProduct(op, op->getLoc(), {b.add(count, b.of(-1)), stride},
                        kWindowMessage, unless);
  for (Value end : findEnds(op, window, counts))
    require(op, op->getLoc(), end, Predicate::ult, window.capacity,
            kWindowMessage, unless);
}

void Checker::checkWindow(Operation *op, Value view) {
  if (isWindow(view))
    checkWindow(op, view, {}, Indices(op).of(getSizes(view)), {});
}

void Checker::narrowWindow(memref::SubViewOp op) {
  Indices b(op);
  Window source =
      moveWindow(op, windows.at(op.getSource()), b.of(op.getMixedOffsets()));
  Window window{source.capacity, source.offset, {}};
  llvm::SmallBitVector dropped = op.getDroppedDims();
  for (auto [dim, step] : llvm::enumerate(op.getMixedStrides()))
    if (!dropped[dim])
      window.strides.push_back(b.multiply(source.strides[dim], b.of(step)));
  windows[op] = window;
}

void Checker::checkView(Operation *op) {
  TypeSwitch<Operation *>(op)
      .Case([&](memref::CastOp cast) {
        checkCast(cast);
        if (isWindow(cast.getSource()))
          windows.try_emplace(cast, Window(windows.at(cast.getSource())));
      })
      .Case([&](memref::ViewOp view) {
        checkWindow(op, view.getSource());
        checkByteView(view);
      })
      .Case([&](memref::ReinterpretCastOp cast) { openWindow(cast); })
      .Case([&](memref::SubViewOp view) {
        if (isWindow(view.getSource()))
          narrowWindow(view);
      })
      .Case<memref::DimOp, memref::DeallocOp, memref::ExtractStridedMetadataOp>(
          [](auto) {})
      .Default([&](Operation *) {
        for (Value operand : op->getOperands())
          checkWindow(op, operand);
      });
}
