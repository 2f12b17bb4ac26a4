// A model may keep its gate's and its up projection's weights in one matrix,
// and cut the product in two. A thread would then hold only one side of the
// gate. So the cut moves to the weights, and the two products can be a gated
// pair.

#include "Operands.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "raddle/Core/Dialect/Raddle.h"
#include "raddle/Core/Formula/DeviceOps.h"
#include "raddle/Core/Formula/LoopNest.h"
#include "raddle/Core/Formula/Sizes.h"
#include "raddle/Stages/Fused/Passes.h"

namespace mlir::raddle {
#define GEN_PASS_DEF_SPLITGATEDPRODUCTS
#include "raddle/Stages/Fused/Passes.h.inc"
} // namespace mlir::raddle

using namespace mlir;
using namespace mlir::raddle;
using linalg::GenericOp;

/// How many ops a cut moves through.
constexpr unsigned kMaxDepth = 16;

namespace {
/// A slice along one dimension.
struct Cut {
  unsigned dim;
  int64_t offset, size, stride;

  Cut along(unsigned other) const { return {other, offset, size, stride}; }
};
} // namespace

/// Nothing unless it takes half of one dimension, and all of the others.
static std::optional<Cut> findHalf(tensor::ExtractSliceOp slice) {
  RankedTensorType whole = slice.getSourceType();
  if (slice.getType().getRank() != whole.getRank())
    return std::nullopt;
  IndexSpace space;
  Sizes sizes(space);
  Index before = sizes.getShape(slice.getSource());
  Index after = sizes.getShape(slice);
  std::optional<Cut> half;
  for (unsigned dim : llvm::seq<unsigned>(whole.getRank())) {
    Cut cut{dim, slice.getStaticOffsets()[dim], slice.getStaticSizes()[dim],
            slice.getStaticStrides()[dim]};
    if (cut.offset == 0 && cut.stride == 1 && before[dim] == after[dim])
      continue;
    if (half || cut.offset < 0 || cut.stride < 1 || cut.size < 2 ||
        2 * cut.size != whole.getDimSize(dim))
      return std::nullopt;
    half = cut;
  }
  return half;
}

/// The loop that runs along a dimension of the result, if the op can be cut
/// there.
static std::optional<unsigned> findLoop(GenericOp op, unsigned dim) {
  if (!op || !isDeviceOp(op) || !isMemoryEffectFree(op) ||
      op->getNumResults() != 1 || getSchedule(op) ||
      !llvm::all_of(op.getIndexingMapsArray(), [](AffineMap map) {
        return map.isProjectedPermutation(/*allowZeroInResults=*/true);
      }))
    return std::nullopt;
  auto loop =
      dyn_cast<AffineDimExpr>(op.getIndexingMapsArray().back().getResult(dim));
  if (!loop || op.walk([&](linalg::IndexOp index) {
                   return index.getDim() == loop.getPosition()
                              ? WalkResult::interrupt()
                              : WalkResult::advance();
                 }).wasInterrupted())
    return std::nullopt;
  return loop.getPosition();
}

/// The source's dimension that is the whole of `dim` of the result.
static std::optional<unsigned> findDim(tensor::ExpandShapeOp op, unsigned dim) {
  for (auto [source, group] :
       llvm::enumerate(op ? op.getReassociationIndices()
                          : SmallVector<ReassociationIndices, 4>()))
    if (group == ReassociationIndices{dim})
      return source;
  return std::nullopt;
}

static bool isContraction(GenericOp op) {
  return LoopNest::classify(op).kind == LoopNest::Contraction;
}

/// Whether a contraction's columns go only here, through elementwise ops.
static bool comesFromProduct(Value value, unsigned dim, unsigned depth = 0) {
  auto follow = [&](Value source, std::optional<unsigned> own) {
    return own && depth < kMaxDepth && source.hasOneUse() &&
           comesFromProduct(source, *own, depth + 1);
  };
  if (auto reshape = value.getDefiningOp<tensor::ExpandShapeOp>())
    return follow(reshape.getSrc(), findDim(reshape, dim));
  auto op = value.getDefiningOp<GenericOp>();
  std::optional<unsigned> loop = findLoop(op, dim);
  if (!loop || op.getNumReductionLoops() != 0)
    return loop && isContraction(op) &&
           llvm::count_if(op.getDpsInputOperands(), [&](OpOperand *input) {
             return findDim(op, *input, *loop).has_value();
           }) == 1;
  return llvm::any_of(op.getDpsInputOperands(), [&](OpOperand *input) {
    return follow(input->get(), findDim(op, *input, *loop));
  });
}

/// Computes only the slice of what nothing else needs.
static Value slice(ImplicitLocOpBuilder &b, Value value, Cut cut,
                   unsigned depth = 0) {
  auto type = cast<RankedTensorType>(value.getType());
  SmallVector<int64_t> staticShape(type.getShape());
  staticShape[cut.dim] = cut.size;
  auto sliced = RankedTensorType::get(staticShape, type.getElementType(),
                                      type.getEncoding());
  bool isOwn = depth <= kMaxDepth && (depth == 0 || value.hasOneUse());
  if (auto empty = value.getDefiningOp<tensor::EmptyOp>();
      empty && !empty.getType().isDynamicDim(cut.dim))
    return tensor::EmptyOp::create(b, sliced, empty.getDynamicSizes());
  auto reshape = value.getDefiningOp<tensor::ExpandShapeOp>();
  if (std::optional<unsigned> dim = findDim(reshape, cut.dim); dim && isOwn) {
    SmallVector<OpFoldResult> shape = reshape.getMixedOutputShape();
    shape[cut.dim] = b.getIndexAttr(cut.size);
    return tensor::ExpandShapeOp::create(
        b, sliced, slice(b, reshape.getSrc(), cut.along(*dim), depth + 1),
        reshape.getReassociationIndices(), shape);
  }
  auto op = value.getDefiningOp<GenericOp>();
  if (std::optional<unsigned> loop = findLoop(op, cut.dim); loop && isOwn) {
    auto operands =
        llvm::map_to_vector(op->getOpOperands(), [&](OpOperand &operand) {
          std::optional<unsigned> dim = findDim(op, operand, *loop);
          return dim ? slice(b, operand.get(), cut.along(*dim), depth + 1)
                     : operand.get();
        });
    Operation *copy = b.clone(*op);
    copy->setOperands(operands);
    copy->getResult(0).setType(sliced);
    return copy->getResult(0);
  }
  SmallVector<OpFoldResult> sizes = tensor::getMixedSizes(b, b.getLoc(), value);
  SmallVector<OpFoldResult> offsets(sizes.size(), b.getIndexAttr(0));
  SmallVector<OpFoldResult> strides(sizes.size(), b.getIndexAttr(1));
  offsets[cut.dim] = b.getIndexAttr(cut.offset);
  sizes[cut.dim] = b.getIndexAttr(cut.size);
  strides[cut.dim] = b.getIndexAttr(cut.stride);
  return tensor::ExtractSliceOp::create(b, sliced, value, offsets, sizes,
                                        strides);
}

static void split(Value product) {
  auto halves = llvm::map_to_vector(product.getUsers(), [](Operation *user) {
    return dyn_cast<tensor::ExtractSliceOp>(user);
  });
  if (halves.size() != 2 || !halves[0] || !halves[1] ||
      !product.getDefiningOp() || !haveCommonEpilogue(halves[0], halves[1]))
    return;
  std::optional<Cut> cuts[] = {findHalf(halves[0]), findHalf(halves[1])};
  if (!cuts[0] || !cuts[1] || cuts[0]->dim != cuts[1]->dim ||
      cuts[0]->offset == cuts[1]->offset ||
      !comesFromProduct(product, cuts[0]->dim))
    return;
  ImplicitLocOpBuilder b(product.getLoc(), product.getContext());
  b.setInsertionPointAfterValue(product);
  // Both are built first, while the ops that they copy have their one use.
  Value parts[] = {slice(b, product, *cuts[0]), slice(b, product, *cuts[1])};
  for (auto [half, part] : llvm::zip_equal(halves, parts)) {
    half.replaceAllUsesWith(part);
    half.erase();
  }
  SetVector<Operation *> unused;
  unused.insert(product.getDefiningOp());
  while (!unused.empty()) {
    Operation *op = unused.pop_back_val();
    if (!op || !op->use_empty() ||
        !isa<GenericOp, tensor::ExpandShapeOp, tensor::EmptyOp>(op))
      continue;
    for (Value operand : op->getOperands())
      unused.insert(operand.getDefiningOp());
    op->erase();
  }
}

namespace {
struct SplitGatedProducts
    : raddle::impl::SplitGatedProductsBase<SplitGatedProducts> {
  void runOnOperation() override {
    SetVector<Value> products;
    getOperation()->walk(
        [&](tensor::ExtractSliceOp op) { products.insert(op.getSource()); });
    // A half may be cut again, and goes when its whole is split.
    llvm::for_each(llvm::reverse(products), split);
  }
};
} // namespace
