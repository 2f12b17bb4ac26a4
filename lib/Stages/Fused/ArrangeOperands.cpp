// Reorders the operands of tensor core contractions so that their K is
// contiguous. Constants are reordered here, once. An NCHW image is stored as
// NHWC, by the kernel that computes it where there is one.

#include "Operands.h"
#include "Recompute.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "mlir/IR/AsmState.h"
#include "mlir/IR/DialectResourceBlobManager.h"
#include "raddle/Core/Chips/Chip.h"
#include "raddle/Core/Dialect/Raddle.h"
#include "raddle/Core/Formula/LoopNest.h"
#include "raddle/Stages/Fused/Passes.h"
#include "raddle/Stages/Fused/Plan.h"

namespace mlir::raddle {
#define GEN_PASS_DEF_ARRANGEOPERANDS
#include "raddle/Stages/Fused/Passes.h.inc"
} // namespace mlir::raddle

using namespace mlir;
using namespace mlir::raddle;
using linalg::GenericOp;

/// Fewer multiplications than this do not pay for a launch that transposes.
constexpr uint64_t kLeastVolume = 1 << 22;

/// The elements of a constant that nothing else reads, or none.
static ArrayRef<char> getPrivateBytes(Value tensor) {
  auto constant = tensor.getDefiningOp<arith::ConstantOp>();
  if (!constant || !tensor.hasOneUse())
    return {};
  ArrayRef<char> bytes;
  if (auto dense = dyn_cast<DenseElementsAttr>(constant.getValue()))
    bytes = dense.getRawData();
  if (auto resource = dyn_cast<DenseResourceElementsAttr>(constant.getValue()))
    bytes = resource.getData();
  auto type = cast<ShapedType>(tensor.getType());
  int64_t size = type.getNumElements() * getStorageBytes(type.getElementType());
  return std::cmp_equal(bytes.size(), size) ? bytes : ArrayRef<char>();
}

static Value permuteConstant(ImplicitLocOpBuilder &b, RankedTensorType from,
                             ArrayRef<char> bytes, ArrayRef<int64_t> order) {
  RankedTensorType type = from.clone(applyPermutation(from.getShape(), order));
  int64_t size = getStorageBytes(type.getElementType());
  SmallVector<int64_t> strides =
      applyPermutation(computeSuffixProduct(from.getShape()), order);
  AsmResourceBlob blob = HeapAsmResourceBlob::allocate(bytes.size(), size);
  char *next = blob.getMutableData().data();
  SmallVector<int64_t> lines(type.getShape().drop_back());
  SmallVector<int64_t> lineStrides = computeSuffixProduct(lines);
  for (int64_t line = 0, end = computeProduct(lines); line < end; ++line) {
    int64_t first = mlir::linearize(mlir::delinearize(line, lineStrides),
                                    ArrayRef(strides).drop_back());
    for (int64_t along = 0; along < type.getShape().back(); ++along)
      next = std::copy_n(&bytes[(first + along * strides.back()) * size], size,
                         next);
  }
  return arith::ConstantOp::create(
      b, DenseResourceElementsAttr::get(type, "arranged", std::move(blob)));
}

/// Dimension `d` of the result is `order[d]` of `tensor`.
static Value permute(ImplicitLocOpBuilder &b, Value tensor,
                     ArrayRef<int64_t> order) {
  auto type = cast<RankedTensorType>(tensor.getType());
  if (ArrayRef<char> bytes = getPrivateBytes(tensor); !bytes.empty())
    return permuteConstant(b, type, bytes, order);
  if (auto pad = tensor.getDefiningOp<tensor::PadOp>(); pad && !pad.getNofold())
    if (Value fill = pad.getConstantPaddingValue();
        fill && pad.getBody()->without_terminator().empty())
      return tensor::PadOp::create(
          b, type.clone(applyPermutation(type.getShape(), order)),
          permute(b, pad.getSource(), order),
          applyPermutation(pad.getMixedLowPad(), order),
          applyPermutation(pad.getMixedHighPad(), order), fill);

  Value empty = tensor::EmptyOp::create(
      b, applyPermutation(tensor::getMixedSizes(b, b.getLoc(), tensor), order),
      type.getElementType());
  auto copy = GenericOp::create(
      b, empty.getType(), tensor, empty,
      ArrayRef{b.getMultiDimIdentityMap(type.getRank()),
               AffineMap::getPermutationMap(order, b.getContext())},
      SmallVector<utils::IteratorType>(type.getRank(),
                                       utils::IteratorType::parallel),
      [](OpBuilder &body, Location loc, ValueRange elements) {
        linalg::YieldOp::create(body, loc, elements[0]);
      });
  copy->setAttr(kStoredAttr, b.getUnitAttr());
  return copy.getResult(0);
}

/// Moves the dimensions that `loops` index to the end, in that order.
static void moveToEnd(GenericOp op, OpOperand &operand,
                      ArrayRef<unsigned> loops) {
  AffineMap map = op.getMatchingIndexingMap(&operand);
  SmallVector<int64_t> order =
      llvm::to_vector(llvm::seq<int64_t>(map.getNumResults()));
  for (unsigned loop : loops)
    if (std::optional<unsigned> dim =
            map.getResultPosition(getAffineDimExpr(loop, op.getContext()))) {
      llvm::erase(order, *dim);
      order.push_back(*dim);
    }
  if (isIdentityPermutation(order))
    return;
  ImplicitLocOpBuilder b(op.getLoc(), op);
  Value old = operand.get();
  operand.set(permute(b, old, order));
  if (isa<OpResult>(old) && isOpTriviallyDead(old.getDefiningOp()))
    old.getDefiningOp()->erase();
  SmallVector<AffineMap> maps = op.getIndexingMapsArray();
  maps[operand.getOperandNumber()] =
      map.getSubMap(llvm::to_vector_of<unsigned>(order));
  op.setIndexingMapsAttr(b.getAffineMapArrayAttr(maps));
}

/// The channels of a convolution whose image ends in a window instead.
static std::optional<unsigned> findOuterChannels(GenericOp op, OpOperand &image,
                                                 ArrayRef<unsigned> summed) {
  AffineMap map = op.getMatchingIndexingMap(&image);
  SmallVector<int64_t> counts = getStaticTripCounts(op);
  uint64_t volume = 1;
  for (int64_t count : counts)
    volume = llvm::SaturatingMultiply<uint64_t>(volume, count);
  AffineExpr last = map.getResults().back();
  if (volume < kLeastVolume || !isa<AffineBinaryOpExpr>(last) ||
      llvm::none_of(
          summed, [&](unsigned loop) { return last.isFunctionOfDim(loop); }))
    return std::nullopt;
  int64_t width =
      kMaxAccessBytes / getStorageBytes(getElementTypeOrSelf(image.get()));
  for (unsigned loop : summed)
    if (ShapedType::isStatic(counts[loop]) && counts[loop] % width == 0 &&
        map.getResultPosition(getAffineDimExpr(loop, op.getContext())))
      return loop;
  return std::nullopt;
}

static void arrange(GenericOp op, bool allowTF32) {
  auto isForTensorCores = [&](Value input) {
    auto type = dyn_cast<RankedTensorType>(input.getType());
    if (!type || type.getRank() < 2 || !type.getElementType().isIntOrFloat())
      return false;
    unsigned bits = type.getElementTypeBitWidth();
    return bits == 8 || (isa<FloatType>(type.getElementType()) &&
                         (bits == 16 || (bits == 32 && allowTF32)));
  };
  if (!isDeviceOp(op) || op.getNumDpsInputs() != 2 || isOnPlainRoute(op) ||
      !llvm::all_of(op.getInputs(), isForTensorCores))
    return;
  LoopNest nest = LoopNest::classify(op);
  if (nest.kind != LoopNest::Contraction)
    return;

  auto summed = nest.loops[K];
  for (OpOperand *image : op.getDpsInputOperands()) {
    if (std::optional<unsigned> channels =
            findOuterChannels(op, *image, summed)) {
      llvm::erase(summed, *channels);
      summed.push_back(*channels);
      moveToEnd(op, *image, *channels);
      moveToEnd(op, *op.getDpsInputOperand(1 - image->getOperandNumber()),
                summed);
      return;
    }
  }
  // Tensor cores transpose only elements of 16 bits on their own.
  for (OpOperand *input : op.getDpsInputOperands())
    if (getStorageBytes(getElementTypeOrSelf(input->get())) != 2 &&
        op.getMatchingIndexingMap(input).isProjectedPermutation() &&
        !getPrivateBytes(input->get()).empty())
      moveToEnd(op, *input, summed);
}

/// One row against quantised weights is bound by their widening, which is
/// cheapest in the pairs that tensor cores take.
static void markOneRow(GenericOp op) {
  constexpr double kLeastWeights = 1 << 18;
  if (!isDeviceOp(op) || getSchedule(op) ||
      LoopNest::classify(op).kind != LoopNest::Reduction ||
      countElements(getStaticTripCounts(op)) < kLeastWeights)
    return;
  op->setAttr(kOneRowAttr, UnitAttr::get(op.getContext()));
  LoopNest nest = LoopNest::classify(op);
  auto getStoredType = [&](Value operand) {
    while (auto widening = operand.getDefiningOp<arith::ExtFOp>())
      operand = widening.getIn();
    if (auto element = dyn_cast<BlockArgument>(operand);
        element && element.getOwner() == op.getBody())
      operand = lookThroughWidening(op.getMatchingOpOperand(element)->get());
    return getElementTypeOrSelf(operand);
  };
  auto isPacked = [](Value input) {
    return isa<TensorType>(input.getType()) &&
           getElementTypeOrSelf(input).isInteger() &&
           countBytes(input) >= kLeastWeights / 2;
  };
  if (nest.kind == LoopNest::Contraction) {
    Type row = getStoredType(nest.operands[0]);
    if (getStorageBytes(row) == 2 &&
        getChip(op).findInstruction(/*isAsync=*/false, row,
                                    getStoredType(nest.operands[1]),
                                    Float32Type::get(op.getContext())) &&
        (llvm::any_of(op.getInputs(), isPacked) ||
         !findDequantisation(op).empty()))
      return;
  }
  op->removeAttr(kOneRowAttr);
}

namespace {
struct ArrangeOperandsPass
    : raddle::impl::ArrangeOperandsBase<ArrangeOperandsPass> {
  using Base::Base;

  void runOnOperation() override {
    SmallVector<GenericOp> ops;
    getOperation()->walk([&](GenericOp op) {
      if (!op->getParentOfType<scf::ForallOp>())
        ops.push_back(op);
    });
    for (GenericOp op : ops) {
      markOneRow(op);
      arrange(op, allowTF32);
    }
  }
};
} // namespace
