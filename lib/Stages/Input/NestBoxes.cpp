// The boxes that a nest accesses become slices and reshapes of its arrays.

#include "LoopDistributor.h"

#include "Generics.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;
using namespace mlir::raddle;

/// A temporary may be larger than each array only up to this many elements.
constexpr double kMaxTemporary = 1 << 24;

SmallVector<OpFoldResult> LoopDistributor::getTrips(const Axes &axes) {
  return llvm::map_to_vector(
      axes, [&](unsigned axis) { return getAsOpFoldResult(trips[axis]); });
}

/// Orders the axes of a temporary as an array does, the last one written first.
LoopDistributor::Axes LoopDistributor::chooseLayout(Axes axes) {
  const Axes *best = nullptr;
  for (const Access &access : nest.accesses)
    if (access.box && (!best || access.stored) &&
        llvm::all_of(axes, [&](unsigned axis) {
          return llvm::is_contained(access.box->axes, axis);
        }))
      best = &access.box->axes;
  if (best)
    return llvm::filter_to_vector<4>(
        *best, [&](unsigned axis) { return llvm::is_contained(axes, axis); });
  double elements = 1;
  for (unsigned axis : axes)
    elements *= static_cast<double>(
        nest.axes[axis].span.asConstant().value_or(INT32_MAX));
  isRefused |= elements > kMaxTemporary;
  return axes;
}

/// The loops around the access that its place does not depend on.
LoopDistributor::Axes LoopDistributor::getOmitted(const Access &access) const {
  return llvm::filter_to_vector<4>(access.axes, [&](unsigned axis) {
    return !llvm::is_contained(access.box->axes, axis);
  });
}

/// Whether the box's check cannot fail in a nest that never makes the access.
bool LoopDistributor::isInside(const Access &access) {
  return llvm::none_of(getOmitted(access),
                       [&](unsigned axis) { return mayBeEmpty(axis); }) ||
         llvm::all_of(llvm::enumerate(access.box->sides), [&](auto own) {
           const ScalarNest::Box::Side &side = own.value();
           Poly size =
               positions.getSize(nest.arrays[access.array].start, own.index());
           Poly last = side.offset + (side.count - 1) * side.stride;
           return side.stride > 0 && positions.isNonNegative(side.offset) &&
                  positions.isNonNegative(size - 1 - last);
         });
}

LoopDistributor::Slice LoopDistributor::getSlice(const Access &access) {
  Slice slice;
  int64_t next = 0;
  for (const ScalarNest::Box::Side &side : access.box->sides) {
    Num count = host.index(1);
    ReassociationIndices group;
    for (unsigned axis : side.axes) {
      count = host.of(trips[axis]) * count;
      group.push_back(next++);
    }
    slice.offsets.push_back(
        getAsOpFoldResult(positions.emit(host, side.offset)));
    slice.sizes.push_back(getAsOpFoldResult(count.value));
    slice.strides.push_back(host.getIndexAttr(side.stride));
    if (group.empty())
      continue;
    slice.groups.push_back(group);
    slice.shape.push_back(count.getConstant().value_or(ShapedType::kDynamic));
  }
  // Such a slice is not valid IR, and the loop reports its own failure.
  auto type = cast<ShapedType>(nest.arrays[access.array].start.getType());
  auto statics = [](const SmallVector<OpFoldResult> &numbers) {
    return decomposeMixedValues(numbers).first;
  };
  isRefused |=
      llvm::any_of(statics(slice.offsets),
                   [](int64_t offset) {
                     return ShapedType::isStatic(offset) && offset < 0;
                   }) ||
      !verifyInBoundsSlice(type.getShape(), statics(slice.offsets),
                           statics(slice.sizes), statics(slice.strides))
           .isValid;
  return slice;
}

/// A tensor over the box's axes.
Value LoopDistributor::readBox(const Access &access, Value tensor) {
  Slice slice = getSlice(access);
  auto type = RankedTensorType::get(slice.shape, getElementTypeOrSelf(tensor));
  if (nest.isWhole(access) && slice.shape.size() == slice.sizes.size())
    tensor = castTensor(host, tensor, type);
  else
    tensor = tensor::ExtractSliceOp::create(host, type, tensor, slice.offsets,
                                            slice.sizes, slice.strides);
  if (slice.groups.size() == access.box->axes.size())
    return tensor;
  SmallVector<OpFoldResult> sizes = getTrips(access.box->axes);
  return tensor::ExpandShapeOp::create(
      host, type.clone(decomposeMixedValues(sizes).first), tensor, slice.groups,
      sizes);
}

/// Gives the new contents of a tensor, or null for a buffer.
Value LoopDistributor::writeBox(const Access &access, Value tensor) {
  Slice slice = getSlice(access);
  if (slice.groups.size() != access.box->axes.size())
    tensor = tensor::CollapseShapeOp::create(host, tensor, slice.groups);
  bool isWhole =
      nest.isWhole(access) && slice.shape.size() == slice.sizes.size();
  Value whole = nest.arrays[access.array].start;
  auto type = dyn_cast<MemRefType>(whole.getType());
  if (!type && isWhole)
    return castTensor(host, tensor, whole.getType());
  tensor = castTensor(host, tensor,
                      cast<ShapedType>(tensor.getType()).clone(slice.shape));
  if (!type)
    return tensor::InsertSliceOp::create(host, tensor, contents[access.array],
                                         slice.offsets, slice.sizes,
                                         slice.strides);
  if (!isWhole)
    whole = memref::SubViewOp::create(
        host,
        memref::SubViewOp::inferRankReducedResultType(
            slice.shape, type, slice.offsets, slice.sizes, slice.strides),
        whole, slice.offsets, slice.sizes, slice.strides);
  writeBuffer(host, tensor, whole);
  return nullptr;
}

Value LoopDistributor::getContents(unsigned array) {
  Value start = nest.arrays[array].start;
  if (!contents[array])
    contents[array] =
        isa<TensorType>(start.getType()) ? start : readBuffer(host, start);
  return contents[array];
}
