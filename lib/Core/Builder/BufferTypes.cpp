#include "raddle/Core/Builder/BufferTypes.h"

#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "raddle/Core/Analysis/Buffers.h"

using namespace mlir;
using namespace mlir::raddle;
using gpu::AddressSpace;

static bool hasNumber(Attribute written, unsigned value) {
  if (auto named = dyn_cast_if_present<NVVM::NVVMMemorySpaceAttr>(written))
    return static_cast<unsigned>(named.getValue()) == value;
  auto number = dyn_cast_if_present<IntegerAttr>(written);
  return number && number.getValue() == value;
}

bool raddle::isInConstantSpace(Type type) {
  if (auto tensor = dyn_cast<RankedTensorType>(type))
    return hasNumber(tensor.getEncoding(), kConstantSpace);
  auto buffer = dyn_cast<BaseMemRefType>(type);
  return buffer && hasNumber(buffer.getMemorySpace(), kConstantSpace);
}

std::optional<AddressSpace> raddle::readSpace(Attribute written) {
  if (auto space = dyn_cast_if_present<gpu::AddressSpaceAttr>(written))
    return space.getValue();
  auto is = [&](unsigned value) { return hasNumber(written, value); };
  if (!written || is(0) || is(1) || is(kConstantSpace))
    return AddressSpace::Global;
  if (is(3))
    return AddressSpace::Workgroup;
  if (is(5))
    return AddressSpace::Private;
  return std::nullopt;
}

MemRefType raddle::forgetLayout(MemRefType type) {
  return MemRefType::Builder(type).setLayout(StridedLayoutAttr::get(
      type.getContext(), ShapedType::kDynamic,
      SmallVector<int64_t>(type.getRank(), ShapedType::kDynamic)));
}

bool raddle::alwaysFits(MemRefType from, MemRefType to) {
  if (from == to)
    return true;
  if (!from.isStrided() || !to.isStrided() ||
      !memref::CastOp::areCastCompatible(from, to))
    return false;
  auto keeps = [](int64_t given, int64_t wanted) {
    return ShapedType::isDynamic(wanted) || given == wanted;
  };
  auto [given, givenOffset] = from.getStridesAndOffset();
  auto [wanted, wantedOffset] = to.getStridesAndOffset();
  return keeps(givenOffset, wantedOffset) &&
         (to.getLayout().isIdentity() ? isContiguous(from)
                                      : llvm::equal(given, wanted, keeps));
}

/// A view of a flat buffer that is just long enough. The strides that the type
/// leaves open step over all that the others reach.
static Value allocateStrided(ImplicitLocOpBuilder &b, MemRefType type,
                             ArrayRef<OpFoldResult> sizes) {
  auto constant = [&](int64_t value) -> Value {
    return arith::ConstantIndexOp::create(b, value);
  };
  auto getSize = [&](size_t dim) {
    return b.createOrFold<arith::MaxSIOp>(
        getValueOrCreateConstantIndexOp(b, b.getLoc(), sizes[dim]),
        constant(1));
  };
  auto [known, knownOffset] = type.getStridesAndOffset();
  SmallVector<OpFoldResult> strides(known.size());
  Value below = constant(0);
  Value span = constant(1);
  for (auto [dim, stride] : llvm::enumerate(known)) {
    if (ShapedType::isDynamic(stride))
      continue;
    strides[dim] = b.getIndexAttr(stride);
    Value reach = b.createOrFold<arith::MulIOp>(
        b.createOrFold<arith::SubIOp>(getSize(dim), constant(1)),
        constant(std::abs(stride)));
    span = b.createOrFold<arith::AddIOp>(span, reach);
    if (stride < 0)
      below = b.createOrFold<arith::AddIOp>(below, reach);
  }
  for (size_t dim = known.size(); dim-- > 0;)
    if (!strides[dim]) {
      strides[dim] = span;
      span = b.createOrFold<arith::MulIOp>(span, getSize(dim));
    }
  OpFoldResult offset = below;
  if (ShapedType::isStatic(knownOffset)) {
    offset = b.getIndexAttr(knownOffset);
    span = b.createOrFold<arith::AddIOp>(span, constant(knownOffset));
  }
  Value flat =
      memref::AllocOp::create(b, ArrayRef(getAsOpFoldResult(span)),
                              type.getElementType(), type.getMemorySpace());
  return memref::ReinterpretCastOp::create(b, type, flat, offset, sizes,
                                           strides);
}

Value raddle::allocateAs(ImplicitLocOpBuilder &b, MemRefType type, Value like) {
  SmallVector<OpFoldResult> sizes;
  SmallVector<Value> dynamicSizes;
  for (auto [dim, size] : llvm::enumerate(type.getShape())) {
    if (ShapedType::isStatic(size)) {
      sizes.push_back(b.getIndexAttr(size));
      continue;
    }
    dynamicSizes.push_back(isa<TensorType>(like.getType())
                               ? b.createOrFold<tensor::DimOp>(like, dim)
                               : b.createOrFold<memref::DimOp>(like, dim));
    sizes.push_back(dynamicSizes.back());
  }
  MemRefType plain = MemRefType::Builder(type).setLayout({});
  if (!alwaysFits(plain, type))
    return allocateStrided(b, type, sizes);
  Value buffer = memref::AllocOp::create(b, plain, dynamicSizes);
  return plain == type ? buffer : memref::CastOp::create(b, type, buffer);
}

Value raddle::copyAs(ImplicitLocOpBuilder &b, MemRefType type, Value buffer) {
  Value copy = allocateAs(b, type, buffer);
  // Without its cast, the driver may be able to copy to it.
  memref::CopyOp::create(b, buffer, getWholeBuffer(copy));
  return copy;
}
